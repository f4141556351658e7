"""A tenant's graph, and how its runs and tasks are found."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from typing import Any

import redis
from pydantic import Field, Json, ValidationError

from agenttrace.graph.database import Database, Graph, Row
from agenttrace.graph.dependencies import Dependencies
from agenttrace.graph.errors import Conflict, NotFound, Unreadable
from agenttrace.graph.faults import in_words
from agenttrace.graph.keys import key_of
from agenttrace.graph.model import Model
from agenttrace.graph.records import Lease, Standing, present
from agenttrace.graph.states import RunState, SandboxRule, TaskState

GRAPH_PREFIX = "agenttrace."

# A Run stores its counts as one list, in this order. That is part of the stored format, and the
# queries index it.
COUNTED_STATES = list(TaskState)
EVENTS_A_NODE = 500  # at most; also part of the format
FAULT_SECONDS = 2.0  # how often one is noted again
MAX_WARNINGS = 20
MAX_WARNING_CHARACTERS = 1000


def fault_warning(fault: str) -> str:
    return f"A stored record cannot be read, so what needs it stands still ({fault})."


class RunRecord(Model):
    key: str
    uid: str
    id: str
    name: str
    goal: str
    workspace: str
    params: Json[dict[str, str]]
    fingerprint: str
    state: str
    seq: int
    loaded: int
    linked: int
    number: int
    counts: list[int]
    pause: bool
    cancel: bool
    marking: int
    excused: int
    procedures: list[str]
    defaults: str
    trusted: bool
    """Whoever submitted it may run commands."""
    sandbox: SandboxRule | None = None
    secrets: list[str]
    extensions: int
    warnings: list[str] = Field(default_factory=list)
    fault: str | None = None
    announced: int = 0
    traced: int = 0
    created: int
    updated: int

    @property
    def is_active(self) -> bool:
        return self.state in RunState

    @property
    def count_by_state(self) -> dict[TaskState, int]:
        return dict(zip(COUNTED_STATES, self.counts, strict=True))

    def task_key(self, task_id: str) -> str:
        return key_of(self.uid, task_id)

    def no_such_task(self, task_id: str) -> NotFound:
        return NotFound(
            f"Run {self.id} has no task {task_id!r}. `agenttrace tasks {self.id}` lists them."
        )


class TenantGraph(Graph):
    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database, GRAPH_PREFIX + tenant)
        self.tenant = tenant
        self._noted_until: dict[str, float] = {}

    def record(self, query: str, /, *, run: str, actor: str, **params: Any) -> list[Row]:
        """A write that makes events in one run."""
        return self.write(query, run=run, actor=actor, states=COUNTED_STATES, **params)

    def record_under(self, lease: Lease, query: str, /, **params: Any) -> list[Row]:
        held = {"lease": lease.id, "code": lease.code}
        return self.record(query, run=lease.run, actor=lease.actor, **held, **params)

    def warn(self, run_key: str, subject: str, detail: str = "") -> None:
        """Put a line into the run's status. Only the first on each `subject` is kept."""
        subject, text = (said[:MAX_WARNING_CHARACTERS] for said in (subject, subject + detail))
        self.write("warn", run=run_key, subject=subject, text=text, limit=MAX_WARNINGS)

    def readable[T](
        self, rows: Iterable[Row], read: Callable[[Row], T], run_key: str | None = None
    ) -> list[T]:
        """What can be read of them. The rest is noted on its run: a row's `run_key`."""
        found = []
        for row in rows:
            with self.containing(run_key or row["run_key"]):
                found.append(read(row))
        return found

    @contextmanager
    def containing(self, run_key: str) -> Iterator[None]:
        """A damaged record holds up its own run, and no other."""
        try:
            yield
        except (ValueError, TypeError, LookupError, Unreadable, redis.ResponseError) as error:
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

    def run(self, run_id: str) -> RunRecord:
        run = self.find_run(run_id)
        if run is None or not run.is_active:
            raise NotFound(f"There is no run {run_id!r}. `agenttrace runs` lists them.")
        return run

    def open_run(self, run_id: str) -> RunRecord:
        run = self.run(run_id)
        if run.cancel:
            raise Conflict(f"Run {run_id} was cancelled. Start the plan again as a new run.")
        return run

    def sandbox_rule(self) -> SandboxRule:
        return SandboxRule(self.read("ledger")[0]["sandbox"] or SandboxRule.OPTIONAL)

    def set_sandbox_rule(self, rule: SandboxRule) -> None:
        self.write("set_sandbox", rule=None if rule is SandboxRule.OPTIONAL else rule)

    def standings(self, keys: list[str]) -> list[Standing]:
        rows = self.read("standing", keys=keys)
        return [Standing.model_validate(present(row["task"])) for row in rows]

    def standing(self, run: RunRecord, task_id: str) -> Standing:
        for task in self.standings([run.task_key(task_id)]):
            return task
        raise run.no_such_task(task_id)

    def task_row(self, run_id: str, task_id: str) -> Row:
        run = self.run(run_id)
        for row in self.read("task", task=run.task_key(task_id)):
            return row
        raise run.no_such_task(task_id)

    def dependencies(self, run: RunRecord) -> Dependencies:
        [row] = self.read("dependencies", run=run.key)
        return Dependencies(batched(row["tasks"].split(), 2), batched(row["edges"].split(), 2))
