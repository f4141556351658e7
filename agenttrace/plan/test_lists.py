"""`keep_tests` needs to know the tests before the work begins, so a task is added to list them."""

from collections.abc import Iterator, Sequence

from agenttrace.plan.fields import fitting_id
from agenttrace.plan.models import Task, TaskOptions
from agenttrace.plan.steps import Check
from agenttrace.states import Effect

SURROUNDINGS = {"cwd", "env", "network", "pool", "priority", "sandbox", "secrets", "uses"}
_WHETHER = {"needs", "needs_any", "condition", "approval"}


def listers_of(task_id: str, checks: Sequence[Check]) -> Iterator[tuple[str, Check]]:
    """The id of the task that lists the tests of each such check."""
    for number, check in enumerate((check for check in checks if check.keep_tests), 1):
        yield fitting_id(f"{task_id}.tests{number if number > 1 else ''}"), check


def with_listers(task: Task, defaults: TaskOptions) -> list[Task]:
    """The tasks to store for one that was written."""
    checks = task.verify if "verify" in task.model_fields_set else defaults.verify
    if not [check for check in checks if check.keep_tests]:
        return [task]
    listers = list(listers_of(task.id, checks))
    nothing = {"verify": [], "inputs": [], "outputs": [], "optional": False, "reconcile": None}
    added = []
    for name, check in listers:
        own = task.model_dump(include=SURROUNDINGS | _WHETHER, exclude_unset=True)
        lister = Task(
            id=name, run=check.run, lists_tests=check.junit, effect=Effect.IDEMPOTENT, **own
        )
        command = {"timeout": check.timeout, "stop_on_error": False, "fresh_for": None}
        optional = task.optional if "optional" in task.model_fields_set else defaults.optional
        added.append(lister.model_copy(update=nothing | command | {"optional": optional}))
    changes: dict[str, object] = {"needs": [*task.needs, *dict(listers)]}
    if task.condition:
        changes["condition"] = task.full_condition
    return [*added, task.model_copy(update=changes)]
