"""`keep_tests` needs to know the tests before the work begins, so a task is added to list them."""

from collections.abc import Iterator, Sequence

from agenttrace.plan.fields import MAX_ID_LENGTH
from agenttrace.plan.models import Check, Task, TaskOptions
from agenttrace.states import Effect
from agenttrace.text.keys import key_of

_SURROUNDINGS = {"cwd", "env", "network", "pool", "priority", "sandbox", "secrets", "uses"}


def listers_of(task_id: str, checks: Sequence[Check]) -> Iterator[tuple[str, Check]]:
    """The id of the task that lists the tests of each such check."""
    for number, check in enumerate((check for check in checks if check.keep_tests), 1):
        name = f"{task_id}.tests{number if number > 1 else ''}"
        yield (name if len(name) <= MAX_ID_LENGTH else f"{key_of(name)}.{name[-150:]}"), check


def with_listers(task: Task, defaults: TaskOptions) -> list[Task]:
    """The tasks to store for one that was written."""
    checks = task.verify if "verify" in task.model_fields_set else defaults.verify
    if not [check for check in checks if check.keep_tests]:
        return [task]
    listers = list(listers_of(task.id, checks))
    nothing = {"verify": [], "inputs": [], "outputs": [], "optional": False, "reconcile": None}
    added = []
    for name, check in listers:
        own = task.model_dump(include=_SURROUNDINGS | {"needs", "approval"}, exclude_unset=True)
        lister = Task(
            id=name, run=check.run, lists_tests=check.junit, effect=Effect.IDEMPOTENT, **own
        )
        command = {"timeout": check.timeout, "stop_on_error": False, "fresh_for": None}
        optional = task.optional if "optional" in task.model_fields_set else defaults.optional
        added.append(lister.model_copy(update=nothing | command | {"optional": optional}))
    return [*added, task.model_copy(update={"needs": [*task.needs, *dict(listers)]})]
