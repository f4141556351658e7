"""A local fleet with replicas and sentinels, whose servers are killed, frozen and cut off."""

import json
import shutil
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from agenttrace import Unavailable
from agenttrace.deploy.local import append_log
from agenttrace.deploy.local.replication import Replication
from agenttrace.graph.database import witness
from agenttrace.graph.database.formats import stored_name
from agenttrace.graph.database.witness import counter_of
from agenttrace.graph.manager import Store
from agenttrace.system.settings import Settings
from tests.fleet import (
    LEDGER,
    PROBE,
    Fleet,
    finish,
    frozen,
    kill,
    lines,
    outcomes,
    until,
    wait_for_file,
)
from tests.serving import fetch, samples

SIZES = {"executors": 2, "verifiers": 1}


def chain(count, **fields):
    task = {"effect": "external", "run": LEDGER, "reconcile": PROBE, **fields}
    return [{"id": f"t{n}", "needs": [f"t{n - 1}"] * bool(n), **task} for n in range(count)]


def servers(fleet):
    return Replication.of(fleet.home)


def in_step(fleet):
    def warnings():
        with suppress(Unavailable):
            return fleet.client().fleet().warnings
        return ["no answer"]

    until(lambda: len(fleet.up().processes("replica")) == 2 and not warnings())
    return fleet


def lose_with_disk(fleet):
    name, primary = servers(fleet).primary("database"), fleet.process("database")
    primary.suspend()
    shutil.rmtree(servers(fleet).folder(name))
    kill(primary)


def order(fleet, name, *commands):
    with servers(fleet).connect(name, 10) as server:
        return [server.execute_command(*command.split()) for command in commands][-1]


def replicas(fleet):
    names = {f"database.{number}" for number in range(3)}
    return sorted(names - {servers(fleet).primary("database")})


def process_of(fleet, name):
    pid = order(fleet, name, "INFO")["process_id"]
    return next(process for process in fleet.processes() if process.pid == pid)


def cut_off(fleet, replica):
    order(fleet, replica, "CONFIG SET masterauth none", "CLIENT KILL TYPE master")


def let_back(fleet, replica):
    order(fleet, replica, f"CONFIG SET masterauth {servers(fleet).layout.password}")


@contextmanager
def own_store(fleet, **options):
    store = Store(Settings.from_environment(fleet.home.addresses), **options)
    yield store
    store.database.close()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("replicated"))
    yield fleet.up(replicas=2, flower=True, **SIZES)
    fleet.close()


@pytest.fixture
def fleet(shared):
    yield in_step(shared)
    assert in_step(shared).client().audit().violations == []


def test_ps_names_each_server_and_no_command_line_has_the_password(fleet):
    roles = Counter(process["role"] for process in fleet.json("ps")["processes"])
    wanted = {"database": 1, "replica": 2, "sentinel": 3, "broker": 1, "broker-replica": 1}
    assert {role: roles[role] for role in wanted} == wanted
    said = " ".join(fleet.look_at_all(lambda process: process.cmdline()))
    assert servers(fleet).layout.password not in said
    report = fleet.cli("doctor", env=fleet.home.addresses).stdout
    assert "with 2 replicas" in report
    logs = [file.read_text() for file in fleet.home.logs.iterdir()]
    assert [text for text in (report, *logs) if servers(fleet).layout.password in text] == []
    assert "0 to 8 replicas" in fleet.cli("up", "--replicas", -1, expect=2).stderr


def test_work_goes_on_when_the_primary_is_lost_with_its_disk(fleet, tmp_path):
    run = fleet.start(tmp_path, *chain(60))
    for done in (5, 30):
        until(lambda done=done: len(lines(tmp_path / "ledger")) >= done)
        seen, spares = list(run.history()), fleet.processes("replica")
        lose_with_disk(fleet)
        assert fleet.process("database") in spares
        in_step(fleet)
        assert list(run.history())[: len(seen)] == seen
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == [f"t{n}" for n in range(60)]


def test_without_a_replica_nothing_is_acted_on_read_or_acknowledged(fleet, tmp_path):
    gate = {"id": "gate", "run": f"touch begun; {wait_for_file('go')}", "lease": "5m"}
    run = fleet.start(tmp_path, gate, {**chain(1)[0], "needs": ["gate"]})
    until((tmp_path / "begun").exists)
    with own_store(fleet) as store, frozen(*fleet.processes("replica")):
        (tmp_path / "go").touch()
        why = r"0 of the replicas .* it needs 1"
        with pytest.raises(Unavailable, match=why):
            store.memory("default").graph.run(run.id)
        with pytest.raises(Unavailable, match=why):
            fleet.start(tmp_path, {"id": "late", "run": "true"})
        assert "it needs 1" in fleet.cli("doctor", env=fleet.home.addresses, expect=4).stdout
        assert fetch(f"{fleet.home.api_url.read_text()}/readyz?pools=false")[0] == 503
        assert lines(tmp_path / "ledger") == []
    assert (finish(run).state, lines(tmp_path / "ledger")) == ("succeeded", ["t0"])


