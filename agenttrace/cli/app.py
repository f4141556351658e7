"""Every command, in the order and the groups of the help page."""

from collections.abc import Callable
from typing import Annotated

import typer

from agenttrace.cli import (
    agents,
    chaos,
    connecting,
    debugging,
    demo,
    explaining,
    fleet,
    hooking,
    planning,
    plans,
    procedures,
    reading,
    roles,
    rulings,
    running,
    schedules,
    steps,
    tokens,
    ui,
    upkeep,
)

GROUPS: dict[str, list[Callable[..., None]]] = {
    "Plans": [demo.demo, plans.init, planning.plan, plans.validate, plans.graph, plans.schema],
    "Runs": [
        running.run,
        running.wait,
        running.resume,
        running.refresh,
        running.extend,
        running.pause,
        running.cancel,
        running.undo,
        steps.signal,
        steps.budget,
    ],
    "Decide": rulings.COMMANDS,
    "Look": [
        ui.ui,
        reading.runs,
        reading.status,
        reading.tasks,
        steps.steps,
        reading.result,
        reading.logs,
        reading.history,
        explaining.artifacts,
        reading.audit,
    ],
    "For agents": [
        agents.brief,
        agents.claim,
        agents.assignment,
        agents.note,
        agents.save,
        agents.once,
        agents.submit,
        agents.fail,
        agents.unclaim,
        connecting.mcp,
        hooking.hook,
    ],
    "Explain": [
        explaining.why,
        explaining.impact,
        explaining.recall,
        explaining.same,
        debugging.debug,
    ],
    "The local fleet": [fleet.up, fleet.down, fleet.ps, fleet.doctor, chaos.chaos],
    "Upkeep": [
        upkeep.backup,
        upkeep.restore,
        upkeep.salvage,
        upkeep.archive,
        upkeep.prune,
        upkeep.tenant,
    ],
    "One role in the foreground": [roles.api, roles.coordinator, roles.worker, roles.flower],
}


def make_app(only: str | None = None) -> typer.Typer:
    """Typer prepares every command that it is given, so give it only the one that was typed."""
    app = typer.Typer(
        help="Execution memory and a worker fleet for AI agents.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = [(group, command) for group in GROUPS for command in GROUPS[group]]
    typed = [(group, command) for group, command in commands if command.__name__ == only]
    for group, command in typed or commands:
        settings = steps.NUMBERS_ARE_VALUES if command in (steps.answer, steps.signal) else None
        app.command(rich_help_panel=group, context_settings=settings)(command)
    if not typed:
        app.add_typer(schedules.app, name="schedule", rich_help_panel="Runs")
        app.add_typer(procedures.app, name="procedure", rich_help_panel="Decide")
        app.add_typer(tokens.app, name="token", rich_help_panel="The local fleet")
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"agenttrace {version('agenttrace-fleet')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
