"""AgentTrace: the local fleet as it comes, one tool call per step, the check in the verifier pool.

defaults: the tasks are `idempotent`.
external: the tasks are `external`, so each is marked as begun by a synced write of its own.

The clock covers all of `Client.start`, from checking the plan to storing it, and `wait`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import common
from common import Job, Lab, Runner

from agenttrace import Client, Context, tool


@tool(effect="idempotent")
def execute(ctx: Context) -> None:
    common.work("execute", ctx.task)


@tool(effect="none")
def check(ctx: Context) -> None:
    common.work("check", ctx.task)


@tool(effect="none")
def sleep(seconds: float) -> None:
    time.sleep(seconds)


def plan_of(job: Job, external: bool = False) -> dict[str, object]:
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
        yield lambda job: run_to_end(client, lab, plan_of(job, lab.variant == "external"))
        if violations := client.audit().violations:
            raise SystemExit(f"audit: {violations}")


if __name__ == "__main__":
    common.main("agenttrace", peer, ["defaults", "external"])
