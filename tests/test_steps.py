"""Steps inside a task: the table of effects, replays, new code, and what is stored."""

import json
import time

import pytest

from agenttrace import Conflict, NotFound, Refused
from tests import step_tools as tools
from tests.cypher import directly
from tests.fleet import SECRET, finish, kinds, lines, outcomes, reason


def shown(run):
    return [(step.name, step.state) for step in run.steps()]


def test_a_step_that_was_killed_after_its_effect_is_probed_and_keeps_its_type(start, tmp_path):
    run = start(tools.refund, {"then": "die"})
    assert finish(run).state == "succeeded"
    assert run.result() == 2030
    assert lines(tmp_path / "ledger") == ["assess", "pay A-17"]
    assert outcomes(run, "main") == ["interrupted", "succeeded"]
    assess, pay = run.steps()
    assert (assess.effect, assess.attempt, assess.result) == ("none", 1, "assess")
    assert (pay.effect, pay.attempt, pay.result["order"]) == ("external", 2, "A-17")
    assert pay.observed == "its probe found the effect done"
    assert [k for k in kinds(run, "main") if "step" in k] == [
        "step_done",
        "step_begun",
        "step_done",
    ]


@pytest.mark.parametrize("done", [True, False])
def test_without_a_probe_an_operator_says_what_a_step_did(fleet, start, tmp_path, done):
    run = start(tools.refund, {"then": "die", "probe": False})
    [item] = finish(run).attention
    assert (item.state, item.open_effects) == ("uncertain", ["pay"])
    assert shown(run) == [("assess", "done"), ("pay", "begun")]
    assert "pay begun" in fleet.cli("why", run.id, "main").stdout
    assert "main, pay: begun (external)" in run.brief().text
    with pytest.raises(Conflict, match="resolve --key"):
        run.retry("main", again=True)
    if done:
        run.resolve("main", key="pay", done=True, result={"order": "A-17"})
        assert "its result is no Receipt: paid" in reason(run)
        receipt = json.dumps({"order": "A-17", "paid": "2031-01-01"})
        fleet.cli("resolve", run.id, "main", "--key", "pay", "--done", "--result", receipt)
    else:
        run.resolve("main", key="pay", done=False)
    assert finish(run).state == "succeeded"
    assert run.result() == (2031 if done else 2030)
    assert lines(tmp_path / "ledger").count("pay A-17") == (1 if done else 2)


def test_a_probe_that_cannot_tell_is_asked_again_by_a_retry(start, tmp_path):
    (tmp_path / "probe-is-down").touch()
    run = start(tools.refund, {"then": "raise"})
    assert "the line dropped; its probe raised OSError: the bank is closed" in reason(run)
    (tmp_path / "probe-is-down").unlink()
    run.retry("main")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["assess", "pay A-17"]


def test_a_kill_at_every_point_of_a_loop_repeats_only_the_call_in_flight(start, tmp_path):
    run = start(tools.dying_loop, {"turns": 20})
    assert run.wait(200).state == "succeeded"
    assert outcomes(run, "main") == ["interrupted"] * 100 + ["succeeded"]
    turns = [[f"think {n}", f"think {n}", f"act {n}"] for n in range(20)]
    assert lines(tmp_path / "ledger") == [line for turn in turns for line in turn]


def test_retries_honour_retry_after_and_keep_one_idempotency_key(start, tmp_path):
    options = {"effect": "none", "retries": 2}
    run = start(tools.flaky, {"errors": ["later", "throttled", "busy"], "options": options})
    status = finish(run)
    assert (status.state, outcomes(run, "main")) == ("succeeded", ["succeeded"])
    _, keys, times = zip(*map(str.split, lines(tmp_path / "ledger")), strict=True)
    assert (len(keys), len(set(keys))) == (4, 1)
    assert float(times[2]) - float(times[1]) >= 1
    assert status.usage.cost == run.steps()[0].usage.cost == 0.4


