"""Power cuts: every process of a fleet dies at once, and its disk loses all that was not synced."""

import hashlib
import json
import os
import random
import subprocess
import zipfile
from contextlib import ExitStack

import pytest

from agenttrace import Client
from agenttrace.deploy.local.ballast import tend_ballast
from agenttrace.deploy.local.home import Home
from agenttrace.graph.blobs.content import REFERENCE, STORED
from agenttrace.graph.blobs.trees import TREE_REFERENCE, named_in_trees
from agenttrace.system.disk import sync
from agenttrace.system.platform import boot_id
from agenttrace.workers.guard import tree
from agenttrace.workers.guard.folders import guard_folders, work_folder
from agenttrace.workers.guard.services import end_service
from tests.fleet import finish, lines, states, until, wait_for_file
from tests.power import work
from tests.power.disks import Ext4, Strict
from tests.power.machine import Machine, hosting
from tests.power.tools import large

SEED = int(os.environ.get("POWER_SEED", "1"))
# A part of a path, and how many syncs of such paths a round of work has at least.
MOMENTS = (
    *[(".incr.aof", 40)] * 2,
    ("/blobs", 20),
    ("/workspaces", 8),
    ("backup-", 1),
    ("temp-rewriteaof", 1),
    ("manifest", 2),
)
on_each_disk = pytest.mark.parametrize("kind", [Ext4, Strict])


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with hosting(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture
def new_machine(host, tmp_path_factory):
    with ExitStack() as stack:

        def make(kind):
            disk = stack.enter_context(kind.made_in(tmp_path_factory.mktemp("power"), host.library))
            machine = Machine(host, disk, AGENTTRACE_INTERRUPTIONS="100")
            stack.callback(machine.switch_off)
            return machine

        yield make


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "ledger").touch()
    return tmp_path


def acknowledged(outside, kind):
    return [
        note[1:] for note in map(json.loads, lines(outside / "acknowledged")) if note[0] == kind
    ]


def check_nothing_is_lost(machine, outside):
    """Before any worker is back, which could make a lost thing again."""
    machine.call(work.open_database)
    check_blobs(machine.fleet.store.memory("default"))
    client = machine.fleet.client()
    runs = {run.id: run for run in client.runs()}
    assert {id for [id] in acknowledged(outside, "run")} <= runs.keys(), "a run is lost"
    events = {(id, event.model_dump_json()) for id in runs for event in client.run(id).history()}
    assert set(map(tuple, acknowledged(outside, "event"))) <= events, "an event is lost"
    archived = {id for id, run in runs.items() if run.archived}
    assert {id for [id] in acknowledged(outside, "archived")} <= archived, "an archive is lost"
    backups = [file for [file] in acknowledged(outside, "backup")]
    for file in {*backups, *map(str, machine.disk.root.glob("backup-*"))}:
        with zipfile.ZipFile(file) as backup:
            assert backup.testzip() is None
    assert client.audit().violations == []


def check_blobs(memory):
    stored = str(memory.graph.ask("MATCH (node) RETURN properties(node) AS all", {}))
    named = {*REFERENCE.findall(stored)}
    named |= named_in_trees(memory.blobs, TREE_REFERENCE.findall(stored))
    there = set(memory.blobs.references())
    assert named <= there, "a blob is lost"
    # Also those that nothing names, since the next writer of the same content would trust them.
    for reference in there:
        assert reference_of(memory.blobs.get(reference)) == reference, "a blob is torn"


def reference_of(content):
    return STORED + hashlib.sha256(content).hexdigest()


def check_all_runs_finish(machine, outside):
    machine.call(work.start_fleet)
    client, effects = machine.fleet.client(), []
    for run in [client.run(summary.id) for summary in client.runs()]:
        assert (status := finish(run)).state == "succeeded", status.attention
        assert client.audit(run.id).violations == []
        effects += work.effects_of(run.id)
        text = large(run.id)
        if run.id.startswith("agent"):
            assert run.result() == text
        else:
            assert run.artifact("write", "out/a/text").decode() == text
            assert b"".join(run.logs("read")).decode() == text
        if run.id.startswith("files"):
            assert (machine.disk.root / "workspaces" / run.id / "out/a/text").read_text() == text
    assert sorted(lines(outside / "ledger")) == sorted(effects)


