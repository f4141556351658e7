"""Staleness in a carried run, where no folder is looked at.

What an attempt was given is held against what it would be given now.
"""

from agenttrace.errors import NotFound, TooLarge
from agenttrace.graph.files import digests
from agenttrace.graph.files.drift import Drift
from agenttrace.graph.files.tool_code import ToolCode
from agenttrace.graph.machine import layers
from agenttrace.graph.machine.layers import AttemptFiles
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.carried.cargoes import specs_in
from agenttrace.graph.store.carried.selections import selections_of
from agenttrace.graph.store.staleness.marking import Files
from agenttrace.plan.models import Task
from agenttrace.system.selecting import selected
from agenttrace.system.settings import Settings
from agenttrace.views.files import Cargo, Tree


class CarriedDrift(Drift):
    def __init__(
        self, memory: Memory, run_id: str, settings: Settings, sent: Cargo | None = None
    ) -> None:
        """What is `sent` stands in for the run's own, to see what it would change."""
        super().__init__(memory, run_id, settings)
        self.cargo = sent or memory.cargoes.of(self.run)
        self.tools = ToolCode(memory, specs_in(self.cargo))

    def changes(self, task: Files, was_verified: bool) -> str:
        if not (task.spec.inputs or task.spec.outputs):
            return ""
        record = self.memory.graph.task(self.run, task.id)
        try:
            start = self.memory.folders.start(self.run, record, self.cargo.files)
            return given_otherwise(
                self.memory, task.spec, record.attempt.files, start, was_verified
            )
        except (OSError, NotFound, TooLarge) as error:
            return f"its files cannot be read: {error}"

    def manifest(self, task: Files, kind: str, earlier: str) -> digests.Manifest:
        """Nobody else can rewrite what a task has left."""
        return self.load(earlier)


def given_otherwise(
    memory: Memory, task: Task, recorded: str | None, start: Tree, was_verified: bool
) -> str:
    """How `start` differs from what an attempt was given, for people. Empty if it does not."""
    if not recorded:
        return ""
    files = AttemptFiles.model_validate_json(recorded)
    then, own = (
        memory.trees.tree(files.start),
        memory.trees.changes(files.gave) if files.gave else {},
    )
    for kind in ("inputs", "outputs") if was_verified else ("inputs",):
        selections = selections_of([task], kind)
        before, now = layers.changed_since(
            selected(then, selections), selected(start, selections), own
        )
        if changes := digests.differences(before, now):
            return f"its {kind} differ: {changes}"
    return ""
