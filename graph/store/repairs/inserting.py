"""Finds what a failure looked like, then and before, and inserts repairs into a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from agenttrace.errors import Conflict, Refused
from agenttrace.graph.machine import commands, decisions, repairs
from agenttrace.graph.machine.change import Change, NewTasks
from agenttrace.graph.machine.evidence import LastFailure, Similar
from agenttrace.graph.machine.procedures import Option
from agenttrace.graph.machine.records import Lease, Request, Ruling
from agenttrace.graph.machine.snapshot import Claim, TaskRecord
from agenttrace.graph.memory.generalising import for_any_subject
from agenttrace.graph.store.faults.recognising import what_it_runs
from agenttrace.graph.store.tenant import RunRecord, Subject, TenantGraph
from agenttrace.plan.carrying import require_carriable
from agenttrace.plan.models import MAX_REPAIR_TASKS, Plan, Procedure, Symptom, Task
from agenttrace.plan.remarks import on_scripts
from agenttrace.plan.repairs import repair_tasks, settle_repair, version_of
from agenttrace.plan.scripts import require_startable
from agenttrace.plan.tools import Catalog
from agenttrace.states import TaskState
from agenttrace.text.keys import digest_of, key_of
from agenttrace.views.runs import Moved

SIMILAR_FAILURES = 5


@dataclass
class _Taken:
    """The ids that a run has, asked for one at a time."""

    graph: TenantGraph
    run: RunRecord

    def __contains__(self, task: object) -> bool:
        return bool(self.graph.tasks(self.run, [str(task)]))


class Repairs(Subject):
    def last_failure(self, task_key: str) -> LastFailure | None:
        rows = self.graph.read("last_failure", task=task_key)
        return LastFailure.model_validate(rows[0]) if rows else None

    def similar(self, signature: str, failure: str, before: int | None = None) -> list[Similar]:
        wanted = {"signature": signature, "id": failure, "before": before}
        rows = self.graph.read("similar", limit=SIMILAR_FAILURES, **wanted)
        return [
            Similar(
                **row["failure"],
                resolved_by=row["resolved_by"],
                fix=next(
                    (what_it_runs(Procedure.model_validate_json(p)) for p in row["fixes"]), None
                ),
            )
            for row in rows
        ]

    def mended_meanwhile(self, claim: Claim, fault: str) -> str | None:
        rows = self.graph.read("mended_meanwhile", task=claim.key, fault=fault, run=claim.run.id)
        return str(rows[0]["task"]) if rows else None

    def apply(
        self, lease: Lease, claim: Claim, ruling: Ruling, option: Option, failure: LastFailure
    ) -> bool:
        """False if the lease or the approval has ended, or the run has just gained other tasks."""
        run, (version, procedure, variables, _) = self.graph.run(claim.run.id), option
        taken = _Taken(self.graph, run)
        tasks = repair_tasks(procedure.repair, claim.spec, run.params, variables, taken)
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
            decisions.decide(change, task, ruling, lease.id)
            return True

        return bool(self.graph.apply("repair", run.key, [claim.key], lease.actor, rule))

    def by_hand(self, run_id: str, task_id: str, plan: Plan, tools: Catalog, by: Request) -> Moved:
        if plan.resources or plan.procedures:
            raise Refused("A repair cannot declare `resources` or `procedures`.")
        if len(plan.tasks) > MAX_REPAIR_TASKS:
            raise Refused(f"A repair can have {MAX_REPAIR_TASKS} tasks at most.")
        repair = settle_repair(plan.tasks, plan, tools)
        while True:
            run = self.memory.staleness.between_markings(run_id)
            task = self.graph.task(run, task_id)
            if task.decided_by == by.id:
                self._generalise(task.key, repair)  # the first request may have died before that
                return Moved(tasks={task_id: task.state})
            ruling = commands.repair(task)
            if (failure := self.last_failure(task.key)) is None:
                raise Conflict(f"Task {task_id} has no failed attempt to repair. Retry it instead.")
            tasks = repair_tasks(repair, task.spec, run.params, {}, _Taken(self.graph, run), True)
            require_startable(tasks, run.params)
            if run.is_carried:
                require_carriable(tasks)
            for warning in on_scripts(tasks):
                self.graph.warn(run.key, warning)
            draft = version_of(_learned(repair, failure.signature)) | {"draft": True}
            change = Change(self.graph.snapshot(run.key, [task.key], with_repairs=True), by.actor)
            if decisions.is_as_seen(change, task) and change.run.loaded == run.loaded:
                target = change.snapshot.tasks[task.key]
                steps = self._steps(run, task, tasks, confined=False)
                change.parts["draft"] = {"draft": draft}
                key = str(draft["key"])
                ruling.detail = repairs.insert(change, target, steps, key, failure, by_hand=True)
                decisions.decide(change, target, ruling, by.id)
                if self.graph.commit("repair_by_hand", change):
                    self._generalise(task.key, repair)
                    moved = self.graph.tasks(run, [*(added.id for added in tasks), task.id])
                    return Moved(tasks={one.id: one.state for one in moved})

    def _generalise(self, task_key: str, repair: list[Task]) -> None:
        """If an earlier repair differs only in its fault's subject, drafts one for any subject."""
        if (own := self.memory.faults.of_task(task_key)) is None:
            return
        learned = _learned(repair, own.fault.signature)
        key = version_of(learned)["key"]
        alike = self.memory.faults.recognise(own.fault).alike
        others = {likeness.fault.key: likeness.fault for likeness in alike if not likeness.same}
        for version in self.memory.procedures.learned_from(f.signature for f in others.values()):
            earlier = Procedure.model_validate(version.definition)
            for fault in filter(None, map(others.get, version.examples)):
                if general := for_any_subject(learned, own.fault, earlier, fault):
                    draft = version_of(general) | {"draft": True}
                    self.graph.write("generalise", version=draft, sources=[key, version.key])
                    return

    def _steps(
        self, run: RunRecord, target: TaskRecord, tasks: Sequence[Task], confined: bool | None
    ) -> NewTasks:
        chunk = self.memory.extensions.chunk(run, confined)
        for position, task in enumerate(tasks, run.loaded):
            chunk.add(task, position, True, target.depth + 1, is_last=task is tasks[-1])
        return chunk.new_tasks


def _learned(repair: list[Task], signature: str) -> Procedure:
    """The same repair for the same fault is the same procedure, whichever task it mends."""
    written = [step.model_dump(mode="json", exclude_unset=True) for step in repair]
    name = f"learned-{signature[:8]}-{digest_of([written, 'same_fault'])[:6]}"
    when = Symptom(signature=signature, same_fault=True)
    return Procedure(id=name, when=when, repair=repair)