def test_a_long_backoff_holds_no_worker(start):
    options = {"effect": "none", "retries": 1, "backoff": "1h"}
    run = start(tools.flaky, {"errors": ["busy"], "options": options})
    event = next(event for event in run.events(timeout=60) if event.kind == "suspended")
    assert event.note.startswith("tries the step 'call' again after")
    assert run.status().state == "running"


def test_an_error_is_raised_again_on_the_next_entry(start, tmp_path):
    run = start(tools.flaky, {"errors": ["no"], "catch": True, "options": {"effect": "none"}})
    finish(run)
    run.answer("main", "go-on", 1)
    finish(run)
    assert run.result() == ["The step 'call' failed: ValueError: no", 1]
    assert len(lines(tmp_path / "ledger")) == 1


@pytest.mark.parametrize("options", [{"effect": "none"}, {"probe": True}])
def test_a_retry_of_the_task_runs_a_failed_step_again_if_it_had_no_effect(start, options):
    run = start(tools.flaky, {"errors": ["no"], "options": options}, retries=1, backoff=0)
    assert finish(run).state == "succeeded"
    assert outcomes(run, "main") == ["failed", "succeeded"]


def test_a_failed_external_step_runs_again_only_when_asked(start, tmp_path):
    run = start(tools.flaky, {"errors": ["no", "no"]}, retries=3, backoff=0)
    for calls in (1, 2):
        [item] = finish(run).attention
        assert "that step is external" in item.reason
        assert any(command.endswith("--again") for command in item.next)
        assert len(lines(tmp_path / "ledger")) == calls
        with pytest.raises(Conflict, match="'call' of task main is external"):
            run.retry("main")
        run.retry("main", again=True)
    assert finish(run).state == "succeeded"


@pytest.mark.parametrize(
    ("options", "state"),
    [({"effect": "none"}, "succeeded"), ({"probe": True}, "succeeded"), ({}, "blocked")],
)
def test_a_step_that_times_out_goes_by_the_table(start, options, state):
    options = {"timeout": 0.3, "retries": 1} | options
    run = start(tools.flaky, {"errors": ["hang"], "options": options})
    assert finish(run).state == state
    if state == "blocked":
        assert "step 'call': timed out after 0.3s; it has no probe" in reason(run)


def test_the_steps_inside_a_step_are_not_repeated_with_it(start, tmp_path):
    run = start(tools.nested)
    assert finish(run).attention[0].questions[0].key == "turn/agree"
    run.answer("main", "turn/agree", "yes")
    assert (finish(run).state, run.result()) == ("succeeded", "yes")
    assert lines(tmp_path / "ledger") == ["pay"]


def test_threads_may_come_to_the_same_key_in_any_order(start, tmp_path):
    run = start(tools.in_threads, {"count": 6})
    assert finish(run).state == "blocked"
    run.answer("main", "agree-0", 0)
    assert (finish(run).state, run.result()) == ("succeeded", list(range(6)))
    assert sorted(lines(tmp_path / "ledger")) == [f"pay {n}" for n in range(6)]


@pytest.mark.parametrize(
    "tool",
    [tools.pay_in_pool, tools.pay_when_left_behind, tools.pay_past_timeout, tools.pay_in_thread],
)
def test_what_is_left_of_one_try_does_not_pay_beside_the_next(start, tmp_path, tool):
    if finish(run := start(tool)).state == "blocked":
        run.answer("main", "turn/agree", True)
    assert (finish(run).state, lines(tmp_path / "ledger")) == ("succeeded", ["pay"])


@pytest.mark.parametrize("effect", ["none", "external"])
def test_a_replay_that_no_longer_gives_up_on_a_step_is_held(start, tmp_path, effect):
    finish(run := start(tools.give_up_on, {"effect": effect}))
    run.answer("main", "agree", True)
    assert "may repeat the recorded step 'refund'" in reason(run)
    assert lines(tmp_path / "ledger") == ["refund"]


