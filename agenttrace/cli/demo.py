"""Runs an agent and the example project through the public client, and kills their executors."""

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
from agenttrace.cli.steps import steps
from agenttrace.cli.summary import EXIT_CODES, print_status
from agenttrace.errors import PlanError, Refused
from agenttrace.states import MAIN_TASK, RunState
from agenttrace.system.settings import find_home

if TYPE_CHECKING:
    from agenttrace.client import Client, Run
    from agenttrace.views.runs import RunStatus

PROJECT = Path(__file__).parents[1] / "demo"
AGENT_TOOLS = "agenttrace.cli.demo_agent"
AGENT_FILES = ("payments.txt", "model-calls.txt")


def demo(
    workspace: Annotated[Path | None, Option(help="A new or empty folder to work in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch an agent be killed just after it pays, and a small project be repaired and built."""
    client = connect([AGENT_TOOLS])
    client.ps()  # refuses a remote fleet, whose processes are not ours to kill
    folder = _copy_project(workspace)
    agent = _show_agent(client, folder, as_json)
    run = connect().start(folder / "plan.yaml", params={"python": sys.executable, "pause": "60"})
    tell(f"Following run {run.id} in {folder}.")
    status = _follow(client, run, folder / "build.pid", "in the middle of the build")
    if as_json:
        emit(dict(status) | {"why": run.why("test"), "agent": agent})
    else:
        print_status(status, as_json)
        for artifact in (f for attempt in run.task("build").attempts for f in attempt.artifacts):
            say(f"Built and checked: {folder / artifact.path}")
        say(f"\n$ agenttrace why {run.id} test")
        print_why(run.why("test"))
    raise Exit(EXIT_CODES[status.state] or (EXIT_CODES[agent.state] if agent else 0))


def _show_agent(client: "Client", folder: Path, as_json: bool) -> "RunStatus | None":
    request, check = {"request": "Refund order A-17."}, {"tool": "demo_names_receipt"}
    try:
        run = client.start("demo_refund", args=request, verify=check, retries=1, workspace=folder)
    except PlanError:
        tell("This fleet's workers lack the demo's agent, so it is left out.")
        return None
    tell(f"Following the agent's run {run.id}.")
    status = _follow(client, run, folder / "pay.pid", "just after the agent has paid")
    if as_json:
        return status
    print_status(status, as_json)
    if status.state is RunState.SUCCEEDED:
        say(f"\n$ agenttrace steps {run.id} main")
        steps(run.id, MAIN_TASK)
        paid, asked = ((folder / name).read_text().splitlines() for name in AGENT_FILES)
        repeated = len(asked) - len(set(asked))
        say(f"\nPayments: {len(paid)}. Model calls: {len(asked)}, of which {repeated} repeated.")
        say(f"Its verified answer: {run.result()}\n")
    return status


def _follow(client: "Client", run: "Run", pid_file: Path, moment: str) -> "RunStatus":
    from agenttrace.cli.progress import showing

    with showing(run, after=0) as show:
        for status in run.follow():
            show(status)
            _kill_executor_of(client, pid_file, moment)
    return status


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


def _kill_executor_of(client: "Client", pid_file: Path, moment: str) -> None:
    """Only the process of the one slot, so that other runs on the fleet come to no harm."""
    import psutil

    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        _guard, slot, worker, *_ = psutil.Process(int(pid_file.read_text())).parents()
        pid_file.unlink()
        if any((p.role, p.pid) == ("executor", worker.pid) for p in client.ps().processes):
            tell(f"Killing the executor process {slot.pid} {moment}.")
            slot.kill()
