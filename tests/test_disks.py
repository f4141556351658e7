"""Full disks, torn logs, damaged small files, and commands that are killed halfway."""

import os
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.carrying import program_without_tools
from tests.fleet import (
    LEDGER,
    PROBE,
    STEP_TOOLS,
    TOOLS,
    finish,
    is_running,
    kill,
    lines,
    outcomes,
    until,
)
from tests.programs import small_disk


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", megabytes=24) as folder:
        yield folder


def free_megabytes(folder):
    return psutil.disk_usage(str(folder)).free >> 20


def fill(folder):
    """No more than is free now, or it would also take the room that the fleet then makes."""
    free = psutil.disk_usage(str(folder)).free
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        for _ in range(free // 4096):
            filler.write(bytes(4096))


def log_of(fleet):
    [log] = fleet.home.data.glob("*/*.incr.aof")
    return log


@pytest.mark.parametrize(
    "task",
    [{"run": "yes | head -c 40000000; sleep 600"}, {"tool": "flood", "args": {"megabytes": 40}}],
)
def test_a_task_that_prints_more_than_the_disk_holds_is_stopped_in_time(disk, new_fleet, task):
    fleet = new_fleet(disk / "fleet", AGENTTRACE_TOOLS=TOOLS).up()
    database = fleet.process("database")
    run = fleet.start(fleet.folder, {"id": "a", **task})
    assert "disk has no room" in run.wait(30).attention[0].reason
    assert b"".join(run.logs("a")).endswith(b"no room for more.]\n")
    until(lambda: free_megabytes(disk) >= 18)
    assert finish(fleet.start(fleet.folder, {"id": "b", "run": "true"})).state == "succeeded"
    assert fleet.process("database") == database


def test_on_a_full_disk_tasks_wait_and_an_operator_can_still_act(disk, new_fleet, tmp_path):
    fleet = new_fleet(disk / "fleet").up()
    paying = {"run": LEDGER, "effect": "external", "approval": True}
    run, other = (fleet.start(tmp_path, {"id": name, **paying}) for name in ("a", "b"))
    fill(disk)
    until(lambda: fleet.cli("approve", run.id, "a", expect=None).returncode != 4)
    until(lambda: "tasks wait until" in fleet.cli("status", run.id, expect=None).stdout, 30)
    assert "tasks wait until" in fleet.cli("doctor").stdout
    assert (other.cancel().state, outcomes(run, "a")) == ("cancelled", [])
    later = fleet.start(tmp_path, {"id": "c", "run": "true", "effect": "external"})
    (disk / "filler").unlink()
    assert finish(later).state == "succeeded"
    assert (finish(run).state, lines(tmp_path / "ledger")) == ("succeeded", ["a"])


@pytest.mark.usefixtures(program_without_tools.__name__)
@pytest.mark.parametrize(
    ("name", "retries", "files"),
    [("crowded", 0, "shared"), ("crowded", 0, "carried"), ("crowded_on_a_loop", 1, "shared")],
)
def test_a_step_that_fails_on_a_full_disk_is_interrupted(
    disk, new_fleet, tmp_path, name, retries, files
):
    fleet = new_fleet(disk / "fleet", AGENTTRACE_TOOLS=STEP_TOOLS).up()
    task = {"id": "a", "tool": name, "args": {"disk": str(disk), "retries": retries}}
    run = fleet.start(tmp_path, task, files=files)
    until(lambda: any(outcomes(run, "a")) or run.status().warnings)
    (disk / "filler").unlink()
    assert (finish(run).state, outcomes(run, "a")) == ("succeeded", ["interrupted", "succeeded"])
    assert not {"step_failed", "step_waiting"} & {event.kind for event in run.history()}


def test_a_result_waits_for_room_and_a_cancel_ends_that(disk, new_fleet):
    fleet = new_fleet(disk / "fleet", AGENTTRACE_TOOLS=TOOLS).up()
    run = fleet.start(fleet.folder, {"id": "a", "tool": "text_of", "args": {"megabytes": 30}})
    assert "wait for room" in until(lambda: run.status().warnings)[0]
    run.cancel()
    assert finish(run).state == "cancelled"


@pytest.mark.parametrize("fault", [{"cwd": "later"}, {"run": ["./later/pay"]}])
def test_an_attempt_that_never_started_its_tool_needs_no_again(fleet, tmp_path, fault):
    run = fleet.start(tmp_path, {"id": "a", "run": "./pay", "effect": "external"} | fault)
    assert finish(run).attention[0].needs_permit is False
    (tmp_path / "later").mkdir()
    (tmp_path / "later/pay").write_text("#!/bin/sh\n")
    (tmp_path / "later/pay").chmod(0o700)
    assert run.retry().skipped == {}
    assert finish(run).state == "succeeded"


def test_a_worker_that_dies_before_it_starts_the_tool_leaves_no_doubt(new_fleet, tmp_path):
    (points := tmp_path / "points").mkdir()
    fleet = new_fleet(AGENTTRACE_CRASH_POINTS=str(points)).up()
    (points / "after-claim").touch()
    run = fleet.start(tmp_path, {"id": "a", "run": LEDGER, "effect": "external"})
    assert (finish(run).state, outcomes(run, "a")) == ("succeeded", ["interrupted", "succeeded"])
    assert lines(tmp_path / "ledger") == ["a"]


def test_a_torn_end_of_the_log_is_set_aside(new_fleet, tmp_path):
    fleet = new_fleet().up()
    run = fleet.start(tmp_path, {"id": "a", "run": LEDGER, "effect": "external"})
    finish(run)
    begun = b"*3\r\n$12\r\nGRAPH.EFFECT\r\n$18\r\nagenttrace.default\r\n$40\r\nabc"
    for tail in (bytes(4096), begun + bytes(39), begun + bytes(500), b"\xff garbage\r\n"):
        fleet.cli("down")
        with log_of(fleet).open("ab") as log:
            log.write(tail)
        assert fleet.json("status", run.id)["state"] == "succeeded"
        assert max(fleet.home.data.glob("set-aside-*")).read_bytes() == tail


def paid_and_stopped(fleet, tmp_path):
    """The run, and where in the log the writes begin that approved and paid."""
    paying = {"id": "a", "run": LEDGER, "effect": "external", "approval": True, "reconcile": PROBE}
    run = fleet.start(tmp_path, paying)
    fleet.client().tokens.create("viewer")  # so that the run is not in the last command
    intact = log_of(fleet).read_bytes().rindex(b"*3\r\n$12\r\nGRAPH.EFFECT")
    run.approve("a")
    finish(run)
    fleet.cli("down")
    return run, intact


def test_an_end_that_was_whole_at_the_last_stop_counts_as_lost_writes(new_fleet, tmp_path):
    run, intact = paid_and_stopped(fleet := new_fleet().up(), tmp_path)
    content = log_of(fleet).read_bytes()
    log_of(fleet).write_bytes(content[:intact].ljust(len(content), b"\0"))
    status = fleet.json("status", run.id)
    assert (status["state"], status["counts"]["uncertain"]) == ("paused", 1)
    assert "a damaged part of the database's log" in fleet.cli("doctor").stdout


def test_damage_further_in_is_refused_and_salvage_asks_about_what_followed(new_fleet, tmp_path):
    run, intact = paid_and_stopped(fleet := new_fleet().up(), tmp_path)
    with log_of(fleet).open("r+b") as log:
        log.seek(intact)
        log.write(bytes(20))
    damaged = log_of(fleet).read_bytes()
    refusal = fleet.cli("runs", expect=2).stderr
    assert ("agenttrace salvage" in refusal, "redis-check" in refusal) == (True, False)
    assert log_of(fleet).read_bytes() == damaged
    with open(fleet.json("salvage")["file"], "rb") as rest:
        assert rest.read() == damaged[intact:]
    status = fleet.json("status", run.id)
    assert (status["state"], status["counts"]["uncertain"]) == ("paused", 1)
    fleet.cli("resolve", run.id, "a", "--done")
    fleet.cli("resume", run.id)
    assert (lines(tmp_path / "ledger"), fleet.json("salvage")) == (["a"], {"file": None})


@pytest.mark.parametrize("content", [b"", bytes(64)])
def test_small_files_that_a_crash_has_emptied_are_made_again(new_fleet, content):
    fleet = new_fleet()
    fleet.cli("init")
    fleet.cli("up", "--tools", TOOLS)
    fleet.home.token.write_bytes(content)
    fleet.cli("run", "plan.yaml")
    kill(*fleet.everything())
    for file in (*fleet.home.path.glob("*"), *fleet.home.run.rglob("*")):
        if file.is_file():
            file.write_bytes(content)
    fleet.cli("init")
    fleet.cli("run", "plan.yaml")


def test_a_killed_backup_or_restore_leaves_nothing_behind(new_fleet, tmp_path):
    fleet, empty = new_fleet().up(), new_fleet(TMPDIR=str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    blobs = fleet.store.memory("default").blobs
    for _ in range(300):
        blobs.put(os.urandom(100_000))
    backup = fleet.spawn("backup", scratch / "killed.zip")
    until(lambda: list(scratch.iterdir()), pause=0.001)
    backup.kill()
    until(lambda: not list(scratch.iterdir()), 10)

    fleet.cli("backup", tmp_path / "whole.zip")
    empty.cli("runs")
    restore = psutil.Process(
        empty.spawn("restore", tmp_path / "whole.zip", stderr=subprocess.DEVNULL).pid
    )
    [server] = until(lambda: [p for p in restore.children() if "redis" in p.name()], pause=0.001)
    restore.kill()
    try:
        until(lambda: not (is_running(server.pid) or list(scratch.iterdir())), 10)
    finally:
        kill(server)
