"""Adds tasks and dependencies to a live run, all or nothing."""

from collections.abc import Mapping, Sequence
from functools import partial

from agenttrace.errors import ClaimLost, Conflict, Fault, Forbidden, PlanError
from agenttrace.graph.machine import runs
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.store.runs.chunks import Chunk
from agenttrace.graph.store.runs.dependencies import Dependencies
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.carrying import require_carriable
from agenttrace.plan.document import Document
from agenttrace.plan.models import MAX_TASKS, Extension, Link, Task, TaskOptions
from agenttrace.plan.remarks import on_scripts
from agenttrace.plan.scripts import require_startable
from agenttrace.plan.spec import merged, settle_task, with_test_lists
from agenttrace.plan.tools import Catalog
from agenttrace.plan.trust import Trust
from agenttrace.plan.validation import Surroundings, find_cycles, validate_extension
from agenttrace.states import TaskState
from agenttrace.views.runs import Extended

_UNSTARTED = (TaskState.WAITING, TaskState.READY, TaskState.HELD)


class Extensions(Subject):
    def extend(
        self,
        run_id: str,
        document: Document,
        catalog: Catalog,
        trust: Trust,
        actor: str,
        holder: tuple[Lease, Claim] | None = None,
    ) -> Extended:
        """What the run has is passed over. A `holder`'s dependents wait for the tasks too."""
        while True:
            run = self.memory.staleness.between_markings(run_id)
            if run.undo:
                raise Conflict(f"Run {run.id} is being undone, so it cannot be extended.")
            graph = self.graph.dependencies(run)
            extension, tasks = self.settle(run, document, catalog, trust, graph.needs)
            written = [entry for entry in extension.tasks if isinstance(entry, Task)]
            self._require_same(run, [task for task in tasks if task.id in graph.needs])
            links = self._links(run, graph, extension, holder and holder[1])
            new = [task for task in tasks if task.id not in graph.needs]
            if run.loaded + len(new) > MAX_TASKS:
                raise Conflict(f"Run {run.id} would have more than {MAX_TASKS:,} tasks.")
            own_retries = {task.id for task in written if "retries" in task.model_fields_set}
            chunk = self.chunk(run, confined=not trust.shell)
            if source := self.memory.legacies.source_of(run):
                chunk.legacies = self.memory.legacies.of(source, [task.id for task in new])
            for position, task in enumerate(new, run.loaded):
                chunk.add(task, position, task.id in own_retries)
            keys = [*map(run.task_key, links), *([holder[1].key] if holder else [])]
            rule = partial(runs.extend, seen=run, new=chunk.new_tasks, links=links, holder=holder)
            if not (new or links) or self.graph.apply("extend", run.key, keys, actor, rule):
                for warning in on_scripts(new):
                    self.graph.warn(run.key, warning)
                return Extended(added=[task.id for task in new], linked=links)
            if holder and holder[1].key not in self.memory.leases.renew(holder[0])[0]:
                raise ClaimLost("The task is no longer held, so it cannot extend the run.")
            if self.graph.run(run_id) == run:
                raise Conflict(
                    f"One of {', '.join(links)} has started, so it cannot get prerequisites."
                )

    def settle(
        self,
        run: RunRecord,
        document: Document,
        catalog: Catalog,
        trust: Trust,
        needs: Mapping[str, list[str]],
    ) -> tuple[Extension, list[Task]]:
        """The valid extension, and its tasks as they are to be stored."""
        resources = [row["name"] for row in self.graph.read("declared", run=run.key)]
        extension = validate_extension(
            document, catalog, Surroundings(needs, run.params, resources)
        )
        defaults = TaskOptions.model_validate_json(run.defaults)
        extension.defaults = merged(defaults, extension.defaults)
        extension = with_test_lists(extension)
        written = (entry for entry in extension.tasks if isinstance(entry, Task))
        settled = (settle_task(task, extension, run.params, catalog) for task in written)
        tasks = [trust.admit(task, catalog) for task in settled]
        if defaults.approval and not trust.operator:
            tasks = [task.model_copy(update={"approval": True}) for task in tasks]
        if defaults.sandbox and not trust.operator:
            _require_sandbox(tasks, defaults)
        require_startable(tasks, run.params)
        if run.is_carried:
            require_carriable(tasks)
        return extension, tasks

    def _require_same(self, run: RunRecord, tasks: Sequence[Task]) -> None:
        stored = {t.id: t.spec for t in self.graph.tasks(run, [t.id for t in tasks])}
        dump = partial(Task.model_dump, exclude={"approval"})
        for task in tasks:
            if dump(stored[task.id]) != dump(task):
                raise Conflict(
                    f"Run {run.id} has another task {task.id}. To give it prerequisites, "
                    "write only its `id` and `needs`."
                )

    def _links(
        self, run: RunRecord, graph: Dependencies, extension: Extension, holder: Claim | None
    ) -> dict[str, list[str]]:
        """The prerequisites to give to tasks that the run has already."""
        wanted = {entry.id: entry.needs for entry in extension.tasks if isinstance(entry, Link)}
        if unknown := [task for task in wanted if task not in graph.needs]:
            raise PlanError(Fault(Task.faults_of_kind(())[0], f"task {t!r}") for t in unknown)
        tasks = {e.id: e.prerequisites for e in extension.tasks if isinstance(e, Task)}
        if holder:
            for task, needs in graph.needs.items():
                if holder.id in needs and task not in tasks and graph.states[task] == "waiting":
                    wanted[task] = [*wanted.get(task, ()), *tasks]
            whole = tasks | graph.needs | {t: graph.needs[t] + more for t, more in wanted.items()}
            for cycle in find_cycles(whole):
                raise PlanError([Fault(f"dependency cycle: {' -> '.join(cycle)}")])
        links = {}
        for task, needs in wanted.items():
            known = set(graph.needs[task])
            if more := [need for need in dict.fromkeys(needs) if need not in known]:
                links[task] = more
                if graph.states[task] not in _UNSTARTED:
                    raise Conflict(
                        f"Task {task} is {graph.states[task]}, so it cannot get prerequisites."
                    )
        named = {*links, *(need for needs in (*links.values(), *tasks.values()) for need in needs)}
        for linked in self.graph.tasks(run, named & graph.needs.keys()):
            if linked.depth:
                raise Conflict(f"Task {linked.id} is part of a repair, and cannot be linked.")
        return links

    def chunk(self, run: RunRecord, confined: bool | None) -> Chunk:
        lanes = {lane["key"] for lane in self.graph.read("lanes", run=run.key)}
        chunk = Chunk(run, lanes, confined)
        chunk.carried_tools = run.carried_tools
        return chunk


def _require_sandbox(tasks: Sequence[Task], defaults: TaskOptions) -> None:
    for task in tasks:
        if not task.sandbox or task.network > defaults.network:
            raise Forbidden(f"Only an operator can take task {task.id} out of its run's sandbox.")
