"""Tools that share an event loop."""

import asyncio
import os
import subprocess
import time

from agenttrace import AsyncContext, tool
from tests.step_tools import after_file, did


@tool(effect="idempotent")
async def neighbour(ctx: AsyncContext):
    print("I am", ctx.task)
    await ctx.step("before", lambda: did("before", ctx.task, os.getpid()))
    await ctx.step("wait", after_file, "go", effect="none")
    await ctx.step("after", did, "after", ctx.task)
    return os.getpid()


@tool(effect="idempotent")
async def nuisance(ctx: AsyncContext, how: str):
    await after_file("trouble")
    did("nuisance", os.getpid())
    if how == "blocks" and ctx.attempt == 1:
        time.sleep(600)
    if how == "crashes":
        os._exit(3)
    if how == "spawns":
        did("spawned", subprocess.Popen(["sleep", "600"]).pid)
        await asyncio.sleep(600)
    while how == "ignores":
        await asyncio.wait([asyncio.create_task(asyncio.sleep(0))])
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            continue


@tool(effect="idempotent", own_process=True)
async def hermit(ctx: AsyncContext):
    return await ctx.step("name", os.getenv, "AGENTTRACE_TASK", effect="none")
