"""The MCP server, through the official client."""

import asyncio
import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.fleet import AGENTTRACE, finish, first_pid, lines, outcomes, states, until
from tests.mcp_agent import connected

AGENT = [sys.executable, str(Path(__file__).with_name("mcp_agent.py"))]
LEASE_SECONDS = 6


def way_in(fleet, transport):
    made = fleet.json("init")
    if transport == "stdio":
        return json.loads((fleet.folder / made["mcp"]).read_text())["mcpServers"]["agenttrace"] | {
            "env": fleet.env
        }
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = psutil.Process(fleet.spawn("mcp", "--http", "--port", port).pid)
    until(lambda: any(found.status == "LISTEN" for found in server.net_connections()))
    return {"url": f"http://127.0.0.1:{port}/mcp", "token": made["token"]}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_silent_client_keeps_its_claim_and_a_killed_ones_run_is_finished(
    fleet, tmp_path, transport
):
    way = json.dumps(way_in(fleet, transport))
    task = {"agent": "Do two steps", "lease": LEASE_SECONDS}
    run = fleet.start(tmp_path, task | {"id": "a"}, task | {"id": "b", "needs": "a"})
    with subprocess.Popen([*AGENT, way, run.id, "one", "b-0"]) as first:
        try:
            first_pid(tmp_path / "pid")
            with pytest.raises(TimeoutError):
                run.wait(3 * LEASE_SECONDS)
            assert outcomes(run, "b") == [None]
        finally:
            first.kill()
    subprocess.run([*AGENT, way, run.id, "two", ""], check=True)
    assert finish(run).state == "succeeded"
    assert outcomes(run, "b") == ["interrupted", "succeeded"]
    assert lines(tmp_path / "ledger") == ["a-0", "a-1", "b-0", "b-1"]


def test_the_tools_are_described_act_as_an_agent_and_explain_their_refusals(fleet, tmp_path):
    async def use(way):
        async with connected(way) as client:
            tools = (await client.list_tools()).tools
            assert " ".join(tool.name for tool in tools) == (
                "brief start extend claim note save once_begin once_end submit fail unclaim "
                "why steps signal recall"
            )
            assert min(len(tool.description) for tool in tools) > 60
            refused = await client.call_tool(
                "start", {"plan": {"tasks": [{"id": "a", "agnt": "x"}]}}
            )
            assert refused.is_error
            assert "did you mean 'agent'" in refused.content[0].text
            plan = {"tasks": [{"id": "shell", "run": "touch ran"}]}
            refused = await client.call_tool("start", {"plan": plan | {"files": "carried"}})
            assert "with `agenttrace run`" in refused.content[0].text
            started = await client.call_tool("start", {"plan": plan, "workspace": str(tmp_path)})
            run = started.structured_content["id"]
            await client.call_tool("extend", {"run": run, "tasks": [{"id": "a", "agent": "x"}]})
            for ending, more in (("unclaim", {}), ("fail", {"text": "the quokka is asleep"})):
                got = await client.call_tool("claim", {"run": run, "agent": "m", "wait": 30})
                claim = {"claim": got.structured_content["claim"]}
                await client.call_tool("note", claim | {"text": "a quokka fact", "fact": True})
                assert not (await client.call_tool(ending, claim | more)).is_error
            assert (
                "stop working"
                in (await client.call_tool("save", claim | {"checkpoint": 1})).content[0].text
            )
            recalled = await client.call_tool("recall", {"text": "quokka"})
            assert {found["kind"] for found in recalled.structured_content["results"]} == {
                "fact",
                "failure",
            }
            why = await client.call_tool("why", {"run": run, "task": "a"})
            assert [a["outcome"] for a in why.structured_content["attempts"]] == [
                "unclaimed",
                "failed",
            ]
            return run

    run = fleet.client().run(asyncio.run(use(way_in(fleet, "stdio"))))
    assert states(run)["shell"] == "held"


