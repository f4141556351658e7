"""What a plan with `files: carried` cannot have. No I/O."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from agenttrace.errors import Fault, PlanError
from agenttrace.plan.models import Task, TaskOptions
from agenttrace.plan.patterns import ANY_DEPTH, meaning_of, spelled_parts
from agenttrace.plan.steps import Check


def faults_of(task: Task, defaults: TaskOptions | None = None) -> Iterator[tuple[str, str]]:
    """Each field that cannot be carried, and why."""
    if task.agent:
        yield "agent", "an outside agent works in a folder of its own, so it needs `files: shared`"
    if defaults:
        inherited = defaults.model_fields_set - task.model_fields_set
        task = task.model_copy(update={name: getattr(defaults, name) for name in inherited})
    checks: dict[str, Sequence[Check]] = {
        "verify": task.verify,
        "undo": task.undo.verify if task.undo else [],
        "if": [task.condition] if task.condition else [],
    }
    patterns = {field: getattr(task, field) for field in ("inputs", "outputs", "protect")}
    patterns |= {field: [c.file or c.junit for c in found] for field, found in checks.items()}
    for field, written in (patterns | {"lists_tests": [task.lists_tests]}).items():
        for pattern in filter(None, written):
            if leaves_folder(task.cwd or "", pattern):
                yield field, f"{pattern!r} leaves the task's folder, and only that is carried"


def require_carriable(tasks: Iterable[Task]) -> None:
    """For settled tasks, whose paths have their parameters."""
    faults = [
        Fault(message, f"task {task.id!r}, {field}")
        for task in tasks
        for field, message in faults_of(task)
    ]
    if faults:
        raise PlanError(faults)


def leaves_folder(cwd: str, pattern: str) -> bool:
    if pattern.startswith("!"):
        return False
    try:
        ways = spelled_parts(pattern)
    except OSError:
        return True
    for parts in ways:
        meanings = [meaning_of(part) for part in parts if part != ANY_DEPTH]
        names = ["any" if is_test else name for name, is_test in meanings]
        reached = posixpath.normpath(posixpath.join(cwd, *names, "."))
        if not parts[0] or reached.split("/")[0] == "..":
            return True
    return False
