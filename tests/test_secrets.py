"""A secret is stored nowhere, and masking it gives nobody a wrong value."""

import json
import os
import time
from pathlib import Path
from unittest import mock

import pytest

from agenttrace.coordinator.dispatch import batching
from agenttrace.graph.machine.records import Report
from agenttrace.states import Role
from agenttrace.text.masking import Mask
from agenttrace.workers.batch import Turns
from agenttrace.workers.guard.protocol import GuardFolder
from agenttrace.workers.job import Job
from agenttrace.workers.tools.logs import give_up
from tests.fleet import (
    TOOLS,
    Fleet,
    finish,
    first_pid,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    states,
    until,
)
from tests.store import Driver

API_KEY = 'hunter2"é\\' + "x" * 30
DOC = "-----BEGIN-----\n  swordfish  one\ntwo\\nthree\n-----END-----"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    secrets = {"API_KEY": API_KEY, "PIN": "2024", "DOC": DOC}
    fleet = Fleet(tmp_path_factory.mktemp("secrets"), AGENTTRACE_TOOLS=TOOLS, **secrets)
    yield fleet.up()
    fleet.close()


def files_with(fleet, text):
    stored = (path for path in fleet.home.path.rglob("*") if path.is_file())
    return [path for path in stored if text in path.read_bytes()]


def reasons(run):
    return {item.task: item.reason for item in finish(run).attention}


def test_a_secret_is_stored_nowhere(fleet, tmp_path):
    say = 'printf "%s\\n" "$API_KEY"'
    script = f'seq 400; {say}; {say} > out; {say} > "$AGENTTRACE_CHECKPOINT"; seq 99; {hang_once()}'
    run = fleet.start(
        tmp_path,
        {"id": "tool", "tool": "blab", "retries": 1},
        {"id": "killed", "run": script, "outputs": "out", "verify": say},
        {"id": "rejected", "run": "true", "verify": f"{say}; false"},
        {"id": "cut", "tool": "blab_at_length"},
        {"id": "lacking", "run": "true", "secrets": "OTHER_KEY"},
        defaults={"secrets": "API_KEY", "effect": "idempotent"},
    )
    until(lambda: b"***" in b"".join(run.logs("killed")))
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    assert "no variable OTHER_KEY" in reasons(run)["lacking"]
    sibling = {"id": "named", "run": "true", "secrets": "API_KEY"}
    finish(fleet.start(tmp_path, sibling, {"id": "unnamed", "run": f"{say}; false"}))
    assert run.result("tool") == {"***": "Bearer ***"}
    assert b"400\n***\n1\n" in b"".join(run.logs("killed", attempt=1))
    assert files_with(fleet, b"Bearer ")
    assert files_with(fleet, b"hunter2") == []


def test_a_task_begun_in_turn_is_masked_with_a_secret_that_its_run_has_just_gained(
    memory, tmp_path, monkeypatch
):
    monkeypatch.setenv("KEY", "swordfish")
    monkeypatch.setattr(batching, "LIMIT_SECONDS", 600)
    run = Driver(memory, *({"id": name, "effect": "external"} for name in "ab"))
    [first] = run.leases.claim(Role.EXECUTOR, lease := run.lease("a", "b"))
    runner = mock.Mock(env=dict(os.environ))
    turns = Turns(Role.EXECUTOR, [Job(None, memory, lease, first, runner, None)], None, None)
    turns._starts.append(time.monotonic())
    run.extend({"id": "late", "run": "true", "secrets": "KEY"})
    turns.finish([Report(task=first.key, outcome="succeeded")])
    runner.guard.amend.assert_called_once_with(lease)
    Path((folder := GuardFolder(tmp_path)).log).write_text("it is swordfish")
    give_up(memory, lease, folder, "its worker died", charged=True)
    assert memory.outputs.log(run.id, "b", 1, None, 0, 99).content == b"it is ***"


