"""The quick writes, for the ordinary first attempt of an ordinary task.

Each says which tasks it took. `Leases` gives the rest to the general write.
"""

import json
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from agenttrace.graph.database import Row
from agenttrace.graph.memory.tenant import EVENTS_A_NODE, TenantGraph
from agenttrace.graph.plan.models import Task
from agenttrace.graph.records import Claim, Lease, Report, RunContext, Verdict
from agenttrace.graph.states import Outcome, Role, TaskState

_CLAIMS = {Role.EXECUTOR: "quick_claim", Role.VERIFIER: "quick_claim_review"}
_TASK_FIELDS = ("key", "id", "spec", "fence", "generation", "lease_ms", "checked", "prerequisites")
_OWN_FIELDS = ("id", "title", "needs", "args")


def claim(graph: TenantGraph, role: Role, lease: Lease) -> list[Claim]:
    if role not in _CLAIMS:
        return []
    claims = []
    for row in _write(graph, _CLAIMS[role], lease, tasks=list(dict.fromkeys(lease.tasks))):
        for run in graph.readable([row["run"]], RunContext.model_validate, lease.run):
            claims += graph.readable(row["tasks"], partial(_claim, role, run), lease.run)
    return claims


def _claim(role: Role, run: RunContext, task: Any) -> Claim:
    attempt: Row = {"number": 1}
    if role is Role.VERIFIER:
        attempt |= {"outcome": Outcome.SUCCEEDED, "result": task[-2], "inputs": task[-1]}
    fields: Row = dict(zip(_TASK_FIELDS, task, strict=False), run=run, attempt=attempt)
    fields["spec"] = _spec(fields["spec"])
    return Claim.model_validate(fields)


def _spec(stored: str) -> Task:
    """What tasks have alike is checked once. The rest was checked when it was stored."""
    alike = json.loads(stored)
    own = {name: alike.pop(name) for name in _OWN_FIELDS if name in alike}
    return _template(json.dumps(alike)).model_copy(update=own)


@lru_cache(100)
def _template(alike: str) -> Task:
    return Task.model_validate(json.loads(alike) | {"id": "any"})


def finish(graph: TenantGraph, lease: Lease, reports: Sequence[Report]) -> list[str]:
    taken = []
    for checked, query in ((True, "quick_finish"), (False, "quick_finish_unchecked")):
        items = {
            report.task: (report.task, report.result, report.log, report.exit_code)
            for report in reports
            if report.outcome is Outcome.SUCCEEDED and report.checked is checked
        }
        event = {"kind": "finished", "was": TaskState.RUNNING, "outcome": Outcome.SUCCEEDED}
        taken += _end(graph, query, lease, items, checked=checked, **event)
    return taken


def judge(graph: TenantGraph, lease: Lease, verdicts: Sequence[Verdict]) -> list[str]:
    items = {
        verdict.task: (verdict.task, verdict.stored_checks, verdict.inputs)
        for verdict in verdicts
        if not (verdict.failure or verdict.outputs or verdict.keeps_expiry)
    }
    event = {"kind": "verified", "was": TaskState.VERIFYING, "outcome": None}
    return _end(graph, "quick_judge", lease, items, checked=True, **event)


def _end(
    graph: TenantGraph, query: str, lease: Lease, items: dict[str, Any], **params: Any
) -> list[str]:
    if not items:
        return []
    rows = _write(graph, query, lease, items=list(items.values()), pack=EVENTS_A_NODE, **params)
    return [task for row in rows for task in row["tasks"]]


def _write(graph: TenantGraph, query: str, lease: Lease, **params: Any) -> list[Row]:
    if len(lease.tasks) > EVENTS_A_NODE:
        return []
    return graph.record_under(lease, query, **params)
