"""Turns settled tasks into the rows that store them."""

import json
from collections.abc import Sequence
from typing import Any

from agenttrace.graph.keys import key_of
from agenttrace.graph.memory.tenant import RunRecord
from agenttrace.graph.plan.models import Step, Task
from agenttrace.graph.plan.spec import is_checked, lease_seconds
from agenttrace.graph.records import Route
from agenttrace.graph.states import Role


class Chunk:
    """The parameters of `parts/new_tasks`."""

    def __init__(self, run: RunRecord, known_lanes: set[str]) -> None:
        self.run = run
        self.known_lanes = known_lanes
        self.rows: dict[str, list[Any]] = {"tasks": [], "lanes": [], "needs": [], "uses": []}

    def add(self, task: Task, position: int, own_retries: bool, depth: int = 0) -> None:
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
        flags = {"repair": depth, "optional": task.optional, "agent": task.agent}
        detail |= {name: True for name, value in flags.items() if value}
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
                "fresh_ms": task.fresh_for and round(task.fresh_for * 1000),
                "depth": depth or None,
                "agent": bool(task.agent) or None,
                "optional": task.optional or None,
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
            self.rows["lanes"].append(
                {"key": key, "route": route, "uses": bool(task.uses), "agent": bool(task.agent)}
            )
        return key


def route_of(task: Task) -> Route:
    steps: dict[Role, Sequence[Step]] = {
        Role.EXECUTOR: [task],
        Role.VERIFIER: task.verify,
        Role.RECOVERY: [task.reconcile] if task.reconcile else [],
    }
    tools = {role: sorted({step.tool for step in steps[role] if step.tool}) for role in Role}
    return Route(pool=task.pool, tools=tools, uses=sorted(task.uses), agent=bool(task.agent))
