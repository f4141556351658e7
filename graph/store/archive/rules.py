"""Which runs may leave the memory, and which of their nodes. No I/O."""

from collections.abc import Collection
from typing import NamedTuple

from agenttrace.graph.store.tenant import RunRecord
from agenttrace.states import ENDED, NEEDS_OPERATOR, TaskState, UndoPhase

# What a run's nodes may touch outside themselves: the memory, and what runs share.
STAYING = frozenset({"Memo", "Failure", "Procedure", "Repair", "Resource"})


class LooseEnds(NamedTuple):
    """What can still move a run that has ended."""

    timers: int = 0
    """Tasks with a lease or an alarm."""
    expiring: int = 0
    open_repairs: int = 0
    successor: RunRecord | None = None


def why_it_stays(run: RunRecord, ends: LooseEnds) -> str:
    """Empty if the run can be archived."""
    is_over = run.cancel or run.successor or run.undo is UndoPhase.DONE
    if run.state not in ENDED:
        return f"it is {run.state}. Let it end, or cancel it"
    prepares_undo = run.undo in (UndoPhase.STOPPING, UndoPhase.ADDING) and not run.cancel
    if run.marking or ends.timers or prepares_undo:
        return "some of its tasks are about to move"
    if ends.expiring and not (is_over or run.undo):
        return "it has a task with `fresh_for`, which is executed again when that runs out"
    if ends.open_repairs and not is_over:
        return "one of its repairs has not ended. Retry the run, or cancel it"
    if ends.successor and ends.successor.state not in ENDED:
        return f"{ends.successor.id} has taken it over, and reads it until it has ended itself"
    return ""


def may_stay(labels: Collection[str]) -> bool:
    return not STAYING.isdisjoint(labels)


def status_names_tasks(run: RunRecord) -> bool:
    """If not, its Run node says all that its status does."""
    counts = run.count_by_state
    asks = any(counts[state] for state in (*NEEDS_OPERATOR, TaskState.SUSPENDED, TaskState.READY))
    return asks or run.undo not in (None, UndoPhase.DONE)
