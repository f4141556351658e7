"""What a carried run keeps of an earlier one."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from agenttrace.errors import NotFound, TooLarge
from agenttrace.graph.files.carried_drift import given_otherwise
from agenttrace.graph.files.keeping import Keeping
from agenttrace.graph.files.tool_code import ToolCode
from agenttrace.graph.machine import layers
from agenttrace.graph.machine.layers import AttemptFiles, Giver
from agenttrace.graph.machine.succession import Legacy
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.carried.cargoes import specs_in
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.models import Task
from agenttrace.views.files import Cargo, Tree


def carry(keeping: Keeping, cargo: Cargo, start_of: Callable[[Task], Tree]) -> None:
    """Has it judge by what each task would be given, and by the tools that were sent."""

    def files(legacy: Legacy, task: Task) -> str:
        assert legacy.work
        recorded, passed = legacy.work.attempt.get("files"), legacy.work.verdict == "passed"
        try:
            return given_otherwise(keeping.memory, task, recorded, start_of(task), passed)
        except (OSError, NotFound, TooLarge) as error:
            return f"its files cannot be read: {error}"

    keeping.present = keeping.present._replace(tools=ToolCode(keeping.memory, specs_in(cargo)))
    keeping.file_changes = files


class Foreseen:
    """What the tasks of a plan would be given, if their prerequisites were all kept."""

    def __init__(self, memory: Memory, source: RunRecord, tasks: Sequence[Task], cargo: Cargo):
        self.memory, self.source, self.cargo = memory, source, cargo
        self.tasks = {task.id: task for task in tasks}

    @cached_property
    def _legacies(self) -> Mapping[str, Legacy]:
        return self.memory.legacies.of(self.source, self.tasks)

    def start_of(self, task: Task) -> Tree:
        givers: dict[str, Giver] = {}
        waiting = list(task.prerequisites)
        while waiting:
            if (name := waiting.pop()) not in givers:
                givers[name] = Giver(name, self.tasks[name].prerequisites, self._gave(name))
                waiting += givers[name].needs
        return layers.combine(self.cargo.files, givers.values())

    def _gave(self, name: str) -> layers.Entries:
        work = self._legacies[name].work if name in self._legacies else None
        recorded = work.attempt.get("files") if work and work.verdict == "passed" else None
        gave = recorded and AttemptFiles.model_validate_json(recorded).gave
        return self.memory.trees.changes(gave) if gave else {}
