"""The tasks that a tool calls: counted while they work, and taken up again if it is retried."""

from collections.abc import Sequence

from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.commands import BUDGETS
from agenttrace.graph.machine.decisions import decide
from agenttrace.graph.machine.records import Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import SETTLED, Permit, TaskState

MAX_DEPTH = 20


def ids_of(children: Sequence[str]) -> list[str]:
    """From `StepRecord.children`."""
    stem, *count = children
    return [f"{stem}.{index}" for index in range(int(count[0]))] if count else [stem]


def count(change: Change, parent: TaskRecord, stem: str, left: int | None) -> None:
    """How many children of a call have yet to end. None closes the call."""
    calls = dict(zip(parent.calls, parent.calls_left, strict=True)) | {stem: left}
    open_calls = {name: number for name, number in calls.items() if number is not None}
    parent = change.edit(parent)
    parent.calls, parent.calls_left = tuple(open_calls), tuple(open_calls.values())
    change.counted.add(stem)


def needs_again(child: TaskRecord) -> bool:
    return child.needs_permit or child.failed_in_effect


def take_up(
    change: Change, parent: TaskRecord, children: Sequence[str], retried: bool, again: bool
) -> None:
    """Those that were called off go on. After a retry so do the failed ones, by the table."""
    left = 0
    for child in map(change.edit, change.found(map(change.run.task_key, ids_of(children)))):
        if child.called_off and not child.lease and child.state not in SETTLED:
            child.alarm = child.alarm and change.now  # its wake-up is now an ordinary one
        child.called_off = False
        if child.state is TaskState.CANCELLED:
            change.move(child, "revived", TaskState.READY)
        elif child.state is TaskState.FAILED and retried and (again or not needs_again(child)):
            ruling = Ruling(child.key, "retry", TaskState.READY, f"{parent.id} was retried")
            ruling.asks = None if child.asks == "step" else child.asks
            ruling.permit = Permit.AGAIN if child.needs_permit else None
            ruling.changes = dict.fromkeys(BUDGETS) | {"retried": child.attempts}
            ruling.changes |= {"again": child.attempts} if again else {}
            decide(change, child, ruling, f"{parent.key}.{parent.fence}")
        left += child.state not in SETTLED
    count(change, parent, children[0], left)
