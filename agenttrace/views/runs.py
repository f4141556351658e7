"""What the API answers, and so what the client and `--json` give."""

from datetime import datetime
from typing import Any

from pydantic import Field

from agenttrace.model import Model
from agenttrace.states import Access, Category, Effect, Outcome, RunState, SandboxRule, TaskState
from agenttrace.views.steps import BudgetView, Question, Usage


class Attention(Model):
    """A task that will not move by itself."""

    task: str
    state: TaskState
    attempt: int
    reason: str
    excerpt: str = ""
    """The end of the output that shows a failure."""
    next: list[str]
    """Commands that would move it."""
    open_effects: list[str] = Field(default_factory=list)
    """The keys of the `once` effects and the steps whose outcome is unknown."""
    questions: list[Question] = Field(default_factory=list)
    """What a suspended task asks."""
    needs_permit: bool = False
    """Running it again may repeat an external effect."""
    seq: int = 0
    """The event that put the task into its state."""
    rulings: list[str] = Field(default_factory=list)
    """Which of `approve`, `reject`, `retry` and `resolve` it takes."""
    title: str | None = None
    if_done: str | None = None
    if_absent: str | None = None
    """For an uncertain task: what follows from either answer about its first open effect."""
    changed_protected: bool = False
    """It failed since protected files differ. A retry can accept them as they are."""
    budget: BudgetView | None = None
    """The one that stops it."""
    budget_of: str | None = None
    """The task that has that budget, unless the run has it."""


class RunSummary(Model):
    id: str
    name: str
    goal: str
    state: RunState
    seq: int
    """The number of the run's last event."""
    counts: dict[TaskState, int]
    excused: int = 0
    """The failed tasks that do not fail the run: optional ones, children, withdrawn repairs'."""
    cancelling: bool
    """A cancel was asked for, and some tool has not stopped yet."""
    workspace: str
    params: dict[str, str]
    created: datetime
    updated: datetime
    usage: Usage = Field(default_factory=Usage)
    undoing: bool = False
    undone: bool = False
    from_run: str | None = None
    """The run that it has taken over."""
    taken_over_by: str | None = None
    archived: bool = False
    """Its tasks and events are in the blob store. It reads as before."""
    worked_seconds: float | None = None
    """Until `updated`, for how long any task was under way. Null for a run of an old release."""
    stalled: str | None = None
    """Why nothing moves, though its state says that something does."""


class RunStatus(RunSummary):
    left_to_undo: list[str] = Field(default_factory=list)
    """The next few of the tasks that undo it."""
    budget: BudgetView | None = None
    attention: list[Attention]
    """The first few tasks that need somebody. `counts` says how many there are."""
    warnings: list[str] = Field(default_factory=list)
    """What stops nothing, but is probably not what the plan's author meant."""


class CheckView(Model):
    check: str
    passed: bool
    saw: str
    ms: int = 0
    """How long it took."""
    log: str | None = None


class ArtifactView(Model):
    path: str
    digest: str
    """Its SHA-256 when it was verified."""
    size: int
    stored: bool
    """Whether a copy was kept."""


class OutputFile(Model):
    path: str
    digest: str


class OutputPage(Model):
    files: list[OutputFile]
    total: int
    next: int | None = None


class AttemptView(Model):
    number: int
    outcome: Outcome | None = None
    agent: str
    started: datetime
    ended: datetime | None = None
    exit_code: int | None = None
    category: Category | None = None
    signature: str | None = None
    error: str | None = None
    excerpt: str | None = None
    checks: list[CheckView] = Field(default_factory=list)
    artifacts: list[ArtifactView] = Field(default_factory=list)
    code: str | None = None
    """For a Python tool: the same for all attempts that ran the same code."""
    kept_from: str | None = None
    """The attempt in an earlier run that did the work, as RUN/TASK#NUMBER."""
    late_outcome: Outcome | None = None
    """What its worker reported after the attempt had been given up."""


