"""Runs of edited plans that keep what still holds, and tools' code as evidence."""

import pytest
import yaml

from agenttrace import Client, Conflict
from agenttrace.errors import Forbidden
from tests.fleet import LEDGER, finish, lines, outcomes, states, until, wait_for_file

TOOLS = """
from agenttrace import tool
from helpers import scale

@tool(effect="none")
def first():
    return scale(1)

@tool(effect="none")
def second():
    return 2

@tool(effect="none")
def approves():
    return True
"""


def task(id, gives=None, **fields):
    result = "" if gives is None else f'; echo {gives} > "$AGENTTRACE_RESULT"'
    return {"id": id, "run": LEDGER + result, **fields}


def plan_of(*tasks, **fields):
    return {"defaults": {"effect": "idempotent"}, "tasks": list(tasks), **fields}


@pytest.fixture
def again(fleet, tmp_path):
    """Takes a run over. Returns the new one once it has stopped, and what it executed."""

    def again(run, *tasks):
        finish(run)
        before, plan = lines(tmp_path / "ledger"), plan_of(*tasks)
        foreseen = fleet.client().preview(plan, from_run=run.id)
        finish(new := fleet.client().start(plan, from_run=run.id))
        executed = sorted(lines(tmp_path / "ledger")[len(before) :])
        assert set(executed) <= set(foreseen.executed)
        assert set(foreseen.executed) - set(foreseen.undecided) <= {*executed, *_unrun(new)}
        return new, executed

    return again


def _unrun(run):
    return [one.id for one in run.tasks() if not one.attempts or one.state == "failed"]


def test_of_1000_tasks_only_the_edited_one_and_what_its_result_reaches_are_executed(
    fleet, tmp_path
):
    def tasks(edited):
        """In chains of ten. Only the first three of one chain pass their result on."""
        for number in range(1000):
            needs = [f"t{number - 1}"] if number % 10 else []
            if number in (501, 502):
                yield {
                    "id": f"t{number}",
                    "needs": needs,
                    "run": 'cp "$AGENTTRACE_INPUT" "$AGENTTRACE_RESULT"',
                }
            else:
                value = edited if number == 500 else number
                yield {"id": f"t{number}", "needs": needs, "tool": "give", "args": {"value": value}}

    old = fleet.start(tmp_path, *tasks("old"))
    assert finish(old).state == "succeeded"
    foreseen = fleet.client().preview(plan_of(*tasks("new")), from_run=old.id)
    assert (len(foreseen.kept), foreseen.undecided) == (990, [f"t{n}" for n in range(501, 510)])
    new = fleet.client().start(plan_of(*tasks("new")), from_run=old.id)
    assert finish(new).state == "succeeded"
    assert [e.task for e in new.history() if e.kind == "started"] == [
        "t500",
        "t501",
        "t502",
        "t503",
    ]
    assert (new.result("t501"), new.result("t999")) == ({"t500": "new"}, 999)


def test_a_wrong_check_is_mended_without_repeating_the_effect(fleet, tmp_path):
    def write(check):
        pay = task("pay", 5, needs="first", effect="external", verify={"result": check})
        first = {"id": "first", "run": "echo x > made", "outputs": "made"}
        tasks = [first, pay, task("tell", needs="pay")]
        (tmp_path / "my plan.yaml").write_text(yaml.safe_dump(plan_of(*tasks)))
        return tmp_path / "my plan.yaml"

    old = f"wrong-{tmp_path.name}"
    fleet.cli("run", write({"const": 4}), "--id", old, expect=1)
    refusal = fleet.cli("run", plan := write({"const": 5}), "--id", old, expect=2).stderr
    assert "task pay has another `verify`" in refusal
    assert f"agenttrace run '{plan}' --from={old}" in refusal
    foreseen = fleet.json("run", plan, "--from", old, "--dry-run")
    assert [foreseen[fate] for fate in ("kept", "checked", "executed", "held")] == [
        ["first"],
        ["pay"],
        ["tell"],
        [],
    ]
    assert (
        "pay: its checks have changed" in fleet.cli("run", plan, "--from", old, "--dry-run").stdout
    )
    assert fleet.json("status", old)["taken_over_by"] is None

    run = fleet.client().run(fleet.json("run", plan, "--from", old)["id"])
    assert (lines(tmp_path / "ledger"), run.result("pay")) == (["pay", "tell"], 5)
    assert f"kept from {old}/pay#1" in fleet.cli("why", run.id, "pay").stdout
    assert (run.artifact("first", "made"), run.refresh(dry_run=True).stale) == (b"x\n", [])
    assert (
        f"was taken over by {run.id}" in fleet.cli("retry", old, "pay", "--again", expect=2).stderr
    )
    assert f"Use --from {run.id}" in fleet.cli("run", plan, "--from", old, expect=2).stderr


