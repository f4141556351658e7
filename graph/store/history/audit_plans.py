"""Holds a run's events to the invariants on branches, undoing and taking over."""

from collections.abc import Container, Iterator

from agenttrace.graph.machine.succession import TAKING_OVER
from agenttrace.graph.store.history.replay import Replay
from agenttrace.states import Outcome, TaskState
from agenttrace.views.runs import Event

type Finding = tuple[int, str]


def of_move(before: Replay, event: Event, acted: Container[str]) -> Iterator[Finding]:
    """`acted` are the tasks for which an event or an earlier run shows an effect."""
    task = before.tasks[str(event.task)]
    if event.to in (TaskState.RUNNING, TaskState.VERIFIED):
        skipped = {n for n in task.needs if before.tasks[n].state is TaskState.SKIPPED}
        hard = skipped - {*task.needs_any, *before.inserted.get(task.id, ())}
        if hard or (task.needs_any and skipped.issuperset(task.needs_any)):
            yield 16, f"it became {event.to} at event {event.seq}, and should have been skipped"
    if event.kind != "started":
        return
    if before.successor:
        yield 18, f"it started at event {event.seq}, after {before.successor} took its run over"
    if before.undo == "undone" or (task.undoes and not before.undo):
        yield 17, f"it started at event {event.seq}, outside its run's undo"
    if task.undoes and task.undoes not in acted:
        yield 17, f"it undoes {task.undoes}, and nothing shows that this took effect"


def shows_effect(event: Event) -> bool:
    is_found = event.kind == "resolve" and str(event.note).endswith("done")
    is_known = event.kind in ("step_done", "reconcile", "presumed", *TAKING_OVER)
    return is_found or is_known or event.outcome is Outcome.SUCCEEDED
