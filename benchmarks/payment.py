"""Kills one Pydantic AI agent just after it pays, on each engine, and counts its payments.

Run it as `python benchmarks/payment.py`. It shares the peers' folder with compare.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PEERS = Path(__file__).with_name("peers")
ROWS_AT_ONCE = 2  # each has its own servers, and spends much of its time waiting
ROWS = [
    ("AgentTrace", "plain", "nothing"),
    ("AgentTrace", "probe", "a probe"),
    ("AgentTrace", "key", "an idempotency key"),
    ("DBOS", "plain", "nothing"),
    ("DBOS", "key", "an idempotency key"),
    ("DBOS", "lookup", "a look-up before paying"),
    ("Temporal", "plain", "nothing"),
    ("Temporal", "key", "an idempotency key"),
    ("Temporal", "lookup", "a look-up before paying"),
    ("Temporal", "once", "`maximum_attempts=1`"),
]


def install_peers(folder: Path) -> None:
    """A folder from an older setup has no Pydantic AI."""
    if not ((folder / "activate").exists() and any(folder.glob("venv/lib/*/*/pydantic_ai"))):
        environment = os.environ | {"PYTHON": sys.executable}
        subprocess.run([PEERS / "setup", folder], env=environment, stdout=sys.stderr, check=True)


def run_trials(folder: Path, system: str, variant: str, count: int) -> list[dict[str, Any]]:
    python = sys.executable if system == "AgentTrace" else folder / "venv/bin/python"
    script = PEERS / f"payment_{system.lower()}.py"
    child = subprocess.run(
        [python, script, f"--variant={variant}", f"--trials={count}"],
        env=os.environ | {"PATH": f"{folder}/servers/bin:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if child.returncode:
        raise SystemExit(f"{script.name} --variant={variant} failed")
    return json.loads(child.stdout.splitlines()[-1])


def span(trials: list[dict[str, Any]], name: str) -> str:
    low, high = min(trial[name] for trial in trials), max(trial[name] for trial in trials)
    return str(low) if low == high else f"{low} to {high}"


def measure_row(folder: Path, count: int, system: str, variant: str, title: str) -> str:
    trials = run_trials(folder, system, variant, count)
    outcomes = Counter(trial["outcome"] for trial in trials)
    ends = ", ".join(f"{times} {outcome}" for outcome, times in outcomes.most_common())
    cells = [system, title, span(trials, "payments"), span(trials, "model_calls"), ends]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(tempfile.gettempdir(), f"agenttrace-peers-{os.getuid()}")
    parser.add_argument("--peers", type=Path, default=default, help="where they are installed")
    parser.add_argument("--trials", type=int, default=20, help="for each row")
    args = parser.parse_args()
    if args.trials < 1:
        parser.error("--trials must be positive")
    folder = args.peers.resolve()
    install_peers(folder)
    print("| Engine | `pay` has | Payments a trial | Model calls a trial | Agents |")
    print("|---|---|---|---|---|", flush=True)
    with ThreadPoolExecutor(ROWS_AT_ONCE) as pool:
        for line in pool.map(lambda row: measure_row(folder, args.trials, *row), ROWS):
            print(line, flush=True)


if __name__ == "__main__":
    main()
