"""Routes that explain a run, and that put its evidence in doubt."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from agenttrace.api.access import Caller, Operator, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import Repeatable
from agenttrace.api.sent import Sent, cargo_in
from agenttrace.api.tasks import LOG_BYTES_A_PIECE, Order, rule
from agenttrace.errors import Conflict, Forbidden, Refused
from agenttrace.graph.files.carried_drift import CarriedDrift
from agenttrace.graph.files.drift import Drift
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.records import Marking
from agenttrace.graph.memory.explaining import MAX_DECISIONS
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.fields import Id, Text
from agenttrace.views.explanations import Impact, Staleness, Why
from agenttrace.views.runs import Moved

router = APIRouter(tags=["evidence"], route_class=BringingBack)


class Refresh(Repeatable, Sent):
    dry_run: bool = False
    refresh: Id | None = None
    """Give the rounds of one refresh the same id, so that a task that never settles fails."""


class Invalidation(Order):
    reason: Text = Field(default="", max_length=400)


@router.post("/runs/{run}/refresh")
def refresh_run(caller: Operator, run: str, order: Refresh | None = None) -> Staleness:
    """One round: finds what went stale, and marks it. The workers then redo it."""
    order, memory = order or Refresh(), caller.memory
    record = memory.graph.open_run(run)
    if record.undo:
        raise Conflict(f"Run {run} is being undone, so nothing in it is executed again.")
    roots = _drift(caller, record, order).survey()
    if not order.dry_run:
        refresh = order.refresh or order.request
        memory.staleness.mark(
            Marking(id=order.request, run=run, roots=roots, refresh=refresh, actor=caller.name)
        )
        caller.ring()
    memory.graph.require_stayed(record)
    downstream: list[str] = []
    if roots:
        graph = memory.graph.dependencies(record)
        found = graph.downstream(roots) - roots.keys()
        downstream = [task for task in graph.states if task in found]
    return Staleness(
        **dict(caller.status(run)), stale=list(roots), reasons=roots, downstream=downstream
    )


def _drift(caller: Caller, run: RunRecord, order: Refresh) -> Drift:
    """A carried run first takes the files that it is sent."""
    memory, settings = caller.memory, caller.backend.store.settings
    if not run.is_carried:
        if order.is_given:
            raise Refused(f"Run {run.id} works in a shared folder, so it is sent no files.")
        return Drift(memory, run.id, settings)
    cargo = cargo_in(caller, order, earlier := memory.cargoes.of(run))
    if cargo != earlier:
        if (run.trusted or earlier.tools) and not caller.shell:
            raise Forbidden(
                f"Run {run.id} may execute its files, so only a token with a shell can change them."
            )
        memory.cargoes.require_fit(run, cargo)
    if order.is_given and not order.dry_run:
        memory.cargoes.replace(run, cargo)
    return CarriedDrift(memory, run.id, settings, cargo)


@router.post("/runs/{run}/tasks/{task}/invalidate")
def invalidate_task(
    caller: Operator, run: str, task: str, order: Invalidation | None = None
) -> Moved:
    order = order or Invalidation()
    return rule(caller, run, task, partial(commands.invalidate, reason=order.reason), order)


@router.get("/runs/{run}/tasks/{task}/why")
def get_why(
    caller: Viewer,
    run: str,
    task: str,
    decisions: Annotated[int, Query(ge=1, le=100_000)] = MAX_DECISIONS,
) -> Why:
    """`decisions` is how many of the latest to give."""
    return caller.read(run, lambda memory: memory.explaining.why(run, task, decisions))


@router.get("/runs/{run}/tasks/{task}/impact")
def get_impact(caller: Viewer, run: str, task: str) -> Impact:
    return caller.read(run, lambda memory: memory.explaining.impact(run, task))


@router.get("/runs/{run}/tasks/{task}/artifact", response_class=StreamingResponse)
def get_artifact(
    caller: Viewer, run: str, task: str, path: str, attempt: int | None = None
) -> StreamingResponse:
    """An output as it was verified."""
    file = caller.read(run, lambda memory: memory.outputs.artifact(run, task, path, attempt))

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(LOG_BYTES_A_PIECE), b"")

    headers = {"Content-Disposition": "attachment"}
    return StreamingResponse(pieces(), headers=headers, media_type="application/octet-stream")
