"""How much of the database's memory finished tasks take, before and after they are archived.

Run it as `python benchmarks/archive.py TASKS [--run-size N]`. A task is one tool call and one
check, as in compare.py. It fills two fleets: one is archived at the end, and one as it goes, which
is what AGENTTRACE_ARCHIVE_AFTER does. Each figure is what the database has beyond an empty one.
"""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis
from filling import store_finished

from agenttrace import Client
from agenttrace.deploy.local.home import Home

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import common
from peer_agenttrace import fleet, plan_of
from scale import fan

SIZES = {"executors": 1, "verifiers": 1}  # they only say which tools there are
WAVES = 50
# The indexes give up deleted entries in the background, every 30 s.
COLLECTION_SECONDS = 70


class Lab:
    def __init__(self, client: Client, folder: Path, run_size: int) -> None:
        self.client, self.folder, self.plan = client, folder, plan_of(fan(run_size - 1))
        self.server = redis.Redis.from_url(Home(folder / "fleet").addresses["AGENTTRACE_GRAPH_URL"])
        store_finished(client, folder, plan_of(fan(2)))  # so that the tenant's graph exists
        client.archive()
        self.empty = self.memory()

    def fill(self, runs: int) -> None:
        for _ in range(runs):
            store_finished(self.client, self.folder, self.plan)

    def memory(self) -> tuple[int, int]:
        """Allocated, and resident."""
        info = self.server.info()
        return info["used_memory"], psutil.Process(info["process_id"]).memory_info().rss

    def taken(self) -> list[int]:
        return [now - empty for now, empty in zip(self.memory(), self.empty, strict=True)]

    def restart(self) -> None:
        """From a rewritten log, since the old one would make and delete every task again."""
        self._await_rewrite()
        self.server.bgrewriteaof()
        self._await_rewrite()
        self.client.down()
        self.client.up(**SIZES)
        next(self.client.runs())

    def _await_rewrite(self) -> None:
        flags = "aof_rewrite_in_progress", "aof_rewrite_scheduled"
        while any(map(self.server.info("persistence").get, flags)):
            time.sleep(0.1)


@contextmanager
def lab(run_size: int) -> Iterator[Lab]:
    with common.open_lab("defaults", False) as place, fleet(place, **SIZES) as client:
        yield Lab(client, place.dir, run_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=int)
    parser.add_argument("--run-size", type=int, default=10_000, help="tasks in a run, from 2")
    given = parser.parse_args()
    if not 2 <= given.run_size <= given.tasks:
        parser.error("--run-size must be between 2 and the number of tasks")
    runs = given.tasks // given.run_size
    tasks = runs * given.run_size

    def report(when: str, taken: list[int]) -> None:
        cells = (
            f"{now / 1e6:,.1f} MB, {now / tasks:,.0f} B a task, {now / then:.0%}"
            for now, then in zip(taken, full, strict=True)
        )
        print(f"| {when} | {' | '.join(cells)} |", flush=True)

    print(f"| {runs:,} runs of {given.run_size:,} tasks | Allocated | Resident |\n|---|---|---|")
    with lab(given.run_size) as at_the_end:
        at_the_end.fill(runs)
        time.sleep(COLLECTION_SECONDS)
        report("In memory", full := at_the_end.taken())
        if at_the_end.client.archive().tasks != tasks:
            raise SystemExit("not every task was archived")
        time.sleep(COLLECTION_SECONDS)
        report("Archived at the end", at_the_end.taken())
        at_the_end.restart()
        report("And the database restarted", at_the_end.taken())
    with lab(given.run_size) as going:
        wave = math.ceil(runs / WAVES)
        for done in range(0, runs, wave):
            going.fill(min(wave, runs - done))
            going.client.archive()
        time.sleep(COLLECTION_SECONDS)
        report(f"Archived every {wave * given.run_size:,} tasks", going.taken())


if __name__ == "__main__":
    main()
