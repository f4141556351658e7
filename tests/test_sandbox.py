"""What a sandboxed command can and cannot reach, on files and servers that the tests set up."""

import re
import shutil
import sys

import pytest

from agenttrace import Refused
from agenttrace.deploy.local.services import binary
from agenttrace.text.keys import new_id
from agenttrace.workers.tools.sandbox import why_unavailable
from tests.fleet import (
    Fleet,
    finish,
    first_pid,
    guard_and_slot,
    is_running,
    kill,
    lines,
    outcomes,
    states,
    until,
)
from tests.programs import lacking
from tests.serving import serving
from tests.test_tenants import holder

BOXED = {"effect": "idempotent", "sandbox": True}


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    if trouble := why_unavailable():
        lacking(f"a working sandbox ({trouble})")
    limits = {"AGENTTRACE_SANDBOX_MB": "200", "AGENTTRACE_SANDBOX_PROCESSES": "20"}
    fleet = Fleet(tmp_path_factory.mktemp("boxed"), UNASKED="x", ASKED="hush-hush", **limits)
    yield fleet.up()
    fleet.close()


def succeeding(fleet, workspace, commands, **fields):
    tasks = [{"id": name, "run": command, **fields} for name, command in commands.items()]
    finish(run := fleet.start(workspace, *tasks, defaults={"effect": "idempotent"}))
    assert not [a.error for t in run.tasks() for a in t.attempts if a.category == "not_started"]
    return {task for task, state in states(run).items() if state == "verified"}