def test_branches_whose_effects_cannot_be_told_apart_are_held(start, tmp_path):
    finish(run := start(tools.alike_branches))
    run.answer("main", "agree#2", True)
    finish(run)
    run.answer("main", "agree#1", True)
    assert "Give each branch a key or arguments of its own" in reason(run)
    assert lines(tmp_path / "ledger") == ["pay b"]


def test_an_answer_that_is_sent_twice_leaves_the_other_question_of_its_key_open(start):
    finish(run := start(tools.alike_branches))
    for _ in range(2):
        run.answer("main", "agree", True)
        assert [question.key for question in finish(run).attention[0].questions] == ["agree#2"]


class Script:
    def __init__(self, start, folder, *steps):
        self.folder = folder
        self.write(*steps)
        self.run = start(tools.scripted)
        finish(self.run)

    def write(self, *steps):
        (self.folder / "script").write_text(json.dumps([step.split() for step in steps]))

    def go_on_with(self, *steps):
        self.write(*steps)
        self.run.answer("main", "wait", 1)
        return finish(self.run)

    @property
    def done(self):
        return lines(self.folder / "ledger")


def test_new_code_may_add_drop_and_reorder_steps(start, tmp_path):
    script = Script(start, tmp_path, "none a", "external b", "external c", "ask wait ?")
    now = script.go_on_with("external new", "external c", "ask wait ?", "none a", "external d")
    assert now.state == "succeeded"
    assert script.done == ["a", "b", "c", "new", "d"]


@pytest.mark.parametrize("ruling", ["approve", "retry"])
def test_an_external_step_with_other_arguments_is_held(start, tmp_path, ruling):
    script = Script(start, tmp_path, "none look 1", "external pay 10", "ask wait ?")
    [item] = script.go_on_with("none look 2", "external pay 20", "ask wait ?").attention
    assert item.state == "held"
    assert """'pay' was recorded with the arguments ("pay", "10")""" in item.reason
    assert """now called with ("pay", "20")""" in item.reason
    assert script.done == ["look 1", "pay 10", "look 2"]
    if ruling == "retry":
        script.write("none look 2", "external pay 10", "ask wait ?")
    getattr(script.run, ruling)("main")
    assert finish(script.run).state == "succeeded"
    assert script.done[3:] == (["pay 20"] if ruling == "approve" else [])


def test_after_a_difference_no_effect_starts_while_a_recorded_one_is_unused(start, tmp_path):
    script = Script(start, tmp_path, "none look 1", "external pay-1", "ask wait ?")
    for _ in range(2):  # the second entry finds the new arguments recorded
        if script.run.task("main").state == "suspended":
            script.go_on_with("none look 2", "external pay-2", "ask wait ?")
        assert "'pay-2' (\"pay-2\") may repeat the recorded step 'pay-1'" in reason(script.run)
        script.run.retry("main")
    finish(script.run)
    assert script.done == ["look 1", "pay-1", "look 2"]


def test_retry_from_forgets_safe_steps_and_only_with_again_external_ones(fleet, start, tmp_path):
    script = Script(start, tmp_path, "think a", "think b", "external pay", "think c", "fail no")
    run = script.run
    with pytest.raises(NotFound, match="has no step 'z'"):
        run.retry(from_step="z")
    fleet.cli("retry", run.id, "main", "--from", "b")
    finish(run)
    assert script.done == ["a", "b", "pay", "c", "b", "c"]
    run.retry(from_step="pay", again=True)
    finish(run)
    assert script.done[6:] == ["pay", "c"]
    assert [step.name for step in run.steps()] == ["a", "b", "pay", "c"]


def test_a_suspended_task_can_be_retried_from_a_step(start, tmp_path):
    script = Script(start, tmp_path, "think a", "ask wait ?")
    script.run.retry(from_step="a")
    assert (finish(script.run).state, script.done) == ("blocked", ["a", "a"])


def test_a_forgotten_decision_does_not_repeat_its_effect_under_another_key(start, tmp_path):
    script = Script(start, tmp_path, "think plan", "follow pay", "fail no")
    script.run.retry(from_step="plan")
    assert "may repeat the recorded step 'pay-plan1'" in reason(script.run)
    assert script.done.count("pay") == 1


