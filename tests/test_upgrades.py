"""What an earlier release left is upgraded by itself, and that release can then do no harm."""

import compileall
import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from agenttrace.graph.database.formats import FORMAT_VERSION
from tests.fleet import LEDGER, PROBE, finish, kill, lines, states, until, wait_for_file
from tests.formats.making import answers, is_within

FORMATS = Path(__file__).with_name("formats")
RELEASE_OF_FORMAT_1 = "5d17341"
STEPS = ("backup", "move_graphs", "format2_tasks", "format2_starts", "format2_progress")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    export = ["git", "-C", FORMATS.parents[1], "archive", RELEASE_OF_FORMAT_1]
    if (archive := subprocess.run(export, capture_output=True)).returncode:
        pytest.skip("needs the project's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder, rx=re.compile("/(tests|examples|benchmarks)/"), quiet=1)
    return folder


@pytest.fixture
def release(exported, tmp_path):
    """Makes a command run the earlier release, until `install_this_one`."""
    (link := tmp_path / "installed").symlink_to(exported)
    return {"PYTHONPATH": str(link)}


def install_this_one(release):
    Path(release["PYTHONPATH"]).unlink()


def unpack(fleet):
    """Makes the backup of format 1 the fleet's own data, as if that release had stopped there."""
    (log := fleet.home.data / "appendonlydir").mkdir(parents=True)
    (log / "appendonly.aof.manifest").write_text("file graph.rdb seq 1 type b\n")
    blobs = fleet.store.memory("default").blobs
    with zipfile.ZipFile(FORMATS / "1.zip") as archive:
        archive.extract("graph.rdb", log)
        for name in archive.namelist():
            with archive.open(name) as source:
                if name.startswith("blobs/"):
                    blobs.put_stream(source)
                elif name.startswith("live/"):
                    task, attempt = Path(name).name.split(".")
                    blobs.append_live(task, int(attempt), source.read(), 0)


def test_an_upgrade_that_is_killed_at_every_step_loses_nothing(new_fleet, tmp_path):
    (points := tmp_path / "points").mkdir()
    for name in (f"{side}-{step}" for step in STEPS for side in ("before", "after")):
        (points / name).touch()
    unpack(fleet := new_fleet(AGENTTRACE_CRASH_POINTS=str(points)))
    assert "upgrading it" in fleet.cli("runs").stderr
    assert list(points.iterdir()) == []
    then = json.loads((FORMATS / "1.json").read_text())
    seqs = {name: run["status"]["seq"] for name, run in then["runs"].items()}
    now = answers(fleet.client(), seqs)
    for run in (*then["runs"].values(), *now["runs"].values()):
        del run["status"]["attention"]  # it says that no worker is running
    assert is_within(then, now)
    with zipfile.ZipFile(fleet.home.path / "upgrade/format-1.zip") as kept:
        assert json.loads(kept.read("manifest.json"))["format"] == 1


def test_no_upgrade_begins_without_a_backup(new_fleet):
    unpack(fleet := new_fleet())
    (obstacle := fleet.home.path / "upgrade").touch()
    assert "its backup failed" in fleet.cli("runs", expect=2).stderr
    assert "agenttrace.default" in fleet.store.database.graphs_of_format_1()
    obstacle.unlink()
    obstacle.mkdir()
    (obstacle / "backed-up").touch()
    assert len(fleet.json("runs")["runs"]) == 6
    assert not list(obstacle.glob("*.zip"))


def leave_in_mid_run(fleet, workspace):
    wait, paying = wait_for_file("go"), {"effect": "external", "run": LEDGER}
    mend = {"id": "mend", "run": f"{wait}; touch fixed", "effect": "idempotent"}
    run = fleet.start(
        workspace,
        {"id": "running", **paying, "run": f"{wait}; {LEDGER}", "reconcile": PROBE, "uses": "door"},
        {"id": "held", **paying, "approval": True, "uses": "door"},
        {"id": "uncertain", **paying, "run": f"{LEDGER}; kill -9 $$"},
        {"id": "claimed", "agent": "x"},
        {"id": "broken", "run": "test -e fixed || exit 42"},
        {"id": "source", "run": f"[ ! -e out ] || {{ {wait}; }}; echo 1 > out", "outputs": "out"},
        {"id": "stale", **paying, "needs": "source"},
        {"id": "last", **paying, "needs": ["running", "held", "uncertain", "claimed", "broken"]},
        resources={"door": 1},
        procedures=[{"id": "mend", "when": {"exit_code": 42}, "repair": [mend]}],
    )
    claim = run.claim("clerk", lease=600).claim
    until(lambda: states(run)["stale"] == "verified")
    run.invalidate("source")
    left = ["running", "held", "uncertain", "running", "waiting", "running", "waiting", "waiting"]
    until(lambda: list(states(run).values()) == [*left, "running"])
    return run.id, claim


@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "left running"])
def test_a_fleet_that_the_last_release_left_in_mid_run_goes_on(
    new_fleet, release, exported, tmp_path, is_killed
):
    fleet = new_fleet()
    fleet.cli("up", env=release)
    name, claim = leave_in_mid_run(fleet, tmp_path)
    past, old = list(fleet.client().run(name).history()), fleet.everything()
    if is_killed:
        kill(*old)
    install_this_one(release)
    fleet.up() if is_killed else fleet.cli("runs")
    (tmp_path / "go").touch()
    run = fleet.client().run(name)
    assert set(old).isdisjoint(fleet.everything())
    assert list(run.history())[: len(past)] == past
    run.approve("held")
    run.resolve("uncertain", done=True)
    assert fleet.client().claim(claim).submit().verified
    assert finish(run).state == "succeeded"
    assert sorted(lines(tmp_path / "ledger")) == ["held", "last", "running", "stale", "uncertain"]
    assert fleet.client().procedures.show("mend").successes == 1

    fleet.cli("down")
    release = {"PYTHONPATH": str(exported)}
    refusal = fleet.cli("runs", env=release, expect=2).stderr
    assert f"is in format {FORMAT_VERSION}, and this AgentTrace reads up to 1" in refusal
    (earlier := new_fleet()).cli("restore", fleet.home.path / "upgrade/format-1.zip", env=release)
    assert [found["id"] for found in earlier.json("runs", env=release)["runs"]] == [name]


def test_a_worker_of_the_last_release_that_is_still_at_work_writes_nothing(
    new_fleet, release, tmp_path
):
    fleet = new_fleet()
    fleet.cli("up", "--executors", 0, env=release)
    worker = fleet.spawn("worker", "executor", env=release | fleet.home.addresses)
    task = {"id": "a", "run": f"echo $$ > pid; {wait_for_file('go')}", "lease": "1h"}
    run = fleet.start(tmp_path, task, {"id": "b", "run": "true", "needs": "a"})
    until(lambda: lines(tmp_path / "pid"))
    before = fleet.store.memory("default").graph.run(run.id)  # which upgrades it
    (tmp_path / "go").touch()
    worker.terminate()
    worker.wait()
    assert fleet.store.memory("default").graph.run(run.id) == before
    assert before.count_by_state["running"] == 1
    install_this_one(release)


def test_the_last_release_refuses_a_fleet_that_began_in_this_format(new_fleet, release):
    fleet = new_fleet()
    fleet.cli("runs")
    fleet.cli("down")
    assert "Upgrade AgentTrace" in fleet.cli("runs", env=release, expect=2).stderr
