"""Routes about the fleet itself."""

import time
from contextlib import suppress

from fastapi import APIRouter

from agenttrace.api.access import Agent, Viewer
from agenttrace.deploy.local.control import Wish, ask
from agenttrace.errors import Refused, Unavailable
from agenttrace.graph.store.schedule.pools import busy_slots, pool_views, unshared
from agenttrace.plan.tools import ToolSpec
from agenttrace.text.keys import key_of
from agenttrace.views.fleet import FleetView, MemberView
from agenttrace.views.runs import Identity

WAKE_SECONDS = 20
WAKE_POLL_SECONDS = 0.1

router = APIRouter(tags=["fleet"])


@router.get("/fleet")
def get_fleet(caller: Viewer) -> FleetView:
    members, schedule = caller.members(), caller.memory.schedule
    holds, store = schedule.holds(), caller.backend.store
    # Another tenant's leases show that a pool is at work, and only that is taken from them.
    all_holds = store.gather(lambda memory: memory.schedule.holds())
    silences = store.roster.silences()
    fleet = FleetView(
        members=[
            MemberView(
                **dict(member) | {"tools": sorted(member.tools)},
                busy=min(member.slots, busy_slots(member, all_holds)),
                silent_seconds=silences.get(key_of(member.name), 0),
            )
            for member in members
        ],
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
    """Starts the workers of a local fleet that `agenttrace ui` opened. Else it does nothing.

    It answers once they are up, since a plan can name only the tools that they have.
    """
    until = time.monotonic() + WAKE_SECONDS
    with suppress(TimeoutError):
        while (answer := ask(caller.backend.home, Wish(wake=True))) and answer.starting:
            if answer.failure:
                raise Refused(answer.failure)
            if time.monotonic() > until:
                break
            time.sleep(WAKE_POLL_SECONDS)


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
