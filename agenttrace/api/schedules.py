"""Routes that keep schedules."""

from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from agenttrace.api.access import Agent, Operator, Viewer
from agenttrace.api.requests import Limit, read_document
from agenttrace.api.runs import Planned, provide, read_plan
from agenttrace.api.sent import cargo_for, carried_from
from agenttrace.errors import Refused
from agenttrace.graph.store.ticks.schedules import Content, view_of
from agenttrace.plan.fields import MAX_ID_LENGTH, Duration, Id, Text
from agenttrace.plan.outline import tools_named
from agenttrace.text.keys import new_id
from agenttrace.views.schedules import SchedulePage, ScheduleView

router = APIRouter(prefix="/schedules", tags=["schedules"])


class NewSchedule(Planned):
    id: Annotated[Id, Field(max_length=MAX_ID_LENGTH - 20)]
    """Each run's id starts with it. The same schedule again counts once."""
    cron: Text | None = Field(default=None, max_length=200)
    zone: Text | None = Field(default=None, max_length=100)
    """The time zone of `cron`. By default UTC."""
    every: Duration | None = None
    overlap: Literal["skip", "allow"] = "skip"
    """What becomes of a tick while the last run has not ended."""


@router.post("", status_code=201)
def add_schedule(caller: Agent, order: NewSchedule) -> ScheduleView:
    """Its runs have the rights of this request's token, until that is revoked."""
    if order.zone and order.cron is None:
        raise Refused("A time zone is for --cron. An interval is the same everywhere.")
    plan, catalog = read_plan(caller, order)
    tools = {name: catalog[name] for name in tools_named(read_document(order.plan))}
    cargo = cargo_for(caller, plan, order)
    if not (workspace := order.workspace or plan.workspace or "") and not cargo:
        earlier = caller.memory.schedules.find(order.id)
        earlier = None if earlier and earlier.cargo else earlier
        workspace = earlier.workspace if earlier else str(caller.workspaces / new_id())
    token = caller.token and caller.backend.store.tokens.find(caller.token)
    return caller.memory.schedules.add(
        order.id,
        Content(plan=plan, params=order.params, tools=tools),
        caller.trust,
        cron=order.cron,
        zone=order.zone or "UTC",
        every_ms=None if order.every is None else round(order.every * 1000),
        overlap=order.overlap,
        workspace=carried_from(workspace) if cargo else provide(caller, workspace),
        cargo=caller.memory.cargoes.store(cargo) if cargo else None,
        author=caller.name,
        token=token.id if token else caller.token and "revoked",
    )


@router.get("")
def list_schedules(caller: Viewer, after: str = "", limit: Limit = 200) -> SchedulePage:
    return caller.memory.schedules.page(after, limit)


@router.get("/{schedule}")
def get_schedule(caller: Viewer, schedule: str) -> ScheduleView:
    return view_of(caller.memory.schedules.get(schedule))


@router.post("/{schedule}/pause")
def pause_schedule(caller: Operator, schedule: str) -> ScheduleView:
    return caller.memory.schedules.set_paused(schedule, True)


@router.post("/{schedule}/resume")
def resume_schedule(caller: Operator, schedule: str) -> ScheduleView:
    """It goes on with its next tick."""
    return caller.memory.schedules.set_paused(schedule, False)


@router.post("/{schedule}/remove")
def remove_schedule(caller: Operator, schedule: str) -> ScheduleView:
    """Its runs stay."""
    return caller.memory.schedules.remove(schedule)
