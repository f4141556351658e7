"""What a submitter may have run without an operator's approval. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agenttrace.errors import Forbidden
from agenttrace.plan.models import Task
from agenttrace.plan.patterns import leads_out
from agenttrace.plan.steps import Condition, Step
from agenttrace.plan.tools import Catalog
from agenttrace.plan.undoing import undo_task
from agenttrace.states import Effect

_STRENGTH = list(Effect)


@dataclass(frozen=True)
class Trust:
    shell: bool
    operator: bool
    refusal: Callable[[Task], str] = lambda _: ""
    """Why its tenant may not have a task."""

    def of_a_model(self) -> "Trust":
        return replace(self, shell=False, operator=False)

    def require_allowed(self, task: Task) -> None:
        if refusal := self.refusal(task):
            raise Forbidden(f"Task {task.id} {refusal}.")

    def admit(self, task: Task, catalog: Catalog) -> Task:
        """The settled task as it is to be stored."""
        self.require_allowed(task)
        if task.condition and not self.shell:
            _require_harmless(task, task.condition, catalog)
        if task.tool and task.effect and not self.operator:
            declared = catalog[task.tool].effect or Effect.EXTERNAL
            if _STRENGTH.index(task.effect) < _STRENGTH.index(declared):
                raise Forbidden(
                    f"Task {task.id} gives the tool {task.tool} the effect {task.effect}, and it "
                    f"counts as {declared}. Only an operator can weaken that."
                )
        undo = task.undo and self.admit(undo_task(task, task.undo), catalog)
        if self.shell or not (
            (undo and undo.approval)
            or commands_of(task)
            or task.env
            or outside_paths(task)
            or _acts_in_checks(task, catalog)
        ):
            return task
        return task.model_copy(update={"approval": True})


OPERATOR = Trust(shell=True, operator=True)
MODEL = Trust(shell=False, operator=False)


def steps_of(task: Task) -> list[Step]:
    steps: list[Step] = [task, *task.verify, *filter(None, [task.reconcile, task.condition])]
    if undo := task.undo:
        steps += [undo, *undo.verify, *filter(None, [undo.reconcile])]
    return steps


def commands_of(task: Task) -> list[Step]:
    return [step for step in steps_of(task) if step.run]


def outside_paths(task: Task) -> list[str]:
    """So that an operator can allow them. Unapproved, none is opened, whatever its text."""
    checks = [*task.verify, *(task.undo.verify if task.undo else ())]
    paths = [*task.inputs, *task.outputs, *task.protect, *(c.file for c in checks if c.file)]
    return list(filter(leads_out, paths))


def _acts_in_checks(task: Task, catalog: Catalog) -> bool:
    """Checks and probes are repeated freely."""
    tools = (catalog[step.tool] for step in (*task.verify, task.reconcile) if step and step.tool)
    return any(tool.effect is Effect.EXTERNAL for tool in tools)


def _require_harmless(task: Task, condition: Condition, catalog: Catalog) -> None:
    acts = condition.tool and (task.env or catalog[condition.tool].effect is Effect.EXTERNAL)
    if condition.run or acts or (condition.file and leads_out(condition.file)):
        raise Forbidden(
            f"The condition of task {task.id} would need an approval, and is judged before any. "
            "Put it into a task of its own, and judge that task's result."
        )
