"""The writes of carried runs."""

from contextlib import suppress

from agenttrace import Unavailable
from agenttrace.text.keys import new_id
from tests.fleet import PATIENCE_SECONDS, lines, until


def carried_files(fleet, workspace, point):
    effect = {"id": "effect", "run": f"echo once >> {workspace}/ledger; touch receipt"}
    effect["reconcile"] = "test -e receipt && echo done || echo absent"
    copy = {"id": "copy", "run": "cp in out", "inputs": "in", "outputs": "out", "effect": "none"}
    plan = {"files": "carried", "defaults": {"lease": "1h"}, "tasks": [effect, copy]}
    name = new_id()

    def submitted():
        with suppress(Unavailable):
            return fleet.client().start(plan, id=name, workspace=workspace).wait(PATIENCE_SECONDS)

    def refreshed():
        with suppress(Unavailable):
            return fleet.client().run(name).refresh(workspace=workspace, timeout=PATIENCE_SECONDS)

    for text, order in (("first", submitted), ("edited", refreshed)):
        (workspace / "in").write_text(text)
        assert until(order).state == "succeeded"
        assert fleet.client().run(name).artifact("copy", "out") == text.encode()
    assert lines(workspace / "ledger") == ["once"]
