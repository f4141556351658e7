"""Tools for conditions, typed parameters and undoing."""

from typing import Any

from agenttrace import AsyncContext, Context, Done, tool
from tests.step_tools import did, die_once, ledger, until_file


@tool(effect="none")
def give(value: Any = None):
    return value


@tool(effect="none")
def is_large(ctx: Context):
    return ctx.result > 10


@tool(effect="none")
def give_params(ctx: Context):
    return {name: [type(value).__name__, value] for name, value in ctx.params.items()}


@tool(effect="none")
def give_address(ctx: Context):
    return ctx.signal_url("done")


def book(thing, then=""):
    if then == "raise":
        raise ValueError("sold out")
    did("book", thing)
    if then == "die":
        die_once(thing)
    if then == "hang":
        until_file("go")
    return f"ticket for {thing}"


def find_booking(thing, then=""):
    return Done(f"ticket for {thing}") if f"book {thing}" in ledger() else "absent"


@tool(effect="external")
def unbook(ctx: Context, thing: str, then: str = ""):
    did("unbook", thing, "with", ctx.result)


@tool(effect="idempotent")
def travel(ctx: Context, bookings: list[list[str]], probe: bool = True, end: str = "raise"):
    for booking in bookings:
        ctx.step("book", book, *booking, reconcile=find_booking if probe else None, undo=unbook)
    if end == "raise":
        raise ValueError("the trip is off")
    if end == "once":
        ctx.once("mail", lambda: did("mail"))
    if end == "step":
        ctx.step("publish", did, "publish", effect="idempotent")
    if end == "spend":
        ctx.spend(cost=2)


@tool(effect="idempotent")
async def travel_by_child(ctx: AsyncContext):
    await ctx.step("book", book, "train", undo=unbook)
    await ctx.call("stay", travel, {"bookings": [["hotel"]], "end": ""})
    await ctx.step("book", book, "boat", undo="unbook")


@tool(effect="idempotent")
def travel_badly(ctx: Context, how: str):
    undo = {"function": book, "arguments": give_address}.get(how, unbook)
    ctx.step("book", book, object() if how == "object" else "train", undo=undo)


@tool(effect="idempotent")
def send_child(ctx: Context):
    ctx.call("stay", travel, {"bookings": [["hotel"]], "end": ""})
