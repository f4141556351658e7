"""What is due, which workers can take it, and when a time runs out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from agenttrace.model import Model
from agenttrace.plan.tools import ToolSpec
from agenttrace.states import Role
from agenttrace.text.keys import key_of


class Route(Model):
    """What the tasks of one lane need of a worker. Within a lane, any task can go to any."""

    pool: str
    tools: dict[Role, list[str]]
    uses: list[str]
    agent: bool = False
    """No executor takes them: outside agents claim them."""
    shares: bool = False
    """They use no resource and belong to no repair, so several may share a message."""
    in_turn: bool = False
    """They are external, so an executor claims each only as it begins it."""
    only_tools: bool = False
    """They run no command and declare no file, so they take as long as in any other run."""
    ranked: bool = False
    """They have priorities."""
    lease: float | None = None
    """The same for all, so that a batch's lease runs out for all at once."""

    def pace_key(self, role: Role, run: str) -> str | None:
        """Under which the graph keeps how long such work takes. None if it is never batched."""
        if not self.shares or role is Role.RECOVERY:
            return None
        work = [*self.tools[role], *["in turn"] * self.is_in_turn(role)]
        return key_of(role, self.pool, *work, "" if self.only_tools else run)

    def is_in_turn(self, role: Role) -> bool:
        return self.in_turn and role is Role.EXECUTOR


class Pace(NamedTuple):
    """How long one task of a kind took lately. None if nobody has seen one."""

    key: str
    seconds: float | None


class DueTask(NamedTuple):
    key: str
    id: str
    fence: int
    priority: int
    position: int = 0
    interruptions: int = 0
    alone: int = 0
    """It has failed before, or was in a batch that broke off."""


@dataclass
class DueLane:
    run: str
    run_id: str
    in_flight: int
    backlog: int
    """How many of the run's tasks are in the same state, in any lane."""
    updated: int
    role: Role
    takes_resources: bool
    """False for a later phase of an attempt, which holds them already."""
    queue: str
    route: Route
    tasks: list[DueTask]
    pace: Pace | None = None
    """Set if the tasks may share messages."""
    gives_way: bool = False
    quiet_ms: int = 0
    """Since the run's last event."""


class Alarm(Model):
    run: str
    task: str
    lease: str | None
    lease_ms: int
    in_ms: int


class Member(Model):
    """A worker or a coordinator."""

    name: str
    role: Role | Literal["coordinator"]
    host: str
    pid: int
    pool: str = ""
    slots: int = 0
    tools: dict[str, ToolSpec] = Field(default_factory=dict)
    shares: dict[str, str] = Field(default_factory=dict)
    trouble: str = ""
    """Why it takes no task for now."""
    troubles: dict[str, str] = Field(default_factory=dict)
    """For a coordinator: why it cannot serve some tenants."""

    @property
    def queue(self) -> str:
        """Workers with other tools get another queue, so no message reaches one that lacks its."""
        toolset = f".{key_of(*sorted(self.tools))[:8]}" if self.tools else ""
        return f"{self.role}.{self.pool}{toolset}"

    def serves(self, role: Role, route: Route) -> bool:
        if role is Role.EXECUTOR and route.agent:
            return False
        in_pool = self.role == role and self.pool == route.pool
        return in_pool and all(name in self.tools for name in route.tools[role])

    def shares_loop(self, role: Role, route: Route) -> bool:
        tools = route.tools[role] if role is Role.EXECUTOR and not route.in_turn else ()
        return any(self.tools[name].shares_loop for name in tools)
