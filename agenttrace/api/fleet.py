"""Routes about the fleet itself."""

from contextlib import suppress

from fastapi import APIRouter, Request

from agenttrace.api.access import Agent, Backend, Viewer
from agenttrace.deploy.control import Wish, ask
from agenttrace.graph.errors import Unavailable
from agenttrace.graph.fleet_views import FleetView, MemberView
from agenttrace.graph.plan.tools import ToolSpec
from agenttrace.graph.pools import pool_views
from agenttrace.graph.views import Identity

router = APIRouter(tags=["fleet"])
health = APIRouter(tags=["health"])


@router.get("/fleet")
def get_fleet(caller: Viewer) -> FleetView:
    members, loads = caller.members(), caller.memory.loads
    holds = loads.holds()
    fleet = FleetView(
        members=[MemberView(**dict(m) | {"tools": sorted(m.tools)}) for m in members],
        pools=pool_views(members, loads.backlogs(), holds),
        holds=[held.view(members) for held in holds],
        warnings=caller.backend.store.database.check_settings(),
        flower_url=caller.backend.flower_url(),
    )
    try:
        caller.backend.broker.ping()
    except Unavailable as error:
        fleet.broker_trouble = str(error)
    return fleet


@router.post("/fleet/wake", status_code=204)
def wake_fleet(caller: Agent) -> None:
    """Starts the workers of a local fleet that `agenttrace ui` opened. Else it does nothing."""
    with suppress(TimeoutError):
        ask(caller.backend.home, Wish(wake=True))


@router.get("/identity")
def get_identity(caller: Viewer) -> Identity:
    return Identity(
        tenant=caller.tenant,
        role=caller.role,
        shell=caller.shell,
        name=caller.name,
        workspaces=str(caller.workspaces),
    )


@router.get("/tools")
def list_tools(caller: Viewer) -> dict[str, ToolSpec]:
    return caller.backend.store.roster.catalog()


@health.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@health.get("/readyz")
def is_ready(request: Request) -> dict[str, str]:
    """Ready means that the database answers. Runs can be read and stored without the broker."""
    backend: Backend = request.app.state.backend
    try:
        backend.store.database.uptime_ms()
    except Unavailable:
        raise Unavailable("The database is unavailable.") from None  # anybody may ask: no address
    return {"status": "ok"}
