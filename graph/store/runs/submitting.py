"""Stores plans as runs: in chunks, so that no other run stalls, and unseen until the last."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import batched, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from agenttrace.errors import Conflict, Refused
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.snapshot import Snapshot
from agenttrace.graph.machine.succession import Legacy
from agenttrace.graph.store.commit.composing import EVENTS_A_NODE
from agenttrace.graph.store.runs.chunks import Chunk, stored_budget
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.carrying import require_carriable
from agenttrace.plan.differences import differences
from agenttrace.plan.fields import parse_rate
from agenttrace.plan.models import MAX_CAPACITY, Plan, Resource, Task
from agenttrace.plan.params import settle_params, types_of
from agenttrace.plan.repairs import versions_in
from agenttrace.plan.scripts import require_startable
from agenttrace.plan.spec import settle_task, stored_task, warnings_of, with_test_lists
from agenttrace.plan.tools import Catalog
from agenttrace.plan.trust import OPERATOR, Trust
from agenttrace.states import RunState
from agenttrace.text.keys import digest_of, key_of, new_id
from agenttrace.text.phrases import some

CHUNK_TASKS = EVENTS_A_NODE // 2
CHUNK_EDGES = 2000
TASKS_A_READ = 20_000
ABANDONED_AFTER_MS = 60_000


class Settled(NamedTuple):
    """A plan as it is to be stored."""

    plan: Plan
    tasks: list[Task]
    params: dict[str, str]
    given: list[str]
    fingerprint: str
    trust: Trust


def settle(
    plan: Plan,
    params: Mapping[str, Any],
    catalog: Catalog,
    trust: Trust,
    source: RunRecord | None = None,
) -> Settled:
    """What was given to a `source` holds again, unless it is given anew."""
    trust = trust.of_a_model() if plan.origin else trust
    if source:
        names = source.params if source.given is None else source.given
        params = {name: source.params[name] for name in names if name in plan.params} | dict(params)
    values = settle_params(plan.params, params)
    fingerprint = digest_of([plan.as_written(), values, *([source.id] if source else [])])
    plan = with_test_lists(plan)
    tasks = [trust.admit(settle_task(t, plan, values, catalog), catalog) for t in plan.tasks]
    require_startable(tasks, values)
    if plan.files == "carried":
        require_carriable(tasks)
    return Settled(plan, tasks, values, list(params), fingerprint, trust)


class Plans(Subject):
    def submit(
        self,
        plan: Plan,
        *,
        run_id: str,
        params: Mapping[str, Any],
        workspace: str,
        catalog: Catalog,
        actor: str,
        trust: Trust = OPERATOR,
        source: str | None = None,
        cargo: str | None = None,
    ) -> None:
        """Store a valid plan. Sent again, it finishes or finds what the first call began."""
        if source == run_id:
            raise Conflict(f"The run that takes over {source} needs another --id, or none.")
        earlier = self.memory.legacies.source(source, run_id) if source else None
        settled = settle(plan, params, catalog, trust, earlier)
        run, fingerprint = self.graph.find_run(run_id), settled.fingerprint
        if run and not run.is_active and run.fingerprint != fingerprint:
            self.graph.write("abandon_runs", uid=run.uid, silence_ms=ABANDONED_AFTER_MS)
        if not (run and run.is_active):
            stored: Row = {"id": run_id, "workspace": workspace, "source": source}
            stored |= {"cargo": cargo, "carried_tools": self.memory.cargoes.tool_names(cargo)}
            self._create(
                settled, stored | {"procedures": self._procedures(settled, catalog)}, actor
            )
            run = self.graph.find_run(run_id)
        if run and run.fingerprint == fingerprint:
            self.memory.cargoes.require_same(run, cargo)
        if run and run.fingerprint == fingerprint and not run.is_active:
            for warning in warnings_of(settled.plan, settled.tasks):
                self.graph.warn(run.key, warning)
            self._load(run, settled, self._take_over(run, settled, actor), actor)
            run = self.graph.find_run(run_id)
        if not (run and run.is_active and run.fingerprint == fingerprint):
            raise Conflict(self._refusal(run_id, run, settled))

    def definitions(self, run: RunRecord) -> Iterator[Row]:
        for start in range(0, run.loaded, TASKS_A_READ):
            bounds = {"from": start, "until": start + TASKS_A_READ}
            yield from self.graph.read("definitions", run=run.key, **bounds)

    def _refusal(self, run_id: str, run: RunRecord | None, settled: Settled) -> str:
        said = f"The run {run_id!r} exists with another plan or other parameters"
        if run and run.is_active:
            rows = self.memory.archive.read(
                run_id, lambda memory: list(islice(memory.plans.definitions(run), run.planned))
            )
            own = [stored_task(r["spec"]) for r in rows if not (r["parent"] or r["depth"])]
            found = list(differences(own, settled.tasks, run.params, settled.params))
            said += f": {some(found, 10)}" if found else ", though with the same tasks"
        return (
            f"{said}. A new id would do its work again, effects too. To go on with it as "
            f"it is, use `agenttrace wait`, or client.run({run_id!r}). To keep what still holds of "
            "it, give a new id and `from_run`, or:\n"
            f"  agenttrace run PLAN --from={run_id}"
        )

    def _procedures(self, settled: Settled, catalog: Catalog) -> list[str]:
        """Stores the plan's. Returns the keys of those that its run may use."""
        is_approved = settled.trust.operator
        if versions := versions_in(settled.plan, catalog):
            self.graph.write(
                "plan_procedures" if is_approved else "propose_procedures", versions=versions
            )
        return [version["key"] for version in versions if is_approved]

    def _take_over(self, run: RunRecord, settled: Settled, actor: str) -> Mapping[str, Legacy]:
        if not run.source:
            return {}
        try:
            source = self.memory.legacies.take_over(run.source, run.id, actor)
        except Refused:
            self.graph.write("abandon_runs", uid=run.uid, silence_ms=ABANDONED_AFTER_MS)
            raise
        ids = {task.id for task in settled.tasks}
        if left := self.memory.legacies.left_behind(source, ids):
            rest = f"{some(left, 10)} took effect in {source.id}, and this plan lacks that."
            self.graph.warn(run.key, "An undo will leave something out: ", rest)
        return self.memory.legacies.of(source, ids)

    def abandon_silent(self) -> None:
        """Gives up the runs that dead submitters left half loaded."""
        self.graph.write("abandon_runs", uid="", silence_ms=ABANDONED_AFTER_MS)

    def _create(self, settled: Settled, stored: Row, actor: str) -> None:
        plan, types = settled.plan, types_of(settled.plan.params)
        stored |= {"name": plan.name, "goal": plan.goal, "planned": len(plan.tasks)}
        stored |= {"fingerprint": settled.fingerprint, "trusted": settled.trust.shell}
        stored |= {"params": json.dumps(settled.params), "given": settled.given}
        stored["param_types"] = json.dumps(types) if types else None
        stored["undoes_on_failure"] = plan.on_failure == "undo" or None
        stored["defaults"] = plan.defaults.model_dump_json(exclude_unset=True)
        stored |= stored_budget(plan.budget) | {"limited": bool(plan.budget) or None}
        resources = [_resource(name, resource) for name, resource in plan.resources.items()]
        named = {"run": key_of(stored["id"]), "uid": new_id(), "actor": actor}
        [row] = self.graph.write("create_run", stored=stored, resources=resources, **named)
        for clash in row["clashes"]:
            raise Conflict(
                f"The resource {clash['name']!r} has {clash['terms']} in the "
                f"unfinished run {clash['run']}. Give it the same, or let that run end."
            )

    def _load(
        self, run: RunRecord, settled: Settled, legacies: Mapping[str, Legacy], actor: str
    ) -> None:
        def write(name: str, what: Change | Row) -> None:
            if isinstance(what, Change):
                self.graph.commit(name, what)
            else:
                self.graph.write(name, run=run.key, uid=run.uid, **what)
            if len(settled.tasks) > CHUNK_EDGES:  # else the coordinator's next turn is soon enough
                self.graph.keep_writes_quick()

        if len(settled.tasks) <= CHUNK_TASKS:
            for name, what in _writes(run, settled, legacies, actor):
                write(name, what)
            return
        # The next chunk is made while the database stores this one.
        with ThreadPoolExecutor(1) as writer:
            writing = None
            for name, what in _writes(run, settled, legacies, actor):
                if writing:
                    writing.result()
                writing = writer.submit(write, name, what)
            assert writing
            writing.result()


