"""Finds the tasks whose files or tools are no longer as their evidence says.

The API looks on a refresh, and a worker after a repair. Either only raises a doubt: the verifier
looks again, where the task runs, before anything is executed.
"""

import os
from collections.abc import Callable
from pathlib import Path

from agenttrace.graph.files import digests
from agenttrace.graph.files.boundaries import Reach, folder_refusal
from agenttrace.graph.files.tool_code import ToolCode
from agenttrace.graph.machine.records import Marking
from agenttrace.graph.machine.snapshot import stays_in_workspace
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.staleness.marking import Files, Writer
from agenttrace.plan.repairs import FAILED_TASK_VARIABLE
from agenttrace.states import TaskState
from agenttrace.system.settings import Settings
from agenttrace.text.keys import new_id


class Drift:
    def __init__(self, memory: Memory, run_id: str, settings: Settings) -> None:
        self.memory = memory
        self.run = memory.graph.run(run_id)
        self.settings = settings
        self.limits = memory.limits()
        self.tools = ToolCode(memory)
        self.also_depends_on: Callable[[str, str], bool] = lambda writer, task: True
        """For a later run, in which a writer must be a descendant too."""
        self._asked: set[str] = set()
        self._written: dict[tuple[str, str], set[tuple[str, bool]]] = {}

    def survey(self) -> dict[str, str]:
        """Why each task is stale. One that is not verified is, if its inputs have changed."""
        found = {}
        states = [TaskState.VERIFIED, TaskState.VERIFYING, TaskState.FAILED]
        for task in self.memory.staleness.survey(self.run, states):
            is_verified = task.state is TaskState.VERIFIED
            if is_verified and task.expired:
                found[task.id] = "its `fresh_for` ran out"
            elif task.state is TaskState.VERIFYING:
                found[task.id] = self.changes(task, is_verified)
            else:
                own = self.edited_tool(task) or self.changes(task, is_verified)
                found[task.id] = own or (self._edited_check(task) if is_verified else "")
        return {task: reason for task, reason in found.items() if reason}

    def mark_after_repair(self, repair: str, actor: str) -> None:
        found = self.survey()
        roots = {task: f"after {repair}, {reason}" for task, reason in found.items()}
        marking = Marking(id=new_id(), run=self.run.id, roots=roots, after_repair=True, actor=actor)
        self.memory.staleness.mark(marking)

    def changes(self, task: Files, was_verified: bool) -> str:
        """What differs, for people. Empty if nothing does."""
        try:
            if not was_verified:
                return self._since_start(task)
            [verified] = task.verified
            for kind in ("inputs", "outputs"):
                if reference := getattr(verified, kind):
                    now = self.manifest(task, kind, reference)
                    if changes := digests.differences(self.load(reference), now):
                        return f"its {kind} differ: {changes}"
        except OSError as error:
            return f"its files cannot be read: {error}"
        return ""

    def edited_tool(self, task: Files) -> str:
        """Only for a task that has ended. One that is under way goes on with the new code."""
        name = self.tools.edited([task.spec.tool], task.code)
        return f"its tool {name} has changed" if name else ""

    def _edited_check(self, task: Files) -> str:
        name = self.tools.edited((check.tool for check in task.spec.verify), task.verified[0].code)
        return f"the tool {name} of its checks has changed" if name else ""

    def manifest(self, task: Files, kind: str, earlier: str) -> digests.Manifest:
        """The files now, but as they were `earlier` where a descendant has rewritten them.

        A repair writes in the name of the task that it mends, so that it can patch what a
        prerequisite made. Whoever only read the file is stale all the same.
        """
        patterns = getattr(task.spec, kind)
        before, now = (
            self.load(earlier),
            digests.digests(self._folder(task), patterns, self._reach(task)),
        )
        changed = {name: digest for name, digest in now.items() if before.get(name) != digest}
        self._find_writers(set(changed.values()))
        descendants: dict[str, bool] = {}
        for name, digest in changed.items():
            written = self._written.get((self._path(task, name), digest), set())
            writers = {
                writer for writer, is_repair in written if kind == "outputs" or not is_repair
            }
            for writer in writers - descendants.keys():
                was_one = self.memory.staleness.depends_on(self.run, writer, task.id)
                descendants[writer] = was_one and self.also_depends_on(writer, task.id)
            if any(descendants[writer] for writer in writers):
                del now[name]
                now |= {name: before[name]} if name in before else {}
        return now

    def load(self, reference: str) -> digests.Manifest:
        return self.memory.blobs.get_manifest(reference)

    def _since_start(self, task: Files) -> str:
        if task.began_with is None:
            return ""
        now = self.manifest(task, "inputs", task.began_with)
        own = digests.find(self._folder(task), task.spec.outputs, self._reach(task))
        changes = digests.differences(self.load(task.began_with), now, but=own)
        return changes and f"its inputs differ: {changes}"

    def _find_writers(self, digests: set[str]) -> None:
        if new := digests - self._asked:
            self._asked |= new
            for writer in self.memory.staleness.writers(self.run, sorted(new)):
                self.add_writer(writer)

    def add_writer(self, writer: Writer) -> None:
        name_used = writer.spec.env[FAILED_TASK_VARIABLE] if writer.is_repair else writer.id
        for name, digest in self.load(writer.outputs).items():
            file = self._path(writer, name), digest
            self._written.setdefault(file, set()).add((name_used, writer.is_repair))

    def _reach(self, task: Files) -> Reach:
        is_trusted = self.run.trusted if task.confined is None else not task.confined
        workspace = Path(task.cwd or self.run.workspace)
        is_in_doubt = not is_trusted or task.confined_to_cwd is not None
        if is_in_doubt and (refusal := folder_refusal(workspace, self.settings, self.limits)):
            raise PermissionError(refusal)
        stays = task.confined_to_cwd or stays_in_workspace(task.spec, is_trusted, self.run.sandbox)
        return Reach(self.settings.home, workspace if stays else None)

    def _folder(self, task: Files | Writer) -> Path:
        return Path(task.cwd or self.run.workspace, task.spec.cwd or "")

    def _path(self, task: Files | Writer, name: str) -> str:
        return os.path.normpath(self._folder(task) / name)
