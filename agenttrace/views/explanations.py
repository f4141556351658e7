"""What the API answers about causes, staleness, procedures and the past."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from agenttrace.model import Model
from agenttrace.states import ProcedureState, TaskState
from agenttrace.views.files import FolderView
from agenttrace.views.runs import AttemptView, Attention, RunStatus, RunSummary, TurnedDown
from agenttrace.views.steps import StepView, Usage


class EvidenceView(Model):
    label: str
    id: str
    summary: str = ""
    run: str | None = None
    task: str | None = None
    attempt: int | None = None
    """Where it comes from, if from an attempt."""
    pruned: bool = False


class DecisionView(Model):
    id: str
    kind: str
    reason: str
    observed: str | None = None
    """What a probe printed, or the prompt of a model that planned."""
    turned_down: list[TurnedDown]
    actor: str
    at: datetime
    evidence: list[EvidenceView]


class PastFailure(Model):
    id: str
    run: str
    task: str
    attempt: int
    message: str
    at: datetime
    resolved_by: list[str]
    pruned: bool = False
    """Its run is gone, and a later one may have the same id."""


class SimilarFailure(Model):
    id: str
    run: str
    task: str
    attempt: int
    at: datetime
    message: str
    score: float
    """From 0 to 1. The same fault has a half or more."""
    same: bool
    """It is taken for the same fault, so that a procedure that was learned from it applies."""
    judged: bool = False
    """A person has said whether it is."""
    lines: list[str]
    """Those of its output that matched."""
    procedure: str | None = None
    """The one that mended it."""
    fix: str | None = None
    """What that ran, or else the notes of the attempt that was verified afterwards."""
    pruned: bool = False


class Recognised(Model):
    similar: list[SimilarFailure]


class Why(Model):
    run: str
    task: str
    state: TaskState
    stale: bool
    reason: str | None
    blockers: list[str]
    """The tasks upstream that hold it up, and that nothing holds up in turn."""
    attention: list[Attention]
    """For the task and its blockers: what an operator can do."""
    attempts: list[AttemptView]
    related: list[PastFailure]
    """Earlier failures with the signature of its latest."""
    similar: list[SimilarFailure] = Field(default_factory=list)
    """Earlier failures that are like its latest, the best first."""
    folder: FolderView | None = None
    """In a carried run."""
    decisions: list[DecisionView]
    """The latest ones, oldest first."""
    has_earlier_decisions: bool = False
    code: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For the `code` of each attempt: the SHA-256 of each module's source."""
    steps: list[StepView] = Field(default_factory=list)
    """Its last few, and any whose outcome is unknown."""
    step_count: int = 0
    usage: Usage = Field(default_factory=Usage)
    """With its children's."""


class Impact(Model):
    affected: list[str]
    unaffected: list[str]
    can_go_on: list[str]
    """The unaffected tasks that are unfinished, and that no failed task holds up."""


class Staleness(RunStatus):
    stale: list[str]
    reasons: dict[str, str]
    downstream: list[str]
    """Those that will be verified again, and executed only if something that they need differs."""


class Preview(Model):
    """What a run of an edited plan would do with each task."""

    kept: list[str] = Field(default_factory=list)
    checked: list[str] = Field(default_factory=list)
    executed: list[str] = Field(default_factory=list)
    held: list[str] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)
    undecided: list[str] = Field(default_factory=list)
    """Those of the others that may be kept or skipped after all, by a result or a condition."""
    reasons: dict[str, str] = Field(default_factory=dict)


class ProcedureView(Model):
    id: str
    version: str
    state: ProcedureState
    scope: Literal["all", "plan"]
    """`plan` if only the runs of plans that hold it may use it."""
    successes: int
    failures: int
    definition: dict[str, Any]
    would_match: list[SimilarFailure] | None = None
    """The same fault as its `when.signature`, under other signatures. Null in lists."""


class ProcedurePage(Model):
    procedures: list[ProcedureView]
    next: str | None = None


class Need(Model):
    run: RunSummary
    attention: Attention


class Needs(Model):
    total: int
    """How many things need an operator, of which these are the first."""
    tasks: list[Need]
    procedures: list[ProcedureView]
    """The proposed ones."""


class Recollection(Model):
    kind: Literal["failure", "procedure", "fact", "note"]
    id: str
    text: str
    at: datetime
    run: str | None = None
    task: str | None = None
    attempt: int | None = None
    score: float
    """The share of the words asked for that it has."""
    excerpt: str | None = None
    signature: str | None = None
    times: int = 1
    """How many failures have this signature."""
    resolved_by: list[str] = Field(default_factory=list)
    """The procedures that resolved any of those."""
    mended_by: list[str] = Field(default_factory=list)
    """The procedure that resolved this very failure."""
    headline: str | None = None
    """For a failure: the most telling line of its output."""
    task_state: TaskState | None = None
    """For a failure: where its task stands now."""
    pruned: bool = False
    until: datetime | None = None
    holds: bool | None = None
    """For a fact: its time has not run out, and the attempt that it comes from is verified."""
    same: bool = False
    """For a failure: the text that was asked for shows the same fault."""
    lines: list[str] = Field(default_factory=list)
    """For a similar failure: those of its output that matched."""
    fix: str | None = None
    meaning: float | None = None
    """How close it is in meaning, up to 1, if it was found by that."""


class Recalled(Model):
    results: list[Recollection]
    warning: str | None = None
    """Why the search by meaning was left out, or is incomplete."""


class MemoPage(Recalled):
    next: int | None = None
