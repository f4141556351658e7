"""An operator's writes: pause, resume, cancel, and rulings on tasks."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

from agenttrace.errors import Conflict
from agenttrace.graph.machine import decisions, runs
from agenttrace.graph.machine.commands import Command
from agenttrace.graph.machine.records import Invalidation, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.runs.relocation import Move
from agenttrace.graph.store.staleness.marking import Staleness
from agenttrace.graph.store.tenant import RunRecord, TenantGraph
from agenttrace.states import SETTLED, TaskState
from agenttrace.text.keys import new_id
from agenttrace.views.runs import Moved

CHUNK_TASKS = 500


class Control:
    """A ruling is made from one reading of its task, and written only if that still holds."""

    def __init__(self, graph: TenantGraph, staleness: Staleness) -> None:
        self.graph = graph
        self.staleness = staleness

    def set_paused(self, run_id: str, paused: bool, actor: str) -> None:
        rule = partial(runs.pause, paused=paused)
        self.graph.apply("pause_run", self.graph.run(run_id).key, [], actor, rule)

    def set_workspace(self, run_id: str, workspace: str, actor: str) -> None:
        run = self.graph.run(run_id)
        move = Move(new_id(), [(run.workspace, workspace)])
        if run.workspace != workspace and not self.move(run.key, workspace, move, actor):
            raise Conflict(f"Run {run_id} has a task under way. Pause it, and let that task end.")

    def move(
        self, run_key: str, workspace: str, move: Move, actor: str, when_idle: bool = True
    ) -> bool:
        found = self.graph.read("agent_folders", run=run_key)
        folders = [row | {"cwd": move.followed(row["cwd"])} for row in found]
        order = {"workspace": workspace, "move": move.id, "when_idle": when_idle}
        return bool(
            self.graph.write("move_run", run=run_key, actor=actor, folders=folders, **order)
        )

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
        *,
        attempt: int | None,
        request: str,
        actor: str,
    ) -> Moved:
        """Apply a command to one task, if `attempt` is still its latest."""
        while True:
            run = self.staleness.between_markings(run_id)
            task = self.graph.task(run, task_id)
            if task.decided_by == request or self.staleness.has_marking(run, request):
                return Moved(tasks={task_id: task.state})
            if attempt not in (None, task.attempts):
                raise Conflict(
                    f"Task {task.id} is now at attempt {task.attempts}, not {attempt}. "
                    f"Look again with `agenttrace status {run_id}`."
                )
            if isinstance(order := command(task), Invalidation):
                is_written = self.staleness.invalidate(run, task, order, request, actor)
            else:
                is_written = bool(self._write(run, [(task, order)], request, actor))
            now = self.graph.task(run, task_id)
            if is_written:
                return Moved(tasks={task_id: now.state})
            # To invalidate fits any state. Other orders were given for the one that was seen.
            fits_any = isinstance(order, Invalidation) and not order.is_retry
            if now.seq != task.seq and now.decided_by != request and not fits_any:
                raise Conflict(_overtaken(now))

    def rule_failed(
        self, run_id: str, command: Command, *, seq: int | None, request: str, actor: str
    ) -> Moved:
        """Apply a command to every task that had failed by event `seq`."""
        run = self.staleness.between_markings(run_id)
        queue = f"{run.uid}:{TaskState.FAILED}"
        rows = self.graph.read("queued", queues=[queue], limit=sum(run.counts))
        moved = Moved(tasks={})
        for keys in batched((row["key"] for row in rows), CHUNK_TASKS):
            failed = self.graph.snapshot(run.key, keys).tasks.values()
            seen = [t for t in failed if t.queue == queue and (seq is None or t.seq <= seq)]
            part = self._apply(run, seen, command, request, actor)
            moved.tasks |= part.tasks
            moved.skipped |= part.skipped
        return moved

    def _apply(
        self,
        run: RunRecord,
        tasks: Sequence[TaskRecord],
        command: Command,
        request: str,
        actor: str,
    ) -> Moved:
        moved = Moved(tasks={})
        rulings = []
        for task in tasks:
            try:
                if task.decided_by != request and isinstance(order := command(task), Ruling):
                    rulings.append((task, order))
            except Conflict as refusal:
                moved.skipped[task.id] = str(refusal)
        written = self._write(run, rulings, request, actor)
        for task in self.graph.tasks(run, [task.id for task in tasks]):
            if task.key in written or task.decided_by == request:
                moved.tasks[task.id] = task.state
            else:
                moved.skipped.setdefault(task.id, _overtaken(task))
        return moved

    def _write(
        self, run: RunRecord, rulings: Sequence[tuple[TaskRecord, Ruling]], request: str, actor: str
    ) -> set[str]:
        keys = [task.key for task, _ in rulings]
        rule = partial(decisions.order, orders=rulings, request=request)
        return set(self.graph.apply("command", run.key, keys, actor, rule) or ())


def _overtaken(task: TaskRecord) -> str:
    return f"Task {task.id} has changed meanwhile, and is {task.state}. Look at it again."
