"""Tools with steps and waits. What they do goes into the file `ledger` of their workspace."""

import asyncio
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from agenttrace import AsyncContext, Context, Done, Later, StepFailed, tool


def did(*words):
    with open("ledger", "a") as ledger:
        print(*words, file=ledger)
    return " ".join(map(str, words))


def ledger():
    return Path("ledger").read_text().splitlines() if Path("ledger").exists() else []


def first_time(name):
    try:
        Path(f"{name}.seen").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die_once(name):
    if first_time(name):
        os.kill(os.getpid(), signal.SIGKILL)


def until_file(name):
    while not Path(name).exists():
        time.sleep(0.02)


async def after_file(name):
    while not Path(name).exists():
        await asyncio.sleep(0.02)


class Receipt(BaseModel):
    order: str
    paid: date


def pay(order, then="return") -> Receipt:
    did("pay", order)
    if then == "die":
        die_once("pay")
    if then == "raise" and first_time("pay"):
        raise ConnectionError("the line dropped")
    return Receipt(order=order, paid=date(2030, 1, 2))


def find_payment(order, then="return"):
    if Path("probe-is-down").exists():
        raise OSError("the bank is closed")
    is_paid = f"pay {order}" in ledger()
    return Done(Receipt(order=order, paid=date(2030, 1, 2))) if is_paid else "absent"


@tool(effect="idempotent")
def refund(ctx: Context, then: str = "return", probe: bool = True, agree: bool = False):
    ctx.step("assess", did, "assess", effect="none")
    if agree and not ctx.ask("agree", "Refund 17?", schema=bool, timeout="3d"):
        return "declined"
    receipt = ctx.step("pay", pay, "A-17", then, reconcile=find_payment if probe else None)
    return receipt.paid.year


@tool(effect="idempotent")
def scripted(ctx: Context):
    """Does what the file `script` says now, which stands for the code of the day."""
    results = []
    for verb, key, *args in json.loads(Path("script").read_text()):
        if verb == "ask":
            results.append(ctx.ask(key, *args))
        elif verb == "fail":
            raise RuntimeError(key)
        elif verb == "think":
            results.append(
                ctx.step(key, lambda key=key: did(key) + str(len(ledger())), effect="none")
            )
        elif verb == "follow":
            results.append(ctx.step(f"{key}-{results[-1]}", did, key))
        else:
            results.append(ctx.step(key, did, key, *args, effect=verb))
    return results


class Throttled(Exception):
    headers = {"Retry-After": "1"}  # noqa: RUF012


@tool(effect="idempotent")
def flaky(ctx: Context, errors: list[str], catch: bool = False, options: dict | None = None):
    def call():
        did("call", ctx.idempotency_key, time.time())
        ctx.spend(cost=0.1, input_tokens=1)
        error = errors[len(ledger()) - 1] if len(ledger()) <= len(errors) else None
        if error == "hang":
            time.sleep(600)
        if error:
            raise {"later": Later(0.01), "throttled": Throttled()}.get(error, ValueError(error))
        return "fine"

    options = {"backoff": "10ms", **(options or {})}
    if options.pop("probe", False):
        options["reconcile"] = lambda: "absent"
    try:
        return ctx.step("call", call, **options)
    except StepFailed as failure:
        if not catch:
            raise
        return [str(failure), ctx.ask("go-on", "Go on?")]


@tool(effect="idempotent")
def nested(ctx: Context):
    def outer():
        ctx.step("pay", did, "pay")
        answer = ctx.ask("agree", "Go on?")
        if first_time("outer"):
            raise ValueError("once")
        return answer

    return ctx.step("turn", outer, effect="idempotent", retries=1, backoff=0)


def slow_pay():
    time.sleep(0.6)
    return did("pay")


def paid():
    return Done("pay") if "pay" in ledger() else "absent"


@tool(effect="idempotent")
def pay_in_pool(ctx: Context):
    def outer():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ctx.step, "pay", partial(did, "pay")).result()
            pool.submit(ctx.ask, "agree", "Go on?").result()
        if first_time("outer"):
            raise ValueError("once")

    ctx.step("turn", outer, effect="none", retries=1, backoff=0)


@tool(effect="idempotent")
def pay_when_left_behind(ctx: Context):
    def outer():
        is_first = first_time("outer")
        try:
            until_file("retried" if is_first else ".")
            ctx.step("pay", did, "pay")
        finally:
            Path("woke" if is_first else "retried").touch()

    ctx.step("turn", outer, effect="none", timeout=0.3, retries=50, backoff=0)
    until_file("woke")


