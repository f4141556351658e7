"""Fills a database with finished runs, by the workers' own writes but without running anything."""

from itertools import batched
from pathlib import Path

from agenttrace import Client
from agenttrace.deploy.local.home import Home
from agenttrace.graph.machine.records import Lease, Report, Verdict
from agenttrace.graph.manager import Store
from agenttrace.states import Role
from agenttrace.system.settings import Settings
from agenttrace.text.keys import new_id
from agenttrace.views.runs import CheckView

SEEN = [CheckView(check="tool check", passed=True, saw="returned null")]


def store_finished(client: Client, folder: Path, plan: dict) -> str:
    """The plan's last task is a join. Returns the run's id."""
    unserved = plan | {"defaults": {"pool": "nobody"}}
    memory = Store(Settings.from_environment(Home(folder / "fleet").addresses)).memory("default")
    run = memory.graph.run(client.start(unserved, workspace=folder).id)
    *keys, join = (run.task_key(task["id"]) for task in plan["tasks"])
    for batch in (*batched(keys, 500), [join]):
        lease = Lease(id=new_id(), tenant="default", run=run.key, tasks=batch, actor="filler-12345")
        memory.leases.claim(Role.EXECUTOR, lease)
        reports = [Report(task=key, outcome="succeeded") for key in batch]
        memory.leases.finish(lease, reports)
        memory.leases.claim(Role.VERIFIER, lease)
        memory.leases.judge(lease, [Verdict(task=key, checks=SEEN) for key in batch])
    if memory.graph.run(run.id).state != "succeeded":
        raise SystemExit(f"the run {run.id} did not succeed")
    return run.id
