"""Plans, tools and folders for the tests of carried runs."""

import pytest

from agenttrace import Client
from tests.fleet import (
    finish,
)

TOOLS = """
import os, time
from pathlib import Path
from agenttrace import Context, tool
from helpers import WORD

@tool(effect="idempotent")
def part(n: int) -> None:
    Path(f"part{n}").write_text(Path("draft").read_text() * n)

@tool(effect="idempotent")
def write(ctx: Context) -> int:
    ctx.step("draft", lambda: Path("draft").write_text(WORD), effect="idempotent")
    ctx.wait_for("go")
    ctx.map("parts", part, [{"n": 1}, {"n": 2}], outputs="part*")
    ctx.call("last", part, {"n": 3}, outputs="part3")
    Path("all").write_text(" ".join(Path(f"part{n}").read_text() for n in (1, 2, 3)))
    return os.getpid()

@tool(effect="idempotent")
def word() -> str:
    return WORD

@tool(effect="idempotent")
def pay(ctx: Context, outside: str, waits: bool = False) -> None:
    def effect():
        Path("receipt").touch()
        if not os.path.exists(f"{outside}/pid"):
            Path(outside, "pid").write_text(f"{os.getpid()}\\n")
            time.sleep(600)
    ctx.step("before", lambda: Path("early").touch(), effect="idempotent")
    if waits:
        ctx.wait_for("go")
    ctx.step("pay", effect, effect="external", reconcile=lambda: "absent")
    assert os.path.exists("early")
"""


@pytest.fixture
def program_without_tools(monkeypatch):
    """Other tests have imported tools into this process, and those would travel too."""
    monkeypatch.setattr("agenttrace.client.plans.files_defining", lambda _: [])


def carried(*tasks, **plan):
    defaults = {"effect": "idempotent", "backoff": "50ms"}
    return {"files": "carried", "defaults": defaults, "tasks": list(tasks), **plan}


def write(folder, **files):
    for name, text in files.items():
        (path := folder / name.replace("__", "/")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


def succeeded(run):
    assert (status := finish(run)).state == "succeeded", status.attention
    return run


def with_tools(fleet, folder, token=None):
    write(folder, **{"kit.py": TOOLS, "helpers.py": "WORD = 'ab'"})
    url, token = fleet.home.api_url.read_text(), token or fleet.home.token.read_text()
    return Client(url, token, tools=[folder / "kit.py"])


def task_folders(fleet):
    return list(fleet.home.path.glob("work/*/*/carried-*"))
