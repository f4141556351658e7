"""A tenant's graph, and how its runs and tasks are found."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, Any, Literal

import redis
from pydantic import Field, ValidationError

from agenttrace.errors import Conflict, NotFound, Unavailable, Unreadable
from agenttrace.graph.database.connection import Database, Graph, Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.database.faults import in_words
from agenttrace.graph.database.formats import TENANT_PREFIX
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import (
    AttemptRecord,
    RepairRecord,
    RunContext,
    Snapshot,
    TaskRecord,
)
from agenttrace.graph.store.commit import composing
from agenttrace.graph.store.runs.dependencies import Dependencies
from agenttrace.states import IN_FLIGHT, WAITS_FOR_ANSWER, SandboxRule, TaskState, UndoPhase
from agenttrace.text.keys import key_of

if TYPE_CHECKING:
    from agenttrace.graph.manager import Memory

CONSTANTS = composing.CONSTANTS | {
    "in_flight": composing.places(*IN_FLIGHT),
    "asking": composing.places(*WAITS_FOR_ANSWER),
}
# These guards look at what no snapshot holds, so reading again would not help.
_FINAL_GUARDS = {"if_room", "if_open", "if_approved", "if_no_signal", "if_new_signal", "if_unread"}
_ON_REPAIRS = {"judge", "review", "recover", "repair", "command", "stop"}
# Somebody is told that these are done, so they must not miss an archived run in silence.
_ORDERS = {"command", "pause_run", "cancel_run", "undo_run", "invalidate", "repair_by_hand"}
_ORDERS |= {"extend", "budget", "answer", "signal"}
_DAMAGE = (ValueError, TypeError, LookupError, Unreadable, redis.ResponseError)
MERGE_REST = 40  # times as long as it took, since a merge copies tables of the whole graph
MAX_MERGE_REST_SECONDS = 30
RUNS_A_READ = 2000
MAX_SAME_READS = 5
FAULT_SECONDS = 2.0  # how often one is noted again
MAX_WARNINGS = 20
MAX_WARNING_CHARACTERS = 1000


class InArchive(NotFound):
    """To a worker the run is gone. The API brings it back, and carries out the request again."""

    http_status = Unavailable.http_status  # where it cannot, the sender does

    def __init__(self, tenant: str, run_id: str) -> None:
        super().__init__(f"Run {run_id} has just been archived. Send the request again.")
        self.tenant, self.run_id = tenant, run_id


def fault_warning(fault: str) -> str:
    return f"A stored record cannot be read, so what needs it stands still ({fault})."


class RunRecord(RunContext):
    name: str
    goal: str
    fingerprint: str
    seq: int
    linked: int
    number: int
    counts: list[int]
    excused: int
    procedures: list[str]
    defaults: str
    warnings: list[str] = Field(default_factory=list)
    fault: str | None = None
    expecting: int = 0
    cost: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    budget_cost: int | None = None
    budget_tokens: int | None = None
    source: str | None = None
    """The run that it has taken over."""
    given: list[str] | None = None
    """The parameters that were not left to their defaults."""
    planned: int | None = None
    """How many tasks its plan had."""
    cargo: str | None = None
    """For a carried run: the reference of what it was sent."""
    carried_tools: list[str] | None = None
    resumed: int = 0
    was_restored: bool = False
    announced: int = 0
    traced: int = 0
    archived: bool = False
    archive: str | None = None
    """The blob that holds it, or last did."""
    passage: Literal["leaving", "returning", "settling"] | None = None
    worked: int | None = None
    counted: int = 0
    move: str | None = None
    """Set once it has been given another workspace."""
    created: int
    updated: int

    @property
    def count_by_state(self) -> dict[TaskState, int]:
        return dict.fromkeys(TaskState, 0) | dict(zip(TaskState, self.counts, strict=False))

    @property
    def worked_seconds(self) -> float | None:
        if self.worked is None:
            return None
        is_at_work = any(map(self.count_by_state.get, IN_FLIGHT))
        return (self.worked + is_at_work * max(0, self.updated - self.counted)) / 1000

    def no_such_task(self, task_id: str) -> NotFound:
        return NotFound(
            f"Run {self.id} has no task {task_id!r}. `agenttrace tasks {self.id}` lists them."
        )


class TenantGraph(Graph):
    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database, TENANT_PREFIX + tenant, CONSTANTS)
        self.tenant = tenant
        self._noted_until: dict[str, float] = {}
        self._next_merge = 0.0

    def snapshot(self, run_key: str, keys: Sequence[str], with_repairs: bool = False) -> Snapshot:
        """Raises NotFound if the run is gone. A damaged task is left out, and noted on its run."""
        if not (rows := self.read("snapshot", run=run_key, keys=Plain(dict.fromkeys(keys)))):
            raise NotFound("The run was deleted.")
        run, now, tasks, _ = self.snapshot_in(rows[0])
        self.require_present(run.id, run.is_sealed)
        nodes = [task.node for task in tasks.values() if task.mended or task.depth]
        if not (with_repairs and nodes):
            return Snapshot(run, now, tasks)
        # A repair changes only together with its target, whose version was read before.
        rows = self.read("repairs_of", nodes=nodes)
        repairs = [RepairRecord.model_validate(row["repair"]) for row in rows]
        for repair in repairs:
            if repair.target not in tasks and repair.open:
                others = self.snapshot(run_key, [repair.target, *repair.steps]).tasks
                tasks = others | tasks
        return Snapshot(run, now, tasks, repairs)

    def snapshot_in(self, row: Row) -> Snapshot:
        run, now = RunContext.model_validate(row["run"]), row["now"]
        found = self.readable(row["tasks"], partial(_task, run, now), run.key)
        return Snapshot(run, now, {t.key: t for t in found if t.key == run.task_key(t.id)})

    def change(self, run_key: str, actor: str) -> Change:
        """For a write to the run alone that its caller tries again."""
        return Change(self.snapshot(run_key, []), actor)

    def commit(self, name: str, change: Change) -> bool:
        """False if what it rests on has changed. Then nothing was written."""
        text, params = composing.compose(change)
        if not (rows := self.send(name, text, params)):
            return False
        change.freed = rows[0]["freed"]
        for task in change.tasks.values():
            task.version = params["version"]
        return True

    def apply[T](
        self,
        name: str,
        run_key: str,
        keys: Sequence[str],
        actor: str,
        rule: Callable[[Change], T],
        known: Snapshot | None = None,
    ) -> T | None:
        """Commits what the rule makes of the tasks. After a lost race it reads and asks again.

        What is `known` of them saves the first read. None if a final guard refuses, or the run is
        gone.
        """
        refused: list[object] = []
        while True:
            try:
                snapshot = known or self.snapshot(run_key, keys, with_repairs=name in _ON_REPAIRS)
            except NotFound as gone:
                if isinstance(gone, InArchive) and name in _ORDERS:
                    raise
                return None
            result = rule(change := Change(snapshot, actor))
            if (change or not known) and (not change or self.commit(name, change)):
                return result
            seen = snapshot.run, [task.version for task in snapshot.tasks.values()]
            if seen in refused and not _FINAL_GUARDS.isdisjoint(change.parts):
                return None
            if refused.count(seen) == MAX_SAME_READS:
                raise Unreadable("a task reads as another than the one that is stored")
            known = None
            refused.append(seen)

    def record_under(self, lease: Lease, task: str, query: str, /, **params: Any) -> list[Row]:
        """A holder's write that moves nothing."""
        fence = {"run": lease.run, "task": task, "lease": lease.id}
        return self.write(query, actor=lease.actor, **fence, **params)

    def keep_writes_quick(self) -> None:
        if (began := time.monotonic()) >= self._next_merge:
            self.read("merge_edges")
            rest = MERGE_REST * (time.monotonic() - began)
            self._next_merge = began + min(rest, MAX_MERGE_REST_SECONDS)

    def warn(self, run_key: str, subject: str, detail: str = "") -> None:
        """Put a line into the run's status. Only the first on each `subject` is kept."""
        subject, text = (said[:MAX_WARNING_CHARACTERS] for said in (subject, subject + detail))
        self.write("warn", run=run_key, subject=subject, text=text, limit=MAX_WARNINGS)

    def readable[T](
        self, rows: Iterable[Any], read: Callable[[Any], T], run_key: str | None = None
    ) -> list[T]:
        """What can be read of them. The rest is noted on its run: a row's `run_key` or `run`."""
        found = []
        for row in rows:
            try:
                found.append(read(row))
            except _DAMAGE as error:
                self._note_fault(run_key or row.get("run_key") or row.get("run") or "-", error)
        return found

    def with_specs(self, tasks: Iterable[TaskRecord], run_key: str) -> list[TaskRecord]:
        """Those whose definitions can be read."""
        return self.readable(tasks, lambda task: task.spec and task, run_key)

    @contextmanager
    def containing(self, run_key: str) -> Iterator[None]:
        """A damaged record holds up its own run, and no other."""
        try:
            yield
        except _DAMAGE as error:
            self._note_fault(run_key, error)

    def _note_fault(self, run_key: str, error: Exception) -> None:
        if time.monotonic() >= self._noted_until.get(run_key, 0):
            self._noted_until[run_key] = time.monotonic() + FAULT_SECONDS
            self.write("note_fault", run=run_key, fault=in_words(error))

    def faults(self) -> list[str]:
        rows = self.read("faults", limit=MAX_WARNINGS)
        return [f"Run {row['run']}: {fault_warning(row['fault'])}" for row in rows]

    def find_run(self, run_id: str) -> RunRecord | None:
        rows = self.read("run", run=key_of(run_id))
        try:
            return RunRecord.model_validate(rows[0]["run"]) if rows else None
        except ValidationError as error:
            self.write("note_fault", run=key_of(run_id), fault=in_words(error))
            raise Unreadable(f"Run {run_id}: {fault_warning(in_words(error))}") from None

    def runs_in(self, stored: Iterable[Row]) -> list[RunRecord]:
        rows = (run | {"run_key": run.get("key", "")} for run in stored)
        return self.readable(rows, RunRecord.model_validate)

    def listed_run(self, run_id: str) -> RunRecord:
        """It may be archived, so that only its own node is here."""
        run = self.find_run(run_id)
        if run is None or not run.is_active:
            raise NotFound(f"There is no run {run_id!r}. `agenttrace runs` lists them.")
        return run

    def run(self, run_id: str) -> RunRecord:
        run = self.listed_run(run_id)
        self.require_present(run_id, run.archived)
        return run

    def require_present(self, run_id: str, is_archived: bool) -> None:
        if is_archived:
            raise InArchive(self.tenant, run_id)

    def require_stayed(self, run: RunRecord) -> None:
        """After reads that would take a run that was archived meanwhile for one with no tasks."""
        self.require_present(run.id, self.run(run.id).crossings != run.crossings)

    def open_run(self, run_id: str) -> RunRecord:
        run = self.run(run_id)
        if run.successor:
            raise Conflict(f"Run {run_id} was taken over by {run.successor}. Go on with that one.")
        if run.undo is UndoPhase.DONE:
            raise Conflict(f"Run {run_id} was undone. Start the plan again as a new run.")
        if run.cancel:
            raise Conflict(f"Run {run_id} was cancelled. Start the plan again as a new run.")
        return run

    def run_ranges(self) -> Iterator[dict[str, int]]:
        """Bounds for their numbers, since no one query may read every run."""
        for start in range(0, self.read("ledger")[0]["number"], RUNS_A_READ):
            yield {"from": start, "until": start + RUNS_A_READ}

    def runs_in_memory(self, bounds: Mapping[str, int]) -> list[RunRecord]:
        return self.runs_in(row["run"] for row in self.read("runs_in_memory", **bounds))

    def workspaces(self) -> set[str]:
        pages = (self.read("workspaces", **bounds) for bounds in self.run_ranges())
        return {row["workspace"] for page in pages for row in page}

    def sandbox_rule(self) -> SandboxRule:
        return SandboxRule(self.read("ledger")[0]["sandbox"] or SandboxRule.OPTIONAL)

    def set_sandbox_rule(self, rule: SandboxRule) -> None:
        self.write("set_sandbox", rule=None if rule is SandboxRule.OPTIONAL else rule)

    def tasks(self, run: RunContext, ids: Iterable[str]) -> list[TaskRecord]:
        return list(self.snapshot(run.key, list(map(run.task_key, ids))).tasks.values())

    def found(self, run_key: str, query: str, /, **params: Any) -> list[TaskRecord]:
        """The tasks whose keys a query gives, read just after it."""
        keys = [row["key"] for row in self.read(query, run=run_key, **params)]
        return list(self.snapshot(run_key, keys).tasks.values()) if keys else []

    def task(self, run: RunRecord, task_id: str) -> TaskRecord:
        for task in self.tasks(run, [task_id]):
            return task
        raise run.no_such_task(task_id)

    def task_row(self, run_id: str, task_id: str) -> Row:
        run = self.run(run_id)
        for row in self.read("named_tasks", keys=[run.task_key(task_id)], wanted=None):
            return row
        raise run.no_such_task(task_id)

    def dependencies(self, run: RunRecord) -> Dependencies:
        [row] = self.read("dependencies", run=run.key)
        return Dependencies(batched(row["tasks"].split(), 2), batched(row["edges"].split(), 2))


class Subject:
    """One part of a tenant's memory, through which it reaches the others."""

    def __init__(self, memory: "Memory") -> None:
        self.memory, self.graph, self.blobs = memory, memory.graph, memory.blobs


def _task(run: RunContext, now: int, row: Any) -> TaskRecord:
    node, prerequisites, stored, attempt = row
    given = {"node": node, "prerequisites": prerequisites, "run": run, "read_at": now}
    return TaskRecord.read(stored, attempt=AttemptRecord.read(attempt or {"number": 0}), **given)