@on_each_disk
def test_cuts_in_the_midst_of_work_lose_nothing_and_repeat_nothing(new_machine, outside, kind):
    machine, chance = new_machine(kind), random.Random(f"{SEED} {kind.__name__}")
    moments = list(MOMENTS)
    chance.shuffle(moments)
    for number, (of, most) in enumerate(moments):
        assert machine.cut_during(work.work, outside, number, sync=chance.randint(1, most), of=of)
        check_nothing_is_lost(machine, outside)
    machine.call(work.work, outside, "last")
    machine.cut()
    check_nothing_is_lost(machine, outside)
    assert machine.cut_during(work.archive, outside, sync=chance.randint(1, 9), of=".incr.aof")
    check_nothing_is_lost(machine, outside)
    machine.call(work.archive, outside)
    machine.cut()
    check_nothing_is_lost(machine, outside)
    check_all_runs_finish(machine, outside)


@on_each_disk
def test_a_home_starts_after_a_cut_in_its_first_start(new_machine, tmp_path_factory, kind):
    chance = random.Random(f"{SEED} {kind.__name__}")
    for number in (chance.randint(1, 13), chance.randint(14, 26), chance.randint(27, 39)):
        machine, outside = new_machine(kind), tmp_path_factory.mktemp("outside")
        assert machine.cut_during(work.make_token, outside, sync=number)
        machine.call(work.make_token, outside)
        machine.cut()
        check_token(machine, outside)
        machine.switch_off()


def check_token(machine, outside):
    machine.call(work.open_database)
    [[token]] = acknowledged(outside, "token")
    assert Client(machine.fleet.home.api_url.read_text(), token).identity().role == "viewer"


def test_a_database_does_not_rest_on_the_syncs_of_one_that_was_killed(new_machine, outside):
    machine = new_machine(Strict)
    machine.call(work.open_database)
    # The second is of the folder, once the manifest that names a new file has been renamed.
    assert machine.kill_during(work.rewrite_log, sync=2, of="/appendonlydir")
    machine.call(work.make_token, outside)
    machine.cut()
    check_token(machine, outside)


@pytest.mark.parametrize(
    ("kind", "ignored", "loss"),
    [
        (Ext4, ".incr.aof", "(a run|an event|an archive) is lost"),
        (Strict, "/new-", "a blob is torn"),
    ],
)
def test_a_missing_sync_is_noticed(new_machine, outside, kind, ignored, loss):
    machine = new_machine(kind)
    machine.ignore_syncs_of(ignored)
    machine.call(work.work, outside, 0)
    machine.call(work.archive, outside)  # the rewrite of the log may have saved all before
    machine.cut()
    with pytest.raises(AssertionError, match=loss):
        check_nothing_is_lost(machine, outside)


def start_only(machine, outside, *tasks):
    plan = {"defaults": {"effect": "idempotent", "lease": work.LEASE}, "tasks": tasks}
    (file := outside / "plan.json").write_text(json.dumps(plan))
    machine.call(work.run_plan, file)
    return machine.fleet.client().run("only")


def go_on(machine):
    machine.call(work.start_fleet)
    return machine.fleet.client().run("only")


@pytest.mark.parametrize(("kind", "files"), [(Strict, 2), (Ext4, 2), (Ext4, 300)])
def test_outputs_are_on_disk_before_an_attempt_or_a_verdict_is(new_machine, outside, kind, files):
    def write(folder):
        return f"mkdir -p {folder}/in; for n in $(seq {files}); do echo $n > {folder}/in/$n; done"

    machine, held = new_machine(kind), wait_for_file(outside / "go")
    by_check = {"id": "a", "run": "mkdir a; touch a/first", "outputs": "a", "verify": write("a")}
    unchecked = {"id": "b", "needs": "a", "run": write("b"), "outputs": "b", "verify": held}
    run = start_only(machine, outside, by_check, unchecked)
    until(lambda: states(run) == {"a": "verified", "b": "verifying"})
    machine.cut()
    workspace = machine.disk.root / "new/workspace"
    found = {
        str(file.relative_to(workspace)): file.read_text() for file in workspace.glob("*/in/*")
    }
    assert found == {f"{task}/in/{n}": f"{n}\n" for task in "ab" for n in range(1, files + 1)}


def test_the_outputs_of_a_tool_on_a_shared_loop_are_on_disk_too(new_machine, outside):
    machine, held = new_machine(Strict), wait_for_file(outside / "go")
    task = {"id": "a", "tool": "write_on_shared_loop", "outputs": "text", "verify": held}
    run = start_only(machine, outside, task)
    until(lambda: states(run) == {"a": "verifying"})
    machine.cut()
    assert (machine.disk.root / "new/workspace/text").read_text() == "whole"


