"""What is read and written under a lease, or by an operator's ruling."""

import json
import math
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, Json

from agenttrace.graph.keys import key_of
from agenttrace.graph.model import Model
from agenttrace.graph.plan.models import Task
from agenttrace.graph.plan.trust import commands_of, outside_paths
from agenttrace.graph.signatures import signature_of
from agenttrace.graph.states import Category, Outcome, Permit, SandboxRule, TaskState
from agenttrace.graph.terms import terms_of
from agenttrace.graph.views import CheckView, TurnedDown

type Question = Literal["start", "repeat"]
type Review = Literal["suspect", "invalidated"]


_folder = lru_cache(100)(Path)  # the tasks of a batch mostly have the same


def stays_in_workspace(task: Task, is_trusted: bool, rule: SandboxRule | None) -> bool:
    """For a task that has started, so that an operator has given any approval that it needs."""
    if task.sandbox or rule is not None:
        return True
    return not (is_trusted or (task.approval and (commands_of(task) or outside_paths(task))))


class Place(NamedTuple):
    """Where an outside agent works, if not in the workspace."""

    cwd: str
    confined: bool | None
    """None if the agent has a shell. Else whether the folder is a stranger to the workspace."""


class Lease(Model):
    """One worker's hold on some tasks of a run. Its id is made before the claim is sent."""

    id: str
    tenant: str
    run: str
    tasks: list[str]
    actor: str
    secrets: list[str] = Field(default_factory=list)
    """The variables whose values must be masked in what its tasks leave."""
    unstarted: bool = False
    """Its holder knows that it has started no command and called no tool."""
    code: str | None = None
    """The reference of the digests of the modules that its tools run."""


class RunContext(Model):
    id: str
    uid: str
    workspace: str
    params: Json[dict[str, str]]
    trusted: bool
    secrets: list[str]
    """The variables that any of its tasks names as secret."""
    sandbox: SandboxRule | None = None


class AttemptRecord(Model):
    number: int
    outcome: Outcome | None = None
    result: str | None = None
    inputs: str | None = None
    category: Category | None = None
    error: str = ""
    reconciled: bool = False
    """Somebody has already said that its effect is done, and it went on to verification."""
    unstarted: bool = False
    """It ended before its tool began."""
    ended_ms_ago: int = 0
    later_ms: int | None = None
    cwd: str | None = None
    confined: bool | None = None
    """Those two are its `Place`."""


class Evidence(Model):
    """A node to bind to a Decision. The database's own number finds it, and its id confirms it."""

    node: int
    id: str


class Claim(Model):
    """A task that a worker holds, with its latest attempt."""

    run: RunContext
    attempt: AttemptRecord
    key: str
    id: str
    spec: Task
    fence: int
    generation: int
    lease_ms: int
    held_ms: int | None = None
    """The lease that an outside agent chose."""
    checked: bool
    own_retries: bool = False
    failures: int = 0
    interruptions: int = 0
    lapses: int = 0
    """How many workers were lost in the present phase."""
    input_changes: int = 0
    baseline: str | None = None
    checkpoint: str | None = None
    asks: Question | None = None
    permit: int | None = None
    reason: str = ""
    review: Review | None = None
    """Set while the verifier has yet to say whether its evidence still holds."""
    bound_for: TaskState | None = None
    """Where a task under review goes if nothing turns out to differ."""
    expired: bool = False
    redone: int = 0
    """How often it was executed again in one refresh."""
    depth: int = 0
    """1 for a task of a repair, 2 for one that repairs such a task."""
    meddled: bool = False
    """Its last attempt left the protected files changed."""
    confined: bool | None = None
    """Whoever added it may not run commands. None if they are as whoever submitted the run."""
    mended: bool = False
    ends_repair: bool = False
    prerequisites: int = 0
    spent_ms: int = 0
    """Since the start of its first attempt."""
    open_effects: list[str] = Field(default_factory=list)
    """The keys of the `once` effects that it began and did not end."""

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

    def in_its_runs_workspace(self) -> "Claim":
        attempt = self.attempt.model_copy(update={"cwd": None, "confined": None})
        return self.model_copy(update={"attempt": attempt})

    @property
    def seconds_left(self) -> float:
        """Until its deadline."""
        return (self.spec.deadline or math.inf) - self.spent_ms / 1000

    @property
    def is_sandboxed(self) -> bool:
        return self.spec.sandbox or self.run.sandbox is not None

    @property
    def workspace(self) -> Path:
        return _folder(self.attempt.cwd or self.run.workspace)

    @property
    def folder(self) -> Path:
        return _folder(self.attempt.cwd or self.run.workspace, self.spec.cwd or "")

    @cached_property
    def idempotency_key(self) -> str:
        return key_of(self.run.uid, self.id, str(self.generation), size=16)


