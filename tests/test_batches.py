"""Short tasks share messages and writes, and none suffers for another."""

import os
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.dispatch import batching
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.records import Report
from agenttrace.graph.machine.recovery import Answer
from agenttrace.graph.store.history.replay import Replay
from agenttrace.graph.store.schedule.lanes import Pace
from agenttrace.states import Role
from agenttrace.workers.batch import Batch
from agenttrace.workers.guard import protocol
from agenttrace.workers.guard.handle import GuardHandle
from agenttrace.workers.job import Job
from agenttrace.workers.tools.ahead import Ahead
from agenttrace.workers.tools.invoking import call_ahead, run_step
from agenttrace.workers.tools.runner import Runner
from tests.cypher import directly
from tests.fleet import TOOLS, assume_quick, finish, kinds, lines, outcomes, states, until
from tests.store import Driver

NAMES = [f"t{n}" for n in range(30)]


def start_batch(fleet, workspace, troubled=None, **each):
    """Thirty tasks that become ready at once. `troubled` changes the tenth."""
    tasks = [{"id": name, "tool": "step", "needs": "gate", **each} for name in NAMES]
    tasks[10] |= troubled or {}
    gate = {"id": "gate", "run": "true", "approval": True}
    run = fleet.start(workspace, gate, *tasks, resources={"door": 30})
    assume_quick(fleet, run)
    run.approve("gate")
    return run


def leases(fleet, run):
    graph = directly(fleet.store.memory("default").graph)
    query = "MATCH (:Run {id: $id})-[:HAS_TASK]->()-[:HAS_ATTEMPT]->(a) RETURN a.lease"
    return Counter(lease for [lease] in graph.query(query, {"id": run.id}).result_set)


def executions(workspace):
    return Counter(line.split()[0] for line in lines(workspace / "ledger"))


def test_a_tools_pace_is_learned_and_each_task_keeps_its_own_evidence(fleet, tmp_path):
    tasks = [{"id": f"t{n}", "tool": "step", "verify": {"tool": "echo"}} for n in range(1200)]
    join = {"id": "join", "tool": "gather", "needs": [task["id"] for task in tasks]}
    run = fleet.start(tmp_path, *tasks, join)
    assert finish(run).state == "succeeded"
    assert max(leases(fleet, run).values()) > 1
    assert executions(tmp_path) == Counter(join["needs"])
    assert run.result("join")["results"] == {name: name for name in join["needs"]}
    assert len(run.why("join").decisions[0].evidence) == 1200
    assert [task.id for task in run.tasks()] == [*join["needs"], "join"]
    assert {len(task.attempts) for task in run.tasks()} == {1}


@pytest.mark.parametrize("effect", ["idempotent", "external"])
def test_a_holder_of_a_resource_shares_nothing(fleet, tmp_path, effect):
    run = start_batch(fleet, tmp_path, uses="door", effect=effect)
    assert finish(run).state == "succeeded"
    assert set(leases(fleet, run).values()) == {1}


def test_effects_share_a_message_and_each_begins_only_as_the_last_ends(fleet, tmp_path):
    run = start_batch(fleet, tmp_path, effect="external", verify={"tool": "echo"})
    assert finish(run).state == "succeeded"
    assert executions(tmp_path) == Counter(NAMES)
    assert max(leases(fleet, run).values()) > 1
    graph = directly(fleet.store.memory("default").graph)
    overlapping = (
        "MATCH (r:Run {id: $id})-->(:Task)-->(a:Attempt), (r)-->(:Task)-->(b:Attempt) "
        "WHERE a.lease = b.lease AND a <> b AND a.started < b.ended AND b.started < a.ended "
        "RETURN a"
    )
    assert graph.query(overlapping, {"id": run.id}).result_set == []


def test_a_crash_among_effects_leaves_one_in_doubt(fleet, tmp_path):
    run = start_batch(fleet, tmp_path, {"args": {"trouble": "kills its slot"}}, effect="external")
    assert [(item.task, item.state) for item in finish(run).attention] == [("t10", "uncertain")]
    assert {tuple(outcomes(run, name)) for name in NAMES if name != "t10"} == {("succeeded",)}
    assert executions(tmp_path).keys() >= set(NAMES) - {"t10"}
    assert set(executions(tmp_path).values()) == {1}


