"""Stores plans as runs: in chunks, so that no other run stalls, and unseen until the last."""

import json
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from agenttrace.graph.errors import Conflict
from agenttrace.graph.keys import digest_of, key_of, new_id
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.plan.models import Plan, Step, Task
from agenttrace.graph.plan.spec import is_checked, lease_seconds, settle_params, settle_task
from agenttrace.graph.plan.tools import Catalog
from agenttrace.graph.records import Route
from agenttrace.graph.states import Role

CHUNK_TASKS = 500
CHUNK_EDGES = 5000
ABANDONED_AFTER_MS = 60_000


class Plans:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def submit(
        self,
        plan: Plan,
        *,
        run_id: str,
        params: Mapping[str, str],
        workspace: str,
        catalog: Catalog,
        actor: str,
    ) -> None:
        """Store a valid plan. Sent again, it finishes or finds what the first call began."""
        values = settle_params(plan, params)
        settled = [settle_task(task, plan, values, catalog) for task in plan.tasks]
        fingerprint = digest_of([plan.as_written(), values])
        run = self.graph.find_run(run_id)
        if run and not run.is_active and run.fingerprint != fingerprint:
            self.graph.write("abandon_runs", uid=run.uid, silence_ms=ABANDONED_AFTER_MS)
        if not (run and run.is_active):
            run = self._create(plan, run_id, values, workspace, fingerprint, actor)
        if run and run.fingerprint == fingerprint and not run.is_active:
            self._load(run, plan, settled, actor)
            run = self.graph.find_run(run_id)
        if not (run and run.is_active and run.fingerprint == fingerprint):
            raise Conflict(
                f"The run {run_id!r} exists with another plan or other parameters. "
                "Choose another --id, or leave it out."
            )

    def discard_abandoned(self) -> None:
        """One small step of deleting what dead submitters left half loaded."""
        self.graph.write("abandon_runs", uid="", silence_ms=ABANDONED_AFTER_MS)
        self.graph.write("discard_tasks", limit=CHUNK_TASKS)
        self.graph.write("discard_runs")

    def _create(
        self,
        plan: Plan,
        run_id: str,
        params: dict[str, str],
        workspace: str,
        fingerprint: str,
        actor: str,
    ) -> RunRecord | None:
        [row] = self.graph.record(
            "create_run",
            run=key_of(run_id),
            actor=actor,
            uid=new_id(),
            id=run_id,
            name=plan.name,
            goal=plan.goal,
            workspace=workspace,
            params=json.dumps(params),
            fingerprint=fingerprint,
            resources=[
                {"key": key_of(name), "name": name, "capacity": resource.capacity}
                for name, resource in plan.resources.items()
            ],
        )
        for clash in row["clashes"]:
            raise Conflict(
                f"The resource {clash['name']!r} has capacity {clash['capacity']} in the "
                f"unfinished run {clash['run']}. Give it the same capacity, or let that run end."
            )
        return self.graph.find_run(run_id)

    def _load(self, run: RunRecord, plan: Plan, settled: Sequence[Task], actor: str) -> None:
        lanes: set[str] = set()
        offset = 0
        for positions in _chunks(settled):
            chunk = _Chunk(run, lanes)
            for position in positions:
                own_retries = "retries" in plan.tasks[position].model_fields_set
                chunk.add(settled[position], position, own_retries)
            if offset >= run.loaded:
                self.graph.record(
                    "add_tasks", run=run.key, actor=actor, uid=run.uid, offset=offset, **chunk.rows
                )
                self.graph.read("merge_labels")
            offset += len(positions)
        self.graph.record("activate_run", run=run.key, actor=actor, uid=run.uid, size=offset)


def _chunks(tasks: Sequence[Task]) -> Iterator[list[int]]:
    """The tasks' positions, prerequisites first."""
    positions = {task.id: position for position, task in enumerate(tasks)}
    chunk: list[int] = []
    edges = 0
    for task_id in TopologicalSorter({task.id: task.needs for task in tasks}).static_order():
        chunk.append(positions[task_id])
        edges += len(tasks[chunk[-1]].needs)
        if len(chunk) == CHUNK_TASKS or edges >= CHUNK_EDGES:
            yield chunk
            chunk, edges = [], 0
    if chunk:
        yield chunk


class _Chunk:
    def __init__(self, run: RunRecord, known_lanes: set[str]) -> None:
        self.run = run
        self.known_lanes = known_lanes
        self.rows: dict[str, list[Any]] = {"tasks": [], "lanes": [], "needs": [], "uses": []}

    def add(self, task: Task, position: int, own_retries: bool) -> None:
        key = self.run.task_key(task.id)
        checked = is_checked(task)
        detail = {
            "position": position,
            "needs": task.needs,
            "effect": task.effect,
            "checked": checked,
        }
        if task.title:
            detail["title"] = task.title
        self.rows["tasks"].append(
            {
                "key": key,
                "id": task.id,
                "position": position,
                "spec": task.model_dump_json(exclude_unset=True),
                "lane": self._lane(task),
                "effect": task.effect,
                "priority": task.priority,
                "lease_ms": round(lease_seconds(task) * 1000),
                "checked": checked,
                "own_retries": own_retries or None,
                "uses": len(task.uses) or None,
                "asks": "start" if task.approval else None,
                "unmet": len(task.needs),
                "detail": json.dumps(detail, separators=(",", ":")),
            }
        )
        self.rows["needs"] += [(key, self.run.task_key(need)) for need in task.needs]
        self.rows["uses"] += [(key, key_of(name)) for name in task.uses]

    def _lane(self, task: Task) -> str:
        route = route_of(task).model_dump_json()
        key = key_of(self.run.uid, route)
        if key not in self.known_lanes:
            self.known_lanes.add(key)
            self.rows["lanes"].append({"key": key, "route": route})
        return key


def route_of(task: Task) -> Route:
    steps: dict[Role, Sequence[Step]] = {
        Role.EXECUTOR: [task],
        Role.VERIFIER: task.verify,
        Role.RECOVERY: [task.reconcile] if task.reconcile else [],
    }
    tools = {role: sorted({step.tool for step in steps[role] if step.tool}) for role in Role}
    return Route(pool=task.pool, tools=tools, uses=sorted(task.uses))
