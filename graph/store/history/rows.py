"""Turns stored rows into views. No I/O."""

import json
from collections.abc import Iterator
from typing import Any

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.records import present
from agenttrace.graph.store.steps.budgets import budget_of
from agenttrace.graph.store.tenant import RunRecord, fault_warning
from agenttrace.states import RunState, UndoPhase
from agenttrace.views.runs import ArtifactView, AttemptView, Event, TaskView


def unpack_events(node: Row, after: int, until: int) -> Iterator[Event]:
    lists = {name: value for name, value in node.items() if isinstance(value, list)}
    first = node["seq"]
    for seq in range(max(first, after + 1), min(first + len(lists.get("task", [0])), until + 1)):
        row = node | {name: values[seq - first] for name, values in lists.items()}
        yield Event.model_validate(
            row | {"seq": seq, "detail": json.loads(row["detail"] or "null")}
        )


def run_summary(run: RunRecord) -> dict[str, Any]:
    cancelling = run.cancel and run.state != RunState.CANCELLED
    warnings = [fault_warning(run.fault), *run.warnings] if run.fault else run.warnings
    budget = budget_of(run)
    return dict(run) | {
        "usage": budget.usage,
        "budget": None if budget.cost is None and budget.tokens is None else budget,
        "counts": run.count_by_state,
        "cancelling": cancelling,
        "warnings": warnings,
        "undoing": run.undo not in (None, UndoPhase.DONE) and not run.cancel,
        "undone": run.undo is UndoPhase.DONE,
        "worked_seconds": run.worked_seconds,
        "from_run": run.source,
        "taken_over_by": run.successor,
    }


def task_view(row: Row) -> TaskView:
    spec = json.loads(row["task"]["spec"])
    checks = {
        verification["attempt"]: json.loads(verification["checks"] or "[]")
        for verification in sorted(row["verifications"], key=lambda v: v["at"])
    }
    return TaskView(
        **present(row["task"]),
        title=spec.get("title") or spec["id"],
        needs_any=spec.get("needs_any", []),
        needs=spec.get("needs", [])
        + spec.get("needs_any", [])
        + [name for _, name in sorted(row["inserted"])],
        optional=spec.get("optional", False),
        by_agent=bool(spec.get("agent")),
        repair=bool(row["task"]["depth"]),
        effect=spec["effect"],
        attempts=[
            AttemptView(
                **attempt,
                checks=checks.get(attempt["number"], []),
                artifacts=[
                    ArtifactView(**file, stored=bool(file["blob"]))
                    for file in sorted(row["artifacts"], key=lambda file: file["path"])
                    if file["attempt"] == attempt["number"]
                ],
            )
            for attempt in sorted(row["attempts"], key=lambda attempt: attempt["number"])
        ],
    )
