"""Reads the evidence that can go stale, and marks what did, with all that is downstream."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

from pydantic import Field, Json

from agenttrace.graph.errors import Conflict
from agenttrace.graph.keys import key_of
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.model import Model
from agenttrace.graph.plan.models import Task
from agenttrace.graph.records import Evidence, Review
from agenttrace.graph.states import TaskState
from agenttrace.graph.views import Moved

CHUNK_TASKS = 500
ABANDONED_AFTER_MS = 1500
MAX_REASON_CHARACTERS = 500


class Marking(Model):
    id: str
    """Marking again under the same id has the effect of once."""
    run: str
    roots: dict[str, str]
    """Why each is stale."""
    review: Review = "suspect"
    refresh: str | None = None
    """The same for all the markings of one refresh, which may execute a task only so often."""
    after_repair: bool = False
    actor: str


class Manifests(Model):
    inputs: str | None = None
    outputs: str | None = None


class Files(Model):
    """References to the digests of the files that a task stands on."""

    id: str
    position: int
    state: TaskState
    spec: Json[Task]
    cwd: str | None
    began_with: str | None
    expired: bool
    verified: list[Manifests] = Field(max_length=1)


class Writer(Model):
    id: str
    spec: Json[Task]
    cwd: str | None
    outputs: str
    is_repair: bool


class Product(Model):
    attempt: int
    result: str | None = None
    outputs: str | None = None


class Reverified(Model):
    """A prerequisite that was verified anew after its dependent's latest attempt began."""

    task: str
    evidence: Evidence
    before: Product
    after: Product
    began_meanwhile: bool


class Staleness:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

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

    def depends_on(self, run: RunRecord, task: str, ancestor: str) -> bool:
        return bool(self.graph.read("upstream", task=run.task_key(task), id=ancestor, limit=1))

    def reverified(self, task_key: str) -> list[Reverified]:
        return list(map(Reverified.model_validate, self.graph.read("reverified", task=task_key)))

    def rebound(self, task_key: str) -> str:
        """Which prerequisite has ended otherwise than the latest attempt knew. Empty if none."""
        rows = self.graph.read("rebound", task=task_key)
        return "".join(f"its prerequisite {row['task']} is now {row['state']}" for row in rows)

    def invalidate(self, run_id: str, task_id: str, reason: str, request: str, actor: str) -> Moved:
        run = self.graph.open_run(run_id)
        task = self.graph.standing(run, task_id)
        if task.depth:
            raise Conflict(
                f"Task {task_id} is part of a repair. Invalidate the task that it mended."
            )
        if not (task.attempts or (task.spec.optional and task.state is TaskState.FAILED)):
            raise Conflict(f"Task {task_id} has not started, so it has nothing to invalidate.")
        roots = {task_id: "invalidated by an operator" + (f": {reason}" if reason else "")}
        self.mark(
            Marking(
                id=request,
                run=run_id,
                roots=roots,
                review="invalidated",
                refresh=request,
                actor=actor,
            )
        )
        return Moved(tasks={task_id: self.graph.standing(run, task_id).state})

    def mark(self, marking: Marking) -> None:
        if marking.roots:
            order = marking.model_dump_json()
            self.graph.write("open_marking", run=key_of(marking.run), id=marking.id, order=order)
        # What was stored is carried out, since a request that is sent again may find other roots.
        for stored, _ in self._open_markings():
            if (stored.run, stored.id) == (marking.run, marking.id):
                self._carry_out(stored)

    def finish_abandoned(self) -> None:
        for marking, silent_ms in self._open_markings():
            if silent_ms > ABANDONED_AFTER_MS:
                self._carry_out(marking)

    def _open_markings(self) -> Iterator[tuple[Marking, int]]:
        for row in self.graph.read("markings"):
            yield Marking.model_validate_json(row["order"]), min(row["age_ms"], row["silent_ms"])

    def mark_expired(self, actor: str) -> None:
        for row in self.graph.read("expired", limit=CHUNK_TASKS):
            if row["cancelled"]:
                self.graph.write("stop_expiry", run=key_of(row["run"]))
                continue
            roots = dict.fromkeys(sorted(row["tasks"]), "its `fresh_for` ran out")
            name = key_of(*roots, str(row["latest"]))  # the same for every coordinator
            self.mark(Marking(id=name, run=row["run"], roots=roots, actor=actor))

    def _carry_out(self, marking: Marking) -> None:
        run = self.graph.run(marking.run)
        graph = self.graph.dependencies(run)
        marked = graph.downstream(marking.roots) | marking.roots.keys()
        for chunk in batched(graph.in_order(marked), CHUNK_TASKS):
            items = [
                {"task": run.task_key(task), **_cause(marking, task, graph.needs, marked)}
                for task in chunk
            ]
            self.graph.record(
                "mark",
                run=run.key,
                actor=marking.actor,
                items=items,
                **marking.model_dump(include={"id", "refresh", "after_repair"}),
            )
        self.graph.write("close_marking", run=run.key, id=marking.id)


def _cause(
    marking: Marking, task: str, needs: Mapping[str, Sequence[str]], marked: set[str]
) -> dict[str, str]:
    if task in marking.roots:
        return {"review": marking.review, "reason": marking.roots[task][:MAX_REASON_CHARACTERS]}
    first = next(need for need in needs[task] if need in marked)
    return {"review": "suspect", "reason": f"its prerequisite {first} went stale"}
