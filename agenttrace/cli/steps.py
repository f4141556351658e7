"""Commands on the steps and waits inside a task, and on what they spend."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agenttrace.cli.options import AsJson, RunId, TaskId, connect, parsed
from agenttrace.cli.output import emit, one_line, say, table
from agenttrace.cli.summary import print_status, spent
from agenttrace.errors import Refused

if TYPE_CHECKING:
    from agenttrace.views.steps import StepView

# A value such as -1 is no flag.
NUMBERS_ARE_VALUES = {"ignore_unknown_options": True}


def steps(
    run: RunId,
    task: TaskId,
    key: Annotated[str | None, Argument(help="Show these in full.", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
    """List the steps that a task has recorded, also while it runs and after it crashed."""
    found = connect().run(run).steps(task, key)
    if as_json:
        emit({"steps": found})
    elif key is None:
        rows = ((s.name, s.kind, s.effect, s.state, s.attempt, outcome(s)) for s in found)
        table(("STEP", "KIND", "EFFECT", "STATE", "ATTEMPT", ""), rows)
    else:
        say("\n\n".join(map(_in_full, found)))


def outcome(step: "StepView") -> str:
    if step.state != "done":
        return one_line(step.error or step.arguments, 100)
    if not step.has_result:
        return f"({step.result_bytes:,} bytes)"
    return "" if step.result is None else one_line(json.dumps(step.result, ensure_ascii=False), 100)


def _in_full(step: "StepView") -> str:
    lines = {
        "Arguments": step.arguments,
        "Error": step.error,
        "Evidence": step.observed,
        "Children": step.children,
        "Model": step.model,
        "Spent": spent(step.usage),
        "Result": step.state == "done" and json.dumps(step.result, ensure_ascii=False, indent=2),
    }
    head = f"{step.name} is {step.state}, in attempt {step.attempt} ({step.kind}, {step.effect})."
    return "\n".join([head, *(f"{title}: {text}" for title, text in lines.items() if text)])


def answer(
    run: RunId,
    task: TaskId,
    key: Annotated[str, Argument(help="As `status` shows it.", show_default=False)],
    value: Annotated[str, Argument(metavar="JSON", show_default=False)],
    as_json: AsJson = False,
) -> None:
    """Answer a task's question."""
    moved = connect().run(run).answer(task, key, parsed(value))
    emit(moved) if as_json else say(f"{task} is {moved.tasks[task]}.")


def signal(
    run: RunId,
    name: Annotated[str, Argument(show_default=False)],
    value: Annotated[str, Argument(metavar="JSON", show_default=False)] = "null",
    id: Annotated[str | None, Option(help="The same name and id twice count once.")] = None,
    url: Annotated[
        bool, Option("--url", help="Only print an address at which a POST sends it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Send a signal to a run. It is kept until a task waits for it."""
    if not url:
        print_status(connect().run(run).signal(name, parsed(value), id=id), as_json)
    elif value != "null" or id is not None:
        raise Refused("--url sends nothing, so it takes no value and no --id.")
    else:
        address = connect().run(run).signal_url(name)
        emit({"url": address}) if as_json else say(address)


def budget(
    run: RunId,
    cost: Annotated[float | None, Option(min=0, metavar="N", help="The new limit.")] = None,
    tokens: Annotated[int | None, Option(min=0, metavar="N", help="The new limit.")] = None,
    task: Annotated[str | None, Option(help="Of this task and its children.")] = None,
    lift: Annotated[bool, Option("--lift", help="Take the limits away.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or set how much a run may spend."""
    if lift and (cost, tokens) != (None, None):
        raise Refused("Pass either --lift or new limits.")
    found = connect().run(run).budget(cost=cost, tokens=tokens, task=task, lift=lift)
    if as_json:
        emit(found)
        return
    limits = [
        *([] if found.cost is None else [f"a cost of {found.cost:.12g}"]),
        *([] if found.tokens is None else [f"{found.tokens:,} tokens"]),
    ]
    say(f"Spent: {spent(found.usage) or 'nothing'}.")
    say(f"Budget: {' and '.join(limits) or 'none'}." + " It is reached." * found.reached)
