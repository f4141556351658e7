"""Backup, restore and prune."""

import json
import os
import zipfile

import pytest
import redis

from agenttrace import Client, Conflict, NotFound, Refused
from agenttrace.graph.database.connection import BACKUP_CLIENT
from agenttrace.graph.machine.records import Report
from agenttrace.graph.store.history.audit import audit
from agenttrace.text.keys import new_id
from tests.cypher import directly
from tests.fleet import LEDGER, TOOLS, finish, kill, lines, outcomes, states, until, wait_for_file
from tests.store import Driver
from tests.test_tenants import holder

EXTERNAL = {"effect": "external", "run": LEDGER, "verify": "true"}


def test_a_backup_under_load_is_restored_and_its_runs_finish(new_fleet, tmp_path):
    old, file = new_fleet().up(executors=6), tmp_path / "a backup.zip"
    wait = wait_for_file("go")
    run = old.start(
        tmp_path,
        {"id": "big", "run": "seq 5000 | tee out", "outputs": "out"},
        {"id": "before", **EXTERNAL},
        {"id": "during", **EXTERNAL, "run": f"echo begun; {wait}; {LEDGER}"},
        {"id": "judged", **EXTERNAL, "verify": wait},
        {"id": "gate", "run": wait, "verify": "true"},
        {"id": "after", "needs": "gate", **EXTERNAL},
        {"id": "never", "needs": "gate", "approval": True, **EXTERNAL},
        {"id": "last", "needs": ["after", "never", "during"], "run": "true"},
    )
    _, token = holder(old, "viewer", "other")
    until(
        lambda: list(states(run).values())[:4] == ["verified", "verified", "running", "verifying"]
    )
    until(lambda: old.store.memory("default").blobs.live_logs())
    busy = {"run": "seq 500; echo $AGENTTRACE_TASK", "verify": "true"}
    chain = ({"id": f"t{n}", "needs": [f"t{n - 3}"] * (n >= 3), **busy} for n in range(300))
    load = old.start(tmp_path, *chain)
    until(lambda: load.status().counts["verified"] > 5)
    with old.as_default():
        Client().backup(file)
    assert file.stat().st_mode & 0o077 == 0
    (tmp_path / "go").touch()
    assert finish(run).state == "blocked"
    assert "has runs" in old.cli("restore", file, expect=2).stderr
    old.cli("down")

    new = new_fleet()
    restored = new.json("restore", file)
    assert (restored["paused"], restored["uncertain"]) == (2, 4)
    kill(new.process("database"))
    client = new.up().client()
    run, load = client.run(run.id), client.run(load.id)
    assert client.audit().violations == []
    assert {run.status().state, load.status().state} == {"paused"}
    assert 5 < load.status().counts["verified"] < 300
    assert {t.id for t in run.tasks("uncertain")} == {"during", "judged", "after", "never"}
    assert b"".join(run.logs("big")) == (tmp_path / "out").read_bytes()
    assert b"".join(run.logs("during")) == b"begun\n"
    assert Client(new.home.api_url.read_text(), token).identity().tenant == "other"

    for task in ("during", "judged", "after"):
        run.resolve(task, done=True)
    run.resolve("never", done=False)
    run.resume()
    load.resume()
    assert finish(run).state == "blocked", "the approval is still needed"
    run.approve("never")
    assert (finish(run).state, finish(load).state) == ("succeeded", "succeeded")
    assert sorted(lines(tmp_path / "ledger")) == ["after", "before", "during", "judged", "never"]
    assert outcomes(run, "gate") == ["interrupted", "succeeded"]


def test_a_restore_repeats_no_effect_of_a_failed_run_or_a_stale_task(new_fleet, tmp_path):
    old = new_fleet().up()
    (tmp_path / "input").touch()
    (go := tmp_path / "go").touch()
    failed = old.start(
        tmp_path,
        {"id": "build", "run": "test -e fixed"},
        {"id": "pay", "needs": "build", **EXTERNAL},
    )
    receipt = EXTERNAL | {"needs": "a", "run": f'{LEDGER}; echo 8 > "$AGENTTRACE_RESULT"'}
    stale = old.start(
        tmp_path,
        {"id": "a", "run": f"{wait_for_file('go')}; echo same > out", "outputs": "out"},
        {"id": "kept", **receipt},
        {"id": "redone", **receipt},
        {"id": "held", "approval": True, **EXTERNAL},
    )
    assert (finish(failed).state, finish(stale).state) == ("failed", "blocked")
    go.unlink()
    stale.invalidate("a")
    until(lambda: states(stale)["a"] == "running")
    old.cli("backup", tmp_path / "backup")
    old.cli("down", "--timeout", "0")

    new = new_fleet()
    assert new.json("restore", tmp_path / "backup")["uncertain"] == 3
    failed, stale = map(new.up().client().run, (failed.id, stale.id))
    go.touch()
    (tmp_path / "fixed").touch()
    assert failed.status().state == "failed"
    failed.retry("build")
    [asking] = finish(failed).attention
    assert (asking.task, asking.state, "backup" in asking.reason) == ("pay", "held", True)

    with pytest.raises(Conflict, match="since the backup"):
        stale.retry("kept", again=True)
    for task, done in {"kept": False, "redone": True, "held": False}.items():
        stale.resolve(task, done=done)
    stale.resume()
    assert [asking.task for asking in finish(stale).attention] == ["held"]
    assert (stale.result("kept"), stale.result("redone")) == (8, None)
    assert sorted(lines(tmp_path / "ledger")) == ["kept", "redone"]


