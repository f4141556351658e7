"""Holds what the fleet says of a finished run against what the ledger shows. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from agenttrace.deploy.chaos.ledger import Entry
from agenttrace.deploy.chaos.workload import (
    AGENTS,
    EXPECTED_FILES,
    HOLDER,
    REDONE_BY_REFRESH,
    REDONE_BY_REPAIR,
    TURNS,
    WITH_EFFECT,
    kind_of,
    step_name,
)
from agenttrace.model import Model
from agenttrace.views.runs import Event, TaskView

type Kind = Literal[
    "lost_write",
    "repeated_effect",
    "missing_effect",
    "repeated_task",
    "repeated_step",
    "late_result",
    "stale_result",
    "overlap",
    "early_start",
    "wrong_branch",
    "undo_without_effect",
    "missing_undo",
    "early_undo",
    "doubled_tick",
    "lost_tick",
    "needed_operator",
    "stuck_run",
    "failed_run",
    "audit",
]
type Finding = tuple[Kind, str | None, str]


class ChaosViolation(Model):
    kind: Kind
    run: str | None
    task: str | None
    message: str


class ChaosReport(Model):
    seed: int
    faults: dict[str, int]
    failovers: int = 0
    """How often the database got another primary."""
    runs: int = 0
    tasks: int = 0
    effects: int = 0
    repairs: int = 0
    refreshes: int = 0
    raced_orders: int = 0
    """Those that operators sent against each other, and that were carried out."""
    interruptions: int = 0
    batched: int = 0
    """Attempts that began in one write with others."""
    interrupted_in_batches: int = 0
    begun_in_turn: int = 0
    """External attempts that began in the write that ended another."""
    interrupted_in_turn: int = 0
    kills_between_effect_and_report: int = 0
    steps: int = 0
    """Those of agents, done or ended from outside."""
    probed_steps: int = 0
    """External ones that were cut short, and that a probe or an operator settled."""
    suspensions: int = 0
    children: int = 0
    ticks: int = 0
    """Those of the schedule that had a run. Each such run branches, and is undone."""
    skipped: int = 0
    undos: int = 0
    settled_for_undo: int = 0
    """How often a task that was stopped was taken up again to probe an effect."""
    archived: int = 0
    """Runs that were judged from the archive, the schedule's too."""
    carried_runs: int = 0
    lost_folders: int = 0
    """How often an operator settled a carried effect, since its folder was not stored."""
    acknowledged_writes: int = 0
    seconds: int = 0
    violations: list[ChaosViolation]
    folder: str | None = None
    """Where the fleet and the ledgers were kept, if there was a violation."""


@dataclass
class Testimony:
    ledger: Sequence[Entry]
    tasks: Mapping[str, TaskView]
    results: Mapping[str, int | None]
    """Of the verified tasks. Each returns the number of the attempt that ran it."""
    events: Sequence[Event]
    seen_earlier: Sequence[Event]
    orders: Sequence[tuple[str, str]]
    """Each operator's command that was acknowledged, with its task."""
    files: Mapping[str, str]


def judge(run: Testimony) -> Iterator[Finding]:
    for examine in (_effects, _writes, _checkpoints, _steps, _order, _repeats, _results, _overlaps):
        yield from examine(run)


def repeated_effects(ledger: Sequence[Entry]) -> Iterator[Finding]:
    """The ledger shows these by itself, whatever has become of the run."""
    for task, times in Counter(entry.task for entry in ledger if entry.what == "effect").items():
        if times > 1:
            yield "repeated_effect", task, f"its effect happened {times} times"


def _effects(run: Testimony) -> Iterator[Finding]:
    yield from repeated_effects(run.ledger)
    counted = Counter(entry.task for entry in run.ledger if entry.what == "effect")
    for task in run.results:
        if kind_of(task) in WITH_EFFECT and not counted[task]:
            yield "missing_effect", task, "it is verified, and its effect never happened"
        for step in TURNS if kind_of(task) in AGENTS else ():
            if not counted[step_name(task, step)]:
                yield "missing_effect", task, f"it is verified, and its step {step} never happened"


