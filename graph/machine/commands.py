"""What each of an operator's commands means for a task. No I/O."""

from collections.abc import Callable
from typing import Literal

from agenttrace.errors import Conflict
from agenttrace.graph.machine.records import Changes, Invalidation, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import Outcome, Permit, TaskState
from agenttrace.tools.steps.journal import Written, named

type Command = Callable[[TaskRecord], Ruling | Invalidation]

BUDGETS = ("failures", "interruptions", "input_changes", "began")
_JOURNAL = ("records", "open_steps", "probed_steps", "has_effects", "waits", "restored")


def next_generation(task: TaskRecord) -> Changes:
    """It gets a new idempotency key, and no progress that rests on the old evidence."""
    earlier: Changes = {"earlier_attempts": task.attempts, "checkpoint": None}
    return earlier | dict.fromkeys(_JOURNAL) | {"generation": task.generation + 1}


def fresh_start(task: TaskRecord) -> Changes:
    return next_generation(task) | dict.fromkeys([*BUDGETS, "baseline", "stands_if_undone"])


def approve(task: TaskRecord) -> Ruling:
    _require(task, "approved", TaskState.HELD)
    if task.asks == "step":
        reason = f"approved to run the step {task.attempt.step!r}"
        ruling = Ruling(task.key, "approve", TaskState.READY, reason)
        ruling.permit = Permit.APPROVAL if task.needs_permit else None
        ruling.changes = {"approved": task.attempts}
        return ruling
    ruling = Ruling(task.key, "approve", TaskState.READY, f"approved to {task.asks}")
    ruling.permit = Permit.APPROVAL if task.asks == "repeat" else None
    ruling.changes = fresh_start(task) if task.stands_if_undone else {}
    return ruling


def reject(task: TaskRecord, reason: str = "") -> Ruling:
    _require(task, "rejected", TaskState.HELD)
    reason = "rejected by an operator" + (f": {reason}" if reason else "")
    return Ruling(task.key, "reject", TaskState.FAILED, reason, task.asks)


def invalidate(task: TaskRecord, reason: str = "") -> Invalidation:
    if task.run.undo:
        raise Conflict(f"Run {task.run.id} is being undone, so nothing in it is executed again.")
    if task.depth:
        raise Conflict(f"Task {task.id} is part of a repair. Invalidate the task that it mended.")
    if not (task.attempts or task.is_met):
        raise Conflict(f"Task {task.id} has not started, so it has nothing to invalidate.")
    return Invalidation(reason="invalidated by an operator" + (f": {reason}" if reason else ""))


def retry(
    task: TaskRecord, again: bool = False, accept_protected: bool = False, step: str | None = None
) -> Ruling | Invalidation:
    """With a `step`, the journal forgets it and those that follow."""
    is_held_at_step = task.state is TaskState.HELD and task.asks == "step"
    if not (is_held_at_step or (step and task.state is TaskState.SUSPENDED)):
        _require(task, "retried", TaskState.FAILED, TaskState.UNCERTAIN)
    _require_no_open_effect(task, but=task.probed_steps)
    if task.failed_in_effect and not (again or step):
        raise Conflict(
            f"The step {task.attempt.step!r} of task {task.id} is external, and may have had its "
            "effect. Add --again to run it all the same."
        )
    if task.is_passed_over and not task.call:
        if step:
            raise Conflict(f"The run has gone on without {task.id}, so it can only start afresh.")
        return _retry_passed_over(task, again, accept_protected)
    if task.restored_as:
        raise Conflict(f"Say with `resolve` whether task {task.id} has run since the backup.")
    asks = None if task.asks == "step" or (again and task.asks == "repeat") else task.asks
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
    if task.gated and not task.has_begun:
        ruling.changes["review"] = "before_start"
    if task.records and task.attempt.outcome not in (Outcome.REJECTED, Outcome.SUSPENDED):
        ruling.changes["retried"] = task.attempts
    if task.records and again:
        ruling.changes |= {"retried": task.attempts, "again": task.attempts}
    if step:
        ruling.reason += f", from the step {step!r}"
        ruling.changes["waits"] = None
        ruling.record = Written(step, "forgotten", {"again": again})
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
    """With its last `once` effect or step settled, the task goes back to recovery."""
    _require(task, "resolved", TaskState.UNCERTAIN)
    if name in task.open_effects:
        noun, changes = "effect", {"open_effects": _without(task.open_effects, name)}
    elif step := named(name, task.open_steps):
        noun, name = "step", step
        changes = {
            own: _without(getattr(task, own), name) for own in ("open_steps", "probed_steps")
        }
    else:
        begun = [*task.open_effects, *task.open_steps]
        raise Conflict(f"Task {task.id} has no open effect {name!r}. It has {begun}.")
    state: Literal["done", "absent"] = "done" if done else "absent"
    reason = f"an operator found the {noun} {name!r} {state}"
    to = task.state if task.but(**changes).doubts else TaskState.RECOVERING
    ruling = Ruling(task.key, "resolve", to, reason, changes=dict(changes))
    if noun == "step":
        ruling.record = Written(name, state, {"observed": f"an operator found it {state}"}, result)
    else:
        ruling.closes = ((key, state, result),)
    return ruling


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)


def _require_no_open_effect(task: TaskRecord, but: tuple[str, ...] = ()) -> None:
    if begun := [*task.open_effects, *(step for step in task.open_steps if step not in but)]:
        raise Conflict(
            f"Task {task.id} began the effect {begun[0]!r}, and the outcome is unknown."
            " Say what happened with `resolve --key`."
        )


def resolve(task: TaskRecord, done: bool, result: str | None = None) -> Ruling:
    is_undone_by_hand = task.undoes and task.state in (TaskState.HELD, TaskState.FAILED) and done
    _require(task, "resolved", task.state if is_undone_by_hand else TaskState.UNCERTAIN)
    if is_undone_by_hand and not task.attempts:
        return Ruling(task.key, "presumed", TaskState.VERIFYING, "an operator found it done")
    _require_no_open_effect(task)
    if task.is_stopped:
        reason = f"an operator found the effect {'done' if done else 'absent'}"
        found: Changes = {"acted": "yes" if done or task.has_acted else "no"}
        found["acted_with"] = result or task.acted_with
        return Ruling(task.key, "resolve", TaskState.CANCELLED, reason, changes=found)
    if task.restored_as and done:
        reason = "an operator found that it had its effect after the backup"
        return Ruling(task.key, "presumed", TaskState.VERIFYING, reason, result=result)
    if task.restored_as:
        reason = "an operator found that it has not run since the backup"
        goes_on: Changes = {"bound_for": task.restored_as}  # a stale task, with its review
        goes_on |= {"acted": None} if task.acted == "maybe" else {}
        return Ruling(task.key, "resolve", TaskState.READY, reason, task.asks, changes=goes_on)
    to, permit = (TaskState.VERIFYING, None) if done else (TaskState.READY, Permit.RESOLVE)
    reason = f"an operator found the effect {'done' if done else 'absent'}"
    return Ruling(task.key, "resolve", to, reason, task.asks, permit, result=result)


def _require(task: TaskRecord, action: str, *states: TaskState) -> None:
    if task.excused:
        raise Conflict(f"Task {task.id} belongs to a repair that was withdrawn when it failed.")
    if task.is_stopped and action != "resolved":
        raise Conflict(f"Run {task.run.id} is being undone, so task {task.id} cannot be {action}.")
    if task.state not in states:
        raise Conflict(
            f"Task {task.id} is {task.state}, and only a task that is {' or '.join(states)} "
            f"can be {action}."
        )
