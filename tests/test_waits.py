"""Waits that hold no worker: timers, questions, signals, children and budgets."""

import asyncio
import json

import pytest

from agenttrace import AsyncClient, Conflict, Refused, Task, TooLarge
from agenttrace.client import Client
from agenttrace.errors import Forbidden
from tests import step_tools as tools
from tests import wait_tools
from tests.fleet import (
    STEP_TOOLS,
    finish,
    is_running,
    kill,
    kinds,
    lines,
    outcomes,
    reason,
    states,
    until,
)


def suspended(run, task="main"):
    until(lambda: run.task(task).state == "suspended")
    return run


def test_a_question_blocks_its_run_until_an_answer_fits(fleet, start, tmp_path):
    run = start(tools.refund, {"agree": True})
    status = finish(run)
    [item] = status.attention
    assert (status.state, item.state, item.reason) == (
        "blocked",
        "suspended",
        "asks 'agree': Refund 17?",
    )
    assert item.next == [f"agenttrace answer {run.id} main agree JSON"]
    assert item.questions[0].answer_schema == {"type": "boolean"}
    asking = json.loads(fleet.client()._get("/attention"))["runs"]
    assert run.id in [one["id"] for one in asking]
    assert (
        "is not of type 'boolean'"
        in fleet.cli("answer", run.id, "main", "agree", "-1", expect=2).stderr
    )
    with pytest.raises(Conflict, match=r"has not asked 'agre'. It asks 'agree'"):
        run.answer("main", "agre", True)
    for _ in range(2):
        fleet.cli("answer", run.id, "main", "agree", "true")
    with pytest.raises(Conflict, match="already answered: true"):
        run.answer("main", "agree", False)
    assert finish(run).state == "succeeded"
    assert outcomes(run, "main") == ["suspended", "succeeded"]
    assert lines(tmp_path / "ledger") == ["assess", "pay A-17"]
    listed = fleet.json("steps", run.id, "main")["steps"]
    assert [(s["key"], s["kind"], s["state"]) for s in listed][1] == ("agree", "ask", "done")
    assert "answered by operator" in fleet.cli("steps", run.id, "main", "agree").stdout
    assert fleet.json("result", run.id) == 2030


def test_an_answer_that_only_the_type_refuses_is_asked_for_again(start):
    run = start(wait_tools.ask_typed)
    finish(run)
    run.answer("main", "number", {"number": 3})
    assert "it is odd" in reason(run)
    run.answer("main", "number", {"number": 4})
    assert (finish(run).state, run.result()) == ("succeeded", 4)


def test_an_answer_after_the_timeout_is_refused(start):
    run = start(wait_tools.ask_in_time, {"timeout": 1.5})
    until(lambda: "'late'" in str(run.task("main").reason))
    with pytest.raises(Conflict, match="has timed out"):
        run.answer("main", "agree", True)


def test_other_branches_go_on_beside_a_question(start, tmp_path):
    run = start(wait_tools.ask_beside_work)
    until(lambda: run.steps())
    assert run.task("main").state == "running"
    (tmp_path / "go").touch()
    assert finish(run).state == "blocked"
    assert lines(tmp_path / "ledger") == ["notify"]


def test_an_answer_reaches_a_task_that_is_still_running(start, tmp_path):
    run = start(wait_tools.ask_beside_work)
    until(lambda: run.steps())
    run.answer("main", "agree", "early")
    (tmp_path / "go").touch()
    assert (finish(run).state, run.result()) == ("succeeded", ["early", "notify"])


def test_parallel_approvals_are_answered_out_of_order_across_restarts(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=STEP_TOOLS).up(executors=1, verifiers=1)
    run_id = fleet.client().start(wait_tools.approvals, workspace=tmp_path).id
    for name, answer, left in (("c", True, "abc"), ("a", False, "ab"), ("b", True, "b")):
        [item] = finish(fleet.client().run(run_id)).attention
        assert sorted(question.key for question in item.questions) == list(left)
        if name != "c":
            kill(*fleet.everything())
            fleet.up(executors=1, verifiers=1)
        fleet.client().run(run_id).answer("main", name, answer)
    run = fleet.client().run(run_id)
    assert (finish(run).state, run.result()) == ("succeeded", [None, "b", "c"])
    assert lines(tmp_path / "ledger") == ["c", "b"]


def test_signals_before_during_and_twice_each_count_once(fleet, start, tmp_path):
    run = start(wait_tools.listen, {"count": 3, "gate": "go"})
    for _ in range(2):
        run.signal("news", "early", id="1")
    (tmp_path / "go").touch()
    assert suspended(run).status().state == "running"
    assert run.task("main").reason == "waits for the signal 'news'"
    run.signal("other")
    fleet.cli("signal", run.id, "news", '"during"', "--id", "2")
    run.signal("news", "again", id="1")
    run.signal("news", {"last": [1]})
    assert finish(run).state == "succeeded"
    assert run.result() == ["early", "during", {"last": [1]}]
    run.signal("news", "early", id="1")
    with pytest.raises(Conflict, match="has succeeded"):
        run.signal("news")