def _writes(run: Testimony) -> Iterator[Finding]:
    stored = {event.seq: event for event in run.events}
    for event in run.seen_earlier:
        if stored.get(event.seq) != event:
            yield "lost_write", event.task, f"event {event.seq} was read, and is gone or changed"
    for kind, task in Counter(run.orders) - Counter((e.kind, e.task or "") for e in run.events):
        yield "lost_write", task, f"`{kind}` was acknowledged, and is not in the history"
    starts = Counter((entry.task, entry.attempt) for entry in run.ledger if entry.what == "start")
    for (task, attempt), times in starts.items():
        if times > 1 or attempt > len(run.tasks[task].attempts):
            yield "lost_write", task, f"the claim of attempt {attempt} was forgotten"


def _checkpoints(run: Testimony) -> Iterator[Finding]:
    saves = [entry for entry in run.ledger if entry.what == "saved"]
    for entry in (entry for entry in run.ledger if entry.what == "resumed"):
        earlier = [s.number for s in saves if s.task == entry.task and s.attempt < entry.attempt]
        if entry.number < max(earlier, default=0):
            yield "lost_write", entry.task, f"attempt {entry.attempt} missed a saved checkpoint"


def _steps(run: Testimony) -> Iterator[Finding]:
    recorded: set[str] = set()
    for what, step, attempt, _ in run.ledger:
        if what == "recorded":
            recorded.add(step)
        elif what == "thought" and step in recorded:
            yield "repeated_step", step, f"attempt {attempt} asked its model again"


def _order(run: Testimony) -> Iterator[Finding]:
    checked: set[str] = set()
    relied_on: set[str] = set()
    for what, task, attempt, _ in run.ledger:
        if what == "checked":
            checked.add(task)
        elif what == "start":
            if task in relied_on and task not in (*REDONE_BY_REFRESH, REDONE_BY_REPAIR):
                yield "repeated_task", task, f"attempt {attempt} began after a dependent of it had"
            needs = map(run.tasks.__getitem__, run.tasks[task].needs)
            planned = {need.id for need in needs if not (need.repair or need.optional)}
            for need in planned - checked:
                yield "early_start", task, f"it began before {need} had passed its check"
            relied_on |= planned


def _repeats(run: Testimony) -> Iterator[Finding]:
    verified: dict[str | None, set[int]] = defaultdict(set)
    for event in run.events:
        if event.to == "verified":
            verified[event.task].add(event.attempt or 0)
    for what, task, attempt, _ in run.ledger:
        allowed = int(task in (*REDONE_BY_REFRESH, REDONE_BY_REPAIR))
        if what == "start" and sum(earlier < attempt for earlier in verified[task]) > allowed:
            yield "repeated_task", task, f"attempt {attempt} began after it was verified"
    if (repairs := sum(event.kind == "repair" for event in run.events)) > 1:
        yield "repeated_task", None, f"one fault was repaired {repairs} times"


def _results(run: Testimony) -> Iterator[Finding]:
    for name, expected in EXPECTED_FILES.items():
        if run.files[name] != expected:
            yield "stale_result", None, f"{name} holds {run.files[name]!r}, not {expected!r}"
    for task, result in run.results.items():
        if result not in (None, last := len(run.tasks[task].attempts)):
            yield "late_result", task, f"attempt {last} was credited with the result of {result}"


def _overlaps(run: Testimony) -> Iterator[Finding]:
    latest: dict[str, Entry] = {}
    for entry in run.ledger:
        place = HOLDER if kind_of(entry.task) == HOLDER else entry.task
        if entry.what == "start":
            latest[place] = entry
        elif entry.what == "end" and (other := latest[place])[1:3] != entry[1:3]:
            message = (
                f"attempt {entry.attempt} ran on beside attempt {other.attempt} of {other.task}"
            )
            yield "overlap", entry.task, message
