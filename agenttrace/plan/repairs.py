"""What is stored of a procedure, and the tasks that it becomes in a run. No I/O."""

import json
from collections.abc import Container, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

from agenttrace.errors import Refused
from agenttrace.plan.fields import fitting_id
from agenttrace.plan.models import Library, Plan, Procedure, Task
from agenttrace.plan.spec import fill_paths, settle_task
from agenttrace.plan.tools import Catalog
from agenttrace.states import Effect
from agenttrace.text.keys import digest_of, key_of
from agenttrace.text.terms import terms_of

FAILED_TASK_VARIABLE = "AGENTTRACE_FAILED_TASK"


def settle_repair(tasks: Sequence[Task], owner: Plan | Library, catalog: Catalog) -> list[Task]:
    """With the defaults and effects settled, so that an approval covers all that will run."""
    settled = [settle_task(task, owner, {}, catalog) for task in tasks]
    for written, task in zip(tasks, settled, strict=True):
        if any(check.keep_tests for check in task.verify):
            raise Refused(f"Task {task.id} is part of a repair, which cannot have `keep_tests`.")
        for field in ("condition", "needs_any", "undo"):
            if getattr(task, field):
                name = Task.model_fields[field].alias or field
                raise Refused(f"Task {task.id} is part of a repair, which cannot have `{name}`.")
        if task.effect is Effect.EXTERNAL and task.retries != written.retries:
            task.retries = 0  # those in `defaults` never repeat an effect
    return settled


def versions_in(owner: Plan | Library, catalog: Catalog) -> list[dict[str, Any]]:
    return [
        version_of(p.model_copy(update={"repair": settle_repair(p.repair, owner, catalog)}))
        for p in owner.procedures
    ]


def version_of(procedure: Procedure) -> dict[str, Any]:
    """The properties of its node. Any change makes another node, with no approval or record."""
    written = procedure.model_dump(mode="json", exclude_unset=True)
    version = digest_of(written)[:12]
    return {
        "key": key_of(procedure.id, version),
        "id": procedure.id,
        "version": version,
        "definition": json.dumps(written),
        "signature": procedure.when.signature,
        "terms": terms_of(json.dumps(written, ensure_ascii=False).replace("\\n", " ")),
    }


def repair_tasks(
    repair: Sequence[Task],
    target: Task,
    params: Mapping[str, str],
    variables: Mapping[str, str],
    taken: Container[str],
    keep_ids: bool = False,
) -> list[Task]:
    """The tasks to insert. They run one after another, so a failed repair stops at one place."""
    order = _in_order(repair)
    names = _free_names([task.id for task in order], target.id, taken, keep_ids)
    tasks: list[Task] = []
    for task in order:
        needs = [*(names[need] for need in task.needs), *(earlier.id for earlier in tasks[-1:])]
        changes = {
            "id": names[task.id],
            "needs": list(dict.fromkeys(needs)),
            "env": {**task.env, **variables, FAILED_TASK_VARIABLE: target.id},
            "pool": task.pool if "pool" in task.model_fields_set else target.pool,
            # It works on what a sandboxed task left, and that task's output chose it.
            "sandbox": task.sandbox if "sandbox" in task.model_fields_set else target.sandbox,
            "fresh_for": None,
            "optional": False,
        }
        tasks.append(task.model_copy(update=changes))
        try:
            fill_paths(tasks[-1], params)
        except KeyError as missing:
            raise Refused(f"The run has no parameter {missing}.") from None
    return tasks


def _in_order(tasks: Sequence[Task]) -> list[Task]:
    """As written, except that a task comes after what it needs."""
    sorter = TopologicalSorter({task.id: task.needs for task in tasks})
    sorter.prepare()
    ready: set[str] = set()
    order = []
    while sorter.is_active():
        ready.update(sorter.get_ready())
        order.append(first := next(task for task in tasks if task.id in ready))
        ready.remove(first.id)
        sorter.done(first.id)
    return order


def _free_names(
    ids: Sequence[str], target: str, taken: Container[str], keep_ids: bool
) -> dict[str, str]:
    for number in count(0 if keep_ids else 1):
        names = {id: fitting_id(f"{target}.repair{number}.{id}") if number else id for id in ids}
        if not any(name in taken for name in names.values()):
            break
    return names
