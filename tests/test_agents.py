"""Outside agents claim, work, die and hand over."""

import json
from datetime import date, timedelta

import pytest

from agenttrace import ClaimLost, Conflict, OutcomeUnknown, Refused
from agenttrace.graph.memory.briefing import brief
from tests.fleet import (
    AGENTTRACE,
    finish,
    first_pid,
    is_running,
    kinds,
    lines,
    outcomes,
    until,
)
from tests.store import Driver

CLI = " ".join(AGENTTRACE)
# Does three steps of each task, and knows how far it got only from its checkpoint.
AGENT = f"""
step=$(cat "$AGENTTRACE_CHECKPOINT" 2>/dev/null || echo 0)
while [ $step -lt 3 ]; do
  step=$((step + 1))
  key=$AGENTTRACE_TASK-$step
  {CLI} once "$AGENTTRACE_CLAIM" $key -- sh -c "echo $key >> ledger"
  if [ $key = b-2 ] && [ ! -e pid ]; then echo $$ > pid; sleep 600; fi
  {CLI} save "$AGENTTRACE_CLAIM" $step
done
echo '"done"' > "$AGENTTRACE_RESULT"
"""


def held(fleet, run, agent="one", **options):
    got = run.claim(agent, wait=60, **options)
    return got, fleet.client().claim(got.claim)


def test_a_fresh_agent_finishes_a_killed_ones_run_and_repeats_nothing(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "a", "agent": "Do the first part"},
        {"id": "b", "agent": "Do the second part", "needs": "a", "verify": "grep b-3 ledger"},
        {"id": "c", "tool": "gather", "needs": "b"},
        goal="Finish both parts",
    )
    fleet.cli("claim", run.id, "--agent", "one", "--exec", AGENT)
    dying = fleet.spawn("claim", run.id, "--agent", "one", "--wait", "--lease", 12, "--exec", AGENT)
    pid = first_pid(tmp_path / "pid")
    dying.kill()
    until(lambda: not is_running(pid))

    told = fleet.cli("brief", run.id).stdout
    assert "Goal: Finish both parts" in told
    assert "Verified: do not redo these (1)\n- a" in told
    assert fleet.json("claim", run.id, "--agent", "two", "--wait", "--exec", AGENT)["verified"]
    assert (
        fleet.json("claim", run.id, "--agent", "two", "--wait", expect=3)["run_state"]
        == "succeeded"
    )
    assert lines(tmp_path / "ledger") == ["a-1", "a-2", "a-3", "b-1", "b-2", "b-3"]
    assert run.result("c")["results"] == {"b": "done"}
    assert [e.note for e in run.history() if e.kind == "handoff"] == ["from one to two"]


def test_a_rejected_agent_sees_why_and_its_successor_gets_all_that_is_known(fleet, tmp_path):
    (tmp_path / "test.sh").write_text("grep -q 42 answer || { echo wrong answer; exit 1; }")
    task = {
        "id": "a",
        "agent": "Find it",
        "needs": "first",
        "verify": "sh test.sh",
        "protect": "test.sh",
    }
    run = fleet.start(tmp_path, {"id": "first", "tool": "echo", "args": {"value": 7}}, task)
    claim = fleet.json("claim", run.id, "--agent", "one", "--wait")["claim"]
    assert fleet.json("claim", run.id, "--agent", "two", expect=3)["run_state"] == "running"
    fleet.cli("note", claim, "tried 41 先")
    fleet.cli("save", claim, '{"tried": [41]}')
    assert "not JSON" in fleet.cli("submit", claim, "--result", "nope", expect=2).stderr
    assert "wrong answer" in fleet.cli("submit", claim, expect=1).stdout
    fleet.cli("note", claim, "too late", expect=6)

    got, second = held(fleet, run, "two")
    assert (got.results, got.checkpoint, got.checks) == (
        {"first": 7},
        {"tried": [41]},
        ["sh test.sh"],
    )
    assert ([n.text for n in got.notes], got.attempts[0].outcome) == (["tried 41 先"], "rejected")
    original = (tmp_path / "test.sh").read_text()
    (tmp_path / "test.sh").write_text("true")
    assert "test.sh was changed" in second.submit().reason

    _, third = held(fleet, run)
    (tmp_path / "test.sh").write_text(original)
    (tmp_path / "answer").write_text("42")
    assert third.submit(42).verified
    assert third.submit(42).verified, "sending it again is no error"
    assert run.result("a") == 42


