"""The supervisor, and the fleet that commands start for themselves."""

import json
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from agenttrace.deploy.local import control
from agenttrace.deploy.local.home import write_privately
from tests.fleet import TOOLS, finish, kill, lines, until, wait_for_file

ROLES = [
    "api",
    "broker",
    "coordinator",
    "database",
    "executor",
    "recovery",
    "supervisor",
    "verifier",
]


def roles(fleet):
    return sorted(process["role"] for process in fleet.json("ps")["processes"])


def write_plan(fleet, **task):
    (fleet.folder / "plan.json").write_text(json.dumps({"tasks": [{"id": "a", **task}]}))
    return "plan.json"


def test_commands_that_start_together_in_a_deep_folder_share_one_private_fleet(new_fleet, tmp_path):
    fleet = new_fleet(tmp_path.joinpath(*["a deep 'folder' 文件夹 $x"] * 8), cold=True)
    del fleet.env["AGENTTRACE_HOME"]
    plan = write_plan(fleet, run="echo >> ledger")
    commands = [fleet.spawn("run", plan, "--id", "same") for _ in range(3)]
    assert [command.wait() for command in commands] == [0, 0, 0]
    assert len(lines(fleet.folder / "ledger")) == 1
    assert roles(fleet) == ROLES
    fleet.env["AGENTTRACE_HOME"] = str(fleet.home.path)
    listening = {
        c.laddr.ip for c in fleet.look_at_all(lambda p: p.net_connections()) if c.status == "LISTEN"
    }
    assert listening == {"127.0.0.1"}
    for folder in (fleet.home.path, fleet.home.sockets):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert fleet.store.database.check_settings() == []
    assert fleet.json("doctor")["ok"]


def test_what_dies_is_restarted(new_fleet, tmp_path):
    fleet = new_fleet().up()
    url = fleet.json("ps")["api_url"]
    for role in set(ROLES) - {"supervisor"}:
        kill(old := fleet.process(role))
        assert fleet.process(role) != old
    fleet.up()
    assert fleet.json("ps")["api_url"] == url
    run = fleet.start(
        tmp_path, {"id": "a", "run": "[ $AGENTTRACE_ATTEMPT = 2 ]", "retries": 1, "verify": "true"}
    )
    assert finish(run).state == "succeeded"


def test_looking_at_a_run_never_resumes_it(new_fleet):
    fleet = new_fleet(cold=True)
    fleet.cli(
        "run",
        write_plan(fleet, run=f"echo >> started; {wait_for_file('go')}", effect="idempotent"),
        "--id",
        "r",
        "--detach",
    )
    until(lambda: lines(fleet.folder / "started"))
    assert fleet.json("down", "--timeout", 0)["processes"] == []
    (fleet.folder / "go").touch()
    status = fleet.json("status", "r")
    assert (status["state"], status["attention"][0]["next"]) == ("running", ["agenttrace resume r"])
    assert roles(fleet) == ["api", "database", "supervisor"]
    fleet.cli("wait", "r")


def test_a_fleet_started_on_demand_stays_for_its_work_and_then_leaves(new_fleet):
    fleet = new_fleet(AGENTTRACE_IDLE_SECONDS="2")
    plan = write_plan(fleet, run="sleep 3; [ $AGENTTRACE_ATTEMPT = 2 ]", retries=1, backoff=3)
    fleet.cli("run", plan, "--id", "r", "--detach")
    until(lambda: not fleet.processes())
    assert fleet.json("status", "r")["state"] == "succeeded"


@pytest.mark.parametrize("name", ["AGENTTRACE_IDLE_SECONDS", "AGENTTRACE_INTERRUPTIONS"])
def test_a_bad_setting_is_refused_by_name_and_a_blank_one_is_the_default(new_fleet, name):
    fleet = new_fleet()
    assert name in fleet.cli("runs", env={name: "soon"}, expect=2).stderr
    assert fleet.json("runs", env={name: ""}) == {"runs": []}


def test_a_fleet_does_not_leave_in_the_middle_of_a_request(new_fleet):
    fleet = new_fleet(AGENTTRACE_IDLE_SECONDS="3")
    fleet.cli("run", write_plan(fleet, run="true", pool="none"), "--id", "r", "--detach")
    supervisor = fleet.process("supervisor")
    fleet.client()._transport.request("GET", "/runs/r/wait", {"timeout": 9})
    assert fleet.processes("supervisor") == [supervisor]
    assert control.is_listening(fleet.home)


def test_an_idle_fleet_takes_the_callers_environment_and_a_busy_one_says_so(new_fleet):
    fleet = new_fleet(CELERY_BROKER_URL="memory://")
    plan = write_plan(fleet, run='echo "$COLOUR $CELERY_BROKER_URL" >> seen')
    for colour in ("red", "green"):
        assert "differ" not in fleet.cli("run", plan, env={"COLOUR": colour}).stderr
    busy = fleet.start(fleet.folder, {"id": "busy", "run": wait_for_file("go")})
    assert "keep their own environment" in fleet.cli("run", plan, env={"COLOUR": "blue"}).stderr
    assert lines(fleet.folder / "seen") == ["red memory://", "green memory://", "green memory://"]
    (fleet.folder / "go").touch()
    assert finish(busy).state == "succeeded"


