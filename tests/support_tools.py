"""A support agent with a scripted model, and others that the dashboard's tests look at."""

import os
import signal
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from agenttrace import Context, Done, tool

PAYMENTS = Path("payments")
TURNS = [
    ("Let me look at the order.", "look_up"),
    ("The parcel was lost, so all 40 are due.", "pay"),
    ("You have been refunded.", None),
    ("I refunded 40 for A-17. Your receipt is R-1042.", None),
]


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)


def ask_model(ctx, turn, gate):
    text, call = TURNS[turn]
    for word in text.split():
        ctx.emit(f"{word} ")
    ctx.emit("\n")
    if gate:
        wait_for(gate)
    time.sleep(0.01)
    ctx.spend(cost=0.002, input_tokens=400 + 90 * turn, output_tokens=20, model="scripted")
    calls = [{"type": "function", "function": {"name": call}}] if call else []
    return {"choices": [{"message": {"role": "assistant", "content": text, "tool_calls": calls}}]}


def look_up(order):
    return {"total": 40, "parcel": "lost"}


def pay(order, amount):
    PAYMENTS.write_text(f"{PAYMENTS.read_text() if PAYMENTS.exists() else ''}{order} {amount}\n")
    os.kill(os.getpid(), signal.SIGKILL)


def find_payment(order, amount):
    return Done("receipt R-1042") if PAYMENTS.exists() else "absent"


@tool(effect="idempotent")
def support(ctx: Context, gate: str = "", probe: bool = True):
    def think(turn, gate=""):
        reply = ctx.step("model", lambda: ask_model(ctx, turn, gate), effect="none")
        return reply["choices"][0]["message"]["content"]

    think(0, gate)
    ctx.step("look_up", look_up, "A-17", effect="none")
    think(1)
    if not ctx.ask("agree", "Refund 40 for A-17?", schema=bool):
        return "declined"
    receipt = ctx.step("pay", pay, "A-17", 40, reconcile=find_payment if probe else None)
    answer = think(2)
    if ctx.rejections:
        answer = think(3)
    return {"answer": answer, "receipt": receipt}


@tool(effect="none")
def names_receipt(ctx: Context):
    if "R-" not in ctx.result["answer"]:
        raise ValueError("the answer must name the receipt")


class Refund(BaseModel):
    amount: int = Field(description="In cents", le=10**18)
    way: Literal["card", "voucher"]
    urgent: bool
    note: str | None = None
    copies: list[str] = []


@tool(effect="idempotent")
def ask_for_refund(ctx: Context):
    return ctx.ask("refund", "What shall be refunded?", schema=Refund)


@tool(effect="idempotent")
def ask_with(ctx: Context, schema: dict):
    return ctx.ask("value", "Which?", schema=schema)


@tool(effect="idempotent")
def ask_about_quote(ctx: Context):
    return ctx.ask("agree", f"Pay {ctx.results['quote']}?", schema=bool)


@tool(effect="idempotent")
def chat_until(ctx: Context, gate: str):
    while not Path(gate).exists():
        ctx.step("turn", time.sleep, 0.05, effect="none")


@tool(effect="idempotent")
def ask_again(ctx: Context):
    return [ctx.ask("agree", f"Pay {amount}?", schema=bool) for amount in (1, 1000)]


@tool(effect="idempotent")
def count_up(ctx: Context, steps: int):
    for number in range(steps):
        ctx.step("count", str, number, effect="none")
    return ctx.step("long", lambda: "x" * 300_000 + "the end", effect="none")


@tool(effect="idempotent")
def raise_in_once(ctx: Context):
    def pay():
        raise ConnectionError("the line dropped")

    ctx.once("card", pay)