def test_over_http_another_tenants_run_gets_a_folder_of_that_tenant(fleet):
    async def start(way):
        async with connected(way) as client:
            plan = {"tasks": [{"id": "a", "agent": "x"}]}
            return (await client.call_tool("start", {"plan": plan})).structured_content

    token = fleet.client().tokens.create("agent", tenant="acme").token
    status = asyncio.run(start(way_in(fleet, "http") | {"token": token}))
    assert Path(status["workspace"]).parent == fleet.home.path / "workspaces" / "acme"


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer at_wrong"}])
def test_http_wants_a_token(fleet, headers):
    request = urllib.request.Request(way_in(fleet, "http")["url"], b"{}", headers)
    with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    refusal.value.close()


def test_init_keeps_what_is_there_and_puts_no_token_in_the_project(new_fleet):
    fleet = new_fleet()
    (fleet.folder / ".mcp.json").write_text('\ufeff{"mcpServers": {"other": {"command": "x"}}}')
    first, second = fleet.json("init"), fleet.json("init")
    assert first["token"] == second["token"]
    assert list(json.loads((fleet.folder / ".mcp.json").read_text())["mcpServers"]) == [
        "other",
        "agenttrace",
    ]
    assert not any(
        first["token"] in path.read_text() for path in fleet.folder.iterdir() if path.is_file()
    )
    assert (
        "role operator"
        in fleet.cli("token", "list", env={"AGENTTRACE_TOKEN": first["token"]}, expect=2).stderr
    )


def test_values_keep_their_types_and_a_large_one_is_read_in_pieces(fleet, tmp_path):
    run = fleet.start(tmp_path, *({"id": id, "agent": "x"} for id in "abcd"))
    large = list(range(5000))

    async def use(way):
        async with connected(way) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            for tool in (await client.list_tools()).tools:
                for schema in tool.input_schema["properties"].values():
                    assert schema.keys() & {"type", "anyOf"}, tool.name
            for value in (42, "42", True):
                got = await call("claim", run=run.id, agent="m")
                await call("submit", claim=got["claim"], result=value)
            claim = (await call("claim", run=run.id, agent="m"))["claim"]
            await call("save", claim=claim, checkpoint=large)
            await call("unclaim", claim=claim)
            got = await call("claim", run=run.id, agent="m", wait=45)
            assert (got["cut"], len(json.dumps(got)) <= 10_000) == (["checkpoint"], True)
            part = {"run": run.id, "claim": got["claim"], "field": "checkpoint"}
            return [
                (await call("brief", **part, max_chars=20_000, offset=offset))["result"]
                for offset in (0, 20_000)
            ]

    start, end = asyncio.run(use(way_in(fleet, "stdio")))
    assert json.loads(start.removesuffix("\n[It goes on at offset 20000.]") + end) == large
    assert json.dumps([run.result(id) for id in "abc"]) == '[42, "42", true]'


@pytest.mark.parametrize("has_workers", [True, False])
def test_a_stripped_environment_does_not_become_the_workers(new_fleet, has_workers):
    fleet = new_fleet(
        COLOUR="blue",
        SHOP_TOKEN="hush",
        SHOP_SK="sk_live_hush_0123456789",
        AGENTTRACE_IDLE_SECONDS="600",
    )
    fleet.cli("init")
    fleet.cli("run", "plan.yaml") if has_workers else fleet.cli("down")
    task = {"id": "a", "run": 'echo "$COLOUR $SHOP_TOKEN" > seen', "effect": "none"}

    async def start():
        way = {"command": AGENTTRACE[0], "args": [*AGENTTRACE[1:], "mcp", "--shell"]}
        async with connected(way | {"cwd": fleet.folder}) as client:
            started = await client.call_tool("start", {"plan": {"tasks": [task]}})
            return started.structured_content["id"]

    run = asyncio.run(start())
    assert finish(fleet.client().run(run)).state == "succeeded"
    assert lines(fleet.folder / "seen") == ["blue hush" if has_workers else "blue "]
    assert "hush" not in fleet.home.kept_environment.read_text()