def test_taking_over_ends_only_the_same_names_claim(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x"}, {"id": "b", "run": "true"})
    _, old = held(fleet, run)
    assert run.claim("other", take_over=True).claim is None
    with pytest.raises(Conflict, match="not for an agent"):
        run.claim("one", task="b")
    got, new = held(fleet, run, take_over=True)
    with pytest.raises(ClaimLost):
        old.submit("late")
    assert (got.task, run.task("a").attempts[0].late_outcome) == ("a", "succeeded")
    new.unclaim()
    held(fleet, run)[1].fail("it cannot be done")
    assert outcomes(run, "a") == ["interrupted", "unclaimed", "failed"]
    assert kinds(run, "a").count("handoff") == 1


def test_an_agent_in_python_takes_any_kind_of_duration_and_stops_when_nothing_is_left(
    fleet, tmp_path
):
    client = fleet.client()
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "outputs": "made"})
    got = run.claim("me", lease=timedelta(minutes=2), wait="1m")
    assert (bool(got), got.lease_seconds) == (True, 120)
    claim = client.claim(got)
    assert claim.once(key="pay", fn=lambda: 2) == 2
    claim.fact("prices are in euros", until=timedelta(days=1))
    (tmp_path / "made").write_text("four")
    with pytest.raises(Refused, match="'soon' is no duration"):
        claim.submit(timeout="soon")
    assert claim.submit(timeout="2m").verified
    assert run.wait(timedelta(minutes=2)).state == "succeeded"
    assert "fact" in kinds(run, "a")
    assert [(file.path, file.size) for file in run.artifacts("a")] == [("made", 4)]
    nothing = run.claim("me")
    assert not nothing
    with pytest.raises(Refused, match="holds no claim"):
        client.claim(nothing)


def test_an_effect_that_an_agent_left_open_is_never_run_again(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x"})
    got, claim = held(fleet, run)
    failed = fleet.cli("once", got.claim, "pay", "--json", "--", "sh", "-c", "exit 9", expect=1)
    assert json.loads(failed.stdout) == {"ran": True, "result": None, "status": 9}
    fleet.cli("once", got.claim, "pay", "--", "true", expect=7)
    with pytest.raises(OutcomeUnknown):
        claim.once("pay", lambda: 1 / 0)
    assert [fleet.cli("once", got.claim, "say", "--", "echo", n).stdout for n in "12"] == [
        "1\n"
    ] * 2
    assert claim.submit().state == "uncertain"
    run.resolve("a", done=True, key="pay")
    assert finish(run).state == "succeeded"


def test_the_checks_run_where_the_agent_worked(fleet, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    run = fleet.start(
        tmp_path, {"id": "a", "agent": "x", "verify": {"file": "made"}, "outputs": "made"}
    )
    fleet.cli("claim", run.id, "--agent", "one", "--cwd", tree, "--exec", "touch made")
    assert (tree / "made").exists()
    assert run.refresh(dry_run=True).stale == []


def test_an_agent_cannot_bring_protected_files_of_its_own(fleet, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (tmp_path / "check.sh").write_text("exit 1")
    (tree / "check.sh").write_text("exit 0")
    checks = ["sh check.sh", {"file": "f", "contains": "HELLO"}]
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "verify": checks, "protect": "check.sh"})
    with pytest.raises(Refused, match="is not a folder"):
        run.claim("one", cwd=tmp_path / "nowhere")
    got, claim = held(fleet, run, cwd=tree)
    assert got.checks == ["sh check.sh", 'file f {"contains": "HELLO"}']
    assert "check.sh was changed" in claim.submit().reason


def test_a_secret_that_only_the_agent_knows_is_masked(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "secrets": "OWN", "verify": "true"})
    script = 'echo "$OWN"; echo "[\\"$OWN\\"]" > "$AGENTTRACE_RESULT"'
    fleet.cli("claim", run.id, "--agent", "one", "--exec", script, env={"OWN": "hunter2"})
    assert (b"".join(run.logs("a")), run.result("a")) == (b"***\n", ["***"])


