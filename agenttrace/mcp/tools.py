"""The tools that a model gets. Their docstrings are what it reads."""

import functools
import json
import threading
from collections.abc import Callable
from typing import Annotated, Any, Protocol

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from agenttrace.client import Client
from agenttrace.client.durations import seconds_in
from agenttrace.coding_agents.ledger import Ledger
from agenttrace.errors import AgentTraceError, Forbidden, WaitTimeout
from agenttrace.release import VERSION
from agenttrace.states import Access
from agenttrace.system.settings import DEFAULT_TENANT
from agenttrace.text import shortening
from agenttrace.text.keys import key_of, new_id
from agenttrace.views.claims import Assignment, ClaimView, OnceAnswer
from agenttrace.views.explanations import Recalled, Why
from agenttrace.views.runs import Extended, RunStatus
from agenttrace.views.steps import StepPage

VERDICT_SECONDS = 45  # clients commonly give a call a minute
INSTRUCTIONS = """\
AgentTrace remembers what was done in a run, so that any agent can carry on after a crash.
To resume a run call `brief`, then repeat: `claim`, do the task, `submit`. Call `note` and `save` as
you go. Put anything that must not happen twice between `once_begin` and `once_end`."""

RunId = Annotated[str, Field(description="The run's id.")]
ClaimId = Annotated[str, Field(description="The `claim` that the claim tool returned.")]
Key = Annotated[str, Field(description="Names the effect within the run, such as charge-order-17.")]
# With every type spelled out, since some clients send as text whatever has none.
Value = Annotated[
    bool | int | float | str | list[Any] | dict[str, Any] | None,
    Field(description="Any JSON value. Send a number as a number, not in quotes."),
]
_READS = ToolAnnotations(read_only_hint=True)


class Callers(Protocol):
    def client(self, ctx: Context) -> Client: ...

    def presence(self, ctx: Context) -> Callable[[], bool] | None:
        """Tells later whether the caller is still connected. None if that cannot be known."""


