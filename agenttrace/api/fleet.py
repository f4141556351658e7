"""Routes about the fleet itself."""

from fastapi import APIRouter, Request

from agenttrace.api.access import Backend, Viewer
from agenttrace.graph.errors import Unavailable
from agenttrace.graph.plan.tools import ToolSpec
from agenttrace.graph.views import FleetView, Identity, MemberView

router = APIRouter(tags=["fleet"])
health = APIRouter(tags=["health"])


@router.get("/fleet")
def get_fleet(caller: Viewer) -> FleetView:
    members = [
        MemberView(name=m.name, role=m.role, pool=m.pool, slots=m.slots, tools=sorted(m.tools))
        for m in caller.members()
    ]
    fleet = FleetView(members=members, warnings=caller.backend.store.database.check_settings())
    try:
        caller.backend.broker.ping()
    except Unavailable as error:
        fleet.broker_trouble = str(error)
    return fleet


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
