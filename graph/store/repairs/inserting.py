"""Finds what a failure looked like, then and before, and inserts repairs into a run."""

from collections.abc import Mapping, Sequence

from agenttrace.errors import Conflict, Refused
from agenttrace.graph.machine import commands, decisions, repairs
from agenttrace.graph.machine.change import Change, NewTasks
from agenttrace.graph.machine.evidence import LastFailure, Similar, Version
from agenttrace.graph.machine.records import Lease, Ruling
from agenttrace.graph.machine.snapshot import Claim, TaskRecord
from agenttrace.graph.store.runs.chunks import Chunk
from agenttrace.graph.store.staleness.marking import Staleness
from agenttrace.graph.store.tenant import RunRecord, TenantGraph
from agenttrace.plan.models import MAX_REPAIR_TASKS, Plan, Procedure, Symptom, Task
from agenttrace.plan.remarks import on_scripts
from agenttrace.plan.repairs import repair_tasks, settle_repair, version_of
from agenttrace.plan.scripts import require_startable
from agenttrace.plan.tools import Catalog
from agenttrace.states import TaskState
from agenttrace.text.keys import digest_of, key_of
from agenttrace.views.runs import Moved

SIMILAR_FAILURES = 5


class _Taken:
    """The ids that a run has, asked for one at a time."""

    def __init__(self, graph: TenantGraph, run: RunRecord) -> None:
        self.graph = graph
        self.run = run

    def __contains__(self, task: object) -> bool:
        return bool(self.graph.tasks(self.run, [str(task)]))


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
        # Whoever wrote a failing task has chosen the procedure.
        steps = self._steps(run, claim, tasks, claim.confined)

        def rule(change: Change) -> bool:
            task = change.held(lease, claim.key, TaskState.RECOVERING)
            if not task or change.run.cancel or change.run.loaded != run.loaded:
                return False
            change.parts["if_approved"] = {"procedure": version.key}
            change.parts["turn"] = {"turn": {"key": key_of(turn), "name": turn}}
            ruling.detail = repairs.insert(change, task, steps, version.key, failure, by_hand=False)
            return bool(decisions.recover(change, lease, [ruling]))

        return bool(self.graph.apply("repair", run.key, [claim.key], lease.actor, rule))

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
            task = self.graph.task(run, task_id)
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
            change = Change(self.graph.snapshot(run.key, [task.key], with_repairs=True), actor)
            if decisions.is_as_seen(change, task) and change.run.loaded == run.loaded:
                target = change.snapshot.tasks[task.key]
                steps = self._steps(run, task, tasks, confined=False)
                change.parts["draft"] = {"draft": draft}
                ruling.detail = repairs.insert(
                    change, target, steps, str(draft["key"]), failure, True
                )
                decisions.decide(change, target, ruling, request)
                if self.graph.commit("repair_by_hand", change):
                    moved = self.graph.tasks(run, [*(added.id for added in tasks), task.id])
                    return Moved(tasks={one.id: one.state for one in moved})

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

    def _steps(
        self, run: RunRecord, target: TaskRecord, tasks: Sequence[Task], confined: bool | None
    ) -> NewTasks:
        lanes = {lane["key"] for lane in self.graph.read("lanes", run=run.key)}
        chunk = Chunk(run, lanes, confined)
        for position, task in enumerate(tasks, run.loaded):
            is_last = task is tasks[-1]
            chunk.add(task, position, own_retries=True, depth=target.depth + 1, ends_repair=is_last)
        return chunk.new_tasks


def _learned(repair: list[Task], failure: LastFailure) -> Procedure:
    """The same repair for the same fault is the same procedure, whichever task it mends."""
    written = [step.model_dump(mode="json", exclude_unset=True) for step in repair]
    return Procedure(
        id=f"learned-{failure.signature[:8]}-{digest_of(written)[:6]}",
        when=Symptom(signature=failure.signature),
        repair=repair,
    )
