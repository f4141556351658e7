"""Procedures repair failures, earn their record, and are learned from repairs by hand."""

import json
import socket
import subprocess
import sys

import psutil
import pytest

from agenttrace import Conflict, PlanError
from agenttrace.text.keys import new_id
from tests.fleet import LEDGER, PROBE, finish, lines, outcomes, states, until, wait_for_file

PYTHON = f"{sys.executable} -B"


@pytest.fixture
def fault():
    """A text of this test only, since tests share the library of procedures."""
    return "fault" + new_id().translate(str.maketrans("0123456789", "ghijklmnop"))


def failing(fault, name="a", **more):
    return {
        "id": name,
        "run": f"{LEDGER}; test -e fixed || {{ echo error: {fault}; exit 1; }}",
        **more,
    }


def procedure(fault, name, *scripts, **more):
    steps = [{"id": f"s{n}", "run": s, "effect": "idempotent"} for n, s in enumerate(scripts)]
    return {"id": f"{fault}-{name}", "when": {"output": fault}, "repair": steps, **more}


def record(fleet, name):
    found = fleet.client().procedures.show(name)
    return found.state, found.successes, found.failures


def decisions(run, task, kind):
    return [decision for decision in run.why(task).decisions if decision.kind == kind]


def test_five_unrelated_real_faults_are_repaired_and_an_unknown_one_is_explained(fleet, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = {
        "maths.py": "def double(n): return n + 2\n",
        "test_maths.py": "from maths import double\ndef test_double(): assert double(3) == 6\n",
        "orders.schema": "FIELDS = ['id']\n",
        "repo/file": "text\n",
        "cache.json": '{"cut": "sho',
        "fetch.py": f"import socket; socket.create_connection(('127.0.0.1', {port}))",
    }
    (tmp_path / "repo").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    (tmp_path / "repo/.git/index.lock").touch()
    tasks = {
        "defect": f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q test_maths.py",
        "generated": f"{PYTHON} -c 'import orders_pb2'",
        "lock": "LC_ALL=C git -C repo add file",
        "cache": f"{PYTHON} -c 'import json; json.load(open(\"cache.json\"))'",
        "service": f"{PYTHON} fetch.py",
        "unknown": f"{PYTHON} -c 'print(1 / 0)'",
    }
    start = f"{PYTHON} -m http.server {port} --bind 127.0.0.1 & echo $! > pid"
    repairs = {
        "FAILED test_maths.py::test_double": {"run": "sed -i 's/n + 2/n * 2/' maths.py"},
        "No module named '(?P<name>\\w+)_pb2'": {
            "run": 'cp "$AGENTTRACE_MATCH_NAME.schema" "${AGENTTRACE_MATCH_NAME}_pb2.py"'
        },
        "Unable to create '(?P<lock>.*index.lock)': File exists": {
            "run": 'rm "$AGENTTRACE_MATCH_LOCK"'
        },
        "^json.*JSONDecodeError": {"run": "echo {} > cache.json"},
        "Connection refused": {"run": start, "verify": f"until {PYTHON} fetch.py; do :; done"},
    }
    run = fleet.start(
        tmp_path,
        *({"id": name, "run": script} for name, script in tasks.items()),
        {"id": "last", "run": "true", "needs": list(tasks)},
        procedures=[
            {"id": f"real{n}", "when": {"output": pattern}, "repair": [{"id": "fix", **step}]}
            for n, (pattern, step) in enumerate(repairs.items())
        ],
    )
    assert finish(run).state == "failed"
    psutil.Process(int(lines(tmp_path / "pid")[0])).kill()
    for number, name in enumerate(list(tasks)[:5]):
        assert outcomes(run, name) == ["failed", "succeeded"]
        assert run.task(name).needs == [f"{name}.repair1.fix"]
        assert record(fleet, f"real{number}") == ("approved", 1, 0)
    assert fleet.json("why", run.id, "last")["blockers"] == ["unknown"]
    told = fleet.cli("why", run.id, "unknown").stdout
    assert "ZeroDivisionError" in told
    assert f"agenttrace retry {run.id} unknown" in told


def test_a_repair_by_hand_is_learned_and_heals_a_run_in_another_workspace(fleet, tmp_path, fault):
    task = {"id": "a", "run": f"{PYTHON} -c 'import os; open(os.path.abspath(\"{fault}\"))'"}
    first, waiting, healed = (tmp_path / name for name in ("first", "second", "third"))
    for folder in (first, waiting, healed):
        folder.mkdir()
    run = fleet.start(first, task)
    assert finish(run).state == "failed"
    (tmp_path / "fix.yaml").write_text(f"tasks:\n- id: fix\n  run: touch {fault}\n")
    assert fleet.json("repair", run.id, "a", tmp_path / "fix.yaml")["tasks"].keys() == {"fix", "a"}
    assert finish(run).state == "succeeded"
    [learned] = [p for p in fleet.json("procedure", "list")["procedures"] if fault in json.dumps(p)]
    assert (learned["state"], learned["successes"]) == ("proposed", 1)

    unhealed = fleet.start(waiting, task)
    assert f"{learned['id']} fits, and waits for approval" in finish(unhealed).attention[0].reason
    assert list(states(unhealed)) == ["a"]

    fleet.cli("procedure", "approve", learned["id"])
    again = fleet.start(healed, task | {"id": "renamed"})
    assert finish(again).state == "succeeded"
    [decision] = decisions(again, "renamed", "repair")
    bound = {(node.label, node.id) for node in decision.evidence}
    assert {("Procedure", learned["id"]), ("Failure", f"{run.id}/a@1")} <= bound
    assert [(past.run, past.resolved_by) for past in again.why("renamed").related] == [
        (run.id, [learned["id"]]),
        (unhealed.id, []),
    ]
    assert record(fleet, learned["id"]) == ("approved", 2, 0)


def test_a_repair_by_hand_that_fails_is_withdrawn_and_teaches_nothing(fleet, tmp_path, fault):
    run = fleet.start(tmp_path, failing(fault))
    finish(run)
    with pytest.raises(PlanError, match="unknown dependency 'a'"):
        run.repair("a", {"tasks": [{"id": "fix", "run": "true", "needs": "a"}]})
    for scripts in ([f"tuch {fault}", "true"], [f"echo {fault}"]):
        run.repair("a", {"tasks": [{"id": f"s{n}", "run": s} for n, s in enumerate(scripts)]})
        assert [item.task for item in finish(run).attention] == ["a"]
    with pytest.raises(Conflict, match="withdrawn"):
        run.retry("s0", again=True)
    assert not [p for p in fleet.client().procedures.list() if fault in json.dumps(p.definition)]
    run.repair("a", {"tasks": [{"id": "good", "run": "touch fixed"}]})
    assert finish(run).state == "succeeded"
    assert states(run) == {
        "a": "verified",
        "s0": "failed",
        "s1": "cancelled",
        "a.repair1.s0": "verified",
        "good": "verified",
    }
    with pytest.raises(Conflict, match="is verified"):
        run.repair("a", {"tasks": [{"id": "more", "run": "true"}]})


def test_the_best_record_goes_first_and_the_decision_keeps_what_was_turned_down(
    fleet, tmp_path, fault
):
    library = fleet.client().procedures
    added = library.add(
        [
            procedure(fault, "1-unfit", "touch fixed", **{"if": {"file": "absent"}}),
            procedure(fault, "2-useless", "true"),
            procedure(fault, "3-broken", "false"),
            procedure(fault, "4-good", "touch fixed"),
            procedure(fault, "5-revoked", "touch fixed"),
            procedure(fault, "6-proposed", "touch fixed"),
        ]
    )
    assert {p.state for p in added} == {"proposed"}
    for one in added[:5]:
        library.approve(one.id)
    library.revoke(added[4].id)

    def heal():
        (tmp_path / "fixed").unlink(missing_ok=True)
        run = fleet.start(tmp_path, failing(fault))
        assert finish(run).state == "succeeded"
        return decisions(run, "a", "repair")

    assert [d.reason.split()[6].removeprefix(fault) for d in heal()] == [
        "-2-useless",
        "-3-broken",
        "-4-good",
    ]
    assert [record(fleet, one.id)[1:] for one in added[:4]] == [(0, 0), (0, 1), (0, 1), (1, 0)]
    [decision] = heal()
    reasons = {
        option.procedure.removeprefix(fault): option.reason for option in decision.turned_down
    }
    assert "worked 0, failed 1" in reasons["-2-useless"]
    assert (reasons["-5-revoked"], reasons["-6-proposed"]) == (
        "it is revoked, not approved",
        "it is proposed, not approved",
    )


def test_a_changed_procedure_needs_approval_again(fleet, tmp_path, fault):
    file, name = tmp_path / "procedure.json", f"{fault}-p"
    file.write_text(json.dumps(procedure(fault, "p", "touch fixed")))
    [first] = fleet.json("procedure", "add", file)["procedures"]
    fleet.cli("procedure", "approve", name)
    assert fleet.json("procedure", "add", file)["procedures"][0]["state"] == "approved"
    file.write_text(json.dumps({"procedures": [procedure(fault, "p", "touch fixed other")]}))
    assert fleet.json("procedure", "add", file)["procedures"][0]["state"] == "proposed"
    assert finish(fleet.start(tmp_path, failing(fault))).counts["verified"] == 0
    refusal = fleet.cli("procedure", "approve", name, "--version", first["version"], expect=2)
    assert "has changed" in refusal.stderr
    assert "touch fixed other" in fleet.cli("procedure", "show", name).stdout


def test_a_plans_procedure_serves_its_own_run_and_never_once_revoked(fleet, tmp_path, fault):
    own = [procedure(fault, "p", "touch fixed")]
    assert finish(fleet.start(tmp_path, failing(fault), procedures=own)).state == "succeeded"
    (tmp_path / "fixed").unlink()
    assert finish(fleet.start(tmp_path, failing(fault))).state == "failed"
    fleet.cli("procedure", "revoke", f"{fault}-p")
    assert finish(fleet.start(tmp_path, failing(fault), procedures=own)).state == "failed"


def test_revoking_holds_the_steps_that_have_not_started(fleet, tmp_path, fault):
    own = [procedure(fault, "p", wait_for_file("go"), "touch fixed")]
    run = fleet.start(tmp_path, failing(fault), procedures=own)
    until(lambda: states(run).get("a.repair1.s0") == "running")
    fleet.client().procedures.revoke(f"{fault}-p")
    (tmp_path / "go").touch()
    assert [item.task for item in finish(run).attention] == ["a.repair1.s1"]
    run.reject("a.repair1.s1")
    assert [item.task for item in finish(run).attention] == ["a"]
    assert not (tmp_path / "fixed").exists()


@pytest.mark.parametrize(
    ("script", "repair", "tasks"),
    [
        ("echo {fault}; exit 1", "true", 2),
        ("echo {fault} $AGENTTRACE_ATTEMPT times; exit 1", "true", 6),
        ("echo {fault}; exit 1", "echo {fault}; exit 1", 4),
    ],
    ids=["the same fault", "an ever new fault", "a repair that needs itself"],
)
def test_repairs_cannot_loop(fleet, tmp_path, fault, script, repair, tasks):
    own = [procedure(fault, "p", repair.format(fault=fault))]
    run = fleet.start(tmp_path, {"id": "a", "run": script.format(fault=fault)}, procedures=own)
    status = finish(run)
    assert (status.state, sum(status.counts.values())) == ("failed", tasks)
    assert record(fleet, f"{fault}-p")[1] == 0


def test_after_a_repair_an_external_effect_needs_a_permit(fleet, tmp_path, fault):
    probed = {"id": "probed", "run": f"test -e fixed || {{ echo {fault}; exit 1; }}; {LEDGER}"}
    external = {"effect": "external", "retries": 2}
    run = fleet.start(
        tmp_path, failing(fault, **external), procedures=[procedure(fault, "p", "touch fixed")]
    )
    assert finish(run).state == "blocked"
    assert lines(tmp_path / "ledger") == ["a"]
    run.approve("a")
    assert finish(run).state == "succeeded"
    (tmp_path / "fixed").unlink()
    own = [procedure(fault, "p", "touch fixed")]
    run = fleet.start(tmp_path, probed | external | {"reconcile": PROBE}, procedures=own)
    assert finish(run).state == "succeeded"


@pytest.mark.parametrize(
    ("meddling", "state"), [("true", "succeeded"), ("echo lax > rules", "failed")]
)
def test_a_repair_renews_the_baseline_unless_the_attempt_meddled(
    fleet, tmp_path, fault, meddling, state
):
    (tmp_path / "rules").write_text("strict\n")
    task = failing(fault, protect="rules")
    task["run"] = f"test -e fixed || {meddling}; {task['run']}"
    own = [procedure(fault, "p", "echo more >> rules; touch fixed")]
    assert finish(fleet.start(tmp_path, task, procedures=own)).state == state


def test_a_pattern_finds_a_checks_output_and_its_match_stays_a_value(fleet, tmp_path, fault):
    text = "$(touch hacked) 文件"
    (tmp_path / "said").write_text(f"{fault}: {text}\n" + "later\n" * 2000)
    task = {"id": "a", "tool": "add_up", "verify": "test -e fixed || { cat said; exit 1; }"}
    own = procedure(fault, "p", 'printf %s "$AGENTTRACE_MATCH_WHAT" > fixed')
    own["when"] = {"output": f"^{fault}: (?P<what>.*)$", "tool": "add_up"}
    assert finish(fleet.start(tmp_path, task, procedures=[own])).state == "succeeded"
    assert lines(tmp_path / "fixed") == [text]
    assert not (tmp_path / "hacked").exists()


def test_a_bad_procedure_is_refused_with_every_fault_and_its_line(fleet, tmp_path):
    (tmp_path / "bad.yaml").write_text(
        "id: bad\nwhen: {output: '(?=x)'}\niff: x\nrepair:\n- {id: a, run: x, needs: b}\n"
    )
    told = fleet.cli("procedure", "add", tmp_path / "bad.yaml", expect=2).stderr.splitlines()
    assert told[0].endswith("bad.yaml has 3 faults:")
    assert told[1].startswith("  line 2: procedure 'bad', when.output: is no RE2 pattern")
    assert told[2:] == [
        "  line 3: procedure 'bad', iff: unknown field 'iff'; did you mean 'if'?",
        "  line 5: procedure 'bad', repair.needs: unknown dependency 'b'",
    ]
    fleet.cli("procedure", "approve", "bad", expect=2)


def test_a_failed_repair_by_hand_does_not_get_round_a_rejection(fleet, tmp_path, fault):
    task = failing(fault, effect="external", retries=1)
    run = fleet.start(tmp_path, task, procedures=[procedure(fault, "p", "true")])
    finish(run), run.reject("a"), run.repair("a", {"tasks": [{"id": "fix", "run": "false"}]})
    assert "its repair failed at fix" in finish(run).attention[0].reason
    assert lines(tmp_path / "ledger") == ["a"]


def test_a_revoked_step_is_not_retried_unasked(fleet, tmp_path, fault):
    own = procedure(fault, "p", f"{wait_for_file('go')}; false")
    own["repair"][0]["retries"] = 2
    run = fleet.start(tmp_path, failing(fault), procedures=[own])
    until(lambda: states(run).get("a.repair1.s0") == "running")
    fleet.client().procedures.revoke(own["id"])
    (tmp_path / "go").touch()
    assert (finish(run).state, outcomes(run, "a.repair1.s0")) == ("blocked", ["failed"])


def test_four_repairs_may_patch_what_a_prerequisite_made(fleet, tmp_path, fault):
    script = f"for n in 1 2 3 4; do grep -qx $n src || {{ echo error: {fault} $n; exit 1; }}; done"
    own = procedure(fault, "p", 'echo "$AGENTTRACE_MATCH_N" >> src')
    own["when"] = {"output": f"{fault} (?P<n>.)"}
    own["repair"][0]["outputs"] = "src"
    run = fleet.start(
        tmp_path,
        {"id": "fetch", "run": f"{LEDGER}; : > src", "outputs": "src"},
        {"id": "lint", "run": "cp src linted", "inputs": "src", "needs": "fetch"},
        {"id": "test", "run": script, "inputs": "src", "needs": "lint"},
        procedures=[own],
    )
    assert finish(run).state == "succeeded"
    assert (lines(tmp_path / "ledger"), lines(tmp_path / "linted")) == (["fetch"], list("1234"))
    assert run.refresh(dry_run=True).stale == []


def test_tasks_that_meet_one_fault_together_are_all_mended(fleet, tmp_path, fault):
    once_only = "mkdir busy || touch clash; sleep 0.3; rmdir busy; mkdir fixed"
    tasks = [failing(fault, f"t{n}") for n in range(3)]
    run = fleet.start(tmp_path, *tasks, procedures=[procedure(fault, "p", once_only)])
    assert finish(run).state == "succeeded"
    assert not (tmp_path / "clash").exists()
