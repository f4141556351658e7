"""What the API and the client say about the fleet."""

from typing import Literal

from pydantic import Field

from agenttrace.model import Model
from agenttrace.states import TaskState


class MemberView(Model):
    name: str
    role: str
    pool: str
    slots: int
    host: str
    tools: list[str]
    busy: int = 0
    """How many of its slots are at work."""
    silent_seconds: float = 0
    """Since its last heartbeat, which is due every 2 s."""


class PoolView(Model):
    role: str
    """A worker's role, or `agent` for the tasks that outside agents claim."""
    pool: str
    slots: int = 0
    busy: int = 0
    """How many of those are at work."""
    backlog: int = 0
    """How many tasks are due, and not claimed."""
    oldest_wait_seconds: float = 0
    stalled: str | None = None
    """Why its backlog does not move."""


class Hold(Model):
    """A task under a lease."""

    run: str
    task: str
    state: TaskState
    attempt: int
    holder: str | None
    """None for a verifier or a recovery worker that has gone silent."""
    by_agent: bool
    lease_seconds: float
    """What is left of it."""


class FleetView(Model):
    members: list[MemberView]
    warnings: list[str]
    """Settings of the database under which it could lose writes."""
    unshared: list[str]
    """The workers that do not see the API's workspaces or blobs."""
    faults: list[str] = Field(default_factory=list)
    """Stored records that cannot be read: the tenant's, or all for the fleet's own token."""
    broker_trouble: str | None = None
    pools: list[PoolView]
    holds: list[Hold]
    """Like the backlogs, only those of the caller's tenant."""
    flower_url: str | None = None


class ProcessView(Model):
    role: str
    pid: int
    pool: str | None
    slots: int | None
    draining: bool


class Finding(Model):
    """What `doctor` has seen of one thing."""

    name: str
    state: Literal["ok", "warning", "failed"]
    detail: str
    exit_code: int = 0


class LocalFleetView(Model):
    api_url: str | None
    flower_url: str | None = None
    flower_login: str | None = None
    """`USER:PASSWORD`."""
    processes: list[ProcessView]
