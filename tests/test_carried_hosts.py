"""A carried run on two hosts with no folder in common, of which one is lost."""

from agenttrace import Client
from tests.cluster import SECRETS
from tests.fleet import finish, outcomes, states, until
from tests.hosts import two_hosts

TOOLS = """
import socket
from pathlib import Path
from agenttrace import Context, tool

@tool(effect="idempotent")
def label(ctx: Context) -> None:
    write = lambda: Path("label").write_text(socket.gethostname())
    ctx.step("first", write, effect="idempotent")
    ctx.wait_for("go")
    Path("label").write_text(f"{Path('label').read_text()} to {socket.gethostname()}")
"""


def test_a_run_goes_on_on_the_other_host_with_all_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    (project := tmp_path / "project").mkdir()
    (project / "greet").write_text("#!/bin/sh\necho hello\n")
    (project / "greet").chmod(0o755)
    (project / "kit.py").write_text(TOOLS)
    build = "mkdir -p out/empty; cp greet out; ln -s greet out/link; hostname > out/host"
    slow = 'touch begun; echo begun; [ "$(hostname)" = b ] || sleep 600'
    tasks = [
        {"id": "build", "run": build, "inputs": "greet", "outputs": "out", "verify": "out/link"},
        {"id": "label", "tool": "label", "outputs": "label"},
        {
            "id": "send",
            "needs": "build",
            "run": slow,
            "approval": True,
            "effect": "external",
            "reconcile": "test -e begun && echo done || echo absent",
            "lease": 10,
        },
        {
            "id": "pack",
            "needs": ["send", "label"],
            "run": "test -d out/empty && out/link | cat - out/host label > all",
            "outputs": "all",
        },
    ]
    plan = {"files": "carried", "defaults": {"effect": "idempotent", "lease": "5m"}, "tasks": tasks}
    with two_hosts(tmp_path) as hosts:
        hosts.start("a")
        hosts.await_workers("a")
        address = hosts.cluster.url("api", 8765), SECRETS["AGENTTRACE_TOKEN"]
        client = Client(*address, tools=[project / "kit.py"])
        run = client.start(plan, workspace=project)
        until(lambda: {"suspended", "held"} <= set(states(run).values()))
        run.approve("send")
        until(lambda: b"".join(run.logs("send")))
        hosts.lose("a")
        hosts.start("b")
        hosts.await_workers("b")
        run.signal("go")

        until(lambda: states(run)["send"] == "uncertain")
        assert outcomes(run, "send") == ["interrupted"], "its probe would have said `absent`"
        run.resolve("send", done=False)
        assert finish(run).state == "succeeded"
        assert run.artifact("pack", "all") == b"hello\na\na to b"
        assert outcomes(run, "build") == ["succeeded"]
        assert (client.fleet().unshared, client.audit().violations) == ([], [])
        client.start({"tasks": [{"id": "a", "run": "true", "approval": True}]}, workspace="/w")
        assert "other workspaces" in client.fleet().unshared[0]
