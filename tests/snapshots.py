"""Snapshots made by hand, for testing the rules without a database."""

from agenttrace import Task
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import AttemptRecord, RunContext, Snapshot, TaskRecord

NOW = 1_000_000
RUN = RunContext(
    key="r",
    uid="u",
    id="run",
    state="running",
    workspace="/",
    params="{}",
    trusted=True,
    secrets=[],
)
LEASE = Lease(id="mine", tenant="default", run="r", tasks=list("abc"), actor="test")


def record(name="a", state="ready", effect="idempotent", written=None, attempt=None, **stored):
    """One that is under way is held by LEASE, and has had one attempt."""
    is_held = state in ("running", "verifying", "recovering")
    spec = Task(id=name, run="x", effect=effect, **written or {})
    usual = {"checked": True, "unmet": 0, "attempts": int(is_held), "fence": int(is_held)}
    usual |= {"lease": LEASE.id, "alarm": NOW + 9} if is_held else {"queue": f"lane:{state}"}
    stored = usual | stored
    stored |= {"key": name, "id": name, "node": ord(name), "lane": "lane", "lease_ms": 9}
    stored |= {"spec": spec.model_dump_json(exclude_unset=True), "effect": effect, "state": state}
    latest = AttemptRecord.read({"number": stored["attempts"], **(attempt or {})})
    given = {name: stored[name] for name in stored.keys() & {"node", "read_at", "prerequisites"}}
    return TaskRecord.read(stored, run=RUN, attempt=latest, **{"read_at": NOW} | given)


def change_of(*tasks, **run):
    return Change(Snapshot(RUN.model_copy(update=run), NOW, {t.key: t for t in tasks}), "test")


def moves(change):
    """As the commit would take them."""
    change.close()
    return [(event.task, event.kind, event.to) for event in change.events]
