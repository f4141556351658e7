"""The Python tools that tests' fleets load. Every tool host does, so slow imports come late."""

import multiprocessing
import os
import signal
import subprocess
import time
from pathlib import Path

from agenttrace import Context, Later, tool


def append(path, line):
    with open(path, "a") as file:
        print(line, file=file)


@tool(effect="none")
def echo(value=None):
    return value


@tool(effect="none")
def typed_echo(text: str, number: int = 0, flag: bool = False, path: Path = Path()):
    return [text, number, flag, path.name]


@tool(effect="none")
async def add_up(ctx: Context, extra: int = 0):
    import asyncio

    await asyncio.sleep(0)
    return sum(ctx.results.values()) + extra


@tool(effect="none")
def surroundings(ctx: Context):
    print("from print")
    subprocess.run(["echo", "from a child"], check=True)
    return {
        "run": ctx.run,
        "task": ctx.task,
        "attempt": ctx.attempt,
        "params": dict(ctx.params),
        "workspace": ctx.workspace,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
    }


@tool(effect="none")
def squares_in_parallel():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(abs, [-1, -2])


@tool(effect="none")
def result_is(ctx: Context, expected):
    return ctx.result == expected


@tool(effect="idempotent")
def fail_until(ctx: Context, attempt: int):
    if ctx.attempt < attempt:
        raise RuntimeError(f"attempt {ctx.attempt} is too early")
    return ctx.attempt


@tool(effect="none")
def unstorable():
    return object()


@tool(effect="idempotent")
def hang(ctx: Context):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    append(ctx.workspace / "pids", f"{os.getpid()}\n{child.pid}")
    time.sleep(600)


@tool(effect="idempotent")
def hog(ctx: Context, seconds: float):
    """Keeps the interpreter to itself, in calls into C that each last a good part of a lease."""
    append(ctx.workspace / "starts", ctx.attempt)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(30_000_000))


@tool(effect="idempotent")
def count_and_die(ctx: Context, steps: int):
    for step in range(ctx.checkpoint or 0, steps):
        append(ctx.workspace / "steps", f"{step} {ctx.idempotency_key} {ctx.fence}")
        ctx.save(step + 1)
        if ctx.attempt == 1 and step == 1:
            os.kill(os.getpid(), signal.SIGKILL)
    return ctx.checkpoint


@tool
def charge(ctx: Context):
    append(ctx.workspace / "ledger", ctx.task)


@tool(effect="none")
def was_charged(ctx: Context):
    ledger = ctx.workspace / "ledger"
    return "done" if ledger.exists() and ctx.task in ledger.read_text().split() else "absent"


@tool(effect="none")
def remember(ctx: Context, fact: str = "", until: str | None = None, note: str = ""):
    if fact:
        ctx.fact(fact, until)
    if note:
        ctx.note(note)


@tool(effect="none")
def leave_a_variable():
    earlier = os.environ.get("LEFT_BEHIND")
    os.environ["LEFT_BEHIND"] = "yes"
    return earlier


@tool(effect="idempotent")
def wait_for(ctx: Context, name: str, seconds: float):
    append(ctx.workspace / "looks", ctx.attempt)
    if not (ctx.workspace / name).exists():
        raise Later(seconds)


@tool(effect="none")
def gather(ctx: Context):
    return {"results": dict(ctx.results), "failures": dict(ctx.failures)}


@tool(effect="idempotent")
def fan_out(ctx: Context, tasks: list, die: bool = False):
    added = ctx.extend(tasks)
    if die and ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return added


@tool(effect="idempotent")
async def pay_once(ctx: Context, key: str, die: str = ""):
    def die_if(moment):
        if die == moment and ctx.attempt == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    async def pay():
        die_if("before")
        append(ctx.workspace / "ledger", key)
        die_if("inside")
        return {"receipt": ctx.task}

    receipt = await ctx.once(key, pay)
    die_if("after")
    assert ctx.once(key, lambda: 1 / 0) == receipt
    return receipt


@tool(effect="idempotent")
def blab(ctx: Context):
    secret = os.environ["API_KEY"]
    print(f"using {secret!r}")
    ctx.note(f"the key is {secret}")
    ctx.save([secret])
    ctx.once(f"key {ctx.attempt}", lambda: secret)
    if ctx.attempt == 1:
        raise RuntimeError(secret)
    return {secret: f"Bearer {secret}"}


@tool(effect="none")
def blab_at_length():
    raise ValueError("x" * 980 + os.environ["API_KEY"])


@tool(effect="idempotent")
def step(ctx: Context, trouble: str = ""):
    """Takes no time, unless it is in `trouble`."""
    append(ctx.workspace / "ledger", f"{ctx.task} {ctx.attempt} {os.getpid()}")
    if trouble == "slow":
        (ctx.workspace / "stuck").touch()
        while not (ctx.workspace / "go").exists():
            time.sleep(0.02)
    elif trouble == "fails":
        raise RuntimeError("it broke")
    elif trouble == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    elif trouble == "kills its slot":
        import psutil

        os.kill(psutil.Process().parent().ppid(), signal.SIGKILL)
        time.sleep(600)
    return ctx.task


@tool(effect="none")
def complain_of(folder: str):
    raise ValueError(f"cannot read {os.listdir(folder)[0]}")


@tool(effect="none")
def chatter(ctx: Context):
    while True:
        assert ctx.results.get("absent") is None
        ctx.note("still here")


@tool(effect="none")
def flood(megabytes: int):
    for _ in range(megabytes):
        print("x" * (1 << 20))


@tool(effect="idempotent")
def resume_from(ctx: Context, state):
    if ctx.attempt == 1:
        ctx.save(state)
        ctx.once(ctx.task, lambda: state)
        raise RuntimeError("once more")
    return [ctx.checkpoint, ctx.once(ctx.task, lambda: None)]


@tool(effect="none")
def start_a_program(ctx: Context):
    subprocess.run(["true"], check=True)
    return len(ctx.params["text"])


@tool(effect="idempotent")
async def pay_by_lambda(ctx: Context, die: str = ""):
    async def pay(amount):
        append(ctx.workspace / "ledger", amount)
        if die == "inside":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"paid": amount}

    import asyncio

    [receipt] = await asyncio.gather(ctx.once("pay", lambda: pay(5)))
    if die == "after" and ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return receipt


@tool(effect="none")
def text_of(megabytes: int):
    return "x" * (megabytes << 20)


@tool(effect="external")
def send():
    pass


@tool(effect="idempotent")
def mixed(ctx: Context, way: str):
    append("ledger", ctx.task)
    if way == "raises":
        raise ValueError(ctx.task)
    if way == "prints":
        print(ctx.task)
    return [ctx.task, os.environ["AGENTTRACE_TASK"], list(ctx.results) if way == "asks" else None]
