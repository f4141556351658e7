"""How long `agenttrace impact` takes on the graphs that are hardest to search.

Run it as `python benchmarks/impact.py`. It starts a fleet of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from agenttrace import Client

GRAPHS = {
    "A chain of 10,000": {n: [n - 1] * (n > 0) for n in range(10_000)},
    "100 fully linked layers of 20": {
        n: list(range(max(0, n // 20 * 20 - 20), n // 20 * 20)) for n in range(2000)
    },
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTTRACE_HOME"] = f"{folder}/fleet"
        client = Client()
        try:
            for name, needs in GRAPHS.items():
                tasks = [{"id": n, "needs": needs[n], "run": "true"} for n in needs]
                plan = {"defaults": {"approval": True}, "tasks": tasks}
                run = client.start(plan, workspace=folder)
                command = [sys.executable, "-m", "agenttrace", "impact", run.id, "0", "--json"]
                times = []
                for _ in range(5):
                    began = time.monotonic()
                    affected = json.loads(subprocess.check_output(command))["affected"]
                    times.append(time.monotonic() - began)
                print(f"{name}: {len(affected)} affected, median {sorted(times)[2]:.2f} s")
        finally:
            client.down(0)


if __name__ == "__main__":
    main()
