"""Commands that help to write a plan."""

import importlib.util
import json
import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from agenttrace.cli.connecting import connect_agents
from agenttrace.cli.options import AsJson, Tools, connect
from agenttrace.cli.output import emit, say, tell
from agenttrace.errors import Refused

STARTER = """\
name: hello
goal: Write a greeting, and count its words
params: {who: world}
defaults:
  effect: idempotent    # these tasks are safe to repeat after a crash
  stop_on_error: true   # a command of several lines ends at the first that fails
tasks:
  - id: greet
    run: echo "Hello, $AGENTTRACE_PARAM_WHO" > greeting.txt
    outputs: [greeting.txt]
    verify: [{file: greeting.txt, contains: Hello}]

  - id: count
    needs: [greet]
    run: wc -w < greeting.txt > "$AGENTTRACE_RESULT"
    inputs: [greeting.txt]
    verify: [{result: {type: integer, minimum: 2}}]
"""


def init(
    plan: Annotated[Path, Argument(help="The file to write.")] = Path("plan.yaml"),
    as_json: AsJson = False,
) -> None:
    """Write a plan to start from, and set up coding agents. What exists is left as it is."""
    plan = plan / "plan.yaml" if plan.is_dir() else plan
    is_new = not plan.exists()
    try:
        if is_new:
            plan.write_text(STARTER)
    except OSError as error:
        raise Refused(f"Cannot write {plan}: {error.strerror}.") from None
    made = connect_agents()
    if as_json:
        emit({"plan": str(plan), "created": is_new, **made})
    else:
        done = f"Wrote {plan}." if is_new else f"{plan} exists, and was left as it is."
        say(f"{done} To run it:\n  agenttrace run {shlex.quote(str(plan))}")
        say(
            f"MCP clients find the server in {made['mcp']}. Point other agents to "
            f"{made['instructions']}, and start them with:\n"
            f"  export AGENTTRACE_TOKEN={made['token']}"
        )
    if importlib.util.find_spec("mcp") is None:
        tell("The MCP server will not start until you install AgentTrace with its `mcp` extra.")


def validate(
    plan: Annotated[Path, Argument(help="A YAML or JSON file.", show_default=False)],
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Report every fault in a plan, without running it."""
    advice = connect(tools).validate(plan)
    if as_json:
        emit({"valid": True, "faults": [], "advice": advice})
    else:
        say("\n".join([f"{plan} is valid.", *advice]))


def graph(
    source: Annotated[str, Argument(metavar="PLAN|RUN", show_default=False)],
    as_json: AsJson = False,
) -> None:
    """Print a plan's or a run's tasks in Mermaid, for a README or a pull request."""
    client = connect()
    is_file = os.path.isfile(source) or source.endswith((".yaml", ".yml", ".json")) or "/" in source
    drawing = client.graph(source) if is_file else client.run(source).graph()
    emit({"mermaid": drawing}) if as_json else say(drawing.rstrip())


def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of plans, for editors."""
    from agenttrace.client.plans import plan_schema

    print(json.dumps(plan_schema(), indent=2))
