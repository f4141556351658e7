"""The audit notices each kind of damage."""

from unittest import mock

import pytest

from agenttrace.graph.machine.recovery import Answer
from agenttrace.graph.store.history.audit import audit
from agenttrace.graph.store.steps.pen import Pen
from tests.store import Driver


@pytest.mark.parametrize(
    ("invariant", "damage"),
    [
        (1, "MATCH (t:Task {id: 'last'}) SET t.unmet = 0"),
        (1, "MATCH (e:Event {kind: 'verified'}) SET e.to = 'recovering'"),
        (2, "MATCH (t:Task {id: 'last'}) SET t.lease = 'x'"),
        (2, "MATCH (a:Attempt {number: 2}) SET a.fence = 1"),
        (3, "MATCH (v:Verification) SET v.passed = false"),
        (3, "MATCH (e:Event {kind: 'finished'}) SET e.to = 'verified'"),
        (4, "MATCH (e:Event {task: 'effect', kind: 'started', attempt: 2}) SET e.task = 'checked'"),
        (5, "MATCH (a:Attempt {number: 2}) SET a.permit = null"),
        (
            6,
            "MATCH (a:Attempt {outcome: 'interrupted'}) "
            "CREATE (a)-[:CAUSED]->(:Failure {category: 'exit'})",
        ),
        (6, "MATCH (t:Task {id: 'effect'}) SET t.failures = 2"),
        (7, "MATCH (:Attempt)-[e:BASED_ON]->(:Verification) DELETE e"),
        (7, "MATCH (d:Decision {kind: 'retry'}) DELETE d"),
        (8, "MATCH (e:Event {kind: 'unblocked'}) DELETE e"),
        (8, "MATCH (t:Task {id: 'last'}) SET t.state = 'cancelled'"),
        (8, "MATCH (r:Run) SET r.state = 'succeeded'"),
        (9, "MATCH (a:Task {id: 'checked'}), (b:Task {id: 'last'}) CREATE (a)-[:DEPENDS_ON]->(b)"),
        (10, "MATCH (a:Attempt {number: 2}) SET a.log = 'sha256:0000'"),
        (11, "MATCH (t:Task {id: 'idle'}) SET t.queue = null"),
        (12, "MATCH (r:Resource), (t:Task {id: 'idle'}) CREATE (r)-[:HELD_BY]->(t)"),
    ],
)
def test_damage_is_noticed(unaudited_memory, invariant, damage):
    run = Driver(
        unaudited_memory,
        {"id": "checked", "verify": "x"},
        {"id": "effect", "needs": "checked", "effect": "external", "reconcile": "x", "uses": "gpu"},
        {"id": "last", "needs": "effect"},
        {"id": "idle"},
        resources={"gpu": 1},
    )
    run.execute("checked")
    run.verify("checked")
    run.leases.interrupt(run.claim("effect")[0], "gone", charged=True)
    run.recover("effect", answer=Answer.ABSENT)
    run.claim("effect")
    assert audit(unaudited_memory).violations == []
    run.cypher(damage)
    assert invariant in {found.invariant for found in audit(unaudited_memory).violations}


@pytest.mark.parametrize(
    ("invariant", "damage"),
    [
        (10, "MATCH (s:Step {kind: 'step_done'}) SET s.result = 'sha256:0000'"),
        (13, "MATCH (s:Step {kind: 'step_begun'}) SET s.kind = 'step_waiting'"),
        (13, "MATCH (s:Step {kind: 'step_done'}) SET s.kind = 'step_begun'"),
        (13, "MATCH (s:Step {kind: 'step_done'}) SET s.page = 'elsewhere'"),
        (13, "MATCH (t:Task) SET t.open_steps = ['pay']"),
        (14, "MATCH (t:Task) SET t.alarm = null"),
        (14, "MATCH (t:Task) SET t.waits = null"),
        (14, "MATCH (t:Task) SET t.calls = ['c'], t.calls_left = [1]"),
        (14, "MATCH (r:Run) SET r.expecting = 2"),
        (15, "MATCH (r:Run) SET r.cost = 1"),
        (15, "MATCH (t:Task) SET t.input_tokens = 1"),
    ],
)
def test_damage_to_steps_and_waits_is_noticed(unaudited_memory, invariant, damage):
    run = Driver(unaudited_memory, {"id": "a"})
    lease, [claim] = run.claim("a")
    run.record(pen := Pen(run.memory.graph, lease, claim), "pay", "begun", effect="external")
    run.record(pen, "pay", "done", usage=[5, 6, 7])
    run.suspend(lease, claim, "sleep", seconds=3600)
    assert audit(unaudited_memory).violations == []
    run.cypher(damage)
    assert invariant in {found.invariant for found in audit(unaudited_memory).violations}


def test_a_task_that_is_added_while_the_audit_reads_is_no_violation(memory):
    run, read = Driver(memory, {"id": "a"}), memory.graph.read

    def then_add(query, **params):
        rows = read(query, **params)
        if query == "audit_tasks":
            run.extend({"id": "late", "run": "true", "needs": "a"})
        return rows

    with mock.patch.object(memory.graph, "read", then_add):
        report = audit(memory)
    assert (report.tasks, report.violations) == (1, [])
    assert run.states() == {"a": "ready", "late": "waiting"}