def test_an_effect_that_is_suddenly_slow_holds_no_other_hostage(fleet, tmp_path):
    run = start_batch(fleet, tmp_path, {"args": {"trouble": "slow"}}, effect="external")
    until(lambda: run.status().counts["verified"] == 30)
    (tmp_path / "go").touch()
    assert (finish(run).state, executions(tmp_path)) == ("succeeded", Counter(NAMES))


def test_calls_that_the_host_makes_ahead_keep_their_own_logs_results_and_failures(fleet, tmp_path):
    ways = ["quiet"] * 5 + ["prints", "quiet", "asks", "quiet", "quiet", "raises", "prints"]
    tasks = {f"t{n}": ways[n % len(ways)] for n in range(240)}
    written = [
        {"id": name, "tool": "mixed", "args": {"way": way}, "needs": "gate", "optional": True}
        for name, way in tasks.items()
    ]
    run = fleet.start(tmp_path, {"id": "gate", "run": "true", "approval": True}, *written)
    assume_quick(fleet, run)
    run.approve("gate")
    assert finish(run).state == "succeeded"
    assert executions(tmp_path) == Counter(list(tasks))
    for name, way in tasks.items():
        if way == "raises":
            assert b"".join(run.logs(name)).decode().endswith(f"ValueError: {name}\n")
        else:
            assert b"".join(run.logs(name)).decode() == (f"{name}\n" if way == "prints" else "")
            assert run.result(name) == [name, name, ["gate"] if way == "asks" else None]


@pytest.mark.filterwarnings("ignore:.*use of fork")  # the guard is a fork
def test_a_batch_that_breaks_off_leaves_no_answers_for_the_next(fleet, memory, tmp_path):
    settings = fleet.store.settings
    runner = Runner(GuardHandle(tmp_path), dict(os.environ), [TOOLS])

    def call(job):
        said = run_step(job, job.claim.spec, None).value
        if runner.ahead.is_under_way:
            raise OSError("it broke off")
        return said

    def echoes(*names):
        tasks = [{"id": n, "run": None, "tool": "echo", "args": {"value": n}} for n in names]
        lease, claims = Driver(memory, *tasks, catalog=fleet.store.roster.catalog()).claim(*names)
        protocol.write_deadline(runner.guard.lock, time.monotonic(), 3600)
        jobs = [Job(settings, memory, lease, claim, runner, None) for claim in claims]
        return Batch(Role.EXECUTOR, jobs, None, Broker(settings.broker_url))

    def breaks_off():
        try:
            echoes(*"abcdef").work(call, list, lambda job: call_ahead(job, job.claim.spec))
        except OSError:
            return True

    with closing(runner):
        until(breaks_off)
        answers = []
        echoes("z").work(call, answers.extend)
    assert answers == ['"z"']


def test_calls_ahead_are_called_off_at_the_one_that_the_host_has_reached():
    with closing(Ahead()) as ahead:
        ahead.offer([SimpleNamespace(task=name) for name in "abcd"])
        assert os.read(ahead.tokens, 2)
        assert ahead.call_off() == ahead.call_off() == {"a", "b"}
        with pytest.raises(BlockingIOError):
            os.read(ahead.tokens, 1)


def in_turn(memory):
    run = Driver(memory, *({"id": name, "effect": "external"} for name in "abc"))
    [first] = run.leases.claim(Role.EXECUTOR, lease := run.lease(*"abc"))
    assert run.states() == {"a": "running", "b": "ready", "c": "ready"}
    return run, lease, Report(task=first.key, outcome="succeeded")


def test_a_turn_that_is_sent_twice_begins_one_task(memory):
    run, lease, report = in_turn(memory)
    unaware = lease.model_copy(deep=True)
    assert [run.leases.advance(one, report).id for one in (lease, unaware)] == ["b", "b"]
    assert run.states() == {"a": "verified", "b": "running", "c": "ready"}


