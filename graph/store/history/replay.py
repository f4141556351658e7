"""Rebuilds a run from its events alone."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from agenttrace.graph.machine.succession import TAKING_OVER
from agenttrace.states import MET, Outcome, RunState, TaskState
from agenttrace.views.runs import AttemptView, Event, TaskView


@dataclass
class Replay:
    state: RunState = RunState.RUNNING
    cancel_requested: bool = False
    undo: str | None = None
    """The kind of the last event about that."""
    successor: str | None = None
    last: Event | None = None
    tasks: dict[str, TaskView] = field(default_factory=dict)
    positions: dict[str, int] = field(default_factory=dict)
    inserted: dict[str, list[str]] = field(default_factory=dict)
    """The prerequisites that each task has gained."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Replay":
        replay = cls()
        for event in events:
            replay.apply(event)
        return replay

    @property
    def counts(self) -> dict[TaskState, int]:
        counted = Counter(task.state for task in self.tasks.values())
        return {state: counted[state] for state in TaskState}

    def apply(self, event: Event) -> None:
        self.last = event
        if event.task is None:
            self.state = RunState(event.to or self.state)
            self.cancel_requested |= event.kind == "cancel_requested"
            if event.kind in ("undo_requested", "undone"):
                self.undo, self.cancel_requested = event.kind, False
            elif event.kind == "taken_over":
                self.successor = event.note
        elif event.kind == "added" and event.detail:
            written = {"id": event.task, "title": event.task, "state": event.to, **event.detail}
            self.tasks[event.task] = TaskView.model_validate(written)
            self.positions[event.task] = event.detail["position"]
        else:
            _apply_to_task(task := self.tasks[event.task], event)
            if event.detail:
                self._change_needs(task, event.detail)

    def _change_needs(self, task: TaskView, change: Mapping[str, list[str]]) -> None:
        self.inserted.setdefault(task.id, []).extend(change.get("needs_added", ()))
        task.needs = task.needs + change.get("needs_added", [])
        for withdrawn in map(self.tasks.__getitem__, change.get("needs_removed", ())):
            task.needs.remove(withdrawn.id)
            withdrawn.excused = withdrawn.state is TaskState.FAILED


def is_excused(task: TaskView) -> bool:
    """It has failed, and that fails neither the run nor its dependents."""
    return task.excused or (task.optional and task.state is TaskState.FAILED)


def _apply_to_task(task: TaskView, event: Event) -> None:
    if event.to:
        task.state = TaskState(event.to)
        task.reason = event.note
    is_settled = event.to in MET or (event.kind, event.was) == ("fail", TaskState.VERIFYING)
    task.stale = event.kind == "stale" or (task.stale and not is_settled)
    if event.kind == "started":
        number = len(task.attempts) + 1
        task.attempts.append(AttemptView(number=number, agent=event.actor, started=event.at))
    elif event.kind == "presumed":
        presumed = AttemptView(number=len(task.attempts) + 1, agent=event.actor, started=event.at)
        presumed.outcome, presumed.ended, presumed.error = Outcome.INTERRUPTED, event.at, event.note
        task.attempts.append(presumed)
    elif event.kind in TAKING_OVER:
        kept = AttemptView(number=1, agent=event.actor, started=event.at, ended=event.at)
        kept.outcome = Outcome.SUCCEEDED
        task.attempts.append(kept)
    elif event.kind == "handed_back":
        task.attempts.pop()
    if event.outcome:
        attempt = task.attempts[-1]
        attempt.outcome, attempt.error = event.outcome, event.note
        attempt.ended = attempt.ended or event.at