def test_a_signal_after_the_timeout_is_kept_for_the_next_wait(start):
    run = start(wait_tools.listen, {"count": 2, "timeout": 1.2})
    assert finish(run).state == "blocked"
    run.signal("news", "late")
    run.answer("main", "go-on", True)
    assert (finish(run).state, run.result()) == ("succeeded", ["timed out", "late"])


def test_each_signal_goes_to_one_of_many_listeners(fleet, tmp_path):
    run = fleet.start(tmp_path, *(Task(id=f"t{n}", tool=wait_tools.listen) for n in range(20)))
    for number in range(20):  # some find a task suspended, and some one that is suspending
        run.signal("news", number)
    assert finish(run).state == "succeeded"
    assert sorted(run.result(f"t{n}")[0] for n in range(20)) == list(range(20))


def test_an_agents_token_may_signal_and_not_answer(fleet, start):
    run = suspended(start(wait_tools.listen))
    token = fleet.client().tokens.create("agent").token
    theirs = Client(fleet.home.api_url.read_text(), token).run(run.id)
    with pytest.raises(Forbidden):
        theirs.answer("main", "any", 1)
    with pytest.raises(TooLarge, match="1 MB"):
        theirs.signal("news", "x" * (1 << 20))
    theirs.signal("news", 1)
    assert finish(run).state == "succeeded"


@pytest.mark.parametrize(("seconds", "entries"), [(0.2, 1), (2, 2)])
def test_only_a_short_sleep_stays_in_its_process(start, seconds, entries):
    run = start(wait_tools.nap, {"seconds": seconds})
    assert finish(run).state == "succeeded"
    assert run.result() >= seconds
    assert len(outcomes(run, "main")) == entries


def test_a_suspended_task_holds_no_resource_and_minds_its_deadline(fleet, tmp_path):
    napper = {"tool": "nap", "args": {"seconds": 3600}, "uses": "desk"}
    tasks = [{"id": "a", **napper}, {"id": "b", "deadline": 3, **napper}]
    run = fleet.start(tmp_path, *tasks, resources={"desk": 1})
    until(lambda: states(run) == {"a": "suspended", "b": "failed"})
    assert "its deadline of 3s has passed" in run.task("b").reason
    run.cancel()
    assert finish(run).state == "cancelled"


def test_a_wait_in_an_external_tool_says_what_to_change(start):
    assert '`@tool(effect="idempotent")`' in reason(start(wait_tools.wait_in_effect))


def test_more_parents_wait_for_children_than_there_are_slots(fleet, tmp_path):
    parents = [{"id": f"p{n}", "tool": "parent", "args": {"numbers": [n, 50]}} for n in range(12)]
    run = fleet.start(tmp_path, *parents)
    assert finish(run).state == "succeeded"
    assert run.result("p7") == ["7", "50", "99"]
    assert len(lines(tmp_path / "ledger")) == 36
    assert [t.id for t in run.tasks() if t.parent == "p7"] == ["p7.part.0", "p7.part.1", "p7.last"]


def test_a_failed_child_is_its_parents_to_handle(start):
    run = start(wait_tools.parent, {"numbers": [1, -1], "catch": True})
    assert finish(run).state == "succeeded"
    assert "its child main.part.1 is failed: raised ValueError: it is negative" in run.result()


def test_a_retry_of_the_parent_runs_only_its_failed_children_again(start, tmp_path):
    run = start(wait_tools.parent, {"numbers": [1, -1]})
    assert finish(run).state == "failed"
    (tmp_path / "mended").touch()
    run.retry("main")
    assert (finish(run).state, run.result()) == ("succeeded", ["1", "-1", "99"])
    assert sorted(line.split()[1] for line in lines(tmp_path / "ledger")) == ["-1", "-1", "1", "99"]


@pytest.mark.parametrize("how", ["cancel", "deadline"])
def test_children_stop_with_their_parent(start, tmp_path, how):
    args = {"numbers": list(range(6)), "each": {"gate": "go"}}
    # The retry has the same deadline, and must fit in it on a busy machine.
    run = start(wait_tools.parent, args, deadline=12 if how == "deadline" else None)
    until(lambda: lines(tmp_path / "ledger"))
    assert run.why("main").blockers[0].startswith("main.part.")
    if how == "cancel":
        run.cancel()
    assert finish(run).state == ("cancelled" if how == "cancel" else "failed")
    assert {task.state for task in run.tasks() if task.parent} == {"cancelled"}
    assert not any(is_running(line.split()[2]) for line in lines(tmp_path / "ledger"))
    if how == "deadline":
        (tmp_path / "go").touch()
        run.retry("main")
        assert finish(run).state == "succeeded"


