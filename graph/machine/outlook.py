"""Says beforehand what a ruling on an uncertain task would lead to. No I/O.

It asks the rules themselves, so that the words cannot drift from what happens.
"""

from agenttrace.graph.machine import commands, recovery
from agenttrace.graph.machine.records import Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import TaskState


def after_resolving(task: TaskRecord, done: bool, interruption_budget: int) -> str:
    """For its first open effect or, if it has none, for the task as a whole."""
    if not (doubts := task.doubts):
        return _in_words(task, commands.resolve(task, done), "The task is run")
    ruling = commands.resolve_effect(task, done, doubts[0], "", None)
    settled = task.but(**ruling.changes)
    if settled.doubts:
        return f"The task stays uncertain, since {settled.doubts[0]!r} is in doubt too."
    if task.is_stopped:
        return "The run is being undone, and what happened is taken back if it has an undo."
    if recovery.wants_probe(settled):
        return "The task's own probe then decides whether it runs again."
    then = recovery.rule(settled, None, interruption_budget, jitter=0)
    if then.to is TaskState.READY and not then.asks:
        effect = "is not run again" if done else "is run again when the tool comes to it"
        return f"The task goes on, and the effect {effect}."
    effect = "A retry would not repeat the effect." if done else "Only a retry runs the effect."
    return _in_words(task, then, "The task goes on") + f" {effect}" * (then.to is TaskState.FAILED)


def _in_words(task: TaskRecord, ruling: Ruling, runs: str) -> str:
    match ruling.to:
        case TaskState.VERIFYING:
            return "Nothing is run again. The task goes on to its checks."
        case TaskState.FAILED:
            return "The task fails with the error that it had."
        case TaskState.UNCERTAIN:
            return "The task stays uncertain, since it is external as a whole."
        case TaskState.CANCELLED:
            return "Nothing is run again. The run is being undone, and takes back what happened."
    again = "" if task.restored_as else " again"
    return f"{runs}{again}" + (", once it is approved." if ruling.asks else ".")
