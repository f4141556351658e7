"""The task that undoes another, or one of its steps. No I/O."""

from agenttrace.plan.fields import fitting_id
from agenttrace.plan.models import Task
from agenttrace.plan.steps import Undo
from agenttrace.plan.test_lists import SURROUNDINGS


def undo_id(name: str) -> str:
    return fitting_id(f"{name}.undo")


def undo_task(task: Task, undo: Undo) -> Task:
    fields = SURROUNDINGS | {"stop_on_error", "probes_read_files"}
    inherited = task.model_dump(include=fields, exclude_unset=True)
    return Task(id=undo_id(task.id), **inherited | undo.model_dump(exclude_unset=True))
