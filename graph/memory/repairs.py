"""Finds what a failure looked like, then and before, and inserts repairs into a run."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Json

from agenttrace.graph import commands
from agenttrace.graph.errors import Conflict, Refused
from agenttrace.graph.explanations import PastFailure
from agenttrace.graph.keys import digest_of, key_of
from agenttrace.graph.memory.chunks import Chunk
from agenttrace.graph.memory.procedures import Version
from agenttrace.graph.memory.staleness import Staleness
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.model import Model
from agenttrace.graph.plan.models import MAX_REPAIR_TASKS, Plan, Procedure, Symptom, Task
from agenttrace.graph.plan.remarks import on_scripts
from agenttrace.graph.plan.repairs import repair_tasks, settle_repair, version_of
from agenttrace.graph.plan.scripts import require_startable
from agenttrace.graph.plan.tools import Catalog
from agenttrace.graph.records import Claim, Evidence, Lease, Ruling, Standing
from agenttrace.graph.states import Category
from agenttrace.graph.views import CheckView, Moved

SIMILAR_FAILURES = 5


class LastFailure(Model):
    id: str
    category: Category
    signature: str
    message: str
    excerpt: str
    exit_code: int | None
    log: str | None
    checks: list[Json[list[CheckView]]]
    tried: list[str]
    """For each repair that the task has had: the procedure's key and the signature."""

    @property
    def output(self) -> str | None:
        """The reference of the log that shows it: a rejecting check's, else the attempt's."""
        return self.checks[0][-1].log if self.checks and self.checks[0] else self.log


class Similar(PastFailure):
    node: int

    @property
    def evidence(self) -> Evidence:
        return Evidence(node=self.node, id=self.id)


class _Taken:
    """The ids that a run has, asked for one at a time."""

    def __init__(self, graph: TenantGraph, run: RunRecord) -> None:
        self.graph = graph
        self.run = run

    def __contains__(self, task: object) -> bool:
        return bool(self.graph.standings([self.run.task_key(str(task))]))


class Repairs:
    def __init__(self, graph: TenantGraph, staleness: Staleness) -> None:
        self.graph = graph
        self.staleness = staleness

    def last_failure(self, task_key: str) -> LastFailure | None:
        rows = self.graph.read("last_failure", task=task_key)
        return LastFailure.model_validate(rows[0]) if rows else None

    def similar(self, signature: str, failure: str, before: int | None = None) -> list[Similar]:
        rows = self.graph.read(
            "similar", signature=signature, id=failure, before=before, limit=SIMILAR_FAILURES
        )
        return [Similar(**row["failure"], resolved_by=row["resolved_by"]) for row in rows]

    def mended_meanwhile(self, run: RunRecord, claim: Claim, failure: LastFailure) -> str | None:
        rows = self.graph.read(
            "mended_meanwhile", task=claim.key, signature=failure.signature, run=run.id
        )
        return str(rows[0]["task"]) if rows else None

    def apply(
        self,
        lease: Lease,
        claim: Claim,
        ruling: Ruling,
        version: Version,
        failure: LastFailure,
        variables: Mapping[str, str],
    ) -> bool:
        """False if the lease or the approval has ended, or the run has just gained other tasks."""
        run = self.graph.run(claim.run.id)
        repair = Procedure.model_validate(version.definition).repair
        tasks = self._tasks(run, repair, claim.spec, variables, keep_ids=False)
        # When several tasks meet one fault, their repairs take turns.
        turn = f"repair:{key_of(run.uid, version.key)}"
        for task in tasks:
            task.uses = [*task.uses, turn]
        return self._insert(
            "repair",
            run,
            claim,
            tasks,
            ruling,
            actor=lease.actor,
            lease=lease.id,
            request=lease.id,
            procedure={"key": version.key},
            turn={"key": key_of(turn), "name": turn},
            failure=failure.id,
        )

    def by_hand(
        self, run_id: str, task_id: str, plan: Plan, catalog: Catalog, request: str, actor: str
    ) -> Moved:
        if plan.resources or plan.procedures:
            raise Refused("A repair cannot declare `resources` or `procedures`.")
        if len(plan.tasks) > MAX_REPAIR_TASKS:
            raise Refused(f"A repair can have {MAX_REPAIR_TASKS} tasks at most.")
        repair = settle_repair(plan.tasks, plan, catalog)
        while True:
            run = self.staleness.between_markings(run_id)
            task = self.graph.standing(run, task_id)
            if task.decided_by == request:
                return Moved(tasks={task_id: task.state})
            ruling = commands.repair(task)
            if (failure := self.last_failure(task.key)) is None:
                raise Conflict(f"Task {task_id} has no failed attempt to repair. Retry it instead.")
            tasks = self._tasks(run, repair, task.spec, {}, keep_ids=True)
            require_startable(tasks, run.params)
            for warning in on_scripts(tasks):
                self.graph.warn(run.key, warning)
            draft = version_of(_learned(repair, failure)) | {"draft": True}
            order = {"actor": actor, "request": request, "procedure": draft, "failure": failure.id}
            if self._insert("repair_by_hand", run, task, tasks, ruling, **order):
                keys = [*(run.task_key(added.id) for added in tasks), task.key]
                return Moved(tasks={moved.id: moved.state for moved in self.graph.standings(keys)})

    def _tasks(
        self,
        run: RunRecord,
        repair: Sequence[Task],
        target: Task,
        variables: Mapping[str, str],
        keep_ids: bool,
    ) -> list[Task]:
        return repair_tasks(
            repair,
            target,
            params=run.params,
            variables=variables,
            taken=_Taken(self.graph, run),
            keep_ids=keep_ids,
        )

    def _insert(
        self,
        query: str,
        run: RunRecord,
        target: Claim | Standing,
        tasks: Sequence[Task],
        ruling: Ruling,
        **params: Any,
    ) -> bool:
        lanes = {lane["key"] for lane in self.graph.read("lanes", run=run.key)}
        # Whoever wrote a failing task has chosen the procedure. An operator's own is trusted.
        chunk = Chunk(run, lanes, confined=target.confined if isinstance(target, Claim) else False)
        for position, task in enumerate(tasks, run.loaded):
            is_last = task is tasks[-1]
            chunk.add(task, position, own_retries=True, depth=target.depth + 1, ends_repair=is_last)
        names = [task.id for task in tasks]
        ruling.detail = json.dumps({"needs_added": names})
        params |= {"items": [ruling.as_item()], "withdrawal": json.dumps({"needs_removed": names})}
        params |= chunk.rows
        return bool(self.graph.record(query, run=run.key, offset=run.loaded, **params))


def _learned(repair: list[Task], failure: LastFailure) -> Procedure:
    """The same repair for the same fault is the same procedure, whichever task it mends."""
    written = [step.model_dump(mode="json", exclude_unset=True) for step in repair]
    return Procedure(
        id=f"learned-{failure.signature[:8]}-{digest_of(written)[:6]}",
        when=Symptom(signature=failure.signature),
        repair=repair,
    )
