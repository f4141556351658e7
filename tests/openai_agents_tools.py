"""Tools that run agents of the OpenAI Agents SDK. Only a process that runs one imports the SDK."""

import sys
from pathlib import Path

from agenttrace import AsyncContext, Context, tool


def cast():
    if (root := str(Path(__file__).parents[1])) not in sys.path:
        sys.path.append(root)
    from tests import openai_agents_cast

    return openai_agents_cast


@tool(effect="idempotent")
async def play(ctx: AsyncContext, scene: str, options: dict, again: bool = False):
    """With `again`, it is entered a second time, and what it returns comes from a replay."""
    result = await getattr(cast(), scene)(**options)
    if again:
        await ctx.ask("again", "Again?")
    return result


@tool(effect="idempotent")
async def play_alone(scene: str, options: dict):
    return await getattr(cast(), scene)(**options)


@tool(effect="idempotent")
def play_sync(scene: str, options: dict):
    return getattr(cast(), scene)(**options)


@tool(effect="none")
def is_polite(ctx: Context):
    assert "please" in ctx.result, "say please"
