"""A task's journal is a list of records. Folding them gives each step as it stands. No I/O."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile
from typing import Any, Literal, NamedTuple, TypeAlias

from agenttrace.states import Effect

MAX_STEPS = 200_000  # in one generation of a task; its tool holds them all in memory
COST_UNITS = 10**9  # costs are added up as integers, so that no sum drifts

Kind: TypeAlias = Literal["step", "sleep", "ask", "wait_for", "call"]
State: TypeAlias = Literal["begun", "doubted", "waiting", "done", "failed", "absent"]
Spending: TypeAlias = Sequence[int]
"""The cost, the input tokens and the output tokens."""

NOTHING_SPENT = (0, 0, 0)
OPEN = ("begun", "doubted")


class Written(NamedTuple):
    """One record. After a step's first, its `fields` leave out what has not changed."""

    name: str
    state: State | Literal["spent", "forgotten"]
    fields: dict[str, Any]
    result: str | None = None
    """JSON on its way to the store, and from there on a reference."""
    attempt: int = 0
    at: int = 0

    @property
    def event(self) -> str:
        return f"step_{self.state}"


class StepRecord(NamedTuple):
    name: str
    """Its key, and from the second step with that key on a number: `turn#2`."""
    key: str = ""
    kind: Kind = "step"
    effect: str = Effect.NONE
    digest: str = ""
    arguments: str = ""
    within: Sequence[str] = ()
    """The ids of the steps that it was called from."""
    children: Sequence[str] = ()
    """For a call: what the ids of its tasks begin with, and for a map how many there are."""
    replaces: str | None = None
    """A recorded step that no longer counts against others, once this one has run."""
    undo: dict[str, Any] | None = None
    """The tool that takes its effect back, with that tool's arguments and effect."""
    usage: Spending = NOTHING_SPENT
    model: str | None = None
    first_attempt: int = 0
    first_at: int = 0
    # The rest is as its latest record has it.
    state: State = "begun"
    result: str | None = None
    attempt: int = 0
    at: int = 0
    number: int = 0
    form: str = ""
    """How to read its result. See results.py."""
    error: str = ""
    observed: str = ""
    """What its probe or an operator said."""
    request: str = ""
    """The id under which it was answered."""
    tries: int = 0
    absent: bool = False
    """It has had no effect."""
    probed: bool = False
    held: bool = False
    needs_again: bool = False
    """It failed with a child, or a step inside it, that may have had an effect."""
    outran: bool = False
    """Its caller had stopped waiting for it, and a replay would not."""
    differs: bool = False
    """It ran although the journal had another answer, so the code may take another way."""
    seconds: float | None = None
    """How long it waits, from `at`."""
    ms: int = 0
    """How long its function ran."""

    @property
    def may_have_acted(self) -> bool:
        return self.effect == Effect.EXTERNAL and not (self.absent or self.state == "absent")


_LASTING = StepRecord._fields.index("state")


class Journal:
    def __init__(self, records: Iterable[Written] = ()) -> None:
        self.steps: dict[str, StepRecord] = {}
        self._names: dict[str, None] = {}
        """In the order in which they first came up. One that was forgotten keeps its place."""
        self.replaced: set[str] = set()
        self.length = self.last_difference = self.last_absent = 0
        for record in records:
            self.add(record)

    def add(self, record: Written) -> None:
        self.length += 1
        name, state, fields = record[:3]
        if state == "forgotten":
            for step in self.to_forget(name, fields["again"]):
                del self.steps[step.name]
                self.replaced.discard(step.name)
            self.last_difference = self.length
        elif state != "spent":
            self._names[name] = None
            before = self.steps.get(name) or StepRecord(
                name, first_attempt=record.attempt, first_at=record.at
            )
            usage = tuple(
                map(sum, zip(before.usage, fields.get("usage", NOTHING_SPENT), strict=True))
            )
            latest = StepRecord._make((*before[:_LASTING], state, *record[3:], *_BLANK))
            changes: Any = fields | {"usage": usage, "number": self.length}
            self.steps[name] = step = latest._replace(**changes)
            if step.replaces and not step.held:
                self.replaced.add(step.replaces)
            self.last_difference = self.length if step.differs else self.last_difference
            is_absent = state == "absent" and step.effect == Effect.EXTERNAL
            self.last_absent = self.length if is_absent else self.last_absent

    def in_order(self) -> list[StepRecord]:
        return [self.steps[name] for name in self._names if name in self.steps]

    def to_forget(self, first: str, again: bool) -> list[StepRecord]:
        """A signal that was read cannot be had twice, so it is kept as an effect is."""
        later = dropwhile(lambda step: step.name != first, self.in_order())
        return [
            step
            for step in later
            if step.state not in OPEN
            if again or not (step.may_have_acted or (step.kind, step.state) == ("wait_for", "done"))
        ]


_BLANK = StepRecord("")[StepRecord._fields.index("number") :]


def steps_in_doubt(
    open_steps: Iterable[str], probed: Collection[str], has_returned: bool, halted_at: str | None
) -> tuple[str, ...]:
    """Of the steps that an attempt has left open, those that no later entry would settle."""
    return tuple(s for s in open_steps if has_returned or s == halted_at or s not in probed)


def named(wanted: str, names: Iterable[str]) -> str | None:
    """The step that somebody means by its name, or else the first with that key."""
    names = list(names)
    if wanted not in names and wanted.endswith("#1"):  # the very first, and no later one
        return next((name for name in names if name == wanted.removesuffix("#1")), None)
    numbered = re.compile(re.escape(wanted) + r"#\d+")
    return wanted if wanted in names else next(filter(numbered.fullmatch, names), None)
