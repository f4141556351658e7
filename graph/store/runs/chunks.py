"""Turns settled tasks into the rows that store them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pydantic_core import to_json

from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.change import NewEvent, NewTasks, first_states, queue_of
from agenttrace.graph.machine.records import present
from agenttrace.graph.machine.snapshot import RunContext
from agenttrace.graph.machine.succession import Legacy
from agenttrace.graph.store.schedule.lanes import Route
from agenttrace.plan.models import Budget, Task
from agenttrace.plan.spec import is_checked, lease_seconds
from agenttrace.plan.steps import Step
from agenttrace.states import Effect, Role, TaskState
from agenttrace.text.keys import key_of
from agenttrace.tools.steps.journal import COST_UNITS

_AS_WRITTEN = ("effect", "priority", "optional", "approval")


class Chunk:
    """Some tasks to add in one write."""

    def __init__(
        self, run: RunContext, known_lanes: set[str], confined: bool | None = None
    ) -> None:
        """Tasks are `confined` if whoever adds them to a live run may not run commands."""
        self.confined = None if confined is False and run.trusted else confined
        self.secrets: set[str] = set()
        self.run = run
        self.family: dict[str, Any] = {}
        """For children: their `call` and their `ancestors`."""
        self.parent: str | None = None
        self.legacies: Mapping[str, Legacy] = {}
        """By the ids of the tasks that an earlier run had too."""
        self.carried_tools: Sequence[str] | None = None
        """Those that the run brings along, and that any worker can therefore run."""
        self.known_lanes = known_lanes
        self._values: list[tuple[str, dict[str, Any]]] = []
        self._events: list[NewEvent] = []
        self._needs: list[tuple[str, str]] = []
        self._kinds: dict[tuple[tuple[str, Any], ...], int] = {}
        self._lanes: dict[tuple[Any, ...], str] = {}
        self._rows: dict[str, list[Any]] = {"new": Plain(), "lanes": [], "uses": []}

    @property
    def new_tasks(self) -> NewTasks:
        kinds = [self._stored(dict(kind)) for kind in self._kinds]
        alike = {"kinds": kinds, "secrets": sorted(self.secrets)}
        ranked = {"ranked": any("priority" in kind for kind in kinds)}
        has_budget = any(kind.keys() & {"budget_cost", "budget_tokens"} for kind in kinds)
        flags = ranked | {"limited": has_budget or None}
        return NewTasks(self._events, self._needs, self._rows | alike | flags, self._values)

    def add(
        self,
        task: Task,
        position: int,
        own_retries: bool,
        depth: int = 0,
        is_last: bool = False,
        **values: Any,
    ) -> None:
        """The tasks of a repair have a `depth`, and one of them `is_last`."""
        key, checked, needs = self.run.task_key(task.id), is_checked(task), task.prerequisites
        legacy = self.legacies.get(task.id)
        if task.undo or task.condition or legacy or values:
            self._values.append((key, values := present(_rare_values(task, legacy) | values)))
        state, then = first_states(bool(needs), task.approval, "gated" in values)
        kind = {  # what is stored of it that many others have alike
            "lane": self._lane(task, depth),
            "state": state,
            "next": then,
            "lease_ms": round(lease_seconds(task) * 1000),
            "fresh_ms": round(task.fresh_for * 1000) if task.fresh_for else None,
            "agent": bool(task.agent) or None,
            "uses": len(task.uses) or None,
            "depth": depth or None,
            "ends_repair": is_last or None,
            "own_retries": own_retries or None,
            "checked": checked,
        } | {name: getattr(task, name) or None for name in _AS_WRITTEN}
        if task.budget or self.family:
            kind |= stored_budget(task.budget) | self.family | {"parent": self.parent}
        self.secrets.update(task.secrets)
        place = self._kinds.setdefault(tuple(kind.items()), len(self._kinds))
        spec = task.model_dump_json(exclude_unset=True)
        self._rows["new"].append((key, task.id, position, spec, len(needs), place))
        detail = _detail(task, position, checked, depth, self.parent, values.get("undoes"))
        self._events.append(NewEvent(task.id, "added", None, state, 0, detail=detail))
        if self.run.is_active:  # a loading run gets its edges once it has all its tasks
            self._needs += [(key, self.run.task_key(need)) for need in needs]
        if task.uses:
            self._rows["uses"] += [(key, key_of(name)) for name in task.uses]

    def _stored(self, kind: dict[str, Any]) -> dict[str, Any]:
        state, then = kind["state"], kind["next"]
        queue = partial(queue_of, self.run.uid, kind["lane"], lacks_resources=bool(kind["uses"]))
        kind |= {"asks": "start" if kind["approval"] else None, "confined": self.confined}
        kind |= {"queue": queue(state), "next_queue": then and queue(then)}
        return present(kind)

    def _lane(self, task: Task, depth: int) -> str:
        shares = not (task.uses or task.agent or depth)
        has_files = bool(task.inputs or task.outputs or task.protect)
        likeness = (
            *(task.pool, task.tool, task.reconcile and task.reconcile.tool, bool(task.agent)),
            *(shares, task.effect is Effect.EXTERNAL, has_files, bool(task.priority), task.lease),
            *(*task.uses, None),
            *[check.tool for check in task.verify],
            *(task.condition and task.condition.tool, task.only_waits),
        )
        if (key := self._lanes.get(likeness)) is None:
            has_files |= self.run.is_carried
            route = _route(task, shares, has_files, self.carried_tools or ()).model_dump_json()
            key = self._lanes[likeness] = key_of(self.run.uid, route)
            if key not in self.known_lanes:
                self.known_lanes.add(key)
                marks = {"uses": bool(task.uses), "agent": bool(task.agent)}
                self._rows["lanes"].append({"key": key, "route": route} | marks)
        return key


def _rare_values(task: Task, legacy: Legacy | None) -> dict[str, Any]:
    values: dict[str, Any] = {"undoable": bool(task.undo) or None}
    if task.condition or legacy:
        values |= {"gated": True, "review": "before_start", "bound_for": TaskState.READY}
    if legacy:
        values["legacy"] = legacy.model_dump_json(exclude_defaults=True)
        values |= {"acted": legacy.acted, "acted_with": legacy.acted_with} if task.undo else {}
    return values


def stored_budget(budget: Budget | None) -> dict[str, int | None]:
    cost, tokens = (budget.cost, budget.tokens) if budget else (None, None)
    units = None if cost is None else round(cost * COST_UNITS)
    return {"budget_cost": units, "budget_tokens": tokens}


def _detail(
    task: Task, position: int, checked: bool, depth: int, parent: str | None, undoes: str | None
) -> str:
    """What the event that adds the task says of it, in the names of `TaskView`."""
    detail = {
        "position": position,
        "needs": task.prerequisites,
        "effect": task.effect,
        "checked": checked,
    }
    more: dict[str, object] = {"title": task.title, "repair": depth > 0, "optional": task.optional}
    more |= {
        "by_agent": bool(task.agent),
        "parent": parent,
        "undoes": undoes,
        "needs_any": task.needs_any,
    }
    return to_json(detail | {name: value for name, value in more.items() if value}).decode()


def _route(task: Task, shares: bool, has_files: bool, carried: Sequence[str]) -> Route:
    steps: dict[Role, Sequence[Step]] = {
        Role.EXECUTOR: [task],
        Role.VERIFIER: [*task.verify, *filter(None, [task.condition])],
        Role.RECOVERY: [task.reconcile] if task.reconcile else [],
    }
    return Route(
        pool=task.pool,
        tools={
            role: sorted({step.tool for step in steps[role] if step.tool} - {*carried})
            for role in Role
        },
        uses=sorted(task.uses),
        agent=bool(task.agent),
        shares=shares,
        in_turn=task.effect is Effect.EXTERNAL,
        only_tools=not has_files and all(s.tool for s in (task, *steps[Role.VERIFIER])),
        ranked=bool(task.priority),
        lease=task.lease if shares else None,
    )
