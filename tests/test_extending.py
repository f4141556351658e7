"""A live run gains tasks and dependencies, all or nothing."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from agenttrace import Conflict, PlanError, Refused
from agenttrace.plan.document import Document
from agenttrace.plan.trust import OPERATOR
from tests.fleet import LEDGER, finish, lines
from tests.store import Driver


def extend(run, *tasks):
    return run.memory.extensions.extend(run.id, Document(list(tasks)), {}, OPERATOR, "test")


def test_opposite_dependencies_at_the_same_moment_give_one_refusal_with_the_cycle(memory):
    for _ in range(15):
        run, barrier = Driver(memory, {"id": "A"}, {"id": "B"}), Barrier(2)

        def link(task, need, run=run, barrier=barrier):
            barrier.wait()
            try:
                return extend(run, {"id": task, "needs": need}).linked
            except PlanError as error:
                return str(error)

        with ThreadPoolExecutor(2) as pool:
            answers = list(pool.map(link, "AB", "BA"))
        [refusal] = [answer for answer in answers if isinstance(answer, str)]
        assert "cycle: A -> B -> A" in refusal or "cycle: B -> A -> B" in refusal
        assert sorted(run.states().values()) == ["ready", "waiting"]


def test_the_same_extension_twice_counts_once_and_takes_the_runs_defaults(memory):
    run = Driver(memory, {"id": "done"}, {"id": "last", "approval": True})
    run.execute("done")
    tasks = [{"id": "new", "run": "x", "needs": "done"}, {"id": "last", "needs": ["new", "done"]}]
    assert extend(run, *tasks).model_dump() == {
        "added": ["new"],
        "linked": {"last": ["new", "done"]},
    }
    seq = run.status().seq
    assert extend(run, *tasks).model_dump() == {"added": [], "linked": {}}
    assert (run.status().seq, run.task("new").effect) == (seq, "idempotent")
    assert run.states() == {"done": "verified", "last": "waiting", "new": "ready"}
    run.execute("new")
    assert run.task("last").state == "held"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"id": "running", "needs": "fine"}, "is running"),
        ({"id": "retrying", "needs": "fine"}, "has started"),
        ({"id": "running", "run": "other"}, "has another task running"),
        ({"id": "new", "run": "x", "needs": "runing"}, "did you mean 'running'"),
        ({"id": "new", "needs": "fine"}, "needs exactly one of"),
        ({"id": "new", "run": "x", "uses": "gpu"}, "unknown resource"),
        ({"id": "new", "run": "x", "retris": 1}, "did you mean 'retries'"),
    ],
)
def test_a_faulty_extension_adds_nothing(memory, entry, words):
    run = Driver(memory, {"id": "running"}, {"id": "retrying", "retries": 1})
    run.claim("running")
    run.execute("retrying", outcome="failed")
    run.recover("retrying")
    with pytest.raises(Refused, match=words):
        extend(run, {"id": "fine", "run": "x"}, entry)
    assert list(run.states()) == ["running", "retrying"]


def test_a_tool_fans_out_and_its_dependents_get_the_results(fleet, tmp_path):
    pages = [{"id": f"p{n}", "tool": "echo", "args": {"value": n}} for n in range(20)]
    pages.append({"id": "dead", "run": f"{LEDGER}; exit 1", "optional": True})
    deeper = {"id": "more", "tool": "fan_out", "args": {"tasks": [{"id": "deep", "run": "true"}]}}
    run = fleet.start(
        tmp_path,
        {"id": "find", "tool": "fan_out", "args": {"tasks": [*pages, deeper], "die": True}},
        {"id": "sum", "tool": "gather", "needs": "find"},
    )
    assert finish(run).state == "succeeded"
    got = run.result("sum")
    assert got["results"] == {f"p{n}": n for n in range(20)} | {
        "find": [],
        "more": ["deep"],
        "deep": None,
    }
    assert list(got["failures"]) == lines(tmp_path / "ledger") == ["dead"]


def test_a_tool_is_told_of_a_cycle_through_its_dependents(fleet, tmp_path):
    added = [{"id": "new", "run": "true", "needs": "last"}]
    run = fleet.start(
        tmp_path,
        {"id": "a", "tool": "fan_out", "args": {"tasks": added}},
        {"id": "last", "run": "true", "needs": "a"},
    )
    assert "dependency cycle" in finish(run).attention[0].reason


def test_a_finished_run_goes_on_with_a_file_but_a_cancelled_one_does_not(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": "true"})
    finish(run)
    (tmp_path / "more.yaml").write_text("tasks:\n- {id: b, run: 'false', needs: a}\n")
    assert fleet.json("extend", run.id, tmp_path / "more.yaml")["added"] == ["b"]
    assert finish(run).state == "failed"
    run.cancel()
    with pytest.raises(Conflict, match="cancelled"):
        run.extend([{"id": "c", "run": "true"}])


def test_a_prerequisite_that_is_verified_already_changes_no_state(memory):
    run = Driver(memory, {"id": "done"}, {"id": "ready"}, {"id": "held", "approval": True})
    run.execute("done")
    extend(run, {"id": "ready", "needs": "done"}, {"id": "held", "needs": "done"})
    assert run.states() == {"done": "verified", "ready": "ready", "held": "held"}


def test_an_extension_may_be_a_plan_with_the_runs_parameters(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": "true"}, params={"who": "run"})
    task = {"id": "b", "run": 'touch "$AGENTTRACE_PARAM_WHO"', "outputs": "${who}"}
    with pytest.raises(PlanError) as refusal:
        run.extend({"params": {"other": 1}, "resources": {"r": 1}, "tasks": [task]})
    assert [fault.message for fault in refusal.value.faults] == [
        "the run has no parameter 'other'",
        "only the plan that starts a run can have `resources`; take it out",
    ]
    run.extend({"params": {"who": "file"}, "tasks": [task]})
    assert (finish(run).state, (tmp_path / "run").exists()) == ("succeeded", True)
