"""How AgentTrace holds up with large runs, many runs, many slots and a full database.

Run it as `python benchmarks/scale.py [PART...]`. Each part starts a fleet of its own. A task is one
tool call and one check, as in compare.py.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
from filling import store_finished

from agenttrace import Client, Run

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import common
from common import Job
from peer_agenttrace import fleet, plan_of

READS = 100


class Bench:
    def __init__(self, client: Client, folder: Path) -> None:
        self.client = client
        self.folder = folder

    def start(self, plan: Job | dict) -> Run:
        written = plan_of(plan) if isinstance(plan, Job) else plan
        return self.client.start(written, workspace=self.folder)

    def seconds(self, plan: Job | dict) -> float:
        """From `start` to the end of `wait`."""
        written = plan_of(plan) if isinstance(plan, Job) else plan
        common.ledger().write_text("")
        took = timed(lambda: succeed(self.start(written)))
        if isinstance(plan, Job):
            common.audit(plan)
        return took

    def rate(self, size: int, repeat: int) -> float:
        return size / statistics.median(self.seconds(fan(size)) for _ in range(repeat))

    def stored(self) -> int:
        return sum(sum(run.counts.values()) for run in self.client.runs())

    def processes(self, *roles: str) -> list[psutil.Process]:
        return [psutil.Process(p.pid) for p in self.client.ps().processes if p.role in roles]

    def megabytes(self, role: str) -> float:
        """Of the largest process of a role."""
        family = [p for top in self.processes(role) for p in (top, *top.children(recursive=True))]
        return max(process.memory_info().rss for process in family) / 1e6


@contextmanager
def bench(**sizes: int) -> Iterator[Bench]:
    with common.open_lab("defaults", False) as lab, fleet(lab, **sizes) as client:
        ready = Bench(client, lab.dir)
        for size in (20, 500):  # warm up
            ready.seconds(fan(size))
        yield ready


def fan(size: int) -> Job:
    return Job("fan", size, True)


def chain(size: int) -> Job:
    return Job("chain", size, True)


def sleeping(seconds: list[float]) -> dict:
    tasks = [{"id": n, "tool": "sleep", "args": {"seconds": s}} for n, s in enumerate(seconds)]
    return {"tasks": tasks}


def succeed(run: Run) -> None:
    if (status := run.wait()).state != "succeeded":
        raise SystemExit(f"the run is {status.state}: {status.attention}")


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def large() -> None:
    with bench() as b:
        memory = partial(map, b.megabytes, ("coordinator", "executor", "verifier"))
        report("Fan of 10,000", f"{(small := b.rate(10_000, 3)):,.0f} tasks/s")
        before = list(memory())
        plan, runs = plan_of(fan(100_000)), []
        submitting = timed(lambda: runs.append(b.start(plan)))
        rate = 100_000 / (submitting + timed(lambda: succeed(runs[0])))
        report("Submitting 100,000", f"{submitting:.1f} s")
        report("Fan of 100,000", f"{rate:,.0f} tasks/s, {rate / small:.0%} of that")
        sizes = ", ".join(f"{a:.0f} to {z:.0f}" for a, z in zip(before, memory(), strict=True))
        report("MB of the coordinator, an executor and a verifier, after each", sizes)

        other = b.start(chain(5000))
        backlog = b.start(plan)
        submitted = datetime.now(UTC)
        other.cancel()
        moments = [e.at for e in other.history() if e.kind != "added" and e.at < submitted]
        gap = max(later - earlier for earlier, later in pairwise(moments[1:])).total_seconds()
        report("The longest pause of a running chain while 100,000 are submitted", f"{gap:.2f} s")
        behind = []
        for _ in range(5):
            time.sleep(3)  # the backlog has the fleet to itself again
            behind.append(timed(lambda: succeed(b.start(chain(5)))))
        figure = f"{statistics.median(behind):.1f} s, the worst of 5 {max(behind):.1f} s"
        report("A chain of 5 behind that backlog", figure)
        backlog.cancel()


def shapes() -> None:
    with bench() as b:

        def many(count: int) -> float:
            with ThreadPoolExecutor(4) as pool:
                return timed(lambda: list(map(succeed, list(pool.map(b.start, [fan(4)] * count)))))

        for what, size, seconds in (
            ("task of a fan-in", 1000, lambda size: b.seconds(fan(size))),
            ("run of 5 tasks, submitted at once", 100, many),
            ("task of a chain", 1000, lambda size: b.seconds(chain(size))),
        ):
            each = (f"{seconds(n) / n * 1000:.1f} ms at {n:,}" for n in (size, 10 * size))
            report(f"Each {what}", ", ".join(each))


def slots() -> None:
    rates = {}
    for count in (1, 32):
        with bench(executors=count) as b:
            b.seconds(sleeping([1] * 3 * count))  # every slot starts its tool host
            rates[count] = 20 * count / b.seconds(sleeping([1] * 20 * count))
    share = rates[32] / rates[1] / 32
    report(
        "Sleeping 1 s on 32 slots in 4 processes", f"{rates[32]:.1f} tasks/s, {share:.0%} of linear"
    )
    with bench() as b:
        b.seconds(sleeping([0] * 2000))
        run = b.start(sleeping([0] * 10 + [30] + [0] * 989))
        took = timed(lambda: common.wait_for(lambda: run.status().counts["verified"] == 999))
        report("999 quick tasks, when one among them suddenly takes 30 s", f"{took:.1f} s")


def idle() -> None:
    with bench() as b:
        time.sleep(5)
        roles = {process.role for process in b.client.ps().processes}
        everyone = {p for top in b.processes(*roles) for p in (top, *top.children(recursive=True))}
        before = sum(sum(process.cpu_times()[:2]) for process in everyone)
        time.sleep(30)
        used = sum(sum(process.cpu_times()[:2]) for process in everyone) - before
        report("An idle fleet, for 30 s", f"{used / 30:.1%} of a core")


def full() -> None:
    with bench() as b:
        empty = b.rate(10_000, 3)
        store = partial(store_finished, b.client, b.folder)
        largest = b.client.run(store(plan_of(fan(100_000))))
        with ThreadPoolExecutor(2) as pool:
            *_, latest = map(b.client.run, pool.map(store, [plan_of(fan(10_000))] * 87))
        stored = b.stored()
        rate = b.rate(10_000, 3)
        report(
            f"Fan of 10,000 with {stored:,} tasks stored",
            f"{rate / empty:.0%} of {empty:,.0f} tasks/s",
        )
        [database] = b.processes("database")
        stored = b.stored()
        report(
            "Database memory (resident)",
            f"{database.memory_info().rss / stored / 1000:.1f} KB a task",
        )
        get = b.client._get
        reads = {"`runs`": partial(get, "/runs")}
        for size, run in (("10,000", latest), ("100,000", largest)):
            page = partial(get, f"/runs/{run.id}/tasks", {"after": 5000, "limit": 100})
            named = {"`why`": partial(run.why, "t5000"), "`brief`": run.brief, "100 tasks": page}
            reads |= {f"{what} of a run of {size}": read for what, read in named.items()}
        for what, read in reads.items():
            p95 = statistics.quantiles([timed(read) for _ in range(READS)], n=20)[-1]
            report(f"{what}, p95", f"{p95 * 1000:.0f} ms")


PARTS = {part.__name__: part for part in (large, shapes, slots, idle, full)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        raise SystemExit(f"There is no part {unknown.pop()}. There are: {', '.join(PARTS)}.")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
