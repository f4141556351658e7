"""The Python tools of a chaos run."""

import os
import time

from agenttrace.deploy.chaos import ledger
from agenttrace.deploy.chaos.workload import AFTER_EFFECT_SECONDS, BEFORE_EFFECT_SECONDS
from agenttrace.tools.context import Context
from agenttrace.tools.registry import tool

STEPS = 4
TAP_SECONDS = 0.008


def _note(ctx: Context, what: str, number: int | None = None) -> None:
    entry = ledger.Entry(what, ctx.task, ctx.attempt, os.getpid() if number is None else number)
    ledger.append(ctx.workspace, entry)


@tool(effect="external")
def chaos_charge(ctx: Context) -> int:
    _note(ctx, "start")
    time.sleep(BEFORE_EFFECT_SECONDS)
    _note(ctx, "effect")
    time.sleep(AFTER_EFFECT_SECONDS)
    return ctx.attempt


@tool(effect="external")
def chaos_tap(ctx: Context) -> int:
    _note(ctx, "start")
    time.sleep(TAP_SECONDS)
    _note(ctx, "effect")
    time.sleep(TAP_SECONDS)
    return ctx.attempt


@tool(effect="none")
def chaos_was_charged(ctx: Context) -> str:
    entries = ledger.read(ctx.workspace)
    return "done" if any(entry[:2] == ("effect", ctx.task) for entry in entries) else "absent"


@tool(effect="idempotent")
def chaos_count(ctx: Context) -> int:
    _note(ctx, "start")
    _note(ctx, "resumed", first := ctx.checkpoint or 0)
    for step in range(first + 1, STEPS + 1):
        time.sleep(BEFORE_EFFECT_SECONDS)
        ctx.save(step)
        _note(ctx, "saved", step)
    return ctx.attempt


@tool(effect="idempotent")
def chaos_blink(ctx: Context, seconds: float) -> int:
    _note(ctx, "start")
    time.sleep(seconds)
    _note(ctx, "end")
    return ctx.attempt


@tool(effect="none")
def chaos_check(ctx: Context) -> None:
    _note(ctx, "checked")
