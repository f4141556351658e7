"""What the rules read: a run, and some of its tasks, as the graph had them at one moment."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, Json

from agenttrace.graph.machine.properties import Record
from agenttrace.model import Model
from agenttrace.plan.models import Task
from agenttrace.plan.spec import stored_task
from agenttrace.plan.trust import commands_of, outside_paths
from agenttrace.states import (
    MET,
    MET_IF_OPTIONAL,
    Category,
    Effect,
    Outcome,
    Permit,
    RunState,
    SandboxRule,
    TaskState,
    UndoPhase,
)
from agenttrace.text.keys import key_of
from agenttrace.tools.steps.journal import steps_in_doubt
from agenttrace.views.files import CARRIED

type Question = Literal["start", "repeat", "step"]
type Review = Literal["suspect", "invalidated", "before_start"]
type Acted = Literal["yes", "maybe", "no", "again"]

FALLS_TO_BE_APART = 2

_folder = lru_cache(100)(Path)  # the tasks of a batch mostly have the same


def stays_in_workspace(task: Task, is_trusted: bool, rule: SandboxRule | None) -> bool:
    """For a task that has started, so that an operator has given any approval that it needs."""
    if task.sandbox or rule is not None:
        return True
    return not (is_trusted or (task.approval and (commands_of(task) or outside_paths(task))))


class RunContext(Model):
    key: str
    uid: str
    id: str
    state: str
    pause: bool = False
    cancel: bool = False
    marking: int = 0
    """How many markings are half done. Until they end, a task may be stale and not show it."""
    loaded: int = 0
    extensions: int = 0
    workspace: str
    params: Json[dict[str, str]]
    trusted: bool
    """Whoever submitted it may run commands."""
    secrets: list[str]
    """The variables that any of its tasks names as secret."""
    sandbox: SandboxRule | None = None
    node: int = 0
    limited: bool | None = None
    """It, or one of its tasks, has a budget."""
    exhausted: bool | None = None
    """Its own budget is reached."""
    raises: int | None = None
    """How often a budget in it was set."""
    param_types: Json[dict[str, str]] | None = None
    undoes_on_failure: bool | None = None
    undo: UndoPhase | None = None
    undo_from: int | None = None
    """The position of the first task that belongs to its undo."""
    undo_ends: RunState | None = None
    successor: str | None = None
    """The run that has taken it over."""
    crossings: int | None = None
    """How often it has gone to the archive or come back. Its nodes get new numbers by that."""

    @property
    def is_sealed(self) -> bool:
        """Its tasks are in the archive, or on their way."""
        return bool((self.crossings or 0) % 2)

    @property
    def is_active(self) -> bool:
        return self.state in RunState

    @property
    def is_carried(self) -> bool:
        """Its workspace is then no path, and only says where its files were sent from."""
        return self.workspace.startswith(CARRIED)

    @property
    def is_steady(self) -> bool:
        """It takes claims and orders."""
        return not (self.cancel or self.marking or self.successor)

    def task_key(self, task_id: str) -> str:
        return key_of(self.uid, task_id)


class AttemptRecord(Record):
    number: int
    agent: str | None = None
    started: int = 0
    ended: int | None = None
    outcome: Outcome | None = None
    result: str | None = None
    inputs: str | None = None
    category: Category | None = None
    signature: str | None = None
    error: str = ""
    excerpt: str = ""
    reconciled: bool = False
    """Somebody has already said that its effect is done, and it went on to verification."""
    unstarted: bool = False
    """It ended before its tool began."""
    later_ms: int | None = None
    step: str | None = None
    """The step that it halted at, or the external one whose failure it ended with."""
    halt: str | None = None
    cwd: str | None = None
    confined: bool | None = None
    """Those two are its `Place`."""
    kept_from: str | None = None
    """The id of the attempt in an earlier run that it stands for."""
    files: str | None = None
    """In a carried run: its `AttemptFiles`, as JSON."""


class TaskRecord(Record):
    """A Task node. A property that has its default is not stored. Times are the database's."""

    GIVEN = ("node", "read_at", "run", "attempt", "prerequisites")
    node: int = 0
    read_at: int = 0
    run: RunContext
    attempt: AttemptRecord
    """Its latest, or one numbered 0."""
    prerequisites: int = 0

    # From its plan
    key: str
    id: str
    spec_json: Annotated[str, Field(alias="spec")]
    position: int = 0
    lane: str
    effect: Effect
    checked: bool
    optional: bool = False
    approval: bool = False
    agent: bool = False
    own_retries: bool = False
    uses: int = 0
    lease_ms: int
    fresh_ms: int | None = None
    confined: bool | None = None
    """Whoever added it may not run commands. None if they are as whoever submitted the run."""

    # Where it stands
    state: TaskState
    version: int = 0
    """Each commit that touches the task gives it a new one."""
    seq: int = 0
    """The first event of the commit that last moved it."""
    queue: str | None = None
    reason: str = ""
    decided_by: str | None = None

    # What it waits for
    unmet: int
    next: TaskState | None = None
    next_queue: str | None = None
    """Where a waiting task goes in the write that meets its last prerequisite."""
    asks: Question | None = None
    permit: int | None = None
    permit_from: Permit | None = None
    woken: int | None = None
    restored_as: TaskState | None = None
    """Where it was bound in a backup, if it is uncertain whether it has run since."""

    # Its lease
    lease: str | None = None
    fence: int
    alarm: int | None = None
    """When its lease or its backoff runs out."""
    held_ms: int | None = None
    """The lease that an outside agent chose."""
    holds: bool = False
    """It has the resources that it uses."""
    lapses: int = 0
    """How many workers were lost in the present phase."""
    alone: int = 0
    """It was in a batch that broke off."""

    # Its attempts
    attempts: int
    generation: int = 1
    earlier_attempts: int = 0
    """Those of earlier generations."""
    began: int | None = None
    failures: int = 0
    interruptions: int = 0
    input_changes: int = 0
    baseline: str | None = None
    meddled: bool = False
    """Its last attempt left the protected files changed."""
    checkpoint: str | None = None
    open_effects: tuple[str, ...] = ()
    """The keys of the `once` effects that it began and did not end."""

    # Its journal. The holder's own writes change these without a new version.
    records: int = 0
    open_steps: tuple[str, ...] = ()
    """The external steps that it began and did not end."""
    probed_steps: tuple[str, ...] = ()
    has_effects: bool = False
    retried: int = 0
    again: int = 0
    approved: int = 0
    restored: int | None = None
    """Those four are its `Terms`."""

    # Its waits
    waits: str | None = None
    listens: tuple[str, ...] = ()
    """The mailboxes of the signals that wake it."""
    expects: bool = False
    """It stands still, and something other than an operator will move it."""
    over_budget: bool = False
    budget_cost: int | None = None
    budget_tokens: int | None = None
    cost: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    """With its children's."""

    # Its children, and as a child
    calls: tuple[str, ...] = ()
    calls_left: tuple[int, ...] = ()
    """For each open call: how many of its children have yet to end."""
    call: str | None = None
    ancestors: tuple[int, ...] = ()
    """Their nodes, the parent's last."""
    called_off: bool = False
    """Its parent has ended, so it does not start again."""
    falls: int = 0
    """How often a process that it shared was lost for no known cause. See `is_apart`."""

    # Staleness
    proof: int | None = None
    """The node of the Verification that it last passed."""
    expires: int | None = None
    stale: bool = False
    review: Review | None = None
    """Set while the verifier has yet to say whether its evidence still holds."""
    bound_for: TaskState | None = None
    """Where a task under review goes if nothing turns out to differ."""
    overtaken: bool = False
    """It was marked while somebody held it."""
    marked_by: str | None = None
    refresh: str | None = None
    redone: int = 0
    """How often it was executed again in one refresh."""
    failed_on: str | None = None
    stands_if_undone: bool = False
    """It is held to repeat an effect, and its evidence holds again if the change is undone."""

    # Before its start
    gated: bool = False
    """The verifier rules on its start: it has an `if`, a legacy or a skipped prerequisite."""
    legacy: str | None = None
    """What an earlier run left of it. See succession.py."""
    extended: bool = False
    """Its tool has added tasks to the run."""

    # Undoing
    undoable: bool = False
    acted: Acted | None = None
    """Whether an undoable task has taken effect. With `again` it has, and perhaps once more."""
    acted_with: str | None = None
    """The result that it gave then. For a task that undoes, the result of what it undoes."""
    probed: bool = False
    """Its run is being undone, and it was taken up again to settle an effect."""
    undoes: str | None = None
    undoes_step: str | None = None
    ends_undo: bool = False

    # Repairs
    depth: int = 0
    """1 for a task of a repair, 2 for one that repairs such a task."""
    ends_repair: bool = False
    excused: bool = False
    revoked: bool = False
    mended: bool = False
    tried: tuple[str, ...] = ()
    """For each repair that it has had: the procedure's key and the signature."""

    @cached_property
    def spec(self) -> Task:
        """Read only when needed, so that a task can be cancelled even if this is damaged."""
        return stored_task(self.spec_json)

    @property
    def is_met(self) -> bool:
        return self.state in (MET_IF_OPTIONAL if self.optional else MET)

    @property
    def is_passed_over(self) -> bool:
        """Its dependents have gone on without it."""
        return self.optional and self.state is TaskState.FAILED

    @property
    def is_stopped(self) -> bool:
        """Its run is being undone, and it is no part of that."""
        run = self.run
        return bool(run.undo) and (run.undo_from is None or self.position < run.undo_from)

    @property
    def has_acted(self) -> bool:
        return self.acted in ("yes", "again")

    @property
    def has_begun(self) -> bool:
        return self.attempts > self.earlier_attempts

    @property
    def needs_permit(self) -> bool:
        external = self.effect is Effect.EXTERNAL
        return external and self.attempts > 0 and self.permit != self.attempts

    @property
    def doubts(self) -> tuple[str, ...]:
        """The effects of which only an operator can say whether they happened."""
        is_final = self.attempt.outcome is Outcome.SUCCEEDED
        halted_at = self.attempt.step if self.attempt.halt == "doubt" else None
        steps = steps_in_doubt(self.open_steps, self.probed_steps, is_final, halted_at)
        return self.open_effects + steps

    @property
    def failed_in_effect(self) -> bool:
        """It ended with the error of an external step, which a plain retry would not run."""
        is_failure = self.attempt.outcome is Outcome.FAILED and self.attempt.step is not None
        return is_failure and self.has_begun and self.again < self.attempts

    @property
    def is_apart(self) -> bool:
        """It gets a process of its own, since it may have taken its neighbours down."""
        return self.falls >= FALLS_TO_BE_APART

    def freed(self) -> "TaskRecord":
        """As it will be once its prerequisites are met. Any other write gives another version."""
        moved = {"state": self.next or self.state, "queue": self.next_queue, "unmet": 0}
        return self.but(version=self.version - self.unmet, next=None, next_queue=None, **moved)

    def is_as(self, seen: "TaskRecord") -> bool:
        """It has neither moved nor been marked since."""
        return (self.seq, self.marked_by) == (seen.seq, seen.marked_by)

    @property
    def holder(self) -> str | None:
        return self.attempt.agent if self.state is TaskState.RUNNING else None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= self.read_at

    @property
    def is_trusted(self) -> bool:
        is_trusted = self.run.trusted if self.confined is None else not self.confined
        return is_trusted and not self.attempt.confined

    @property
    def jail(self) -> Path | None:
        stays = stays_in_workspace(self.spec, self.is_trusted, self.run.sandbox)
        return self.workspace if stays or self.attempt.confined else None

    @property
    def folder_is_in_doubt(self) -> bool:
        """Somebody without a shell chose it, or what is done there."""
        return not self.is_trusted or self.attempt.confined is not None

    def in_its_runs_workspace(self) -> "TaskRecord":
        return self.but(attempt=self.attempt.but(cwd=None, confined=None))

    @property
    def seconds_left(self) -> float:
        """Until its deadline."""
        spent_ms = 0 if self.began is None else self.read_at - self.began
        return (self.spec.deadline or math.inf) - spent_ms / 1000

    @property
    def is_sandboxed(self) -> bool:
        return self.spec.sandbox or self.run.sandbox is not None

    @property
    def workspace(self) -> Path:
        return _folder(self.attempt.cwd or self.run.workspace)

    @property
    def folder(self) -> Path:
        return _folder(self.attempt.cwd or self.run.workspace, self.spec.cwd or "")

    @property
    def idempotency_key(self) -> str:
        return key_of(self.run.uid, self.id, str(self.generation), size=16)


Claim = TaskRecord
"""One that a worker holds."""


class RepairRecord(Model):
    node: int
    target: str
    steps: list[str]
    """Those are keys of tasks."""
    attempt: int
    signature: str
    open: bool
    blamed: bool
    by_hand: bool
    withdrawal: str


class Snapshot(NamedTuple):
    run: RunContext
    now: int
    tasks: dict[str, TaskRecord]
    """By their keys."""
    repairs: Sequence[RepairRecord] = ()
    """Those that mend the tasks or inserted them, if they were asked for."""
