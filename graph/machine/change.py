"""What one write is to do to a run. Rules fill it in, and the store commits all of it or none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any, NamedTuple

from agenttrace.graph.machine.records import Changes, Failure, Lease
from agenttrace.graph.machine.snapshot import Snapshot, TaskRecord
from agenttrace.graph.machine.table import MOVES, IllegalMove
from agenttrace.states import (
    IN_FLIGHT,
    NEEDS_OPERATOR,
    ROLE_FOR,
    SETTLED,
    Outcome,
    TaskState,
    UndoPhase,
)
from agenttrace.tools.steps.journal import Written

DEFAULTS = {name: getattr(TaskRecord, name, None) for name in TaskRecord.__annotations__}
del DEFAULTS["attempt"]  # a node of its own
_AT_REST = dict.fromkeys(["listens", "expects", "over_budget"])
_TO_RUN_AGAIN = {TaskState.READY, TaskState.SUSPENDED}
_REVIEWED_FIRST = {TaskState.READY, TaskState.VERIFYING, TaskState.VERIFIED, TaskState.FAILED}


class NewEvent(NamedTuple):
    task: str | None
    kind: str
    was: TaskState | None = None
    to: str | None = None
    attempt: int | None = None
    outcome: Outcome | None = None
    note: str | None = None
    detail: str | None = None


class NewTasks(NamedTuple):
    events: list[NewEvent]
    needs: list[tuple[str, str]]
    rows: Mapping[str, Any]
    """As the store writes them."""
    values: Sequence[tuple[str, Mapping[str, Any]]] = ()
    """Further properties, by the keys of the few tasks that have them."""


class Tally(NamedTuple):
    """By how much the run's counts change."""

    states: Counter[str | None]
    excused: int
    expecting: int


