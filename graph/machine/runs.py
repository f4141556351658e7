"""What happens to a run as a whole: pauses, cancels, extensions and restores."""

import json
from collections.abc import Mapping

from agenttrace.graph.machine.change import Change, NewEvent, NewTasks
from agenttrace.graph.machine.decisions import decide
from agenttrace.graph.machine.records import Changes, Lease, Ruling
from agenttrace.graph.machine.snapshot import RunContext, TaskRecord
from agenttrace.states import ENDED, IN_FLIGHT, SETTLED, RunState, TaskState, UndoPhase

RESTORED = "it was restored from a backup, and may have run since that was taken"


def pause(change: Change, paused: bool) -> None:
    """Attempts that are under way go on to their verdicts."""
    if change.run.state not in ENDED and not change.run.cancel:
        change.run_was["state"] = change.run.state
        change.run_values |= {"pause": True} if paused else {"pause": False, "fault": None}
        change.run_values |= {"resumed": change.now} if change.run.pause and not paused else {}


def cancel(change: Change) -> None:
    """From here on the run takes no claim, and every move but a success ends in cancelled."""
    is_over = change.run.state == RunState.SUCCEEDED or change.run.undo is UndoPhase.DONE
    if not (is_over or change.run.cancel):
        change.run_was["state"] = change.run.state
        change.run_values["cancel"] = True
        change.events.append(NewEvent(None, "cancel_requested"))


def cancel_tasks(change: Change) -> bool:
    """A leased one is left to its holder, who stops the tool."""
    for task in change.snapshot.tasks.values():
        if change.run.cancel and not task.lease and task.state not in SETTLED:
            change.move(change.edit(task), "cancelled", TaskState.CANCELLED)
    return bool(change)


def set_budget(change: Change, task: TaskRecord | None, limits: Changes, note: str) -> None:
    """Whatever was suspended for a budget looks again."""
    if task:
        change.edit(task, limits)
    change.run_was["raises"] = change.run.raises
    change.run_values |= {} if task else limits
    change.run_values |= {"limited": True, "raises": (change.run.raises or 0) + 1}
    change.parts["budget"] = {"asking_queue": f"{change.run.uid}:{TaskState.SUSPENDED}"}
    change.events.append(NewEvent(task.id if task else None, "budget", note=note))


def extend(
    change: Change,
    seen: RunContext,
    new: NewTasks,
    links: Mapping[str, list[str]],
    holder: tuple[Lease, TaskRecord] | None,
) -> bool:
    """The caller has looked for cycles, so the graph must still be as it saw it."""
    run = change.run
    if (
        not run.is_steady
        or run.undo
        or (run.loaded, run.extensions) != (seen.loaded, seen.extensions)
    ):
        return False
    targets = list(change.found(map(run.task_key, links)))
    for task in targets:
        is_unstarted = task.state in (TaskState.READY, TaskState.HELD) and not task.has_begun
        if not (is_unstarted or task.state is TaskState.WAITING):
            return False
    if holder:
        if not (held := change.held(holder[0], holder[1].key, TaskState.RUNNING)):
            return False
        change.edit(held).extended = True
    change.run_was["extensions"] = run.extensions
    change.run_values["extensions"] = run.extensions + 1
    change.add(new)
    for task in map(change.edit, targets):
        needs = links[task.id]
        task.unmet += len(needs)  # the commit lowers it by those that are met
        change.needs += [(task.key, run.task_key(need), True) for need in needs]
        change.move(task, "extended", TaskState.READY, detail=json.dumps({"needs_added": needs}))
    return True


def doubt_restored(change: Change, has_ended: bool, request: str) -> None:
    """External tasks may have run since the backup. If the run had ended, after a retry."""
    for task in change.snapshot.tasks.values():
        if task.state is TaskState.FAILED:
            change.edit(task, {"permit": None})
        elif has_ended and task.state is TaskState.WAITING:
            change.edit(task, {"permit": None, "asks": "repeat", "reason": RESTORED})
        elif not has_ended and task.state not in SETTLED | {TaskState.UNCERTAIN}:
            decide(change, task, _doubt(task), request)


def _doubt(task: TaskRecord) -> Ruling:
    """With an attempt under way the question is about that. Else it is about one since."""
    bound_for = task.bound_for or task.state
    if bound_for in (TaskState.WAITING, TaskState.HELD):
        bound_for = TaskState.READY
    ruling = Ruling(task.key, "doubt", TaskState.UNCERTAIN, RESTORED, task.asks)
    ruling.changes = {} if bound_for in IN_FLIGHT else {"restored_as": bound_for}
    if task.undoable and not task.has_acted:
        ruling.changes["acted"] = "maybe"
    return ruling
