"""The rules, as functions. Recovery's table is in test_rulings.py."""

from functools import partial

import pytest

from agenttrace import Conflict
from agenttrace.graph.machine import commands, decisions, leases, marking, repairs, runs
from agenttrace.graph.machine.records import Failure, Marking, Report, Ruling, Verdict
from agenttrace.graph.machine.table import MOVES, IllegalMove, run_state
from agenttrace.states import TaskState
from tests.snapshots import LEASE, NOW, change_of, moves, record

BROKE = Failure(category="exit", message="it broke")


@pytest.mark.parametrize(
    ("task", "run", "starts"),
    [
        ({}, {}, True),
        ({"state": "held"}, {}, False),
        ({"alarm": NOW + 1}, {}, False),
        ({"unmet": 1}, {}, False),
        ({"agent": True}, {}, False),
        ({}, {"state": "paused"}, False),
        ({}, {"cancel": True}, False),
        ({}, {"marking": 1}, False),
        ({"effect": "external"}, {}, True),
        ({"effect": "external", "attempts": 2}, {}, False),
        ({"effect": "external", "attempts": 2, "permit": 1}, {}, False),
        ({"effect": "external", "attempts": 2, "permit": 2}, {}, True),
    ],
)
def test_what_may_start(task, run, starts):
    change = change_of(record(**task), **run)
    leases.start(change, LEASE, "a")
    assert list(change.tasks) == ["a"] * starts
    assert moves(change) == [("a", "started", "running")] * starts


def test_a_start_raises_the_fence_and_uses_up_the_permit():
    change = change_of(record(effect="external", attempts=1, permit=1, fence=4))
    leases.start(change, LEASE, "a")
    task = change.tasks["a"]
    assert (task.fence, task.lease, task.alarm, task.needs_permit) == (5, "mine", NOW + 9, True)
    assert change.snapshot.tasks["a"].fence == 4, "what was read stays as it was"


@pytest.mark.parametrize(
    ("task", "run", "outcome", "to"),
    [
        ({}, {}, "succeeded", "verifying"),
        ({"checked": False}, {}, "succeeded", "verified"),
        ({"checked": False, "agent": True}, {}, "succeeded", "verifying"),
        ({"checked": False}, {"marking": 1}, "succeeded", "verifying"),
        ({"checked": False}, {"cancel": True}, "succeeded", "verified"),
        ({}, {"cancel": True}, "succeeded", "cancelled"),
        ({"open_effects": ["pay"]}, {}, "succeeded", "recovering"),
        ({"review": "suspect", "unmet": 1}, {}, "succeeded", "waiting"),
        ({}, {}, "failed", "recovering"),
        ({"lease": "another"}, {}, "succeeded", None),
    ],
)
def test_where_a_report_leads(task, run, outcome, to):
    change = change_of(record(state="running", **task), **run)
    leases.finish(change, LEASE, [Report(task="a", outcome=outcome)])
    assert moves(change) == ([("a", "finished", to)] if to else [])


@pytest.mark.parametrize(
    ("task", "run", "failure", "made"),
    [
        ({}, {}, None, [("a", "verified", "verified")]),
        ({}, {}, BROKE, [("a", "rejected", "recovering")]),
        ({"overtaken": True}, {}, None, []),
        ({}, {"marking": 1}, None, []),
        ({"lease": "another"}, {}, None, []),
    ],
)
def test_where_a_verdict_leads(task, run, failure, made):
    change = change_of(record(state="verifying", **task), **run)
    leases.judge(change, LEASE, [Verdict(task="a", failure=failure)])
    assert moves(change) == made
    assert ("dependents" in change.rows) == (made[-1:] == [("a", "verified", "verified")])


def test_a_lost_lease_repeats_only_its_phase_and_is_charged_only_to_a_task_alone():
    lose = partial(leases.interrupt, lease=LEASE, reason="gone", lapsed_only=False, log=None)
    lose(alone := change_of(record(state="running")), charged=True)
    assert (moves(alone), alone.tasks["a"].interruptions) == (
        [("a", "interrupted", "recovering")],
        1,
    )
    lose(batch := change_of(record(state="running"), record("b", "verifying")), charged=True)
    assert moves(batch)[1] == ("b", "lease_lost", "verifying")
    assert [(t.interruptions, t.lapses, t.alone) for t in batch.tasks.values()] == [(0, 0, 1)] * 2


def test_only_a_backoff_that_has_run_out_makes_its_task_due():
    due, later = (record(name, alarm=NOW + n, queue=None) for n, name in enumerate("ab"))
    leases.wake(change := change_of(due, later, record("c", "running", alarm=NOW)))
    assert (moves(change), {t.id: t.queue for t in change.tasks.values()}) == (
        [],
        {"a": "lane:ready"},
    )