class TaskView(Model):
    id: str
    title: str
    state: TaskState
    needs: list[str]
    needs_any: list[str] = Field(default_factory=list)
    """Those of its `needs` that may be skipped without it."""
    effect: Effect
    checked: bool
    """False if it has no check and no declared file, so that its own word was taken."""
    stale: bool = False
    """Its evidence was put in doubt, and it has not been verified since."""
    optional: bool = False
    by_agent: bool = False
    """An outside agent does it."""
    repair: bool = False
    """A repair inserted it."""
    excused: bool = False
    parent: str | None = None
    """The task whose tool called it."""
    undoes: str | None = None
    """The task whose effect, or whose step's, it takes back."""
    reason: str | None = None
    attempts: list[AttemptView] = Field(default_factory=list)


def last_artifacts(task: TaskView) -> list[ArtifactView]:
    return next((attempt.artifacts for attempt in reversed(task.attempts) if attempt.artifacts), [])


class Event(Model):
    seq: int
    kind: str
    task: str | None
    at: datetime
    actor: str
    was: TaskState | None = None
    to: str | None = None
    """The task's new state, or the run's if the event has no task."""
    attempt: int | None = None
    outcome: Outcome | None = None
    note: str | None = None
    detail: dict[str, Any] | None = None


class TurnedDown(Model):
    procedure: str
    reason: str


class RunPage(Model):
    runs: list[RunSummary]
    next: str | None = None
    """Pass this as `after` for the next page."""


class AttentionPage(Model):
    runs: list[RunStatus]
    next: str | None = None


class TaskPage(Model):
    tasks: list[TaskView]
    next: int | None = None


class EventPage(Model):
    events: list[Event]
    next: int | None = None


class Moved(Model):
    """What an operator's command did."""

    tasks: dict[str, TaskState]
    skipped: dict[str, str] = Field(default_factory=dict)
    """Why each of the others was left as it is."""


class Extended(Model):
    added: list[str]
    linked: dict[str, list[str]]
    """The new prerequisites of tasks that the run had already."""


class SignalAddress(Model):
    url: str


class Validation(Model):
    plan: dict[str, Any]
    """As data, with each value in the type that it is read as."""
    advice: list[str]
    mermaid: str


class Drawing(Model):
    mermaid: str


class Pruned(Model):
    runs: int
    blobs: int


class Archived(Model):
    runs: int
    tasks: int
    stayed: dict[str, str] = Field(default_factory=dict)
    """The first few runs that have ended and were not archived, each with the reason."""


class BackupView(Model):
    created: datetime
    tenants: list[str]
    blobs: int
    warnings: list[str] = Field(default_factory=list)
    """What the fleet had lost already, so that the backup lacks it too."""


class Restored(BackupView):
    paused: int
    """How many runs were unfinished."""
    uncertain: int
    """How many of their tasks are."""


class TenantView(Model):
    tenant: str
    sandbox: SandboxRule
    folders: list[str] = Field(default_factory=list)
    secrets: list[str] = Field(default_factory=list)
    pools: list[str] = Field(default_factory=list)
    """In each of the three, `*` stands for any that is not another tenant's."""


class Violation(Model):
    invariant: int
    message: str
    run: str | None = None
    task: str | None = None


class AuditReport(Model):
    runs: int
    tasks: int
    violations: list[Violation]


class TokenView(Model):
    id: str
    tenant: str
    role: Access
    shell: bool
    """Its commands run without an operator's approval."""
    name: str
    created: datetime
    revoked: bool


class Identity(Model):
    """Whom a request's token stands for."""

    tenant: str
    role: Access
    shell: bool
    name: str
    workspaces: str
    """The tenant's own folder in the fleet's home."""


class Draft(Model):
    """A model's plan. Nothing has been stored."""

    text: str


class NewToken(TokenView):
    token: str
    """Shown only this once."""


class TokenPage(Model):
    tokens: list[TokenView]
    next: str | None = None
