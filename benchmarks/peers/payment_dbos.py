"""The refund agent on DBOS and Postgres. A new worker recovers the killed one's workflows.

plain:  the tools are steps, which `DBOSDurability` leaves to its user.
key:    `pay` gives the bank the workflow's id and the step's as an idempotency key.
lookup: `pay` first asks the bank whether the order is paid.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import common
import payment_trials
from common import Lab
from dbos import DBOS, DBOSClient
from payment_agent import refund_agent
from payment_trials import PATIENCE_SECONDS, Engine, replace_worker
from peer_dbos import launch, start_postgres
from pydantic_ai.durable_exec.dbos import DBOSDurability


def worker() -> None:
    agent = refund_agent(
        DBOSDurability(), lambda: f"{DBOS.workflow_id}-{DBOS.step_id}", as_step=DBOS.step()
    )

    @DBOS.workflow(name="refund")
    async def refund(order: str) -> str:
        return (await agent.run(order)).output

    launch(["tasks"])
    common.announce_ready()
    signal.pause()


@contextmanager
def engine(lab: Lab) -> Iterator[Engine]:
    os.environ["PEER_URL"] = url = start_postgres(lab)
    lab.start_workers(__file__, 1)
    client = DBOSClient(system_database_url=url)

    def start(order: str) -> None:
        client.enqueue(
            {"queue_name": "tasks", "workflow_name": "refund", "workflow_id": order}, order
        )

    def outcome(order: str) -> str:
        status = client.retrieve_workflow(order).get_status
        common.wait_for(lambda: status().status not in ("ENQUEUED", "PENDING"), PATIENCE_SECONDS)
        return status().output if status().status == "SUCCESS" else "failed"

    try:
        yield Engine(start, partial(replace_worker, lab, __file__), outcome)
    finally:
        client.destroy()


if __name__ == "__main__":
    if sys.argv[1:] == ["worker"]:
        worker()
    else:
        payment_trials.main("DBOS", engine, ["plain", "key", "lookup"])
