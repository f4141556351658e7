"""Commands that keep the library of procedures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from agenttrace.cli.explaining import print_similar
from agenttrace.cli.options import AsJson, Tools, connect
from agenttrace.cli.output import emit, say, table
from agenttrace.text.phrases import command_line

if TYPE_CHECKING:
    from agenttrace.views.explanations import ProcedureView

app = Typer(help="List, add, approve and revoke repairs.", no_args_is_help=True)

Id = Annotated[str, Argument(metavar="ID", show_default=False)]


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the procedures, with their record."""
    _print_all(list(connect().procedures.list()), as_json)


@app.command()
def show(id: Id, as_json: AsJson = False) -> None:
    """Print all that a procedure would run."""
    found = connect().procedures.show(id)
    _print_one(found, as_json)
    if not as_json:
        say(json.dumps(found.definition, indent=2, ensure_ascii=False))
        _print_reach(found)


@app.command()
def add(
    file: Annotated[Path, Argument(help="A YAML or JSON file.", show_default=False)],
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Propose the procedures in a file. One that has changed needs approval again."""
    _print_all(connect(tools).procedures.add(file), as_json)


@app.command()
def approve(
    id: Id,
    version: Annotated[str | None, Option(help="Refuse unless it is still this one.")] = None,
    widen: Annotated[
        bool, Option("--widen", help="Also for the same fault under other signatures.")
    ] = False,
    plan_only: Annotated[
        bool, Option("--plan-only", help="Only for the plans that hold it, as before a revoke.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Let a procedure repair any run."""
    found = connect().procedures.approve(id, version=version, widen=widen, plan_only=plan_only)
    _print_one(found, as_json)
    if not as_json:
        _print_reach(found)


@app.command()
def revoke(id: Id, as_json: AsJson = False) -> None:
    """Keep a procedure from running, also where a plan holds it."""
    _print_one(connect().procedures.revoke(id), as_json)


def _print_reach(procedure: "ProcedureView") -> None:
    if procedure.would_match is None:
        return
    if not (is_wide := procedure.definition["when"].get("same_fault")):
        widen = command_line("procedure approve", [procedure.id], "--widen")
        say(f"It is for one signature. To cover the same fault in any surroundings:\n  {widen}")
    if procedure.would_match:
        say(f"{'It' if is_wide else 'Then it'} would also have matched:")
    print_similar(procedure.would_match)


def _print_one(procedure: "ProcedureView", as_json: bool) -> None:
    emit(procedure) if as_json else _print_all([procedure], as_json)


def _print_all(procedures: Sequence["ProcedureView"], as_json: bool) -> None:
    if as_json:
        emit({"procedures": procedures})
        return
    rows = (
        (
            p.id,
            p.state,
            "its plan" if p.scope == "plan" else "all runs",
            p.successes,
            p.failures,
            p.version,
        )
        for p in procedures
    )
    table(("PROCEDURE", "STATE", "FOR", "SUCCESSES", "FAILURES", "VERSION"), rows)
