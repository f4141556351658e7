"""Warnings that `validate` and a run's status both give. Each is a subject and the rest."""

from collections.abc import Iterable

from agenttrace.plan.models import Task
from agenttrace.plan.scripts import hides_errors
from agenttrace.text.phrases import some


def matches_nothing(field: str, pattern: str, task: str) -> tuple[str, str]:
    return f"No file matches {pattern!r} under `{field}`, ", f"in task {task}."


def on_scripts(tasks: Iterable[Task]) -> list[str]:
    """For tasks whose defaults are filled in."""
    if not (names := [task.id for task in tasks if hides_errors(task)]):
        return []
    return [
        f"These tasks have a command of several lines, which goes on after a line has failed: "
        f"{some(names, 10)}. Set `stop_on_error: true`, or `false` if that is meant."
    ]
