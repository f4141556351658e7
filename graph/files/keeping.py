"""Holds what an earlier run left of a task against the task, its tools and its files of today."""

import time
from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter

from agenttrace.errors import NotFound
from agenttrace.graph.files.drift import Drift
from agenttrace.graph.files.tool_code import ToolCode
from agenttrace.graph.machine import succession
from agenttrace.graph.machine.evidence import Prerequisite
from agenttrace.graph.machine.succession import Legacy, Present
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.staleness.marking import Files, Manifests
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.models import Task
from agenttrace.states import TaskState
from agenttrace.system.settings import Settings
from agenttrace.views.explanations import Preview


class Keeping:
    def __init__(
        self,
        memory: Memory,
        settings: Settings,
        run_id: str,
        workspace: str,
        params: Mapping[str, str],
        is_trusted: bool,
        depends_on: Callable[[str, str], bool],
    ) -> None:
        """`run_id` is a run that exists, should the one that left a legacy be gone.

        `params` are digests, and `depends_on` says whether one new task is downstream of another.
        """
        self.memory, self.settings, self.run_id = memory, settings, run_id
        self.depends_on = depends_on
        now = round(time.time() * 1000)
        self.present = Present(workspace, params, ToolCode(memory), now, is_trusted)
        self.file_changes: Callable[[Legacy, Task], str] = self._files
        self._drifts: dict[str, Drift] = {}

    def difference(self, legacy: Legacy, task: Task, needs: Sequence[Prerequisite] | None) -> str:
        """Why the task must be executed. Empty if it need not, as far as its `needs` are known."""
        if (own := succession.own_difference(legacy, task, self.present)) or not legacy.work:
            return own
        if needs is not None and (basis := succession.basis_difference(legacy.work, needs)):
            return basis
        return self.file_changes(legacy, task) if task.inputs or task.outputs else ""

    def _files(self, legacy: Legacy, task: Task) -> str:
        """In the earlier run, which knows what the task's descendants have rewritten."""
        work = legacy.work
        assert work
        if legacy.run not in self._drifts:
            try:
                self._drifts[legacy.run] = Drift(self.memory, legacy.run, self.settings)
            except NotFound:
                self._drifts[legacy.run] = Drift(self.memory, self.run_id, self.settings)
        self._drifts[legacy.run].also_depends_on = self.depends_on
        files = Files.model_construct(
            id=task.id,
            position=0,
            state=TaskState.VERIFIED,
            expired=False,
            code=None,
            spec=task,
            cwd=work.attempt.get("cwd"),
            confined=not self.present.is_trusted,
            confined_to_cwd=work.attempt.get("confined"),
            began_with=work.attempt.get("inputs"),
            verified=[Manifests(inputs=work.inputs, outputs=work.outputs)],
        )
        return self._drifts[legacy.run].changes(files, was_verified=work.verdict == "passed")

    def preview(self, source: RunRecord, tasks: Sequence[Task]) -> Preview:
        """What a run of these tasks would do, if all that it executes gave another result."""
        legacies = self.memory.legacies.of(source, [task.id for task in tasks])
        states = self.memory.graph.dependencies(source).states
        earlier = self.memory.graph.tasks(source, [task.id for task in tasks if task.condition])
        conditions = {task.id: task.spec.condition for task in earlier}
        by_id, fates, found = {task.id: task for task in tasks}, dict[str, str](), Preview()
        for task in map(by_id.__getitem__, _in_order(tasks)):
            legacy, open_need = legacies.get(task.id), _open_need(task, fates)
            is_same_gate = task.condition == conditions.get(task.id) and not open_need
            if _is_skipped(task, fates) or (
                task.condition and is_same_gate and states.get(task.id) == TaskState.SKIPPED
            ):
                fates[task.id], reason = "skipped", f"as in run {source.id}"
            else:
                needs = None if open_need else _as_kept(task, fates, legacies)
                fates[task.id], reason = self._fate(task, legacy, needs)
            if open_need and fates[task.id] in ("kept", "checked"):
                assert legacy
                fates[task.id] = "held" if succession.is_held(legacy, task) else "executed"
                reason = f"unless {open_need} gives the same result again"
                found.undecided.append(task.id)
            elif task.condition and not is_same_gate and fates[task.id] != "skipped":
                found.undecided.append(task.id)
            found.reasons |= {task.id: reason} if reason else {}
        for task in tasks:
            getattr(found, fates[task.id]).append(task.id)
        return found

    def _fate(
        self, task: Task, legacy: Legacy | None, needs: Sequence[Prerequisite] | None
    ) -> tuple[str, str]:
        if not legacy:
            return "executed", "it has not run"
        if (difference := self.difference(legacy, task, needs)) or not legacy.work:
            return "held" if succession.is_held(legacy, task) else "executed", difference
        to_check = succession.check_difference(legacy.work, task, self.present)
        return "checked" if to_check else "kept", to_check


def _in_order(tasks: Sequence[Task]) -> list[str]:
    return list(TopologicalSorter({task.id: task.prerequisites for task in tasks}).static_order())


def _open_need(task: Task, fates: Mapping[str, str]) -> str | None:
    return next((need for need in task.prerequisites if fates[need] in ("executed", "held")), None)


def _is_skipped(task: Task, fates: Mapping[str, str]) -> bool:
    others = {fates[need] for need in task.needs_any}
    return others == {"skipped"} or any(fates[need] == "skipped" for need in task.needs)


def _as_kept(
    task: Task, fates: Mapping[str, str], legacies: Mapping[str, Legacy]
) -> list[Prerequisite]:
    works = {need: legacies[need].work for need in task.prerequisites if fates[need] != "skipped"}
    return [
        Prerequisite(
            task=need,
            state=TaskState.VERIFIED,
            **work.model_dump(include={"origin", "result", "outputs"}),
        )
        for need, work in works.items()
        if work
    ]
