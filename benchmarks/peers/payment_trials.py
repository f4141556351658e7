"""Starts the trials side by side, kills them once all have paid, and counts from the ledger."""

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
    crash: Callable[[set[int]], None]
    """Kills the workers that these processes belong to, and sees that others take their place."""
    outcome: Callable[[str], str]
    """Waits for an order's answer, or else names the state in which its agent has stopped."""


def replace_worker(lab: Lab, script: str, payers: set[int]) -> None:
    for pid in payers:
        del lab.workers[pid]  # a KeyError here means it is not a process we started
        os.killpg(pid, signal.SIGKILL)
    lab.start_workers(script, 1)


def run_trials(engine: Engine, count: int) -> list[dict[str, object]]:
    orders = [f"A-{number}" for number in range(count)]
    for order in orders:
        engine.start(order)
    common.wait_for(
        lambda: all(recorded("payment", order) for order in orders), PATIENCE_SECONDS, every=0.1
    )
    payers = {int(recorded("payment", order)[0][2]) for order in orders}
    engine.crash(payers)
    outcomes = {order: engine.outcome(order) for order in orders}

    trials: list[dict[str, object]] = []
    for order, outcome in outcomes.items():
        # If an engine gave up on `pay` before the kill, the killed processes did more than this.
        before = [e[0] for e in common.entries() if e[1] == order and int(e[2]) in payers]
        if before != ["model", "model", "request", "payment"]:
            raise SystemExit(f"{order} was not killed just after its payment: {before}")
        trials.append(
            {
                "payments": len(recorded("payment", order)),
                "model_calls": len(recorded("model", order)),
                "outcome": "finished" if outcome == answer_with(receipt_for(order)) else outcome,
            }
        )
    return trials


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
        trials = run_trials(running, args.trials)
    print(json.dumps(trials))
