"""The refund agent on Temporal's dev server. A missed heartbeat tells it of the kill.

plain:  the default retry policy.
key:    `pay` gives the bank the run's id and the activity's as an idempotency key.
lookup: `pay` first asks the bank whether the order is paid.
once:   each activity has one attempt.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, partial

import common
import payment_trials
from common import HOST, Lab
from payment_agent import refund_agent, variant
from payment_trials import PATIENCE_SECONDS, Engine, replace_worker
from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "bench"


def idempotency_key() -> str:
    info = activity.info()
    return f"{info.workflow_run_id}-{info.activity_id}"


@cache
def agent() -> Agent[None, str]:
    config = workflow.ActivityConfig(
        start_to_close_timeout=timedelta(seconds=PATIENCE_SECONDS),
        heartbeat_timeout=timedelta(seconds=3),
    )
    if variant() == "once":
        config["retry_policy"] = RetryPolicy(maximum_attempts=1)
    return refund_agent(TemporalDurability(activity_config=config), idempotency_key)


@workflow.defn
class Refund:
    @workflow.run
    async def run(self, order: str) -> str:
        return (await agent().run(order)).output


async def connect() -> Client:
    return await Client.connect(os.environ["PEER_URL"], plugins=[PydanticAIPlugin()])


async def worker() -> None:
    async with Worker(
        await connect(),
        task_queue=QUEUE,
        workflows=[Refund],
        plugins=[AgentPlugin(agent())],
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        common.announce_ready()
        await asyncio.Event().wait()


@contextmanager
def engine(lab: Lab) -> Iterator[Engine]:
    port = lab.port()
    ports = [f"--port={port}", f"--http-port={lab.port()}", f"--metrics-port={lab.port()}"]
    files = ["--db-filename=temporal.db", "--disable-config-file", "--disable-config-env"]
    lab.spawn(["temporal", "server", "start-dev", "--headless", f"--ip={HOST}", *ports, *files])
    common.wait_for_port(port)
    os.environ["PEER_URL"] = f"{HOST}:{port}"
    lab.start_workers(__file__, 1)

    def start(order: str) -> None:
        loop.run(client.start_workflow(Refund.run, order, id=order, task_queue=QUEUE))

    def outcome(order: str) -> str:
        result = client.get_workflow_handle(order).result()
        try:
            return loop.run(asyncio.wait_for(result, PATIENCE_SECONDS))
        except WorkflowFailureError:
            return "failed"

    with asyncio.Runner() as loop:
        client = loop.run(connect())
        yield Engine(start, partial(replace_worker, lab, __file__), outcome)


if __name__ == "__main__":
    if sys.argv[1:] == ["worker"]:
        asyncio.run(worker())
    else:
        payment_trials.main("Temporal", engine, ["plain", "key", "lookup", "once"])
