"""Makes the present format's backup, and notes what it holds: `python -m tests.formats.making`.

Run it once for each new format. The files of a released format never change.
"""

import json
import tempfile
from pathlib import Path

from pydantic_core import to_jsonable_python

from agenttrace.graph.database.formats import FORMAT_VERSION
from tests.fleet import LEDGER, STEP_TOOLS, Fleet, finish, states, until, wait_for_file

WAIT = f'cd "$FOLDER"; {wait_for_file("go")}'
EFFECT = f'cd "$FOLDER"; [ -e go ] || kill -9 $$; {LEDGER}'
MENDED = {
    "id": "mended",
    "run": "test -e fixed || { seq 600; echo 'error: no widget 小部件'; exit 1; }",
    "verify": [{"file": "fixed"}, "seq 500"],
}
PLANS = {
    "succeeded": [
        MENDED,
        {"id": "built", "run": "seq 700 > out", "outputs": "out", "protect": "none"},
        {"id": "value", "needs": "built", "run": 'echo "[$(seq -s , 400)]" > "$AGENTTRACE_RESULT"'},
        {"id": "extra", "run": "false", "optional": True, "title": "可选"},
    ],
    "undone": [
        {"id": "done", "run": "true", "undo": "true"},
        {"id": "trip", "needs": "done", "tool": "travel", "args": {"bookings": [["train"]]}},
    ],
    "earlier": [
        {"id": "choice", "tool": "give", "args": {"value": "a"}},
        {"id": "skipped", "needs": "choice", "if": {"result": {"const": "b"}}, "run": "true"},
        {"id": "asked", "needs_any": ["choice", "skipped"], "ask": "Go on?"},
    ],
    "failed": [
        {"id": "broken", "run": 'test -e "$FOLDER/go"', "retries": 1, "backoff": 0},
        {"id": "after", "needs": "broken", "run": "true"},
    ],
    "cancelled": [{"id": "never", "run": "true", "approval": True}],
    "blocked": [
        {"id": "lost", "run": EFFECT, "effect": "external"},
        {"id": "asking", "run": "true", "approval": True},
        {"id": "listening", "tool": "stored_agent"},
    ],
    "paused": [{"id": "next", "run": "true", "approval": True, "priority": 3}],
    "running": [
        {"id": "working", "run": f"echo begun; {WAIT}", "uses": "staging"},
        {"id": "queued", "run": "true", "uses": "staging"},
        {"id": "judged", "run": "true", "verify": WAIT},
        {"id": "paying", "run": "false", "effect": "external", "reconcile": f"{WAIT}; echo done"},
        {"id": "agent", "agent": "Pay the invoices"},
    ],
}


def answers(client, seqs):
    def about(run, seq):
        tasks = run.tasks()
        return {
            "status": run.status(),
            "tasks": tasks,
            "history": list(run.history())[:seq],
            "replayed": {task.id: task.state for task in run.tasks(at=seq)},
            "decisions": {task.id: run.why(task.id).decisions for task in tasks},
            "logs": {task.id: len(b"".join(run.logs(task.id))) for task in tasks},
            "results": {t.id: str(run.result(t.id))[-20:] for t in tasks if t.state == "verified"},
            "artifacts": {
                file.path: len(run.artifact(task.id, file.path))
                for task in tasks
                for attempt in task.attempts
                for file in attempt.artifacts
            },
        }

    return to_jsonable_python(
        {
            "runs": {name: about(client.run(name), seq) for name, seq in seqs.items()},
            "procedures": list(client.procedures.list()),
            "tokens": list(client.tokens.list()),
            "recalled": sorted(found.id for found in client.recall("小部件 invoices")),
        }
    )


def is_within(then, now):
    """Later releases may add fields."""
    if isinstance(then, dict):
        return all(name in now and is_within(value, now[name]) for name, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(is_within, then, now))
    return then == now


def fill(fleet):
    client, runs = fleet.up().client(), {}
    for name, tasks in PLANS.items():
        plan = {"defaults": {"effect": "idempotent"}, "resources": {"staging": 1}, "tasks": tasks}
        plan |= {"on_failure": "undo"} if name == "undone" else {}
        # Those that go on after a restore need a workspace that every machine has.
        runs[name] = client.start(
            plan, id=name, workspace=fleet.folder if name in ("succeeded", "undone") else "/"
        )
        if name != "running":
            finish(runs[name])
    later = {"params": {"count": {"type": "integer"}}, "tasks": PLANS["earlier"]}
    runs["later"] = client.start(later, id="later", from_run="earlier", params={"count": 2})
    finish(runs["later"])
    client.schedules.add(later, id="yearly", cron="@yearly", params={"count": 1}, workspace="/")
    carried = [{"id": "made", "run": "seq 9000 > out", "outputs": "out", "effect": "idempotent"}]
    plan = {"files": "carried", "tasks": carried}
    finish(run := client.start(plan, id="archived", workspace=fleet.folder))
    client.archive("archived")
    runs["archived"] = run
    runs["succeeded"].repair("mended", {"tasks": [{"id": "fix", "run": "touch fixed"}]})
    finish(runs["succeeded"])
    runs["succeeded"].invalidate("built")
    finish(runs["succeeded"])
    client.procedures.approve(next(client.procedures.list()).id)
    client.same("succeeded/extra", "failed/broken")
    runs["blocked"].signal("news", "kept")
    runs["blocked"].budget(cost=9)
    runs["cancelled"].cancel()
    runs["paused"].pause()
    runs["paused"].approve("next")
    claim = client.claim(runs["running"].claim("clerk").claim)
    claim.note("The invoices are in euros", fact=True)
    claim.save({"step": 2})
    claim.once_begin("closed")
    claim.once_end("closed", "receipt")
    claim.once_begin("open")
    client.tokens.create("viewer", tenant="confined", name="auditor")
    client.tenant("confined", sandbox="offline")
    under_way = ["running", "ready", "verifying", "recovering", "running"]
    until(lambda: list(states(runs["running"]).values()) == under_way)
    until(lambda: b"".join(runs["running"].logs("working")))
    return {name: run.status().seq for name, run in runs.items()}


def main():
    stem = Path(__file__).with_name(str(FORMAT_VERSION))
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(Path(folder), FOLDER=folder, AGENTTRACE_TOOLS=STEP_TOOLS)
        try:
            seqs = fill(fleet)
            fleet.cli("backup", stem.with_suffix(".zip"))
            stem.with_suffix(".json").write_text(json.dumps(answers(fleet.client(), seqs)) + "\n")
        finally:
            fleet.close()


if __name__ == "__main__":
    main()
