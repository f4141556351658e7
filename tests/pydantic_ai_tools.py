"""Pydantic AI agents with scripted models. What they do goes into their workspace's `ledger`."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls, ModelFallback
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_json

from agenttrace import AsyncContext, Context, Done, tool
from agenttrace.adapters.pydantic_ai import Durability


def ledger():
    path = Context.current().workspace / "ledger"
    return path.read_text().splitlines() if path.exists() else []


def did(*words):
    if context := Context.current():
        with open(context.workspace / "ledger", "a") as file:
            print(*words, file=file)


def returns(messages):
    return [p for message in messages for p in message.parts if isinstance(p, ToolReturnPart)]


def scripted(*turns, name="model", call_id=None):
    """Makes the calls of each turn, with new ids as a real model does. Then tells what it got."""

    async def respond(messages, info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        did(name, turn)
        if turn < len(turns):
            parts = [ToolCallPart(*call, call_id or uuid4().hex) for call in turns[turn]]
        else:
            parts = [TextPart(to_json([part.content for part in returns(messages)]).decode())]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))

    return FunctionModel(respond, model_name="gpt-4o")


class Receipt(BaseModel):
    order: str


def lookup(order: str) -> int:
    did("lookup", order)
    if order == "unknown":
        raise ModelRetry("No such order.")
    return 40


def pay(order: str) -> Receipt:
    did("pay", order)
    if order == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "broken":
        raise ConnectionError("the line dropped")
    return Receipt(order=order)


async def find_payment(order):
    return Done(Receipt(order=order)) if f"pay {order}" in ledger() else "absent"


def paying(*orders):
    return [("pay", {"order": order}) for order in orders]


async def answer_of(agent, prompt="go", **options):
    return json.loads((await agent.run(prompt, **options)).output)


async def enter_again(ctx):
    await ctx.ask("go-on", "Go on?")


def refunder(order, probe=False):
    durability = Durability(
        effects={"lookup": "none"}, reconcile={"pay": find_payment} if probe else {}
    )
    model = scripted([("lookup", {"order": "unknown"})], paying(order))
    return Agent(model, name="support", tools=[lookup, pay], capabilities=[durability])


@tool(effect="idempotent")
async def refund_order(ctx: AsyncContext, order: str, probe: bool = False):
    return await answer_of(refunder(order, probe))


approving = Agent(
    scripted(paying("A", "B", "C")), tools=[pay], capabilities=[Durability(approve=["pay"])]
)


@tool(effect="idempotent")
async def three_approvals(ctx: AsyncContext):
    result = await approving.run(f"A prompt that is new on each entry: {uuid4()}")
    return [part.outcome for part in returns(result.all_messages())]


@tool(effect="idempotent")
def approvals_sync():
    agent = Agent(scripted(paying("A")), tools=[pay], capabilities=[Durability(approve=["pay"])])
    return json.loads(agent.run_sync(f"New on each entry: {uuid4()}").output)


@tool(effect="idempotent")
async def own_approvals(ctx: AsyncContext):
    def ship(run: RunContext, order: str) -> str:
        if not run.tool_call_approved:
            raise ApprovalRequired
        did("ship", order)
        return "shipped"

    agent = Agent(
        scripted([*paying("A"), ("ship", {"order": "A"})]),
        tools=[Tool(pay, requires_approval=True), ship],
        capabilities=[Durability()],
    )
    return await answer_of(agent)


@tool(effect="idempotent")
async def resumed_by_token(ctx: AsyncContext):
    def hand_out(run, requests, token):
        did(token, requests.approvals[0].tool_call_id)

    agent = Agent(
        scripted(paying("A")),
        tools=[Tool(pay, requires_approval=True)],
        capabilities=[HandleDeferredToolCalls(hand_out), Durability()],
    )
    return await answer_of(agent)


@tool(effect="idempotent")
async def structured_output(ctx: AsyncContext):
    model = scripted([("final_result", {})], [("final_result", {"order": "A"})])
    result = await Agent(model, output_type=Receipt, capabilities=[Durability()]).run("go")
    await enter_again(ctx)
    return result.output.order


@tool(effect="idempotent")
async def with_delegate(ctx: AsyncContext):
    clerk = Agent(
        scripted(paying("A"), name="clerk"), tools=[pay], capabilities=[Durability(approve=["pay"])]
    )

    async def delegate(run: RunContext):
        return await answer_of(clerk, usage=run.usage)

    durability = Durability(effects={"delegate": "idempotent"})
    return await answer_of(
        Agent(scripted([("delegate", {})]), tools=[delegate], capabilities=[durability])
    )


@tool(effect="idempotent")
async def branches(ctx: AsyncContext):
    """They start in another order on the second entry, and their calls have one id."""

    def whose(run: RunContext) -> str:
        did("whose", run.prompt)
        return run.prompt

    model = scripted([("whose", {})], call_id="call_0")
    agent = Agent(model, tools=[whose], capabilities=[Durability()])
    prompts = "abc" if ctx.attempt == 1 else "cba"
    firsts = await asyncio.gather(*(agent.run(prompt) for prompt in prompts))
    answers = await asyncio.gather(
        *(answer_of(agent, "again", message_history=first.all_messages()) for first in firsts)
    )
    await enter_again(ctx)
    return dict(zip(prompts, answers, strict=True))


@tool(effect="idempotent")
async def any_toolset(ctx: AsyncContext):
    """None has an id, and two come after the agent is built."""

    def not_paid_yet(run: RunContext, order: str):
        if f"pay {order}" in ledger():
            raise ModelRetry("It is paid.")

    calls = [(name, {"order": name}) for name in ("bank_pay", "late", "given")]
    agent = Agent(
        scripted(*([call] for call in calls), call_id="odd\n" * 100),
        toolsets=[FunctionToolset([Tool(pay, args_validator=not_paid_yet)]).prefixed("bank")],
        capabilities=[Durability(approve=["pay"])],
    )
    agent.toolset(lambda run: FunctionToolset([Tool(pay, name="late")]))
    answer = await answer_of(agent, toolsets=[FunctionToolset([Tool(pay, name="given")])])
    await enter_again(ctx)
    return answer


@tool(effect="idempotent")
async def with_mcp(ctx: AsyncContext):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    command = [str(Path(__file__).with_name("pydantic_ai_server.py")), str(ctx.workspace)]
    server = MCPToolset(
        StdioTransport(sys.executable, ["-P", *command], keep_alive=False), init_timeout=60
    )
    agent = Agent(scripted(paying("A")), toolsets=[server], capabilities=[Durability()])
    answer = await answer_of(agent)
    await enter_again(ctx)
    return answer


@tool(effect="idempotent")
async def misspelt(ctx: AsyncContext):
    agent = Agent(scripted(paying("A")), tools=[pay], capabilities=[Durability(approve=["pya"])])
    return await answer_of(agent)


@tool(effect="idempotent")
async def falling_back(ctx: AsyncContext):
    async def down(messages, info):
        did("down")
        raise ModelHTTPError(503, "first")

    spare = scripted(name="spare")
    durability = Durability(models={"spare": spare}, model_retries=0)
    answer = await answer_of(
        Agent(FunctionModel(down), capabilities=[ModelFallback(spare), durability])
    )
    await enter_again(ctx)
    return answer


modelless = Agent(capabilities=[Durability()])


@tool(effect="idempotent")
async def given_models(ctx: AsyncContext):
    for names in ("ab", "c"):
        await asyncio.gather(*(modelless.run(name, model=scripted(name=name)) for name in names))
    with modelless.override(model=scripted(name="d")):
        await modelless.run("go")
    await enter_again(ctx)


@tool(effect="idempotent")
async def streamed_approval():
    """It has no context, and waits while its events are read."""
    agent = Agent(TestModel(), tools=[pay], capabilities=[Durability(approve=["pay"])])
    async with agent.run_stream_events("go") as events:
        return [event.event_kind async for event in events]


@tool(effect="idempotent")
async def mending(ctx: AsyncContext):
    async def respond(messages, info):
        did("model", len(messages))
        return ModelResponse([TextPart("rude" if len(messages) == 1 else "polite")])

    agent = Agent(FunctionModel(respond), capabilities=[Durability()])
    result = await agent.run("go")
    for rejection in ctx.rejections:
        result = await agent.run(rejection.text, message_history=result.all_messages())
    return result.output


@tool(effect="idempotent")
async def asking_over_http(ctx: AsyncContext, url: str, stream: bool = False):
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async with AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
        model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client))
        agent = Agent(model, name="support", tools=[pay], capabilities=[Durability()])
        if not stream:
            return (await agent.run("go")).output
        async with agent.run_stream("go") as streamed:
            text = "".join([delta async for delta in streamed.stream_text(delta=True)])
    await enter_again(ctx)
    return text