def _writes(
    run: RunRecord, settled: Settled, legacies: Mapping[str, Legacy], actor: str
) -> Iterator[tuple[str, Change | Row]]:
    """Those that a loading run still lacks."""
    plan, tasks = settled.plan, settled.tasks

    def at(loaded: int) -> Change:
        change = Change(Snapshot(run.model_copy(update={"loaded": loaded}), 0, {}), actor)
        change.run_was |= {"state": run.state, "loaded": loaded}
        return change

    lanes: set[str] = set()
    for offset in range(0, len(tasks), CHUNK_TASKS):
        chunk = Chunk(run, lanes)
        chunk.legacies, chunk.carried_tools = legacies, run.carried_tools
        for position, task in enumerate(tasks[offset : offset + CHUNK_TASKS], offset):
            chunk.add(task, position, "retries" in plan.tasks[position].model_fields_set)
        if offset >= run.loaded:
            (change := at(offset)).add(chunk.new_tasks)
            yield "add_tasks", change
    size, linked, key = len(tasks), 0, lru_cache(CHUNK_EDGES)(run.task_key)
    for edges in batched(
        ((task.id, need) for task in tasks for need in task.prerequisites), CHUNK_EDGES
    ):
        if linked >= run.linked:
            needs = Plain(
                (key(task), [key(need) for _, need in group])
                for task, group in groupby(edges, itemgetter(0))
            )
            yield "add_needs", {"size": size, "offset": linked, "edges": len(edges), "needs": needs}
        linked += len(edges)
    change = at(size)
    change.run_was["linked"], change.run_values["state"] = linked, RunState.RUNNING
    if plan.origin:
        change.parts["origin"] = {"origin": plan.origin.model_dump()}
    yield "activate_run", change


def _resource(name: str, resource: Resource) -> dict[str, Any]:
    row = {"key": key_of(name), "name": name, "capacity": resource.capacity, "rate": None}
    terms = [f"capacity {resource.capacity}"] if resource.capacity < MAX_CAPACITY else []
    if resource.rate:
        rate, seconds = parse_rate(resource.rate)
        row |= {"rate": rate, "period_ms": round(seconds * 1000)}
        terms.append(f"a rate of {rate} in {seconds:g}s")
    return row | {"terms": " and ".join(terms)}
