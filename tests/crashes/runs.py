"""Starts and judges the runs of the scenarios, while any process may be down."""

from contextlib import suppress

from agenttrace import Unavailable
from agenttrace.text.keys import new_id
from tests.fleet import (
    LEDGER,
    PROBE,
    finish,
    lines,
    until,
)

EFFECT = {"id": "effect", "run": LEDGER, "effect": "external", "reconcile": PROBE, "lease": "1h"}
HELD = {"approval": True}


def through_outage(action):
    def attempt():
        with suppress(Unavailable):
            return [action()]

    return until(attempt)[0]


def start(fleet, workspace, *tasks, **more):
    plan = {"defaults": {"effect": "idempotent", "backoff": "50ms"}, "tasks": tasks, **more}
    name = new_id()
    return through_outage(lambda: fleet.client().start(plan, id=name, workspace=workspace))


def succeeds_with_one_effect(run, workspace):
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert len(lines(workspace / "ledger")) == 1
