"""What a tool and its worker say to each other about steps and waits."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from agenttrace.tools.steps.journal import Kind, Written


class Terms(NamedTuple):
    """What an attempt may do with its journal. The numbers are those of attempts."""

    pages: int = 0
    may_wait: bool = True
    retried: int = 0
    """What failed up to this attempt runs again, by the table of effects."""
    again: int = 0
    """What failed up to this attempt runs again even if it may have had an effect."""
    approved: int = 0
    """The step that held this attempt may run."""
    restored: int | None = None
    """How many records the journal had in the backup that it was restored from."""
    limited: bool = False
    """The run has a budget somewhere."""
    only_probes: bool = False
    """The run is being undone, and no step is to start."""
    probes_read_carried: bool = False
    """Its probes may read its carried folder, which in a backup is as old as its journal."""


class Children(NamedTuple):
    tasks: list[dict[str, Any]]
    is_map: bool
    recorded: Sequence[str]
    """As `StepRecord.children`, if they exist already."""
    retried: bool
    again: bool


class Wanted(NamedTuple):
    """A wait to open."""

    name: str
    kind: Kind | Literal["backoff"]
    first: Written | None = None
    """None if the journal shows it as waiting already."""
    seconds: float | None = None
    since: int | None = None
    text: str = ""
    """A question, or the name of a signal."""
    schema: str | None = None
    children: Children | None = None
    seen: Sequence[str] = ()
    """Other waits, whose ends the tool has heard of."""
    id: str = ""
    """Tells a repeat of this request from a later wait of the same name."""


class WaitNews(NamedTuple):
    name: str
    state: Literal["waiting", "done", "failed"]
    result: str = "null"
    error: str = ""
    seconds_left: float | None = None
    acted: bool = False
    """A child that failed is run again only with `retry --again`."""
    children: Sequence[str] = ()


class BudgetNews(NamedTuple):
    reached: str
    """Which one, in words. Empty if there is room."""
    version: int


class Halt(NamedTuple):
    """Why a tool was stopped before its end, to be entered again."""

    kind: Literal["wait", "doubt", "held", "again"]
    reason: str
    step: str | None = None
    waits: Sequence[str] = ()
    budget: int | None = None
    """The version of the run's budgets at which one was found reached."""
    unstarted: bool = False
    ends_process: bool = False
    """A step's function is still running."""
