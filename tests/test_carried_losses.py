"""Carried runs whose worker, folder or fleet is lost, and what is kept for that."""

import hashlib
import json
import shutil

import pytest

from agenttrace.text.keys import new_id
from tests.carrying import (
    carried,
    program_without_tools,
    succeeded,
    task_folders,
    with_tools,
    write,
)
from tests.fleet import (
    finish,
    first_pid,
    guard_and_slot,
    kill,
    lines,
    outcomes,
    reason,
    states,
    until,
)
from tests.test_tenants import holder

pytestmark = pytest.mark.usefixtures(program_without_tools.__name__)


def hanging_effect(outside, **fields):
    script = f"echo effect >> {outside}/ledger; touch receipt; echo $$ > {outside}/pid; sleep 600"
    probe = "test -e receipt && echo done || echo absent"
    return {"id": "a", "run": script, "effect": "external", "reconcile": probe, **fields}


def lose_with_its_folder(fleet, pid):
    """As far as the fleet can tell, the machine has started again."""
    guard, slot = guard_and_slot(pid)
    [note] = fleet.home.path.glob("work/*/*/unstored")
    note.write_text(json.dumps(json.loads(note.read_text()) | {"booted": 0}))
    kill(slot, guard)


def test_a_probe_sees_what_the_task_of_a_killed_worker_left(fleet, tmp_path):
    plan = carried(hanging_effect(tmp_path, outputs="receipt"))
    run = fleet.client().start(plan, workspace=tmp_path)
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    assert outcomes(succeeded(run), "a") == ["interrupted"]
    assert lines(tmp_path / "ledger") == ["effect"]


def test_no_probe_is_believed_of_a_folder_that_was_lost(fleet, tmp_path):
    plan = carried(hanging_effect(tmp_path, outputs="receipt"))
    run = fleet.client().start(plan, workspace=tmp_path)
    lose_with_its_folder(fleet, first_pid(tmp_path / "pid"))
    assert "no probe can tell whether the effect happened" in reason(run)
    assert (states(run)["a"], run.why("a").folder.lost) == ("uncertain", True)
    run.resolve("a", done=True)
    assert "was lost, and its outputs with it" in reason(run)
    assert lines(tmp_path / "ledger") == ["effect"]
    until(lambda: not task_folders(fleet))


def test_a_probe_that_needs_no_files_decides_for_a_lost_folder(fleet, tmp_path):
    probe = f"grep -qs effect {tmp_path}/ledger && echo done || echo absent"
    plan = carried(hanging_effect(tmp_path, reconcile=probe, probes_read_files=False))
    run = fleet.client().start(plan, workspace=tmp_path)
    lose_with_its_folder(fleet, first_pid(tmp_path / "pid"))
    assert outcomes(succeeded(run), "a") == ["interrupted"]


def test_a_step_in_a_lost_folder_is_in_doubt_and_earlier_steps_keep_their_files(fleet, tmp_path):
    task = {"id": "a", "tool": "pay", "args": {"outside": str(tmp_path)}}
    run = with_tools(fleet, tmp_path).start(carried(task), workspace=tmp_path)
    lose_with_its_folder(fleet, first_pid(tmp_path / "pid"))
    assert finish(run).attention[0].open_effects == ["pay"]
    run.resolve("a", done=True, key="pay")
    succeeded(run)


def test_a_backup_has_the_files_and_no_step_is_probed_in_them_as_they_were(new_fleet, tmp_path):
    old, new = new_fleet().up(executors=1, verifiers=1), new_fleet()
    (tmp_path / "pid").touch()
    terms = {"args": {"outside": str(tmp_path), "waits": True}, "files": "carried"}
    run = with_tools(old, tmp_path).start("pay", workspace=tmp_path, **terms)
    until(lambda: states(run)["main"] == "suspended")
    old.cli("backup", tmp_path / "backup")
    new.cli("restore", tmp_path / "backup")
    run = new.up(executors=1, verifiers=1).client().run(run.id)
    run.signal("go")
    run.resume()
    until(lambda: states(run)["main"] == "uncertain")
    assert "only the files of the backup" in reason(run)
    run.resolve("main", done=False, key="pay")
    succeeded(run)


def test_a_command_goes_on_with_the_files_of_its_checkpoint(fleet, tmp_path):
    first = f'touch half; echo 1 > "$AGENTTRACE_CHECKPOINT"; echo $$ > {tmp_path}/pid; sleep 600'
    script = f'if [ -s "$AGENTTRACE_CHECKPOINT" ]; then test -e half; else {first}; fi'
    run = fleet.client().start(carried({"id": "a", "run": script}), workspace=tmp_path)
    memory = fleet.store.memory("default")
    until(lambda: memory.graph.task(memory.graph.run(run.id), "a").checkpoint)
    lose_with_its_folder(fleet, first_pid(tmp_path / "pid"))
    assert outcomes(succeeded(run), "a") == ["interrupted", "succeeded"]


def test_pruning_keeps_what_runs_and_schedules_carry_and_the_audit_misses_it(fleet, tmp_path):
    client = holder(fleet, "operator", tenant := new_id())[0]
    blobs = fleet.store.memory(tenant).blobs
    scratch = (
        "echo left > scratch; for n in $(seq 20); do echo $n > $n; done"  # too many for inline
    )
    plan = carried(
        {"id": "a", "run": f"rev in > out; {scratch}", "inputs": "in", "outputs": "out"},
        {"id": "b", "needs": "a", "run": "cat in out", "approval": True},
    )
    finish(run := client.start(plan, workspace=write(tmp_path, **{"in": "ab"})))
    nightly = carried({"id": "a", "run": "cat in", "inputs": "in"})
    client.schedules.add(nightly, id="s", every=1, workspace=write(tmp_path, **{"in": "tick"}))
    client.schedules.pause("s")
    until(lambda: all(one.state != "running" for one in client.runs()))
    before, stray = set(blobs.references()), blobs.put(b"\0stray")
    until(lambda: client.prune("1h") and not blobs.exists(stray))
    assert set(blobs.references()) >= before

    shutil.rmtree(tmp_path)
    run.approve("b")
    assert b"".join(succeeded(run).logs("b")).strip() == b"abba"
    client.schedules.resume("s")
    [tick, *_] = until(lambda: [r for r in client.runs("succeeded") if r.id.startswith("s-")])
    client.schedules.remove("s")
    assert b"".join(client.run(tick.id).logs("a")) == b"tick"
    assert client.audit(run.id).violations == []
    blobs.delete("sha256:" + hashlib.sha256(b"left\n").hexdigest())
    assert [(v.invariant, v.task) for v in client.audit(run.id).violations] == [(10, "a")]