def test_an_external_task_that_would_run_again_is_held_through_any_number_of_runs(
    fleet, again, tmp_path
):
    run = fleet.start(tmp_path, task("pay", 1, effect="external"), task("other"))
    for tasks in ([task("pay", 2)], [task("pay", 3)], [task("other")], [task("pay", 2)]):
        old, (run, executed) = run, again(run, *tasks)
        assert executed == []
        assert states(run).get("pay", "held") == "held"
    assert (
        "is not kept: its definition has changed; waits for approval to repeat"
        in finish(run).attention[0].reason
    )
    assert old.status().state == "succeeded"
    back, executed = again(run, task("pay", 1))
    assert (run.status().state, back.result("pay"), executed) == ("cancelled", 1, [])
    with pytest.raises(Conflict, match="was taken over"):
        run.approve("pay")


def test_files_parameters_and_prerequisites_count_and_titles_and_retries_do_not(fleet, tmp_path):
    (tmp_path / "source").write_text("one")
    tasks = [
        task("reads", 1, inputs="source"),
        task("after", needs="reads"),
        task("mute"),
        task("last", needs="mute"),
    ]
    run = fleet.client().start(
        plan_of(*tasks, params={"who": None}), params={"who": "a"}, workspace=tmp_path
    )
    declared = {"params": {"who": None, "new": "x"}}

    def edit(run, *edited, **given):
        finish(run)
        before, plan = lines(tmp_path / "ledger"), plan_of(*edited) | declared
        new = fleet.client().start(plan, from_run=run.id, params=given)
        assert finish(new).state == "succeeded"
        return new, sorted(lines(tmp_path / "ledger")[len(before) :])

    run, executed = edit(run, *(one | {"title": "New", "retries": 3} for one in tasks))
    assert (executed, run.status().params["who"]) == ([], "a")
    (tmp_path / "source").write_text("two")
    run, executed = edit(run, *tasks)
    assert executed == ["reads"]
    run, executed = edit(run, *tasks[:2], task("mute", env={"A": "b"}), tasks[3])
    assert executed == ["last", "mute"]
    run, executed = edit(run, tasks[0], task("after"))
    assert executed == ["after"]
    assert edit(run, tasks[0], task("after"), who="b")[1] == ["after", "reads"]


def test_an_undo_covers_what_was_kept_and_what_was_undone_runs_again(fleet, again, tmp_path):
    trip = {"id": "trip", "tool": "travel", "args": {"bookings": [["train"]], "end": ""}}
    pay = task("pay", needs="trip", effect="external", undo=LEDGER)
    gone = task("gone", effect="external", undo=LEDGER)
    run, _ = again(fleet.start(tmp_path, trip, pay, gone), trip, pay)
    assert "gone took effect" in run.status().warnings[0]
    run.undo()
    assert finish(run).undone
    assert lines(tmp_path / "ledger")[3:] == ["pay.undo", "unbook train with ticket for train"]
    run, executed = again(run, task("pay", effect="external"))
    assert (run.status().state, executed) == ("succeeded", ["pay"])


def test_what_a_child_did_is_undone_with_its_kept_parent_which_is_then_not_kept(
    fleet, again, tmp_path
):
    parent = {"id": "parent", "tool": "send_child"}
    run, _ = again(fleet.start(tmp_path, parent), parent)
    assert run.undo().warnings == []
    assert finish(run).undone
    assert lines(tmp_path / "ledger") == ["book hotel", "unbook hotel with ticket for hotel"]
    finish(direct := fleet.start(tmp_path, parent))
    direct.undo()
    for undone in (run, direct):
        finish(undone)
        assert fleet.client().preview(plan_of(parent), from_run=undone.id).held == ["parent"]


