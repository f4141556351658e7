"""Reads the evidence that can go stale, and marks what did, with all that is downstream."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched

from pydantic import Field, Json

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.evidence import Prerequisite, Reverified
from agenttrace.graph.machine.marking import invalidate, mark
from agenttrace.graph.machine.records import Invalidation, Marking, Request
from agenttrace.graph.machine.snapshot import RunContext, TaskRecord
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.model import Model
from agenttrace.plan.models import Task
from agenttrace.states import TaskState
from agenttrace.text.keys import key_of

CHUNK_TASKS = 500
TASKS_A_WRITE = 200  # every tenant's writes wait for it
MAX_REST_SECONDS = 0.5
ABANDONED_AFTER_MS = 1500
MARKING_POLL_SECONDS = 0.02


class Manifests(Model):
    inputs: str | None = None
    outputs: str | None = None
    code: str | None = None


class Files(Model):
    """References to the digests of the files that a task stands on."""

    id: str
    position: int
    state: TaskState
    spec: Json[Task]
    cwd: str | None
    confined: bool | None
    confined_to_cwd: bool | None
    began_with: str | None
    code: str | None
    expired: bool
    verified: list[Manifests] = Field(max_length=1)


class Writer(Model):
    id: str
    spec: Json[Task]
    cwd: str | None
    outputs: str
    is_repair: bool


class Staleness(Subject):
    def survey(self, run: RunRecord, states: Sequence[TaskState]) -> Iterator[Files]:
        after = -1
        while rows := self.graph.read(
            "survey", run=run.key, wanted=list(states), after=after, limit=10 * CHUNK_TASKS
        ):
            yield from map(Files.model_validate, rows)
            after = max(row["position"] for row in rows)

    def files(self, task_key: str) -> Files:
        [row] = self.graph.read("files", task=task_key)
        return Files.model_validate(row)

    def writers(self, run: RunRecord, digests: Sequence[str]) -> list[Writer]:
        rows = self.graph.read("writers", run=run.key, digests=list(digests))
        return list(map(Writer.model_validate, rows))

    def depends_on(self, run: RunContext, task: str, ancestor: str) -> bool:
        return bool(self.graph.read("upstream", task=run.task_key(task), id=ancestor, limit=1))

    def reverified(self, task_key: str) -> list[Reverified]:
        return list(map(Reverified.model_validate, self.graph.read("reverified", task=task_key)))

    def prerequisites(self, task_keys: Sequence[str]) -> dict[str, list[Prerequisite]]:
        """By the ids of the tasks."""
        found = defaultdict(list)
        for row in self.graph.read("prerequisites", keys=list(task_keys)):
            found[row["dependent"]].append(Prerequisite(**row, **next(iter(row["verified"]), {})))
        return found

    def rebound(self, task_key: str) -> str:
        """Which prerequisite has ended otherwise than the latest attempt knew. Empty if none."""
        if not (rows := self.graph.read("rebound", task=task_key)):
            return ""
        [bound] = self.graph.read("bound_to", task=task_key)
        verified_then = set(re.findall(r"/([^@]+)@", bound["verifications"]))
        for row in rows:
            if (row["state"] == TaskState.VERIFIED) != (row["task"] in verified_then):
                return f"its prerequisite {row['task']} is now {row['state']}"
        return ""

    def between_markings(self, run_id: str) -> RunRecord:
        """The run, once no marking is half done. Until then a task may be stale and not show it."""
        while (run := self.graph.open_run(run_id)).marking:
            time.sleep(MARKING_POLL_SECONDS)
            self.finish_open()
        return run

    def invalidate(self, task: TaskRecord, order: Invalidation, by: Request) -> bool:
        """False if the task is no longer as it was read."""
        marking = Marking(id=by.id, run=task.run.id, roots={task.id: order.reason}, actor=by.actor)
        marking.review, marking.refresh = "invalidated", by.id
        rule = partial(invalidate, seen=task, order=order, marking=marking)
        if not self.graph.apply("invalidate", task.run.key, [task.key], by.actor, rule):
            return False
        self._carry_out(marking)
        return True

    def mark(self, marking: Marking, rest: float = 0) -> None:
        if marking.roots:
            order = marking.model_dump_json()
            self.graph.write("open_marking", run=key_of(marking.run), id=marking.id, order=order)
        # What was stored is carried out, since a request that is sent again may find other roots.
        for stored, _ in self._open_markings():
            if (stored.run, stored.id) == (marking.run, marking.id):
                self._carry_out(stored, rest)

    def finish_open(self, silent_ms: int = ABANDONED_AFTER_MS, rest: float = 0) -> None:
        """Those on which nobody has worked for that long."""
        for marking, silence in self._open_markings():
            if silence >= silent_ms:
                with self.graph.containing(key_of(marking.run)):
                    self._carry_out(marking, rest)

    def _open_markings(self) -> list[tuple[Marking, int]]:
        def read(row: Row) -> tuple[Marking, int]:
            return Marking.model_validate_json(row["order"]), min(row["age_ms"], row["silent_ms"])

        return self.graph.readable(self.graph.read("markings"), read)

    def has_expired(self) -> bool:
        return bool(self.graph.read("expired", limit=1))

    def mark_expired(self, actor: str, rest: float = 0) -> None:
        for row in self.graph.read("expired", limit=CHUNK_TASKS):
            if row["cancelled"]:
                self.graph.write("stop_expiry", run=key_of(row["run"]))
                continue
            with self.graph.containing(key_of(row["run"])):
                roots = dict.fromkeys(sorted(row["tasks"]), "its `fresh_for` ran out")
                name = key_of(*roots, str(row["latest"]))  # the same for every coordinator
                self.mark(Marking(id=name, run=row["run"], roots=roots, actor=actor), rest)

    def _carry_out(self, marking: Marking, rest: float = 0) -> None:
        """After each write it leaves the database to others, for `rest` times as long."""
        run = self.graph.run(marking.run)
        graph = self.graph.dependencies(run)
        marked = graph.downstream(marking.roots) | marking.roots.keys()
        took = 0.0
        for chunk in batched(graph.in_order(marked), TASKS_A_WRITE):
            time.sleep(min(took * rest, MAX_REST_SECONDS))
            began = time.monotonic()
            keys = list(map(run.task_key, chunk))
            rule = partial(mark, marking=marking, keys=keys, needs=graph.needs, marked=marked)
            self.graph.apply("mark", run.key, keys, marking.actor, rule)
            took = time.monotonic() - began
        self.graph.write("close_marking", run=run.key, id=marking.id)
