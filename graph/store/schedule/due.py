"""Which tasks are due, which are held, and which times have run out."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any

from agenttrace.graph.machine import leases
from agenttrace.graph.store.commit.composing import places
from agenttrace.graph.store.schedule.lanes import Alarm, DueLane, DueTask, Member, Route
from agenttrace.graph.store.schedule.pools import Backlog, Held
from agenttrace.graph.store.tenant import Subject
from agenttrace.model import Model
from agenttrace.states import CLAIMED_FROM, ROLE_FOR, Role, TaskState
from agenttrace.text.keys import key_of

ALL = 2**30
MAX_HOLDS = 2000


class Chore(Model):
    """A run whose loading, cancelling or discarding is unfinished."""

    run: str
    state: str
    silent_ms: int


class Schedule(Subject):
    def due(
        self, limit: int, roles: Collection[Role] = Role, skip: int = 0, runs: int = ALL
    ) -> tuple[list[DueLane], bool]:
        """Up to `limit` tasks from each lane of a page of runs, and whether more may follow."""
        phases = places(*(CLAIMED_FROM[role] for role in roles))
        rows = self.graph.read("due", phases=phases, limit=limit, skip=skip, runs=runs)
        is_full = len({(row["run"], row["state"]) for row in rows if not row["ranked"]}) == runs
        filled = [row for row in rows if row["tasks"]]
        return self.graph.readable(filled, lambda row: _lane(**row)), is_full

    def look_deeper(self, lane: DueLane, limit: int) -> None:
        query = "due_ranked" if lane.route.ranked else "due_first"
        [row] = self.graph.read(query, queue=lane.queue, limit=limit)
        lane.tasks = _due_tasks(row["tasks"])

    def paces(self, keys: Collection[str]) -> dict[str, float]:
        rows = self.graph.read("paces", keys=list(keys)) if keys else []
        return {row["key"]: row["microseconds"] / 1e6 for row in rows}

    def set_pace(self, key: str, seconds: float) -> None:
        self.graph.write("set_pace", key=key, microseconds=round(seconds * 1e6))

    def free_capacity(self, names: Collection[str]) -> dict[str, int]:
        rows = self.graph.read("free_capacity", keys=list(map(key_of, names))) if names else []
        return {row["name"]: row["free"] for row in rows}

    def alarms(self, horizon_ms: int, limit: int) -> list[Alarm]:
        rows = self.graph.read("alarms", horizon_ms=horizon_ms, limit=limit)
        return self.graph.readable(rows, Alarm.model_validate)

    def wake(self, run_key: str, tasks: Sequence[str], actor: str) -> None:
        self.graph.apply("wake", run_key, tasks, actor, leases.wake)

    def chores(self) -> list[Chore]:
        return self.graph.readable(self.graph.read("chores"), Chore.model_validate)

    def backlogs(self) -> list[Backlog]:
        rows = self.graph.read("backlogs", phases=places(*CLAIMED_FROM.values()))
        return self.graph.readable(rows, Backlog.model_validate)

    def holds(self) -> list[Held]:
        return self.graph.readable(self.graph.read("holds", limit=MAX_HOLDS), Held.model_validate)

    def is_busy(self, members: Sequence[Member]) -> bool:
        # A task passes between "due" and "leased" while we look, so look at one side twice.
        return self._has_alarms() or self._has_work_for(members) or self._has_alarms()

    def _has_alarms(self) -> bool:
        return bool(self.graph.read("any_alarm"))

    def _has_work_for(self, members: Sequence[Member]) -> bool:
        lanes, _ = self.due(limit=1)
        return any(member.serves(lane.role, lane.route) for lane in lanes for member in members)


def _lane(state: TaskState, route: str, tasks: str, ranked: bool, **rest: Any) -> DueLane:
    return DueLane(role=ROLE_FOR[state], route=_route(route), tasks=_due_tasks(tasks), **rest)


@lru_cache(1000)
def _route(stored: str) -> Route:
    return Route.model_validate_json(stored)


def _due_tasks(words: str) -> list[DueTask]:
    """The most urgent first."""
    if not words:
        return []
    keys, ids, *numbers = zip(*batched(words.split(), len(DueTask._fields)), strict=True)
    tasks = map(DueTask._make, zip(keys, ids, *(map(int, row) for row in numbers), strict=True))
    return sorted(tasks, key=lambda task: (-task.priority, task.position))
