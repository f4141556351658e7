"""Turns settled tasks into the rows that store them."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from agenttrace.graph.database.connection import Plain
from agenttrace.graph.machine.change import NewEvent, NewTasks, first_states, queue_of
from agenttrace.graph.machine.records import present
from agenttrace.graph.store.schedule.lanes import Route
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.models import Step, Task
from agenttrace.plan.spec import is_checked, lease_seconds
from agenttrace.states import Effect, Role
from agenttrace.text.keys import key_of

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Kind(NamedTuple):
    """What is stored of a task that many others have alike."""

    lane: str
    effect: Effect | None
    priority: int | None
    lease_ms: int
    fresh_ms: int | None
    checked: bool
    depth: int | None
    ends_repair: bool | None
    agent: bool | None
    optional: bool | None
    confined: bool | None
    own_retries: bool | None
    uses: int | None
    approval: bool | None
    waits: bool


class Chunk:
    """Some tasks to add in one write."""

    def __init__(self, run: RunRecord, known_lanes: set[str], confined: bool | None = None) -> None:
        """Tasks are `confined` if whoever adds them to a live run may not run commands."""
        self.confined = None if confined is False and run.trusted else confined
        self.secrets: set[str] = set()
        self.run = run
        self.known_lanes = known_lanes
        self._events: list[NewEvent] = []
        self._needs: list[tuple[str, str]] = []
        self._kinds: dict[Kind, int] = {}
        self._lanes: dict[tuple[Any, ...], str] = {}
        self._rows: dict[str, list[Any]] = {"new": Plain(), "lanes": [], "uses": []}

    @property
    def new_tasks(self) -> NewTasks:
        alike = {
            "kinds": list(map(self._stored, self._kinds)),
            "secrets": sorted(self.secrets),
            "ranked": any(kind.priority for kind in self._kinds),
        }
        return NewTasks(self._events, self._needs, self._rows | alike)

    def add(
        self,
        task: Task,
        position: int,
        own_retries: bool,
        depth: int = 0,
        ends_repair: bool = False,
    ) -> None:
        key = self.run.task_key(task.id)
        kind = Kind(
            lane=self._lane(task, depth),
            effect=task.effect,
            priority=task.priority or None,
            lease_ms=round(lease_seconds(task) * 1000),
            fresh_ms=round(task.fresh_for * 1000) if task.fresh_for else None,
            checked=is_checked(task),
            depth=depth or None,
            ends_repair=ends_repair or None,
            agent=bool(task.agent) or None,
            optional=task.optional or None,
            confined=self.confined,
            own_retries=own_retries or None,
            uses=len(task.uses) or None,
            approval=task.approval or None,
            waits=bool(task.needs),
        )
        self.secrets.update(task.secrets)
        place = self._kinds.setdefault(kind, len(self._kinds))
        spec = task.model_dump_json(exclude_unset=True)
        self._rows["new"].append((key, task.id, position, spec, len(task.needs), place))
        state, detail = first_states(kind.waits, task.approval)[0], _detail(task, position, kind)
        self._events.append(NewEvent(task.id, "added", None, state, 0, detail=detail))
        if self.run.is_active:  # a loading run gets its edges once it has all its tasks
            self._needs += [(key, self.run.task_key(need)) for need in task.needs]
        if task.uses:
            self._rows["uses"] += [(key, key_of(name)) for name in task.uses]

    def _stored(self, kind: Kind) -> dict[str, Any]:
        state, then = first_states(kind.waits, bool(kind.approval))
        place = {
            "asks": "start" if kind.approval else None,
            "state": state,
            "queue": queue_of(self.run.uid, kind.lane, state),
            "next": then,
            "next_queue": then and queue_of(self.run.uid, kind.lane, then),
        }
        return present(kind._asdict() | place)

    def _lane(self, task: Task, depth: int) -> str:
        shares = not (task.uses or task.agent or depth)
        has_files = bool(task.inputs or task.outputs or task.protect)
        likeness = (
            *(task.pool, task.tool, task.reconcile and task.reconcile.tool, bool(task.agent)),
            *(shares, task.effect is Effect.EXTERNAL, has_files, bool(task.priority), task.lease),
            *(*task.uses, None),
            *[check.tool for check in task.verify],
        )
        if (key := self._lanes.get(likeness)) is None:
            route = _route(task, shares, has_files).model_dump_json()
            key = self._lanes[likeness] = key_of(self.run.uid, route)
            if key not in self.known_lanes:
                self.known_lanes.add(key)
                self._rows["lanes"].append(
                    {"key": key, "route": route, "uses": bool(task.uses), "agent": bool(task.agent)}
                )
        return key


def _detail(task: Task, position: int, kind: Kind) -> str:
    """What the event that adds the task says of it, in the names of `TaskView`."""
    detail = {"position": position, "needs": task.needs, "effect": task.effect}
    detail["checked"] = kind.checked
    if task.title:
        detail["title"] = task.title
    marks = {"repair": kind.depth, "optional": kind.optional, "by_agent": kind.agent}
    return _compact(detail | {name: True for name, value in marks.items() if value})


def _route(task: Task, shares: bool, has_files: bool) -> Route:
    steps: dict[Role, Sequence[Step]] = {
        Role.EXECUTOR: [task],
        Role.VERIFIER: task.verify,
        Role.RECOVERY: [task.reconcile] if task.reconcile else [],
    }
    return Route(
        pool=task.pool,
        tools={role: sorted({step.tool for step in steps[role] if step.tool}) for role in Role},
        uses=sorted(task.uses),
        agent=bool(task.agent),
        shares=shares,
        in_turn=task.effect is Effect.EXTERNAL,
        only_tools=not has_files and all(step.tool for step in (task, *task.verify)),
        ranked=bool(task.priority),
        lease=task.lease if shares else None,
    )
