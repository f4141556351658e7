"""What long work needs: optional tasks, rates, "not yet", and `once`."""

from itertools import pairwise

import pytest

from agenttrace import Conflict
from tests.fleet import (
    LEDGER,
    finish,
    lines,
    outcomes,
    states,
    until,
)


def test_the_run_goes_on_without_an_optional_task_and_takes_it_in_when_retried(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "good", "tool": "echo", "args": {"value": 1}, "optional": True},
        {"id": "dead", "run": 'test -e back && echo 2 > "$AGENTTRACE_RESULT"', "optional": True},
        {"id": "join", "tool": "gather", "needs": ["good", "dead"]},
    )
    status = finish(run)
    assert (status.state, status.excused, status.attention) == ("succeeded", 1, [])
    assert run.result("join") == {
        "results": {"good": 1},
        "failures": {"dead": "exited with status 1"},
    }
    run.retry("dead")
    assert (finish(run).state, outcomes(run, "join")) == ("succeeded", ["succeeded"])
    (tmp_path / "back").touch()
    with pytest.raises(Conflict, match="now at attempt 2, not 1"):
        run.retry("dead", attempt=1)
    run.retry("dead", attempt=2)
    assert finish(run).excused == 0
    assert run.result("join") == {"results": {"good": 1, "dead": 2}, "failures": {}}


def test_a_rejected_optional_task_lets_its_dependents_go_on(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "a", "run": "true", "optional": True, "approval": True},
        {"id": "b", "run": LEDGER, "needs": "a"},
    )
    run.reject("a")
    assert finish(run).state == "succeeded"
    assert run.retry("a").tasks == {"a": "held"}
    run.approve("a")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["b", "b"]


def test_a_rate_holds_in_every_period_and_across_runs(fleet, tmp_path):
    tasks = [{"id": f"t{n}", "run": "true", "uses": "api"} for n in range(5)]
    runs = [fleet.start(tmp_path, *tasks, resources={"api": {"rate": "3/s"}}) for _ in range(2)]
    with pytest.raises(Conflict, match="a rate of 3 in 1s"):
        fleet.start(tmp_path, *tasks, resources={"api": {"rate": "9/min"}})
    assert [finish(run).state for run in runs] == ["succeeded"] * 2
    starts = sorted(task.attempts[0].started for run in runs for task in run.tasks())
    assert (
        min((late - early).total_seconds() for early, late in zip(starts, starts[3:], strict=False))
        >= 1
    )


@pytest.mark.parametrize(
    "task",
    [
        {"run": "echo >> looks; test -e go || exit 75", "backoff": 0.3},
        {"tool": "wait_for", "args": {"name": "go", "seconds": 0.3}, "backoff": "1h"},
    ],
)
def test_not_yet_spends_no_retry_and_holds_nothing(fleet, tmp_path, task):
    waiting = task | {"id": "a", "effect": "external", "uses": "door"}
    run = fleet.start(tmp_path, waiting, resources={"door": 1})
    until(lambda: len(lines(tmp_path / "looks")) >= 3)
    other = fleet.start(
        tmp_path, {"id": "b", "run": "touch go", "uses": "door"}, resources={"door": 1}
    )
    assert [finish(other).state, finish(run).state] == ["succeeded"] * 2
    assert set(outcomes(run, "a")[:-1]) == {"deferred"}
    for earlier, later in pairwise(run.task("a").attempts):
        assert (later.started - earlier.ended).total_seconds() >= 0.3


@pytest.mark.parametrize("script", ["exit 75", "sleep 600", "exit 1"])
def test_a_deadline_ends_all_attempts(fleet, tmp_path, script):
    task = {"id": "a", "run": script, "deadline": 1, "retries": 99, "backoff": "1h"}
    run = fleet.start(tmp_path, task)
    assert "deadline of 1s has passed" in finish(run).attention[0].reason
    assert run.task("a").attempts[-1].category == "deadline"


def test_an_effect_happens_once_across_attempts_and_tasks(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "a", "tool": "pay_once", "args": {"key": "订单 1", "die": "after"}},
        {"id": "again", "tool": "pay_once", "args": {"key": "订单 1"}, "needs": "a"},
    )
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["订单 1"]
    assert run.result("a") == run.result("again") == {"receipt": "a"}


@pytest.mark.parametrize(("die", "flag"), [("inside", "--done"), ("before", "--absent")])
def test_an_open_effect_makes_its_task_uncertain_until_its_key_is_resolved(
    fleet, tmp_path, die, flag
):
    run = fleet.start(tmp_path, {"id": "a", "tool": "pay_once", "args": {"key": "k 1", "die": die}})
    [item] = finish(run).attention
    assert f"agenttrace resolve {run.id} a --key='k 1' {flag}" in item.next
    run.extend([{"id": "replanned", "tool": "pay_once", "args": {"key": "k 1"}}])
    assert "OutcomeUnknown" in finish(run).attention[1].reason
    for refused in (["resolve", run.id, "a", flag], ["retry", run.id, "a", "--again"]):
        assert "--key" in fleet.cli(*refused, expect=2).stderr
    fleet.cli("resolve", run.id, "a", "--key", "k 1", flag)
    finish(run)
    assert states(run)["a"] == "verified"
    assert lines(tmp_path / "ledger") == ["k 1"]
