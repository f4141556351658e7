"""What the coordinator asks of the graph: which tasks are due, and which times have run out."""

from collections.abc import Collection, Sequence

from agenttrace.graph.keys import key_of
from agenttrace.graph.memory.tenant import COUNTED_STATES, TenantGraph
from agenttrace.graph.model import Model
from agenttrace.graph.plan.fields import MAX_SECONDS
from agenttrace.graph.records import Alarm, DueLane, Member
from agenttrace.graph.states import CLAIMED_FROM, IN_FLIGHT

_ROLES = {state: role for role, state in CLAIMED_FROM.items()}
_PHASES = [COUNTED_STATES.index(state) for state in _ROLES]
_IN_FLIGHT = [COUNTED_STATES.index(state) for state in IN_FLIGHT]


class Chore(Model):
    """A run whose loading, cancelling or discarding is unfinished."""

    run: str
    state: str
    silent_ms: int


class Schedule:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def due(self, limit: int) -> list[DueLane]:
        """Up to `limit` tasks from each lane, the most urgent first."""
        rows = self.graph.read("due", states=COUNTED_STATES, phases=_PHASES, limit=limit)
        return [
            DueLane(
                **row,
                role=_ROLES[row["state"]],
                in_flight=sum(row["counts"][index] for index in _IN_FLIGHT),
            )
            for row in rows
        ]

    def free_capacity(self, names: Collection[str]) -> dict[str, int]:
        if not names:
            return {}
        rows = self.graph.read("free_capacity", keys=[key_of(name) for name in names])
        return {row["name"]: row["free"] for row in rows}

    def alarms(self, horizon_ms: int, limit: int) -> list[Alarm]:
        rows = self.graph.read("alarms", horizon_ms=horizon_ms, limit=limit)
        return [Alarm.model_validate(row) for row in rows]

    def wake(self, tasks: Sequence[str]) -> None:
        self.graph.write("wake", keys=list(tasks))

    def keep_writes_quick(self) -> None:
        self.graph.read("merge_labels")

    def chores(self) -> list[Chore]:
        return [Chore.model_validate(row) for row in self.graph.read("chores")]

    def is_busy(self, members: Sequence[Member]) -> bool:
        # A task passes between "due" and "leased" while we look, so look at one side twice.
        return self._has_alarms() or self._has_work_for(members) or self._has_alarms()

    def _has_alarms(self) -> bool:
        return bool(self.alarms(MAX_SECONDS * 1000, limit=1))

    def _has_work_for(self, members: Sequence[Member]) -> bool:
        lanes = self.due(limit=1)
        return any(member.serves(lane.role, lane.route) for lane in lanes for member in members)
