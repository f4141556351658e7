"""The agents of a chaos run: loops of a model call and an effect, with waits and children."""

import asyncio
import os
import time

from agenttrace.deploy.chaos import ledger
from agenttrace.deploy.chaos.workload import (
    AFTER_EFFECT_SECONDS,
    BEFORE_EFFECT_SECONDS,
    TURNS,
    step_name,
)
from agenttrace.tools.async_context import AsyncContext
from agenttrace.tools.context import Context
from agenttrace.tools.registry import tool
from agenttrace.tools.steps.running import Done

NAP_SECONDS = 1.2  # just too long to stay in its process
CHILDREN = 2


def _note(ctx: Context | AsyncContext, what: str, step: str = "") -> None:
    name = step_name(ctx.task, step) if step else ctx.task
    ledger.append(ctx.workspace, ledger.Entry(what, name, ctx.attempt, os.getpid()))


def _think(ctx: Context | AsyncContext, step: str) -> str:
    time.sleep(BEFORE_EFFECT_SECONDS)
    _note(ctx, "thought", step)
    ctx.spend(cost=0.01, input_tokens=10, output_tokens=1)
    return step


def _act(ctx: Context | AsyncContext, step: str) -> None:
    time.sleep(BEFORE_EFFECT_SECONDS)
    _note(ctx, "effect", step)
    time.sleep(AFTER_EFFECT_SECONDS)


def _has_acted(ctx: Context | AsyncContext, step: str) -> Done | str:
    wanted = "effect", step_name(ctx.task, step)
    return Done() if any(entry[:2] == wanted for entry in ledger.read(ctx.workspace)) else "absent"


@tool(effect="idempotent")
def chaos_agent(ctx: Context, probed: bool = True, waits: bool = False, calls: bool = False) -> int:
    _note(ctx, "start")
    for step in TURNS:
        plan = ctx.step(f"think-{step}", _think, ctx, step, effect="none")
        _note(ctx, "recorded", step)
        ctx.step(step, _act, ctx, plan, reconcile=_has_acted if probed else None)
        if waits and step == TURNS[0]:
            _require(ctx.ask("agree", "Go on?", schema=str), ctx.task)
            _require(ctx.wait_for(ctx.task), ctx.task)
        if calls and step == TURNS[0]:
            ctx.map("part", chaos_shared_agent, [{}] * CHILDREN)
    _note(ctx, "end")
    return ctx.attempt


@tool(effect="idempotent")
async def chaos_shared_agent(ctx: AsyncContext, waits: bool = False) -> int:
    async def turn(step: str) -> None:
        plan = await ctx.step(f"think-{step}", _think, ctx, step, effect="none")
        _note(ctx, "recorded", step)
        await ctx.step(step, _act, ctx, plan, reconcile=_has_acted)

    async def wait() -> None:
        if waits:
            await ctx.sleep("nap", NAP_SECONDS)
            heard = await asyncio.gather(ctx.ask("agree", "Go on?"), ctx.wait_for(ctx.task))
            _require(list(heard), [ctx.task] * 2)

    _note(ctx, "start")
    await asyncio.gather(*map(turn, TURNS), wait())
    _note(ctx, "end")
    return ctx.attempt


def _require(got: object, sent: object) -> None:
    if got != sent:
        raise ValueError(f"it was sent {sent!r}, and got {got!r}")
