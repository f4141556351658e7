"""Agents of the OpenAI Agents SDK, and the scenes that they play. All they do is in `ledger`."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from uuid import uuid4

import agents
from agents import Agent, Model, RunConfig, Runner, Usage, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI
from pydantic import BaseModel

from agenttrace import AsyncContext, Done
from agenttrace.adapters.openai_agents import durable

agents.set_tracing_disabled(True)


def file(name):
    ctx = AsyncContext.current()
    return (ctx.workspace if ctx else Path()) / name


def did(*words):
    with file("ledger").open("a") as ledger:
        print(*words, file=ledger)


def first_time(name):
    is_first = not file(f"{name}.seen").exists()
    file(f"{name}.seen").touch()
    return is_first


class Script(Model):
    """Answers by the number of tool results that it is shown, and gives new call ids each time.

    A turn is a list of tool calls, or a text, in which `{told}` stands for those results and
    `{asked}` for the user's last words.
    """

    model = "gpt-4o"

    def __init__(self, *turns):
        self.turns = turns

    def _next(self, input):
        results = [item["output"] for item in input if item.get("type") == "function_call_output"]
        told = [result if isinstance(result, str) else result[0]["text"] for result in results]
        asked = [item["content"] for item in input if item.get("role") == "user"][-1]
        seen = 0
        for turn in self.turns:
            if isinstance(turn, str) or (seen := seen + len(turn)) > len(told):
                break
        did("model")
        if isinstance(turn, str):
            text = turn.replace("{told}", "; ".join(told)).replace("{asked}", asked)
            output = [assistant_message(text)]
        else:
            output = [function_call(*call, call_id=uuid4().hex) for call in turn]
        usage = Usage(requests=1, input_tokens=100, output_tokens=10, total_tokens=110)
        return ScriptedModel([output], default_usage=usage)

    async def get_response(self, **request):
        return await self._next(request["input"]).get_response(**request)

    def stream_response(self, instructions, input, *request, **options):
        return self._next(input).stream_response(instructions, input, *request, **options)


@function_tool
def lookup(order: str) -> str:
    did("lookup", order)
    return "17 dollars"


@function_tool
def pay(order: str) -> str:
    if order == "bad":
        did("declined")
        raise ValueError("declined")
    did("pay", order)
    if order == "die" and first_time("pay"):
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "drop":
        raise ConnectionError("the line dropped")
    return f"paid {order}"


def find_payment(order):
    did("probe", order)
    return Done(f"found {order}") if f"pay {order}" in file("ledger").read_text() else "absent"


def calls(name, *orders):
    return [(name, {"order": order}) for order in orders]


def clerk(*orders, name="clerk", **fields):
    model = Script(calls("lookup", "A"), calls("pay", *orders), "{told}")
    return Agent(name, model=model, tools=[lookup, pay], **fields)


async def run(agent, input="Refund it", stream=False, **options):
    if not stream:
        return await Runner.run(agent, input, **options)
    result = Runner.run_streamed(agent, input, **options)
    result.deltas = [
        event.data.delta
        async for event in result.stream_events()
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
    ]
    return result


def for_refunds(orders, probe=True, approve=()):
    probes = {"pay": find_payment} if probe else None
    return durable(clerk(*orders), effects={"lookup": "none"}, reconcile=probes, approve=approve)


async def refund(stream=False, **how):
    result = await run(for_refunds(**how), stream=stream)
    assert result.context_wrapper.usage.total_tokens == 330
    assert not stream or "".join(result.deltas) == result.final_output
    return result.final_output


def refund_sync(**how):
    return Runner.run_sync(for_refunds(**how), "Refund it").final_output


SHARED = for_refunds(["A"])


async def shared():
    return (await run(SHARED.clone(instructions="Be brief"))).final_output


async def mended():
    agent = durable(Agent("clerk", model=Script(calls("pay", "A"), "{asked}"), tools=[pay]))
    result = await run(agent)
    for rejection in AsyncContext.current().rejections:
        history = [*result.to_input_list(), {"role": "user", "content": rejection.text}]
        result = await run(result.last_agent, history)
    return result.final_output


class Receipt(BaseModel):
    cents: int


async def structured():
    @function_tool(output_type=Receipt)
    def price(order: str) -> Receipt:
        did("price", order)
        return Receipt(cents=int(order))

    @function_tool
    def odd():
        return Script

    model = Script([*calls("price", "17", "x"), ("odd", {})], '{"cents": 17}')
    result = await run(
        durable(Agent("clerk", model=model, tools=[price, odd], output_type=Receipt))
    )
    outputs = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    return [repr(value) for value in (*outputs, result.final_output)]


async def failing():
    @function_tool(timeout=0.01)
    async def slow():
        did("slow")
        await asyncio.Event().wait()

    @function_tool(failure_error_function=lambda _, error: f"sorry, {error}")
    def broken():
        did("broken")
        raise ValueError("no")

    model = Script([("slow", {}), ("broken", {}), ("pay", "{not json")], "{told}")
    agent = Agent("clerk", model=model, tools=[slow, broken, pay])
    result = await run(durable(agent, reconcile={"pay": find_payment}))
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


async def own_approvals():
    async def is_large(context, arguments, call_id):
        return arguments["cents"] > 100 and first_time(call_id)

    @function_tool(needs_approval=is_large)
    def give(cents: int):
        did("give", cents)
        return "given"

    @function_tool(needs_approval=True)
    def close():
        did("close")
        return "closed"

    turn = [("give", {"cents": cents}) for cents in (5, 500, "7")] + [("close", {})]
    agent = Agent("clerk", model=Script(turn, "{told}"), tools=[give, close])
    return (await run(durable(agent))).final_output


async def handoffs():
    model = Script([("transfer_to_billing", {})], calls("pay", "A"), [("back", {})], "{told}")
    triage = durable(Agent("triage", model=model), approve=["pay"])
    back = handoff(triage, tool_name_override="back")
    billing = Agent("billing", model=model, tools=[pay], handoffs=[back])
    triage.handoffs.append(billing)
    return (await run(triage)).last_agent.name


async def delegation():
    model = Script([("transfer_to_payer", {})], calls("pay", "A"), "{asked} done")
    payer = Agent("payer", model=model, tools=[pay])
    inner = Agent("inner", model=model, handoffs=[handoff(payer)])
    model = Script([("delegate", {"input": word}) for word in ("one", "two")], "{told}")
    boss = Agent("boss", model=model, tools=[inner.as_tool("delegate", "Pays")])
    result = await run(durable(boss, approve=["pay"]))
    assert inner.model is payer.model  # outside the call it is as it was
    return result.final_output


async def parallel():
    """On the second entry the runs start in the other order, and a new one comes first."""
    agent = durable(Agent("echo", model=Script(calls("pay", "A"), "{asked}"), tools=[pay]))
    words = ["a", "b"] if first_time("entry") else ["c", "b", "a"]
    results = await asyncio.gather(*(run(agent, word) for word in words))
    return {word: result.final_output for word, result in zip(words, results, strict=True)}


async def in_a_step():
    async def attempt():
        results = [await run(SHARED, words) for words in ("one", "two")]
        if first_time("step"):
            raise ValueError("once")
        return [result.final_output for result in results]

    ctx = AsyncContext.current()
    return await ctx.step("attempt", attempt, effect="idempotent", retries=1, backoff=0)


async def new_code(change):
    is_old = first_time("entry")
    name = "clerk" if is_old or change != "name" else "teller"
    prompt = "Refund it" if is_old or change != "prompt" else "Refund it now"
    return (await run(durable(clerk("A", name=name, instructions=prompt)), prompt)).final_output


async def mcp():
    command = [str(Path(__file__).with_name("openai_agents_mcp.py")), str(file("ledger"))]
    params = {"command": sys.executable, "args": command}
    async with MCPServerStdio(
        params, require_approval="always", client_session_timeout_seconds=60
    ) as server:
        agent = Agent("clerk", model=Script(calls("ship", "A"), "{told}"), mcp_servers=[server])
        return (await run(durable(agent, effects={"ship": "external"}))).final_output


async def refused(case):
    agent, rules, config = clerk("A"), {}, RunConfig()
    if case == "name":
        rules = {"approve": ["pya"]}
    elif case == "shell":
        agent.tools.append(agents.LocalShellTool(executor=print))
    else:
        config.model = agent.model
    await run(durable(agent, **rules), run_config=config)


async def over_http(url, api, stream=False, model="gpt-4o", plain=False, hidden=False):
    async with AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
        agent = Agent("clerk", instructions="Be brief", model=model, tools=[pay])
        agents.set_default_openai_client(client, use_for_tracing=False)
        provider = None
        if api == "chat":
            provider = agents.OpenAIProvider(openai_client=client, use_responses=False)
        config = RunConfig(model_provider=provider) if provider else None
        if hidden:
            config = RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
        agent = agent if plain else durable(agent, model_provider=provider)
        result = await run(agent, stream=stream, run_config=config)
        return [result.final_output, result.to_input_list()]


async def outside():
    async def ask(*_):
        return True

    plain = clerk("A")
    agent = durable(plain, approve=["lookup"])
    assert (agent.model, agent.handoffs) == (plain.model, plain.handoffs)
    careful = agent.clone(tools=[lookup, function_tool(pay.__wrapped__, needs_approval=ask)])
    return (await run(agent)).final_output, len((await run(careful)).interruptions)
