"""Undoing what a run's tasks and steps have done."""

import pytest

from agenttrace import Client, Conflict
from tests import plan_tools
from tests.fleet import (
    LEDGER,
    PROBE,
    finish,
    first_pid,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    reason,
    states,
    until,
    wait_for_file,
)

FAILS = {"id": "last", "run": "false"}


def effect(id, **fields):
    return {"id": id, "run": LEDGER, "effect": "external", "undo": LEDGER, **fields}


def undone(run):
    run.undo()
    return finish(run)


def test_a_failed_run_undoes_what_took_effect_dependents_first(fleet, tmp_path):
    gives = 'echo 17 > "$AGENTTRACE_RESULT"'
    run = fleet.start(
        tmp_path,
        effect("b", needs="a", env={"OWN": "x"}, undo='echo "b.undo $OWN" >> ledger'),
        effect(
            "a", run=f"{LEDGER}; {gives}", undo='echo a.undo $(cat "$AGENTTRACE_INPUT") >> ledger'
        ),
        effect("skipped", needs="a", **{"if": "false"}),
        effect("broken", needs="b", run="false"),
        effect("never", needs="broken"),
        on_failure="undo",
    )
    status = finish(run)
    assert (status.state, status.undone, status.left_to_undo) == ("failed", True, [])
    assert lines(tmp_path / "ledger") == ["a", "b", "b.undo x", 'a.undo {"a": 17}']
    assert status.warnings[0].startswith("Not undone: broken. Each failed")
    assert [e.to for e in run.history() if e.kind.startswith("run_")] == ["failed"]
    assert (run.task("a.undo").undoes, states(run)["never"]) == ("a", "cancelled")
    assert "failed, and was undone" in fleet.cli("wait", run.id, expect=1).stdout
    assert fleet.json("undo", run.id)["seq"] == status.seq
    assert run.status(at=status.seq).undone
    for act in (run.refresh, lambda: run.retry("broken", again=True), lambda: run.invalidate("a")):
        with pytest.raises(Conflict, match="was undone"):
            act()


@pytest.mark.parametrize("ending", ["succeeded", "cancelled", "paused", "blocked"])
def test_an_operator_undoes_a_run_in_any_state(fleet, tmp_path, ending):
    asking = [] if ending == "succeeded" else [{"id": "ask", "needs": "a", "ask": "Go on?"}]
    run = fleet.start(tmp_path, effect("a"), *asking)
    finish(run)
    {"cancelled": run.cancel, "paused": run.pause}.get(ending, run.status)()
    assert finish(run).state == ending
    status = fleet.json("undo", run.id)
    assert (status["state"], status["undone"], status["cancelling"]) == ("cancelled", True, False)
    assert lines(tmp_path / "ledger") == ["a", "a.undo"]


def test_a_task_that_is_under_way_ends_and_is_undone_and_no_other_starts(fleet, tmp_path):
    slow = effect("a", run=f"touch began; {wait_for_file('go')}; {LEDGER}")
    run = fleet.start(tmp_path, slow, effect("b", needs="a"))
    until((tmp_path / "began").exists)
    assert run.undo().undoing
    (tmp_path / "go").touch()
    assert finish(run).undone
    assert lines(tmp_path / "ledger") == ["a", "a.undo"]


@pytest.mark.parametrize("probed", [True, False])
@pytest.mark.parametrize("happened", [True, False])
def test_an_effect_in_doubt_is_probed_or_ruled_on_before_its_undo(
    fleet, tmp_path, probed, happened
):
    command = f"{LEDGER if happened else 'true'}; {hang_once()}"
    doubtful = effect("b", needs="a", run=command, reconcile=PROBE if probed else None)
    run = fleet.start(tmp_path, effect("a"), doubtful)
    first_pid(tmp_path / "pid")
    run.cancel()
    finish(run)
    if not (status := undone(run)).undone:
        assert (probed, status.state, status.attention[0].state) == (False, "blocked", "uncertain")
        assert "a.undo" not in lines(tmp_path / "ledger")
        run.resolve("b", done=happened)
    assert finish(run).undone
    assert lines(tmp_path / "ledger") == ["a", *["b", "b.undo"] * happened, "a.undo"]


