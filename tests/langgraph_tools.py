"""LangGraph agents and graphs as tools. What they do goes into their workspace's `ledger`."""

import asyncio
import operator
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from agenttrace import AsyncContext, Context, Done, tool
from agenttrace.adapters.langgraph import Durability, Saver, aanswer, answer

THREAD = {"configurable": {"thread_id": "1"}}
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
PAY = [("pay", {"order": "A"})]


def here(name):
    return (ctx.workspace if (ctx := Context.current()) else Path()) / name


def did(*words):
    with here("ledger").open("a") as ledger:
        print(*words, file=ledger)


def die_if_told():
    if here("die").exists():
        here("die").unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def enter_again(ctx, times=1):
    """Waits for the test, which costs less than a kill."""
    for number in range(times):
        ctx.ask("again", f"Go on, {number}?")


class Scripted(BaseChatModel):
    """Each turn is a text, or a list of tool calls. Their ids are new each time."""

    turns: list
    call_id: str | None = None

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        number = sum(message.type == "ai" for message in messages)
        did("model", number)
        if here(f"refuse {number}").exists():
            raise ValueError("no such model")
        turn, calls = self.turns[number], []
        if not isinstance(turn, str):
            calls = [{"name": n, "args": a, "id": self.call_id or uuid4().hex} for n, a in turn]
        text = "" if calls else turn.format(last=messages[-1].text)
        about = {"model_name": "gpt-4o"}
        reply = AIMessage(text, tool_calls=calls, usage_metadata=USAGE, response_metadata=about)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def pay(order: str) -> str:
    """Pays."""
    did("pay", order)
    die_if_told()
    if order == "lost":
        raise ConnectionError("no reply")
    return f"paid {order}"


def lookup(order: str) -> str:
    """Looks an order up."""
    return order * 1000


def find_payment(order):
    return Done({"found": order}) if f"pay {order}" in here("ledger").read_text() else "absent"


def make_agent(turns, tools=(pay,), saver=None, before=(), call_id=None, **rules):
    return create_agent(
        Scripted(turns=turns, call_id=call_id),
        tools,
        middleware=[*before, Durability(**rules)],
        checkpointer={None: None, "memory": InMemorySaver(), "journal": Saver()}[saver],
    )


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(result):
    return [str(message.text) for message in result["messages"] if message.text]


@tool(effect="idempotent")
def converse(ctx: Context, turns: list, options: dict, probed: bool = False) -> list:
    agent = make_agent(turns, reconcile={"pay": find_payment} if probed else {}, **options)
    result = agent.invoke(say("hello"), THREAD)
    for _ in ctx.rejections:
        earlier = [] if options.get("saver") else result["messages"]
        result = agent.invoke({"messages": [*earlier, ("user", "mend it")]}, THREAD)
    return texts(result)


@tool(effect="idempotent")
async def converse_awaiting(ctx: AsyncContext, turns: list, options: dict) -> list:
    return texts(await make_agent(turns, **options).ainvoke(say("hello"), THREAD))


@tool(effect="none")
def is_mended(ctx: Context) -> bool:
    return ctx.result[-1] == "mended"


SHARED = make_agent(["to {last}"])


@tool(effect="idempotent")
async def side_by_side(ctx: AsyncContext) -> list:
    names = "ab" if ctx.attempt == 1 else "ba"
    results = await asyncio.gather(*(SHARED.ainvoke(say(name)) for name in names))
    await ctx.ask("again", "Go on?")
    return sorted(map(texts, results))


@tool(effect="idempotent")
def new_thread_each_time(ctx: Context) -> None:
    config = {"configurable": {"thread_id": uuid4().hex}}
    make_agent([PAY, "done"], saver="journal").invoke(say("hello"), config)
    enter_again(ctx)


class Refund(BaseModel):
    amount: int


class Refusal(BaseModel):
    why: str


@tool(effect="idempotent")
def structured(ctx: Context) -> list:
    model = Scripted(turns=[[("Refund", {"amount": "much"})], [("Refund", {"amount": 17})]])
    output = ToolStrategy(Refusal | Refund)
    agent = create_agent(model, response_format=output, middleware=[Durability()])
    refund = agent.invoke(say("hello"))["structured_response"]
    enter_again(ctx)
    return [type(refund).__name__, refund.amount]


