"""The life of a repair: inserted, then credited, blamed, withdrawn or revoked."""

import json
from collections.abc import Iterator

from agenttrace.graph.machine.change import Change, NewTasks
from agenttrace.graph.machine.evidence import LastFailure
from agenttrace.graph.machine.records import Ruling
from agenttrace.graph.machine.snapshot import RepairRecord, TaskRecord
from agenttrace.states import TaskState


def insert(
    change: Change,
    target: TaskRecord,
    steps: NewTasks,
    procedure: str,
    cause: LastFailure,
    by_hand: bool,
) -> str:
    """Makes the steps prerequisites of the target. Returns the detail for its ruling's event."""
    names = [str(event.task) for event in steps.events]
    keys = tuple(map(change.run.task_key, names))
    change.add(steps)
    change.needs += [(target.key, key, True) for key in keys]
    target = change.edit(target)
    target.unmet += len(keys)
    target.mended, target.tried = True, (*target.tried, f"{procedure} {cause.signature}")
    undo = json.dumps({"needs_removed": names})
    stored = {"procedure": procedure, "cause": cause.node, "steps": keys, "by_hand": by_hand}
    change.write("new_repair", target.node, withdrawal=undo, **stored)
    return json.dumps({"needs_added": names})


def _open(change: Change, task: TaskRecord) -> Iterator[RepairRecord]:
    return (one for one in change.snapshot.repairs if one.open and one.target == task.key)


def _score(change: Change, repair: RepairRecord, *, open: bool, worked: bool) -> None:
    failures = -repair.blamed if worked else int(not repair.blamed)
    blamed = repair.blamed or not worked
    change.write("score", repair.node, open=open, blamed=blamed, worked=worked, failures=failures)


def credit(change: Change, task: TaskRecord) -> None:
    task.mended = False
    for repair in _open(change, task):
        _score(change, repair, open=False, worked=True)


def blame(change: Change, task: TaskRecord, ruling: Ruling) -> None:
    """For good if the fault is the same, and otherwise until the task is verified after all."""
    signature = ruling.failure.signature if ruling.failure else task.attempt.signature
    for repair in _open(change, task):
        recurred = signature == repair.signature
        if repair.attempt < task.attempts and (recurred or ruling.to is TaskState.FAILED):
            _score(change, repair, open=not recurred, worked=False)


def withdraw(change: Change, broken: TaskRecord) -> None:
    """When a repair's own task fails, what it was to mend goes back to where it was."""
    for repair in (one for one in change.snapshot.repairs if broken.key in one.steps):
        _score(change, repair, open=False, worked=False)
        steps = list(map(change.edit, change.found(repair.steps)))
        target = change.edit(change.snapshot.tasks[repair.target])
        note = f"its repair failed at {broken.id}"
        broken.excused, target.reason = True, f"{note}: {broken.reason}"
        target.unmet -= sum(not step.is_met for step in steps)
        change.write("no_needs", target.node, needs=tuple(step.node for step in steps))
        for step in steps:
            if step.state is TaskState.WAITING:
                change.move(step, "withdrawn", TaskState.CANCELLED)
        aim = TaskState.FAILED if repair.by_hand else TaskState.RECOVERING
        change.move(target, "withdrawn", aim, note=note, detail=repair.withdrawal)


def revoke(change: Change, note: str) -> None:
    """The tasks of a revoked procedure ask an operator before any further attempt."""
    for task in map(change.edit, change.snapshot.tasks.values()):
        task.revoked = True
        if not task.asks and task.state in (TaskState.WAITING, TaskState.READY):
            task.asks = "start"
            if task.state is TaskState.READY:
                change.move(task, "revoked", TaskState.READY, note=note)
