"""An operator's writes: pause, resume, cancel, and rulings on tasks."""

from functools import partial
from itertools import batched

from agenttrace.errors import Conflict
from agenttrace.graph.machine import decisions, runs
from agenttrace.graph.machine.commands import Command
from agenttrace.graph.machine.records import Invalidation, Request, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.runs.relocation import Move
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import SETTLED, TaskState
from agenttrace.text.keys import new_id
from agenttrace.views.runs import Moved

CHUNK_TASKS = 500


class Control(Subject):
    """A ruling is made from one reading of its task, and written only if that still holds."""

    def set_paused(self, run_id: str, paused: bool, actor: str) -> None:
        rule = partial(runs.pause, paused=paused)
        self.graph.apply("pause_run", self.graph.run(run_id).key, [], actor, rule)

    def set_workspace(self, run_id: str, workspace: str, actor: str) -> None:
        run = self.graph.run(run_id)
        if run.is_carried:
            raise Conflict(f"Run {run_id} is carried. Send it other files with `refresh`.")
        move = Move(new_id(), [(run.workspace, workspace)])
        if run.workspace != workspace and not self.move(run.key, workspace, move, actor):
            raise Conflict(f"Run {run_id} has a task under way. Pause it, and let that task end.")

    def move(
        self, run_key: str, workspace: str, move: Move, actor: str, when_idle: bool = True
    ) -> bool:
        found = self.graph.read("agent_folders", run=run_key)
        folders = [row | {"cwd": move.followed(row["cwd"])} for row in found]
        order = {"workspace": workspace, "move": move.id, "when_idle": when_idle, "actor": actor}
        return bool(self.graph.write("move_run", run=run_key, folders=folders, **order))

    def cancel(self, run_id: str, actor: str) -> None:
        run = self.graph.run(run_id)
        self.graph.apply("cancel_run", run.key, [], actor, runs.cancel)
        while self.cancel_tasks(run.key, actor):
            pass
        self.graph.write("stop_expiry", run=run.key)

    def cancel_tasks(self, run_key: str, actor: str) -> bool:
        """One small step of a cancel. False when no task without a lease is left."""
        wanted = list(set(TaskState) - SETTLED)
        rows = self.graph.read("unleased", run=run_key, wanted=wanted, limit=CHUNK_TASKS)
        keys = [row["key"] for row in rows]
        return bool(self.graph.apply("cancel_tasks", run_key, keys, actor, runs.cancel_tasks))

    def rule(
        self,
        run_id: str,
        task_id: str,
        command: Command,
        attempt: int | None,
        by: Request,
        seq: int | None = None,
    ) -> Moved:
        """Apply a command to one task, if `attempt` and the move `seq` are still its latest."""
        while True:
            run = self.memory.staleness.between_markings(run_id)
            task = self.graph.task(run, task_id)
            if task.decided_by == by.id or self.graph.read("has_marking", run=run.key, id=by.id):
                return Moved(tasks={task_id: task.state})
            if attempt not in (None, task.attempts):
                raise Conflict(
                    f"Task {task.id} is now at attempt {task.attempts}, not {attempt}. "
                    f"Look again with `agenttrace status {run_id}`."
                )
            if seq not in (None, task.seq):
                raise Conflict(_overtaken(task))
            if isinstance(order := command(task), Invalidation):
                is_written = self.memory.staleness.invalidate(task, order, by)
            else:
                is_written = bool(self._write(run, [(task, order)], by))
            now = self.graph.task(run, task_id)
            if is_written:
                return Moved(tasks={task_id: now.state})
            # To invalidate fits any state. Other orders were given for the one that was seen.
            fits_any = isinstance(order, Invalidation) and not order.is_retry
            if now.seq != task.seq and now.decided_by != by.id and not fits_any:
                raise Conflict(_overtaken(now))

    def rule_failed(self, run_id: str, command: Command, seq: int | None, by: Request) -> Moved:
        """Apply a command to every task that had failed by event `seq`."""
        run = self.memory.staleness.between_markings(run_id)
        queue = f"{run.uid}:{TaskState.FAILED}"
        rows = self.graph.read("queued", queues=[queue], limit=sum(run.counts))
        moved = Moved(tasks={})
        for keys in batched((row["key"] for row in rows), CHUNK_TASKS):
            failed = self.graph.snapshot(run.key, keys).tasks.values()
            seen = [t for t in failed if t.queue == queue and (seq is None or t.seq <= seq)]
            rulings = []
            for task in seen:
                try:
                    if task.decided_by != by.id and isinstance(order := command(task), Ruling):
                        rulings.append((task, order))
                except Conflict as refusal:
                    moved.skipped[task.id] = str(refusal)
            written = self._write(run, rulings, by)
            for task in self.graph.tasks(run, [task.id for task in seen]):
                if task.key in written or task.decided_by == by.id:
                    moved.tasks[task.id] = task.state
                else:
                    moved.skipped.setdefault(task.id, _overtaken(task))
        if not moved.tasks:
            self.graph.require_stayed(run)
        return moved

    def _write(
        self, run: RunRecord, orders: list[tuple[TaskRecord, Ruling]], by: Request
    ) -> set[str]:
        keys = [task.key for task, _ in orders]
        rule = partial(decisions.order, orders=orders, request=by.id)
        return set(self.graph.apply("command", run.key, keys, by.actor, rule) or ())


def _overtaken(task: TaskRecord) -> str:
    return f"Task {task.id} has changed meanwhile, and is {task.state}. Look at it again."
