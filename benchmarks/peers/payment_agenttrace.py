"""The refund agent on the local fleet as it comes, which replaces a killed executor by itself.

probe: `pay` is external, and a probe asks the bank whether the order is paid.
plain: `pay` is external, and has no probe.
key:   `pay` is idempotent, and gives the bank its step's idempotency key.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import payment_trials
import psutil
from common import Lab
from payment_agent import find_receipt, refund_agent, variant
from payment_trials import PATIENCE_SECONDS, Engine

from agenttrace import AsyncContext, Client, Done, Run, tool
from agenttrace.adapters.pydantic_ai import Durability


def find_payment(order: str, amount: int) -> Done | str:
    return Done(receipt) if (receipt := find_receipt(order)) else "absent"


@tool(effect="idempotent")
async def refund(ctx: AsyncContext, order: str) -> str:
    durability = Durability(
        effects={"look_up": "none", "pay": "idempotent" if variant() == "key" else "external"},
        reconcile={"pay": find_payment} if variant() == "probe" else None,
    )
    return (await refund_agent(durability, lambda: ctx.idempotency_key).run(order)).output


def kill_executors(client: Client, payer: int) -> None:
    """With their guards and tools, so that none is left to report the death of another."""
    executors = [psutil.Process(one.pid) for one in client.ps().processes if one.role == "executor"]
    victims = executors + [child for one in executors for child in one.children(recursive=True)]
    if payer not in {victim.pid for victim in victims}:
        raise SystemExit("a payment came from outside this fleet's executors")
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                act(victim)


@contextmanager
def engine(lab: Lab) -> Iterator[Engine]:
    os.environ["AGENTTRACE_HOME"] = str(lab.dir / "fleet")
    client = Client(tools=[__file__])
    runs: dict[str, Run] = {}

    def start(order: str) -> None:
        runs[order] = client.start(refund, args={"order": order}, workspace=lab.dir)

    def outcome(order: str) -> str:
        status = runs[order].wait(PATIENCE_SECONDS)
        if status.state == "succeeded":
            return runs[order].result()
        return status.attention[0].state if status.attention else status.state

    try:
        client.up()
        yield Engine(start, lambda payer: kill_executors(client, payer), outcome)
        if violations := client.audit().violations:
            raise SystemExit(f"audit: {violations}")
    finally:
        client.down(timeout=0)


if __name__ == "__main__":
    payment_trials.main("AgentTrace", engine, ["probe", "plain", "key"])
