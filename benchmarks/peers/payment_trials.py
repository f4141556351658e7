"""Starts one agent after another, kills each once it has paid, and counts from the ledger."""

from __future__ import annotations

import argparse
import json
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import common
from common import Lab
from payment_agent import answer_with, receipt_for, recorded

PATIENCE_SECONDS = 90


@dataclass
class Engine:
    start: Callable[[str], None]
    crash: Callable[[int], None]
    """Kills the worker that this process belongs to, and sees that another takes its place."""
    outcome: Callable[[str], str]
    """Waits for an order's answer, or else names the state in which its agent has stopped."""


def replace_worker(lab: Lab, script: str, payer: int) -> None:
    del lab.workers[payer]  # a KeyError here means it is not a process we started
    os.killpg(payer, signal.SIGKILL)
    lab.start_workers(script, 1)


def run_trial(engine: Engine, order: str) -> dict[str, object]:
    engine.start(order)
    common.wait_for(lambda: recorded("payment", order), PATIENCE_SECONDS, every=0.1)
    payer = int(recorded("payment", order)[0][2])
    engine.crash(payer)
    outcome = engine.outcome(order)
    # If an engine gave up on `pay` before the kill, the killed process did more than this.
    before = [entry[0] for entry in common.entries() if entry[1:3] == [order, str(payer)]]
    if before != ["model", "model", "request", "payment"]:
        raise SystemExit(f"{order} was not killed just after its payment: {before}")
    return {
        "payments": len(recorded("payment", order)),
        "model_calls": len(recorded("model", order)),
        "outcome": "finished" if outcome == answer_with(receipt_for(order)) else outcome,
    }


def main(
    name: str, engine: Callable[[Lab], AbstractContextManager[Engine]], variants: Sequence[str]
) -> None:
    parser = argparse.ArgumentParser(description=f"Kill an agent on {name} just after it pays.")
    parser.add_argument("--variant", choices=variants, default=variants[0])
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    if args.trials < 1:
        parser.error("--trials must be positive")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up under `timeout` too
    with common.open_lab(args.variant, recovery=True) as lab, engine(lab) as running:
        trials = [run_trial(running, f"A-{number}") for number in range(args.trials)]
    print(json.dumps(trials))
