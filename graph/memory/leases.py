"""Claims, and everything that is written under one. Each call takes a list and is one write."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from agenttrace.graph.database import Row
from agenttrace.graph.memory.tenant import TenantGraph
from agenttrace.graph.records import Claim, Lease, Report, Ruling, Snapshot, Verdict, present
from agenttrace.graph.states import CLAIMED_FROM, Outcome, Role


class Leases:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def claim(self, role: Role, lease: Lease) -> list[Claim]:
        query = "claim" if role is Role.EXECUTOR else "claim_review"
        return _claims(self._write(query, lease, _named(lease), state=CLAIMED_FROM[role]))

    def reclaim(self, lease: Lease) -> list[Claim]:
        """What the lease holds. For a claimant that lost a reply, and so cannot know."""
        return _claims(self._write("reclaim", lease, _named(lease)))

    def renew(self, lease: Lease) -> tuple[list[str], bool]:
        """The tasks that are still held, and whether their run was cancelled."""
        rows = self._write("renew", lease, _named(lease))
        return [row["task"] for row in rows], any(row["cancelled"] for row in rows)

    def begin(self, lease: Lease, snapshots: Sequence[Snapshot]) -> list[str]:
        rows = self._write("begin", lease, [snapshot.model_dump() for snapshot in snapshots])
        return [row["task"] for row in rows]

    def save_checkpoints(self, lease: Lease, checkpoints: Mapping[str, str]) -> list[str]:
        items = [{"task": task, "checkpoint": saved} for task, saved in checkpoints.items()]
        return _tasks(self._write("save_checkpoint", lease, items))

    def finish(self, lease: Lease, reports: Sequence[Report], checked: set[str]) -> list[str]:
        """End attempts. Those that were given up meanwhile keep the report as evidence only."""
        items = [report.model_dump() for report in reports]
        for item in items:
            if item["outcome"] is Outcome.SUCCEEDED and item["task"] not in checked:
                item["verification"] = {"passed": True}
        accepted = _tasks(self._write("finish", lease, items, keys=[r.task for r in reports]))
        if late := [item for item in items if item["task"] not in accepted]:
            self._write("keep_late", lease, late)
        return accepted

    def judge(self, lease: Lease, verdicts: Sequence[Verdict]) -> list[str]:
        items = [
            {
                "task": verdict.task,
                "failure": verdict.failure and verdict.failure.model_dump(),
                "verification": {
                    "passed": verdict.failure is None,
                    "checks": json.dumps([c.model_dump(exclude_none=True) for c in verdict.checks]),
                    "inputs": verdict.inputs,
                    "outputs": verdict.outputs,
                },
            }
            for verdict in verdicts
        ]
        return _tasks(self._write("judge", lease, items, keys=[v.task for v in verdicts]))

    def recover(self, lease: Lease, rulings: Sequence[Ruling]) -> list[str]:
        items = [ruling.model_dump() for ruling in rulings]
        return _tasks(self._write("recover", lease, items, request=lease.id))

    def interrupt(
        self,
        lease: Lease,
        reason: str,
        *,
        charged: bool,
        lapsed_only: bool = False,
        logs: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Give up all that the lease holds. An outage or a drain is not `charged` to the tasks."""
        items = [{"task": task, "log": (logs or {}).get(task)} for task in lease.tasks]
        return _tasks(
            self._write(
                "interrupt", lease, items, reason=reason, charged=charged, lapsed_only=lapsed_only
            )
        )

    def _write(self, query: str, lease: Lease, items: list[Any], **params: Any) -> list[Row]:
        return self.graph.record(
            query, run=lease.run, actor=lease.actor, lease=lease.id, items=items, **params
        )


def _named(lease: Lease) -> list[Row]:
    return [{"task": task} for task in lease.tasks]


def _tasks(rows: list[Row]) -> list[str]:
    return [task for row in rows for task in row["tasks"]]


def _claims(rows: list[Row]) -> list[Claim]:
    return [
        Claim.model_validate(
            {**present(row["task"]), "run": row["run"], "attempt": present(row["attempt"])}
        )
        for row in rows
    ]
