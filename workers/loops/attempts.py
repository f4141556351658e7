"""The attempts in a keeper's hands, from their claims to their reports."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agenttrace.coordinator.broker import Broker
from agenttrace.errors import AgentTraceError, Unavailable
from agenttrace.graph.database.connection import persist
from agenttrace.graph.machine.records import Lease, Report
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.manager import Store
from agenttrace.states import Role
from agenttrace.text.keys import new_lease_id
from agenttrace.tools.context import LeaseLost
from agenttrace.tools.steps.journal import Written
from agenttrace.workers.executor.attempts import before_its_tool, report_of, seconds_for
from agenttrace.workers.executor.outputs import with_outputs_on_disk
from agenttrace.workers.job import Job, log_endings
from agenttrace.workers.loops.protocol import Asked
from agenttrace.workers.loops.renewal import Held, Renewals
from agenttrace.workers.setup import WorkerSetup
from agenttrace.workers.tools import step_requests
from agenttrace.workers.tools.invoking import conclude, why_not_started
from agenttrace.workers.tools.logs import Trail, remove
from agenttrace.workers.tools.runner import Ending, Runner


@dataclass(eq=False)
class Attempt:
    job: Job
    held: Held
    trail: Trail
    seconds: float
    deadline: float
    ending: Ending | None
    """Set once it is known, which may be before the call has stopped."""
    records: deque[Asked] = field(default_factory=deque)
    stop_by: float | None = None
    has_printed: bool = False


class Holder:
    """All that a keeper writes to the graph."""

    def __init__(self, setup: WorkerSetup, tenant: str, runner: Runner) -> None:
        self.setup, self.tenant, self.runner = setup, tenant, runner
        self.folder = runner.guard.folder
        self.memory = Store(setup.settings).memory(tenant)
        self.broker = Broker(setup.settings.broker_url)
        renewing = Store(setup.settings, needs_whole=False)  # as the guard's
        self.renewals = Renewals(renewing.memory(tenant).leases, runner.guard.lock)

    def claim(self, wanted: dict[str, Claim]) -> list[Attempt]:
        """For tasks of one run. They get one lease, which each leaves by itself."""
        name, leases, run = self.setup.name, self.memory.leases, next(iter(wanted.values())).run.key
        lease = Lease(
            id=new_lease_id(name), tenant=self.tenant, run=run, tasks=[*wanted], actor=name
        )
        lease.known, asked_at = dict(wanted), time.monotonic()
        try:
            self.folder.note_lease(lease)
            claims = leases.claim(Role.EXECUTOR, lease)
        except Unavailable:
            asked_at, claims = persist(lambda: (time.monotonic(), leases.reclaim(lease)))
        except OSError:  # its disk is full, and they are offered again
            claims = []
        if not claims:
            self.folder.forget_lease(lease)
            return []
        seconds = min(claim.lease_ms for claim in claims) / 1000
        held = Held(lease, seconds, asked_at, {claim.key for claim in claims})
        self.renewals.held[lease.id] = held
        self.renewals.write_deadline()
        self.runner.guard.watch_deadline()
        self.runner.recorded_code = None
        return [self._attempt(held, claim) for claim in claims]

    def _attempt(self, held: Held, claim: Claim) -> Attempt:
        job = Job(self.setup.settings, self.memory, held.lease, claim, self.runner, self.broker)
        job.log = str(self.folder.file(claim.key, "log"))
        job.note_code()
        trail = Trail(self.memory, held.lease, self.folder, claim, job.mask, job.log)
        seconds, ending = seconds_for(job), before_its_tool(job) or why_not_started(job)
        return Attempt(job, held, trail, seconds, time.monotonic() + seconds, ending)

    def record(self, attempts: Sequence[Attempt], may_act: bool) -> Iterator[tuple[Asked, Any]]:
        """One write for the next record of each. Gives the requests with their answers."""
        sent = []
        for attempt in attempts:
            record = Written(*(asked := attempt.records.popleft()).request.argument)
            if record.state == "begun" and attempt.ending:
                yield asked, LeaseLost()
            elif record.state != "begun" or may_act:  # else it waits for the end of its process
                try:
                    sent.append((attempt.job, asked, step_requests.prepare(attempt.job, record)))
                except AgentTraceError as refusal:
                    yield asked, refusal
        taken = persist(partial(self.memory.steps.append, [one[2] for one in sent])) if sent else []
        for (job, asked, append), answer in zip(sent, taken, strict=True):
            yield asked, step_requests.answer_to(job, append, answer)

    def report(self, ended: Sequence[Attempt], apart: bool = False) -> None:
        by_lease: dict[str, dict[Attempt, Report]] = defaultdict(dict)
        for attempt in ended:
            assert attempt.ending
            attempt.job.note_code()
            ending = conclude(attempt.job, attempt.ending)
            ending = with_outputs_on_disk(attempt.job, ending, shares_guard=True)
            report = report_of(attempt.job, ending)
            report.apart = apart
            by_lease[attempt.held.lease.id][attempt] = report
        for reports in by_lease.values():
            held = next(iter(reports)).held
            persist(partial(self.memory.leases.finish, held.lease, list(reports.values())))
            held.tasks.difference_update(report.task for report in reports.values())
            held.lease.due.clear()
            if not held.tasks:
                del self.renewals.held[held.lease.id]
                self.folder.forget_lease(held.lease)
            for attempt in reports:
                attempt.trail.drop_live_log()
                remove(attempt.job.log)
            log_endings((a.job, f"attempt {report.outcome}") for a, report in reports.items())
        if ended:
            self.broker.ring(self.tenant)

    def give_up(self, left: Collection[Attempt], reason: str, culprits: list[str] | None) -> None:
        """Their host is gone. If no `culprits` are known, any task may have been the cause."""
        for attempt in left:
            while attempt.has_printed:  # its live log is all that it will have
                attempt.has_printed = attempt.trail.ship_log(to_end=True)
        log_endings((attempt.job, f"interrupted: {reason}") for attempt in left)
        for held in list(self.renewals.held.values()):
            persist(partial(self.memory.leases.displace, held.lease, reason, culprits))
            self.folder.forget_lease(held.lease)
        self.broker.ring(self.tenant)
