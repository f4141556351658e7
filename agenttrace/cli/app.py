"""Every command, in the order and the groups of the help page."""

from typing import Annotated

import typer

from agenttrace.cli import fleet, plans, reading, roles, rulings, running

app = typer.Typer(
    help="Execution memory and a worker fleet for AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

GROUPS = {
    "Plans": [plans.init, plans.validate, plans.schema],
    "Runs": [running.run, running.wait, running.resume, running.pause, running.cancel],
    "Decide": [rulings.approve, rulings.reject, rulings.retry, rulings.resolve],
    "Look": [
        reading.runs,
        reading.status,
        reading.tasks,
        reading.result,
        reading.logs,
        reading.history,
        reading.audit,
    ],
    "The local fleet": [fleet.up, fleet.down, fleet.ps, fleet.doctor],
    "One role in the foreground": [roles.api, roles.coordinator, roles.worker],
}

for group, commands in GROUPS.items():
    for command in commands:
        app.command(rich_help_panel=group)(command)  # type: ignore[type-var]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"agenttrace {version('agenttrace-fleet')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
