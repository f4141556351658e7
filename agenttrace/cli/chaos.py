"""The command that tries the guarantees on this machine."""

import gc
import signal
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from agenttrace.cli.options import AsJson
from agenttrace.cli.output import emit, say, table, tell

if TYPE_CHECKING:
    from agenttrace.deploy.chaos.judge import ChaosReport

HEADLINES = {
    "lost_write": "Lost acknowledged writes",
    "repeated_effect": "Repeated external effects",
    "repeated_task": "Repeated verified tasks",
    "repeated_step": "Repeated recorded steps",
    "undo_without_effect": "Undos without their effect",
    "doubled_tick": "Doubled ticks",
    "stuck_run": "Stuck runs",
}


def chaos(
    seed: Annotated[int, Option(metavar="N", help="Chooses the plans and the faults.")] = 1,
    faults: Annotated[int, Option(min=1, max=100_000, metavar="N", help="How many.")] = 40,
    only: Annotated[
        list[str] | None, Option(metavar="FAULT", help="Only this kind, such as kill-database.")
    ] = None,
    disk: Annotated[
        Path | None, Option(metavar="DIR", help="A small file system of its own, to fill.")
    ] = None,
    replicas: Annotated[
        int | None, Option(metavar="N", help="With failovers, lag and partitions.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Kill and freeze the parts of a fleet of its own, and check that nothing is lost."""
    from agenttrace.chaos import trial

    def progress(report: "ChaosReport") -> None:
        tell(f"{sum(report.faults.values())} of {faults} faults; {report.runs} runs judged.")

    gc.enable()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the fleet is thawed and stopped
    report = trial.chaos(seed, faults, only or (), progress, disk, replicas)
    emit(report) if as_json else _print(report)
    if report.violations:
        raise Exit(1)


def _print(report: "ChaosReport") -> None:
    table(("FAULT", "TIMES"), report.faults.items())
    say(
        f"\nSeed {report.seed}: {sum(report.faults.values())} faults in {report.seconds} s, "
        f"on {report.runs} runs with {report.tasks} tasks and {report.effects} effects.\n"
        f"Failovers: {report.failovers}\n"
        f"Repairs: {report.repairs}. Refreshes: {report.refreshes}.\n"
        f"Orders that won a race of operators: {report.raced_orders}\n"
        f"Interrupted attempts: {report.interruptions}\n"
        f"Attempts in batches: {report.batched}, {report.interrupted_in_batches} interrupted\n"
        f"Effects begun in turn: {report.begun_in_turn}, {report.interrupted_in_turn} interrupted\n"
        f"Kills between an effect and its report: {report.kills_between_effect_and_report}\n"
        f"Steps of agents: {report.steps}, {report.probed_steps} cut short and settled\n"
        f"Suspensions: {report.suspensions}. Children: {report.children}.\n"
        f"Ticks with a run: {report.ticks}. Skipped tasks: {report.skipped}.\n"
        f"Undos: {report.undos}, after {report.settled_for_undo} effects in doubt were settled\n"
        f"Runs judged from the archive: {report.archived}\n"
        f"Carried runs: {report.carried_runs}, with {report.lost_folders} folders lost\n"
        f"Acknowledged writes checked: {report.acknowledged_writes}"
    )
    counted = Counter[str](violation.kind for violation in report.violations)
    for kind, headline in HEADLINES.items():
        say(f"{headline}: {counted[kind]}")
    say(f"Violations in all: {len(report.violations)}")
    for found in report.violations:
        say(f"  {' '.join(filter(None, (found.kind, found.run, found.task)))}: {found.message}")
    if report.folder:
        say(f"The fleet and the ledgers are kept in {report.folder}.")
