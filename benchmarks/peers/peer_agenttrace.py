"""AgentTrace: the local fleet as it comes, one tool call per step, the check in the verifier pool.

defaults: the tasks are `idempotent`.
external: the tasks are `external`, so each is marked as begun by a synced write of its own.
runs:     for `agents`, each is a run of its own, and not a task of one plan. Threads start them.

In `steps` all steps are safe, or with `external` all external. In `agents` every other one is.

The clock covers all of `Client.start`, from checking the plan to storing it, and `wait`.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import common
from common import Job, Lab, Runner

from agenttrace import AsyncContext, Client, Context, Run, tool

STARTING_THREADS = 16


@tool(effect="idempotent")
def execute(ctx: Context) -> None:
    common.work("execute", ctx.task)


@tool(effect="none")
def check(ctx: Context) -> None:
    common.work("check", ctx.task)


@tool(effect="none")
def sleep(seconds: float) -> None:
    time.sleep(seconds)


@tool(effect="idempotent")
def loop(ctx: Context, names: list[str], external: bool) -> None:
    for name in names:
        ctx.step(name, common.work, "execute", name, effect="external" if external else "none")


async def async_work(name: str) -> None:
    common.work("execute", name)


@tool(effect="idempotent")
async def agent(ctx: AsyncContext, names: list[str]) -> None:
    for number, name in enumerate(names):
        await ctx.step(name, async_work, name, effect="external" if number % 2 else "none")


@tool(effect="idempotent")
async def slow_agent(ctx: AsyncContext, seconds: float) -> None:
    async def ask_model() -> None:
        common.work("ask", ctx.task)
        await asyncio.sleep(seconds)
        common.work("answer", ctx.task)

    await ctx.step("model", ask_model, effect="none")


@tool(effect="idempotent")
def waiter(ctx: Context) -> None:
    ctx.wait_for(ctx.task, timeout="30d")


def plan_of(job: Job, external: bool = False) -> dict[str, object]:
    if job.shape == "steps":
        args = {"names": job.loops()[0], "external": external}
        return {"tasks": [{"id": "main", "tool": "loop", "args": args}]}
    if job.shape == "agents":
        loops = enumerate(job.loops())
        return {"tasks": [{"id": f"a{n}", "tool": "agent", "args": {"names": x}} for n, x in loops]}
    fields: dict[str, object] = {"tool": "execute"}
    if job.verified:
        fields["verify"] = [{"tool": "check"}]
    if external:
        fields["effect"] = "external"
    return {"tasks": [{"id": name, "needs": deps, **fields} for name, deps in job.graph().items()]}


@contextmanager
def fleet(lab: Lab, **sizes: int) -> Iterator[Client]:
    os.environ["AGENTTRACE_HOME"] = str(lab.dir / "fleet")
    client = Client(tools=[__file__])
    try:
        client.up(**sizes)
        yield client
    finally:
        client.down(timeout=0)


def run_to_end(client: Client, lab: Lab, plan: dict[str, object]) -> None:
    if (status := client.start(plan, workspace=lab.dir).wait()).state != "succeeded":
        raise SystemExit(f"the run is {status.state}: {status.attention}")


@contextmanager
def peer(lab: Lab) -> Iterator[Runner]:
    if lab.recovery:
        raise SystemExit("benchmarks/takeover.py measures that")
    with fleet(lab) as client:

        def start_agent(names: list[str]) -> Run:
            return client.start(agent, args={"names": names}, workspace=lab.dir)

        def run(job: Job) -> None:
            if lab.variant != "runs":
                return run_to_end(client, lab, plan_of(job, lab.variant == "external"))
            with ThreadPoolExecutor(STARTING_THREADS) as pool:
                runs = list(pool.map(start_agent, job.loops()))
                states = {status.state for status in pool.map(Run.wait, runs)}
            if states != {"succeeded"}:
                raise SystemExit("a run did not succeed")
            return None

        yield run
        if violations := client.audit().violations:
            raise SystemExit(f"audit: {violations}")


if __name__ == "__main__":
    common.main("agenttrace", peer, ["defaults", "external", "runs"])
