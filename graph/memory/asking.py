"""Finds the tasks that will not move by themselves."""

from collections.abc import Sequence

from agenttrace.graph.attention import asks_operator, lacks_worker
from agenttrace.graph.memory.rows import task_view
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.records import Standing, present
from agenttrace.graph.routes import Member, Route
from agenttrace.graph.states import CLAIMED_FROM, Role, TaskState
from agenttrace.graph.views import (
    Attention,
)

MAX_ATTENTION = 20


class Asking:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def for_operator(
        self,
        run: RunRecord,
        states: Sequence[TaskState] = (TaskState.UNCERTAIN, TaskState.HELD, TaskState.FAILED),
    ) -> list[Attention]:
        queues = [f"{run.uid}:{state}" for state in states if run.count_by_state[state]]
        found = self._queued(queues, MAX_ATTENTION)
        return self.attention(run, [task for _, task in found[:MAX_ATTENTION]])

    def attention(self, run: RunRecord, tasks: Sequence[Standing]) -> list[Attention]:
        attention = [asks_operator(run.id, task) for task in tasks]
        for item in attention:
            if item.attempt:
                [row] = self.graph.read("task", task=run.task_key(item.task))
                item.excerpt = task_view(row).attempts[-1].excerpt or ""
        return attention

    def for_workers(self, run: RunRecord, members: Sequence[Member]) -> list[Attention]:
        unserved = {}
        for lane in self.graph.read("lanes", run=run.key):
            route = Route.model_validate_json(lane["route"])
            for role, state in CLAIMED_FROM.items():
                is_awaited = run.count_by_state[state] and not (
                    route.agent and role is Role.EXECUTOR
                )
                if is_awaited and not any(member.serves(role, route) for member in members):
                    unserved[f"{lane['key']}:{state}"] = role, route
                    if role is Role.VERIFIER:
                        unserved[f"{lane['key']}:rechecking"] = role, route
        return [
            lacks_worker(run.id, task, *unserved[queue], members)
            for queue, task in self._queued(list(unserved), limit=1)
        ]

    def _queued(self, queues: list[str], limit: int) -> list[tuple[str, Standing]]:
        rows = self.graph.read("queued", queues=queues, limit=limit) if queues else []
        return [
            (row["queue"], Standing.model_validate(present(task)))
            for row in rows
            for task in row["tasks"]
        ]
