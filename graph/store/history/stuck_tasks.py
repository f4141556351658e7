"""Finds the tasks that will not move by themselves."""

from collections.abc import Callable, Sequence

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.waits import questions
from agenttrace.graph.store.history.attention import (
    asks_operator,
    asks_questions,
    lacks_budget,
    lacks_worker,
)
from agenttrace.graph.store.schedule.lanes import Member, Route
from agenttrace.graph.store.steps.budgets import in_words
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import CLAIMED_FROM, NEEDS_OPERATOR, Role, RunState, TaskState
from agenttrace.views.runs import Attention

MAX_ATTENTION = 20
_MAY_ASK = TaskState.SUSPENDED, TaskState.READY, TaskState.RUNNING  # one answer wakes it
_URGENT_FIRST = sorted(
    NEEDS_OPERATOR | {TaskState.SUSPENDED}, key=lambda s: (s != "uncertain", s == "failed", s)
)


class Asking(Subject):
    def for_operator(
        self, run: RunRecord, states: Sequence[TaskState] = (), limit: int = MAX_ATTENTION
    ) -> list[Attention]:
        states = states or _URGENT_FIRST
        queues = [f"{run.uid}:{state}" for state in states if run.count_by_state[state]]
        found = self._queued(run, queues, limit)[:limit]
        if run.exhausted and run.count_by_state[TaskState.READY] and TaskState.SUSPENDED in states:
            lanes = self.graph.read("lanes", run=run.key)
            ready = [f"{lane['key']}:{TaskState.READY}" for lane in lanes]
            found += self._queued(run, ready, 1)[:1]
        return [item for task in found for item in self.about(run, task)]

    def about(self, run: RunRecord, task: TaskRecord) -> list[Attention]:
        """What an operator can do for a task, if anything."""
        if task.state in NEEDS_OPERATOR:
            budget = self.memory.interruption_budget
            return [] if task.excused else [asks_operator(run.id, task, budget)]
        items = []
        if task.state in _MAY_ASK and questions(task):
            items.append(asks_questions(run.id, task, self.blobs.get))
        is_stopped = task.over_budget or (run.exhausted and task.state is TaskState.READY)
        if is_stopped and (reached := self.memory.budgets.reached_over(run, task)):
            items.append(lacks_budget(run.id, task, *reached, in_words(*reached)))
        return items

    def for_workers(self, run: RunRecord, members: Sequence[Member]) -> list[Attention]:
        unserved = {}
        lanes = self.graph.read("lanes", run=run.key)
        for lane, route in self.graph.readable(lanes, _with_route, run.key):
            for role, state in CLAIMED_FROM.items():
                is_for_agents = route.agent and role is Role.EXECUTOR
                able = (m.serves(role, route) and not m.trouble for m in members)
                if run.count_by_state[state] and not (is_for_agents or any(able)):
                    unserved[f"{lane['key']}:{state}"] = role, route
                    if role is Role.VERIFIER:
                        unserved[f"{lane['key']}:rechecking"] = role, route
        found = self._queued(run, list(unserved), limit=1)
        return [lacks_worker(run.id, task, *unserved[task.queue or ""], members) for task in found]

    def stall(self, run: RunRecord, members: Callable[[], Sequence[Member]]) -> str | None:
        """Without a coordinator no lease lapses and no timer fires, so no state changes."""
        is_stopping = run.cancel and run.state != RunState.CANCELLED
        is_moving = run.state == RunState.RUNNING or is_stopping
        if not is_moving or any(member.role == "coordinator" for member in members()):
            return None
        lanes = self.graph.readable(self.graph.read("lanes", run=run.key), _with_route, run.key)
        if all(route.agent for _, route in lanes):
            return None
        return "no coordinator is running" if members() else "no workers are running"

    def _queued(self, run: RunRecord, queues: list[str], limit: int) -> list[TaskRecord]:
        found = self.graph.found(run.key, "queued", queues=queues, limit=limit) if queues else []
        still = (task for task in found if task.queue in queues)
        return self.graph.with_specs(still, run.key)


def _with_route(lane: Row) -> tuple[Row, Route]:
    return lane, Route.model_validate_json(lane["route"])
