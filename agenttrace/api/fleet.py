"""Routes about the fleet itself."""

from contextlib import suppress

from fastapi import APIRouter

from agenttrace.api.access import Agent, Viewer
from agenttrace.deploy.local.control import Wish, ask
from agenttrace.errors import Unavailable
from agenttrace.graph.store.schedule.pools import pool_views, unshared
from agenttrace.plan.tools import ToolSpec
from agenttrace.views.fleet import FleetView, MemberView
from agenttrace.views.runs import Identity

router = APIRouter(tags=["fleet"])


@router.get("/fleet")
def get_fleet(caller: Viewer) -> FleetView:
    members, schedule = caller.members(), caller.memory.schedule
    holds, store = schedule.holds(), caller.backend.store
    # Another tenant's leases show that a pool is at work, and only that is taken from them.
    all_holds = store.gather(lambda memory: memory.schedule.holds())
    fleet = FleetView(
        members=[MemberView(**dict(m) | {"tools": sorted(m.tools)}) for m in members],
        pools=pool_views(members, schedule.backlogs(), all_holds),
        holds=[held.view(members) for held in holds],
        warnings=store.database.check_settings(),
        unshared=unshared(members, store.needed_shares()),
        faults=store.faults(caller.tenant if caller.token else None),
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