class Change:
    def __init__(self, snapshot: Snapshot, actor: str) -> None:
        self.snapshot = snapshot
        self.run, self.now = snapshot.run, snapshot.now
        self.actor = actor
        self.tasks: dict[str, TaskRecord] = {}
        """Copies that the rules edit. The commit holds only if none was changed meanwhile."""
        self.events: list[NewEvent] = []
        self.run_values: dict[str, Any] = {}
        self.run_was: dict[str, Any] = {}
        """What the run must still have, besides its flags."""
        self.rows: dict[str, list[tuple[int, dict[str, Hashable]]]] = defaultdict(list)
        self.parts: dict[str, Mapping[str, Any]] = {}
        """Both are by the names of the queries in the store's `commit` folder."""
        self.needs: list[tuple[str, str, bool | None]] = []
        """A dependent, its new prerequisite, and whether its own plan lacks that."""
        self.moved: set[str] = set()
        self.records: list[tuple[TaskRecord, Written]] = []
        """For the journal of one task."""
        self.counted: set[str] = set()
        """The calls whose children a rule has counted itself."""
        self.freed: list[tuple[str | None, str]] = []
        """After the commit, some dependents that it freed: the queue of a new one, and the key."""
        self._foreseen: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.tasks or self.events or self.run_values or "signal" in self.parts)

    def found(self, keys: Iterable[str]) -> Iterator[TaskRecord]:
        """Each as the change has it so far. Only `edit` gives one that may be written to."""
        for key in keys:
            if task := self.tasks.get(key) or self.snapshot.tasks.get(key):
                yield task

    def held(self, lease: Lease, key: str, state: TaskState | None = None) -> TaskRecord | None:
        """The fence. Each move ends a lease, so a superseded or repeated write finds nothing."""
        task = self.tasks.get(key) or self.snapshot.tasks.get(key)
        return task if task and task.lease == lease.id and state in (None, task.state) else None

    def edit(self, task: TaskRecord, changes: Changes | None = None) -> TaskRecord:
        if (copy := self.tasks.get(task.key)) is None:
            copy = self.tasks[task.key] = self.snapshot.tasks[task.key].but()
        for name, value in (changes or {}).items():
            setattr(copy, name, DEFAULTS[name] if value is None else value)
        return copy

    def foresee(self, task: TaskRecord, unmet: int) -> None:
        """This change unmeets so many of the task's prerequisites, which the commit will count."""
        task.unmet += unmet
        self._foreseen.add(task.key)

    def edits(self, task: TaskRecord) -> dict[str, Any]:
        """The properties that differ from the snapshot's."""
        was, now = vars(self.snapshot.tasks[task.key]), vars(task)
        # A copy has its properties in the same order, and most are the very same objects.
        return {
            name: now[name]
            for name in compress(now, map(is_not, now.values(), chain(was.values(), repeat(...))))
            if name in DEFAULTS and now[name] != was.get(name, DEFAULTS[name])
            if name != "unmet" or task.key not in self._foreseen
        }

    def write(self, part: str, node: int, /, **values: Hashable) -> None:
        self.rows[part].append((node, values))

    def fail(self, task: TaskRecord, failure: Failure | None) -> None:
        if failure:
            self.write("failure", task.node, **dict(failure))

    def note(self, task: TaskRecord, kind: str, note: str) -> None:
        self.events.append(NewEvent(task.id, kind, attempt=task.attempts, note=note))

    def record(self, task: TaskRecord, record: Written) -> None:
        self.records.append((task, record))

    def add(self, new: NewTasks) -> None:
        if not new.events:
            return
        self.run_was["loaded"] = self.run.loaded
        self.run_values["loaded"] = self.run.loaded + len(new.events)
        self.events += new.events
        self.needs += [(task, need, None) for task, need in new.needs]
        self.parts["new_tasks"] = new.rows
        if new.values:
            self.parts["new_values"] = {"new_values": new.values}

    def move(
        self,
        task: TaskRecord,
        kind: str,
        aim: TaskState,
        note: str | None = None,
        detail: str | None = None,
        delay_ms: int = 0,
        outcome: Outcome | None = None,
    ) -> None:
        """Ends the lease, and takes the task as far towards `aim` as it may go for now."""
        was, diverted = task.state, task.review is not None and aim in _REVIEWED_FIRST
        is_over = task.called_off or (self.run.undo and task.is_stopped and kind != "probe")
        if (self.run.cancel and (diverted or aim is not TaskState.VERIFIED)) or (
            is_over and aim in _TO_RUN_AGAIN
        ):
            to = TaskState.CANCELLED
        elif task.unmet and (diverted or aim is TaskState.READY):
            to = TaskState.WAITING
        else:
            to = _unblocked(task) if diverted or aim is TaskState.READY else aim
        task.state, task.lease = to, None
        self.moved.add(task.key)
        if was is TaskState.SUSPENDED or task.expects:
            self.edit(task, _AT_REST)
            task.reason = task.reason if task.reason == note else ""
        task.alarm = self.now + delay_ms if delay_ms and to in ROLE_FOR and not diverted else None
        if diverted or task.bound_for:
            task.bound_for = (task.bound_for or aim) if diverted else None
        if task.held_ms or task.lapses:
            task.held_ms, task.lapses = None, task.lapses if to is was else 0
        if task.holds and to not in IN_FLIGHT:
            task.holds = False
            self.write("release", task.node)
        self.events.append(NewEvent(task.id, kind, was, to, task.attempts, outcome, note, detail))

    def suspend(self, task: TaskRecord, aim: TaskState, reason: str, asks: bool) -> None:
        detail = '{"asks":true}' if asks and aim is TaskState.SUSPENDED else None
        self.move(task, "suspended", aim, reason, detail, outcome=Outcome.SUSPENDED)

    def end_undo(self) -> None:
        self.run_values["undo"] = UndoPhase.DONE
        self.events.append(NewEvent(None, "undone"))

    def close(self) -> Tally:
        """Derives what follows from the moves, and refuses any that the table lacks."""
        counts: Counter[str | None] = Counter()
        reached: dict[str | None, str] = {}
        for event in self.events:
            if event.task and event.to:
                if event.kind != "added" and event[1:4] not in MOVES:
                    raise IllegalMove(f"{event.kind} cannot move {event.was} to {event.to}")
                counts[event.was] -= 1
                counts[event.to] += 1
                reached[event.task] = event.to
        excused = expecting = 0
        for key, task in self.tasks.items():
            before = self.snapshot.tasks[key]
            if task.state != reached.get(task.id, before.state):
                raise IllegalMove(f"no event moves {before.state} to {task.state}")
            self._place(task)
            if task.state is not before.state:
                if lost := before.is_met - task.is_met:
                    self.write("dependents", task.node, unmet=lost)
                excused += task.is_passed_over - before.is_passed_over
                if task.state is TaskState.SKIPPED:
                    self.write("skipped", task.node)
                elif task.ends_undo and task.state is TaskState.VERIFIED:
                    self.end_undo()
            excused += task.excused - before.excused
            expecting += task.expects - before.expects
            if task.calls or task.call:
                self._mind_family(before, task)
        return Tally(counts, excused, expecting)

    def _mind_family(self, before: TaskRecord, task: TaskRecord) -> None:
        has_ended = task.state in SETTLED
        if task.calls and (has_ended or task.generation != before.generation):
            task.calls = task.calls_left = ()
            if not self.run.cancel:
                self.write("call_off", task.node)
        more = (before.state in SETTLED) - has_ended
        if more and task.call and task.call not in self.counted:
            self.write("children", task.ancestors[-1], call=task.call, more=more)
        task.called_off &= not has_ended

    def _place(self, task: TaskRecord) -> None:
        if task.state is TaskState.WAITING:
            task.next = _unblocked(task)
            task.next_queue = self._queue(task, task.next)
            if task.review:
                task.bound_for = task.bound_for or TaskState.READY
        elif task.next:
            task.next = task.next_queue = None
        if task.state is not TaskState.SUSPENDED:  # its rule has placed it
            task.queue = None if task.lease or task.alarm else self._queue(task, task.state)

    def _queue(self, task: TaskRecord, state: TaskState) -> str | None:
        if state is TaskState.FAILED and (task.excused or task.optional):
            return None
        return queue_of(self.run.uid, task.lane, state, bool(task.uses and not task.holds))


def queue_of(run_uid: str, lane: str, state: TaskState, lacks_resources: bool) -> str | None:
    """Where the coordinator, or `status`, finds a task."""
    if state is TaskState.VERIFYING and lacks_resources:
        return f"{lane}:rechecking"
    if state in ROLE_FOR:
        return f"{lane}:{state}"
    return f"{run_uid}:{state}" if state in NEEDS_OPERATOR else None


def first_states(waits: bool, asks: bool, gated: bool) -> tuple[TaskState, TaskState | None]:
    """The state in which a task is added, and its next if it has prerequisites."""
    free = TaskState.VERIFYING if gated else TaskState.HELD if asks else TaskState.READY
    return (TaskState.WAITING, free) if waits else (free, None)


def _unblocked(task: TaskRecord) -> TaskState:
    if task.review:
        return TaskState.VERIFYING
    return TaskState.HELD if task.asks else TaskState.READY
