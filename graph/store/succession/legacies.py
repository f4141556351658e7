"""Reads what a run leaves to its successor, and keeps it from doing anything more."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from agenttrace.errors import Conflict
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine import effects, succession
from agenttrace.graph.machine.evidence import Prerequisite
from agenttrace.graph.machine.records import StepToUndo, present
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.succession import Legacy, Work, legacy_of, place_digest
from agenttrace.graph.store.runs.control import CHUNK_TASKS
from agenttrace.graph.store.runs.submitting import ABANDONED_AFTER_MS
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import IN_FLIGHT, Outcome, Permit, RunState, TaskState
from agenttrace.text.phrases import command_line
from agenttrace.tools.fingerprints import tools_in

if TYPE_CHECKING:
    from agenttrace.graph.manager import Memory

_NO_EFFECT = (Permit.PROBE, Permit.RESOLVE, Permit.LATER, Permit.UNSTARTED)


@dataclass
class _Family:
    """What a task's children, and theirs, have run and done."""

    tools: dict[str, str] = field(default_factory=dict)
    has_acted: bool = False
    steps: list[StepToUndo] = field(default_factory=list)


class Legacies(Subject):
    def source(self, run_id: str, successor: str | None = None) -> RunRecord:
        """The run, if it can be taken over. If it is yet to be, it comes back from the archive."""
        run = self.graph.listed_run(run_id)
        if run.successor not in (None, successor) and (other := self._living(run.successor)):
            raise Conflict(f"Run {run_id} was taken over by {other.id}. Use --from {other.id}.")
        is_working = run.marking or any(run.count_by_state[state] for state in IN_FLIGHT)
        if is_working or (run.state == RunState.RUNNING and not run.successor):
            raise Conflict(
                f"Run {run_id} is under way. Let it end, or stop it with "
                f"`{command_line('pause', [run_id])}` and let its tasks end."
            )
        if run.archived and not (successor and run.successor == successor):
            self.memory.archive.bring_back(run_id)
            return self.source(run_id, successor)
        return run

    def _living(self, run_id: str | None) -> RunRecord | None:
        """One whose submitter died has taken nothing over."""
        if (run := self.graph.find_run(str(run_id))) and not run.is_active:
            self.graph.write("abandon_runs", uid=run.uid, silence_ms=ABANDONED_AFTER_MS)
            return self.graph.find_run(run.id)
        return run

    def take_over(self, run_id: str, successor: str, actor: str) -> RunRecord:
        while (run := self.source(run_id, successor)).successor != successor:
            rule = partial(
                succession.hand_over, seq=run.seq, was=run.successor, successor=successor
            )
            change = self.graph.change(run.key, actor)
            if rule(change):
                self.graph.commit("take_over", change)
        while self.memory.control.cancel_tasks(run.key, actor):
            pass
        return self.graph.listed_run(run_id)

    def of(self, run: RunRecord, ids: Iterable[str]) -> dict[str, Legacy]:
        """A task that the run lacks may have been in one before it."""
        found: dict[str, Legacy] = {}
        wanted, seen = set(ids), set[str]()
        earlier: RunRecord | None = run
        while earlier and wanted and earlier.id not in seen:
            seen.add(earlier.id)
            read = partial(_left_by, earlier, wanted.copy())
            for name, legacy in self.memory.archive.read(earlier.id, read):
                wanted.remove(name)
                found |= {name: legacy} if legacy else {}
            earlier = self.source_of(earlier)
        return found

    def source_of(self, run: RunRecord) -> RunRecord | None:
        """None also if that was pruned."""
        earlier = self.graph.find_run(run.source) if run.source else None
        return earlier if earlier and earlier.successor == run.id else None

    def _of(self, run: RunRecord, ids: Iterable[str]) -> Iterator[tuple[str, Legacy | None]]:
        offspring = self.graph.read("offspring", run=run.key)
        parents = {row["id"]: row["parent"] for row in offspring if row["parent"]}
        undone = {_top(row["undoes"], parents) for row in offspring if row["undoes"]}
        families = self._families(run, parents)
        for task, row, basis in self._read(run, map(run.task_key, ids)):
            family = families.get(task.id, _Family())
            row |= {
                "tools": family.tools,
                "children_acted": family.has_acted,
                "steps": family.steps,
            }
            has_past = task.attempts or task.legacy or _may_have_acted(task, row)
            yield (
                task.id,
                self._legacy(run, task, row, basis, task.id in undone) if has_past else None,
            )

    def left_behind(self, run: RunRecord, ids: Collection[str]) -> list[str]:
        """Its tasks with something to undo that a successor with these `ids` does not have."""
        return self.memory.archive.read(run.id, lambda m: m.legacies._left_behind(run, ids))

    def _left_behind(self, run: RunRecord, ids: Collection[str]) -> list[str]:
        found = self.graph.found(run.key, "to_undo", before=run.loaded) if not run.undo else []
        offspring = self.graph.read("offspring", run=run.key) if found else []
        parents = {row["id"]: row["parent"] for row in offspring if row["parent"]}
        return [
            task.id
            for task in found
            if (task.has_acted and task.id not in ids)
            or (_top(task.id, parents) not in ids and self.memory.undoing.steps_of(task)[0])
        ]

    def _read(
        self, run: RunRecord, keys: Iterable[str]
    ) -> Iterator[tuple[TaskRecord, Row, list[Prerequisite]]]:
        for few in batched(keys, CHUNK_TASKS):
            rows = {row["task"]: row for row in self.graph.read("leavings", keys=list(few))}
            needs = self.memory.staleness.prerequisites(few)
            for task in self.graph.snapshot(run.key, few).tasks.values():
                yield task, rows[task.id], needs.get(task.id, [])

    def _families(self, run: RunRecord, parents: Mapping[str, str]) -> dict[str, _Family]:
        """By the ids of the first ancestors."""
        families = defaultdict[str, _Family](_Family)
        for child, row, _ in self._read(run, map(run.task_key, parents)):
            family = families[top := _top(child.id, parents)]
            family.tools |= self._own_tool(child, row) if child.attempts else {}
            family.has_acted |= _may_have_acted(child, row) or child.has_acted
            for step in self.memory.undoing.steps_of(child)[0]:
                name = f"{child.id.removeprefix(f'{top}.')}.{step.name}"
                family.steps.append(step.model_copy(update={"name": name}))
        return families

    def _own_tool(self, task: TaskRecord, row: Row) -> dict[str, str]:
        name = task.spec.tool
        return {name: self._tools(row["code"]).get(name, "")} if name else {}

    def _tools(self, code: str | None) -> dict[str, str]:
        return tools_in(self.blobs.get_shared_manifest(code)) if code else {}

    def _legacy(
        self, run: RunRecord, task: TaskRecord, row: Row, basis: list[Prerequisite], is_undone: bool
    ) -> Legacy:
        earlier = legacy_of(task)
        if earlier and not (task.attempts or is_undone or task.restored_as):
            return earlier
        has_acted = _may_have_acted(task, row) or row["children_acted"]
        legacy = Legacy(
            run=run.id, may_have_acted=has_acted or bool(earlier and earlier.may_have_acted)
        )
        if is_undone:
            legacy.lacks, legacy.may_have_acted = "it was undone", has_acted and not task.undoable
            return legacy
        steps = [*self.memory.undoing.steps_of(task)[0], *row["steps"]]
        legacy.steps_to_undo = sorted(steps, key=lambda step: step.at)
        legacy.acted, legacy.acted_with = task.acted, task.acted_with
        if task.attempt.outcome in (Outcome.SUCCEEDED, Outcome.REJECTED) or task.attempt.reconciled:
            legacy.acted, legacy.acted_with = "yes", task.attempt.result
        elif effects.may_have_acted(task) or (has_acted and not (task.undoable or task.acted)):
            legacy.acted = "maybe"
        legacy.lacks = _lacks(task, legacy)
        if not legacy.lacks:
            legacy.work = self._work(run, task, row, basis)
        return legacy

    def _work(self, run: RunRecord, task: TaskRecord, row: Row, basis: list[Prerequisite]) -> Work:
        attempt, spec = task.attempt, task.spec
        seen: Row = max(
            row["verdicts"], key=lambda verdict: (verdict["at"], verdict["node"]), default={}
        )
        check_tools = self._tools(seen.get("code"))
        # A task that was itself kept has no children in its run, and was verified before that.
        earlier = legacy_of(task) if attempt.kept_from else None
        kept_work = earlier.work if earlier else None
        verified_at = (kept_work and kept_work.verified_at) or seen.get("at")
        if task.expires and task.fresh_ms:
            verified_at = task.expires - task.fresh_ms
        kept = {"code": row["code"], "inputs": attempt.inputs, "files": attempt.files}
        return Work(
            origin=attempt.kept_from or row["attempt"],
            result=attempt.result,
            definition=succession.definition_of(spec),
            workspace=place_digest(run.workspace),
            params=succession.digests_of(run.params, run.param_types or {}),
            tools=(kept_work.tools if kept_work else {}) | self._own_tool(task, row) | row["tools"],
            basis=[
                one.model_copy(update={"evidence": None})
                for one in basis
                if one.state is TaskState.VERIFIED
            ],
            attempt=present(kept | {"cwd": attempt.cwd, "confined": attempt.confined}),
            baseline=task.baseline,
            verdict=("passed" if seen["passed"] else "rejected") if seen else None,
            verify=succession.checks_of(spec),
            check_tools={c.tool: check_tools[c.tool] for c in spec.verify if c.tool in check_tools},
            checks=json.loads(seen.get("checks") or "[]"),
            check_code=seen.get("code"),
            inputs=seen.get("inputs"),
            outputs=seen.get("outputs"),
            verified_at=verified_at,
            has_effects=task.has_effects or row["children_acted"] or bool(row["effects"]),
        )


def _left_by(run: RunRecord, ids: set[str], memory: "Memory") -> list[tuple[str, Legacy | None]]:
    return list(memory.legacies._of(run, ids))


def _top(task: str, parents: Mapping[str, str]) -> str:
    while task in parents:
        task = parents[task]
    return task


def _may_have_acted(task: TaskRecord, row: Row) -> bool:
    is_cleared = task.permit == task.attempts and task.permit_from in _NO_EFFECT
    is_own = task.effect == "external" and task.attempts and not is_cleared
    is_known = task.has_effects or task.asks == "repeat"
    return bool(is_own or is_known or task.restored_as or row["effects"])


def _lacks(task: TaskRecord, legacy: Legacy) -> str:
    gave_result = task.attempt.outcome in (Outcome.SUCCEEDED, Outcome.REJECTED)
    if not (task.has_begun and (gave_result or task.attempt.reconciled)) or task.doubts:
        return (
            "it has no result, and may have had its effect"
            if legacy.may_have_acted
            else "it has no result"
        )
    if task.stale or task.review:
        return "it was stale"
    return "it adds tasks to its run" if task.extended else ""
