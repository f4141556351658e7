"""Drives the store by hand, as workers would."""

from agenttrace.graph.machine.records import Failure, Lease, Report, Request, Verdict
from agenttrace.graph.machine.recovery import rule
from agenttrace.plan.document import Document
from agenttrace.plan.models import Plan
from agenttrace.plan.trust import OPERATOR
from agenttrace.states import Role
from agenttrace.text.keys import new_id
from agenttrace.tools.steps.journal import Written
from agenttrace.tools.steps.protocol import Halt, Wanted
from tests.cypher import directly


class Driver:
    def __init__(self, memory, *tasks, run_id=None, catalog=None, **plan):
        self.memory = memory
        self.leases = memory.leases
        self.id = run_id or new_id()
        written = [{"run": None if task.get("agent") else "true", **task} for task in tasks]
        self.plan = Plan(**{"defaults": {"effect": "idempotent"}, **plan}, tasks=written)
        memory.plans.submit(
            self.plan, run_id=self.id, params={}, workspace="/", catalog=catalog or {}, actor="test"
        )
        self.run = memory.graph.run(self.id)

    def lease(self, *tasks, actor="test"):
        keys = [self.run.task_key(task) for task in tasks]
        tenant = self.memory.graph.tenant
        return Lease(id=new_id(), tenant=tenant, run=self.run.key, tasks=keys, actor=actor)

    def claim(self, *tasks, role=Role.EXECUTOR, by_agent=False):
        """In as many writes as it takes, since some tasks go alone."""
        lease = self.lease(*tasks)
        lease.held_ms, keys = 3600_000 if by_agent else None, lease.tasks
        won = self.leases.claim(role, lease)
        for key in keys if len(keys) > 1 else ():
            if (task := lease.known.get(key)) and not task.lease:
                lease.tasks = [key]
                won += self.leases.claim(role, lease)
        lease.tasks, lease.ahead = keys, []
        return lease, won

    def extend(self, *tasks):
        return self.memory.extensions.extend(self.id, Document(list(tasks)), {}, OPERATOR, "test")

    def finish(self, lease, claims, outcome="succeeded", category="exit"):
        failure = None if outcome == "succeeded" else Failure(category=category, message="it broke")
        reports = [Report(task=claim.key, outcome=outcome, failure=failure) for claim in claims]
        return self.leases.finish(lease, reports)

    def execute(self, *tasks, outcome="succeeded"):
        lease, claims = self.claim(*tasks)
        assert len(claims) == len(tasks)
        self.finish(lease, claims, outcome)

    def verify(self, *tasks, passed=True):
        lease, claims = self.claim(*tasks, role=Role.VERIFIER)
        failure = None if passed else Failure(category="check", message="it is wrong")
        self.leases.judge(lease, [Verdict(task=claim.key, failure=failure) for claim in claims])

    def recover(self, *tasks, answer=None):
        lease, claims = self.claim(*tasks, role=Role.RECOVERY)
        self.leases.recover(lease, [rule(claim, answer, 5, 0) for claim in claims])

    def order(self, task, command, attempt=None, request=None):
        by = Request(request or new_id(), "operator")
        return self.memory.control.rule(self.id, task, command, attempt, by)

    def record(self, pen, name, state, **fields):
        written = Written(name, state, {"key": name, **fields})
        return self.memory.steps.append([pen.prepare(written)])[0]

    def suspend(self, lease, claim, kind, name="w", **wanted):
        first = Written(name, "waiting", {"key": name, "kind": kind})
        self.memory.waiting.open(lease, claim.key, Wanted(name, kind, first, **wanted))
        halt = Halt("wait", "", waits=[name])
        self.leases.finish(lease, [Report(task=claim.key, outcome="suspended", halt=halt)])

    def task(self, task):
        return self.memory.history.task(self.id, task)

    def states(self):
        return {t.id: t.state for t in self.memory.history.tasks(self.id, None, -1, 100_000).tasks}

    def status(self):
        return self.memory.history.status(self.id, list)

    def cypher(self, text):
        """For damaging the graph, and for looking behind the store."""
        return directly(self.memory.graph).query(text).result_set