def test_a_rejected_agent_goes_on_from_its_journal(start, tmp_path):
    run = start(tools.student, verify=tools.teacher, retries=1, backoff=0)
    assert finish(run).state == "succeeded"
    assert outcomes(run, "main") == ["rejected", "succeeded"]
    text = "the check `tool teacher` failed: raised AssertionError: say more"
    assert lines(tmp_path / "ledger") == ["first", "pay", f"after {text}"]


def test_a_task_with_an_external_step_is_not_redone_unasked(start, tmp_path):
    run = start(tools.refund)
    finish(run)
    run.invalidate("main")
    assert "waits for approval to repeat" in reason(run)
    run.approve("main")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["assess", "pay A-17"] * 2
    assert [step.attempt for step in run.steps()] == [2, 2]


def test_a_secret_stays_out_of_the_journal_and_a_replay_returns_it(fleet, start):
    run = start(tools.with_secret, secrets=list(SECRET))
    finish(run)
    run.answer("main", "go-on", True)
    assert (finish(run).state, run.result()) == ("succeeded", True)
    assert run.steps()[0].result == {"header": "Bearer ***", "json": '"***"'}
    stored = [f for f in fleet.home.path.rglob("*") if {"graph", "blobs"} & set(f.parts)]
    assert [f for f in stored if f.is_file() and b"0123456789abcdef" in f.read_bytes()] == []


def test_a_long_conversation_takes_room_and_reads_in_proportion(fleet, start):
    def measure(turns, large):
        run = start(tools.conversation, {"turns": turns, "large": large})
        finish(run)
        memory = fleet.store.memory("default")
        task = memory.graph.task(memory.graph.run(run.id), "main")
        stored = sum(len(json.dumps(record)) for record in memory.steps.records(task))
        run.answer("main", "go-on", True)
        assert finish(run).state == "succeeded"
        assert run.result() > large
        assert [event.kind for event in run.history()].count("step_done") == turns + 2
        return run, stored

    _, short = measure(200, 10)
    run, long = measure(2000, 20 << 20)
    assert long < 10.2 * short
    listed, [whole] = run.steps(), run.steps(key="fetch")
    assert len(listed) == 2002
    assert (listed[0].has_result, listed[0].result_bytes) == (False, (20 << 20) + 2)
    assert whole.result == "x" * (20 << 20)


def test_a_result_past_the_limit_fails_its_step_by_name(start):
    run = start(tools.conversation, {"turns": 0, "large": 65 << 20})
    assert "The step 'fetch' failed: its result is larger than 64 MB" in reason(run)


def test_steps_are_pruned_with_their_run(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=tools.__file__).up(executors=1, verifiers=1)
    client = fleet.client()
    run = client.start(tools.conversation, args={"turns": 3, "large": 9000}, workspace=tmp_path)
    finish(run)
    run.signal("unread", "x" * 9000)
    assert client.prune(0).runs == 0
    run.answer("main", "go-on", True)
    assert (finish(run).state, run.result() > 9000) == ("succeeded", True)
    pruned = client.prune(0)
    while not pruned.blobs >= 2:  # a blob of this very second is spared
        time.sleep(0.2)
        pruned.blobs += client.prune(0).blobs
    graph = directly(fleet.store.memory("default").graph)
    assert graph.query("MATCH (n) WHERE n:Step OR n:Signal RETURN count(n)").result_set == [[0]]


def test_start_says_what_is_wrong_with_a_tool_or_its_fields(fleet):
    client = fleet.client()
    with pytest.raises(Refused, match="Put `@tool` on it"):
        client.start(tools.did)
    with pytest.raises(Refused, match="retrys"):
        client.start(tools.refund, retrys=2)
    with pytest.raises(Refused, match="`retries` is for starting a tool"):
        client.start({"tasks": [{"id": "a", "run": "true"}]}, retries=2)
