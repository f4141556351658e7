"""Repairs, and what is learned from them."""

from functools import partial

from agenttrace.text.keys import new_id
from tests.crashes.runs import EFFECT, start, succeeds_with_one_effect, through_outage
from tests.cypher import directly
from tests.fleet import (
    finish,
    lines,
    until,
    wait_for_file,
)


def repairs(fleet, workspace, point):
    """A repair by hand is learned, and with an added procedure heals the next run."""
    client, fault = fleet.client(), new_id().translate(str.maketrans("0123456789", "ghijklmnop"))
    task = {"id": "a", "run": f"test -e fixed || {{ echo error {fault}; exit 1; }}"}
    first = start(fleet, workspace, task)
    assert through_outage(lambda: finish(first)).state == "failed"
    first.repair("a", {"tasks": [{"id": "fix", "run": "touch fixed", "effect": "idempotent"}]})
    assert through_outage(lambda: finish(first)).state == "succeeded"
    (workspace / "fixed").unlink()
    steps = [EFFECT, {"id": "fix", "run": "touch fixed", "effect": "idempotent"}]
    client.procedures.add({"id": fault, "when": {"output": fault}, "repair": steps})
    client.procedures.approve(fault)
    succeeds_with_one_effect(start(fleet, workspace, task), workspace)
    assert client.procedures.show(fault).successes == 1


def recognition(fleet, workspace, point):
    """Two repairs become one, a person judges, an approval widens, and old failures are indexed."""
    client, fault = fleet.client(), new_id().translate(str.maketrans("0123456789", "ghijklmnop"))
    runs = []
    for name in ("one.txt", "two.txt"):
        script = f"test -e {name} || {{ echo error: {fault} lacks {name} here; exit 1; }}"
        runs.append(run := start(fleet, workspace, {"id": "a", "run": script}))
        assert through_outage(partial(finish, run)).state == "failed"
        run.repair("a", {"tasks": [{"id": "fix", "run": f"touch {name}", "effect": "idempotent"}]})
        assert through_outage(partial(finish, run)).state == "succeeded"
    listed = through_outage(lambda: list(client.procedures.list()))
    assert [p.state for p in listed if fault in str(p.definition["when"])] == ["proposed"]

    when = {"signature": runs[0].task("a").attempts[0].signature}
    [narrow] = client.procedures.add({"id": fault, "when": when, "repair": [EFFECT]})
    widen = partial(client.procedures.approve, fault, version=narrow.version, widen=True)
    assert through_outage(widen).definition["when"] == when | {"same_fault": True}

    directly(fleet.store.memory("default").graph).query(
        "MATCH (ledger:Format), (f:Failure)-[:SHOWS]->(fault) WHERE f.run = $run "
        "SET ledger.has_faults = null DELETE fault",
        {"run": runs[0].id},
    )
    alike = through_outage(lambda: client.same(f"{runs[0].id}/a", f"{runs[1].id}/a"))
    assert [past.run for past in alike if past.same] == [runs[1].id]


def revocation(fleet, workspace, point):
    steps = [{"id": "wait", "run": wait_for_file("go"), "effect": "none"}, EFFECT]
    procedure = {"id": new_id(), "when": {"exit_code": 1}, "repair": steps}
    run = start(
        fleet, workspace, {"id": "a", "run": "false", "effect": "none"}, procedures=[procedure]
    )
    until(lambda: len(through_outage(run.tasks)) == 3)
    fleet.client().procedures.revoke(procedure["id"])
    (workspace / "go").touch()
    assert through_outage(lambda: finish(run)).state == "blocked"
    assert lines(workspace / "ledger") == []
    again = partial(fleet.client().procedures.approve, procedure["id"], plan_only=True)
    assert through_outage(again).scope == "plan"
