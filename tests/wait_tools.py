"""Tools that wait, call children and spend."""

import asyncio
import os
import time
from datetime import date
from pathlib import Path

from pydantic import BaseModel, field_validator

from agenttrace import AsyncContext, Context, StepFailed, WaitTimeout, tool
from tests.step_tools import Receipt, after_file, did, until_file


@tool(effect="idempotent")
async def approvals(ctx: AsyncContext):
    async def call(name):
        if await ctx.ask(name, f"Call {name}?", schema=bool):
            return await ctx.step(f"call-{name}", did, name)
        return None

    return await asyncio.gather(*map(call, "abc"))


@tool(effect="idempotent")
async def ask_beside_work(ctx: AsyncContext):
    async def work():
        await ctx.step("slow", after_file, "go", effect="none")
        await asyncio.sleep(0.3)
        return await ctx.step("notify", did, "notify")

    return await asyncio.gather(ctx.ask("agree", "Go on?"), work())


class Even(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        assert number % 2 == 0, "it is odd"
        return number


@tool(effect="idempotent")
def ask_typed(ctx: Context):
    return ctx.ask("number", "Which?", schema=Even).number


@tool(effect="idempotent")
def listen(ctx: Context, count: int = 1, timeout: float | None = None, gate: str = ""):
    if gate:
        ctx.step("gate", until_file, gate, effect="none")
    heard = []
    for _ in range(count):
        try:
            heard.append(ctx.wait_for("news", timeout))
        except WaitTimeout:
            heard.append("timed out")
            timeout = None
            ctx.ask("go-on", "Go on?")
    return heard


@tool(effect="idempotent")
def ask_in_time(ctx: Context, timeout: float):
    try:
        return ctx.ask("agree", "Go on?", timeout=timeout)
    except WaitTimeout:
        return ctx.ask("late", "It timed out.")


@tool(effect="idempotent")
def nap(ctx: Context, seconds: float):
    began = ctx.step("began", time.time, effect="none")
    ctx.sleep("nap", seconds)
    return time.time() - began


@tool(effect="external")
def wait_in_effect(ctx: Context):
    ctx.sleep("nap", 5)


@tool(effect="idempotent")
def child(ctx: Context, number: int, gate: str = "", cost: float = 0) -> Receipt:
    did("child", number, os.getpid())
    if gate:
        until_file(gate)
    if number < 0 and not Path("mended").exists():
        raise ValueError("it is negative")
    ctx.step("think", ctx.spend, cost, effect="none")
    return Receipt(order=str(number), paid=date(2030, 1, 2))


@tool(effect="idempotent")
def parent(ctx: Context, numbers: list[int], catch: bool = False, each: dict | None = None):
    try:
        receipts = ctx.map("part", child, [{"number": n, **(each or {})} for n in numbers])
    except StepFailed as failure:
        if catch:
            return str(failure)
        raise
    last = ctx.call("last", child, {"number": 99}, verify={"result": {"type": "object"}})
    return [receipt.order for receipt in (*receipts, last)]


@tool(effect="idempotent")
def deep(ctx: Context):
    return ctx.call("d", deep)


@tool(effect="idempotent")
def spender(ctx: Context, turns: int):
    def think(number):
        did("think", number)
        ctx.spend(cost=0.1, input_tokens=30, output_tokens=5, model="tiny")

    for number in range(turns):
        ctx.step("think", think, number, effect="none")


@tool(effect="none")
def stored_child():
    return "x" * 5000


@tool(effect="idempotent")
def stored_agent(ctx: Context):
    """A backup has it suspended, so what it does before its question must stay as it is."""
    first = ctx.step("pay", lambda: ctx.spend(cost=1) or ctx.attempt)
    return [first, len(ctx.call("c", stored_child)), ctx.ask("go", "Go?"), ctx.wait_for("news")]


@tool(effect="idempotent")
async def talker(ctx: AsyncContext, words: list[str]):
    for word in words:
        await ctx.emit({"word": word})
    await after_file("go")
    await ctx.emit("bye")