def test_each_way_in_which_an_agents_command_can_end(fleet, tmp_path):
    def act(task, script, expect):
        options = ["--agent", "one", "--task", task, "--wait", "--exec", script]
        return fleet.cli("claim", run.id, *options, expect=expect)

    tasks = ({"id": name, "agent": "x", "backoff": "1h"} for name in ("later", "nan", "own"))
    run = fleet.start(tmp_path, *tasks)
    said = act("later", 'echo step3 > "$AGENTTRACE_CHECKPOINT"; exit 75', 3).stderr
    assert "checkpoint is not JSON" in said
    until(lambda: "again in 3600.0s" in (run.task("later").reason or ""))
    assert "not JSON" in act("nan", 'echo NaN > "$AGENTTRACE_RESULT"', 1).stdout
    assert "own is verified" in act("own", f'{CLI} submit "$AGENTTRACE_CLAIM"; sleep 600', 0).stdout
    act("own", "true", 3)


def test_a_deadline_also_ends_a_task_that_nobody_holds(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "deadline": 2, "optional": True})
    held(fleet, run)[1].unclaim()
    assert finish(run).counts["failed"] == 1
    assert "passed over (1)\n- a: its deadline of 2s has passed" in run.brief().text


def test_taking_over_ends_one_claim_and_none_while_the_run_is_paused(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x"}, {"id": "b", "agent": "x"})
    held(fleet, run), held(fleet, run)
    run.pause()
    assert run.claim("one", take_over=True).claim is None
    run.resume()
    got, claim = held(fleet, run, take_over=True)
    assert (got.task, outcomes(run, "a"), outcomes(run, "b")) == (
        "a",
        ["interrupted", None],
        [None],
    )
    assert claim.once("day", lambda: date(2026, 1, 2)) == "2026-01-02"


def test_any_of_ten_thousand_tasks_can_be_claimed_and_the_brief_counts_them(fleet, tmp_path):
    run = fleet.start(tmp_path, *({"id": f"t{n}", "agent": "Do it"} for n in range(10_000)))
    assert held(fleet, run, task="t9999")[0].task == "t9999"
    text = run.brief().text
    assert len(text) <= 8000
    assert "Ready for an agent (9999)" in text
    assert "- t9999, by one" in text


@pytest.mark.parametrize("ending", ["cancelled", "timed_out"])
def test_a_cancel_or_a_timeout_ends_the_claim_and_stops_its_command(fleet, tmp_path, ending):
    limit = {"timeout": 4} if ending == "timed_out" else {}
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "retries": 0, **limit})
    agent = fleet.spawn(
        "claim", run.id, "--agent", "one", "--exec", "setsid sleep 600 & echo $! > pid; wait"
    )
    pid = first_pid(tmp_path / "pid")
    if ending == "cancelled":
        assert run.cancel().state == "cancelled"
    assert agent.wait() == 6
    assert (is_running(pid), outcomes(run, "a")) == (False, [ending])


@pytest.mark.parametrize("limit", [200, 1500, 8000])
def test_a_brief_of_a_large_run_keeps_to_its_size_and_to_what_matters(memory, limit):
    done = [{"id": f"done{n}", "title": "很长的标题" * 50} for n in range(400)]
    broken = [{"id": f"broken{n}"} for n in range(40)]
    todo = [{"id": f"todo{n}", "run": None, "agent": "Write\nUncertain " * 99} for n in range(400)]
    run = Driver(
        memory, *done, *broken, *todo, {"id": "pay", "effect": "external"}, goal="Ship " * 2000
    )
    run.execute(*(task["id"] for task in done))
    run.execute(*(task["id"] for task in broken), outcome="failed")
    run.leases.interrupt(run.claim("pay")[0], "gone", charged=True)
    run.recover("pay", *(task["id"] for task in broken))
    text = brief(memory, run.status(), limit).text
    assert limit * 0.8 < len(text) <= limit
    assert "400 verified" in text
    for words in ("- pay: ", "- broken0: it broke", "- todo0: ", "- done0") if limit > 200 else ():
        assert words in text
    assert text.count("\nUncertain") == (limit > 200)
