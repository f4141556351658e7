"""Works out what is in the folder of each task of a carried run."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Json

from agenttrace.errors import ClaimLost, Conflict, Forbidden
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine import layers
from agenttrace.graph.machine.layers import AttemptFiles, Giver
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.model import Model
from agenttrace.plan.repairs import FAILED_TASK_VARIABLE
from agenttrace.states import TaskState
from agenttrace.views.files import FolderView, Tree

MAX_NAMES_SHOWN = 20


class Recorded(Model):
    number: int
    started: int
    files: Json[AttemptFiles]


class History(NamedTuple):
    parent: str | None
    attempts: list[Recorded]
    """Those that had a folder, in order."""

    def of(self, number: int) -> AttemptFiles | None:
        return next((one.files for one in self.attempts if one.number == number), None)


class Beginning(NamedTuple):
    """Of an attempt."""

    start: Tree
    folder: Tree
    earlier: AttemptFiles | None
    """Of the attempt that it goes on from."""


class Folders(Subject):
    def history(self, task_key: str) -> History:
        [row] = self.graph.read("attempt_files", task=task_key)
        attempts = map(Recorded.model_validate, row["attempts"])
        return History(row["parent"], sorted(attempts, key=lambda one: one.number))

    def keep(self, lease: Lease, task_key: str, files: AttemptFiles) -> None:
        stored = files.model_dump_json(exclude_defaults=True)
        if not self.graph.record_under(lease, task_key, "keep_files", files=stored):
            raise ClaimLost("The task is no longer held.")

    def start(self, run: RunRecord, task: TaskRecord, sent: Tree | None = None) -> Tree:
        """What an attempt is given if it starts now, or if the run's files were those `sent`."""
        return self._start(run, task, self.history(task.key), self._upstream(task), sent)

    def beginning(self, run: RunRecord, task: TaskRecord) -> Beginning:
        """An attempt starts afresh, unless the last one has progress or has been repaired."""
        history, rows = self.history(task.key), self._upstream(task)
        start = self._start(run, task, history, rows, None)
        own = [
            one for one in history.attempts if task.earlier_attempts < one.number < task.attempts
        ]
        if not own:
            return Beginning(start, start, None)
        last = own[-1]
        steps = [row for row in rows if row["depth"] and _started(row) > last.started]
        if not (steps or last.files.goes_on or task.records or task.checkpoint):
            return Beginning(start, start, None)
        mended = [giver.changes for giver in layers.in_order(map(self._giver, steps))]
        return Beginning(
            start, layers.overlay(self.rebased(last.files, start), *mended), last.files
        )

    def rebased(self, files: AttemptFiles, start: Tree) -> Tree:
        """What an attempt has changed, on top of what it would be given now."""
        trees = self.memory.trees
        own = layers.difference(trees.changes(files.start), trees.changes(files.left))
        return layers.overlay(start, own)

    def new_children(self, task: TaskRecord, taken: Iterable[int]) -> list[Giver]:
        """Those of its present generation whose outputs it has yet to get."""
        own = (
            a.started for a in self.history(task.key).attempts if a.number > task.earlier_attempts
        )
        since, known = min(own, default=task.attempt.started), set(taken)
        rows = self.graph.read("giving_children", task=task.key)
        new = (row for row in rows if _started(row) >= since and row["position"] not in known)
        return [giver._replace(needs=()) for giver in map(self._giver, new) if giver.changes]

    def outputs(self, run_id: str, task_id: str) -> Tree:
        """As they were verified."""
        run = self.graph.run(run_id)
        task = self.graph.task(run, task_id)
        if not run.is_carried:
            raise Conflict(f"Run {run_id} is not carried, so its outputs are in {run.workspace}.")
        if task.state is not TaskState.VERIFIED:
            raise Conflict(f"Task {task_id} is {task.state}, so it has no verified outputs.")
        if not task.is_trusted:
            raise Forbidden(
                f"The author of task {task_id} may not run commands, so its outputs are not shown."
            )
        files = task.attempt.files and AttemptFiles.model_validate_json(task.attempt.files)
        return self.memory.trees.tree(files.outputs) if files and files.outputs else {}

    def view(self, task: TaskRecord) -> FolderView | None:
        if not task.attempt.files:
            return None
        files = AttemptFiles.model_validate_json(task.attempt.files)
        start, left = map(self.memory.trees.tree, (files.start, files.left))
        givers = layers.in_order(map(self._giver, self._upstream(task)))
        return FolderView(
            files=sum(entry.kind != "folder" for entry in start.values()),
            given_by=[giver.id for giver in givers if giver.changes][-MAX_NAMES_SHOWN:],
            changed=sorted(layers.difference(start, left))[:MAX_NAMES_SHOWN],
            lost=files.state == "open"
            and bool(task.attempt.outcome and not task.attempt.unstarted),
        )

    def _start(
        self, run: RunRecord, task: TaskRecord, own: History, rows: list[Row], sent: Tree | None
    ) -> Tree:
        """A child, an undo and a repair each begin where another task stands."""
        mends = task.spec.env[FAILED_TASK_VARIABLE] if task.depth else None
        if own.parent and own.attempts:  # its parent may have gone on since
            base = self.memory.trees.tree(own.attempts[0].files.start)
        elif other := own.parent or task.undoes or mends:
            base = self._left_by(run, other)
        else:
            base = self.memory.cargoes.of(run).files if sent is None else sent
        if task.undoes:  # it needs the undo before it only for the order
            rows = [row for row in rows if row["depth"] and row["position"] > task.position]
        if not rows:
            return base
        givers = list(map(self._giver, rows))
        if any(giver.depth > task.depth for giver in givers):  # for their place in the order
            needs = self.graph.read("own_needs", task=task.key)[0]["needs"]
            givers.append(Giver(task.id, needs, {}, task.depth, task.position))
        return layers.combine(base, givers)

    def _left_by(self, run: RunRecord, task_id: str) -> Tree:
        if attempts := self.history(run.task_key(task_id)).attempts:
            return self.memory.trees.tree(attempts[-1].files.left)
        return self.start(run, self.graph.task(run, task_id))

    def _upstream(self, task: TaskRecord) -> list[Row]:
        return self.graph.read("givers", task=task.key) if task.prerequisites else []

    def _giver(self, row: Row) -> Giver:
        trees = self.memory.trees
        giver = Giver(row["id"], row["needs"], {}, row["depth"], row["position"])
        for files in (Recorded.model_validate(one).files for one in row["verified"]):
            if giver.depth:  # a repair gives all that it has changed, declared or not
                found = trees.changes(files.start)
                changes = layers.difference(found, trees.changes(files.left))
                return giver._replace(changes=changes, found=found)
            if files.gave:
                return giver._replace(changes=trees.changes(files.gave))
        return giver


def _started(row: Row) -> int:
    return int(row["verified"][0]["started"]) if row["verified"] else 0
