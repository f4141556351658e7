"""Commands that start, follow and stop runs."""

import gc
import math
import os
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from agenttrace.cli.options import (
    AsJson,
    Params,
    RunId,
    Timeout,
    Tools,
    Workspace,
    connect,
    read_params,
    seconds,
)
from agenttrace.cli.output import emit, say, tell
from agenttrace.cli.summary import (
    EXIT_CODES,
    print_preview,
    print_staleness,
    print_status,
    tally,
    warning_line,
)
from agenttrace.errors import Conflict, Refused, WaitTimeout
from agenttrace.text.phrases import command_line, some

if TYPE_CHECKING:
    from agenttrace.client import Run
    from agenttrace.views.runs import RunStatus

CANCEL_WAIT_SECONDS = 15
WATCH_SECONDS = 0.5


def run(
    plan: Annotated[Path, Argument(help="A YAML or JSON file.", show_default=False)],
    id: Annotated[str | None, Option(help="Names the run. The same id and plan attach.")] = None,
    param: Params = None,
    workspace: Workspace = None,
    from_run: Annotated[
        str | None, Option("--from", metavar="RUN", help="Take it over, and keep what still holds.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="With --from: only say what is kept.")
    ] = False,
    detach: Annotated[bool, Option("--detach", help="Print the run's id and return.")] = False,
    tools: Tools = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Submit a plan and follow it. Ctrl-C pauses the run."""
    limit, client, params = seconds(timeout), connect(tools), read_params(param)
    if dry_run:
        if from_run is None:
            raise Refused("--dry-run needs --from. To check a plan, use `agenttrace validate`.")
        found = client.preview(plan, from_run=from_run, params=params, workspace=workspace)
        emit(found) if as_json else print_preview(found)
        return
    try:
        started = client.start(plan, id=id, params=params, workspace=workspace, from_run=from_run)
    except Conflict as error:  # the API does not know the file
        raise Conflict(str(error).replace("run PLAN ", f"run {shlex.quote(str(plan))} ")) from None
    its_own = started.status().workspace if id and workspace else ""
    if workspace and os.path.isabs(its_own) and its_own != os.path.abspath(workspace):
        tell(f"Run {id} exists already, and keeps its workspace {its_own}.")
    if not detach:
        follow(started, limit, as_json, after=0)
    for warning in (status := started.status()).warnings:
        tell(warning_line(warning))
    if as_json:
        emit(status)
    else:
        say(started.id)
        tell(f"To follow it: {command_line('wait', [started.id])}")


def wait(run: RunId, timeout: Timeout = None, tools: Tools = None, as_json: AsJson = False) -> None:
    """Follow a run until it ends or needs somebody. Ctrl-C leaves it running."""
    limit, handle = seconds(timeout), connect(tools).run(run)
    follow(handle, limit, as_json, after=handle.status().seq, pause_on_interrupt=False)


def resume(
    run: RunId,
    workspace: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Where its files are from now on.")
    ] = None,
    timeout: Timeout = None,
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Carry on with a run after a pause or a crash, and follow it."""
    limit, handle = seconds(timeout), connect(tools).run(run)
    after = handle.status().seq
    handle.resume(workspace=workspace)
    follow(handle, limit, as_json, after)


def refresh(
    run: RunId,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what is stale.")] = False,
    watch: Annotated[bool, Option("--watch", help="Go on looking, until Ctrl-C.")] = False,
    workspace: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Send a carried run's inputs from here."),
    ] = None,
    timeout: Timeout = None,
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Find what went stale, redo it, and follow the run."""
    from agenttrace.cli.progress import showing

    limit, handle = seconds(timeout), connect(tools).run(run)
    if dry_run and watch:
        raise Refused("Pass either --dry-run or --watch.")
    if dry_run:
        found = handle.refresh(dry_run=True, workspace=workspace)
        emit(found) if as_json else print_staleness(found)
        return
    gc.enable()
    deadline = time.monotonic() + (math.inf if limit is None else limit)
    status, shown = handle.status(), 0
    with suppress(WaitTimeout, *[KeyboardInterrupt] * watch):
        while True:
            with showing(handle, status.seq) as show:
                left = deadline - time.monotonic()
                status = handle.refresh(timeout=left, progress=show, workspace=workspace)
            if not watch or time.monotonic() >= deadline:
                _end(status, as_json)
            if status.seq != shown:
                shown = status.seq
                tell(f"Run {run} {status.state}: {tally(status.counts)}. Watching; Ctrl-C ends it.")
            time.sleep(WATCH_SECONDS)
    _end(handle.status(), as_json)


def extend(
    run: RunId,
    file: Annotated[Path, Argument(help="A plan, or a list of tasks.", show_default=False)],
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Add tasks and dependencies to a run, all or nothing."""
    done = connect(tools).run(run).extend(file)
    if as_json:
        emit(done)
        return
    say(f"Added: {some(done.added) or 'nothing'}.")
    for task, needs in done.linked.items():
        say(f"{task} now also needs {some(needs)}.")


def pause(run: RunId, as_json: AsJson = False) -> None:
    """Start no further task. Those under way finish."""
    print_status(connect().run(run).pause(), as_json)


def cancel(run: RunId, as_json: AsJson = False) -> None:
    """Stop a run's tools, and start no others."""
    handle = connect().run(run)
    status = handle.cancel()
    if status.cancelling:
        with suppress(WaitTimeout):
            status = handle.wait(CANCEL_WAIT_SECONDS)
    print_status(status, as_json)


def undo(run: RunId, timeout: Timeout = None, tools: Tools = None, as_json: AsJson = False) -> None:
    """Stop a run, undo what took effect, last first, and follow that."""
    limit, handle = seconds(timeout), connect(tools).run(run)
    after = handle.status().seq
    handle.undo()
    follow(handle, limit, as_json, after, pause_on_interrupt=False, is_undo=True)


def follow(
    run: "Run",
    limit: float | None,
    as_json: bool,
    after: int,
    pause_on_interrupt: bool = True,
    is_undo: bool = False,
) -> NoReturn:
    from agenttrace.cli.progress import showing

    gc.freeze()
    gc.enable()
    try:
        tell(f"Following run {run.id}.")
        with showing(run, after) as show:
            for status in run.follow(limit):
                show(status)
    except WaitTimeout as error:
        tell(str(error))
    except KeyboardInterrupt:
        if not pause_on_interrupt:
            raise
        status = run.pause()
        if as_json:
            tell(f"To go on: {command_line('resume', [run.id])}")
    _end(status, as_json, is_undo)


def _end(status: "RunStatus", as_json: bool, is_undo: bool = False) -> NoReturn:
    print_status(status, as_json)
    raise Exit(0 if is_undo and status.undone else EXIT_CODES[status.state])
