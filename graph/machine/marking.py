"""Puts evidence in doubt. A task that has some must be reviewed, and one that has none waits."""

from collections.abc import Iterable, Mapping, Sequence

from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.decisions import is_as_seen
from agenttrace.graph.machine.records import Invalidation, Marking
from agenttrace.graph.machine.snapshot import Review, TaskRecord
from agenttrace.states import Permit, TaskState

MAX_REASON_CHARACTERS = 500


def invalidate(change: Change, seen: TaskRecord, order: Invalidation, marking: Marking) -> bool:
    """Opens the marking. Until it is closed the run takes no claim, and anybody can finish it."""
    if not is_as_seen(change, seen):
        return False
    task = change.edit(change.snapshot.tasks[seen.key], order.changes | {"decided_by": marking.id})
    change.run_values["marking"] = 1
    change.parts["new_marking"] = {"marking": marking.id, "order": marking.model_dump_json()}
    if order.is_retry:
        change.note(task, "retry", order.reason)
    return True


def mark(
    change: Change,
    marking: Marking,
    keys: Iterable[str],
    needs: Mapping[str, Sequence[str]],
    marked: set[str],
) -> None:
    """Some of all the `marked` tasks. They come prerequisites first."""
    change.parts["if_open"] = {"marking": marking.id}
    unmet: set[str] = set()
    for before in () if change.run.cancel or change.run.undo else change.found(keys):
        if before.marked_by == marking.id:
            continue
        task = change.edit(before)
        change.foresee(task, len(unmet.intersection(needs[task.id])))
        if (reason := marking.roots.get(task.id)) is not None:
            _mark(change, task, marking, marking.review, reason[:MAX_REASON_CHARACTERS])
        else:
            first = next(need for need in needs[task.id] if need in marked)
            _mark(change, task, marking, "suspect", f"its prerequisite {first} went stale")
        if before.is_met and not task.is_met:
            unmet.add(task.id)


def _mark(change: Change, task: TaskRecord, marking: Marking, review: Review, reason: str) -> None:
    state, is_order = task.state, review == "invalidated"
    is_settled = state in (TaskState.VERIFIED, TaskState.FAILED)
    leaves = task.is_met and (task.has_begun or is_order)
    is_news = task.has_begun and (is_order or not task.review)
    if marking.refresh is None or marking.refresh != task.refresh:
        if marking.refresh or is_settled:
            task.redone = 0
        if leaves and not marking.after_repair:
            task.tried = ()
    task.marked_by, task.refresh = marking.id, marking.refresh or task.refresh
    task.stale |= task.has_begun
    task.overtaken = task.lease is not None
    if leaves:
        task.reason = reason
    # An approval that has not been used was given for what is now in doubt.
    if task.permit == task.attempts and task.permit_from is Permit.APPROVAL:
        task.asks, task.permit = task.asks or "repeat", None
    elif task.approval and not task.has_begun:
        task.asks, task.permit = task.asks or "start", None
    if is_news:
        task.review = review
        change.write("stale", task.node, marking=marking.id, reason=reason)
    elif task.gated and not task.has_begun:
        task.review = "before_start"

    aim = None
    if task.gated and not task.has_begun and state in (TaskState.SKIPPED, TaskState.FAILED):
        aim, task.reason = TaskState.READY, reason
    elif is_settled:
        aim = state if is_news else TaskState.READY if leaves else None
    elif not task.lease and (is_news or task.unmet or (task.asks and state is TaskState.READY)):
        if state is TaskState.HELD and task.stands_if_undone:
            aim = TaskState.VERIFIED
        elif state in (TaskState.READY, TaskState.HELD, TaskState.SUSPENDED):
            aim = TaskState.READY
        elif state is TaskState.VERIFYING:
            aim = state
    if aim:
        change.move(task, "stale" if is_news else "blocked", aim, note=reason)
    elif is_news:
        change.note(task, "stale", reason)
