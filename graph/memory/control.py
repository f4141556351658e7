"""An operator's writes: pause, resume, cancel, and rulings on tasks."""

from collections.abc import Sequence
from itertools import batched

from agenttrace.graph.commands import Command
from agenttrace.graph.errors import Conflict
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.records import Standing, present
from agenttrace.graph.states import TaskState
from agenttrace.graph.views import Moved

CHUNK_TASKS = 500


def require_attempt(run_id: str, task: Standing, attempt: int | None, request: str) -> None:
    if attempt not in (None, task.attempts) and task.decided_by != request:
        raise Conflict(
            f"Task {task.id} is now at attempt {task.attempts}, not {attempt}. "
            f"Look again with `agenttrace status {run_id}`."
        )


class Control:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def set_paused(self, run_id: str, paused: bool, actor: str) -> None:
        self.graph.record("pause_run", run=self.graph.run(run_id).key, actor=actor, pause=paused)

    def cancel(self, run_id: str, actor: str) -> None:
        run = self.graph.run(run_id)
        self.graph.record("cancel_run", run=run.key, actor=actor)
        while self.cancel_tasks(run.key, actor):
            pass
        self.graph.write("stop_expiry", run=run.key)

    def cancel_tasks(self, run_key: str, actor: str) -> bool:
        """One small step of a cancel. False when no task without a lease is left."""
        return bool(self.graph.record("cancel_tasks", run=run_key, actor=actor, limit=CHUNK_TASKS))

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
        run = self.graph.open_run(run_id)
        task = self.graph.standing(run, task_id)
        require_attempt(run_id, task, attempt, request)
        moved = self._apply(run, [task], command, request, actor)
        if moved.skipped:
            raise Conflict(moved.skipped[task_id])
        return moved

    def rule_failed(
        self, run_id: str, command: Command, *, seq: int | None, request: str, actor: str
    ) -> Moved:
        """Apply a command to every task that had failed by event `seq`."""
        run = self.graph.open_run(run_id)
        queue = f"{run.uid}:{TaskState.FAILED}"
        [row] = self.graph.read("queued", queues=[queue], limit=sum(run.counts))
        failed = [Standing.model_validate(present(task)) for task in row["tasks"]]
        seen = [task for task in failed if seq is None or task.seq <= seq]
        moved = Moved(tasks={})
        for chunk in batched(seen, CHUNK_TASKS):
            part = self._apply(run, chunk, command, request, actor)
            moved.tasks |= part.tasks
            moved.skipped |= part.skipped
        return moved

    def _apply(
        self, run: RunRecord, tasks: Sequence[Standing], command: Command, request: str, actor: str
    ) -> Moved:
        moved = Moved(tasks={})
        items = []
        for task in tasks:
            try:
                if task.decided_by != request:
                    items.append({**command(task).as_item(), "seen": task.seq})
            except Conflict as refusal:
                moved.skipped[task.id] = str(refusal)
        rows = self.graph.record("command", run=run.key, actor=actor, items=items, request=request)
        written = {key for row in rows for key in row["tasks"]}
        for task in self.graph.standings([task.key for task in tasks]):
            if task.key in written or task.decided_by == request:
                moved.tasks[task.id] = task.state
            else:
                moved.skipped.setdefault(task.id, f"Task {task.id} became {task.state} meanwhile.")
        return moved
