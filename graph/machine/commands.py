"""What each of an operator's commands means for a task. No I/O."""

from collections.abc import Callable
from typing import Literal

from agenttrace.errors import Conflict
from agenttrace.graph.machine.records import Changes, ClosedEffect, Invalidation, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import Permit, TaskState

type Command = Callable[[TaskRecord], Ruling | Invalidation]

BUDGETS = ("failures", "interruptions", "input_changes", "began")


def next_generation(generation: int, attempts: int) -> Changes:
    """It gets a new idempotency key, and no progress that rests on the old evidence."""
    return {"generation": generation + 1, "earlier_attempts": attempts, "checkpoint": None}


def fresh_start(generation: int, attempts: int) -> Changes:
    renewed = [*BUDGETS, "baseline", "stands_if_undone"]
    return next_generation(generation, attempts) | dict.fromkeys(renewed)


def approve(task: TaskRecord) -> Ruling:
    _require(task, "approved", TaskState.HELD)
    return Ruling(
        task=task.key,
        kind="approve",
        to=TaskState.READY,
        reason=f"approved to {task.asks}",
        permit=Permit.APPROVAL if task.asks == "repeat" else None,
        changes=fresh_start(task.generation, task.attempts) if task.stands_if_undone else {},
    )


def reject(task: TaskRecord, reason: str = "") -> Ruling:
    _require(task, "rejected", TaskState.HELD)
    return Ruling(
        task=task.key,
        kind="reject",
        to=TaskState.FAILED,
        reason="rejected by an operator" + (f": {reason}" if reason else ""),
        asks=task.asks,
    )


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
    budgets = [*BUDGETS, "redone"]
    return Ruling(
        task=task.key,
        kind="retry",
        to=TaskState.READY,
        reason="retried by an operator",
        permit=Permit.AGAIN if again and task.needs_permit else None,
        asks=asks,
        changes=dict.fromkeys([*budgets, "baseline"] if accept_protected else budgets),
    )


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
    renewed = [*BUDGETS, "redone", "baseline"]
    return Ruling(
        task=task.key,
        kind="repair",
        to=TaskState.READY,
        reason="repaired by an operator",
        asks=task.asks or ("repeat" if task.needs_permit else None),
        changes=dict.fromkeys(renewed),
    )


def resolve_effect(
    task: TaskRecord, done: bool, name: str, key: str, result: str | None = None
) -> Ruling:
    """With its last `once` effect settled, the task goes back to recovery."""
    _require(task, "resolved", TaskState.UNCERTAIN)
    if name not in task.open_effects:
        begun = list(task.open_effects)
        raise Conflict(f"Task {task.id} has no open effect {name!r}. It has {begun}.")
    state: Literal["done", "absent"] = "done" if done else "absent"
    return Ruling(
        task=task.key,
        kind="resolve",
        to=TaskState.UNCERTAIN if len(task.open_effects) > 1 else TaskState.RECOVERING,
        reason=f"an operator found the effect {name!r} {state}",
        closes=[ClosedEffect(name=name, key=key, state=state, result=result)],
    )


def _require_no_open_effect(task: TaskRecord) -> None:
    if task.open_effects:
        raise Conflict(
            f"Task {task.id} began the effect {task.open_effects[0]!r}, and the outcome is unknown."
            " Say what happened with `resolve --key`."
        )


def resolve(task: TaskRecord, done: bool, result: str | None = None) -> Ruling:
    _require(task, "resolved", TaskState.UNCERTAIN)
    _require_no_open_effect(task)
    if task.restored_as:
        return _resolve_restored(task, done).model_copy(update={"result": result})
    return Ruling(
        task=task.key,
        kind="resolve",
        to=TaskState.VERIFYING if done else TaskState.READY,
        reason=f"an operator found the effect {'done' if done else 'absent'}",
        permit=None if done else Permit.RESOLVE,
        result=result,
        asks=task.asks,
    )


def _resolve_restored(task: TaskRecord, done: bool) -> Ruling:
    if done:
        reason = "an operator found that it had its effect after the backup"
        return Ruling(task=task.key, kind="presumed", to=TaskState.VERIFYING, reason=reason)
    return Ruling(
        task=task.key,
        kind="resolve",
        to=TaskState.READY,
        reason="an operator found that it has not run since the backup",
        asks=task.asks,
        changes={"bound_for": task.restored_as},  # a stale task goes on with its review
    )


def _require(task: TaskRecord, action: str, *states: TaskState) -> None:
    if task.excused:
        raise Conflict(f"Task {task.id} belongs to a repair that was withdrawn when it failed.")
    if task.state not in states:
        raise Conflict(
            f"Task {task.id} is {task.state}, and only a task that is {' or '.join(states)} "
            f"can be {action}."
        )
