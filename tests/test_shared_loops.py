"""Async tools that share a process, and what happens when one of them misbehaves."""

import psutil
import pytest

from agenttrace.workers.loops import health
from agenttrace.workers.loops.protocol import Pulse
from tests import loop_tools
from tests.fleet import STEP_TOOLS, finish, is_running, kill, lines, outcomes, until

NAMES = [f"n{number}" for number in range(3)]


@pytest.fixture(scope="module")
def one_slot(tmp_path_factory):
    from tests.fleet import Fleet

    fleet = Fleet(tmp_path_factory.mktemp("loop"), AGENTTRACE_TOOLS=STEP_TOOLS)
    yield fleet.up(executors=1, verifiers=1)
    fleet.close()


def neighbours(fleet, folder, *more, names=NAMES):
    run = fleet.start(folder, *({"id": name, "tool": "neighbour"} for name in names), *more)
    until(lambda: [event.kind for event in run.history()].count("step_done") == len(names))
    return run


def effects(folder):
    found = (line.split()[:2] for line in lines(folder / "ledger"))
    return sorted(" ".join(words) for words in found if words[0] in ("before", "after"))


def each_once(names=NAMES):
    return sorted(f"{step} {name}" for step in ("before", "after") for name in names)


def interruptions(fleet, run):
    graph = fleet.store.memory("default").graph
    return sum(t.interruptions + t.failures for t in graph.tasks(graph.run(run.id), NAMES))


def test_one_slot_runs_many_at_once_each_with_its_own_log(one_slot, tmp_path):
    names = [f"n{number}" for number in range(100)]
    run = neighbours(one_slot, tmp_path, {"id": "command", "run": "true"}, names=names)
    until(lambda: run.task("command").state == "verified")
    assert until(lambda: b"".join(run.logs("n7"))) == b"I am n7\n"
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert len({run.result(name) for name in names}) == 1
    assert b"".join(run.logs("n8")) == b"I am n8\n"
    assert effects(tmp_path) == each_once(names)


def test_tenants_and_workspaces_share_no_process(one_slot, tmp_path):
    from agenttrace import Client

    token = one_slot.client().tokens.create("operator", tenant="other").token
    other = Client(one_slot.home.api_url.read_text(), token)
    folders = [tmp_path / "a", tmp_path / "b", one_slot.home.path / "workspaces/other/c"]
    clients = [one_slot.client(), one_slot.client(), other]
    runs = []
    for client, folder in zip(clients, folders, strict=True):
        folder.mkdir(parents=True)
        runs.append(client.start(loop_tools.neighbour, workspace=folder))
    until(lambda: all(lines(folder / "ledger") for folder in folders))
    for run, folder in zip(runs, folders, strict=True):
        (folder / "go").touch()
        finish(run)
    assert len({run.result() for run in runs}) == 3


def test_a_tool_can_ask_for_a_process_of_its_own(one_slot, tmp_path):
    run = one_slot.client().start(loop_tools.hermit, workspace=tmp_path)
    assert (finish(run).state, run.result()) == ("succeeded", "main")


@pytest.mark.parametrize(
    ("how", "ending"), [("blocks", "verified"), ("ignores", "failed"), ("crashes", "failed")]
)
def test_the_neighbours_of_a_nuisance_finish_uncharged(one_slot, tmp_path, how, ending):
    nuisance = {"id": "bad", "tool": "nuisance", "args": {"how": how}}
    run = neighbours(one_slot, tmp_path, nuisance | ({"timeout": 3} if how == "ignores" else {}))
    until(lambda: run.task("bad").state == "running")
    (tmp_path / "trouble").touch()
    until(lambda: outcomes(run, "n0")[0] == "interrupted")
    (tmp_path / "go").touch()
    finish(run)
    assert [task.state for task in run.tasks()] == ["verified"] * 3 + [ending]
    assert (effects(tmp_path), interruptions(one_slot, run)) == (each_once(), 0)
    if how != "crashes":
        assert "Task bad held up a process that it shared" in run.status().warnings[0]