@tool(effect="idempotent")
def delegating(ctx: Context, saver: str | None) -> list:
    def delegate(request: str) -> str:
        """Has the cashier do it."""
        return texts(make_agent([PAY, "{last}"], approve=["pay"]).invoke(say(request)))[-1]

    def hand_off(runtime: ToolRuntime) -> Command:
        """Leaves the rest to the closer."""
        did("hand off")
        note = ToolMessage("over to you", tool_call_id=runtime.tool_call_id)
        return Command(graph=Command.PARENT, goto="closer", update={"messages": [note]})

    turns = [[("delegate", {"request": "pay"})], [("hand_off", {})]]
    first = make_agent(turns, [delegate, hand_off], effects={"delegate": "idempotent"})
    graph = StateGraph(MessagesState).add_node("first", first).add_edge(START, "first")
    graph.add_node("closer", make_agent(["closed"]))
    result = graph.compile(Saver() if saver else None).invoke(say("hello"), THREAD)
    enter_again(ctx)
    return texts(result)


@tool(effect="idempotent")
async def reviewed(ctx: AsyncContext, saver: str) -> list:
    turns = [[*PAY, ("pay", {"order": "B"})], [("pay", {"order": "C"})], "done"]
    agent = make_agent(turns, saver=saver, before=[HumanInTheLoopMiddleware({"pay": True})])
    result = await agent.ainvoke(say("hello"), THREAD)
    while resume := await aanswer(result):
        result = await agent.ainvoke(resume, THREAD)
    return texts(result)


@tool(effect="idempotent")
def reviewed_delegate(ctx: Context, saver: str) -> list:
    review = [HumanInTheLoopMiddleware({"pay": True})]

    def delegate() -> str:
        """Has the cashier do it."""
        return texts(make_agent([PAY, "{last}"], before=review).invoke(say("pay")))[-1]

    turns = [[("delegate", {})], [("delegate", {})], "done"]
    agent = make_agent(turns, [delegate], saver, effects={"delegate": "idempotent"})
    result = agent.invoke(say("hello"), THREAD)
    while resume := answer(result):
        result = agent.invoke(resume, THREAD)
    return texts(result)


@tool(effect="idempotent")
def interrupting_tool(ctx: Context, saver: str) -> list:
    def careful() -> str:
        """Asks twice, and pays."""
        return pay(interrupt("First?") + interrupt("Second?"))

    agent = make_agent([[("careful", {})], "done"], [careful], saver)
    result = agent.invoke(say("hello"), THREAD)
    while resume := answer(result):
        result = agent.invoke(resume, THREAD)
    enter_again(ctx)
    return texts(result)


class Trail(TypedDict):
    trail: Annotated[list, operator.add]


def node(name):
    def run(_):
        if name.endswith("?"):
            return {"trail": [interrupt(name)]}
        if name == "wait":
            enter_again(Context.current())
        if name == "die":
            die_if_told()
        did(name)
        return {"trail": [name]}

    return name, run


def chain(*names):
    return StateGraph(Trail).add_sequence(list(map(node, names))).add_edge(START, names[0])


@tool(effect="idempotent")
def two_runs(ctx: Context) -> list:
    graph = chain("a", "die", "b").compile(Saver())
    first = graph.invoke({"trail": ["one"]}, THREAD, durability="sync")
    graph.update_state(THREAD, {"trail": ["edit"]})
    seen = graph.get_state(THREAD).values
    second = graph.invoke({"trail": ["two"]}, THREAD, durability="sync")
    enter_again(ctx, times=2)
    return [state["trail"] for state in (first, seen, second)]


@tool(effect="idempotent")
def nested_graphs(ctx: Context) -> list:
    inner = chain("a", "wait", "b").compile()
    graph = StateGraph(Trail).add_node("inner", inner).add_node(*node("beside"))
    graph.add_edge(START, "inner").add_edge(START, "beside")
    return graph.compile(Saver()).invoke({"trail": []}, THREAD)["trail"]


@tool(effect="idempotent")
def questions(ctx: Context, by_id: bool) -> list:
    graph = chain("a", "first?", "b", "second?", "third?", "c").compile(Saver())
    result = graph.invoke({"trail": []}, THREAD)
    while asked := result.get("__interrupt__"):
        resume = answer(result) if by_id else Command(resume=ctx.ask("own", asked[0].value))
        result = graph.invoke(resume, THREAD)
    return result["trail"]