@tool(effect="idempotent")
async def pay_past_timeout(ctx: AsyncContext):
    async def outer():
        await ctx.step("pay", slow_pay, reconcile=paid)

    await ctx.step("turn", outer, effect="none", timeout=0.3, retries=50, backoff=0)


@tool(effect="idempotent", own_process=True)
async def pay_in_thread(ctx: AsyncContext):
    async def pay():
        return await asyncio.to_thread(slow_pay if first_time("pay") else partial(did, "pay"))

    await ctx.step("pay", pay, timeout=0.3, retries=50, backoff=0, reconcile=paid)


@tool(effect="idempotent")
async def give_up_on(ctx: AsyncContext, effect: str):
    async def reserve():
        await after_file("gave-up")

    try:
        async with asyncio.timeout(0.2 if ctx.attempt == 1 else None):
            await ctx.step("reserve", reserve, effect=effect)
        await ctx.step("ship", did, "ship")
    except TimeoutError:
        Path("gave-up").touch()
        await ctx.step("refund", did, "refund")
    await ctx.ask("agree", "Go on?")


@tool(effect="idempotent")
async def alike_branches(ctx: AsyncContext):
    async def branch(name):
        await ctx.ask("agree", f"Pay {name}?")
        await ctx.step("pay", lambda: did("pay", name))

    await asyncio.gather(branch("a"), branch("b"))


def turn(number, point):
    did("think", number)
    if point == f"thinking {number}":
        die_once(point)
    return number


def act(number, point):
    if point == f"begun {number}":
        die_once(point)
    did("act", number)
    if point == f"acted {number}":
        die_once(point)


def acted(number, _):
    return Done() if f"act {number}" in ledger() else "absent"


def next_point(number):
    points = (f"{name} {number}" for name in ("thinking", "thought", "begun", "acted", "ended"))
    return next((point for point in points if not Path(f"{point}.seen").exists()), "")


@tool(effect="idempotent")
def dying_loop(ctx: Context, turns: int):
    """Its process is killed once at each point of each turn."""
    for number in range(turns):
        ctx.step("think", lambda n: turn(n, next_point(n)), number, effect="none")
        die_once(f"thought {number}")
        probe = lambda n: acted(n, None)  # noqa: E731
        ctx.step("act", lambda n: act(n, next_point(n)), number, reconcile=probe)
        die_once(f"ended {number}")


@tool(effect="idempotent")
def in_threads(ctx: Context, count: int):
    def branch(number):
        time.sleep((count - number) / 100 if ctx.attempt == 1 else 0)
        ctx.step("pay", did, "pay", number)
        return ctx.ask(f"agree-{number}", "Go on?") if number == 0 else number

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(branch, range(count)))


@tool(effect="idempotent")
def student(ctx: Context):
    answer = ctx.step("answer", did, "first", effect="none")
    ctx.step("pay", did, "pay")
    for rejection in ctx.rejections:
        answer = ctx.step("answer", did, "after", rejection.text, effect="none")
    return answer


@tool(effect="none")
def teacher(ctx: Context):
    assert ctx.result != "first", "say more"


@tool(effect="idempotent")
def with_secret(ctx: Context):
    secret = os.environ["STEP_SECRET"]
    value = ctx.step("log-in", lambda s: {"header": f"Bearer {s}", "json": json.dumps(s)}, secret)
    large = ctx.step("fetch", lambda: "x" * 9000 + secret, effect="none")
    ctx.ask("go-on", "Go on?")
    return value == {"header": f"Bearer {secret}", "json": json.dumps(secret)} and secret in large


@tool(effect="idempotent")
def conversation(ctx: Context, turns: int, large: int = 0):
    messages = [ctx.step("fetch", lambda: "x" * large, effect="none")]
    for number in range(turns):
        messages.append(ctx.step("turn", lambda n: f"{n} " + "word " * 40, number, effect="none"))
    ctx.ask("go-on", "Go on?")
    return sum(map(len, messages))


def crowd_once(disk):
    """Leaves the database two megabytes, which is less than tasks must."""
    if first_time(f"{disk}/crowd"):
        Path("too large to store meanwhile").write_bytes(os.urandom(3 << 20))
        Path(disk, "filler").write_bytes(bytes(shutil.disk_usage(disk).free - (2 << 20)))
        raise OSError("no room")
    return "written"


@tool(effect="idempotent")
def crowded(ctx: Context, disk: str, retries: int):
    return ctx.step("write", crowd_once, disk, effect="idempotent", retries=retries, backoff=0.01)


@tool(effect="idempotent")
async def crowded_on_a_loop(ctx: AsyncContext, disk: str, retries: int):
    options = {"effect": "idempotent", "retries": retries, "backoff": 0.01}
    return await ctx.step("write", crowd_once, disk, **options)