@pytest.mark.parametrize(
    ("meanwhile", "after"),
    [
        (lambda run, _: run.claim("b"), "verified running running"),
        (lambda run, _: run.memory.control.set_paused(run.id, True, "x"), "verified ready ready"),
        (lambda run, _: run.memory.control.cancel(run.id, "x"), "verified cancelled cancelled"),
        (lambda run, own: run.leases.interrupt(own, "x", charged=True), "recovering ready ready"),
    ],
    ids=["a rival", "a pause", "a cancel", "a lapse"],
)
def test_a_turn_heeds_what_has_happened_meanwhile(memory, meanwhile, after):
    run, lease, report = in_turn(memory)
    meanwhile(run, lease.model_copy(deep=True))
    begun = run.leases.advance(lease, report)
    assert " ".join(run.states().values()) == after
    assert (begun and begun.id) == ("c" if after.endswith("running") else None)


def test_a_task_whose_turn_had_only_just_come_is_unstarted_and_gets_no_other_tasks_log(memory):
    run, lease, report = in_turn(memory)
    lease.unstarted, lease.at_work = True, report.task
    run.leases.advance(lease, report)
    run.leases.interrupt(lease, "gone", charged=True, log="inline:a was paid")
    run.recover("b")
    assert run.states()["b"] == "ready"
    assert memory.outputs.log(run.id, "b", 1, None, 0, 99).content == b""


@pytest.mark.parametrize("phase", ["run", "check"])
def test_a_task_that_is_suddenly_slow_holds_no_other_hostage(fleet, tmp_path, phase):
    slow = {"args": {"trouble": "slow"}}
    if phase == "run":
        run = start_batch(fleet, tmp_path, slow)
    else:
        check = {"tool": "step"}
        run = start_batch(fleet, tmp_path, {"verify": check | slow}, verify=check, tool="echo")
    until(lambda: run.status().counts["verified"] == 30)
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert executions(tmp_path) == Counter(NAMES)
    assert {tuple(outcomes(run, name)) for name in NAMES} == {("succeeded",)}
    if phase == "run":  # on a busy machine, a batch of quick tasks can be handed back too
        assert "handed_back" in kinds(run, "t29")


@pytest.mark.parametrize("trouble", ["fails", "dies"])
def test_a_bad_task_costs_its_neighbours_nothing(fleet, tmp_path, trouble):
    run = start_batch(fleet, tmp_path, {"args": {"trouble": trouble}})
    assert [item.task for item in finish(run).attention] == ["t10"]
    assert {tuple(outcomes(run, name)) for name in NAMES if name != "t10"} == {("succeeded",)}


def test_after_a_crash_each_goes_on_alone_and_uncharged(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=TOOLS, AGENTTRACE_INTERRUPTIONS="1").up()
    warm = [{"id": f"w{n}", "tool": "echo"} for n in range(8)]
    finish(fleet.start(tmp_path, *warm))
    run = start_batch(fleet, tmp_path, {"args": {"trouble": "kills its slot"}})
    [poison] = finish(run).attention
    assert (poison.task, "poison" in poison.reason) == ("t10", True)
    assert Counter(states(run).values()) == {"verified": 30, "failed": 1}


@pytest.mark.parametrize("effect", ["idempotent", "external"])
@pytest.mark.parametrize("order", ["pause", "cancel"])
def test_a_batch_begins_nothing_more_once_its_run_is_halted(fleet, tmp_path, order, effect):
    run = start_batch(fleet, tmp_path, {"args": {"trouble": "slow"}}, effect=effect)
    until((tmp_path / "stuck").exists)
    getattr(run, order)()
    until(lambda: run.status().counts["running"] <= 1)
    begun = executions(tmp_path)
    (tmp_path / "go").touch()
    until(lambda: run.status().counts["running"] == 0)
    assert executions(tmp_path) == begun


