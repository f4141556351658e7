"""Approvals as questions, and Pydantic AI's external events as signals."""

import json
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from pydantic import JsonValue
from pydantic_ai.durable_exec import ExternalEventError, ExternalEventWaiter
from pydantic_ai.messages import ToolCallPart

from agenttrace.adapters.pydantic_ai.conversations import (
    CONVERSATION,
    own_key,
    step_key,
    task_context,
)
from agenttrace.errors import WaitTimeout
from agenttrace.text.keys import key_of

SHOWN_CHARACTERS = 9000  # of the 10,000 that a question may have


async def is_approved(call: ToolCallPart) -> bool:
    shown = json.dumps(call.args_as_dict(), ensure_ascii=False)
    if (more := len(shown) - SHOWN_CHARACTERS) > 0:  # the digest ties the answer to all of it
        shown = f"{shown[:SHOWN_CHARACTERS]} and {more:,} more characters ({key_of(shown, size=8)})"
    conversation = CONVERSATION.get()
    who = conversation.name if conversation and conversation.is_branch else "the agent"
    key = step_key("approve", call.tool_name, call.tool_call_id)
    return bool(await task_context().ask(key, f"May {who} call {call.tool_name} {shown}?", bool))


class SignalWaiter(ExternalEventWaiter):
    """A resume token is the name of a signal."""

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        context = task_context()

        async def hand_out() -> list[Any]:
            return [token := f"resume-{context.idempotency_key}", await ask(token)]

        token, answer = await context.step(own_key("event", name), hand_out, effect="idempotent")
        try:
            value: JsonValue = await context.wait_for(token, timeout) if answer is None else answer
        except WaitTimeout as late:
            raise ExternalEventError(str(late)) from late
        return value
