"""Gives a coding agent its way in: a token, the MCP server, and instructions."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from agenttrace.errors import Refused

MCP_FILE = Path(".mcp.json")
INSTRUCTIONS_FILE = Path("AGENTTRACE.md")
INSTRUCTIONS = """\
# Working with AgentTrace

AgentTrace remembers what was done in a run, so that any agent can carry on after a crash.

1. `agenttrace brief RUN` says what is verified, what failed and what is next.
2. `agenttrace claim RUN --agent YOUR-NAME` prints a task and its `claim`. After a restart, add
   `--take-over`. Exit 3 means that nothing is ready.
3. Do the task. Each of these also keeps your claim, which lapses after 30 minutes of silence:
   - `agenttrace note CLAIM "what you decided, and why"`
   - `agenttrace save CLAIM '{"step": 2}'`
   - `agenttrace once CLAIM KEY -- COMMAND`, for anything that must not happen twice. Exit 1 (it
     failed) and exit 7 (it was begun before) leave its outcome unknown: do not do it another way.
4. `agenttrace submit CLAIM` runs the checks and prints what they saw. If they reject it, claim it
   again and mend it. Leave protected files as they are. If you cannot do it, say why with
   `agenttrace fail CLAIM "..."`.

Exit 6 means that the claim is lost: stop at once. `agenttrace recall "an error message"` finds what
helped before. Leave `approve`, `resolve` and `retry --again` to a person.
"""


def mcp(
    shell: Annotated[bool, Option("--shell", help="Run its commands without approval.")] = False,
    http: Annotated[
        bool, Option("--http", help="Serve streamable HTTP at /mcp, not stdio.")
    ] = False,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8766,
) -> None:
    """Serve the agents' tools over MCP."""
    from agenttrace.client import Client

    try:
        from agenttrace.mcp.transports import OverHttp, OverStdio
    except ModuleNotFoundError as error:
        raise Refused(f"{error}. Install AgentTrace with its `mcp` extra.") from None
    token = os.environ.get("AGENTTRACE_TOKEN")
    if shell and (http or token):
        raise Refused("Here the token decides that. Make one with `token create --shell`.")
    gc.enable()
    if http:
        OverHttp(host).serve(port)
    else:
        OverStdio(Client(token=token or agent_token(shell))).serve()


def agent_token(shell: bool = False) -> str:
    from agenttrace.client import Client

    return Client().tokens.kept("agent", "agent", shell=shell)


def connect_agents() -> dict[str, Any]:
    """Writes what is missing, and leaves what is there. No file in the project holds the token."""
    token = agent_token()
    server = {"command": sys.executable, "args": ["-P", "-m", "agenttrace", "mcp"]}
    try:
        settings = json.loads(MCP_FILE.read_bytes()) if MCP_FILE.exists() else {}
        servers = settings.setdefault("mcpServers", {})
        if "agenttrace" not in servers:
            servers["agenttrace"] = server | {"env": _way_to_fleet()}
            MCP_FILE.write_text(json.dumps(settings, indent=2) + "\n")
        if not INSTRUCTIONS_FILE.exists():
            INSTRUCTIONS_FILE.write_text(INSTRUCTIONS)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise Refused(f"{MCP_FILE} or {INSTRUCTIONS_FILE} cannot be updated: {error}.") from None
    return {"token": token, "mcp": str(MCP_FILE), "instructions": str(INSTRUCTIONS_FILE)}


def _way_to_fleet() -> dict[str, str]:
    from agenttrace.system.settings import find_home, project_of

    url = os.environ.get("AGENTTRACE_URL")
    remote = {"AGENTTRACE_URL": url or "", "AGENTTRACE_TOKEN": "${AGENTTRACE_TOKEN}"}
    # A fleet of the project is found from its folder. By its path, a copy would use the original.
    is_found = Path.cwd().is_relative_to(project_of(home := find_home())) and home != project_of(
        home
    )
    return remote if url else {} if is_found else {"AGENTTRACE_HOME": str(home)}
