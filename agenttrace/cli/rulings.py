"""Commands by which an operator settles a task."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from agenttrace.cli.options import AsJson, RunId, TaskId, Tools, connect, parsed
from agenttrace.cli.output import emit, say, tell
from agenttrace.cli.steps import answer
from agenttrace.errors import Refused

if TYPE_CHECKING:
    from agenttrace.views.runs import Moved

Attempt = Annotated[
    int | None, Option(metavar="N", help="Refuse unless this is still the task's latest attempt.")
]


def approve(run: RunId, task: TaskId, attempt: Attempt = None, as_json: AsJson = False) -> None:
    """Let a held task start, or repeat its effect."""
    _report(connect().run(run).approve(task, attempt=attempt), as_json)


def reject(
    run: RunId,
    task: TaskId,
    reason: Annotated[str, Option(help="Kept with the decision.")] = "",
    attempt: Attempt = None,
    as_json: AsJson = False,
) -> None:
    """Fail a held task instead of starting it."""
    _report(connect().run(run).reject(task, reason, attempt=attempt), as_json)


def retry(
    run: RunId,
    task: Annotated[str | None, Argument(metavar="TASK", show_default=False)] = None,
    failed: Annotated[bool, Option("--failed", help="Every failed task.")] = False,
    again: Annotated[
        bool, Option("--again", help="Even if an external effect may happen twice.")
    ] = False,
    accept_protected: Annotated[
        bool, Option("--accept-protected", help="Take the protected files as they are now.")
    ] = False,
    from_step: Annotated[
        str | None, Option("--from", metavar="KEY", help="Forget the safe steps from this one on.")
    ] = None,
    attempt: Attempt = None,
    as_json: AsJson = False,
) -> None:
    """Run a failed task again, with its retries renewed."""
    if failed == (task is not None):
        raise Refused("Name one task, or pass --failed.")
    if failed and from_step is not None:
        raise Refused("--from is for one task.")
    how = {"again": again, "accept_protected": accept_protected}
    moved = connect().run(run).retry(task, attempt=attempt, from_step=from_step, **how)
    _report(moved, as_json)


def resolve(
    run: RunId,
    task: TaskId,
    done: Annotated[bool, Option("--done", help="It happened: verify the task.")] = False,
    absent: Annotated[bool, Option("--absent", help="It did not: run the task again.")] = False,
    key: Annotated[str | None, Option(help="Which of its steps or `once` effects.")] = None,
    result: Annotated[str, Option(metavar="JSON", help="With --done: what it returned.")] = "null",
    attempt: Attempt = None,
    as_json: AsJson = False,
) -> None:
    """Say whether an uncertain task's effect happened."""
    if done == absent:
        raise Refused("Pass either --done or --absent.")
    handle, value = connect().run(run), parsed(result)
    _report(handle.resolve(task, done=done, key=key, attempt=attempt, result=value), as_json)


def repair(
    run: RunId,
    task: TaskId,
    file: Annotated[Path, Argument(help="A plan.", show_default=False)],
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Run a plan's tasks before a failed task. If that mends it, they become a procedure."""
    _report(connect(tools).run(run).repair(task, file), as_json)


def invalidate(
    run: RunId,
    task: TaskId,
    reason: Annotated[str, Option(help="Kept with the decision.")] = "",
    attempt: Attempt = None,
    as_json: AsJson = False,
) -> None:
    """Execute a task again, and verify again all that is downstream."""
    _report(connect().run(run).invalidate(task, reason, attempt=attempt), as_json)


def _report(moved: "Moved", as_json: bool) -> None:
    if as_json:
        emit(moved)
    else:
        say(
            "\n".join(f"{task} is {state}." for task, state in moved.tasks.items())
            or "No task moved."
        )
    for reason in moved.skipped.values():
        tell(reason)
    if moved.skipped and not moved.tasks:
        raise Exit(Refused.exit_code)


COMMANDS: list[Callable[..., None]] = [answer, approve, reject, retry, resolve, repair, invalidate]
