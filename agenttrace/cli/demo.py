"""Runs the example project through the public client, and kills an executor on the way."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from agenttrace.cli.explaining import print_why
from agenttrace.cli.options import AsJson, connect
from agenttrace.cli.output import emit, say, tell
from agenttrace.cli.summary import EXIT_CODES, print_status
from agenttrace.errors import Refused
from agenttrace.system.settings import find_home

if TYPE_CHECKING:
    from agenttrace.client import Client

PROJECT = Path(__file__).parents[1] / "demo"


def demo(
    workspace: Annotated[Path | None, Option(help="A new or empty folder to work in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch a small project fail its tests, get repaired, lose an executor, and be built."""
    from agenttrace.cli.progress import showing

    client = connect()
    client.ps()  # refuses a remote fleet, whose processes are not ours to kill
    folder = _copy_project(workspace)
    run = client.start(folder / "plan.yaml", params={"python": sys.executable, "pause": "60"})
    tell(f"Following run {run.id} in {folder}.")
    with showing(run, after=0) as show:
        for status in run.follow():
            show(status)
            _kill_executor_of(client, folder / "build.pid")
    if as_json:
        emit(dict(status) | {"why": run.why("test")})
    else:
        print_status(status, as_json)
        for artifact in (f for attempt in run.task("build").attempts for f in attempt.artifacts):
            say(f"Built and checked: {folder / artifact.path}")
        say(f"\n$ agenttrace why {run.id} test")
        print_why(run.why("test"))
    raise Exit(EXIT_CODES[status.state])


def _copy_project(workspace: Path | None) -> Path:
    try:
        if workspace is None:
            from agenttrace.deploy.local.home import Home

            (home := Home(find_home())).prepare()
            workspace = Path(tempfile.mkdtemp(prefix="demo-", dir=home.path))
        elif workspace.exists() and os.listdir(workspace):
            raise Refused(f"{workspace} is not empty.")
        for source in PROJECT.rglob("*.*"):
            if "__pycache__" not in source.parts:
                (copy := workspace / source.relative_to(PROJECT)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(source, copy)  # writable, even if the installed files are not
    except OSError as error:
        raise Refused(f"The demo's folder cannot be made: {error}.") from None
    return workspace.absolute()


def _kill_executor_of(client: "Client", pid_file: Path) -> None:
    """Only the process of the one slot, so that other runs on the fleet come to no harm."""
    import psutil

    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        _guard, slot, worker, *_ = psutil.Process(int(pid_file.read_text())).parents()
        pid_file.unlink()
        if any((p.role, p.pid) == ("executor", worker.pid) for p in client.ps().processes):
            tell(f"Killing the executor process {slot.pid} in the middle of the build.")
            slot.kill()