def test_what_is_no_whole_backup_is_refused_and_changes_nothing(new_fleet, tmp_path):
    fleet, good = new_fleet(), tmp_path / "good"
    assert "There is no fleet" in fleet.cli("backup", good, expect=2).stderr
    fleet.cli("runs")
    fleet.store.memory("default").blobs.put(b"\0 content")
    fleet.cli("backup", good)
    assert "exists already" in fleet.cli("backup", good, expect=2).stderr
    assert "cannot be written" in fleet.cli("backup", tmp_path / "no/file", expect=2).stderr

    def changed(prefix, change):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / new_id(), "w") as copy:
            for name in source.namelist():
                content = source.read(name)
                copy.writestr(name, change(content) if name.startswith(prefix) else content)
        return copy.filename

    (cut := tmp_path / "cut").write_bytes(good.read_bytes()[:-30])
    for file, cause in {
        tmp_path / "missing": "No such file",
        cut: "no backup, or is damaged",
        changed("manifest", lambda _: json.dumps({"format": 99})): "format 99.*Upgrade",
        changed("graph", lambda content: content[:-200]): "cannot be opened",
        changed("blobs", lambda _: b"other"): "has other content",
    }.items():
        with fleet.as_default(), pytest.raises(Refused, match=cause):
            Client().restore(file)
    fleet.cli("restore", good)


def test_prune_leaves_only_living_runs_and_what_procedures_rest_on(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=TOOLS).up()
    client, memory = fleet.client(), fleet.store.memory("default")

    def labels():
        rows = directly(memory.graph).query("MATCH (n) RETURN labels(n)[0], count(n)").result_set
        return dict(rows)

    broken = {"id": "a", "run": "seq 600; test -e fixed || { echo no widget; exit 1; }"}
    rich = 'seq 700 | tee out "$AGENTTRACE_CHECKPOINT"'
    old = fleet.start(
        tmp_path,
        broken,
        {"id": "files", "run": rich, "outputs": "out", "verify": "seq 800", "fresh_for": "7d"},
        {"id": "shared", "run": "seq 900"},
        {"id": "memo", "tool": "remember", "args": {"fact": "a fact", "note": "a note"}},
        {"id": "once", "tool": "pay_once", "args": {"key": "k"}},
        {"id": "unrelated", "run": "echo another fault; exit 3", "optional": True},
        *({"id": f"t{n}", "tool": "echo", "effect": "none"} for n in range(450)),
    )
    assert finish(old).state == "failed"
    old.repair("a", {"tasks": [{"id": "fix", "run": "touch fixed", "effect": "idempotent"}]})
    assert finish(old).state == "succeeded"
    old.invalidate("shared")
    finish(old)
    living = fleet.start(
        tmp_path, {"id": "shared", "run": "seq 900"}, {"id": "b", "run": "x", "approval": True}
    )
    assert finish(living).state == "blocked"

    assert "needs a unit" in fleet.cli("prune", "--older-than", "30", expect=2).stderr
    assert fleet.json("prune", "--older-than", "1h")["runs"] == 0
    assert fleet.json("prune", "--older-than", "0", "--dry-run")["runs"] == 1
    with redis.Redis.from_url(fleet.store.database.url, client_name=BACKUP_CLIENT) as backup:
        backup.ping()
        with pytest.raises(Conflict, match="A backup needs their blobs"):
            client.prune(0)
    until(lambda: not fleet.store.database.is_being_backed_up("agenttrace.default"))
    assert client.prune("0s").blobs == 5
    with pytest.raises(NotFound):
        old.status()
    assert len(list(memory.blobs.references())) == 1
    assert b"".join(living.logs("shared")).endswith(b"900\n")
    left = labels()
    del left["Event"], left["Lane"]
    living_nodes = {"Run": 1, "Task": 2, "Attempt": 1, "Verification": 1}
    assert left == living_nodes | {
        "Format": 1,
        "Procedure": 1,
        "Repair": 1,
        "Failure": 1,
        "Fault": 1,
    }
    [procedure] = client.procedures.list()
    assert {found.kind for found in client.recall("widget")} == {"failure", "procedure"}

    client.procedures.approve(procedure.id)
    (tmp_path / "fixed").unlink()
    again = client.start({"tasks": [broken | {"effect": "none"}]}, id=old.id, workspace=tmp_path)
    assert finish(again).state == "succeeded"
    assert again.why("a").related[0].resolved_by == [procedure.id]


def test_prune_spares_a_blob_that_a_lease_has_yet_to_name(memory):
    driver = Driver(memory, {"id": "a"})
    lease, [claim] = driver.claim("a")
    log = memory.blobs.put(b"\0 its log")
    assert memory.pruning.prune(0).blobs == 0
    memory.leases.finish(lease, [Report(task=claim.key, outcome="succeeded", log=log)])
    assert audit(memory).violations == []


def test_prune_deletes_the_half_written_blobs_of_killed_workers(memory):
    old, fresh = (memory.blobs.shelf.scratch(memory.graph.tenant) / f"new-{n}" for n in "ab")
    for file in (old, fresh):
        file.write_text("half")
    os.utime(old, (1, 1))
    memory.pruning.prune(0)
    assert (old.exists(), fresh.exists()) == (False, True)
