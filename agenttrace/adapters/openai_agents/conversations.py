"""Finds which recorded conversation a call of `Runner.run` continues.

Their order cannot tell alone, since parallel runs start in any order. Nor can their input, which
new code may word differently. So a run takes the conversation that began with its input, and else
the oldest one of its agent that no other run comes for.
"""

import asyncio
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from agents import MultiProvider, RunContextWrapper
from pydantic import BaseModel
from pydantic_core import to_json

from agenttrace.adapters.openai_agents.keys import key_for
from agenttrace.text.keys import key_of, new_id
from agenttrace.tools.async_context import AsyncContext
from agenttrace.tools.context import Context

GRACE_SECONDS = 2.0  # for a parallel run to come for its own conversation
PAUSE_SECONDS = 0.02


@dataclass
class Conversation:
    """One call of `Runner.run`, through all its handoffs."""

    name: tuple[str, int] | None = None
    answers: int = 0
    provider: MultiProvider = field(default_factory=MultiProvider)

    async def next_key(self, ctx: AsyncContext, agent: str, input: Any) -> str:
        if self.name is None:
            digest = key_of(to_json(input, fallback=repr).decode(), size=8)
            self.name = agent, await _openings(ctx, agent).number_for(ctx, agent, digest)
        agent, number = self.name
        return key_for("model", agent, f"{number}.{self.answers + 1}")


class Opening(BaseModel):
    id: str
    input: str
    """A digest."""
    conversation: int


class _Openings:
    """Those of one agent that this entry has read from the journal."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read: dict[str, Opening] = {}
        self._taken: set[int] = set()
        self._readers: set[str] = set()

    async def number_for(self, ctx: AsyncContext, agent: str, digest: str) -> int:
        id = new_id()

        async def open_anew(agent: str) -> Opening:
            """It runs only once every recorded opening has been handed out."""
            self._readers.discard(id)
            deadline = time.monotonic() + GRACE_SECONDS
            while not (number := self._take(digest)):
                if not (self._readers or self._free()) or time.monotonic() > deadline:
                    number = self._take_any()
                    break
                await asyncio.sleep(PAUSE_SECONDS)
            return Opening(id=id, input=digest, conversation=number)

        while not (number := self._take(digest)):
            self._readers.add(id)
            try:
                # With the name as its argument, a renamed agent cannot repeat an effect unseen.
                opening = await ctx.step("conversation", open_anew, agent, effect="none")
                self._add(opening)
            finally:
                self._readers.discard(id)
            if opening.id == id:
                return opening.conversation
        return number

    def _add(self, opening: Opening) -> None:
        with self._lock:
            if opening.id in self._read:  # a step around them all is being tried again
                self._read, self._taken = {}, set()
            self._read[opening.id] = opening

    def _free(self) -> list[Opening]:
        return [one for one in list(self._read.values()) if one.conversation not in self._taken]

    def _take(self, digest: str) -> int | None:
        with self._lock:
            number = next((one.conversation for one in self._free() if one.input == digest), None)
            self._taken.update([number] if number else ())
            return number

    def _take_any(self) -> int:
        with self._lock:
            new = max(self._taken, default=0) + 1
            self._taken.add(number := min((one.conversation for one in self._free()), default=new))
            return number


_OPENINGS: WeakKeyDictionary[Any, dict[tuple[str, str], _Openings]] = WeakKeyDictionary()
_BY_RUN: WeakKeyDictionary[RunContextWrapper[Any], Conversation] = WeakKeyDictionary()
_CURRENT: ContextVar[Conversation | None] = ContextVar("agenttrace_conversation", default=None)


def begin_turn(run: RunContextWrapper[Any]) -> None:
    """A model is not told which run calls it, so the agent says it before each turn."""
    _CURRENT.set(_BY_RUN.get(run) or _BY_RUN.setdefault(run, Conversation()))


def current() -> Conversation:
    return _CURRENT.get() or Conversation()


def _openings(ctx: AsyncContext, agent: str) -> _Openings:
    """Inside a step the idempotency key is that step's, whose inner steps are counted apart."""
    of_entry = _OPENINGS.setdefault(Context.current(), {})
    return of_entry.setdefault((ctx.idempotency_key, agent), _Openings())