@tool(effect="idempotent")
def breakpoints(ctx: Context) -> list:
    graph = chain("a", "b", "c").compile(Saver(), interrupt_before=["b", "c"])
    result = graph.invoke({"trail": []}, THREAD)
    while (ahead := graph.get_state(THREAD).next) and ctx.ask("pass", f"Run {ahead[0]}?"):
        result = graph.invoke(None, THREAD)
    return result["trail"]


def extend(trail, writes):
    return [*trail, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    trail: Annotated[list, DeltaChannel(extend)]


@tool(effect="idempotent")
def deltas(ctx: Context) -> list:
    graph = StateGraph(Deltas).add_sequence([node("a"), node("b")]).add_edge(START, "a")
    graph = graph.compile(Saver())
    results = [graph.invoke({"trail": [name]}, THREAD)["trail"] for name in ("one", "two")]
    enter_again(ctx)
    return results


@tool(effect="idempotent")
def functional(ctx: Context) -> list:
    @task
    def work(name):
        did(name)
        return name

    @entrypoint(Saver())
    def flow(first):
        return [work(first).result(), interrupt("first?"), work("b").result(), interrupt("last?")]

    result = flow.invoke("a", THREAD)
    while resume := answer(result):
        result = flow.invoke(resume, THREAD)
    enter_again(ctx)
    return result


@tool(effect="idempotent")
def edited_and_forked(ctx: Context) -> list:
    graph = chain("a", "first?", "b").compile(Saver())
    graph.invoke({"trail": []}, THREAD)
    edited = graph.invoke(Command(resume="yes", update={"trail": ["edit"]}), THREAD)
    past = next(state for state in graph.get_state_history(THREAD) if state.next == ("b",))
    forked = graph.invoke(None, graph.update_state(past.config, {"trail": ["fork"]}))
    enter_again(ctx)
    return [edited["trail"], forked["trail"]]


@tool(effect="idempotent")
def hand_built(ctx: Context, records_model: bool) -> list:
    durability = Durability()
    model = Scripted(turns=[PAY, "{last}"])
    model = durability.model(model) if records_model else model
    graph = StateGraph(MessagesState).add_node("tools", durability.tool_node([pay]))
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "model").add_edge("tools", "model")
    result = graph.add_conditional_edges("model", tools_condition).compile().invoke(say("hello"))
    enter_again(ctx)
    return texts(result)


@tool(effect="idempotent")
def long_talk(turns: int) -> int:
    script = [[("lookup", {"order": f"{number:02}"})] for number in range(turns)]
    agent = make_agent([*script, "done"], [lookup], "journal", effects={"lookup": "none"})
    return len(agent.invoke(say("hello"), THREAD)["messages"])


@tool(effect="idempotent")
def keep_secret(ctx: Context) -> bool:
    values = [os.environ["STEP_SECRET"], "é ü 支付 🙂", bytes(range(256))]
    result = chain("a").compile(Saver()).invoke({"trail": values}, THREAD)
    enter_again(ctx)
    return result["trail"] == [*values, "a"]


@tool(effect="idempotent")
def saved_at_exit() -> None:
    chain("a").compile(Saver()).invoke({"trail": []}, THREAD, durability="exit")


@tool(effect="idempotent")
async def over_http(ctx: AsyncContext, url: str) -> str:
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="-", max_retries=0, stream_usage=True)
    agent = create_agent(model, [pay], middleware=[Durability()])
    stream = agent.astream(say("hello"), stream_mode="messages")
    parts = [str(message.text) async for message, _ in stream if message.type != "tool"]
    await ctx.ask("again", "Go on?")
    return "".join(parts)


@tool(effect="idempotent")
async def over_mcp(ctx: AsyncContext) -> list:
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    server = [str(Path(__file__).with_name("langgraph_mcp_server.py")), str(here("ledger"))]
    transport = StdioTransport(sys.executable, server, keep_alive=False, log_file=here("log"))
    async with MCPAdapter(transport) as adapter:
        agent = make_agent([PAY, "done"], await adapter.list_tools())
        result = await agent.ainvoke(say("hello"))
    await ctx.ask("again", "Go on?")
    return texts(result)


@tool(effect="idempotent")
async def conformance(ctx: AsyncContext) -> dict:
    from langgraph.checkpoint.conformance import checkpointer_test, validate

    @checkpointer_test(name="Saver")
    async def saver():
        yield Saver()

    report = await validate(saver)
    return {name: vars(result) for name, result in report.results.items()}
