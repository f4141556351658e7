"""Runs AgentTrace and its peers in turn on the same graphs, and prints the ratios.

Run it as `make bench`. The peers are installed into a folder of their own, which takes micromamba.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from chart import bar_chart

PEERS = Path(__file__).with_name("peers")
SHAPES = {"fan": 1000, "layers": 1000, "chain": 200}
SIZES = SHAPES | {"steps": 2000, "agents": 200}
TURNS = 3  # a loop of steps is bound by the disk, whose speed drifts within a minute
TITLES = {
    "fan": "Fan of 1,000 and a join",
    "layers": "20 layers of 50",
    "chain": "Chain of 200",
    "external": "The fan, with `effect: external`",
}
# The harness's first variant of each is its tuned one.
SYSTEMS = {
    "agenttrace": "AgentTrace",
    "temporal": "Temporal",
    "dbos": "DBOS",
    "celery": "Celery",
    "langgraph": "LangGraph",
}


def tasks_a_second(folder: Path, system: str, shape: str, repeat: int, *more: str) -> float:
    python = sys.executable if system == "agenttrace" else folder / "venv/bin/python"
    options = [f"--shape={shape}", f"--size={SIZES[shape]}", f"--repeat={repeat}", *more]
    printed = subprocess.check_output(
        [python, PEERS / f"peer_{system}.py", "--mode=verified", *options],
        env=os.environ | {"PATH": f"{folder}/servers/bin:{os.environ['PATH']}"},
        text=True,
    )
    print(line := printed.splitlines()[-1], file=sys.stderr)
    return json.loads(line)["tasks_per_s"]


def compare_steps(folder: Path, repeat: int) -> None:
    def rate(system: str, shape: str, variant: str) -> float:
        return tasks_a_second(folder, system, shape, repeat, "--mode=plain", f"--variant={variant}")

    # DBOS runs its workflows in the caller's process, which is its quickest way.
    loops = [("agenttrace", "defaults"), ("dbos", "steps"), ("agenttrace", "external")]
    turns = [[rate(system, "steps", variant) for system, variant in loops] for _ in range(TURNS)]
    safe, dbos, external = map(median, zip(*turns, strict=True))
    rows = {
        "2,000 safe steps in one task": [safe, None, dbos],
        "2,000 external steps in one task": [external, None, dbos],
    }
    peers = [rate("temporal", "agents", "tuned"), rate("dbos", "agents", "steps")]
    rows["200 agents of 20 steps, in one plan"] = [rate("agenttrace", "agents", "defaults"), *peers]
    rows["The same, each in a run of its own"] = [rate("agenttrace", "agents", "runs"), *peers]
    print(
        "\n| Steps a second | AgentTrace | Temporal | DBOS | To the better |\n|---|---|---|---|---|"
    )
    for title, (ours, *theirs) in rows.items():
        cells = " | ".join(f"{one:,.0f}" if one else "" for one in (ours, *theirs))
        print(f"| {title} | {cells} | {ours / max(filter(None, theirs)):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Not in the checkout: as root, Postgres runs as `nobody`, who must be able to reach it.
    default = Path(tempfile.gettempdir(), f"agenttrace-peers-{os.getuid()}")
    parser.add_argument("--peers", type=Path, default=default, help="where they are installed")
    parser.add_argument("--repeat", type=int, default=5, help="report the median of this many")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    parser.add_argument("--only", choices=["tasks", "steps"])
    args = parser.parse_args()
    if not (args.peers / "activate").exists():
        environment = os.environ | {"PYTHON": sys.executable}
        subprocess.run([PEERS / "setup", args.peers], env=environment, check=True)
    if args.only != "steps":
        compare_tasks(args)
    if args.only != "tasks":
        compare_steps(args.peers, args.repeat)


def compare_tasks(args: argparse.Namespace) -> None:
    rates: dict[str, dict[str, float]] = {}
    for shape in SHAPES:
        rates[shape] = {
            name: tasks_a_second(args.peers, system, shape, args.repeat)
            for system, name in SYSTEMS.items()
        }
        if shape == "fan":  # the peers treat every step alike
            alone = tasks_a_second(
                args.peers, "agenttrace", shape, args.repeat, "--variant=external"
            )
            rates["external"] = rates[shape] | {"AgentTrace": alone}

    print(
        f"| Tasks a second | {' | '.join(SYSTEMS.values())} | To the better of Temporal and DBOS |"
    )
    print("|---" * (len(SYSTEMS) + 2) + "|")
    for shape, title in TITLES.items():
        row = rates[shape]
        ratio = row["AgentTrace"] / max(row["Temporal"], row["DBOS"])
        print(f"| {title} | {' | '.join(f'{rate:,.0f}' for rate in row.values())} | {ratio:.2f} |")
    if args.chart:
        groups = {title.replace("`", ""): rates[shape] for shape, title in TITLES.items()}
        args.chart.write_text(bar_chart("Verified tasks a second", groups, ours="AgentTrace"))


if __name__ == "__main__":
    main()
