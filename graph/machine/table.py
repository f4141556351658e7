"""Every move that a task can make, and the state that its tasks give a run.

The commit refuses any other move, the audit holds history to it, and the docs draw it.
"""

from collections.abc import Iterator, Mapping
from itertools import product

from agenttrace.states import MOVING, WAITS_FOR_ANSWER, RunState, TaskState

# A task that is to run again may first wait for prerequisites, an approval or a review.
_AGAIN = "ready waiting held verifying"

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
    # Recovery
    ("wait", "recovering", "recovering cancelled"),
    ("doubt", "recovering", "uncertain cancelled"),
    ("reconcile", "recovering", "verifying waiting cancelled"),
    ("fail", "recovering", "failed verifying waiting cancelled"),
    ("retry defer hold repair", "recovering", f"{_AGAIN} cancelled"),
    ("withdrawn", "waiting uncertain", "recovering failed verifying waiting cancelled"),
    # Staleness
    ("stale", "verified failed held ready verifying", "verifying waiting"),
    ("blocked", "failed held ready verifying", _AGAIN),
    ("redo restore", "verifying", "ready waiting held failed cancelled"),
    # Operators
    ("approve", "held failed uncertain", _AGAIN),
    ("reject", "held", "failed verifying waiting"),
    ("retry", "failed uncertain", _AGAIN),
    ("repair", "failed", "waiting"),
    ("resolve", "uncertain", f"{_AGAIN} uncertain recovering"),
    ("extended", "waiting held ready", _AGAIN),
    ("revoked", "ready", "held waiting cancelled"),
    ("cancelled", "waiting held ready verifying recovering uncertain", "cancelled"),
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


def run_rules(*, paused: bool, cancelled: bool) -> list[tuple[RunState, frozenset[TaskState]]]:
    """A run is in the first of these states for which none of its tasks is in the listed ones.

    A failed task that is excused does not count.
    """
    unsettled = MOVING | WAITS_FOR_ANSWER
    if cancelled:
        return [
            (RunState.CANCELLED, unsettled | {TaskState.WAITING}),
            (RunState.RUNNING, frozenset()),
        ]
    ended = [(RunState.SUCCEEDED, unsettled | {TaskState.FAILED}), (RunState.FAILED, unsettled)]
    if paused:
        return [*ended, (RunState.PAUSED, frozenset())]
    return [*ended, (RunState.BLOCKED, MOVING), (RunState.RUNNING, frozenset())]


def run_state(
    counts: Mapping[TaskState, int], *, excused: int, paused: bool, cancelled: bool
) -> RunState:
    present = {s for s, count in counts.items() if count > excused * (s is TaskState.FAILED)}
    rules = run_rules(paused=paused, cancelled=cancelled)
    return next(state for state, absent in rules if present.isdisjoint(absent))


def diagram() -> Iterator[str]:
    """In Mermaid. Moves to `cancelled`, and those that stay in a state, are left out."""
    yield "stateDiagram-v2"
    for pair in product(TaskState, repeat=2):
        kinds = sorted(kind for kind, was, to in MOVES if (was, to) == pair)
        if kinds and pair[1] not in (pair[0], TaskState.CANCELLED):
            yield f"    {pair[0]} --> {pair[1]}: {', '.join(kinds)}"


if __name__ == "__main__":
    print(*diagram(), sep="\n")