@pytest.mark.parametrize("way_out", ["retry", "by hand", "cancel"])
def test_an_undo_that_fails_blocks_the_run_and_says_what_is_left(fleet, tmp_path, way_out):
    stuck = effect("b", needs="a", undo=f"test -e mended && {LEDGER}")
    run = fleet.start(tmp_path, effect("a"), stuck, FAILS | {"needs": "b"}, on_failure="undo")
    status = finish(run)
    assert (status.state, status.undone, status.left_to_undo) == (
        "blocked",
        False,
        ["b.undo", "a.undo"],
    )
    assert "Left to undo: b.undo, a.undo." in fleet.cli("undo", run.id, expect=3).stdout
    with pytest.raises(Conflict, match="is being undone, so task last cannot be retried"):
        run.retry("last")
    (tmp_path / "mended").touch()
    if way_out == "cancel":
        run.cancel()
        assert (finish(run).state, run.status().undone) == ("cancelled", False)
        assert undone(run).state == "blocked"
    run.resolve("b.undo", done=True) if way_out == "by hand" else run.retry("b.undo")
    assert (finish(run).state, run.status().undone) == ("failed", True)
    assert lines(tmp_path / "ledger")[2:] == [*["b.undo"] * (way_out != "by hand"), "a.undo"]


def test_an_undo_whose_worker_is_killed_is_probed_and_happens_once(fleet, tmp_path):
    undo = {"run": f"{LEDGER}; {hang_once()}", "effect": "external", "reconcile": PROBE}
    run = fleet.start(tmp_path, effect("a", undo=undo | {"verify": "grep -q undo ledger"}))
    finish(run)
    run.undo()
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    assert finish(run).undone
    assert lines(tmp_path / "ledger") == ["a", "a.undo"]


def test_steps_are_undone_last_first_with_their_arguments_and_results(fleet, start, tmp_path):
    run = start(plan_tools.travel_by_child)
    finish(run)
    assert undone(run).undone
    assert lines(tmp_path / "ledger")[3:] == [
        f"unbook {thing} with ticket for {thing}" for thing in ("boat", "hotel", "train")
    ]
    undoing = [task.id for task in run.tasks() if task.undoes]
    assert undoing == ["main.book-2.undo", "main.stay.book.undo", "main.book.undo"]


def test_a_step_that_raised_is_not_undone_and_the_run_says_so(fleet, tmp_path):
    args = {"bookings": [["train"], ["hotel", "raise"]], "probe": False}
    run = fleet.start(tmp_path, {"id": "a", "tool": "travel", "args": args}, on_failure="undo")
    assert finish(run).warnings[0].startswith("Not undone: the step 'book#2' of a.")
    assert lines(tmp_path / "ledger") == ["book train", "unbook train with ticket for train"]


@pytest.mark.parametrize("probe", [True, False])
def test_a_step_that_a_cancel_cut_short_is_settled_and_no_later_one_begins(start, tmp_path, probe):
    run = start(plan_tools.travel, {"bookings": [["train", "hang"], ["hotel"]], "probe": probe})
    until(lambda: lines(tmp_path / "ledger"))
    run.cancel()
    finish(run)
    if not (status := undone(run)).undone:
        assert (probe, status.attention[0].open_effects) == (False, ["book"])
        run.resolve("main", key="book", done=True, result="ticket for train")
    assert finish(run).undone
    assert lines(tmp_path / "ledger") == ["book train", "unbook train with ticket for train"]


@pytest.mark.parametrize("end", ["once", "step"])
def test_a_tool_that_is_entered_to_probe_a_step_does_nothing_else(start, tmp_path, end):
    run = start(plan_tools.travel, {"bookings": [["train", "hang"]], "end": end})
    until(lambda: lines(tmp_path / "ledger"))
    run.cancel()
    finish(run)
    assert undone(run).undone
    assert lines(tmp_path / "ledger") == ["book train", "unbook train with ticket for train"]


def test_a_step_that_was_left_open_when_its_task_started_afresh_is_warned_of(start):
    run = start(plan_tools.travel, {"bookings": [["train", "hang"]]}, timeout=3)
    finish(run)
    run.invalidate("main")
    finish(run)
    assert undone(run).warnings[0].startswith("Not undone: the step 'book' of main.")


