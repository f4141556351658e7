"""What one tenant's very wide run costs another tenant, and a stale task under a very wide join."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from agenttrace import Client
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.launcher import LocalFleet

WIDTH = 20_000
SECONDS = 90


def beside_expiries(client: Client, neighbour: Client, folder: Path) -> None:
    def one_task() -> float:
        began = time.monotonic()
        plan = {"tasks": [{"id": "a", "run": "true", "verify": "true"}]}
        neighbour.start(plan, workspace=folder).wait(120)
        return time.monotonic() - began

    alone = statistics.median(one_task() for _ in range(9))
    tasks = [{"id": f"t{n}", "run": "true", "needs": "root"} for n in range(WIDTH)]
    tasks.append({"id": "root", "run": "true", "fresh_for": "1ms"})
    wide = client.start({"defaults": {"effect": "none"}, "tasks": tasks}, workspace=folder)
    took, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        took.append(one_task())
    print(
        f"A run of one task: {alone:.2f} s alone. Beside the expiries, median "
        f"{statistics.median(took):.2f} s and worst {max(took):.2f} s, of {len(took)}."
    )
    wide.cancel()


def under_a_join(client: Client, folder: Path) -> None:
    tasks = [{"id": f"t{n}", "run": "true"} for n in range(WIDTH)]
    tasks.append({"id": "join", "run": "true", "needs": [task["id"] for task in tasks]})
    run = client.start({"defaults": {"effect": "none"}, "tasks": tasks}, workspace=folder)
    run.wait(600)
    began = time.monotonic()
    run.invalidate("t7")
    state = run.wait(120).state
    print(f"After one of {WIDTH:,} is invalidated: {state} in {time.monotonic() - began:.1f} s.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        fleet = LocalFleet(Home(Path(name, ".agenttrace")))
        fleet.up({}, (), ())
        try:
            url, token = fleet.locate()
            client = Client(url, token)
            neighbour = Client(url, client.tokens.create("operator", tenant="other").token)
            if "join" not in sys.argv:
                beside_expiries(client, neighbour, Path(name))
            if "expiries" not in sys.argv:
                under_a_join(client, Path(name))
        finally:
            fleet.down(0)


if __name__ == "__main__":
    main()
