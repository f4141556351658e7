"""What one tenant or run does, or has stored, does not stop the others."""

import pytest

from agenttrace import Client
from agenttrace.text.keys import new_id
from tests.cypher import directly
from tests.fleet import TOOLS, Fleet, finish, states, until
from tests.store import Driver

HANGS = {"result": {"pattern": "^(a+)+$"}}
LETTERS = {"tool": "echo", "args": {"value": "a" * 40 + "b"}}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("neighbours"), AGENTTRACE_TOOLS=TOOLS)
    yield fleet.up(verifiers=1)
    fleet.close()


def tenant(fleet):
    token = fleet.client().tokens.create("operator", tenant=(name := new_id())).token
    return Client(fleet.home.api_url.read_text(), token), fleet.store.memory(name)


def goes_through(client, workspace):
    plan = {"tasks": [{"id": "a", "run": "true", "verify": "true"}]}
    return client.start(plan, workspace=workspace).wait(30).state == "succeeded"


@pytest.mark.parametrize(
    "check",
    [
        HANGS,
        {"file": "hole", "contains": "x"},
        {"file": "hole", "sha256": "0" * 64},
        {"tool": "chatter"},
    ],
    ids=["pattern", "contains", "sha256", "tool"],
)
def test_every_check_ends_at_its_timeout(fleet, tmp_path, check):
    with (tmp_path / "hole").open("wb") as hole:
        hole.truncate(1 << 40)
    run = fleet.start(tmp_path, {"id": "a", **LETTERS, "verify": check | {"timeout": "300ms"}})
    assert "timed out after 0.3s" in run.wait(30).attention[0].reason
    (tmp_path / "hole").unlink()


def test_a_probe_that_never_stops_asking_ends_at_its_timeout(fleet, tmp_path):
    probe = {"tool": "chatter", "timeout": "300ms"}
    run = fleet.start(
        tmp_path, {"id": "a", "run": "kill -9 $$", "effect": "external", "reconcile": probe}
    )
    assert "timed out after 0.3s" in run.wait(30).attention[0].reason


def test_a_cancel_ends_a_check_and_frees_its_verifier(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", **LETTERS, "verify": HANGS})
    until(lambda: [hold for hold in fleet.client().fleet().holds if hold.state == "verifying"])
    run.cancel()
    assert run.wait(30).state == "cancelled"
    assert goes_through(fleet.client(), tmp_path)


def test_other_tenants_are_served_while_a_wide_run_is_marked_stale(fleet, tmp_path):
    client, memory = tenant(fleet)
    wide = ({"id": f"t{n}", "needs": "root", "pool": "none"} for n in range(6000))
    run = Driver(memory, {"id": "root", "fresh_for": "1ms"}, *wide)

    def markings():
        return run.cypher("MATCH (m:Marking {open: true}) RETURN m.id")

    def served_within_one():
        open_before = until(markings)
        return goes_through(fleet.client(), tmp_path) and markings() == open_before

    try:
        until(served_within_one, 60)
    finally:
        client.run(run.id).cancel()


@pytest.mark.parametrize(
    ("node", "field", "task"),
    [
        ("(r)-[:HAS_LANE]->(n)", "route", {"run": "true"}),
        ("(r)-[:HAS_TASK]->(n)", "spec", {"run": "true", "lease": 1}),
        ("(r)-[:HAS_TASK]->(n)", "spec", {"agent": "x"}),
        ("(r)-[:HAS_TASK]->(n)", "priority", {"run": "true"}),
    ],
    ids=["lane", "task", "agent's task", "number"],
)
def test_an_unreadable_record_holds_up_only_its_run_and_is_named(
    fleet, tmp_path, node, field, task
):
    (client, memory), coordinator = tenant(fleet), fleet.process("coordinator")
    run = client.start({"tasks": [{"id": "a", "approval": True, **task}]}, workspace=tmp_path)
    run.pause()
    run.approve("a")
    query, where = (
        directly(memory.graph).query,
        f"MATCH (r:Run) WITH r ORDER BY r.number LIMIT 1 MATCH {node}",
    )
    [[sound]] = query(f"{where} RETURN n.{field}").result_set
    query(f"{where} SET n.{field} = '{{ damaged'")
    run.resume()
    assert "cannot be read" in until(
        lambda: fleet.cli("status", run.id, env=as_holder(client)).stdout.partition("Warning")[2],
        30,
    )
    assert f"Run {run.id}: A stored record cannot be read" in fleet.cli("doctor").stdout
    assert goes_through(fleet.client(), tmp_path)
    assert goes_through(client, tmp_path)
    assert fleet.process("coordinator") == coordinator
    run.cancel()
    assert finish(run).state == "cancelled"
    query(f"{where} SET n.{field} = $sound", {"sound": sound})
    assert states(run) == {"a": "cancelled"}


def as_holder(client):
    return {"AGENTTRACE_TOKEN": client._transport.locate()[1]}


def test_a_graph_that_cannot_be_queried_stops_only_its_tenant(fleet, tmp_path):
    (client, memory), coordinator = tenant(fleet), fleet.process("coordinator")
    client.start({"tasks": [{"id": "a", "agent": "x"}]}, workspace=tmp_path)
    directly(memory.graph).query("MATCH (r:Run) SET r.counts = 'damaged'")
    try:
        until(lambda: memory.graph.tenant in fleet.cli("doctor", expect=None).stdout, 30)
        assert goes_through(fleet.client(), tmp_path)
        assert fleet.process("coordinator") == coordinator
    finally:
        directly(memory.graph).query("MATCH (r:Run) SET r.state = 'abandoned'")
