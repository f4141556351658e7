"""What each of an operator's commands means for a task. No I/O."""

from collections.abc import Callable

from agenttrace.errors import Conflict
from agenttrace.graph.machine.records import Changes, Invalidation, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import Permit, TaskState

type Command = Callable[[TaskRecord], Ruling | Invalidation]

BUDGETS = ("failures", "interruptions", "input_changes", "began")


def next_generation(task: TaskRecord) -> Changes:
    """It gets a new idempotency key, and no progress that rests on the old evidence."""
    earlier: Changes = {"earlier_attempts": task.attempts, "checkpoint": None}
    return earlier | {"generation": task.generation + 1}


def fresh_start(task: TaskRecord) -> Changes:
    return next_generation(task) | dict.fromkeys([*BUDGETS, "baseline", "stands_if_undone"])


def approve(task: TaskRecord) -> Ruling:
    _require(task, "approved", TaskState.HELD)
    ruling = Ruling(task.key, "approve", TaskState.READY, f"approved to {task.asks}")
    ruling.permit = Permit.APPROVAL if task.asks == "repeat" else None
    ruling.changes = fresh_start(task) if task.stands_if_undone else {}
    return ruling


def reject(task: TaskRecord, reason: str = "") -> Ruling:
    _require(task, "rejected", TaskState.HELD)
    reason = "rejected by an operator" + (f": {reason}" if reason else "")
    return Ruling(task.key, "reject", TaskState.FAILED, reason, task.asks)


def invalidate(task: TaskRecord, reason: str = "") -> Invalidation:
    if task.depth:
        raise Conflict(f"Task {task.id} is part of a repair. Invalidate the task that it mended.")
    if not (task.attempts or task.is_passed_over):
        raise Conflict(f"Task {task.id} has not started, so it has nothing to invalidate.")
    return Invalidation(reason="invalidated by an operator" + (f": {reason}" if reason else ""))


def retry(
    task: TaskRecord, again: bool = False, accept_protected: bool = False
) -> Ruling | Invalidation:
    _require(task, "retried", TaskState.FAILED, TaskState.UNCERTAIN)
    _require_no_open_effect(task)
    if task.is_passed_over:
        return _retry_passed_over(task, again, accept_protected)
    if task.restored_as:
        raise Conflict(f"Say with `resolve` whether task {task.id} has run since the backup.")
    asks = None if again and task.asks == "repeat" else task.asks
    if task.needs_permit and not again and asks != "repeat":
        raise Conflict(
            f"Task {task.id} has an external effect, which attempt {task.attempts} may have had. "
            "Add --again to run it all the same."
        )
    if again and task.stands_if_undone:
        return approve(task.but(state=TaskState.HELD))
    ruling = Ruling(task.key, "retry", TaskState.READY, "retried by an operator", asks)
    ruling.permit = Permit.AGAIN if again and task.needs_permit else None
    ruling.changes = dict.fromkeys([*BUDGETS, "redone", *["baseline"] * accept_protected])
    return ruling


def _retry_passed_over(task: TaskRecord, again: bool, accept_protected: bool) -> Invalidation:
    """Its dependents have gone on without it, so they must be looked at again too."""
    changes: Changes = {"baseline": None, "meddled": None} if accept_protected else {}
    if again and task.needs_permit:
        changes |= {"permit": task.attempts, "permit_from": Permit.AGAIN}
        changes |= {"asks": None} if task.asks == "repeat" else {}
    return Invalidation(reason="retried by an operator", is_retry=True, changes=changes)


def repair(task: TaskRecord) -> Ruling:
    _require(task, "repaired", TaskState.FAILED)
    if task.spec.optional:
        raise Conflict(f"Task {task.id} is optional, and the run has gone on without it. Retry it.")
    asks = task.asks or ("repeat" if task.needs_permit else None)
    ruling = Ruling(task.key, "repair", TaskState.READY, "repaired by an operator", asks)
    ruling.changes = dict.fromkeys([*BUDGETS, "redone", "baseline"])
    return ruling


def resolve_effect(task: TaskRecord, done: bool, name: str, key: str, result: str | None) -> Ruling:
    """With its last `once` effect settled, the task goes back to recovery."""
    _require(task, "resolved", TaskState.UNCERTAIN)
    if name not in task.open_effects:
        begun = list(task.open_effects)
        raise Conflict(f"Task {task.id} has no open effect {name!r}. It has {begun}.")
    left = tuple(other for other in task.open_effects if other != name)
    reason = f"an operator found the effect {name!r} {'done' if done else 'absent'}"
    ruling = Ruling(task.key, "resolve", task.state if left else TaskState.RECOVERING, reason)
    ruling.closes = ((key, "done" if done else "absent", result),)
    ruling.changes = {"open_effects": left}
    return ruling


def _require_no_open_effect(task: TaskRecord) -> None:
    if task.open_effects:
        raise Conflict(
            f"Task {task.id} began the effect {task.open_effects[0]!r}, and the outcome is unknown."
            " Say what happened with `resolve --key`."
        )


def resolve(task: TaskRecord, done: bool, result: str | None = None) -> Ruling:
    _require(task, "resolved", TaskState.UNCERTAIN)
    _require_no_open_effect(task)
    if task.restored_as and done:
        reason = "an operator found that it had its effect after the backup"
        return Ruling(task.key, "presumed", TaskState.VERIFYING, reason, result=result)
    if task.restored_as:
        reason = "an operator found that it has not run since the backup"
        goes_on: Changes = {"bound_for": task.restored_as}  # a stale task, with its review
        return Ruling(task.key, "resolve", TaskState.READY, reason, task.asks, changes=goes_on)
    to, permit = (TaskState.VERIFYING, None) if done else (TaskState.READY, Permit.RESOLVE)
    reason = f"an operator found the effect {'done' if done else 'absent'}"
    return Ruling(task.key, "resolve", to, reason, task.asks, permit, result=result)


def _require(task: TaskRecord, action: str, *states: TaskState) -> None:
    if task.excused:
        raise Conflict(f"Task {task.id} belongs to a repair that was withdrawn when it failed.")
    if task.state not in states:
        raise Conflict(
            f"Task {task.id} is {task.state}, and only a task that is {' or '.join(states)} "
            f"can be {action}."
        )