def make_server(callers: Callers, ledger: Ledger | None = None) -> MCPServer:
    """With a `ledger`, the hooks of this machine's coding agents learn of the claims."""
    server = MCPServer(
        "agenttrace",
        instructions=INSTRUCTIONS,
        version=VERSION,
        log_level="WARNING",
    )

    def tool[**P, R](function: Callable[P, R]) -> None:
        @functools.wraps(function)
        def explained(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except AgentTraceError as error:
                raise ToolError(str(error)) from None  # any other error's text is hidden

        reads = function.__name__ in ("brief", "why", "steps", "recall")
        server.add_tool(explained, annotations=_READS if reads else None)

    @tool
    def brief(
        ctx: Context,
        run: RunId,
        max_chars: int = 8000,
        claim: Annotated[str | None, Field(description="Instead, what it was given.")] = None,
        field: Annotated[str | None, Field(description="Only this field of that.")] = None,
        offset: Annotated[int, Field(ge=0, description="From this character of that.")] = 0,
    ) -> str:
        """Call this first when you resume a run. It gives the goal, what is verified, what failed
        and why, what is uncertain, and what to do next. With `claim` it reads what was `cut`."""
        if claim is None:
            return callers.client(ctx).run(run).brief(max_chars).text
        part = callers.client(ctx).claim(claim).assignment().part(field)
        text, end = json.dumps(part, ensure_ascii=False), offset + max(1, max_chars)
        return text[offset:end] + (f"\n[It goes on at offset {end}.]" if text[end:] else "")

    @tool
    def start(
        ctx: Context,
        plan: Annotated[
            dict[str, Any],
            Field(
                description='{"goal": TEXT, "tasks": [...]}. A task has an `id`, optional `needs` '
                "(ids), and one of `agent` (instructions for you or another agent), `run` (a shell "
                "command) or `tool` with `args`. `verify` lists its checks: {run: COMMAND}, "
                "{file: PATH, contains: TEXT} or {result: JSON_SCHEMA}."
            ),
        ],
        id: Annotated[str | None, Field(description="The same id and plan attach.")] = None,
        params: dict[str, str] | None = None,
        workspace: Annotated[
            str | None,
            Field(description="By default this server's folder, or a new one of your tenant."),
        ] = None,
    ) -> RunStatus:
        """Store a plan as a new run. A task or check that would run a command may be held until
        an operator approves it. A faulty plan is refused whole, with every fault."""
        client = callers.client(ctx)
        if (caller := client.identity()).role is Access.VIEWER:
            raise Forbidden("This needs the role agent, and the token's is viewer.")
        if plan.get("files") == "carried":  # this server would send its own machine's files
            raise Forbidden("Start a plan with `files: carried` with `agenttrace run`.")
        if caller.tenant != DEFAULT_TENANT and not (workspace or plan.get("workspace")):
            workspace = f"{caller.workspaces}/{key_of(id) if id else new_id()}"
        return client.start(plan, id=id, params=params, workspace=workspace).status()

    @tool
    def extend(ctx: Context, run: RunId, tasks: list[dict[str, Any]]) -> Extended:
        """Add tasks to a run, all or nothing, written as for `start`. An entry with only `id` and
        `needs` gives prerequisites to a task that has not started. Sending it twice counts once."""
        return callers.client(ctx).run(run).extend(tasks)

    @tool
    def claim(
        ctx: Context,
        run: RunId,
        agent: Annotated[str, Field(description="Your name. Keep it across restarts.")],
        task: Annotated[str | None, Field(description="Only this task.")] = None,
        cwd: Annotated[
            str | None, Field(description="Where you work, if not in the workspace.")
        ] = None,
        take_over: Annotated[bool, Field(description="End your own earlier claim.")] = False,
        wait: Annotated[float, Field(ge=0, le=VERDICT_SECONDS, description="Seconds.")] = 0,
        lease: Annotated[float | str | None, Field(description="Rarely needed.")] = None,
    ) -> Assignment:
        """Take a ready task, with its instructions, its prerequisites' results, and the attempts,
        notes and checkpoint of whoever had it before. It stays yours while you are connected. If
        `claim` is null, nothing is ready: ask again only while `run_state` is `running`."""
        client, is_present = callers.client(ctx), callers.presence(ctx)
        got = client.run(run).claim(
            agent,
            task=task,
            cwd=cwd,
            take_over=take_over,
            wait=wait,
            lease=lease,
            renewed=bool(is_present),
        )
        if got.claim and is_present:
            keep = client.claim(got.claim).keep
            threading.Thread(target=keep, args=(got.lease_seconds, is_present), daemon=True).start()
        if ledger:
            ledger.claimed(got, elsewhere=bool(cwd), lease=seconds_in(lease))
        whole, rest = got.model_dump(mode="json"), "Call `brief` with `claim` and `field`."
        return Assignment(**shortening.shortened(whole, shortening.DEFAULT_CHARACTERS, rest))

    @tool
    def note(
        ctx: Context,
        claim: ClaimId,
        text: str,
        fact: Annotated[bool, Field(description="Something learned, not a decision.")] = False,
        until: Annotated[
            str | None, Field(description="How long a fact holds, such as 7d.")
        ] = None,
    ) -> str:
        """Record a decision and its reason, or a fact, for whoever comes after you."""
        callers.client(ctx).claim(claim).note(text, fact=fact or bool(until), until=until)
        return "Noted."

    @tool
    def save(ctx: Context, claim: ClaimId, checkpoint: Value) -> str:
        """Store your progress as JSON. If you are interrupted, the next attempt gets it."""
        callers.client(ctx).claim(claim).save(checkpoint)
        return "Saved."

    @tool
    def once_begin(ctx: Context, claim: ClaimId, key: Key) -> OnceAnswer:
        """Call this before an effect that must not happen twice. Carry it out only if `run` is
        true, and then call `once_end`. If `run` is false it is done already, with that `result`.
        On an error its outcome is unknown: do not carry it out."""
        return callers.client(ctx).claim(claim).once_begin(key)

    @tool
    def once_end(ctx: Context, claim: ClaimId, key: Key, result: Value = None) -> OnceAnswer:
        """Record that the effect has happened, with its result. If you end the task without this,
        it is `uncertain` until an operator looks."""
        return callers.client(ctx).claim(claim).once_end(key, result)

    @tool
    def submit(ctx: Context, claim: ClaimId, result: Value = None) -> ClaimView:
        """Hand in the task. The verifier runs its checks, and you get what they saw. If `verified`
        is false, claim the task again and mend it. If it is null, call this again to wait on."""
        held = callers.client(ctx).claim(claim)
        try:
            return held.submit(result, timeout=VERDICT_SECONDS)
        except WaitTimeout:
            return held.status()

    @tool
    def fail(ctx: Context, claim: ClaimId, text: str) -> ClaimView:
        """Say that you could not do the task, and why. That spends one of its retries."""
        return callers.client(ctx).claim(claim).fail(text)

    @tool
    def unclaim(ctx: Context, claim: ClaimId) -> ClaimView:
        """Give the task back for somebody else. That spends no retry, and keeps your checkpoint."""
        return callers.client(ctx).claim(claim).unclaim()

    @tool
    def why(ctx: Context, run: RunId, task: str) -> Why:
        """Why a task is as it is: what blocks it, its attempts, and each decision's evidence."""
        return callers.client(ctx).run(run).why(task)

    @tool
    def steps(
        ctx: Context,
        run: RunId,
        task: str,
        key: Annotated[str | None, Field(description="Only these, with large results.")] = None,
        last: Annotated[int, Field(ge=1, le=1000, description="How many.")] = 20,
    ) -> StepPage:
        """The last model calls, tool calls and waits that a Python task has recorded, with their
        results. It also works while the task runs, and after it has crashed."""
        return StepPage(steps=callers.client(ctx).run(run).steps(task, key)[-last:])

    @tool
    def signal(
        ctx: Context,
        run: RunId,
        name: str,
        value: Value = None,
        id: Annotated[str | None, Field(description="The same name and id count once.")] = None,
    ) -> RunStatus:
        """Send a signal to a run. One task that waits for that name gets it, now or later."""
        return callers.client(ctx).run(run).signal(name, value, id=id)

    @tool
    def recall(ctx: Context, text: str, limit: int = 10) -> Recalled:
        """Search all runs' failures, repairs, facts and notes. Try it with an error message."""
        return Recalled(results=callers.client(ctx).recall(text, limit))

    return server
