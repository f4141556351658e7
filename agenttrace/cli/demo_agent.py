"""The demo's refund agent. Its model is a script, so that it needs no key."""

import os
import time
from pathlib import Path
from typing import Any

from agenttrace.tools.context import Context
from agenttrace.tools.registry import tool
from agenttrace.tools.steps.running import Done

PAYMENTS, MODEL_CALLS, PAYING = Path("payments.txt"), Path("model-calls.txt"), Path("pay.pid")
KILLED_WITHIN_SECONDS = 60


def _append(file: Path, line: str) -> None:
    with file.open("a") as lines:
        print(line, file=lines)


def ask_model(ctx: Context, messages: list[str]) -> dict[str, Any]:
    _append(MODEL_CALLS, messages[-1])
    ctx.spend(cost=0.002, input_tokens=40 * len(messages), output_tokens=20, model="scripted")
    if len(messages) == 1:
        return {"pay": {"order": "A-17", "amount": 40}}
    if "must name the receipt" not in messages[-1]:
        return {"answer": "Done."}
    return {"answer": f"I refunded 40 for A-17. Your {messages[1]} is attached."}


def pay(order: str, amount: int) -> str:
    _append(PAYMENTS, f"{order} {amount}")
    PAYING.write_text(str(os.getpid()))
    time.sleep(KILLED_WITHIN_SECONDS)
    return f"receipt R-{order}"


def find_payment(order: str, amount: int) -> Done | str:
    is_paid = PAYMENTS.exists() and f"{order} {amount}" in PAYMENTS.read_text()
    return Done(f"receipt R-{order}") if is_paid else "absent"


@tool(effect="idempotent")
def demo_refund(ctx: Context, request: str) -> str:
    messages = [request]

    def converse() -> str:
        while "pay" in (
            reply := ctx.step("model", lambda: ask_model(ctx, messages), effect="none")
        ):
            messages.append(ctx.step("pay", pay, *reply["pay"].values(), reconcile=find_payment))
        return str(reply["answer"])

    answer = converse()
    for rejection in ctx.rejections:
        messages += [answer, rejection.text]
        answer = converse()
    return answer


@tool(effect="none")
def demo_names_receipt(ctx: Context) -> None:
    if "receipt R-" not in ctx.result:
        raise ValueError("the answer must name the receipt")
