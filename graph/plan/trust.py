"""What a submitter may have run without an operator's approval. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agenttrace.graph.errors import Forbidden
from agenttrace.graph.plan.models import Step, Task
from agenttrace.graph.plan.patterns import leads_out
from agenttrace.graph.plan.tools import Catalog
from agenttrace.graph.states import Effect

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
        if task.tool and task.effect and not self.operator:
            declared = catalog[task.tool].effect or Effect.EXTERNAL
            if _STRENGTH.index(task.effect) < _STRENGTH.index(declared):
                raise Forbidden(
                    f"Task {task.id} gives the tool {task.tool} the effect {task.effect}, and it "
                    f"counts as {declared}. Only an operator can weaken that."
                )
        if self.shell or not powers(task):
            return task
        return task.model_copy(update={"approval": True})


OPERATOR = Trust(shell=True, operator=True)
MODEL = Trust(shell=False, operator=False)


def steps_of(task: Task) -> list[Step]:
    return [task, *task.verify, *filter(None, [task.reconcile])]


def powers(task: Task) -> bool:
    """Whether it runs a command, steers a tool by variables, or asks for files outside its folder.

    This only lets an operator allow those files. Unapproved, none is opened, whatever the text.
    """
    paths = [*task.inputs, *task.outputs, *task.protect, *(c.file for c in task.verify if c.file)]
    return bool(any(step.run for step in steps_of(task)) or task.env or any(map(leads_out, paths)))
