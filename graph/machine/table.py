"""Every move that a task can make, and the state that its tasks give a run.

The commit refuses any other move, the audit holds history to it, and the docs draw it.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from agenttrace.states import IN_FLIGHT, MOVING, WAITS_FOR_ANSWER, RunState, TaskState, UndoPhase

# A task that is to run again may first wait for prerequisites, an approval or a review. Or its
# run was cancelled, or its parent has ended.
_AGAIN = "ready waiting held verifying cancelled"

# The kind of event, the states that it finds a task in, and those that it may leave it in.
_ROWS = [
    # Executors and verifiers
    ("unblocked", "waiting", "ready held verifying cancelled"),
    ("started", "ready", "running"),
    ("handed_back", "running", "ready waiting held cancelled"),
    ("finished", "running", "verifying verified recovering waiting cancelled"),
    ("interrupted", "running", "recovering cancelled"),
    ("lease_lost", "verifying", "verifying waiting cancelled"),
    ("lease_lost", "recovering", "recovering cancelled"),
    ("verified", "verifying", "verified"),
    ("rejected", "verifying", "recovering cancelled"),
    # Waits and children
    ("suspended", "running", f"suspended recovering {_AGAIN}"),
    ("woken", "suspended", f"recovering {_AGAIN}"),
    ("revived", "cancelled", _AGAIN),
    # Conditions, and results from another run
    ("skip", "verifying", "skipped cancelled"),
    ("proceed", "verifying", "ready held cancelled"),
    ("fail", "verifying", "failed cancelled"),
    ("keep", "verifying", "verified"),
    ("recheck", "verifying", "verifying cancelled"),
    # Recovery
    ("fail", "ready", "failed"),
    ("wait", "recovering", "recovering cancelled"),
    ("doubt", "recovering", "uncertain cancelled"),
    ("reconcile", "recovering", "verifying waiting cancelled"),
    ("fail", "recovering", "failed verifying waiting cancelled"),
    ("retry defer hold repair", "recovering", _AGAIN),
    ("withdrawn", "waiting uncertain", "recovering failed verifying waiting cancelled"),
    # Staleness
    ("stale", "verified failed held ready verifying suspended", "verifying waiting cancelled"),
    ("blocked", "failed held ready verifying suspended skipped", _AGAIN),
    ("redo restore", "verifying", "ready waiting held failed cancelled"),
    # Operators
    ("approve", "held failed uncertain", _AGAIN),
    ("reject", "held", "failed verifying waiting"),
    ("retry", "failed uncertain held suspended", _AGAIN),
    ("repair", "failed", "waiting"),
    ("resolve", "uncertain", f"{_AGAIN} uncertain recovering"),
    ("extended", "waiting held ready", _AGAIN),
    ("revoked", "ready", "held waiting cancelled"),
    ("cancelled", "waiting held ready verifying recovering uncertain suspended", "cancelled"),
    # Before an undo
    ("probe", "cancelled failed", "recovering ready waiting"),
    ("probe", "recovering", _AGAIN),
    ("doubt", "cancelled failed", "uncertain"),
    ("revived", "cancelled", "recovering"),
    ("resolve presumed", "held failed", "verifying"),
    # After a restore
    ("doubt", "waiting held ready verifying", "uncertain"),
    ("presumed", "uncertain", "verifying waiting"),
]

MOVES = frozenset(
    (kind, TaskState(was), TaskState(to))
    for row in _ROWS
    for kind, was, to in product(*map(str.split, row))
)


class IllegalMove(Exception):
    """A rule has a bug. Nothing was written."""


class RunRule(NamedTuple):
    state: RunState
    absent: frozenset[TaskState]
    only_if: Literal["", "exhausted", "unexpecting"] = ""
    """Its budget is reached; or no task expects a timer or a signal."""


UNSETTLED = MOVING | WAITS_FOR_ANSWER | {TaskState.SUSPENDED}


def run_rules(
    *, paused: bool, cancelled: bool, undo: str | None = None, undo_ends: str | None = None
) -> list[RunRule]:
    """A run is in the first of these states for which none of its tasks is in the listed ones.

    A failed task that is excused does not count.
    """
    running = RunRule(RunState.RUNNING, frozenset())
    if cancelled:
        return [RunRule(RunState.CANCELLED, UNSETTLED | {TaskState.WAITING}), running]
    if undo == UndoPhase.DONE:
        return [RunRule(RunState(undo_ends or RunState.FAILED), frozenset())]
    ended = [
        RunRule(RunState.SUCCEEDED, UNSETTLED | {TaskState.FAILED}),
        RunRule(RunState.FAILED, UNSETTLED),
    ]
    if undo == UndoPhase.UNDOING or (undo and paused):
        ended = []
    elif undo:  # the coordinator has work to do
        ended = [RunRule(RunState.RUNNING, frozenset({TaskState.UNCERTAIN}))]
    if paused:
        return [*ended, RunRule(RunState.PAUSED, frozenset())]
    return [
        *ended,
        RunRule(RunState.BLOCKED, IN_FLIGHT, "exhausted"),
        RunRule(RunState.BLOCKED, MOVING, "unexpecting"),
        running,
    ]


def run_state(
    counts: Mapping[TaskState, int],
    *,
    excused: int,
    exhausted: bool = False,
    expecting: int = 0,
    **flags: Any,
) -> RunState:
    present = {s for s, count in counts.items() if count > excused * (s is TaskState.FAILED)}
    holds = {"": True, "exhausted": exhausted, "unexpecting": not expecting}
    rules = run_rules(**flags)
    return next(r.state for r in rules if holds[r.only_if] and present.isdisjoint(r.absent))


def diagram() -> Iterator[str]:
    """In Mermaid. Moves to `cancelled`, and those that stay in a state, are left out."""
    yield "stateDiagram-v2"
    for pair in product(TaskState, repeat=2):
        kinds = sorted(kind for kind, was, to in MOVES if (was, to) == pair)
        if kinds and pair[1] not in (pair[0], TaskState.CANCELLED):
            yield f"    {pair[0]} --> {pair[1]}: {', '.join(kinds)}"


if __name__ == "__main__":
    print(*diagram(), sep="\n")