def test_a_command_reaches_its_workspace_and_nothing_of_the_fleet(boxed, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    (other := boxed.home.path / "workspaces/other").mkdir(parents=True)
    (other / "file").touch()
    with serving(lambda *_: (200, "")) as url:
        port = url.rpartition(":")[2]
        connect = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
        commands = {
            "write-inside": "echo > made",
            "write-outside": f"echo >> {outside}; grep -q kept {outside}",
            "write-system": f"test -w {sys.prefix}",
            "read-token": f"cat {boxed.home.token}",
            "read-tenant": f"cat {other / 'file'}",
            "database": [binary("redis-cli"), "-s", boxed.home.socket("database"), "ping"],
            "network": [sys.executable, "-c", connect],
            "variable": "printenv UNASKED",
            "processes": f"test -e /proc/{boxed.process('database').pid}",
        }
        # This workspace holds the fleet's folder, as a project's usually does.
        assert succeeding(boxed, boxed.folder, commands, sandbox=True) == {"write-inside"}
        assert outside.read_text() == "kept"
        asked = succeeding(boxed, boxed.folder, commands, sandbox=True, network=True)
        assert asked == {"write-inside", "network"}
        assert succeeding(boxed, boxed.folder, commands) == commands.keys(), "each can succeed"


def test_checks_and_probes_are_in_it_too_and_values_pass_in_and_out(boxed, tmp_path):
    hidden = f"test ! -e {boxed.home.token}"
    first = 'echo 1 > "$AGENTTRACE_CHECKPOINT.new"; mv "$AGENTTRACE_CHECKPOINT"{.new,}; exit 1'
    again = f'[ -e "$AGENTTRACE_CHECKPOINT" ] || {{ {first}; }}; '
    again += 'cp "$AGENTTRACE_INPUT" "$AGENTTRACE_RESULT"'
    run = boxed.start(
        tmp_path,
        {"id": "a", "run": 'echo "\\"${ASKED:+set} $OWN\\"" > "$AGENTTRACE_RESULT"'}
        | {"secrets": "ASKED"},
        {"id": "b", "needs": "a", "run": ["bash", "-c", again], "retries": 1, "backoff": 0},
        {"id": "c", "run": "false", "effect": "external", "reconcile": f"{hidden} && echo done"},
        defaults=BOXED | {"verify": hidden, "env": {"OWN": "a b"}},
    )
    assert finish(run).state == "succeeded"
    assert run.result("b") == {"a": "set a b"}


def test_a_link_gets_nothing_out_by_way_of_the_worker(boxed, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    (secret := tmp_path / "secret").write_text('"confidential"')
    run = boxed.start(
        workspace,
        {"id": "result", "run": f'ln -s {secret} "$AGENTTRACE_RESULT"'},
        {"id": "output", "run": f"ln -s {secret} out", "outputs": "out"},
        {"id": "glob", "run": f"mkdir d; ln -s {secret} d/out", "outputs": "d/*"},
        {"id": "check", "run": "true", "verify": {"file": str(secret), "contains": "conf"}},
        {"id": "junit", "run": "true", "verify": {"run": "true", "junit": "../secret"}},
        defaults=BOXED,
    )
    finish(run)
    assert run.result("result") is None
    assert "d/* is missing" in run.task("glob").reason
    for task in ("output", "check", "junit"):
        assert "leads out of the workspace" in run.task(task).reason


def test_the_repair_of_a_sandboxed_task_is_sandboxed(boxed, tmp_path):
    repair = [{"id": "fix", "run": f"test -e {boxed.home.token} || touch fixed"}]
    task = {"id": "a", "run": "test -e fixed", "sandbox": True}
    run = boxed.start(
        tmp_path, task, procedures=[{"id": "p", "when": {"exit_code": 1}, "repair": repair}]
    )
    assert finish(run).state == "succeeded"


def test_memory_and_processes_are_limited(boxed, tmp_path):
    def holding(megabytes):
        return (
            f"{sys.executable} -c \"import time; b = b'x' * ({megabytes} << 20); time.sleep(600)\""
        )

    run = boxed.start(
        tmp_path,
        {"id": "one", "run": holding(300)},
        {"id": "several", "run": f"for n in 1 2 3; do {holding(90)} & done; wait"},
        {"id": "many", "run": "for n in $(seq 40); do sleep 600 & done; wait"},
        defaults=BOXED,
    )
    finish(run)
    assert "MemoryError" in run.task("one").attempts[0].excerpt
    assert "more than 200 MB" in run.task("several").reason
    [many] = run.task("many").attempts
    assert "more than 20 processes" in many.error or "fork" in many.excerpt


def test_it_ends_with_its_worker(boxed, tmp_path):
    script = '[ "$AGENTTRACE_ATTEMPT" = 2 ] || { echo 1 > begun; exec sleep 612; }'
    run = boxed.start(tmp_path, {"id": "a", "run": script}, defaults=BOXED)
    first_pid(tmp_path / "begun")
    [tool] = until(lambda: boxed.look_at_all(lambda p: [p] * (p.cmdline() == ["sleep", "612"])))
    kill(guard_and_slot(tool.parent().parent().pid)[1])
    assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["interrupted", "succeeded"]
    assert not is_running(tool.pid)


def test_the_fleets_operator_can_require_it_of_a_tenant(boxed, tmp_path):
    client, _ = holder(boxed, "operator", tenant := new_id())
    peek = {"id": "peek", "run": f"cat {boxed.home.token}", "sandbox": False}
    earlier = client.start({"tasks": [peek | {"approval": True}]}, workspace=tmp_path)
    assert boxed.json("tenant", tenant, "--sandbox", "offline")["sandbox"] == "offline"
    with pytest.raises(Refused, match="fleet's own token"):
        client.tenant(tenant, sandbox="optional")
    own = f"{client.identity().workspaces}/w"
    for workspace in (tmp_path, f"{own}/deeper", f"{own}/.."):
        with pytest.raises(Refused, match="only in a folder right in"):
            client.start({"tasks": [peek]}, workspace=workspace)

    tasks = [
        peek,
        {"id": "work", "run": "touch made"},
        {"id": "net", "run": "true", "network": True},
    ]
    finish(run := client.start({"tasks": tasks}, workspace=own))
    assert states(run) == {"peek": "failed", "work": "verified", "net": "failed"}
    assert "may not use" in run.task("net").reason
    earlier.approve("peek")
    assert finish(earlier).state == "failed"
    assert client.audit().violations == []


def test_without_bubblewrap_the_task_is_refused(new_fleet, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "touch").symlink_to(shutil.which("touch"))
    fleet = new_fleet(PATH=str(programs)).up(executors=1, verifiers=0)
    run = fleet.start(tmp_path, {"id": "a", "run": "echo >> ran"}, defaults=BOXED)
    assert finish(run).state == "failed"
    assert "bubblewrap is not installed" in run.task("a").reason
    assert lines(tmp_path / "ran") == []


def test_it_works_when_the_path_leads_to_nothing_inside_it(boxed, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "bwrap").symlink_to(shutil.which("bwrap"))
    said = boxed.cli("doctor", env={"PATH": str(programs)}, expect=None).stdout
    assert re.search(r"sandbox\b.*\bworks", said), said
