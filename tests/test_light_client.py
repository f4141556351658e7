"""The client alone, on its oldest Python and libraries, with a fleet from elsewhere."""

import ast
import json
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from agenttrace import Refused, release
from agenttrace.system.interpreters import checked_python
from agenttrace.tools import fingerprints
from tests.fleet import finish
from tests.programs import ROOT, lacking

TOOLS = """
import asyncio, os, subprocess, sys, time
from agenttrace import AsyncContext, Context, Later, StepFailed, tool
import only_here

@tool(effect="idempotent")
def where(ctx: Context, count: int):
    def pay():
        open("paid", "a").write("x")
        return f"receipt {count:>{3}}"
    receipt = ctx.step("pay", pay, effect="external")
    if ctx.attempt == 1:
        os.kill(os.getpid(), 9)
    return [sys.version_info[:2], only_here.WORD, receipt, ctx.ask("go", "Go on?")]

@tool(effect="idempotent")
async def sharing(ctx: AsyncContext):
    try:
        await ctx.step("slow", asyncio.sleep, 60, timeout=0.05, effect="none")
    except StepFailed as error:
        both = await asyncio.gather(ctx.sleep("a", 0.01), ctx.wait_for("news"))
        return [error.error, both[1]]

@tool(effect="idempotent")
async def leaving(ctx: AsyncContext):
    open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
    raise ValueError("no")
"""
SCRIPT = """
import asyncio, json, sys, pydantic_core
import agenttrace
from agenttrace import AsyncClient, Client, Plan, PlanError, Procedure
from tools import leaving, sharing, where

seen = {"names": [name for name in agenttrace.__all__ if not getattr(agenttrace, name)]}
client = Client()
run = client.start(where, args={"count": 2}, id="where")
run.wait(60)
run.answer("main", "go", "yes")
seen["where"] = [run.wait(60).state, run.result(), run.refresh(dry_run=True).stale]

async def share():
    run = await AsyncClient().start(sharing)
    await run.signal("news", 5)
    assert (status := await run.wait(60)).state == 'succeeded', status.attention
    return await run.result()
seen["sharing"] = asyncio.run(share())
seen["leaving"] = f"{client.start(leaving).wait(60).state}"

run = client.start("plan.yaml", params={"who": "you"}, budget={"cost": 3})
seen["file"] = [run.wait(60).state, run.status().name, run.budget().cost]
mending = Procedure(id="p", when={"output": "x+"}, repair=[{"id": "r", "run": "true"}])
plan = Plan(tasks=[{"id": "a", "run": "true", "inputs": "{a,b}.txt"}], procedures=[mending])
seen["plan"] = [client.start(plan).wait(60).state, "a" in client.graph(plan), client.validate(plan)]
try:
    client.validate("bad.yaml")
except PlanError as error:
    seen["fault"] = str(error)
sent = client.start(where, args={"count": 1}, files="carried", inputs="*.yaml", outputs="paid")
sent.wait(60)
sent.answer("main", "go", "yes")
seen["carried"] = [sent.wait(60).state, sent.download("main", "back"), sent.refresh().stale]
seen["upkeep"] = [
    client.backup("backup.zip").tenants,
    "api" in [process.role for process in client.ps().processes],
    client.doctor()[0].state,
    "#token=" in client.ui(),
]
try:
    client.backup("backup.zip")
except agenttrace.Refused as error:
    seen["refused"] = str(error)
seen["nested"] = pydantic_core.to_jsonable_python(run.tasks()[0].attempts)[0]["outcome"]
seen["heavy"] = sorted({"celery", "fastapi", "redis", "jsonschema", "psutil"} & set(sys.modules))
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """By way of its source package."""
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT / "client"]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(tmp_path_factory, wheel):
    if not (oldest := ROOT / ".tools/oldest/bin/python").exists():
        lacking("Python 3.10")
    folder = tmp_path_factory.mktemp("theirs") / "an env"
    options = ["--system-site-packages", "--without-pip"]
    subprocess.run([oldest, "-m", "venv", *options, folder], check=True)
    python = folder / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-index", wheel], check=True)
    (folder / "lib/python3.10/site-packages/only_here.py").write_text("WORD = 'theirs'")
    return python


def run_script(python, fleet, text, **variables):
    program = str(Path(sys.executable).with_name("agenttrace"))
    env = fleet.env | {"AGENTTRACE_FLEET": program} | variables
    (fleet.folder / "script.py").write_text(text)
    command = [python, "-W", "error", "script.py"]
    return subprocess.run(command, cwd=fleet.folder, env=env, capture_output=True, text=True)


def test_it_starts_the_fleet_and_has_its_tools_run_in_its_own_python(python, new_fleet):
    fleet = new_fleet()
    (fleet.folder / "tools.py").write_text(TOOLS)
    (fleet.folder / "plan.yaml").write_text(
        "params: {who: me}\ntasks:\n- {id: 1.10, run: 'true'}\n"
    )
    (fleet.folder / "bad.yaml").write_text("tasks:\n- id: a\n  run: 'true'\n  needs: b\n")
    done = run_script(python, fleet, SCRIPT)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen.pop("where") == ["succeeded", [[3, 10], "theirs", "receipt   2", "yes"], []]
    assert (fleet.folder / "paid").read_text() == "x"
    assert not Path("/proc", (fleet.folder / "pid").read_text(), "exe").exists()
    assert "bad.yaml has 1 fault:\n  line 4" in seen.pop("fault")
    assert "exists already" in seen.pop("refused")
    assert "`external` only by default: a" in " ".join(seen["plan"].pop())
    assert seen == {
        "names": [],
        "sharing": ["timed out after 0.05s", 5],
        "leaving": "failed",
        "file": ["succeeded", "plan", 3],
        "plan": ["succeeded", True],
        "carried": ["succeeded", ["paid"], []],
        "upkeep": [["default"], True, "ok", True],
        "nested": "succeeded",
        "heavy": [],
    }

    # The fleet's own commands go on in that Python.
    fleet.cli("down")
    task = {"id": "a", "tool": "where", "args": {"count": 1}}
    (fleet.folder / "later.json").write_text(json.dumps({"tasks": [task]}))
    assert "Go on?" in fleet.cli("run", "later.json", expect=None).stdout


def test_the_fleet_is_told_a_python_and_refuses_an_unfit_one(python, new_fleet, tmp_path):
    fleet = new_fleet()
    (fleet.folder / "tools.py").write_text(TOOLS)
    assert "only_here" in fleet.cli("up", "--tools", "tools.py", expect=2).stderr
    fleet.cli("up", "--tools", "tools.py", "--python", python.parents[1], "--executors", "0")
    fleet.spawn("worker", "executor", "--tools", "tools.py", "--python", python)
    run = fleet.client().start("where", args={"count": 1}, workspace=tmp_path)
    assert finish(run).state == "blocked"

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    for given, cause in (
        (tmp_path / "none", "There is no Python at"),
        ("/bin/true", "Python 3.10 or later"),
        (tmp_path / "bare", "Install agenttrace-client there"),
    ):
        assert cause in fleet.cli("up", "--python", given, expect=2).stderr
    assert "no Python" in fleet.cli("worker", "executor", "--python", "nil", expect=2).stderr


def test_it_says_what_to_install_or_to_upgrade(python, new_fleet, tmp_path, monkeypatch):
    fleet, script = new_fleet(), "import agenttrace; agenttrace.Client().identity()"
    alone = {"AGENTTRACE_FLEET": "", "PATH": "/none", "HOME": str(tmp_path)}
    assert "Install agenttrace-fleet" in run_script(python, fleet, script, **alone).stderr
    (old := tmp_path / "old").write_text("#!/bin/sh\necho 'No such command' >&2; exit 2\n")
    old.chmod(0o755)
    said = run_script(python, fleet, script, AGENTTRACE_FLEET=str(old)).stderr
    assert said.endswith("Upgrade agenttrace-fleet.\n")
    ancient = f"from agenttrace import release; release.VERSION = '0.0.9'; {script}"
    assert "Upgrade agenttrace-client" in run_script(python, fleet, ancient).stderr

    client = fleet.up().client()
    monkeypatch.setattr(release, "VERSION", "0.0.9")
    with pytest.raises(Refused, match="Upgrade agenttrace-client"):
        client.identity()
    with pytest.raises(Refused, match="Upgrade agenttrace-fleet"):
        checked_python(python)
    monkeypatch.setattr(release, "VERSION", "9.0.0")
    assert client.identity().role == "operator"
    with pytest.raises(Refused, match=r"There is no route.*Upgrade agenttrace-fleet"):
        client._get("/novelty")
    with pytest.raises(Refused, match=r"lists them\.$"):
        client.run("none").status()
    monkeypatch.undo()


def test_it_shares_no_file_with_the_fleet_and_every_module_compiles(python, wheel):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert all(top.startswith("agenttrace_client") for top in tops)
    assert f"-{release.VERSION}-" in wheel.name
    hosts = [ROOT / "workers/tools/host.py", ROOT / "workers/loops/host.py"]
    installed = python.parents[1] / "lib/python3.10/site-packages/agenttrace_client"
    for file in (*hosts, *installed.rglob("*.py")):
        ast.parse(file.read_bytes(), feature_version=(3, 10))


def test_it_is_tested_at_the_floors_that_it_names():
    needs = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]["dependencies"]
    floors = (ROOT / "client/floors.txt").read_text().splitlines()[1:]
    assert [need.partition(",")[0].replace(">=", "==") for need in needs] == floors


def test_a_tools_code_has_one_digest_in_every_python(python):
    files = [ROOT / "tests/step_tools.py", ROOT / "tests/wait_tools.py"]
    script = (
        "import ast, sys; from agenttrace.tools.fingerprints import _dump\n"
        "for file in sys.argv[1:]: print(_dump(ast.parse(open(file, 'rb').read())))"
    )
    theirs = subprocess.check_output([python, "-I", "-X", "utf8", "-c", script, *files], text=True)
    assert theirs.splitlines() == [fingerprints._dump(ast.parse(f.read_bytes())) for f in files]
