"""The refund agent that every engine runs, with its scripted model and its bank.

Each trial refunds an order of its own. The ledger has a line `EVENT ORDER PID KEY` for each
`model` call, each `request` to the bank, and each `payment` that a request made.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any

import common
from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import AgentInfo, FunctionModel

AMOUNT = 40
NO_KEY = "-"

Tool = Callable[..., Awaitable[Any]]


def variant() -> str:
    return os.environ["PEER_VARIANT"]


def record(event: str, order: str, key: str = NO_KEY) -> None:
    with common.ledger().open("a") as ledger:
        ledger.write(f"{event} {order} {os.getpid()} {key}\n")


def recorded(event: str, order: str) -> list[list[str]]:
    return [entry for entry in common.entries() if entry[:2] == [event, order]]


def receipt_for(order: str) -> str:
    return f"receipt-{order}"


def answer_with(receipt: object) -> str:
    return f"Refunded. Keep {receipt}."


def find_receipt(order: str) -> str | None:
    return receipt_for(order) if recorded("payment", order) else None


async def transfer(order: str, key: str | None) -> str:
    """The bank pays once for each key. Its reply to an order's first request never arrives."""
    is_first = not recorded("request", order)
    record("request", order, key or NO_KEY)
    if not key or not any(entry[0] == "payment" and entry[3] == key for entry in common.entries()):
        record("payment", order, key or NO_KEY)
    if is_first:
        await asyncio.Event().wait()
    return receipt_for(order)


async def script(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    parts = [part for message in messages for part in message.parts]
    order = next(str(part.content) for part in parts if isinstance(part, UserPromptPart))
    results = {part.tool_name: part.content for part in parts if isinstance(part, ToolReturnPart)}
    record("model", order)
    if "look_up" not in results:
        return ModelResponse([ToolCallPart("look_up", {"order": order})])
    if "pay" not in results:
        return ModelResponse([ToolCallPart("pay", {"order": order, "amount": results["look_up"]})])
    return ModelResponse([TextPart(answer_with(results["pay"]))])


def refund_agent(
    durability: AbstractCapability[Any],
    idempotency_key: Callable[[], str],
    as_step: Callable[[Tool], Tool] = lambda tool: tool,
) -> Agent[None, str]:
    async def look_up(order: str) -> int:
        return AMOUNT

    async def pay(order: str, amount: int) -> str:
        if variant() == "lookup" and (receipt := find_receipt(order)):
            return receipt
        return await transfer(order, idempotency_key() if variant() == "key" else None)

    return Agent(
        FunctionModel(script),
        name="refund",
        tools=[as_step(look_up), as_step(pay)],
        capabilities=[durability],
    )
