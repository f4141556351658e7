"""What replicas cost, how long a failover pauses the work, and how evenly shards are used.

Run it as `python benchmarks/failover.py [fan] [pause] [shards]`. It starts fleets of its own.
"""

import os
import shutil
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import psutil

from agenttrace import Client
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.replication import Replication

sys.path.insert(0, str(Path(__file__).with_name("peers")))
sys.path.insert(0, str(Path(__file__).parents[1]))
import common
from peer_agenttrace import fleet, plan_of, run_to_end

ROUNDS = 3
REPEATS = 5
LOSSES = 10
TENANTS = 30
JOBS = {
    "Fan of 1,000": (common.Job("fan", 1000, True), False),
    "The same, `external`": (common.Job("fan", 1000, True), True),
    "Chain of 200": (common.Job("chain", 200, True), False),
}


def process_of(client: Client, role: str) -> psutil.Process:
    return psutil.Process(next(p.pid for p in client.ps().processes if p.role == role))


def fan() -> None:
    """The two fleets take turns, since the machine's speed drifts."""
    costs: dict[tuple[str, int], list[tuple[float, float]]] = {}
    for replicas in (0, 2) * ROUNDS:
        with common.open_lab("defaults", False) as lab, fleet(lab, replicas=replicas) as client:
            primary = process_of(client, "database")
            for name, (job, external) in JOBS.items():
                run_to_end(client, lab, plan := plan_of(job, external))
                for _ in range(REPEATS):
                    began, used = time.monotonic(), sum(primary.cpu_times()[:2])
                    run_to_end(client, lab, plan)
                    cost = time.monotonic() - began, sum(primary.cpu_times()[:2]) - used
                    costs.setdefault((name, replicas), []).append(cost)
    print("| | Tasks a second | With two replicas | By the primary's processor time |")
    for name, (job, _) in JOBS.items():
        (wall, cpu), (wall_2, cpu_2) = (
            map(statistics.median, zip(*costs[name, replicas], strict=True)) for replicas in (0, 2)
        )
        rates = f"{job.size / wall:,.0f} | {job.size / wall_2:,.0f}, or {wall / wall_2:.0%}"
        print(f"| {name} | {rates} | {cpu / cpu_2:.0%} |", flush=True)


def pause() -> None:
    """The longest gap between two effects of a chain, around each loss of the primary."""
    for is_silent in (False, True):
        with common.open_lab("defaults", False) as lab, fleet(lab, replicas=2) as client:
            gaps = [_lose_primary(client, lab.dir / str(n), is_silent) for n in range(LOSSES)]
            if violations := client.audit().violations:
                raise SystemExit(f"audit: {violations}")
        how = "Frozen, so that no connection closes" if is_silent else "Killed"
        print(f"| {how} | {statistics.median(gaps):.1f} s | {max(gaps):.1f} s |", flush=True)


def _lose_primary(client: Client, workspace: Path, is_silent: bool, size: int = 60) -> float:
    task = {
        "effect": "external",
        "run": 'echo "$AGENTTRACE_TASK $(date +%s.%N)" >> ledger',
        "reconcile": 'grep -qs "^$AGENTTRACE_TASK " ledger && echo done || echo absent',
    }
    tasks = [{"id": f"t{n}", "needs": [f"t{n - 1}"] * bool(n), **task} for n in range(size)]
    client.up()
    common.wait_for(lambda: not client.fleet().warnings)
    time.sleep(5)  # the sentinels begin no failover sooner after the last
    servers, primary = (
        Replication.of(Home(workspace.with_name("fleet"))),
        process_of(client, "database"),
    )
    assert servers
    run, ledger = client.start({"tasks": tasks}, workspace=workspace), workspace / "ledger"
    common.wait_for(lambda: ledger.exists() and ledger.read_text().count("\n") >= 10)
    seen, folder = list(run.history()), servers.folder(servers.primary("database"))
    primary.suspend()
    shutil.rmtree(folder)
    if is_silent:
        common.wait_for(lambda: ledger.read_text().count("\n") >= size)
    primary.kill()
    state = run.wait(120).state
    names, times = zip(*map(str.split, ledger.read_text().splitlines()), strict=True)
    is_whole = list(run.history())[: len(seen)] == seen
    if (state, is_whole, list(names)) != ("succeeded", True, [task["id"] for task in tasks]):
        raise SystemExit("a write was lost, or an effect repeated")
    return max(later - earlier for earlier, later in pairwise(map(float, times)))


def shards() -> None:
    from tests.shards import sharded

    with common.open_lab("defaults", False) as lab:
        tools = str(Path(common.__file__).with_name("peer_agenttrace.py"))
        with sharded(lab.dir, slots=4, AGENTTRACE_TOOLS=tools) as cluster:

            def writes() -> list[int]:
                stats = (cluster.server(port).info("commandstats") for port in cluster.buses)
                return [one.get("cmdstat_graph.QUERY", {}).get("calls", 0) for one in stats]

            names = [f"tenant-{number}" for number in range(1, TENANTS + 1)]
            clients, before = list(map(cluster.client, names)), writes()
            plan = plan_of(common.Job("chain", 50, True))
            runs = [client.start(plan) for client in clients]
            if {run.wait(600).state for run in runs} != {"succeeded"}:
                raise SystemExit("a run did not succeed")
            counts = [now - then for now, then in zip(writes(), before, strict=True)]
            for port, count in zip(cluster.buses, counts, strict=True):
                tenants = sum(cluster.port_of(name) == port for name in names)
                print(f"{tenants} tenants, {count:,} writes, {count / sum(counts):.0%}")


if __name__ == "__main__":
    os.environ["AGENTTRACE_MEANING"] = "off"
    parts = {part.__name__: part for part in (fan, pause, shards)}
    for name in sys.argv[1:] or parts:
        parts[name]()