def test_a_file_that_a_descendant_rewrote_holds_only_while_that_is_one(fleet, again, tmp_path):
    makes = task("makes", run=f"{LEDGER}; echo raw > file", outputs="file")
    tidies = task("tidies", needs="makes", run="echo tidy > file", outputs="file")
    run, executed = again(fleet.start(tmp_path, makes, tidies), makes, tidies)
    assert (executed, again(run, makes)[1], lines(tmp_path / "file")) == ([], ["makes"], ["raw"])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"params": {"x": {"type": "integer", "default": 1}}}, "the parameter x has changed"),
        ({"params": {}}, "the parameter x has changed"),
        ({"defaults": {"fresh_for": "1ms"}}, "its `fresh_for` ran out"),
    ],
)
def test_a_type_a_dropped_parameter_and_a_shorter_life_count(fleet, tmp_path, edit, reason):
    plan = plan_of(task("a"), params={"x": "1"})
    finish(run := fleet.client().start(plan, workspace=tmp_path))
    assert fleet.client().preview(plan | edit, from_run=run.id).reasons == {"a": reason}


def test_an_answer_is_kept_and_a_condition_is_judged_anew(fleet, again, tmp_path):
    def tasks(wanted):
        return {"id": "ask", "ask": "Which?"}, task(
            "then", needs="ask", **{"if": {"result": {"const": wanted}}}
        )

    finish(run := fleet.start(tmp_path, *tasks("b")))
    run.answer("ask", "answer", "a")
    finish(run)
    assert fleet.client().preview(plan_of(*tasks("b")), from_run=run.id).skipped == ["then"]
    run, executed = again(run, *tasks("a"))
    assert (run.status().state, executed) == ("succeeded", ["then"])


def test_a_run_that_is_under_way_is_not_taken_over_and_only_an_operator_may(fleet, tmp_path):
    plan = plan_of({"id": "a", "run": wait_for_file("go")})
    run = fleet.client().start(plan, workspace=tmp_path)
    until(lambda: states(run)["a"] == "running")
    run.pause()
    with pytest.raises(Conflict, match="is under way"):
        fleet.client().start(plan, from_run=run.id)
    (tmp_path / "go").touch()
    until(lambda: run.status().state == "succeeded")
    agent = Client(
        fleet.home.api_url.read_text(), fleet.client().tokens.create("agent", shell=True).token
    )
    with pytest.raises(Forbidden, match="needs the role operator"):
        agent.start(plan, from_run=run.id)
    for _ in range(2):
        new = fleet.client().start(plan, from_run=run.id, id=f"{run.id}-next")
    assert (finish(new).from_run, outcomes(new, "a")) == (run.id, ["succeeded"])


def test_an_edited_tool_is_seen_and_only_the_tasks_that_use_it_are_redone(new_fleet, tmp_path):
    def edit(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))

    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "helpers.py").write_text("def scale(n):\n    return n * 10\n")
    fleet = new_fleet(AGENTTRACE_TOOLS=str(tmp_path / "tools.py")).up(executors=1, verifiers=1)
    tasks = [
        {"id": "a", "tool": "first"},
        {"id": "b", "tool": "second", "verify": {"tool": "approves"}},
    ]
    finish(run := fleet.start(tmp_path, *tasks))
    edit("tools.py", "return 2", "return  2  # as before")
    assert run.refresh().stale == []
    edit("helpers.py", "10", "100")
    assert run.refresh().reasons == {"a": "its tool first has changed"}
    edit("tools.py", "True", "not False")
    assert run.refresh().reasons == {"b": "the tool approves of its checks has changed"}
    assert (run.result("a"), len(outcomes(run, "a")), len(outcomes(run, "b"))) == (100, 2, 1)
    assert run.refresh().stale == []
    edit("tools.py", "return  2", "return 3")
    foreseen = fleet.client().preview(plan_of(*tasks), from_run=run.id)
    assert (foreseen.kept, foreseen.reasons) == (["a"], {"b": "the tool second has changed"})
    finish(new := fleet.client().start(plan_of(*tasks), from_run=run.id))
    assert (new.result("a"), new.result("b"), new.refresh().stale) == (100, 3, [])