def test_a_timeout_stops_one_call_with_its_processes_and_spares_the_rest(one_slot, tmp_path):
    (tmp_path / "trouble").touch()
    run = one_slot.start(
        tmp_path,
        *({"id": name, "tool": "neighbour"} for name in NAMES),
        {"id": "bad", "tool": "nuisance", "args": {"how": "spawns"}, "timeout": 1},
    )
    until(lambda: run.task("bad").state == "failed")
    [spawned] = [line.split()[1] for line in lines(tmp_path / "ledger") if "spawned" in line]
    assert (outcomes(run, "bad"), is_running(spawned)) == (["timed_out"], False)
    (tmp_path / "go").touch()
    finish(run)
    assert [outcomes(run, name) for name in NAMES] == [["succeeded"]] * 3


def test_a_cancel_stops_its_own_runs_calls_alone(one_slot, tmp_path):
    kept = neighbours(one_slot, tmp_path)
    cancelled = one_slot.start(tmp_path, {"id": "x", "tool": "neighbour"})
    until(lambda: len(lines(tmp_path / "ledger")) == 4)
    cancelled.cancel()
    assert (finish(cancelled).state, outcomes(cancelled, "x")) == ("cancelled", ["cancelled"])
    (tmp_path / "go").touch()
    finish(kept)
    assert [outcomes(kept, name) for name in NAMES] == [["succeeded"]] * 3


@pytest.mark.parametrize("victim", ["host", "guard", "keeper", "slot"])
def test_whichever_process_is_killed_the_calls_stop_and_go_on_elsewhere(one_slot, tmp_path, victim):
    run = neighbours(one_slot, tmp_path)
    host = psutil.Process(int(lines(tmp_path / "ledger")[0].split()[2]))
    kill([host, *host.parents()][["host", "guard", "keeper", "slot"].index(victim)])
    until(lambda: all(len(outcomes(run, name)) == 2 for name in NAMES))
    assert not is_running(host.pid)
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert effects(tmp_path) == each_once()


def test_a_frozen_keepers_calls_are_ended_before_their_leases(one_slot, tmp_path):
    run = one_slot.start(tmp_path, {"id": "n0", "tool": "neighbour", "lease": 2})
    until(lambda: [step for step in run.steps("n0") if step.state == "done"])
    host = psutil.Process(int(lines(tmp_path / "ledger")[0].split()[2]))
    (keeper := host.parents()[1]).suspend()
    try:
        until(lambda: outcomes(run, "n0")[0])
        assert not is_running(host.pid)
        (tmp_path / "go").touch()
        assert finish(run).state == "succeeded"
    finally:
        keeper.resume()


def test_a_worker_that_drains_waits_for_its_shared_calls(new_fleet, tmp_path):
    fleet = new_fleet(AGENTTRACE_TOOLS=STEP_TOOLS).up(executors=1, verifiers=1)
    run = neighbours(fleet, tmp_path)
    fleet.up(executors=0)
    until(lambda: not [pool for pool in fleet.client().fleet().pools if pool.role == "executor"])
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert [outcomes(run, name) for name in NAMES] == [["succeeded"]] * 3


def test_a_blocked_loop_is_not_ended_while_that_would_leave_an_effect_in_doubt():
    state = health.Health()
    assert state.take(Pulse(3, 7), "task a", has_neighbours=True) == 3
    assert (state.takes_more, state.must_end(False), state.may_blame(8)) == (False, False, False)
    state.take(Pulse(60, 7), "task a", has_neighbours=False)
    assert not state.must_end(False)
    state.take(Pulse(61, 7), "task a", has_neighbours=True)
    assert (state.must_end(False), state.must_end(True), state.culprits) == (True, False, {7})
    state.pass_time(health.SPARE_EFFECTS_SECONDS, calls=2)
    assert state.must_end(True)