def test_one_replica_is_enough_and_the_other_is_missed(fleet, tmp_path):
    with frozen(fleet.processes("replica")[0]):
        assert finish(fleet.start(tmp_path, *chain(3))).state == "succeeded"
        assert "Only 1 of the 2 replicas" in fleet.cli("doctor").stdout
        api = fleet.home.api_url.read_text()
        until(lambda: samples(api)["agenttrace_missing_replicas",] == 1)


def test_without_sentinels_work_goes_on_while_all_replicas_confirm(fleet, tmp_path):
    with own_store(fleet) as store:
        store.roster.alive()
        with frozen(fleet.process("supervisor")):
            with own_store(fleet) as second:
                second.roster.alive()
                for name in ("sentinel.0", "sentinel.1"):
                    kill(process_of(fleet, name))
                assert second.roster.alive()
            refusal = pytest.raises(Unavailable, match="only 1 of the 3 sentinels vouch")
            with frozen(fleet.processes("replica")[0]), refusal:
                store.allowances.change("other", {})
    assert finish(fleet.start(tmp_path, *chain(1))).state == "succeeded"


def test_a_replaced_primary_acknowledges_nothing_although_a_replica_still_follows_it(fleet):
    """The sentinels cannot reach that replica, so it stays until they can."""
    old, (loyal, promoted) = servers(fleet).primary("database"), replicas(fleet)
    with own_store(fleet) as store:
        store.roster.alive()
        primary = store.database.primary_of()
        try:
            for name in (loyal, old):
                order(fleet, name, "ACL SETUSER sentinel off", "CLIENT KILL USER sentinel")
            until(lambda: servers(fleet).primary("database") == promoted)
            until(lambda: order(fleet, old, "INFO")["connected_slaves"] == 1)
            assert order(fleet, old, "SET lost 1", "WAIT 1 5000") == 1
            with pytest.raises(Unavailable, match="has replaced"), store.database.reaching():
                primary.execute(("SET", "lost", "2"))
        finally:
            for name in (loyal, old):
                order(fleet, name, "ACL SETUSER sentinel on", "CLIENT KILL USER default")
    in_step(fleet)
    assert [order(fleet, name, "GET lost") for name in (old, loyal, promoted)] == [None] * 3


def test_a_frozen_primary_is_left_and_does_no_harm_when_it_returns(fleet, tmp_path):
    run = fleet.start(tmp_path, *chain(30))
    until(lambda: len(lines(tmp_path / "ledger")) >= 3)
    with frozen(old := fleet.process("database")):
        until(lambda: len(lines(tmp_path / "ledger")) >= 20)
    assert finish(run).state == "succeeded"
    assert old in in_step(fleet).processes("replica")
    assert lines(tmp_path / "ledger") == [f"t{n}" for n in range(30)]


def test_workers_and_flower_follow_the_broker(fleet, tmp_path):
    listed = fleet.json("ps")

    def is_shown():
        finish(run := fleet.start(tmp_path, {"id": "a", "run": "true", "verify": "true"}))
        return run.id in fetch(f"{listed['flower_url']}/api/tasks", listed["flower_login"])[1]

    with frozen(fleet.process("broker")):
        assert finish(fleet.start(tmp_path, *chain(2, verify="true"))).state == "succeeded"
    until(is_shown, pause=0.5)
    lengths = fetch(f"{listed['flower_url']}/api/queues/length", listed["flower_login"])
    assert "active_queues" in json.loads(lengths[1])


def test_a_backup_follows_the_primary_and_a_restore_reaches_the_replicas(
    fleet, new_fleet, tmp_path
):
    finish(run := fleet.start(tmp_path, *chain(2)))
    lose_with_disk(fleet)
    in_step(fleet).cli("backup", file := tmp_path / "backup.zip")
    none = dict.fromkeys(("executors", "verifiers", "recoverers", "coordinators"), 0)
    other = new_fleet().up(replicas=2, **none)
    in_step(other).cli("restore", file)
    lose_with_disk(other)
    assert list(in_step(other).client().run(run.id).history()) == list(run.history())


def test_a_failover_to_a_server_that_is_behind_stops_the_work_until_salvage(new_fleet, tmp_path):
    fleet = in_step(new_fleet().up(replicas=2, **SIZES))
    gate = {"id": "gate", "run": f"touch begun; {wait_for_file('go')}"}
    run = fleet.start(
        tmp_path, gate, {"id": "pay", "needs": "gate", "effect": "external", "run": LEDGER}
    )
    until((tmp_path / "begun").exists)
    ahead, behind = replicas(fleet)
    cut_off(fleet, behind)
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    with frozen(fleet.process("supervisor")):
        kill(process_of(fleet, ahead))
        lose_with_disk(fleet)
        until(lambda: servers(fleet).primary("database") == behind)
    let_back(fleet, behind)
    until(lambda: "agenttrace salvage" in fleet.cli("status", run.id, expect=None).stderr)
    assert "agenttrace.default" in fleet.json("salvage")["graphs"]
    status = run.status()
    assert (status.state, status.counts["uncertain"]) == ("paused", 1)
    run.resolve("pay", done=True)
    fleet.cli("resume", run.id)
    assert (lines(tmp_path / "ledger"), fleet.json("salvage")) == (["pay"], {"file": None})


