"""Many agents at once, and many that are suspended, on a fleet with its default settings.

Run it as `python benchmarks/crowds.py [agents] [suspended]`.
"""

import sys
import time
from itertools import accumulate
from pathlib import Path

import psutil

from agenttrace import Client

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import common
from peer_agenttrace import fleet

AGENTS, MODEL_SECONDS = 1000, 5
SUSPENDED = 100_000
IDLE_SECONDS = 30


def processes(client: Client) -> set[psutil.Process]:
    tops = [psutil.Process(process.pid) for process in client.ps().processes]
    return {process for top in tops for process in (top, *top.children(recursive=True))}


def agents() -> None:
    with common.open_lab("defaults", False) as lab, fleet(lab) as client:
        task = {"tool": "slow_agent", "args": {"seconds": MODEL_SECONDS}}
        began = time.perf_counter()
        plan = {"tasks": [{"id": f"a{n}", **task} for n in range(AGENTS)]}
        run = client.start(plan, workspace=lab.dir)
        common.wait_for(lambda: len(common.entries()) >= AGENTS, every=0.1)
        memory = [process.memory_full_info() for process in processes(client)]
        if run.wait().state != "succeeded" or client.audit().violations:
            raise SystemExit("the run did not succeed, or its audit failed")
        seconds = time.perf_counter() - began
        at_once = max(accumulate(1 if what == "ask" else -1 for what, *_ in common.entries()))
        pss, rss = (sum(getattr(one, kind) for one in memory) / 1e6 for kind in ("pss", "rss"))
        print(
            f"| {AGENTS:,} async agents in a model call of {MODEL_SECONDS} s | "
            f"{at_once:,} at once, all done after {seconds:.1f} s. The fleet's {len(memory)} "
            f"processes take {pss:,.0f} MB (PSS; their RSS add up to {rss:,.0f} MB) |"
        )


def suspended() -> None:
    with common.open_lab("defaults", False) as lab, fleet(lab) as client:
        began = time.perf_counter()
        plan = {"tasks": [{"id": f"t{n}", "tool": "waiter"} for n in range(SUSPENDED)]}
        run = client.start(plan, workspace=lab.dir)
        common.wait_for(lambda: run.status().counts["suspended"] == SUSPENDED, 3600, every=2)
        seconds = time.perf_counter() - began
        time.sleep(10)
        held, everyone = sum(pool.busy for pool in client.fleet().pools), processes(client)
        before = sum(sum(process.cpu_times()[:2]) for process in everyone)
        time.sleep(IDLE_SECONDS)
        used = sum(sum(process.cpu_times()[:2]) for process in everyone) - before
        sent = time.perf_counter()
        run.signal(last := f"t{SUSPENDED - 1}")
        common.wait_for(lambda: run.task(last).state == "verified")
        print(
            f"| {SUSPENDED:,} tasks that await a signal, with a timeout | "
            f"suspended after {seconds:.0f} s. They hold {held} slots, "
            f"and the fleet uses {used / IDLE_SECONDS:.1%} of a core. "
            f"One that gets its signal is verified {time.perf_counter() - sent:.2f} s later |"
        )


if __name__ == "__main__":
    print("\n| Crowd | |\n|---|---|")
    for part in sys.argv[1:] or ["agents", "suspended"]:
        {"agents": agents, "suspended": suspended}[part]()
