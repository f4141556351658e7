"""What a submitter may have run without an operator's approval. No I/O."""

from dataclasses import dataclass

from agenttrace.graph.errors import Forbidden
from agenttrace.graph.plan.models import Step, Task
from agenttrace.graph.plan.tools import Catalog
from agenttrace.graph.states import Effect

_STRENGTH = list(Effect)


@dataclass(frozen=True)
class Trust:
    shell: bool
    operator: bool

    def admit(self, task: Task, catalog: Catalog) -> Task:
        """The settled task as it is to be stored."""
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
    """Whether it runs a command, steers a tool by variables, or reads outside its folder."""
    paths = [
        *task.inputs,
        *task.outputs,
        *task.protect,
        *(check.file or "" for check in task.verify),
    ]
    # A glob's braces can spell a path in pieces.
    reaches_out = any(path.startswith("/") or ".." in path or "{" in path for path in paths)
    return bool(any(step.run for step in steps_of(task)) or task.env or reaches_out)
