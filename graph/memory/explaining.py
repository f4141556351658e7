"""Answers why, impact and recall from what was stored at the time."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from agenttrace.errors import NotFound, Unavailable
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.records import present
from agenttrace.graph.store.history.stuck_tasks import MAX_ATTENTION
from agenttrace.graph.store.steps.budgets import budget_of
from agenttrace.graph.store.tenant import Subject
from agenttrace.states import SETTLED, TaskState
from agenttrace.tools.loaded_code import IN_MANIFEST
from agenttrace.views.explanations import (
    DecisionView,
    EvidenceView,
    Impact,
    PastFailure,
    Why,
)

MAX_BLOCKERS = 1000
MAX_DECISIONS = 200
MAX_STEPS = 20

_FINISHED = (*SETTLED, "excused")


class Explaining(Subject):
    def why(self, run_id: str, task_id: str, most_decisions: int = MAX_DECISIONS) -> Why:
        run = self.graph.run(run_id)
        task, view = self.graph.task(run, task_id), self.memory.history.task(run_id, task_id)
        blockers = self.graph.found(run.key, "upstream", task=task.key, id=None, limit=MAX_BLOCKERS)
        if task.calls:
            blockers += self.graph.found(run.key, "called_tasks", task=task.key, limit=MAX_BLOCKERS)
        asking = (item for t in (task, *blockers) for item in self.memory.asking.about(run, t))
        steps, step_count = self.memory.steps.latest(task, MAX_STEPS)
        decisions = self.graph.read("decisions", task=task.key, limit=most_decisions + 1)
        decisions.sort(key=lambda row: (row["decision"]["at"], row["decision"]["seq"]))
        own = self.memory.faults.of_task(task.key)
        related = self.memory.repairs.similar(own.fault.signature, own.id, own.at) if own else []
        code = {}
        for reference in filter(None, {attempt.code for attempt in view.attempts}):
            with suppress(NotFound, Unavailable):  # the rest is worth having without it
                manifest = self.blobs.get_manifest(reference).items()
                code[reference] = {n: d for n, d in manifest if not n.startswith(IN_MANIFEST)}
        folder = None
        with suppress(NotFound, Unavailable):
            folder = self.memory.folders.view(task)
        return Why(
            folder=folder,
            code=code,
            run=run_id,
            task=task_id,
            state=view.state,
            stale=view.stale,
            reason=view.reason,
            blockers=[blocker.id for blocker in blockers],
            attention=[] if run.cancel else list(islice(asking, MAX_ATTENTION)),
            steps=steps,
            step_count=step_count,
            usage=budget_of(task).usage,
            attempts=view.attempts,
            related=[PastFailure(**dict(past)) for past in related],
            similar=list(self.memory.faults.like(own)) if own else [],
            decisions=[
                _decision(row, self.memory.faults.is_pruned) for row in decisions[-most_decisions:]
            ],
            has_earlier_decisions=len(decisions) > most_decisions,
        )

    def impact(self, run_id: str, task_id: str) -> Impact:
        run = self.graph.run(run_id)
        graph = self.graph.dependencies(run)
        if task_id not in graph.states:
            raise run.no_such_task(task_id)
        affected = graph.downstream([task_id])
        others = [task for task in graph.states if task not in affected and task != task_id]
        stuck = graph.downstream(
            t for t, state in graph.states.items() if state == TaskState.FAILED
        )
        return Impact(
            affected=[task for task in graph.states if task in affected],
            unaffected=others,
            can_go_on=[
                task for task in others if graph.states[task] not in _FINISHED and task not in stuck
            ],
        )


def _label(labels: list[str]) -> str:
    return next(label for label in labels if label not in ("Memo", "Embedded"))


def _decision(row: Row, is_pruned: Callable[[str, int], bool]) -> DecisionView:
    stored = present(row["decision"])
    if "after" in stored:  # an attempt
        stored["id"] = f"{stored['id'].rpartition('#')[0]}!{stored['after']}"
        stored["kind"] = "start"
        stored["reason"] = f"attempt {stored['number']} started, with every prerequisite verified"
    checked = dict(row["checked"])
    evidence = [
        _evidence(present(node), checked.get(node["id"]), is_pruned) for node in row["evidence"]
    ]
    return DecisionView(
        **stored,
        turned_down=json.loads(stored.get("options", "[]")),
        evidence=sorted(evidence, key=lambda node: (node.label, node.id)),
    )


def _evidence(
    node: Row, checked: int | None, is_pruned: Callable[[str, int], bool]
) -> EvidenceView:
    view = EvidenceView(label=_label(node["labels"]), id=node["id"], summary=_summary(node))
    if view.label in ("Attempt", "Verification", "Failure"):
        view.run, view.task, _ = re.split("[/#@]", view.id)  # no run's or task's id has these
        view.attempt = checked or node.get("number") or node.get("attempt")
        if view.label == "Failure" and not node["causes"]:
            view.pruned = is_pruned(view.run, node["at"])
    return view


def _summary(node: Row) -> str:
    """Only of what never changes, so that it reads as it did when it was bound."""
    if "passed" in node:
        return "passed" if node["passed"] else "did not pass"
    return f"version {node['version']}" if "version" in node else str(node.get("message", ""))
