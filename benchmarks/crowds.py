"""Many agents at once, many that are suspended, and many timers, with the default settings.

Run it as `python benchmarks/crowds.py [agents] [suspended] [timers]`.
"""

import sys
import time
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

import psutil

from agenttrace import Client

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import common
from peer_agenttrace import fleet

AGENTS, MODEL_SECONDS = 1000, 5
SUSPENDED = 100_000
IDLE_SECONDS = 30
SCHEDULES, TIMERS, SAMPLES = 1000, 100_000, 20
SOON_SECONDS = 1.37  # out of step with the coordinator's looks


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


def timers() -> None:
    with common.open_lab("defaults", False) as lab, fleet(lab) as client:
        add = partial(client.schedules.add, "execute", args={}, workspace=lab.dir)
        for number in range(SCHEDULES):
            add(id=f"s{number}", every=f"{number + 1}d")
        plan = {"tasks": [{"id": f"t{n}", "wait": "30d"} for n in range(TIMERS)]}
        run = client.start(plan, workspace=lab.dir)
        common.wait_for(lambda: run.status().counts["suspended"] == TIMERS, 3600, every=2)
        ticks, wakes = [], []
        for number in range(SAMPLES):
            due = add(id=(name := f"soon{number}"), every=SOON_SECONDS).next
            timer = client.start({"tasks": [{"id": "a", "wait": SOON_SECONDS}]}, workspace=lab.dir)
            common.wait_for(lambda name=name: client.schedules.show(name).last_run, every=0.1)
            first = client.run(client.schedules.remove(name).last_run)
            if {first.wait().state, timer.wait().state} != {"succeeded"}:
                raise SystemExit("a run did not succeed")
            ticks.append((first.task("main").attempts[0].started - due).total_seconds())
            began, woke = (attempt.started for attempt in timer.task("a").attempts)
            wakes.append((woke - began).total_seconds() - SOON_SECONDS)
        print(
            f"| {SCHEDULES:,} schedules and {TIMERS:,} timers | "
            f"a tick's first task starts {median(ticks):.2f} s after it is due (median of "
            f"{SAMPLES}; worst {max(ticks):.2f} s), and a timer's task goes on after "
            f"{median(wakes):.2f} s (worst {max(wakes):.2f} s) |"
        )


if __name__ == "__main__":
    print("\n| Crowd | |\n|---|---|")
    parts = {"agents": agents, "suspended": suspended, "timers": timers}
    for part in sys.argv[1:] or parts:
        parts[part]()
