"""Routes that read a task's steps and live output, answer it, and set budgets."""

import asyncio
import json
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from agenttrace.api.access import Operator, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.following import MAX_WAIT_SECONDS
from agenttrace.api.requests import Body, Limit, Repeatable, Seq
from agenttrace.api.values import sealed_value
from agenttrace.graph.machine.records import Request
from agenttrace.plan.fields import FilledText, Text
from agenttrace.plan.models import MAX_BUDGET_COST, MAX_BUDGET_TOKENS
from agenttrace.states import ENDED, SETTLED
from agenttrace.tools.steps.entry import MAX_KEY_CHARACTERS
from agenttrace.views.recordings import Recording
from agenttrace.views.runs import Moved
from agenttrace.views.steps import BudgetView, StepPage, StreamPage

POLL_SECONDS = 0.02
ENDING_POLL_SECONDS = 0.2
ITEMS_A_PAGE = 1000

router = APIRouter(prefix="/runs/{run}", tags=["steps"], route_class=BringingBack)

Key = Annotated[FilledText, Field(max_length=10 * MAX_KEY_CHARACTERS)]


class Answer(Repeatable):
    key: Key
    value: Any
    question: Text | None = None
    """The `id` of the question that was read. If that one is not open, it is refused."""


class Limits(Body):
    cost: float | None
    tokens: int | None


class BudgetOrder(Body):
    task: Text | None = None
    """Without it, the budget is the run's."""
    cost: float | None = Field(default=None, ge=0, le=MAX_BUDGET_COST)
    tokens: int | None = Field(default=None, ge=0, le=MAX_BUDGET_TOKENS)
    """A limit that is left out stays as it is, and null lifts it."""
    seen: Limits | None = None
    """The limits that the operator saw. If they are others now, it is refused."""


@router.get("/tasks/{task}/steps")
def list_steps(
    caller: Viewer,
    run: str,
    task: str,
    key: str | None = None,
    after: Seq = 0,
    limit: Limit = 1000,
) -> StepPage:
    """In the order in which they first came up. With `key`, those of that key, with any result."""
    return caller.read(run, lambda memory: memory.steps.steps(run, task, key, after, limit))


@router.get("/tasks/{task}/recording")
def get_recording(caller: Operator, run: str, task: str) -> Recording:
    """All that the task's tool would be given on its next entry. `agenttrace debug` reads it."""
    return caller.read(run, lambda memory: memory.recordings.of(run, task))


@router.post("/tasks/{task}/answer")
def answer_task(caller: Operator, run: str, task: str, order: Answer) -> Moved:
    """An answer that does not fit the question's schema is refused."""
    record, by = caller.memory.graph.open_run(run), Request(order.request, caller.name)
    value = sealed_value(caller, record.secrets, order.value)
    moved = caller.memory.waiting.answer(
        record, task, order.key, order.value, value, by, order.question
    )
    caller.ring()
    return moved


@router.get("/budget")
def get_budget(caller: Viewer, run: str, task: str | None = None) -> BudgetView:
    """The limits and the usage of the run, or of a task with its children."""
    return caller.read(run, lambda memory: memory.budgets.show(run, task))


@router.post("/budget")
def set_budget(caller: Operator, run: str, order: BudgetOrder) -> BudgetView:
    if limits := order.model_dump(include={"cost", "tokens"}, exclude_unset=True):
        seen = dict(order.seen) if order.seen else None
        caller.memory.budgets.set(run, order.task, limits, caller.name, seen)
        caller.ring()
    return caller.memory.budgets.show(run, order.task)


@router.get("/tasks/{task}/stream")
async def get_stream(
    caller: Viewer,
    run: str,
    task: str,
    after: Annotated[str, Query(pattern=r"^[0-9]{1,15}-[0-9]{1,15}$")] = "0-0",
    timeout: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
) -> StreamPage:
    """What the task has emitted. It waits up to `timeout` seconds for some."""

    def look() -> tuple[str, bool]:
        found = caller.read(run, lambda memory: memory.graph.task(memory.graph.run(run), task))
        return found.key, found.state in SETTLED or found.run.state in ENDED

    until, looked = time.monotonic() + timeout, 0.0
    while True:
        if time.monotonic() - looked >= ENDING_POLL_SECONDS:  # first, so that no last item is lost
            looked, (key, has_ended) = time.monotonic(), await run_in_threadpool(look)
        read = caller.backend.broker.emitted
        found = await run_in_threadpool(read, caller.tenant, key, after, ITEMS_A_PAGE)
        if found or has_ended or time.monotonic() >= until or caller.backend.is_stopping:
            items, last = [json.loads(item) for _, item in found], found[-1][0] if found else after
            return StreamPage(items=items, next=last, ended=has_ended and not found)
        await asyncio.sleep(POLL_SECONDS)
