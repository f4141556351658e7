"""Tenants on the three shards of a Redis Cluster."""

import shutil

import pytest
from redis.crc import key_slot

from agenttrace import Unavailable
from agenttrace.graph.database.formats import TENANT_PREFIX, stored_name
from tests.fleet import LEDGER, PROBE, finish, frozen, kill, lines, until, wait_for_file
from tests.shards import sharded


class Tenant:
    def __init__(self, shards, name):
        self.name, self.client = name, shards.client(name)
        self.folder = shards.fleet.home.path / "workspaces" / name

    def start(self, *tasks, id):
        return self.client.start({"tasks": tasks}, id=id, workspace=self.folder / id)

    def chain(self, count, id):
        task = {"effect": "external", "run": LEDGER, "reconcile": PROBE, "verify": "true"}
        needs = [[], *([f"t{n}"] for n in range(count))]
        return self.start(
            *({"id": f"t{n}", "needs": needs[n], **task} for n in range(count)), id=id
        )

    def ledger(self, run):
        return lines(self.folder / run.id / "ledger")

    def finish(self, run):
        assert finish(run).state == "succeeded"
        assert self.ledger(run) == [f"t{n}" for n in range(len(list(run.tasks())))]
        assert self.client.audit().violations == []


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    with sharded(tmp_path_factory.mktemp("shards")) as shards:
        yield shards


def tenants_of(shards, prefix):
    return [Tenant(shards, name) for name in shards.tenants(prefix)]


def test_all_of_a_tenant_is_on_one_shard_and_a_backup_moves_between_layouts(
    shards, new_fleet, tmp_path
):
    histories = {}
    for tenant in (tenants := tenants_of(shards, "kept")):
        tenant.finish(run := tenant.chain(2, "one"))
        assert tenant.client.archive().runs == 1
        histories[tenant] = list(run.history())
        lists = {port: shards.server(port).execute_command("GRAPH.LIST") for port in shards.buses}
        holders = [port for port, names in lists.items() for n in names if tenant.name in n]
        assert holders == [shards.port_of(tenant.name)] * 2  # its graph, and the archived run's
    report = shards.fleet.cli("doctor").stdout
    assert f"The fleet's graph is on 127.0.0.1:{shards.port_of()}" in report
    shards.fleet.cli("backup", tmp_path / "shards.zip")
    (single := new_fleet()).cli("restore", tmp_path / "shards.zip")
    single.cli("backup", tmp_path / "single.zip")
    with sharded(tmp_path / "other", slots=0) as other:
        other.fleet.cli("restore", tmp_path / "single.zip")
        for tenant in tenants:
            assert list(other.client(tenant.name).run("one").history()) == histories[tenant]
        refusal = other.fleet.cli("restore", tmp_path / "single.zip", expect=2).stderr
        assert "Restore into an empty one" in refusal


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_shard_that_is_down_stops_only_its_own_tenants(shards, tmp_path, fault):
    """Even if their tasks have every slot."""
    first, unlucky, third = tenants_of(shards, fault)
    gate = {"effect": "idempotent", "run": f"{LEDGER}; {wait_for_file('go')}"}
    stopped = unlucky.start({"id": "a", **gate}, {"id": "b", **gate}, id="stopped")
    until(lambda: len(unlucky.ledger(stopped)) == 2)
    server = shards.servers[port := shards.port_of(unlucky.name)]
    with frozen(server):
        if fault == "kill":
            kill(server)
        (unlucky.folder / "stopped" / "go").touch()
        for tenant in (first, third):
            tenant.finish(tenant.chain(3, "beside"))
        with pytest.raises(Unavailable, match=f"A shard .*:{port}. is unavailable"):
            stopped.status()
        assert f":{port} does not answer" in " ".join(first.client.fleet().warnings)
        shards.fleet.cli("backup", tmp_path / "backup.zip", expect=4)
        assert not (tmp_path / "backup.zip").exists()
    if fault == "kill":
        shards.start(port)
    shards.await_health()
    assert finish(stopped).state == "succeeded"
    assert unlucky.client.audit().violations == []


def test_runs_go_on_while_the_shard_of_the_fleets_own_graph_is_down(shards):
    _, tenant, _ = tenants_of(shards, "beside")
    gate = {"id": "gate", "effect": "idempotent", "run": f"{LEDGER}; {wait_for_file('go')}"}
    task = {"effect": "external", "run": LEDGER, "verify": "true"}
    tasks = {"id": "a", "needs": "gate", **task}, {"id": "b", "needs": "a", **task}
    run = tenant.start(gate, *tasks, id="on")
    until(lambda: tenant.ledger(run))
    kill(shards.servers[port := shards.port_of()])
    try:
        (tenant.folder / "on" / "go").touch()
        until(lambda: tenant.ledger(run) == ["gate", "a", "b"])
    finally:
        shards.start(port)
    shards.await_health()
    assert finish(run).state == "succeeded"


def test_a_tenant_at_work_is_moved_to_another_shard_and_back(shards):
    tenant, other, _ = tenants_of(shards, "moved")
    slot = key_slot((graph := stored_name(TENANT_PREFIX + tenant.name)).encode())
    ends = [shards.port_of(tenant.name), shards.port_of(other.name)]
    run = tenant.chain(80, "moving")
    for done in range(5, 65, 10):
        until(lambda done=done: len(tenant.ledger(run)) >= done, pause=0.01)
        source, target = map(shards.server, ends)
        target.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", shards.id(ends[0]))
        source.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", shards.id(ends[1]))
        source.migrate("127.0.0.1", ends[1], [graph], 0, 10_000)
        for server in (target, source):
            server.execute_command("CLUSTER SETSLOT", slot, "NODE", shards.id(ends[1]))
        ends.reverse()
    tenant.finish(run)


def test_a_shard_with_a_replica_fails_over_and_then_waits_for_another(tmp_path):
    with sharded(tmp_path, replicas=1) as shards:
        _, tenant, _ = tenants_of(shards, "t")
        run = tenant.chain(40, "over")
        until(lambda: len(tenant.ledger(run)) >= 5)
        seen = list(run.history())
        kill(shards.servers[port := shards.port_of(tenant.name)])
        shutil.rmtree(shards.folder / str(port) / "appendonlydir")
        until(lambda: shards.port_of(tenant.name) != port)
        with pytest.raises(Unavailable, match="it needs 1"):
            run.status()
        shards.start(port)
        shards.await_health()
        tenant.finish(run)
        assert list(run.history())[: len(seen)] == seen


def test_the_address_of_one_shard_is_refused_for_the_whole(shards):
    alone = {"AGENTTRACE_GRAPH_URL": f"redis://127.0.0.1:{shards.port_of()}"}
    assert (
        "must start with redis+cluster://" in shards.fleet.cli("doctor", env=alone, expect=2).stdout
    )