def test_children_that_go_too_deep_are_refused(start):
    run = start(wait_tools.deep)
    assert finish(run).state == "failed"
    assert "Children may be 20 deep" in run.tasks()[-1].reason
    assert len(run.tasks()) == 21


@pytest.mark.parametrize("limit", [{"cost": 0.3}, {"tokens": 100}])
def test_a_budget_stops_new_steps_and_tasks_and_loses_nothing(fleet, tmp_path, limit):
    first = {"id": "a", "tool": "spender", "args": {"turns": 6}}
    run = fleet.start(tmp_path, first, {"id": "b", "needs": "a", "run": "true"}, budget=limit)
    status = finish(run)
    assert (status.state, len(lines(tmp_path / "ledger"))) == ("blocked", 3)
    assert status.attention[0].next == [f"agenttrace budget {run.id} --{next(iter(limit))} N"]
    assert fleet.json("status", run.id)["usage"] == {
        "cost": 0.3,
        "input_tokens": 90,
        "output_tokens": 15,
    }
    fleet.cli("budget", run.id, "--cost", "0.6", "--tokens", "1000")
    [item] = finish(run).attention
    assert (item.task, item.reason) == (
        "b",
        "the run's budget is reached, with a cost of 0.6 of 0.6",
    )
    assert "Budget: none." in fleet.cli("budget", run.id, "--lift").stdout
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == [f"think {n}" for n in range(6)]


def test_a_tasks_budget_counts_its_children(fleet, tmp_path):
    args = {"numbers": [1], "each": {"cost": 2}}
    limited = {"id": "p", "tool": "parent", "args": args, "budget": {"cost": 1}}
    run = fleet.start(tmp_path, limited, {"id": "free", "tool": "spender", "args": {"turns": 2}})
    [item] = finish(run).attention
    assert item.next == [f"agenttrace budget {run.id} --task=p --cost N"]
    assert states(run) == {"p": "suspended", "free": "verified", "p.part.0": "verified"}
    assert (run.budget(task="p").usage.cost, run.budget().usage.cost) == (2, 2.2)
    run.budget(task="p", cost=5)
    assert finish(run).state == "succeeded"


def test_the_async_client_streams_what_is_emitted_and_each_event(fleet, tmp_path):
    async def follow():
        async with AsyncClient(
            fleet.home.api_url.read_text(), fleet.home.token.read_text()
        ) as client:
            run = await client.start(
                wait_tools.talker, args={"words": ["a", "b"]}, workspace=tmp_path
            )
            items = []
            async for item in run.stream(timeout=60):
                items.append(item)
                (tmp_path / "go").touch()
            events = [event.kind async for event in run.events(timeout=60)]
            return items, events, (await run.wait()).state, await run.steps()

    items, events, state, steps = asyncio.run(follow())
    assert items == [{"word": "a"}, {"word": "b"}, "bye"]
    assert (events[0], events[-1], state, steps) == ("submitted", "run_succeeded", "succeeded", [])


def test_the_async_client_has_all_that_the_blocking_one_has():
    from agenttrace import AsyncRun, Run

    for blocking, awaiting in ((Client, AsyncClient), (Run, AsyncRun)):
        assert {name for name in vars(blocking) if name[0] != "_"} <= set(vars(awaiting))


def test_a_restored_task_does_not_repeat_a_step_that_it_took_since(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=STEP_TOOLS).up(executors=1, verifiers=1)
    runs = {}
    for name, probe in (("probed", True), ("unprobed", False)):
        (tmp_path / name).mkdir()
        args = {"agree": True, "probe": probe}
        runs[name] = fleet.client().start(
            tools.refund, args=args, id=name, workspace=tmp_path / name
        )
        finish(runs[name])
    fleet.cli("backup", tmp_path / "backup.zip")
    for run in runs.values():
        run.answer("main", "agree", True)
        finish(run)
    (later := new_fleet(AGENTTRACE_TOOLS=STEP_TOOLS)).cli("restore", tmp_path / "backup.zip")
    probed, unprobed = map(later.up(executors=1, verifiers=1).client().run, runs)
    for run in (probed, unprobed):
        run.resume()
        run.answer("main", "agree", True)
    assert finish(probed).state == "succeeded"
    assert "step 'pay': it may have run since the backup" in reason(unprobed)
    assert [lines(tmp_path / name / "ledger") for name in runs] == [["assess", "pay A-17"]] * 2


def test_a_task_that_goes_stale_while_it_is_suspended_starts_afresh(fleet, tmp_path):
    source = {"id": "source", "run": 'date +%N | sed "s/^/1/" > "$AGENTTRACE_RESULT"'}
    run = fleet.start(tmp_path, source, {"id": "p", "needs": "source", "tool": "ask_typed"})
    finish(run)
    run.invalidate("source")
    assert finish(run).attention[0].questions[0].key == "number"
    assert "redo" in kinds(run, "p")
    assert [step.attempt for step in run.steps("p")] == [2]
    with pytest.raises(Refused, match="none is called main"):
        run.result()
