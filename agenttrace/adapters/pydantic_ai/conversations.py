"""Tells one `agent.run` of a task from the others, in the same way on every entry."""

import asyncio
import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import RunContext, UserPromptPart

from agenttrace.text.keys import key_of
from agenttrace.tools.async_context import AsyncContext

MAX_KEY_CHARACTERS = 200
TAG_CHARACTERS = 8


@dataclass
class Conversation:
    name: str
    """The agent's name and a tag, such as `support:3fa2b1c0`."""
    is_branch: bool
    tools: set[str] = field(default_factory=set)
    """The names that its toolsets have listed."""
    is_checked: bool = False


CONVERSATION: ContextVar[Conversation | None] = ContextVar("conversation", default=None)
IS_BRANCH: ContextVar[bool] = ContextVar("is_branch", default=False)


def task_context() -> AsyncContext:
    context = AsyncContext.current()
    assert context, "only used inside a task"
    return context


def step_key(*parts: str) -> str:
    """A model may give a call any id."""
    key = ":".join(parts)
    if key.isprintable() and len(key) <= MAX_KEY_CHARACTERS:
        return key
    return f"{ascii(key)[1:-1][: MAX_KEY_CHARACTERS // 2]}:{key_of(ascii(key), size=8)}"


def own_key(*what: str) -> str:
    """For what a conversation does in a fixed order, such as its model calls."""
    conversation = CONVERSATION.get()
    return step_key(*what, conversation.name) if conversation else step_key(*what)


def is_in_branch() -> bool:
    """Whether this asyncio task or thread is one that the tool started, as `gather` does."""
    task = asyncio.current_task()
    frame = getattr(task and task.get_coro(), "cr_frame", None)
    if frame and str(frame.f_globals.get("__package__")).startswith("agenttrace."):
        return False
    is_main = threading.current_thread() is threading.main_thread()
    return not (is_main and len(asyncio.all_tasks()) == 1)  # as in `run_sync`


async def begin(agent: str, run: RunContext[Any]) -> Conversation:
    """Runs that follow each other are known by their order, so their prompts may change.

    Branches may start in another order on the next entry, and only their prompts tell them apart.
    """
    context, is_branch = task_context(), IS_BRANCH.get()

    async def tag(*_: object) -> str:
        return context.idempotency_key[:TAG_CHARACTERS]

    told = _prompts(run) if is_branch else []
    found = await context.step(step_key("agent", agent), tag, *told, effect="none")
    return Conversation(f"{agent}:{found}", is_branch)


def _prompts(run: RunContext[Any]) -> list[Any]:
    """With those of its history, since many conversations may go on with the same words."""
    parts = (part for message in run.messages for part in message.parts)
    return [run.prompt, *(part.content for part in parts if isinstance(part, UserPromptPart))]