def test_after_all_servers_have_ended_no_replica_that_was_behind_takes_over(fleet, tmp_path):
    primary, (ahead, behind) = servers(fleet).primary("database"), replicas(fleet)
    cut_off(fleet, behind)
    finish(run := fleet.start(tmp_path, *chain(1)))
    kill(*(process_of(fleet, name) for name in (primary, ahead, behind)))
    assert servers(in_step(fleet)).primary("database") != behind
    assert run.status().state == "succeeded"


def test_a_damaged_replica_gets_a_new_copy_and_a_preferred_one_is_warned_of(fleet):
    damaged, preferred = replicas(fleet)
    with frozen(fleet.process("supervisor")):
        kill(process_of(fleet, damaged))
        for file in servers(fleet).folder(damaged).glob("*/*.rdb"):
            file.write_bytes(b"REDIS0012 and no more")
    in_step(fleet)
    order(fleet, preferred, "CONFIG SET replica-priority 10")
    assert "replica-priority" in " ".join(fleet.client().fleet().warnings)
    order(fleet, preferred, "CONFIG SET replica-priority 100")


def test_a_process_that_was_idle_notices_that_its_primary_has_less_data(fleet):
    with own_store(fleet) as store:
        (graph := store.memory("emptied").graph).read("format")
        counter = counter_of(name := stored_name(graph.name))
        order(
            fleet, servers(fleet).primary("database"), f"DEL {counter}", "CLIENT KILL TYPE normal"
        )
        with pytest.raises(Unavailable, match="lacks writes"):
            graph.read("format")
        store.witness.forget(name)


def test_an_outage_of_the_witness_costs_no_lease_and_no_backup(fleet, tmp_path):
    task = {
        "id": "a",
        "effect": "external",
        "lease": "4s",
        "run": f"{LEDGER}; {wait_for_file('go')}",
    }
    run = fleet.start(tmp_path, task)
    until(lambda: lines(tmp_path / "ledger"))
    notes = fleet.home.path / "blobs" / witness.FOLDER
    notes.rename(tmp_path / "notes")
    notes.touch()
    order(fleet, servers(fleet).primary("database"), "CLIENT KILL TYPE normal")
    query = "MATCH (t:Task) WHERE t.state = 'running' RETURN t.alarm AS ms"
    try:
        with own_store(fleet, needs_whole=False) as store:
            [held] = (graph := store.memory("default").graph).ask(query, {})
            until(lambda: graph.ask(query, {})[0]["ms"] > held["ms"] + 4000)
        [warning] = fleet.json("backup", tmp_path / "backup")["warnings"]
        assert "were not checked" in warning
    finally:
        notes.unlink()
        (tmp_path / "notes").rename(notes)
        (tmp_path / "go").touch()
    assert (finish(run).state, outcomes(run, "a")) == ("succeeded", ["succeeded"])


def test_a_sound_replica_is_kept_in_place_of_a_damaged_primary(new_fleet, tmp_path):
    (fleet := new_fleet()).home.prepare()
    fleet.home.data.rename(tmp_path / "other-disk")
    fleet.home.data.symlink_to(tmp_path / "other-disk")
    in_step(fleet.up(replicas=2, **SIZES))
    finish(run := fleet.start(tmp_path, *chain(5)))
    kill(*fleet.everything())
    with append_log.files_of(fleet.home.data)[-1].open("r+b") as log:
        log.seek(log.seek(0, 2) // 2)
        log.write(bytes(2000))
    assert (fleet.json("status", run.id)["state"], fleet.home.data.is_symlink()) == (
        "succeeded",
        True,
    )


@pytest.mark.parametrize("ending", ["down", "kill", "none"])
def test_the_last_primarys_data_is_the_fleets_once_the_replicas_end(new_fleet, tmp_path, ending):
    fleet = new_fleet().up(**SIZES)
    finish(before := fleet.start(tmp_path, *chain(1)))
    lose_with_disk(in_step(fleet.up(replicas=2)))
    assert [p["slots"] for p in fleet.json("ps")["processes"] if p["role"] == "executor"] == [2]
    finish(after := in_step(fleet).start(tmp_path, {"id": "a", "run": "true"}))
    if ending == "kill":
        kill(*fleet.everything())
    else:
        fleet.cli(*(["down"] if ending == "down" else ["up", "--replicas", 0]))
    assert {fleet.json("status", run.id)["state"] for run in (before, after)} == {"succeeded"}
    assert (fleet.processes("sentinel"), fleet.home.replication.parent.exists()) == ([], False)
