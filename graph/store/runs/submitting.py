"""Stores plans as runs: in chunks, so that no other run stalls, and unseen until the last."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import batched, groupby
from operator import itemgetter
from typing import Any

from agenttrace.errors import Conflict
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.snapshot import Snapshot
from agenttrace.graph.store.commit.composing import EVENTS_A_NODE
from agenttrace.graph.store.runs.chunks import Chunk, stored_budget
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.fields import parse_rate
from agenttrace.plan.models import MAX_CAPACITY, Plan, Resource, Task
from agenttrace.plan.repairs import versions_in
from agenttrace.plan.scripts import require_startable
from agenttrace.plan.spec import settle_params, settle_task, warnings_of, with_test_lists
from agenttrace.plan.tools import Catalog
from agenttrace.plan.trust import OPERATOR, Trust
from agenttrace.states import RunState
from agenttrace.text.keys import digest_of, key_of, new_id

CHUNK_TASKS = EVENTS_A_NODE // 2
CHUNK_EDGES = 2000
ABANDONED_AFTER_MS = 60_000


class Plans(Subject):
    def submit(
        self,
        plan: Plan,
        *,
        run_id: str,
        params: Mapping[str, str],
        workspace: str,
        catalog: Catalog,
        actor: str,
        trust: Trust = OPERATOR,
    ) -> None:
        """Store a valid plan. Sent again, it finishes or finds what the first call began."""
        trust = trust.of_a_model() if plan.origin else trust
        values = settle_params(plan, params)
        fingerprint = digest_of([plan.as_written(), values])
        plan = with_test_lists(plan)
        settled = [trust.admit(settle_task(t, plan, values, catalog), catalog) for t in plan.tasks]
        require_startable(settled, values)
        run = self.graph.find_run(run_id)
        if run and not run.is_active and run.fingerprint != fingerprint:
            self.graph.write("abandon_runs", uid=run.uid, silence_ms=ABANDONED_AFTER_MS)
        if not (run and run.is_active):
            if versions := versions_in(plan, catalog):
                query = "plan_procedures" if trust.operator else "propose_procedures"
                self.graph.write(query, versions=versions)
            procedures = [version["key"] for version in versions if trust.operator]
            stored = {"id": run_id, "name": plan.name, "goal": plan.goal, "workspace": workspace}
            stored |= {"params": json.dumps(values), "fingerprint": fingerprint}
            self._create(plan, stored | {"procedures": procedures, "trusted": trust.shell}, actor)
            run = self.graph.find_run(run_id)
        if run and run.fingerprint == fingerprint and not run.is_active:
            for warning in warnings_of(plan, settled):
                self.graph.warn(run.key, warning)
            self._load(run, plan, settled, actor)
            run = self.graph.find_run(run_id)
        if not (run and run.is_active and run.fingerprint == fingerprint):
            raise Conflict(
                f"The run {run_id!r} exists with another plan or other parameters. "
                "Choose another --id, or leave it out."
            )

    def abandon_silent(self) -> None:
        """Gives up the runs that dead submitters left half loaded."""
        self.graph.write("abandon_runs", uid="", silence_ms=ABANDONED_AFTER_MS)

    def _create(self, plan: Plan, stored: Row, actor: str) -> None:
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

    def _load(self, run: RunRecord, plan: Plan, settled: Sequence[Task], actor: str) -> None:
        def write(name: str, what: Change | Row) -> None:
            if isinstance(what, Change):
                self.graph.commit(name, what)
            else:
                self.graph.write(name, run=run.key, uid=run.uid, **what)
            if len(settled) > CHUNK_EDGES:  # else the coordinator's next turn is soon enough
                self.graph.keep_writes_quick()

        if len(settled) <= CHUNK_TASKS:
            for name, what in _writes(run, plan, settled, actor):
                write(name, what)
            return
        # The next chunk is made while the database stores this one.
        with ThreadPoolExecutor(1) as writer:
            writing = None
            for name, what in _writes(run, plan, settled, actor):
                if writing:
                    writing.result()
                writing = writer.submit(write, name, what)
            assert writing
            writing.result()


def _writes(
    run: RunRecord, plan: Plan, tasks: Sequence[Task], actor: str
) -> Iterator[tuple[str, Change | Row]]:
    """Those that a loading run still lacks."""

    def at(loaded: int) -> Change:
        change = Change(Snapshot(run.model_copy(update={"loaded": loaded}), 0, {}), actor)
        change.run_was |= {"state": run.state, "loaded": loaded}
        return change

    lanes: set[str] = set()
    for offset in range(0, len(tasks), CHUNK_TASKS):
        chunk = Chunk(run, lanes)
        for position, task in enumerate(tasks[offset : offset + CHUNK_TASKS], offset):
            chunk.add(task, position, "retries" in plan.tasks[position].model_fields_set)
        if offset >= run.loaded:
            (change := at(offset)).add(chunk.new_tasks)
            yield "add_tasks", change
    size, linked, key = len(tasks), 0, lru_cache(CHUNK_EDGES)(run.task_key)
    for edges in batched(((task.id, need) for task in tasks for need in task.needs), CHUNK_EDGES):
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
