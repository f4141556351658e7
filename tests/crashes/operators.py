"""What an operator orders."""

from contextlib import suppress

import agenttrace
from agenttrace.text.keys import new_id
from tests.crashes.runs import EFFECT, HELD, start, succeeds_with_one_effect, through_outage
from tests.cypher import directly
from tests.fleet import (
    LEDGER,
    PROBE,
    finish,
    lines,
    states,
    until,
)


def orders(fleet, workspace, point):
    run = start(fleet, workspace, EFFECT | {"approval": True})
    assert through_outage(run.pause).state == "paused"
    run.approve("effect")
    through_outage(run.resume)
    succeeds_with_one_effect(run, workspace)


def cancel(fleet, workspace, point):
    run = start(fleet, workspace, EFFECT | {"approval": True})
    through_outage(run.cancel)
    assert finish(run).state == "cancelled"
    assert states(run) == {"effect": "cancelled"}


def abandoned_plan(fleet, workspace, point):
    name = start(fleet, workspace, EFFECT | {"approval": True}).id
    graph = directly(fleet.store.memory("default").graph)
    graph.query(f"MATCH (r:Run {{id: '{name}'}}) SET r.state = 'loading', r.updated = 0")
    until(lambda: not graph.query(f"MATCH (r:Run {{id: '{name}'}}) RETURN r").result_set)
    orphans = "MATCH (t:Task) WHERE indegree(t, 'HAS_TASK') = 0 RETURN t"
    assert graph.query(orphans).result_set == []


def pruning(fleet, workspace, point):
    tenant = new_id()
    token = fleet.client().tokens.create("operator", tenant=tenant).token
    client = agenttrace.Client(fleet.home.api_url.read_text(), token)
    finish(client.start({"tasks": [{"id": "a", "run": "seq 1000; false"}]}, workspace=workspace))
    through_outage(lambda: fleet.client().tenant(tenant, sandbox="required"))
    through_outage(lambda: client.prune(0))
    memory = fleet.store.memory(tenant)
    assert directly(memory.graph).query("MATCH (n) RETURN n.sandbox").result_set == [["required"]]
    assert list(memory.blobs.references()) == []


def staleness(fleet, workspace, point):
    (workspace / "in").write_text("1")
    run = start(
        fleet,
        workspace,
        {"id": "a", "run": "wc -c in > out; cp in copy", "inputs": "in", "outputs": "out"},
        EFFECT | {"needs": "a", "uses": "lock"},
        {"id": "noting", "tool": "remember", "args": {"fact": "x"}},
        resources={"lock": 1},
    )
    succeeds_with_one_effect(run, workspace)
    (workspace / "in").write_text("2")
    run.refresh()
    until(lambda: lines(workspace / "copy") == ["2"])
    succeeds_with_one_effect(run, workspace)


def invalidation(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "run": "echo >> ran"}, EFFECT)
    finish(run)
    run.invalidate("a")
    until(lambda: len(lines(workspace / "ran")) == 2)
    succeeds_with_one_effect(run, workspace)
    assert len(lines(workspace / "ran")) == 2


def upkeep(fleet, workspace, point):
    client = fleet.client()
    assert through_outage(lambda: client.tenant(new_id(), secrets=[])).secrets == []
    run = start(fleet, workspace / "old", EFFECT | HELD | {"run": f"true\n{LEDGER}"})
    assert len(through_outage(lambda: run.resume(workspace=workspace)).warnings) == 1
    run.approve("effect")
    succeeds_with_one_effect(run, workspace)


def undoing(fleet, workspace, point):
    undo = {"run": f"test -e mended && {LEDGER}", "effect": "external", "reconcile": PROBE}
    first = {"id": "first", "run": "true", "undo": "true"}
    asking = {"id": "a", "needs": "effect", "ask": "Go on?"}
    tasks = first, EFFECT | {"needs": "first", "undo": undo}, asking
    run = start(fleet, workspace, *tasks)

    def then(act, state):
        through_outage(act)
        assert through_outage(lambda: finish(run)).state == state

    for act, state in ((run.status, "blocked"), (run.undo, "blocked"), (run.cancel, "cancelled")):
        then(act, state)
    then(run.undo, "blocked")
    (workspace / "mended").touch()
    then(lambda: run.retry("effect.undo"), "cancelled")
    assert lines(workspace / "ledger") == ["effect", "effect.undo"]


def taking_over(fleet, workspace, point):
    old, name = start(fleet, workspace, EFFECT, {"id": "a", "run": "false"}), new_id()
    through_outage(lambda: finish(old))
    plan = {"tasks": [EFFECT, {"id": "a", "tool": "give_address"}]}
    run = through_outage(lambda: fleet.client().start(plan, id=name, from_run=old.id))
    succeeds_with_one_effect(run, workspace)


def schedule(fleet, workspace, point):
    schedules, name = fleet.client().schedules, new_id()
    plan = {"tasks": [{"id": "a", "run": "echo $AGENTTRACE_RUN >> ledger"}]}
    through_outage(lambda: schedules.add(plan, id=name, every=1, workspace=workspace))
    until(lambda: through_outage(lambda: schedules.show(name)).runs)
    with suppress(agenttrace.NotFound):  # the reply to the first request was lost
        through_outage(lambda: schedules.remove(name))
    ran = until(lambda: lines(workspace / "ledger"))
    assert len(ran) == len(set(ran))
