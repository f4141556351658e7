"""The command that asks a model for a plan."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agenttrace.cli.options import AsJson, Tools, connect, seconds
from agenttrace.cli.output import emit, say, tell
from agenttrace.cli.running import follow
from agenttrace.errors import Refused


def plan(
    goal: Annotated[str, Argument(metavar="GOAL", show_default=False)],
    model: Annotated[str, Option(envvar=["AGENTTRACE_MODEL", "OPENAI_MODEL"], show_default=False)],
    url: Annotated[str | None, Option(help="The model's server, else OPENAI_BASE_URL.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Else a new planned.yaml.")
    ] = None,
    run: Annotated[bool, Option("--run", help="Submit it, and follow the run.")] = False,
    workspace: Annotated[Path | None, Option(help="With --run: where commands run.")] = None,
    tries: Annotated[int, Option(min=1, max=20, help="How often a faulty plan is asked for.")] = 3,
    timeout: Annotated[str, Option(metavar="DURATION", help="For one reply.")] = "2m",
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Ask a model for a plan. Its commands will be held until an operator approves them."""
    if output and (output.exists() or not output.parent.is_dir()):
        raise Refused(f"{output} exists already, or its folder does not. Choose another --output.")
    client = connect(tools)
    made = client.plan(
        goal, model=model, url=url, tries=tries, timeout=seconds(timeout) or 1, progress=tell
    )
    if output or not run:
        names = (Path(f"planned{f'-{n}' * (n > 1)}.yaml") for n in range(1, 10**6))
        output = output or next(name for name in names if not name.exists())
        try:
            output.write_text(made.as_yaml(), "utf-8")
        except OSError as error:
            raise Refused(f"Cannot write {output}: {error.strerror}.") from None
    if run:
        follow(client.start(made, workspace=workspace), None, as_json, after=0)
    elif as_json:
        emit({"file": str(output), "plan": made.as_written()})
    else:
        say(f"Wrote {output}. Read it, and then:\n  agenttrace run {shlex.quote(str(output))}")
