"""Conditions, and the tasks that they skip."""

import pytest

from agenttrace import Client, Task
from agenttrace.errors import Forbidden
from tests.fleet import LEDGER, finish, lines, reason, states, wait_for_file

ASSESS = {"id": "assess", "run": 'cat verdict > "$AGENTTRACE_RESULT"', "inputs": "verdict"}


def task(id, **fields):
    return {"id": id, "run": LEDGER, **fields}


def branch(id, verdict, **fields):
    return task(id, needs="assess", **{"if": {"result": {"const": verdict}}}, **fields)


def forked(fleet, folder, verdict, **own):
    (folder / "verdict").write_text(f'"{verdict}"')
    return fleet.start(
        folder,
        ASSESS,
        branch("review", "risky", **own),
        task("sign", needs="review", uses="pen"),
        branch("pass", "safe"),
        task("deploy", needs_any=["sign", "pass"]),
        resources={"pen": 1},
    )


def test_one_branch_runs_the_other_is_skipped_and_why_gives_the_evidence(fleet, tmp_path):
    run = forked(fleet, tmp_path, "safe", approval=True)
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["pass", "deploy"]
    assert [name for name, state in states(run).items() if state == "skipped"] == ["review", "sign"]
    [decision] = run.why("review").decisions
    assert decision.reason == "its condition on assess does not hold: $: 'risky' was expected"
    assert [(one.label, one.task) for one in decision.evidence] == [("Verification", "assess")]
    assert "its prerequisite review was skipped" in fleet.cli("why", run.id, "sign").stdout
    assert "3 of 5 verified, 2 skipped" in fleet.cli("status", run.id).stdout
    assert "Skipped: do not do these (2)" in run.brief().text
    assert 't1["review<br>skipped"]:::skipped' in fleet.cli("graph", run.id).stdout
    replayed = run.tasks(at=run.status().seq)
    assert [t.model_dump(exclude={"attempts"}) for t in replayed] == [
        t.model_dump(exclude={"attempts"}) for t in run.tasks()
    ]


def test_stale_evidence_has_the_condition_judged_again_and_the_other_branch_runs(fleet, tmp_path):
    run = forked(fleet, tmp_path, "risky", effect="external")
    finish(run)
    (tmp_path / "verdict").write_text('"safe"')
    assert run.refresh().state == "succeeded"
    assert lines(tmp_path / "ledger") == ["review", "sign", "deploy", "pass", "deploy"]
    assert (states(run)["review"], run.task("review").stale) == ("skipped", False)
    (tmp_path / "verdict").write_text('"risky"')
    assert "waits for approval to repeat" in run.refresh().attention[0].reason
    run.approve("review")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger")[5:] == ["review", "sign", "deploy"]


def test_a_branch_that_failed_before_it_began_is_judged_again_too(fleet, tmp_path):
    run = forked(fleet, tmp_path, "risky", approval=True)
    finish(run)
    run.reject("review")
    (tmp_path / "verdict").write_text('"safe"')
    assert (run.refresh().state, lines(tmp_path / "ledger")) == ("succeeded", ["pass", "deploy"])


def test_a_task_is_skipped_with_all_of_its_needs_any(fleet, tmp_path):
    run = forked(fleet, tmp_path, "neither")
    assert finish(run).state == "succeeded"
    assert run.task("deploy").reason == "each of sign, pass was skipped"
    run.extend([task("later", needs="deploy"), task("anyway", needs_any=["deploy", "assess"])])
    assert finish(run).state == "succeeded"
    assert (states(run)["later"], lines(tmp_path / "ledger")) == ("skipped", ["anyway"])


def test_only_a_clear_no_skips_and_a_broken_condition_fails_its_task(fleet, tmp_path):
    conditions = {
        "verified": ["true", {"tool": "is_large"}, 'grep -q 17 "$AGENTTRACE_RESULT"'],
        "skipped": ["false", {"file": "missing"}, {"tool": "give", "args": {"value": False}}],
        "failed": [
            *("exit 2", "no-such-command", {"run": "sleep 30", "timeout": "100ms"}),
            *({"tool": "give"}, {"tool": "travel", "args": {"bookings": []}}),
            {"result": {"$ref": "#/nowhere"}},
        ],
    }
    tasks = {
        f"{state}{number}": condition
        for state, listed in conditions.items()
        for number, condition in enumerate(listed)
    }
    first = {"id": "first", "tool": "give", "args": {"value": 17}}
    run = fleet.start(
        tmp_path, first, *(task(n, needs="first", **{"if": c}) for n, c in tasks.items())
    )
    assert finish(run).state == "failed"
    assert states(run) == {"first": "verified"} | {name: name[:-1] for name in tasks}
    assert "is broken: returned null, and not True or False" in run.task("failed3").reason


def test_a_retry_or_an_invalidation_judges_a_condition_again(fleet, tmp_path):
    run = fleet.start(tmp_path, Task(id="a", run=LEDGER, condition="sh gate"))
    assert "its condition `sh gate` is broken" in reason(run)
    (tmp_path / "gate").write_text("exit 1")
    run.retry("a")
    assert (finish(run).state, states(run)) == ("succeeded", {"a": "skipped"})
    (tmp_path / "gate").write_text("exit 0")
    run.invalidate("a")
    assert (finish(run).state, lines(tmp_path / "ledger")) == ("succeeded", ["a"])


def test_a_condition_on_a_failed_optional_task_does_not_hold(fleet, tmp_path):
    first = {"id": "assess", "run": "false", "optional": True}
    run = fleet.start(tmp_path, first, branch("next", None))
    assert finish(run).state == "succeeded"
    assert run.task("next").reason == "its condition judges assess, which is failed"


def test_a_cancel_stops_a_condition(fleet, tmp_path):
    run = fleet.start(tmp_path, task("a", **{"if": wait_for_file("never")}))
    run.cancel()
    assert (finish(run).state, states(run)) == ("cancelled", {"a": "cancelled"})


@pytest.mark.parametrize(
    "condition", ["touch x", {"file": "/etc/passwd"}, {"tool": "unbook", "args": {"thing": "x"}}]
)
def test_a_token_without_a_shell_has_no_condition_run_before_its_approval(
    fleet, tmp_path, condition
):
    token = fleet.client().tokens.create("agent").token
    with pytest.raises(Forbidden, match="is judged before any"):
        Client(fleet.home.api_url.read_text(), token).start(
            {"tasks": [task("a", **{"if": condition})]}, workspace=tmp_path
        )
