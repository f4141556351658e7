"""What a task costs each role, at a steady rate, with two replicas and the archive on.

Run it as `python benchmarks/sizing.py [--rate N] [--minutes M]`. 100 million tasks a month are 39 a
second. A run is a chain of 20 tasks, each with a check and every other one external, so that none
shares a write. The tools only append a line, so all of the cost is the fleet's.
"""

import argparse
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from timeit import timeit
from urllib.request import urlopen

import psutil

from agenttrace import Client
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.replication import Replication
from agenttrace.graph.manager import Store
from agenttrace.system.settings import Settings

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import common
from peer_agenttrace import fleet, plan_of

RUN_SIZE = 20
ARCHIVE_AFTER_SECONDS = 30
MANY_RUNS = 200_000
IN_MEMORY = "in the database's memory"
COPIES = """
MATCH (f:Format), (r:Run {number: 1}) SET f.runs = $count + 5000 WITH r
UNWIND range($count + 1, $count + 5000) AS n CREATE (c:Run) SET c = properties(r)
SET c.number = n, c.key = 'copy' + n, c.id = 'copy' + n, c.uid = 'copy' + n
"""
COLLECTION_SECONDS = 70  # the indexes give up deleted entries every 30 s


def by_role(client: Client, measure: Callable[[psutil.Process], float]) -> Counter[str]:
    used: Counter[str] = Counter()
    for listed in client.ps().processes:
        top = psutil.Process(listed.pid)
        for process in [] if listed.role == "supervisor" else [top, *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                used[listed.role] += measure(process)
    return used


def processor_seconds(client: Client) -> Counter[str]:
    return by_role(client, lambda process: sum(process.cpu_times()[:4]))


def stored(home: Home) -> Counter[str]:
    servers = Replication.of(home)
    assert servers
    with servers.connect(servers.primary("database"), 10) as primary:
        said = primary.info()
    blobs = (file for file in (home.path / "blobs").rglob("*") if file.is_file())
    return Counter(
        {
            IN_MEMORY: said["used_memory"] - said["mem_total_replication_buffers"],
            "sent to each replica, and appended to each log": said["master_repl_offset"],
            "in the blob store": sum(file.stat().st_size for file in blobs),
        }
    )


def with_many_runs(client: Client, home: Home, plan: dict, folder: Path) -> None:
    """What is left of an archived run is one node, so copies of one stand for a long history."""
    graph = Store(Settings.from_environment(home.addresses)).memory("default").graph
    before = stored(home)[IN_MEMORY]
    while (count := graph.ask("MATCH (f:Format) RETURN f.runs AS n", {})[0]["n"]) < MANY_RUNS:
        graph.send("copies", COPIES, {"count": count})
    print(f"{(stored(home)[IN_MEMORY] - before) / count:,.0f} bytes an archived run {IN_MEMORY}")
    reads = {
        "a run": lambda: client.start(plan, workspace=folder).wait(),
        "the first page of runs": lambda: next(client.runs()),
        "/metrics": lambda: urlopen(f"{home.api_url.read_text()}/metrics").read(),
        "a look for runs to archive": lambda: client.archive(older_than="30d"),
    }
    for what, read in reads.items():
        took = [timeit(read, lambda: time.sleep(1), number=1) for _ in range(5)]
        print(f"With {count:,} archived runs, {what} takes {statistics.median(took):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=40, help="tasks a second")
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    runs = round(given.rate * given.minutes * 60 / RUN_SIZE)
    plan: dict = plan_of(common.Job("chain", RUN_SIZE, True))
    for task in plan["tasks"][::2]:
        task["effect"] = "external"
    os.environ["AGENTTRACE_ARCHIVE_AFTER"] = f"{ARCHIVE_AFTER_SECONDS}s"
    with common.open_lab("defaults", False) as lab, fleet(lab, replicas=2) as client:

        def run_at(moment: float) -> float:
            time.sleep(max(0, moment - time.monotonic()))
            if client.start(plan, workspace=lab.dir).wait().state != "succeeded":
                raise SystemExit("a run did not succeed")
            return time.monotonic() - moment

        def settle() -> Counter[str]:
            client.archive()
            time.sleep(COLLECTION_SECONDS)
            return stored(Home(lab.dir / "fleet"))

        for _ in range(10):
            run_at(0)
        before, idle_from = settle(), processor_seconds(client)
        time.sleep(idle_seconds := 20)
        used, began = processor_seconds(client), time.monotonic()
        idle = used - idle_from
        with ThreadPoolExecutor(32) as pool:
            took = list(pool.map(run_at, (began + n * RUN_SIZE / given.rate for n in range(runs))))
        seconds, used = time.monotonic() - began, processor_seconds(client) - used
        memory = by_role(client, lambda process: process.memory_full_info().pss)
        grown, tasks = settle() - before, runs * RUN_SIZE
        if violations := client.audit().violations:
            raise SystemExit(f"audit: {violations}")
        upkeep = {
            "backup": timeit(lambda: client.backup(lab.dir / "backup"), number=1),
            "prune": timeit(lambda: client.prune(older_than="30d"), number=1),
        }
        with_many_runs(client, Home(lab.dir / "fleet"), plan, lab.dir)
    print(f"{tasks:,} tasks in {seconds:.0f} s, which is {tasks / seconds:.1f} a second.")
    print(f"A run took {statistics.median(took):.2f} s, and the slowest {max(took):.2f} s.")
    for role, spent in used.items():
        shares = f"{spent / seconds:.0%} of a core, and {idle[role] / idle_seconds:.1%} when idle"
        print(f"{role}: {spent / tasks * 1000:.1f} ms a task, {shares}, {memory[role] >> 20} MB")
    for what, spent in upkeep.items():
        print(f"{what}: {spent / runs * 1000:.2f} ms for each archived run that is kept")
    for what, size in grown.items():
        print(f"{size / tasks:,.0f} bytes an archived task {what}")


if __name__ == "__main__":
    main()
