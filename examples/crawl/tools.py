"""A LangGraph agent that finds pages, and the tools that read them and sum them up."""

import json
from collections import Counter
from typing import TypedDict
from urllib.request import urlopen

from agenttrace import Context, Task, tool


class Exploration(TypedDict):
    index: str | None
    found: int


def get(ctx: Context, path: str) -> str:
    with urlopen(ctx.params["website"] + path, timeout=10) as reply:
        return reply.read().decode()


@tool(effect="idempotent")
def explore(ctx: Context) -> int:
    """Follow the website's index, and add a task for each page."""
    from langgraph.graph import END, START, StateGraph  # slow, and only this tool needs it

    def look(state: Exploration) -> Exploration:
        listing = json.loads(get(ctx, str(state["index"])))
        ctx.extend(
            Task(id=f"page-{n}", tool="read", args={"number": n}, uses=["website"], optional=True)
            for n in listing["pages"]
        )
        state = Exploration(index=listing["next"], found=state["found"] + len(listing["pages"]))
        ctx.save(state)  # after a crash it goes on from here
        return state

    def route(state: Exploration) -> str:
        return "look" if state["index"] else END

    graph = StateGraph(Exploration).add_node(look)
    graph.add_conditional_edges(START, route).add_conditional_edges("look", route)
    return graph.compile().invoke(ctx.checkpoint or {"index": "/index/0", "found": 0})["found"]


@tool(effect="none")
def read(ctx: Context, number: int) -> str:
    """The topic of one page."""
    return get(ctx, f"/page/{number}").split()[-1]


@tool(effect="none")
def summarise(ctx: Context) -> dict[str, object]:
    topics = Counter(ctx.results[task] for task in ctx.results if task.startswith("page-"))
    return {"read": topics.total(), "dead": sorted(ctx.failures), "topics": topics}