def test_a_repeat_that_was_cut_short_is_ruled_on_too(fleet, tmp_path):
    run = fleet.start(
        tmp_path, effect("a", run=f"[ $AGENTTRACE_ATTEMPT = 1 ] || {{ {hang_once()}; }}")
    )
    finish(run)
    run.invalidate("a")
    finish(run)
    run.approve("a")
    first_pid(tmp_path / "pid")
    run.cancel()
    finish(run)
    assert undone(run).attention[0].state == "uncertain"
    run.resolve("a", done=False)
    assert (finish(run).undone, lines(tmp_path / "ledger")) == (True, ["a.undo"])


def test_a_safe_task_that_failed_is_undone_if_its_probe_finds_its_effect(fleet, tmp_path):
    task = effect("a", effect="idempotent", run=f"{LEDGER}; false", reconcile=PROBE)
    assert finish(fleet.start(tmp_path, task, on_failure="undo")).undone
    assert lines(tmp_path / "ledger") == ["a", "a.undo"]


def test_a_repair_that_fails_meanwhile_does_not_hold_up_the_undo(fleet, tmp_path):
    fix = {"id": "fix", "run": f"touch began; {wait_for_file('go')}; false"}
    procedure = {"id": tmp_path.name, "when": {"exit_code": 77}, "repair": [fix]}
    broken = {"id": "b", "needs": "a", "run": "exit 77"}
    run = fleet.start(tmp_path, effect("a"), broken, procedures=[procedure])
    until((tmp_path / "began").exists)
    run.undo()
    until(lambda: states(run)["b"] == "cancelled")
    (tmp_path / "go").touch()
    assert finish(run).undone


def test_a_budget_that_is_reached_holds_up_no_undo(fleet, tmp_path):
    spends = {"id": "a", "tool": "travel", "args": {"bookings": [["train"]], "end": "spend"}}
    run = fleet.start(tmp_path, spends, effect("b", needs="a"), budget={"cost": 1})
    assert finish(run).state == "blocked"
    assert undone(run).undone


def test_after_a_restore_an_undo_asks_whether_it_has_run(new_fleet, tmp_path):
    fleet, heir = new_fleet().up(executors=1, verifiers=1), new_fleet()
    undo = {"run": LEDGER, "effect": "external"}
    tasks = effect("a", undo=undo), effect("b", needs="a", undo=undo)
    finish(run := fleet.start(tmp_path, *tasks))
    fleet.cli("backup", tmp_path / "backup.zip")
    heir.cli("restore", tmp_path / "backup.zip")
    assert "resolve" in heir.cli("undo", run.id, expect=3).stdout
    heir.cli("resolve", run.id, "b.undo", "--done")
    heir.cli("wait", run.id, expect=3)
    heir.cli("approve", run.id, "a.undo")
    assert heir.json("undo", run.id)["undone"]
    assert lines(tmp_path / "ledger") == ["a", "b", "a.undo"]


def test_each_time_that_a_step_was_repeated_is_undone(start, tmp_path):
    run = start(plan_tools.travel, {"bookings": [["train"]], "end": ""})
    finish(run)
    run.invalidate("main")
    finish(run)
    run.approve("main")
    finish(run)
    assert undone(run).undone
    assert [line.split()[0] for line in lines(tmp_path / "ledger")] == ["book"] * 2 + ["unbook"] * 2


@pytest.mark.parametrize(
    ("how", "refusal"),
    [("function", "must be a tool"), ("arguments", "too many positional"), ("object", "as JSON")],
)
def test_a_step_that_could_not_be_undone_is_refused_before_its_effect(
    start, tmp_path, how, refusal
):
    assert refusal in reason(start(plan_tools.travel_badly, {"how": how}))
    assert lines(tmp_path / "ledger") == []


def test_an_approval_shows_the_undo_of_a_token_without_a_shell(fleet, tmp_path):
    agent = Client(fleet.home.api_url.read_text(), fleet.client().tokens.create("agent").token)
    plan = {"tasks": [{"id": "a", "tool": "give", "undo": "rm -r data"}], "on_failure": "undo"}
    assert "running `rm -r data`" in reason(agent.start(plan, workspace=tmp_path))
