"""How soon a killed worker's task is running elsewhere, with default settings.

Run it as `python benchmarks/takeover.py`. It starts a fleet of its own.
"""

import os
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from agenttrace import Client

ROUNDS = 10
TASK = {
    "id": "victim",
    "effect": "idempotent",
    "run": 'echo $$ > "pid-$AGENTTRACE_ATTEMPT"; [ "$AGENTTRACE_ATTEMPT" = 2 ] || exec sleep 600',
}


def pid_in(path: Path) -> int:
    while not (path.exists() and path.read_text()):
        time.sleep(0.002)
    return int(path.read_text())


def takeover_seconds(client: Client, workspace: Path, age: float, machine_survives: bool) -> float:
    client.up(executors=16)  # two processes, so that there is an elsewhere
    run = client.start({"tasks": [TASK]}, workspace=workspace)
    tool = psutil.Process(pid_in(workspace / "pid-1"))
    worker = tool.parents()[2]  # above its guard and its slot
    time.sleep(age)
    if machine_survives:
        worker.kill()
    else:
        # Frozen processes say and clean up nothing, just as those of a lost machine.
        lost = [worker, *worker.children(recursive=True)]
        for process in lost:
            process.suspend()
    killed_at = time.monotonic()
    pid_in(workspace / "pid-2")
    seconds = time.monotonic() - killed_at
    for process in () if machine_survives else lost:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert run.wait(60).state == "succeeded"
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTTRACE_HOME"] = f"{folder}/fleet"
        client = Client()
        try:
            for survives, case in ((True, "The machine survives"), (False, "The machine is lost")):
                times = [
                    takeover_seconds(client, Path(folder, f"{survives}{n}"), n * 0.3, survives)
                    for n in range(ROUNDS)
                ]
                print(f"{case}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")
        finally:
            client.down(0)


if __name__ == "__main__":
    main()
