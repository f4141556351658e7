"""Routes for signals: those that a token sends, and those that come to a run's own address."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from agenttrace.api.access import Agent, Backend, Caller
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import Body
from agenttrace.api.values import sealed_value
from agenttrace.errors import Refused, TooLarge
from agenttrace.graph.machine.records import Request
from agenttrace.graph.store.steps.addresses import ROUTE, Address, unknown_address
from agenttrace.graph.store.steps.waiting import MAX_MESSAGE_BYTES
from agenttrace.plan.fields import FilledText
from agenttrace.plan.waits import SignalName
from agenttrace.states import Access
from agenttrace.text.keys import new_id
from agenttrace.views.runs import RunStatus, SignalAddress

MAX_ID_CHARACTERS = 1000

router = APIRouter(prefix="/runs/{run}", tags=["steps"], route_class=BringingBack)
open_router = APIRouter(tags=["steps"])

SignalId = Annotated[str | None, Header(max_length=MAX_ID_CHARACTERS)]


class Named(Body):
    name: SignalName


class Signal(Named):
    value: Any = None
    id: FilledText = Field(default_factory=new_id, max_length=MAX_ID_CHARACTERS)
    """A signal of the same name and id counts once."""


@router.post("/signal")
def signal_run(caller: Agent, run: str, order: Signal) -> RunStatus:
    """One `wait_for` of that name gets it. Until then it is kept."""
    _send(caller, run, order.name, order.value, order.id)
    return caller.status(run)


@router.post("/signal-url")
def make_signal_url(caller: Agent, run: str, order: Named, request: HttpRequest) -> SignalAddress:
    """An address at which anybody can send this run that signal, and do nothing else."""
    path = caller.memory.addresses.path(caller.memory.graph.open_run(run).key, order.name)
    base = caller.backend.store.settings.public_url or str(request.base_url).rstrip("/")
    return SignalAddress(url=base + path)


@open_router.post(ROUTE + "{address}", status_code=204)
async def post_signal(
    address: str,
    request: HttpRequest,
    id: Annotated[str | None, Query(max_length=MAX_ID_CHARACTERS)] = None,
    idempotency_key: SignalId = None,
    webhook_id: SignalId = None,
) -> None:
    """It needs no token. The body is the signal's value: JSON, or else text."""
    backend: Backend = request.app.state.backend
    caller, run, name = await run_in_threadpool(_admit, backend, Address.read(address))
    backend.charge(address)
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > MAX_MESSAGE_BYTES:
            raise TooLarge(f"A signal may have {MAX_MESSAGE_BYTES >> 20} MB.")
    value = _value(body, "json" in request.headers.get("content-type", "").lower())
    given = id or idempotency_key or webhook_id or new_id()
    await run_in_threadpool(caller.memory.archive.bring_back, run)  # the body cannot be read twice
    await run_in_threadpool(_send, caller, run, name, value, given)


def _admit(backend: Backend, address: Address) -> tuple[Caller, str, str]:
    if address.tenant not in backend.store.tenants():  # a query would make its graph
        raise unknown_address()
    caller = Caller(backend, address.tenant, "its address", Access.VIEWER, shell=False, token="")
    return caller, *caller.memory.addresses.open(address)


def _value(body: bytes, is_json: bool) -> Any:
    """Unless it is declared as JSON, a word such as the hash `1234e56` stays text."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused("The body is no UTF-8 text.") from None
    try:
        value = json.loads(text or "null", parse_constant=int)  # which refuses NaN
    except (ValueError, RecursionError) as error:
        if is_json:
            raise Refused(f"The body is not JSON: {error}.") from None
        return text
    return (
        text if isinstance(value, float) and not is_json and repr(value) != text.strip() else value
    )


def _send(caller: Caller, run: str, name: str, value: Any, id: str) -> None:
    stored = sealed_value(caller, caller.memory.graph.run(run).secrets, value)
    caller.memory.waiting.signal(run, name, stored, Request(id, caller.name))
    caller.ring()