def test_the_most_urgent_task_is_seen_behind_any_number_of_runs(memory):
    for _ in range(5):
        Driver(memory, {"id": "plain"})
    Driver(memory, {"id": "urgent", "priority": 1})
    lanes, has_more = memory.schedule.due(1, runs=2)
    assert (sorted(lane.tasks[0].id for lane in lanes), has_more) == (
        ["plain"] * 2 + ["urgent"],
        True,
    )
    assert [len(memory.schedule.due(1, skip=skip, runs=2)[0]) for skip in (2, 4)] == [2, 1]


def test_a_task_that_a_probe_found_done_is_verified_without_its_old_reason(memory):
    run = Driver(memory, {"id": "a", "effect": "external", "reconcile": "x", "verify": "x"})
    run.leases.interrupt(run.claim("a")[0], "gone", charged=True)
    run.recover("a", answer=Answer.DONE)
    run.verify("a")
    assert (run.task("a").state, run.task("a").reason) == ("verified", None)


def test_a_lost_batch_is_charged_to_nobody(memory):
    run = Driver(memory, {"id": "a"}, {"id": "b"})
    run.leases.interrupt(run.claim("a", "b")[0], "gone", charged=True)
    run.recover("a", "b")
    [lane], _ = memory.schedule.due(10)
    assert [(task.interruptions, task.alone) for task in lane.tasks] == [(0, 1), (0, 1)]


def test_handing_back_leaves_no_attempt_and_heeds_a_cancel_and_a_marking(memory):
    run = Driver(memory, {"id": "first"}, *({"id": name, "needs": "first"} for name in "abc"))
    run.execute("first")
    lease, _ = run.claim("a", "b", "c")

    def hand_back(task):
        part = lease.model_copy(update={"tasks": [run.run.task_key(task)]})
        run.leases.hand_back(part)
        return run.task(task).state, [attempt.outcome for attempt in run.task(task).attempts]

    assert hand_back("a") == hand_back("a") == ("ready", [])
    assert memory.explaining.why(run.id, "a").decisions == []
    run.order("b", commands.invalidate)
    assert hand_back("b") == ("recovering", ["interrupted"])
    memory.control.cancel(run.id, "test")
    assert hand_back("c") == ("cancelled", [])


def test_events_that_share_a_node_are_read_one_by_one_from_anywhere(memory):
    names = [f"t{n}" for n in range(1100)]
    dependents = [{"id": name, "needs": "a", "approval": name == "t700"} for name in names]
    run = Driver(memory, {"id": "a"}, *dependents)
    run.execute("a")
    record = memory.graph.run(run.id)
    whole = list(memory.history.events_between(record, 0, record.seq))
    assert [event.seq for event in whole] == list(range(1, 2205))
    assert Replay.of(whole).tasks["t700"].state == "held"
    for after, limit in [(0, 1), (500, 3), (501, 1), (1101, 4), (1603, 700)]:
        assert memory.history.events(run.id, after, limit).events == whole[after : after + limit]
    for after in (-1, 498, 499, 500, 1095):
        page = memory.history.tasks(run.id, None, after, 3).tasks
        assert [task.id for task in page] == ["a", *names][after + 1 : after + 4]
    assert [task.id for task in memory.history.tasks(run.id, "held", -1, 3).tasks] == ["t700"]


def test_sizes_follow_the_pace_and_leave_no_slot_idle():
    def size(seconds, due):
        return batching.size(Pace("", seconds), due, slots=4)

    assert (size(None, 999), size(1, 999), size(0.015, 999), size(0.015, 20)) == (1, 1, 10, 5)
    assert (size(0.015, 8), size(0.001, 50)) == (4, 50), "too little to divide"
    assert batching.size(Pace("", 0.015), 20, slots=4, held=12) == 8
    assert batching.size(Pace("", 0.001), 999, slots=4, gives_way=True) == 10
    assert size(0, 9999) == batching.MAX_TASKS
    assert batching.revised(Pace("", 0.001), [0.0015, 0.001, 0.05]) is None
    assert batching.revised(Pace("", 0.001), [0.001, 0.001, 9]) == batching.AIM_SECONDS
    assert batching.revised(Pace("", 0.11), [9]) == batching.AIM_SECONDS
    assert batching.revised(Pace("", 0.04), [0]) == 0.01
