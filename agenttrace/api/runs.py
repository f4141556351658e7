"""Routes that start, read and steer runs."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field

from agenttrace.api.access import Agent, Caller, Operator, Viewer
from agenttrace.graph.audit import audit
from agenttrace.graph.errors import Refused, Unavailable
from agenttrace.graph.keys import new_id, new_run_id
from agenttrace.graph.model import Model
from agenttrace.graph.plan.document import Document
from agenttrace.graph.plan.fields import Id, Text
from agenttrace.graph.plan.validation import tools_named, validate_plan
from agenttrace.graph.states import ENDED, RunState
from agenttrace.graph.views import (
    AttentionPage,
    AuditReport,
    EventPage,
    Extended,
    RunPage,
    RunStatus,
)

MAX_PAGE = 5000
MAX_WAIT_SECONDS = 30
FIRST_POLL_SECONDS = 0.005
LAST_POLL_SECONDS = 0.1
SHARE_OF_WAIT = 0.03  # by which the answer may be late
KEEP_ALIVE_SECONDS = 10

router = APIRouter(tags=["runs"])

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Seq = Annotated[int, Query(ge=0, lt=2**53)]
RunCursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$")]


class Body(Model):
    model_config = ConfigDict(extra="forbid", defer_build=False, use_attribute_docstrings=True)


class Submission(Body):
    plan: dict[str, Any] | str
    """The plan as data, or the text of a YAML or JSON file."""
    id: Id | None = None
    """With an id, sending the same submission again attaches to the run that it started."""
    params: dict[str, Text] = Field(default_factory=dict)
    workspace: Text | None = None
    """An absolute path on the workers' machines. Else the plan's, else a new folder."""


def read_document(written: object) -> Document:
    return Document.from_text(written) if isinstance(written, str) else Document(written)


@router.post("/runs", status_code=201)
def start_run(caller: Agent, submission: Submission) -> RunStatus:
    document = read_document(submission.plan)
    catalog = caller.backend.store.roster.catalog() if tools_named(document) else {}
    plan = validate_plan(document, catalog)
    run_id = submission.id or new_run_id(plan.name)
    if not (workspace := submission.workspace or plan.workspace):
        # Not named after the id, which a pruned run may have had.
        earlier = caller.memory.graph.find_run(run_id)
        workspace = earlier.workspace if earlier else str(caller.workspaces / new_id())
    if Path(caller.check_folder(workspace)).parent == caller.workspaces:
        try:
            Path(workspace).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refused(f"The workspace cannot be made: {error}.") from None
    caller.memory.plans.submit(
        plan,
        run_id=run_id,
        params=submission.params,
        workspace=workspace,
        catalog=catalog,
        actor=caller.name,
        trust=caller.trust,
    )
    caller.ring()
    return caller.status(run_id)


class ExtensionOrder(Body):
    plan: dict[str, Any] | list[Any] | str
    """Tasks to add. One with only `id` and `needs` gives prerequisites to a task of the run."""


@router.post("/runs/{run}/extend")
def extend_run(caller: Agent, run: str, order: ExtensionOrder) -> Extended:
    """All or nothing. What the run has already is passed over, so it can be sent twice."""
    catalog = caller.backend.store.roster.catalog()
    document = read_document(order.plan)
    done = caller.memory.extensions.extend(run, document, catalog, caller.trust, caller.name)
    caller.ring()
    return done


@router.get("/runs")
def list_runs(
    caller: Viewer,
    state: RunState | None = None,
    search: Annotated[str, Query(max_length=200)] = "",
    after: RunCursor = None,
    limit: Limit = 50,
) -> RunPage:
    """`search` is looked for in the id, the name and the goal, in any case."""
    return caller.memory.history.runs(state, after, limit, search)


@router.get("/attention")
def list_attention(
    caller: Viewer, after: RunCursor = None, limit: Annotated[int, Query(ge=1, le=100)] = 20
) -> AttentionPage:
    """The runs with a `held` or `uncertain` task, each with the first few of those."""
    return caller.memory.history.asking_runs(after, limit)


@router.get("/runs/{run}")
def get_status(caller: Viewer, run: str, at: int | None = None) -> RunStatus:
    """With `at`, the run as it was at that event, rebuilt from its events alone."""
    return caller.status(run) if at is None else caller.memory.history.status_at(run, at)


@router.get("/runs/{run}/wait")
async def wait_for_run(
    caller: Viewer,
    run: str,
    timeout: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 10,
) -> RunStatus:
    """Answers as soon as the run is no longer `running`, or after `timeout` seconds."""
    began = time.monotonic()
    while (await run_in_threadpool(caller.memory.graph.run, run)).state == RunState.RUNNING:
        if (waited := time.monotonic() - began) >= timeout or caller.backend.is_stopping:
            break
        pause = min(FIRST_POLL_SECONDS + waited * SHARE_OF_WAIT, LAST_POLL_SECONDS)
        await asyncio.sleep(min(pause, timeout - waited))
    return await run_in_threadpool(caller.status, run)


@router.post("/runs/{run}/pause")
def pause_run(caller: Operator, run: str) -> RunStatus:
    """No further task starts. Attempts that are under way go on to their verdicts."""
    caller.memory.control.set_paused(run, True, caller.name)
    return caller.status(run)


@router.post("/runs/{run}/resume")
def resume_run(caller: Operator, run: str) -> RunStatus:
    caller.memory.control.set_paused(run, False, caller.name)
    caller.ring()
    return caller.status(run)


@router.post("/runs/{run}/cancel")
def cancel_run(caller: Operator, run: str) -> RunStatus:
    """The run is `cancelled` once its tools have stopped, and `cancelling` until then."""
    caller.memory.control.cancel(run, caller.name)
    caller.memory.agents.end_overdue(caller.name)
    caller.ring()
    return caller.status(run)


@router.get("/runs/{run}/history")
def get_history(caller: Viewer, run: str, after: Seq = 0, limit: Limit = 1000) -> EventPage:
    return caller.memory.history.events(run, after, limit)


@router.get("/runs/{run}/events", response_class=StreamingResponse)
def stream_events(
    caller: Viewer,
    run: str,
    after: Seq = 0,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**53)] = None,
) -> StreamingResponse:
    """Server-sent events. The stream ends when the run has ended and every event is sent."""
    caller.memory.graph.run(run)
    events = _stream(caller, run, after if last_event_id is None else last_event_id)
    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(events, headers=headers, media_type="text/event-stream")


async def _stream(caller: Caller, run: str, after: int) -> AsyncIterator[str]:
    last_sent = 0.0
    while not caller.backend.is_stopping:
        try:
            if await run_in_threadpool(caller.is_revoked):
                return
            record = await run_in_threadpool(caller.memory.graph.run, run)
            if record.seq > after:
                page = await run_in_threadpool(caller.memory.history.events, run, after, 1000)
                yield "".join(f"id: {e.seq}\ndata: {e.model_dump_json()}\n\n" for e in page.events)
                after = page.events[-1].seq
                continue
        except Unavailable:
            return  # the client reconnects, and says what it has
        if record.state in ENDED:
            return
        if time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
            last_sent = time.monotonic()
            yield ": still here\n\n"
        await asyncio.sleep(LAST_POLL_SECONDS)


@router.get("/audit")
def get_audit(caller: Viewer, run: str | None = None) -> AuditReport:
    """Checks one run, or all, against the invariants."""
    return audit(caller.memory, run)
