"""Commands that only look. They never resume a run."""

import codecs
import sys
from itertools import islice
from typing import Annotated

from typer import Argument, Exit, Option

from agenttrace.cli.options import AsJson, At, RunId, TaskId, connect
from agenttrace.cli.output import emit, inert, say, table
from agenttrace.cli.summary import print_status, tally
from agenttrace.states import RunState, TaskState


def runs(
    state: Annotated[RunState | None, Option(help="Only runs in this state.")] = None,
    search: Annotated[str | None, Option(help="In the id, the name or the goal.")] = None,
    limit: Annotated[int, Option(min=1, help="At most this many.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List runs, the newest first."""
    found = list(islice(connect().runs(state, search), limit))
    if as_json:
        emit({"runs": found})
        return
    rows = (
        (
            run.id,
            f"{run.state}, archived" if run.archived else run.state,
            f"{run.created.astimezone():%Y-%m-%d %H:%M}",
            tally(run.counts),
            run.name,
        )
        for run in found
    )
    table(("RUN", "STATE", "STARTED", "TASKS", "NAME"), rows)


def status(run: RunId, at: At = None, as_json: AsJson = False) -> None:
    """Where a run stands, and what needs you."""
    print_status(connect().run(run).status(at), as_json)


def tasks(
    run: RunId,
    state: Annotated[TaskState | None, Option(help="Only tasks in this state.")] = None,
    at: At = None,
    as_json: AsJson = False,
) -> None:
    """List a run's tasks and their attempts."""
    found = connect().run(run).tasks(state, at)
    if as_json:
        emit({"tasks": found})
        return
    rows = (
        (
            task.id,
            "verified (not checked)"
            if task.state == "verified" and not task.checked
            else task.state,
            len(task.attempts),
            "; ".join(filter(None, (task.title if task.title != task.id else "", task.reason))),
        )
        for task in found
    )
    table(("TASK", "STATE", "ATTEMPTS", ""), rows)


def result(
    run: RunId,
    task: Annotated[
        str | None, Argument(metavar="TASK", show_default="main, or the only one")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a verified task's result, which is JSON."""
    emit(connect().run(run).result(task))


def logs(
    run: RunId,
    task: TaskId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the task ends.")] = False,
    attempt: Annotated[int | None, Option(min=1, metavar="N", help="Not the latest.")] = None,
    check: Annotated[
        int | None, Option(min=0, metavar="N", help="Its Nth check's output. 0: those under way.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print what a task printed: as text on a terminal, and byte for byte into a pipe."""
    pieces = connect().run(run).logs(task, attempt=attempt, check=check, follow=follow)
    if as_json:
        emit({"task": task, "log": b"".join(pieces).decode(errors="replace")})
    elif sys.stdout.isatty():
        for text in codecs.iterdecode(pieces, "utf-8", errors="replace"):
            print(inert(text), end="", flush=True)
    else:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def history(
    run: RunId,
    after: Annotated[int, Option(min=0, metavar="SEQ", help="Only later events.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List a run's events in order."""
    from agenttrace.cli.progress import event_line

    events = connect().run(run).history(after)
    if as_json:
        emit({"events": list(events)})
        return
    rows = (
        (e.seq, f"{e.at.astimezone():%m-%d %H:%M:%S}", e.actor, e.task or "", event_line(e))
        for e in events
    )
    table(("SEQ", "AT", "ACTOR", "TASK", "EVENT"), rows)


def audit(
    run: Annotated[str | None, Argument(metavar="RUN", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
    """Check one run, or all, against the invariants."""
    report = connect().audit(run)
    if as_json:
        emit(report)
    else:
        for found in report.violations:
            place = " ".join(filter(None, (found.run, found.task)))
            say(f"Invariant {found.invariant}, {place or 'tenant'}: {found.message}")
        say(f"Runs: {report.runs}. Tasks: {report.tasks}. Violations: {len(report.violations)}.")
    if report.violations:
        raise Exit(1)
