"""Checks a task's journal, waits and children against the invariants on steps."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.waits import waits_of
from agenttrace.states import SETTLED, Effect, TaskState
from agenttrace.tools.steps.journal import OPEN, Journal, Written
from agenttrace.views.runs import Event

type Finding = tuple[int, str]


def of_journal(
    task: TaskRecord, records: Sequence[Written], events: Sequence[Event]
) -> Iterator[Finding]:
    if len(records) != task.records:
        yield 13, f"its journal has {len(records)} records, and it counts {task.records}"
    retried = {event.attempt for event in events if event.kind == "retry"}
    journal = Journal()
    for record in records:
        before = journal.steps.get(record.name)
        journal.add(record)
        step = journal.steps.get(record.name)
        if record.state in ("spent", "forgotten") or not step or step.kind != "step":
            continue
        was = before.state if before else None
        if record.state == "begun" and before and before.may_have_acted:
            is_permitted = was == "waiting" or (
                was == "failed" and any(before.attempt <= (n or 0) < step.attempt for n in retried)
            )
            if not (is_permitted or (was == "failed" and step.within)):
                yield (
                    13,
                    f"the external step {step.name!r} was {was}, and began again with no permit",
                )
        is_own_ending = record.state in ("done", "failed") and not step.observed
        if step.effect == Effect.EXTERNAL and is_own_ending and was not in (*OPEN, "absent"):
            yield 13, f"the external step {step.name!r} is {step.state}, and was never marked begun"
    begun = sorted(step.name for step in journal.steps.values() if step.state in OPEN)
    if begun != sorted(task.open_steps):
        yield 13, f"its journal has the open steps {begun}, and it names {list(task.open_steps)}"
    if begun and task.state is TaskState.VERIFIED:
        yield 13, f"it is verified, and the outcome of the step {begun[0]!r} is unknown"
    for name, wait in waits_of(task).items():
        state = step.state if (step := journal.steps.get(name)) else None
        is_journalled = wait.kind != "backoff" and not isinstance(task.spec.wait, float)
        if is_journalled and not wait.ending and state != "waiting":
            yield 14, f"it waits at {name!r}, which its journal has as {state}"


def of_order(events: Sequence[Event]) -> Iterator[Finding]:
    """Only a running attempt begins a step."""
    state = None
    for event in events:
        state = event.to or state
        if event.kind == "step_begun" and state != TaskState.RUNNING:
            yield 2, f"the step {event.note!r} began at event {event.seq}, while it was {state}"


def of_waits(task: TaskRecord, children: Sequence[Row]) -> Iterator[Finding]:
    left = Counter(child["call"] for child in children if child["state"] not in SETTLED)
    for call, counted in zip(task.calls, task.calls_left, strict=True):
        if counted != left[call]:
            yield 14, f"it counts {counted} unfinished children of {call}, and has {left[call]}"
    for child in children if not task.run.cancel else ():
        if child["state"] not in SETTLED and not (
            child["call"] in task.calls or child["called_off"]
        ):
            yield 14, f"its child {child['id']} goes on, and it has not called that one off"
    if task.state is not TaskState.SUSPENDED or task.run.cancel or task.called_off:
        return
    waits = waits_of(task).values()
    if not (waits or task.over_budget):
        yield 14, "it is suspended, and waits for nothing"
    for wait in waits:
        if wait.ending or (wait.kind == "call" and not left[wait.text]):
            yield 14, f"it is suspended, and its wait {wait.name!r} is over"
        if wait.due is not None and task.alarm is None:
            yield 14, f"it is suspended, and no timer would end its wait {wait.name!r}"
        if wait.kind in ("ask", "wait_for") and not task.queue:
            yield 14, f"it is suspended, and nobody would find its wait {wait.name!r}"
