"""A project is copied, moved and cleaned, with its fleet's folder in it."""

import json
import shutil
import subprocess

import pytest

from agenttrace.deploy.local.home import Home
from agenttrace.system.settings import find_home
from tests.fleet import LEDGER, finish, first_pid, is_running, lines, outcomes, until, wait_for_file

TOOL = "from agenttrace import tool\n@tool(effect='none')\ndef where(): return __file__\n"


@pytest.fixture
def project(new_fleet):
    """A fleet that is found from its folder, as a user's is."""

    def make(folder):
        fleet = new_fleet(folder)
        fleet.env["AGENTTRACE_HOME"] = str(folder / ".agenttrace")
        with fleet.as_default():
            fleet.home = Home(find_home())
        return fleet

    return make


def plan(fleet, *tasks):
    (fleet.folder / "plan.json").write_text(json.dumps({"tasks": tasks}))
    return "plan.json"


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True)


def checkout(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    (folder / ".gitignore").write_text("")
    git(folder, "add", ".gitignore")
    git(folder, "commit", "-qm", "first")
    return folder


@pytest.mark.parametrize("kind", ["plain", "checkout", "of an earlier release"])
def test_a_copy_of_a_working_project_leaves_the_original_alone(project, tmp_path, kind):
    folder = tmp_path / "original"
    original = project(checkout(folder) if kind == "checkout" else folder).up()
    waiting = {"id": "a", "run": f"echo $$ > pid; {wait_for_file('go')}", "lease": 2}
    paying = {"id": "pay", "run": LEDGER, "needs": "a", "effect": "external"}
    run = original.start(folder, waiting, paying)
    tool, processes = first_pid(folder / "pid"), original.processes()
    subprocess.run(["cp", "-a", folder, tmp_path / "copy"], check=False)  # its files come and go
    if kind == "of an earlier release":
        (tmp_path / "copy/.agenttrace/whereabouts.json").unlink(missing_ok=True)
    copy = project(tmp_path / "copy")
    assert copy.json("ps")["processes"] == []
    assert "can repeat an external effect" in copy.cli("runs").stderr
    status = copy.json("status", run.id)
    assert (status["state"], status["workspace"]) == ("paused", str(copy.folder))
    assert "can happen twice" in status["warnings"][0]
    (copy.folder / "go").touch()
    copy.cli("resume", run.id)
    copy.cli("down")
    assert (lines(copy.folder / "ledger"), lines(folder / "ledger")) == (["pay"], [])
    assert (original.processes(), is_running(tool)) == (processes, True)
    (folder / "go").touch()
    assert (finish(run).state, outcomes(run, "a")) == ("succeeded", ["succeeded"])


@pytest.mark.parametrize("command", ["cp -a", "cp -al", "mv"])
def test_workspaces_and_tools_follow_their_project(project, tmp_path, command):
    first = project(tmp_path / "first")
    (first.folder / "mine.py").write_text(TOOL)
    first.cli("init")
    gate = {"id": "gate", "run": "pwd > seen", "approval": True, "effect": "none"}
    written = plan(first, gate, {"id": "tool", "tool": "where", "needs": "gate"})
    first.cli("run", written, "--id", "r", "--tools", "mine.py", "--workspace", "deep", expect=3)
    first.cli("down")
    stored = {file: file.read_bytes() for file in first.home.data.rglob("*.aof")}
    subprocess.run([*command.split(), first.folder, tmp_path / "second"], check=True)
    second = project(tmp_path / "second")
    said = second.cli("approve", "r", "gate").stderr
    assert ("moved from" if command == "mv" else "copied from") in said
    second.cli("wait", "r")
    assert lines(second.folder / "deep/seen") == [str(second.folder / "deep")]
    assert second.json("result", "r", "tool") == str(second.folder / "mine.py")
    assert str(first.folder) not in (second.folder / ".mcp.json").read_text()
    assert command == "mv" or {file: file.read_bytes() for file in stored} == stored
    assert first.folder.exists() == (command != "mv")


def test_a_copy_of_a_stopped_fleet_of_an_earlier_release_is_noticed(project, tmp_path):
    first = project(tmp_path / "first")
    first.cli(
        "run", plan(first, {"id": "a", "run": LEDGER, "approval": True}), "--id", "r", expect=3
    )
    first.cli("down")
    (first.home.path / "whereabouts.json").unlink(missing_ok=True)
    second = project(shutil.copytree(first.folder, tmp_path / "second", symlinks=True))
    assert "can happen twice" in second.cli("status", "r").stdout
    second.cli("approve", "r", "a")
    second.cli("wait", "r")
    assert [lines(fleet.folder / "ledger") for fleet in (first, second)] == [[], ["a"]]


def test_a_project_that_is_moved_while_it_works_goes_on_where_it_is(project, tmp_path):
    first = project(tmp_path / "first").up()
    task = {"id": "a", "run": f"echo $$ >> pid; {wait_for_file('go')}; pwd -P > seen"}
    run, processes = first.start(first.folder, task), first.processes()
    first_pid(first.folder / "pid")
    second = project(first.folder.rename(tmp_path / "second"))
    until(lambda: not any(is_running(process.pid) for process in processes))
    (second.folder / "go").touch()
    second.cli("resume", run.id)
    assert lines(second.folder / "seen") == [str(second.folder)]


def test_a_run_can_be_pointed_at_another_workspace_while_nothing_is_under_way(fleet, tmp_path):
    (old := tmp_path / "old").mkdir()
    busy = {"id": "busy", "run": f"echo $$ > pid; {wait_for_file('go')}"}
    run = fleet.start(old, busy, {"id": "later", "run": LEDGER, "approval": True})
    first_pid(old / "pid")
    assert "under way" in fleet.cli("resume", run.id, "--workspace", tmp_path, expect=2).stderr
    (old / "go").touch()
    finish(run)
    new = old.rename(tmp_path / "new")
    fleet.cli("resume", run.id, "--workspace", new, expect=3)
    run.approve("later")
    assert (finish(run).workspace, lines(new / "ledger")) == (str(new), ["later"])
    assert [event.note for event in run.history() if event.kind == "moved"] == [str(new)]


@pytest.mark.parametrize(
    ("place", "clean_up"),
    [
        ("top", "git clean -xffd; git stash --all"),
        ("existing", "git clean -xfd; git stash --all"),
        ("subfolder", "git clean -xfd"),
        ("worktree", "git clean -xfd"),
    ],
)
def test_a_clean_up_of_the_checkout_leaves_the_record_of_effects(
    project, tmp_path, place, clean_up
):
    folder = tmp_path / "project"
    if place == "existing":
        (earlier := project(folder)).cli("runs")
        earlier.cli("down")
    top = checkout(folder)
    if place == "worktree":
        git(top, "worktree", "add", "-q", top := tmp_path / "worktree")
    fleet = project(top / "inner" if place == "subfolder" else top)
    (tmp_path / "plan.json").write_text(
        json.dumps({"tasks": [{"id": "a", "run": f"echo >> {tmp_path}/ledger; {clean_up}"}]})
    )
    for _ in range(2):
        fleet.cli("run", tmp_path / "plan.json", "--id", "r", "--workspace", top)
        fleet.cli("down")
    assert len(lines(tmp_path / "ledger")) == 1
    assert (fleet.folder / ".agenttrace/token").is_file()
    git(top, "add", "--all")
    assert git(top, "status", "--short") == ""
    assert ("git clean" in fleet.cli("doctor").stdout) == (place != "top")


def test_a_project_that_has_lost_its_git_folder_gets_a_new_fleet(project, tmp_path):
    (first := project(checkout(tmp_path / "project"))).cli("runs")
    first.cli("down")
    shutil.rmtree(first.folder / ".git")
    assert project(first.folder).json("runs") == {"runs": []}
    assert not (first.folder / ".git").exists()