class Failure(Model):
    category: Category
    message: str
    excerpt: str = ""
    signature: str = ""
    terms: str = ""

    def model_post_init(self, _: Any) -> None:
        self.signature = self.signature or signature_of(self.category, self.message, self.excerpt)
        self.terms = self.terms or terms_of(f"{self.message} {self.excerpt}")


class Snapshot(Model):
    """References to the digests of a task's files, taken before its tool starts."""

    task: str
    inputs: str | None = None
    baseline: str | None = None


class Report(Model):
    """How an attempt ended, as the executor saw it."""

    task: str
    outcome: Outcome
    result: str | None = None
    log: str | None = None
    exit_code: int | None = None
    later_ms: int | None = None
    failure: Failure | None = None
    checked: bool | None = None
    """Whether the task has anything to check, if the executor knows. It only chooses the write."""


class Artifact(Model):
    path: str
    digest: str
    size: int
    blob: str | None


class Verdict(Model):
    task: str
    checks: list[CheckView] = Field(default_factory=list)
    inputs: str | None = None
    outputs: str | None = None
    failure: Failure | None = None
    artifacts: list[Artifact] = Field(default_factory=list)
    keeps_expiry: bool = False

    @property
    def stored_checks(self) -> str:
        return (
            f"[{','.join([check.model_dump_json(exclude_defaults=True) for check in self.checks])}]"
        )


class ClosedEffect(Model):
    key: str
    state: Literal["done", "absent"]
    result: str | None = None


class Ruling(Model):
    """What should happen to a task next, and why. It is stored as a Decision."""

    task: str
    kind: str
    to: TaskState
    reason: str
    observed: str | None = None
    delay_ms: int = 0
    permit: Permit | None = None
    asks: Question | None = None
    failure: Failure | None = None
    changes: dict[str, int | str | None] = Field(default_factory=dict)
    """New values for the task's counters."""
    evidence: list[Evidence] = Field(default_factory=list)
    """Besides the latest attempt, with its Failures and Verifications."""
    turned_down: list[TurnedDown] = Field(default_factory=list)
    detail: str | None = None
    closes: list[ClosedEffect] = Field(default_factory=list)
    result: str | None = None
    """What an operator says that the attempt would have returned."""
    seen: str | None = None
    """For an operator's ruling: the task's version when it was read."""

    def as_item(self) -> dict[str, Any]:
        options = [option.model_dump() for option in self.turned_down]
        stored = self.model_dump(exclude={"turned_down"})
        return stored | {"options": json.dumps(options) if options else None}


class Standing(Model):
    """Where a task stands, as far as an operator's command cares."""

    key: str
    id: str
    state: TaskState
    seq: int
    version: str = ""
    """Changes with every move and every marking."""
    spec: Json[Task]
    attempts: int
    asks: Question | None = None
    reason: str = ""
    permit: int | None = None
    decided_by: str | None = None
    generation: int = 1
    stands_if_undone: bool = False
    """It is held to repeat an effect, and its evidence holds again if the change is undone."""
    restored_as: TaskState | None = None
    """Where it was bound in a backup, if it is uncertain whether it has run since."""
    depth: int = 0
    excused: bool = False
    open_effects: list[str] = Field(default_factory=list)

    @property
    def is_passed_over(self) -> bool:
        """Its dependents have gone on without it."""
        return self.spec.optional and self.state is TaskState.FAILED


class Invalidation(Model):
    """An operator's order to execute a task again, and to review all that is downstream."""

    reason: str
    is_retry: bool = False
    changes: dict[str, int | str | None] = Field(default_factory=dict)


def present(properties: dict[str, Any]) -> dict[str, Any]:
    """The graph stores no nulls, so a missing property takes the model's default."""
    return {name: value for name, value in properties.items() if value is not None}
