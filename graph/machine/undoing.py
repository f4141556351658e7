"""Undoes a run: stops it, settles what is in doubt, and adds the tasks that undo. No I/O."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from agenttrace.errors import Conflict
from agenttrace.graph.machine import effects
from agenttrace.graph.machine.change import Change, NewEvent, NewTasks
from agenttrace.graph.machine.decisions import decide
from agenttrace.graph.machine.records import Ruling, StepToUndo
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import Effect, RunState, TaskState, UndoPhase
from agenttrace.text.keys import new_id
from agenttrace.tools.steps.journal import Journal, Written

AT_REST = (TaskState.WAITING, TaskState.HELD, TaskState.READY, TaskState.SUSPENDED)
STOPPED = "its run is being undone"


def request(change: Change) -> None:
    """After a cancel, it takes up an undo that was under way."""
    run = change.run
    if run.successor:
        raise Conflict(f"Run {run.id} was taken over by {run.successor}. Undo that one.")
    if run.cancel and run.state != RunState.CANCELLED:
        raise Conflict(f"Run {run.id} is being cancelled. Undo it once its tools have stopped.")
    if run.undo is UndoPhase.DONE or (run.undo and not run.cancel and not run.pause):
        return
    change.run_was["state"] = run.state
    change.run_values |= {"cancel": False, "pause": False, "exhausted": None}
    if run.cancel or not run.undo:
        phase = UndoPhase.STOPPING if run.undo_from is None else UndoPhase.ADDING
        ends = RunState.FAILED if run.state == RunState.FAILED else RunState.CANCELLED
        change.run_values |= {"undo": phase, "undo_ends": run.undo_ends or ends}
        change.events.append(NewEvent(None, "undo_requested"))


def stop(change: Change, with_open_steps: Collection[str]) -> None:
    """`with_open_steps` are the tasks that have begun a step with an undo, and not ended it."""
    if change.run.undo is not UndoPhase.STOPPING or change.run.cancel:
        return
    for task in (task for task in change.snapshot.tasks.values() if not task.lease):
        in_a_step = task.key in with_open_steps
        is_in_doubt = in_a_step or effects.may_have_acted(task)
        if task.state in (TaskState.CANCELLED, TaskState.FAILED):
            if is_in_doubt and not has_gone_on_without(task):
                decide(change, task, _settle(task, in_a_step), new_id())
        elif _is_to_cancel(task, is_in_doubt):
            change.move(change.edit(task), "cancelled", TaskState.CANCELLED, STOPPED)


def has_gone_on_without(task: TaskRecord) -> bool:
    """Its dependents rest on its failure, so it cannot be taken up again."""
    return task.is_passed_over and not task.call


def _is_to_cancel(task: TaskRecord, is_in_doubt: bool) -> bool:
    if task.state is TaskState.UNCERTAIN:
        return not is_in_doubt
    if task.state is TaskState.VERIFYING:
        return task.review is not None
    return task.state in AT_REST and not (task.state is TaskState.READY and task.probed)


def _settle(task: TaskRecord, in_a_step: bool) -> Ruling:
    """A step's probe is in its tool, which is entered once more and begins nothing new."""
    if task.attempts and not task.probed:
        reason = f"{STOPPED}, so its effect is probed"
        ruling = Ruling(task.key, "probe", TaskState.RECOVERING, reason, changes={"probed": True})
        if not task.open_steps and task.spec.reconcile:
            return ruling
        if in_a_step and not task.doubts and task.effect is not Effect.EXTERNAL:
            ruling.to, ruling.changes["review"] = TaskState.READY, None
            return ruling
    what = f"its step {task.open_steps[0]!r}" if task.open_steps else "it"
    reason = f"{STOPPED}, and it is unknown whether {what} took effect"
    return Ruling(task.key, "doubt", TaskState.UNCERTAIN, reason, changes={"probed_steps": None})


def add(change: Change, loaded: int, new: NewTasks, is_last: bool) -> bool:
    """The next of the tasks that undo, for a run that had `loaded` tasks."""
    run = change.run
    if run.cancel or run.loaded != loaded or run.undo not in (UndoPhase.STOPPING, UndoPhase.ADDING):
        return False
    first = loaded if run.undo_from is None else run.undo_from
    change.add(new)
    change.run_values["undo_from"] = first
    change.run_values["undo"] = UndoPhase.UNDOING if is_last else UndoPhase.ADDING
    if first == loaded and not new.events:
        change.end_undo()
    return True


def revive(change: Change) -> None:
    """For the tasks of an undo that was cancelled. Their own children come back with them."""
    for task in change.snapshot.tasks.values():
        is_cancelled = task.state is TaskState.CANCELLED and not change.run.cancel
        if is_cancelled and not (task.is_stopped or task.call):
            aim = TaskState.RECOVERING if task.attempts else TaskState.READY
            change.move(change.edit(task), "revived", aim)


def steps_to_undo(records: Iterable[Written]) -> tuple[list[StepToUndo], list[str]]:
    """Of one journal: each effect that happened, and the steps of which nobody knows."""
    journal, found = Journal(), list[StepToUndo]()
    places: dict[str, int] = {}
    for record in records:
        journal.add(record)
        if record.state == "begun":
            places.pop(record.name, None)
        if record.state == "done" and (step := journal.steps[record.name]).undo:
            done = StepToUndo(name=step.name, at=step.at, result=step.result, **step.undo)
            place = places.setdefault(step.name, len(found))
            found[place : place + 1] = [done]
    others = (step for step in journal.steps.values() if step.state != "done")
    return found, [step.name for step in others if step.undo and step.may_have_acted]


def last_first[T](
    needs: Mapping[str, Sequence[str]], done: Mapping[str, Sequence[tuple[int, T]]]
) -> list[T]:
    """`done` has the times of each task's effects. Whatever those say, dependents come first."""
    latest: dict[str, int] = {}
    found: list[tuple[int, int, Any]] = []
    for task in TopologicalSorter(needs).static_order():
        time = max((latest[need] for need in needs[task]), default=0)
        for at, effect in done.get(task, ()):
            found.append((time := max(time, at), len(found), effect))
        latest[task] = time
    return [effect for *_, effect in sorted(found, reverse=True)]
