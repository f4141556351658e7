"""Commands that keep schedules."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from agenttrace.cli.options import AsJson, Params, Tools, Workspace, connect, read_params
from agenttrace.cli.output import emit, one_line, say, table, tell
from agenttrace.text.phrases import duration

if TYPE_CHECKING:
    from agenttrace.views.schedules import ScheduleView

app = Typer(help="Run a plan again and again.", no_args_is_help=True)

ScheduleId = Annotated[str, Argument(metavar="ID", show_default=False)]


class Overlap(StrEnum):
    SKIP = "skip"
    ALLOW = "allow"


@app.command()
def add(
    plan: Annotated[Path, Argument(help="A YAML or JSON file.", show_default=False)],
    id: Annotated[str, Option(help="Each run's id starts with it.", show_default=False)],
    cron: Annotated[str | None, Option(metavar="EXPR", help="Such as '0 3 * * *'.")] = None,
    zone: Annotated[str | None, Option(metavar="TZ", help="For --cron. By default UTC.")] = None,
    every: Annotated[str | None, Option(metavar="DURATION")] = None,
    overlap: Annotated[
        Overlap, Option(help="What becomes of a tick while the last run has not ended.")
    ] = Overlap.SKIP,
    param: Params = None,
    workspace: Workspace = None,
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Start a run of the plan, as it is now, at each tick."""
    added = connect(tools).schedules.add(
        plan,
        id=id,
        cron=cron,
        zone=zone,
        every=every,
        overlap=overlap.value,
        params=read_params(param),
        workspace=workspace,
    )
    _report(added, as_json)


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the schedules, with their next ticks and last runs."""
    found = list(connect().schedules.list())
    if as_json:
        emit({"schedules": found})
        return
    rows = (
        (s.id, _when(s), _next(s), s.runs, s.skipped, s.missed, s.last_run or "") for s in found
    )
    table(("ID", "WHEN", "NEXT", "RUNS", "SKIPPED", "MISSED", "LAST RUN"), rows)
    for schedule in (schedule for schedule in found if schedule.error):
        tell(f"{schedule.id}: {one_line(str(schedule.error), 1000)}")


@app.command()
def pause(id: ScheduleId, as_json: AsJson = False) -> None:
    """Start no further run. Those under way go on."""
    _report(connect().schedules.pause(id), as_json)


@app.command()
def resume(id: ScheduleId, tools: Tools = None, as_json: AsJson = False) -> None:
    """Go on with the next tick."""
    _report(connect(tools).schedules.resume(id), as_json)


@app.command()
def remove(id: ScheduleId, as_json: AsJson = False) -> None:
    """Delete a schedule. Its runs stay."""
    removed = connect().schedules.remove(id)
    emit(removed) if as_json else say(f"The schedule {id} is removed.")


def _report(schedule: "ScheduleView", as_json: bool) -> None:
    if as_json:
        emit(schedule)
    elif schedule.paused:
        say(f"The schedule {schedule.id} is paused.")
    else:
        say(f"The schedule {schedule.id} ({_when(schedule)}) is next due at {_next(schedule)}.")


def _when(schedule: "ScheduleView") -> str:
    return (
        f"every {duration(schedule.every)}"
        if schedule.every
        else f"{schedule.cron}, {schedule.zone}"
    )


def _next(schedule: "ScheduleView") -> str:
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(schedule.zone) if schedule.cron else None
    return f"{schedule.next.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if schedule.next else "paused"
