"""Outside agents' claims. They go through the same writes as the executors' own."""

import math
import re
from typing import NamedTuple

from pydantic import Json

from agenttrace.errors import ClaimLost, NotFound
from agenttrace.graph.machine.records import Failure, Lease, Place, Report
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.store.history.reading import History
from agenttrace.graph.store.leases.holding import Leases
from agenttrace.graph.store.tenant import RunRecord, TenantGraph
from agenttrace.model import Model
from agenttrace.plan.models import Task
from agenttrace.states import Category, Outcome, Role, RunState, TaskState
from agenttrace.text.keys import key_of, new_id
from agenttrace.views.claims import ClaimView, Note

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
    def is_claimable(self) -> bool:
        return self.state is TaskState.READY and not self.due_in_ms

    @property
    def is_past_deadline(self) -> bool:
        return (self.spent_ms or 0) >= (self.spec.deadline or math.inf) * 1000

    @property
    def is_over_time(self) -> bool:
        timeout_ms = (self.spec.timeout or math.inf) * 1000
        return self.is_past_deadline or self.latest[0].age_ms >= timeout_ms


class Unclaimed(NamedTuple):
    soon: bool
    """A task is about to be ready."""
    taken_over: str | None = None


def claim_id(lease: Lease) -> str:
    return f"{lease.run}.{lease.tasks[0]}.{lease.id}"


class Agents:
    def __init__(self, graph: TenantGraph, leases: Leases, history: History) -> None:
        self.graph = graph
        self.leases = leases
        self.history = history

    def tasks(
        self, run_key: str, task: str | None = None, limit: int = MAX_TASKS_A_LOOK
    ) -> list[AgentTask]:
        rows = self.graph.read("agent_tasks", run=run_key, task=task, limit=limit)
        return self.graph.readable(rows, AgentTask.model_validate, run_key)

    def backlog(self, run_key: str) -> int:
        return int(self.graph.read("agent_backlog", run=run_key)[0]["ready"])

    def claim(
        self,
        run: RunRecord,
        agent: str,
        request: str,
        *,
        task: str | None,
        seconds: float | None,
        default_seconds: float,
        place: Place | None,
        take_over: bool,
    ) -> tuple[Lease, Claim] | Unclaimed:
        """The same `request` gets the same claim."""
        lease_id = key_of(agent, request)
        found = self.tasks(run.key, task)
        if won := [one for one in found if one.lease == lease_id]:
            lease = self._lease(run.key, won[0].key, lease_id, agent)
            return lease, self.hold(lease)
        own = [t for t in found if [agent] == [a.agent for a in t.latest]]
        if take_over and own and run.state == RunState.RUNNING:
            if (held := own[0]).holder and held.lease:
                earlier = self._lease(run.key, held.key, held.lease, agent)
                self.leases.interrupt(earlier, "its agent took the task over", charged=False)
            if held.holder or held.is_nearly_ready:
                return Unclaimed(soon=True, taken_over=held.id)
            found = own + found
        for one in (one for one in found if one.is_claimable and not one.is_past_deadline):
            lease = self._lease(run.key, one.key, lease_id, agent)
            held_ms = round((seconds or one.spec.lease or default_seconds) * 1000)
            for claim in self.leases.claim(Role.EXECUTOR, lease, held_ms, place):
                return lease, claim
        is_listing = bool(self.graph.read("listing_tests", run=run.key))
        return Unclaimed(soon=is_listing or any(one.is_nearly_ready for one in found))

    def note_handoff(self, lease: Lease) -> None:
        items = [{"task": task} for task in lease.tasks]
        self.graph.record_under(lease, "hand_off", items=items)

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
            secrets=row["secrets"],
            lease_seconds=row["held_ms"] and row["held_ms"] / 1000,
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
            for task in self.tasks(row["run"]):
                lease = self._lease(row["run"], task.key, task.lease or new_id(), actor)
                if task.holder and row["cancelled"]:
                    self.leases.finish(lease, [Report(task=task.key, outcome=Outcome.CANCELLED)])
                elif task.holder and task.is_over_time:
                    self._fail(lease, Category.TIMEOUT, "its agent ran out of time")
                elif task.is_claimable and task.is_past_deadline:
                    self.leases.claim(Role.EXECUTOR, lease, held_ms=SOON_MS)
                    self._fail(lease, Category.NOT_STARTED, "no agent took it in time")

    def _fail(self, lease: Lease, category: Category, message: str) -> None:
        outcome = Outcome.TIMED_OUT if category is Category.TIMEOUT else Outcome.FAILED
        failure = Failure(category=category, message=message)
        self.leases.finish(lease, [Report(task=lease.tasks[0], outcome=outcome, failure=failure)])

    def notes(self, run: RunRecord, task: str | None, limit: int) -> list[Note]:
        rows = self.graph.read("run_notes", run=run.key, task=task, limit=limit)
        return [Note.model_validate(row) for row in reversed(rows)]

    def _lease(self, run_key: str, task_key: str, id: str, actor: str) -> Lease:
        return Lease(id=id, tenant=self.graph.tenant, run=run_key, tasks=[task_key], actor=actor)
