"""Routes that stay open while a run goes on."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from agenttrace.api.access import Caller, Viewer
from agenttrace.api.requests import Seq
from agenttrace.errors import Unavailable
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.states import ENDED, SETTLED, RunState
from agenttrace.views.runs import EventPage, RunStatus

MAX_WAIT_SECONDS = 30
FIRST_POLL_SECONDS = 0.005
LAST_POLL_SECONDS = 0.1
SHARE_OF_WAIT = 0.03  # by which the answer may be late
LEAST_SECONDS_A_TASK = 0.00005
KEEP_ALIVE_SECONDS = 10

router = APIRouter(tags=["runs"])


@router.get("/runs/{run}/wait")
async def wait_for_run(
    caller: Viewer,
    run: str,
    timeout: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 10,
    after: Annotated[int | None, Query(ge=0, lt=2**53)] = None,
) -> RunStatus:
    """Answers as soon as the run is no longer `running`, or after `timeout` seconds.

    With `after`, it answers as soon as the run has a later event, or has ended.
    """
    began = time.monotonic()
    first = now = await run_in_threadpool(caller.memory.graph.listed_run, run)
    while (
        now.state == RunState.RUNNING
        if after is None
        else now.seq <= after and now.state not in ENDED
    ):
        if (waited := time.monotonic() - began) >= timeout or caller.backend.is_stopping:
            break
        await asyncio.sleep(min(pause(waited, _left(first), _left(now)), timeout - waited))
        now = await run_in_threadpool(caller.memory.graph.listed_run, run)
    return await run_in_threadpool(caller.status, run)


def pause(waited: float, left_then: int, left: int) -> float:
    """Short at first, and again when at the run's pace so far its end is near."""
    if left >= left_then:
        fitting = FIRST_POLL_SECONDS + waited * SHARE_OF_WAIT
    else:
        fitting = min(waited * left / (left_then - left) / 3, waited / 10)
    return min(max(fitting, FIRST_POLL_SECONDS, left * LEAST_SECONDS_A_TASK), LAST_POLL_SECONDS)


def _left(run: RunRecord) -> int:
    return sum(count for state, count in run.count_by_state.items() if state not in SETTLED)


@router.get("/runs/{run}/events", response_class=StreamingResponse)
def stream_events(
    caller: Viewer,
    run: str,
    after: Seq = 0,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**53)] = None,
) -> StreamingResponse:
    """Server-sent events. The stream ends when the run has ended and every event is sent."""
    caller.memory.graph.listed_run(run)
    events = _stream(caller, run, after if last_event_id is None else last_event_id)
    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(events, headers=headers, media_type="text/event-stream")


def _events(caller: Caller, run: str, after: int) -> EventPage:
    return caller.read(run, lambda memory: memory.history.events(run, after, 1000))


async def _stream(caller: Caller, run: str, after: int) -> AsyncIterator[str]:
    last_sent = 0.0
    while not caller.backend.is_stopping:
        try:
            if await run_in_threadpool(caller.is_revoked):
                return
            record = await run_in_threadpool(caller.memory.graph.listed_run, run)
            if record.seq > after:
                page = await run_in_threadpool(_events, caller, run, after)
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
