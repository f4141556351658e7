"""Sums up how each pool is doing, from its workers, its backlog and its leases. No I/O."""

from collections.abc import Mapping, Sequence

from pydantic import Json

from agenttrace.graph.store.schedule.lanes import Member, Route
from agenttrace.model import Model
from agenttrace.states import CLAIMED_FROM, ROLE_FOR, Role, TaskState
from agenttrace.text.keys import is_lease_of
from agenttrace.views.fleet import Hold, PoolView

AGENTS = "agent"
STALLED_AFTER_MS = 60_000


class Backlog(Model):
    """The due tasks of one lane that are in one state."""

    state: TaskState
    route: Json[Route]
    tasks: int
    waited_ms: int
    quiet_ms: int
    """Since the last event of their run."""

    @property
    def role(self) -> Role:
        return ROLE_FOR[self.state]

    @property
    def is_for_agents(self) -> bool:
        return self.route.agent and self.state is CLAIMED_FROM[Role.EXECUTOR]


class Held(Model):
    run: str
    task: str
    state: TaskState
    attempt: int
    lease: str
    left_ms: int
    for_agent: bool
    agents: list[str]

    def view(self, members: Sequence[Member]) -> Hold:
        is_running = self.state is TaskState.RUNNING
        workers = [member.name for member in members if is_lease_of(member.name, self.lease)]
        return Hold(
            **dict(self),
            holder=next(iter(self.agents if is_running else workers), None),
            by_agent=self.for_agent and is_running,
            lease_seconds=self.left_ms / 1000,
        )


def busy_slots(member: Member, holds: Sequence[Held]) -> int:
    return len({held.lease for held in holds if is_lease_of(member.name, held.lease)})


def pool_views(
    members: Sequence[Member], backlogs: Sequence[Backlog], holds: Sequence[Held]
) -> list[PoolView]:
    pools: dict[tuple[str, str], PoolView] = {}

    def pool(role: str, name: str) -> PoolView:
        return pools.setdefault((role, name), PoolView(role=role, pool=name))

    at_work = set()
    for member in members:
        if member.slots:
            (view := pool(member.role, member.pool)).slots += member.slots
            if busy := busy_slots(member, holds):
                view.busy += busy
                at_work.add(member.name)
    for backlog in backlogs:
        view = pool(AGENTS if backlog.is_for_agents else backlog.role, backlog.route.pool)
        view.backlog += backlog.tasks
        view.oldest_wait_seconds = max(view.oldest_wait_seconds, backlog.waited_ms / 1000)
        view.stalled = view.stalled or _stall(backlog, members, at_work)
    order = [*Role, AGENTS]
    return sorted(pools.values(), key=lambda view: (view.pool, order.index(view.role)))


def _stall(backlog: Backlog, members: Sequence[Member], at_work: set[str]) -> str | None:
    if backlog.is_for_agents:
        return None
    able = {member.name for member in members if member.serves(backlog.role, backlog.route)}
    if not able:
        tools = backlog.route.tools[backlog.role]
        return "no worker is running" + (f" that has {', '.join(tools)}" if tools else "")
    if all(troubles := [member.trouble for member in members if member.name in able]):
        return troubles[0]
    if not any(member.role == "coordinator" for member in members):
        return "no coordinator is running"
    is_quiet = min(backlog.quiet_ms, backlog.waited_ms) > STALLED_AFTER_MS
    if is_quiet and not backlog.route.uses and able.isdisjoint(at_work):
        return "its workers are idle, and no message reaches them"
    return None


def unshared(members: Sequence[Member], ours: Mapping[str, str], us: str = "the API") -> list[str]:
    return [
        f"The worker {member.name} on {member.host} sees other {what} than {us}."
        for member in members
        for what, identity in member.shares.items()
        if identity != ours.get(what, identity)
    ]
