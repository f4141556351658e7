"""Carries out rulings, whoever made them: the Decision, its evidence and the move together."""

import json
from collections.abc import Sequence

from agenttrace.graph.machine import effects, repairs, succession
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.leases import record_verdict, under_verification
from agenttrace.graph.machine.records import Lease, Ruling, Verdict
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import TaskState

type Orders = Sequence[tuple[TaskRecord, Ruling]]

_STORED = ("kind", "to", "reason", "observed", "evidence", "closes")


def recover(change: Change, lease: Lease, rulings: Sequence[Ruling]) -> None:
    for ruling in rulings:
        if task := change.held(lease, ruling.task, TaskState.RECOVERING):
            decide(change, task, ruling, lease.id)


def review(change: Change, lease: Lease, rulings: Sequence[tuple[Ruling, Verdict | None]]) -> None:
    """On tasks that are stale or about to start, each with any checks that led to it."""
    for ruling, verdict in rulings:
        if task := under_verification(change, lease, ruling.task):
            if ruling.kind in succession.TAKING_OVER:
                succession.take_over(change, task)
            if verdict:
                record_verdict(change, task, verdict)
            task.review = task.bound_for = None
            decide(change, task, ruling, lease.id)


def is_as_seen(change: Change, seen: TaskRecord) -> bool:
    """An operator's order holds only for the task as it was when the order was made."""
    return change.run.is_steady and any(task.is_as(seen) for task in change.found([seen.key]))


def order(change: Change, orders: Orders, request: str) -> list[str]:
    ruled = []
    for seen, ruling in orders:
        if is_as_seen(change, seen) and not (task := change.snapshot.tasks[seen.key]).lease:
            if ruling.kind == "presumed":
                task = _presume(change, change.edit(task), ruling.reason)
            decide(change, task, ruling, request)
            ruled.append(task.key)
    return ruled


def _presume(change: Change, task: TaskRecord, reason: str) -> TaskRecord:
    """An effect that happened after a backup has no attempt in the graph, so it gets one."""
    task.attempts += 1
    task.stands_if_undone = False
    task.review = "suspect" if task.unmet else None  # its verification waits for prerequisites
    change.write("new_attempt", task.node, number=task.attempts, fence=task.fence)
    change.write("attempt", task.node, outcome="interrupted", error=reason, presumed=True)
    return task


def decide(change: Change, task: TaskRecord, ruling: Ruling, request: str) -> None:
    task = change.edit(task)
    task.reason, task.decided_by, task.restored_as = ruling.reason, request, None
    task.asks = ruling.asks or ("start" if task.revoked and ruling.kind != "approve" else None)
    if ruling.permit:
        task.permit, task.permit_from = task.attempts, ruling.permit
    if task.undoable:
        effects.after_ruling(task, ruling)
    change.edit(task, ruling.changes)
    if task.attempts:
        if ruling.to is TaskState.VERIFYING:
            change.write("attempt", task.node, reconciled=True)
        if ruling.result:
            change.write("attempt", task.node, result=ruling.result)
        change.fail(task, ruling.failure)
    if ruling.record:
        change.record(task, ruling.record)
    options = [option.model_dump() for option in ruling.turned_down]
    stored = {name: getattr(ruling, name) for name in _STORED}
    change.write("decision", task.node, options=json.dumps(options) if options else None, **stored)
    change.move(task, ruling.kind, ruling.to, ruling.reason, ruling.detail, ruling.delay_ms)
    repairs.blame(change, task, ruling)
    if ruling.to is TaskState.FAILED and not (change.run.cancel or task.is_stopped):
        repairs.withdraw(change, task)