def test_a_checkpoint_that_was_left_unsynced_does_not_replace_the_stored_one(new_machine, outside):
    machine, seen = new_machine(Ext4), outside / "seen"
    saves = 'echo whole > "$AGENTTRACE_CHECKPOINT"; sleep 600'
    script = f'cat "$AGENTTRACE_CHECKPOINT" > {seen} || {{ {saves}; }}'
    start_only(machine, outside, {"id": "a", "run": script, "lease": "60s"})
    graph = machine.fleet.store.memory("default").graph
    until(lambda: graph.ask("MATCH (saved:Checkpoint) RETURN 1", {}))
    machine.switch_off()
    # A disk may also keep some of what was not synced, and the machine then has another boot id.
    [checkpoint] = work_folder(machine.fleet.home.path).glob("*/*.checkpoint")
    checkpoint.write_text("who")
    for folder in guard_folders(machine.fleet.home.path):
        folder.guard.write_text(folder.guard.read_text().replace(boot_id(), "earlier"))
    assert finish(go_on(machine)).state == "succeeded"
    assert lines(seen) == ["whole"]


def test_a_process_on_record_from_an_earlier_boot_is_not_one_of_today(tmp_path):
    tree.record_identity(record := tmp_path / "identity", os.getpid())
    assert tree.recorded_process(record).pid == os.getpid()
    record.write_text(record.read_text().replace(boot_id(), "earlier"))
    assert tree.recorded_process(record) is None


@pytest.mark.parametrize("content", [b"", bytes(32)], ids=["empty", "zeros"])
def test_an_emptied_record_of_a_service_does_not_stop_the_next_attempt(tmp_path, content):
    (record := work_folder(tmp_path) / "services/task").parent.mkdir(parents=True)
    record.write_bytes(content)
    end_service(tmp_path, "task")
    assert not record.exists()


@pytest.mark.parametrize("job", [work.put, work.put_again])
def test_a_blob_does_not_rest_on_the_syncs_of_a_writer_that_was_killed(new_machine, job):
    machine, content = new_machine(Strict), large("text").encode()
    digest = reference_of(content).removeprefix(STORED)
    blob = machine.disk.root / "some/blobs/default" / digest[:2] / digest
    if job is work.put:
        blob.parent.mkdir(parents=True)
        machine.call(job, "text")
    else:
        machine.kill_during(work.put, "text", sync=1, of=f"/default/{digest[:2]}")
        machine.call(job, reference_of(content))
    machine.cut()
    assert blob.read_bytes() == content


def test_a_copy_that_shared_its_files_with_the_original_keeps_them(new_machine, outside):
    machine = new_machine(Ext4)
    machine.call(work.make_token, outside)
    machine.switch_off()
    original, copy = machine.fleet.home, Home(machine.disk.root / "copy")
    subprocess.run(["cp", "-al", original.path, copy.path], check=True)
    subprocess.run(["sync", "--file-system", copy.path], check=True)
    machine.call(work.arrive, copy.path)
    machine.cut()
    assert contents(copy.data) == contents(original.data) != {}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_init_does_not_empty_a_file_that_it_adds_to(new_machine):
    machine = new_machine(Ext4)
    (notes := machine.disk.root / "CLAUDE.md").write_text("My notes.\n")
    subprocess.run(["sync", "--file-system", notes], check=True)
    machine.fleet.cli("init", "--agent", "claude")
    written = notes.read_text()
    sync(machine.disk.root)  # as any other program may
    machine.cut()
    assert notes.read_text() == written != "My notes.\n"


def test_an_emptied_ballast_is_filled_again(tmp_path):
    (home := Home(tmp_path)).ballast.touch()
    tend_ballast(home)
    assert home.ballast.stat().st_size


def test_git_still_spares_the_home_after_a_cut(new_machine):
    machine = new_machine(Ext4)
    root = machine.disk.root
    subprocess.run(["git", "init", "-q", root], check=True)
    machine.fleet.home.path.mkdir()
    subprocess.run(["sync", "--file-system", root], check=True)
    machine.call(work.open_database)
    machine.cut()
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=root)
    subprocess.run(["git", "clean", "-qxfd"], cwd=root, check=True)
    assert machine.fleet.home.token.exists()