def test_a_value_that_only_has_a_secrets_digits_arrives_true(fleet, tmp_path):
    value = {"rows": 120245, "share": 0.20241, "digest": "ab2024cd", "line": "-----BEGIN-----"}
    save = '[ -e "$AGENTTRACE_CHECKPOINT" ] || { echo 120245 > "$AGENTTRACE_CHECKPOINT"; exit 1; }'
    run = fleet.start(
        tmp_path,
        {"id": "named", "run": "true", "secrets": ["PIN", "DOC"]},
        {"id": "tool", "tool": "echo", "args": {"value": value}},
        {"id": "command", "run": f"echo '{json.dumps(value)}' > \"$AGENTTRACE_RESULT\""},
        {"id": "join", "tool": "gather", "needs": ["tool", "command"]},
        {"id": "resumed", "tool": "resume_from", "args": {"state": value}, "retries": 1},
        {"id": "saved", "run": f'{save}; cp "$AGENTTRACE_CHECKPOINT" found', "retries": 1},
    )
    status = finish(run)
    assert (status.state, run.result("join")["results"]) == (
        "succeeded",
        {"tool": value, "command": value},
    )
    assert (run.result("resumed"), lines(tmp_path / "found")) == ([value] * 2, ["120245"])


def test_nothing_computes_with_a_value_that_was_masked(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "chance", "tool": "echo", "args": {"value": "report-2024.csv"}},
        {"id": "named", "tool": "echo", "args": {"value": [2024, "pin2024"]}, "secrets": "PIN"},
        {"id": "stars", "tool": "echo", "args": {"value": ["***", r"\u002a\u002a\u002a"]}},
        {"id": "tool", "tool": "gather", "needs": "named"},
        {"id": "command", "run": 'cp "$AGENTTRACE_INPUT" seen', "needs": "named"},
        {"id": "unread", "run": "true", "needs": "named"},
        {"id": "saved", "run": 'echo 2024-05 > "$AGENTTRACE_CHECKPOINT"; false', "retries": 1},
        {"id": "unconcerned", "tool": "echo", "needs": "named"},
        {"id": "starred", "tool": "gather", "needs": "stars"},
        {"id": "resumed", "tool": "resume_from", "args": {"state": 2024}, "retries": 1},
    )
    failed = reasons(run)
    assert "the secret PIN" in failed.pop("chance")
    for task in ("resumed", "saved"):
        assert "checkpoint held a secret" in failed.pop(task)
    assert {task: "of named held a secret" in why for task, why in failed.items()} == {
        "tool": True,
        "command": True,
    }
    assert (run.result("named"), states(run)["starred"]) == (["***", "pin***"], "verified")
    assert "held the secret PIN" in run.status().warnings[0]


@pytest.mark.parametrize(
    "script", ["echo $DOC", 'echo "$DOC"', 'printf %s "$DOC" | sed "s/^/> /; 2q"', "set -x; : $DOC"]
)
def test_a_secret_of_several_lines_is_masked_however_a_shell_prints_it(fleet, tmp_path, script):
    run = fleet.start(tmp_path, {"id": "a", "run": script, "secrets": "DOC"})
    assert finish(run).state == "succeeded"
    log = b"".join(run.logs("a"))
    assert (b"***" in log, b"swordfish" in log, b"three" in log) == (True, False, False)


def test_what_an_agent_sends_is_masked_with_the_workers_values(new_fleet, tmp_path):
    fleet = new_fleet()
    fleet.cli("runs")  # starts the API, without the variable
    fleet.cli("up", env={"LATE": "swordfish"})
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "secrets": ["LATE", "NOBODYS"]})
    assignment = run.claim("one")
    claim = fleet.client().claim(assignment)
    claim.note("it is swordfish")
    claim.save({"key": "swordfish"})
    claim.fail("swordfish", log="swordfish")
    assert "it is ***" in run.brief().text
    assert files_with(fleet, b"swordfish") == []
    assert ["NOBODYS" in warning for warning in assignment.warnings] == [True]


def test_a_secret_is_masked_wherever_a_stream_is_cut_and_json_stays_valid():
    mask = Mask(["A", "B", "C"], {"A": "sesame", "B": "1234", "C": "one\ntwo"})
    stream = b"open sesame, 1234 one \r\n  two sesame" + b"." * 99
    for cut in range(len(stream)):
        first, covered = mask.piece(stream[:cut])
        assert first + mask.content(stream[covered:]) == b"open ***, *** *** ***" + b"." * 99
    stored, names = mask.json(b"[1234, 12, 91234, null]")
    assert (json.loads(stored), names) == (["***", 12, 91234, None], ["B"])