@pytest.mark.parametrize(
    ("task", "command", "to"),
    [
        ({"state": "held", "asks": "start"}, commands.approve, "ready"),
        ({"state": "held", "asks": "start"}, commands.reject, "failed"),
        ({"state": "failed", "attempts": 1}, commands.retry, "ready"),
        ({"state": "failed", "asks": "start"}, commands.retry, "held"),
        ({"state": "failed", "attempts": 1, "unmet": 1}, commands.retry, "waiting"),
        ({"state": "uncertain", "attempts": 1}, partial(commands.resolve, done=True), "verifying"),
        ({"state": "uncertain", "attempts": 1}, partial(commands.resolve, done=False), "ready"),
        ({"state": "failed", "attempts": 1, "effect": "external"}, commands.retry, None),
        ({"state": "verified"}, commands.approve, None),
    ],
)
def test_where_an_order_leads(task, command, to):
    change = change_of(seen := record(**task))
    if to is None:
        with pytest.raises(Conflict):
            command(seen)
    else:
        decisions.order(change, [(seen, command(seen))], "request")
        assert [move[2] for move in moves(change)] == [to]
        assert len(change.rows["decision"]) == 1


def test_an_order_is_dropped_if_its_task_has_moved_since():
    seen = record(state="held", seq=3)
    change = change_of(record(state="held", seq=8))
    assert decisions.order(change, [(seen, commands.approve(seen))], "request") == []
    assert not change


def test_a_marking_reviews_what_has_evidence_and_only_blocks_the_rest():
    tasks = [record(name, "verified", attempts=1) for name in "ab"] + [record("c")]
    order = Marking(id="m", run="run", roots={"a": "edited"}, actor="test")
    needs = {"a": [], "b": ["a"], "c": ["b"]}
    marking.mark(change := change_of(*tasks), order, "abc", needs, set("abc"))
    assert moves(change) == [
        ("a", "stale", "verifying"),
        ("b", "stale", "waiting"),
        ("c", "blocked", "waiting"),
    ]
    assert [change.tasks[name].next for name in "bc"] == ["verifying", "ready"]


def test_a_task_whose_unused_approval_is_put_in_doubt_asks_again():
    approved = {"attempts": 1, "earlier_attempts": 1, "permit": 1, "permit_from": "approval"}
    order = Marking(id="m", run="run", roots={"a": "x"}, review="invalidated", actor="test")
    change = change_of(record(effect="external", **approved))
    marking.mark(change, order, "a", {"a": []}, {"a"})
    assert moves(change) == [("a", "blocked", "held")]


def test_a_cancel_leaves_a_leased_task_to_its_holder():
    tasks = record(), record("b", "running"), record("c", "failed")
    runs.cancel_tasks(change := change_of(*tasks, cancel=True))
    assert moves(change) == [("a", "cancelled", "cancelled")]


def test_the_tasks_of_a_revoked_procedure_ask_before_they_start():
    repairs.revoke(change := change_of(record(), record("b", "waiting", unmet=1)), "revoked")
    assert (moves(change), change.tasks["b"].next) == ([("a", "revoked", "held")], "held")


@pytest.mark.parametrize(
    ("counts", "flags", "state"),
    [
        ({"verified": 2}, {}, "succeeded"),
        ({"verified": 1, "failed": 1}, {"excused": 1}, "succeeded"),
        ({"waiting": 1, "failed": 1}, {}, "failed"),
        ({"held": 1, "failed": 1}, {}, "blocked"),
        ({"held": 1, "ready": 1}, {}, "running"),
        ({"ready": 1}, {"paused": True}, "paused"),
        ({"verified": 1}, {"paused": True}, "succeeded"),
        ({"running": 1}, {"cancelled": True}, "running"),
        ({"cancelled": 1, "failed": 1}, {"cancelled": True}, "cancelled"),
    ],
)
def test_the_state_of_a_run(counts, flags, state):
    flags = {"excused": 0, "paused": False, "cancelled": False} | flags
    assert run_state({TaskState(name): n for name, n in counts.items()}, **flags) == state


def test_only_a_parents_call_or_an_undo_leaves_cancelled_and_only_staleness_leaves_verified():
    leaving = {(was, kind) for kind, was, _ in MOVES if was in ("verified", "cancelled")}
    assert leaving == {
        ("verified", "stale"),
        *(("cancelled", k) for k in ("revived", "probe", "doubt")),
    }
    assert {kind for kind, _, to in MOVES if to == "running"} == {"started"}


def test_a_move_that_the_table_lacks_is_refused():
    change = change_of(task := record(state="held"))
    decisions.decide(change, task, Ruling(task="a", kind="approve", to="verified", reason=""), "x")
    with pytest.raises(IllegalMove, match="approve cannot move held to verified"):
        change.close()
