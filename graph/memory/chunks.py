"""Turns settled tasks into the rows that store them."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from agenttrace.graph.keys import key_of
from agenttrace.graph.memory.tenant import RunRecord
from agenttrace.graph.plan.models import Step, Task
from agenttrace.graph.plan.spec import is_checked, lease_seconds
from agenttrace.graph.records import present
from agenttrace.graph.routes import Route
from agenttrace.graph.states import Effect, Role, TaskState

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Kind(NamedTuple):
    """What is stored of a task that many others have alike."""

    lane: str
    effect: Effect | None
    priority: int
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
    state: TaskState | None


class Chunk:
    """The parameters of `parts/new_tasks`, or for a run that is loading of `add_tasks`."""

    def __init__(self, run: RunRecord, known_lanes: set[str], confined: bool | None = None) -> None:
        """Tasks are `confined` if whoever adds them to a live run may not run commands."""
        self.confined = None if confined is False and run.trusted else confined
        self.secrets: set[str] = set()
        self.run = run
        self.known_lanes = known_lanes
        self.states: Counter[TaskState | None] = Counter()
        self._is_live = run.is_active
        self._kinds: dict[Kind, int] = {}
        self._lanes: dict[tuple[Any, ...], str] = {}
        self._rows: dict[str, list[Any]] = {
            name: [] for name in ("tasks", "details", "lanes", "needs", "uses")
        }

    @property
    def rows(self) -> dict[str, Any]:
        return self._rows | {
            "kinds": list(map(self._stored, self._kinds)),
            "secrets": sorted(self.secrets),
            "ranked": any(kind.priority for kind in self._kinds),
        }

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
            priority=task.priority,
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
            # In a live run, that depends on what is verified already.
            state=None if self._is_live else _first_state(task),
        )
        self.states[kind.state] += 1
        self.secrets.update(task.secrets)
        place = self._kinds.setdefault(kind, len(self._kinds))
        spec = task.model_dump_json(exclude_unset=True)
        self._rows["tasks"].append((key, task.id, position, spec, len(task.needs), place))
        self._rows["details"].append(_detail(task, position, kind))
        if self._is_live:
            self._rows["needs"] += [(key, self.run.task_key(need)) for need in task.needs]
        if task.uses:
            self._rows["uses"] += [(key, key_of(name)) for name in task.uses]

    def _stored(self, kind: Kind) -> dict[str, Any]:
        queues = {TaskState.READY: f"{kind.lane}:ready", TaskState.HELD: f"{self.run.uid}:held"}
        asks, queue = "start" if kind.approval else None, kind.state and queues.get(kind.state)
        return present(kind._asdict() | {"asks": asks, "queue": queue})

    def _lane(self, task: Task, depth: int) -> str:
        shares = not (task.effect is Effect.EXTERNAL or task.uses or task.agent or depth)
        has_files = bool(task.inputs or task.outputs or task.protect)
        likeness = (
            *(task.pool, task.tool, task.reconcile and task.reconcile.tool, bool(task.agent)),
            *(shares, has_files, bool(task.priority), task.lease, *task.uses, None),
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


def _first_state(task: Task) -> TaskState:
    if task.needs:
        return TaskState.WAITING
    return TaskState.HELD if task.approval else TaskState.READY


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
        only_tools=not has_files and all(step.tool for step in (task, *task.verify)),
        ranked=bool(task.priority),
        lease=task.lease if shares else None,
    )