def test_edited_tools_are_loaded_and_broken_ones_are_named(new_fleet):
    fleet = new_fleet()
    plan, tools = write_plan(fleet, tool="answer"), fleet.folder / "graph.py"
    tools.write_text("from agenttrace import tool\nundefined\n")
    refusal = fleet.cli("run", plan, "--tools", "graph.py", expect=2).stderr
    assert "NameError" in refusal
    assert "line 2" in refusal
    for answer in (1, 22):
        tools.write_text(f"from agenttrace import tool\n@tool\ndef answer(): return {answer}\n")
        assert (
            fleet.json("result", fleet.json("run", plan, "--tools", "graph")["id"], "a") == answer
        )


def test_an_edit_to_a_module_that_tools_import_is_loaded_and_any_other_restarts_nothing(new_fleet):
    fleet = new_fleet()
    plan = write_plan(fleet, tool="answer")
    (fleet.folder / "parts").mkdir()
    for name, text in {
        "mine.py": "import helper, agenttrace\n@agenttrace.tool\ndef answer(): return helper.VALUE",
        "helper.py": "from parts.outer import VALUE",
        "parts/outer.py": "from . import inner\nVALUE = inner.VALUE",
    }.items():
        (fleet.folder / name).write_text(text)

    def answer():
        return fleet.json("result", fleet.json("run", plan, "--tools", "mine.py")["id"], "a")

    for value in (1, 22):
        (fleet.folder / "parts/inner.py").write_text(f"VALUE = {value}")
        assert answer() == value
    executor = fleet.process("executor")
    (fleet.folder / "unrelated.py").write_text("VALUE = 333")
    assert (answer(), fleet.process("executor")) == (22, executor)


def test_a_database_that_cannot_start_is_named(new_fleet):
    fleet = new_fleet()
    fleet.expects_clean_audit = False
    fleet.cli("runs")
    fleet.cli("down")
    for manifest in fleet.home.data.glob("*/*.manifest"):
        manifest.write_text("damaged\n")
    assert "The database does not start" in fleet.cli("runs", expect=4).stderr


def test_a_socket_folder_that_somebody_else_prepared_is_refused(new_fleet, tmp_path):
    fleet = new_fleet()
    fleet.home.sockets.symlink_to(tmp_path)
    try:
        assert "not a folder of yours" in fleet.cli("runs", expect=2).stderr
    finally:
        fleet.home.sockets.unlink()


def test_status_does_not_import_what_only_the_fleet_needs(fleet):
    imports = fleet.cli("status", "x", env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=2).stderr
    assert "agenttrace.client" in imports
    assert not [m for m in ("celery", "fastapi", "redis", "rich", "yaml") if f" {m}\n" in imports]


def test_a_standing_fleet_keeps_its_tools_through_a_broken_file_and_a_rescale(new_fleet):
    fleet = new_fleet()
    fleet.cli("up", "--tools", TOOLS)
    plan = write_plan(fleet, tool="echo")
    (fleet.folder / "broken.py").write_text("undefined\n")
    assert "NameError" in fleet.cli("run", plan, "--tools", "broken.py", expect=2).stderr
    fleet.cli("run", plan)
    fleet.cli("up", "--executors", 2)
    fleet.cli("run", plan)


def test_a_new_supervisor_keeps_the_fleets_environment(new_fleet):
    fleet = new_fleet(COLOUR="red").up()
    kill(fleet.process("supervisor"))
    fleet.cli("runs", env={"COLOUR": "blue"})
    kill(fleet.process("executor"))
    fleet.cli("run", write_plan(fleet, run="echo $COLOUR > seen"))
    assert lines(fleet.folder / "seen") == ["red"]


def test_a_follower_brings_back_a_killed_fleet_but_not_a_stopped_one(new_fleet):
    fleet = new_fleet()
    plan = write_plan(fleet, run=f"echo >> started; {wait_for_file('go')}", effect="none")
    following = fleet.spawn("run", plan, "--id", "r", stderr=subprocess.PIPE, text=True)
    next(line for line in following.stderr if "a started" in line)
    until(lambda: lines(fleet.folder / "started"))
    kill(*fleet.everything())
    next(line for line in following.stderr if "attempt 2" in line)
    fleet.cli("down", "--timeout", 0)
    assert following.wait() == 4
    assert "The fleet was stopped" in following.stderr.read()


def test_threads_may_write_one_of_the_fleets_files_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_privately, [tmp_path / "tools"] * 400, ["text"] * 400))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("tools", "text")]


def test_a_library_that_cannot_be_imported_is_named(new_fleet, tmp_path):
    (tmp_path / "kombu.py").write_text("raise ModuleNotFoundError('No module named lost')")
    fleet = new_fleet(PYTHONPATH=str(tmp_path))
    assert "No module named lost" in fleet.cli("up", expect=4).stderr
