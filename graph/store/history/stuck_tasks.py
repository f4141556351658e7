"""Finds the tasks that will not move by themselves."""

from collections.abc import Sequence

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.history.attention import asks_operator, lacks_worker
from agenttrace.graph.store.history.rows import task_view
from agenttrace.graph.store.schedule.lanes import Member, Route
from agenttrace.graph.store.tenant import RunRecord, TenantGraph
from agenttrace.states import CLAIMED_FROM, WAITS_FOR_ANSWER, Role, TaskState
from agenttrace.views.runs import Attention

MAX_ATTENTION = 20
_MOST_URGENT_FIRST = (
    TaskState.UNCERTAIN,
    *sorted(WAITS_FOR_ANSWER - {TaskState.UNCERTAIN}),
    TaskState.FAILED,
)


class Asking:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def for_operator(
        self,
        run: RunRecord,
        states: Sequence[TaskState] = _MOST_URGENT_FIRST,
    ) -> list[Attention]:
        queues = [f"{run.uid}:{state}" for state in states if run.count_by_state[state]]
        found = self._queued(run, queues, MAX_ATTENTION)
        return self.attention(run, [task for _, task in found[:MAX_ATTENTION]])

    def attention(self, run: RunRecord, tasks: Sequence[TaskRecord]) -> list[Attention]:
        attention = [asks_operator(run.id, task) for task in tasks]
        for item in attention:
            if item.attempt:
                [row] = self.graph.read("task", task=run.task_key(item.task))
                item.excerpt = task_view(row).attempts[-1].excerpt or ""
        return attention

    def for_workers(self, run: RunRecord, members: Sequence[Member]) -> list[Attention]:
        unserved = {}
        lanes = self.graph.read("lanes", run=run.key)
        for lane, route in self.graph.readable(lanes, _with_route, run.key):
            for role, state in CLAIMED_FROM.items():
                is_awaited = run.count_by_state[state] and not (
                    route.agent and role is Role.EXECUTOR
                )
                able = (m.serves(role, route) and not m.trouble for m in members)
                if is_awaited and not any(able):
                    unserved[f"{lane['key']}:{state}"] = role, route
                    if role is Role.VERIFIER:
                        unserved[f"{lane['key']}:rechecking"] = role, route
        return [
            lacks_worker(run.id, task, *unserved[queue], members)
            for queue, task in self._queued(run, list(unserved), limit=1)
        ]

    def _queued(
        self, run: RunRecord, queues: list[str], limit: int
    ) -> list[tuple[str, TaskRecord]]:
        rows = self.graph.read("queued", queues=queues, limit=limit) if queues else []
        queue_of = {row["key"]: row["queue"] for row in rows}
        tasks = self.graph.snapshot(run.key, list(queue_of)).tasks if rows else {}
        still = (task for task in tasks.values() if task.queue == queue_of[task.key])
        return self.graph.readable(still, lambda task: task.spec and (task.queue, task), run.key)


def _with_route(lane: Row) -> tuple[Row, Route]:
    return lane, Route.model_validate_json(lane["route"])
