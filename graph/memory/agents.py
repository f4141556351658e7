"""Outside agents' claims. They go through the same writes as the executors' own."""

import re
from collections.abc import Iterator

from pydantic import Json

from agenttrace.graph.claims import ClaimView, Note
from agenttrace.graph.errors import ClaimLost, NotFound
from agenttrace.graph.keys import key_of
from agenttrace.graph.memory.history import History
from agenttrace.graph.memory.leases import Leases
from agenttrace.graph.memory.tenant import RunRecord, TenantGraph
from agenttrace.graph.model import Model
from agenttrace.graph.plan.models import Task
from agenttrace.graph.records import Claim, Failure, Lease, Report
from agenttrace.graph.states import Category, Outcome, Role, TaskState

MAX_TASKS_A_LOOK = 2000
SOON_MS = 3000


class Latest(Model):
    agent: str
    age_ms: int


class AgentTask(Model):
    key: str
    id: str
    state: TaskState
    lease: str | None
    spec: Json[Task]
    due_in_ms: int | None
    spent_ms: int | None
    latest: list[Latest]

    @property
    def holder(self) -> str | None:
        return self.latest[0].agent if self.state is TaskState.RUNNING else None

    @property
    def is_nearly_ready(self) -> bool:
        return self.state is TaskState.RECOVERING or (self.due_in_ms or SOON_MS) < SOON_MS

    @property
    def is_over_time(self) -> bool:
        limits = (self.spec.timeout, self.latest[0].age_ms), (self.spec.deadline, self.spent_ms)
        return any(limit and (spent or 0) >= limit * 1000 for limit, spent in limits)


def claim_id(lease: Lease) -> str:
    return f"{lease.run}.{lease.tasks[0]}.{lease.id}"


class Agents:
    def __init__(self, graph: TenantGraph, leases: Leases, history: History) -> None:
        self.graph = graph
        self.leases = leases
        self.history = history

    def tasks(self, run_key: str) -> list[AgentTask]:
        rows = self.graph.read("agent_tasks", run=run_key, limit=MAX_TASKS_A_LOOK)
        return list(map(AgentTask.model_validate, rows))

    def claim(
        self,
        run: RunRecord,
        agent: str,
        request: str,
        *,
        task: str | None,
        seconds: float | None,
        default_seconds: float,
        cwd: str | None,
        take_over: bool,
    ) -> tuple[Lease, Claim] | bool:
        """Else whether a task is about to be ready. The same `request` gets the same claim."""
        lease_id = key_of(agent, request)
        found = [one for one in self.tasks(run.key) if task in (None, one.id)]
        if won := [one for one in found if one.lease == lease_id]:
            lease = self._lease(run.key, won[0].key, lease_id, agent)
            return lease, self.hold(lease)
        if take_over and (own := [t for t in found if [agent] == [a.agent for a in t.latest]]):
            if (held := own[0]).holder and held.lease:
                earlier = self._lease(run.key, held.key, held.lease, agent)
                self.leases.interrupt(earlier, "its agent took the task over", charged=False)
                return True
            if held.is_nearly_ready:
                return True
            found = own + found
        for one in (one for one in found if one.state is TaskState.READY and not one.due_in_ms):
            lease = self._lease(run.key, one.key, lease_id, agent)
            held_ms = round((seconds or one.spec.lease or default_seconds) * 1000)
            for claim in self.leases.claim(Role.EXECUTOR, lease, held_ms, cwd):
                return lease, claim
        return any(one.is_nearly_ready for one in found)

    def note_handoff(self, lease: Lease) -> None:
        items = [{"task": task} for task in lease.tasks]
        self.graph.record("hand_off", run=lease.run, actor=lease.actor, lease=lease.id, items=items)

    def find(self, claim: str) -> tuple[Lease, ClaimView]:
        parts = re.fullmatch(r"([0-9a-f]{24})\.([0-9a-f]{24})\.([0-9a-f]{24})", claim.strip())
        names = dict(zip(("run", "task", "lease"), parts.groups(), strict=True)) if parts else {}
        if not (rows := names and self.graph.read("claim_attempt", **names)):
            raise NotFound(f"There is no claim {claim[:100]!r}. `agenttrace claim` prints one.")
        [row] = rows
        task = self.history.task(row["run"], row["task"])
        attempt = task.attempts[row["number"] - 1]
        is_open = attempt.outcome in (None, Outcome.SUCCEEDED) and attempt is task.attempts[-1]
        is_settled = task.state in (
            TaskState.VERIFIED,
            TaskState.FAILED,
            TaskState.UNCERTAIN,
            TaskState.CANCELLED,
        )
        view = ClaimView(
            run=row["run"],
            task=task.id,
            attempt=attempt.number,
            state=task.state,
            outcome=attempt.outcome,
            verified=None
            if is_open and not is_settled
            else is_open and task.state is TaskState.VERIFIED,
            reason=attempt.error or task.reason,
            excerpt=attempt.excerpt,
            checks=attempt.checks,
        )
        return self._lease(names["run"], names["task"], names["lease"], row["agent"]), view

    def hold(self, lease: Lease) -> Claim:
        """Renews the lease, or says that it is gone."""
        for claim in self.leases.reclaim(lease):
            return claim
        raise ClaimLost("The claim has ended: stop working on the task. `claim` gives another.")

    def end(self, claim: str, report: Report) -> ClaimView:
        """Sending the same ending again is no error."""
        lease, _ = self.find(claim)
        self.leases.finish(lease, [report])
        view = self.find(claim)[1]
        ended_as = Outcome.SUCCEEDED if view.outcome is Outcome.REJECTED else view.outcome
        if ended_as is not report.outcome:
            raise ClaimLost(f"The claim had ended already, as {view.outcome}. Stop working on it.")
        return view

    def end_overdue(self, actor: str) -> None:
        """No guard stands beside an agent, so a cancel or a time limit ends its claim from here."""
        for row in self.graph.read("agent_runs"):
            for lease, task in self._held(row["run"], actor):
                if row["cancelled"]:
                    self.leases.finish(lease, [Report(task=task.key, outcome=Outcome.CANCELLED)])
                elif task.is_over_time:
                    failure = Failure(
                        category=Category.TIMEOUT, message="its agent ran out of time"
                    )
                    report = Report(task=task.key, outcome=Outcome.TIMED_OUT, failure=failure)
                    self.leases.finish(lease, [report])

    def notes(self, run: RunRecord, task_key: str | None, limit: int) -> list[Note]:
        rows = self.graph.read("run_notes", run=run.key, task=task_key, limit=limit)
        return [Note.model_validate(row) for row in reversed(rows)]

    def _held(self, run_key: str, actor: str) -> Iterator[tuple[Lease, AgentTask]]:
        for task in self.tasks(run_key):
            if task.holder and task.lease:
                yield self._lease(run_key, task.key, task.lease, actor), task

    def _lease(self, run_key: str, task_key: str, id: str, actor: str) -> Lease:
        return Lease(id=id, tenant=self.graph.tenant, run=run_key, tasks=[task_key], actor=actor)
