"""Tools that use steps, waits and children, and outside agents."""

import agenttrace
from agenttrace.text.keys import new_id
from tests.crashes.runs import EFFECT, start, succeeds_with_one_effect, through_outage
from tests.fleet import (
    finish,
    lines,
    until,
)


def once(fleet, workspace, point):
    """A kill inside the journal may leave the outcome unknown, but never repeats the effect."""
    added = [{"id": "pay", "tool": "pay_once", "args": {"key": "k"}}]
    run = start(fleet, workspace, {"id": "a", "tool": "fan_out", "args": {"tasks": added}})
    if finish(run).state == "blocked":
        run.resolve("pay", key="k", done=(workspace / "ledger").exists())
    succeeds_with_one_effect(run, workspace)


def steps(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "tool": "refund", "args": {"agree": True}})
    assert through_outage(lambda: finish(run)).state == "blocked"
    through_outage(lambda: run.answer("a", "agree", True))
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert lines(workspace / "ledger").count("pay A-17") == 1


def signals(fleet, workspace, point):
    tasks = [{"id": "a", "tool": "listen"}, {"id": "b", "tool": "nap", "args": {"seconds": 0.1}}]
    run = start(fleet, workspace, *tasks)
    through_outage(lambda: run.signal("news", 1, id="only"))
    assert (through_outage(lambda: finish(run)).state, run.result("a")) == ("succeeded", [1])
    assert [event.kind for event in run.history()].count("signal") == 1


def children(fleet, workspace, point):
    args = {"numbers": [1], "each": {"cost": 1}}
    run = start(fleet, workspace, {"id": "a", "tool": "parent", "args": args}, budget={"cost": 1})
    assert through_outage(lambda: finish(run)).state == "blocked"
    through_outage(lambda: run.budget(cost=2))
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert (len(run.tasks()), run.status().usage.cost) == (3, 1)


def shared_loop(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "tool": "neighbour", "lease": 2})
    until(lambda: lines(workspace / "ledger") and not point.exists())
    (workspace / "go").touch()
    assert finish(run).state == "succeeded"
    assert len(lines(workspace / "ledger")) == 2


def outside_agent(fleet, workspace, point):
    tokens = fleet.client().tokens
    made = through_outage(lambda: tokens.create("agent"))
    client = agenttrace.Client(fleet.home.api_url.read_text(), made.token)
    own = {"id": new_id(), "when": {"exit_code": 99}, "repair": [EFFECT]}
    run = client.start(
        {"tasks": [{"id": "a", "agent": "x"}], "procedures": [own]}, workspace=workspace
    )
    client.claim(run.claim("one").claim).unclaim()
    assert client.claim(run.claim("two", wait=60).claim).submit().verified
    assert [event.kind for event in run.history()].count("handoff") == 1
    assert tokens.revoke(made.id).revoked
