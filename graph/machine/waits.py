"""A task's open waits: opened by its tool, ended from outside, and what suspends and wakes it."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from agenttrace.errors import Conflict, TooLarge
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.snapshot import RunContext, TaskRecord
from agenttrace.states import SETTLED, Permit, TaskState
from agenttrace.text.keys import key_of
from agenttrace.tools.steps.journal import Written, named
from agenttrace.tools.steps.protocol import Halt, Wanted
from agenttrace.tools.steps.wording import describe_waits, timeout_error

MAX_OPEN_WAITS = 1000
MAX_REASON_CHARACTERS = 300


class Wait(NamedTuple):
    name: str
    kind: str
    due: int | None
    seconds: float | None
    text: str
    """A question, the name of a signal, or what the ids of the children begin with."""
    schema: str | None = None
    children: Sequence[str] = ()
    ending: Sequence[str | None] = ()
    """Its state, its result and its error. It stays until the tool has heard of them."""
    id: str = ""


def waits_of(task: TaskRecord) -> dict[str, Wait]:
    return {wait[0]: Wait(*wait) for wait in json.loads(task.waits or "[]")}


def questions(task: TaskRecord) -> list[Wait]:
    return [wait for wait in waits_of(task).values() if wait.kind == "ask" and not wait.ending]


def question_id(task: TaskRecord, wait: Wait) -> str:
    """Its name may come again, with other words or in a later generation."""
    return key_of(task.key, str(task.generation), wait.name, wait.id, wait.text, wait.schema or "")


def mailbox(run: RunContext, signal: str) -> str:
    return key_of("signal", run.uid, signal)


def open_wait(
    change: Change, task: TaskRecord, wanted: Wanted, children: Sequence[str] = ()
) -> Wait:
    """Sent again, it finds the wait open. `wanted.schema` is a reference by now."""
    waits = waits_of(task)
    before, name = waits.get(wanted.name), wanted.name
    is_anew = wanted.first or wanted.kind == "backoff"
    if before and not (before.ending and is_anew and before.id != wanted.id):
        return before
    waits = {other: wait for other, wait in waits.items() if other not in wanted.seen}
    if len(waits) >= MAX_OPEN_WAITS:
        raise TooLarge(f"A task may have {MAX_OPEN_WAITS:,} waits open. For children, use `map`.")
    seconds = wanted.seconds
    due = None if seconds is None else (wanted.since or change.now) + round(seconds * 1000)
    waits[name] = Wait(
        name, wanted.kind, due, seconds, wanted.text, wanted.schema, children, (), wanted.id
    )
    _store(task := change.edit(task), waits.values())
    if first := wanted.first:
        more = {"children": children} if children else {}
        change.record(task, first._replace(fields=first.fields | more))
    return waits[name]


def end_wait(
    change: Change,
    task: TaskRecord,
    wait: Wait,
    result: str | None,
    error: str = "",
    **fields: object,
) -> Wait:
    task = change.edit(task)
    record = Written(wait.name, "failed" if error else "done", {"error": error, **fields}, result)
    waits = waits_of(task)
    ending = record.state, result, error, *["again"] * bool(fields.get("needs_again"))
    waits[wait.name] = wait._replace(ending=ending)
    _store(task, waits.values())
    if wait.kind != "backoff":
        change.record(task, record)
    return waits[wait.name]


def end_if_due(change: Change, task: TaskRecord, wait: Wait) -> None:
    if not wait.ending and wait.due is not None and wait.due <= change.now:
        error = timeout_error(wait.kind, wait.name, wait.text, wait.seconds)
        end_wait(change, task, wait, None, error)


def question(task: TaskRecord, key: str, now: int) -> Wait | None:
    """The open one that an operator means."""
    asked = {wait.name: wait for wait in questions(task)}
    if task.state in SETTLED or task.run.cancel or not (name := named(key, asked)):
        return None
    if (wait := asked[name]).due is not None and wait.due <= now:
        raise Conflict(f"The question {name!r} of task {task.id} has timed out.")
    return wait


def answer(change: Change, task: TaskRecord, seen: Wait, result: str, request: str) -> bool:
    if question(task, seen.name, change.now) != seen:
        return False
    end_wait(change, task, seen, result, observed=f"answered by {change.actor}", request=request)
    if task.state is TaskState.SUSPENDED:
        wake(change, task)
    return True


def wake(change: Change, task: TaskRecord) -> None:
    """Past its deadline it needs no executor, all of which its children may be holding."""
    aim = TaskState.READY if task.seconds_left > 0 else TaskState.RECOVERING
    change.move(change.edit(task), "woken", aim)


def suspend(change: Change, task: TaskRecord, halt: Halt, has_signal: bool) -> None:
    """Its attempt has ended. If a wait has ended meanwhile, it is ready again at once."""
    waits = [wait for name, wait in waits_of(task).items() if name in halt.waits]
    _store(task, waits)
    left = dict(zip(task.calls, task.calls_left, strict=True))
    times = [wait.due for wait in waits if wait.due is not None]
    if deadline := task.spec.deadline:
        times.append((task.began or change.now) + round(deadline * 1000))
    boxes = {mailbox(change.run, wait.text) for wait in waits if wait.kind == "wait_for"}
    if halt.unstarted and task.needs_permit:
        task.permit, task.permit_from = task.attempts, Permit.UNSTARTED
    if halt.budget is not None:
        change.run_was["raises"] = change.run.raises
    is_over = (
        len(waits) < len(halt.waits)
        or any(wait.ending or (wait.kind == "call" and not left.get(wait.text)) for wait in waits)
        or any(time <= change.now for time in times)
        or halt.budget not in (None, change.run.raises or 0)
        or (has_signal and boxes)
    )
    aim = TaskState.READY if is_over or task.review or task.unmet else TaskState.SUSPENDED
    aim = aim if task.seconds_left > 0 else TaskState.RECOVERING
    reason = (halt.reason or describe_waits(waits))[:MAX_REASON_CHARACTERS]
    asks = halt.budget is not None or any(wait.kind == "ask" for wait in waits)
    change.suspend(task, aim, reason, asks)
    if task.state is not TaskState.SUSPENDED:
        return
    task.reason, task.alarm = reason, min(times, default=None)
    task.listens, task.over_budget = tuple(sorted(boxes)), halt.budget is not None
    task.expects = any(wait.kind in ("sleep", "backoff", "wait_for") for wait in waits)
    task.queue = suspended_queue(change.run, asks, boxes)
    if boxes:
        watched = change.parts.setdefault("if_no_signal", {"boxes": []})["boxes"]
        watched += [box + reserved for box in boxes for reserved in ("", task.key)]


def suspended_queue(run: RunContext, asks: bool, boxes: Collection[str]) -> str | None:
    """Where `status` finds it, if it needs an operator. A signal looks in `listeners`."""
    if asks:
        return f"{run.uid}:{TaskState.SUSPENDED}"
    return f"{run.uid}:listening" if len(boxes) > 1 else next(iter(boxes), None)


def listeners(run: RunContext, box: str) -> list[str]:
    return [box, f"{run.uid}:listening", f"{run.uid}:{TaskState.SUSPENDED}"]


def _store(task: TaskRecord, waits: Collection[Wait]) -> None:
    task.waits = json.dumps(list(waits)) if waits else None
