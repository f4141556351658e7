"""The tasks of one message, worked on in turn and written back together."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, pairwise, takewhile

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.dispatch import batching
from agenttrace.errors import Unavailable
from agenttrace.graph.database.connection import persist
from agenttrace.graph.machine.records import Report
from agenttrace.graph.store.schedule.lanes import Pace
from agenttrace.states import Role
from agenttrace.tools.protocol import Call
from agenttrace.workers.job import Job, log_endings

LOOK_SECONDS = 0.1  # how soon a batch hears of a pause or a cancel

type Lone = Callable[[Job], Call | None]
"""The call that is all there is to a job, if so. The tool host may make it before its turn."""


def _none(_: Job) -> None:
    return None


class Batch:
    def __init__(self, role: Role, jobs: list[Job], pace: Pace | None, broker: Broker) -> None:
        self.role = role
        self.pace = pace
        self.broker = broker
        self.memory, self.lease = jobs[0].memory, jobs[0].lease
        self.jobs = jobs
        self.endings: list[tuple[Job, str]] = []
        """Those that are written, and not yet in the worker's log."""
        self._waiting = deque(jobs)
        self._called_off: list[Job] = []
        self._starts: list[float] = []
        self._looked = time.monotonic()
        self._turn = threading.Lock()

    def work[T](
        self, on: Callable[[Job], T], write: Callable[[list[T]], None], lone: Lone = _none
    ) -> None:
        """Whatever happens to one task, those before it are written and the rest handed back."""
        ended: list[T] = []
        trouble: list[Exception] = []

        def settle() -> None:
            with self._turn:
                done, ended[:] = ended[:], []
                unbegun = self._call_off()
                self._note_pace()
                if unbegun:
                    rest = self.lease.model_copy(update={"tasks": [j.claim.key for j in unbegun]})
                    persist(lambda: self.memory.leases.hand_back(rest))
                if done:
                    write(done)

        def settle_early() -> None:
            try:
                settle()
            except Exception as error:
                trouble.append(error)
            self.broker.ring(self.lease.tenant)
            self.log()

        # A thread, because the task that is slow may be hashing a file as well as running a tool.
        limit = threading.Timer(batching.LIMIT_SECONDS, settle_early)
        if len(self._waiting) > 1:
            limit.start()
        try:
            while job := self._next(lone):
                ending = on(job)
                if job.carrier:
                    job.carrier.close()
                with self._turn:
                    ended.append(ending)
                if not job.runner.guard.takes_more or self._is_halted(job):
                    with self._turn:
                        self._called_off = self._call_off()
        finally:
            self.jobs[0].runner.abandon_ahead()
            limit.cancel()
            if limit.ident:
                limit.join()
            settle()
        if trouble:
            raise trouble[0]

    def log(self) -> None:
        endings, self.endings = self.endings, []
        log_endings(endings)

    def finish(self, reports: list[Report]) -> None:
        persist(lambda: self.memory.leases.finish(self.lease, reports))

    def _next(self, lone: Lone = _none) -> Job | None:
        with self._turn:
            if not self._waiting:
                return None
            self._starts.append(time.monotonic())
            job = self._waiting.popleft()
            if not (ahead := job.runner.ahead).is_under_way and (self._waiting or ahead.calls):
                calls = takewhile(bool, map(lone, islice([job, *self._waiting], ahead.room() + 1)))
                ahead.offer(list(filter(None, calls))[1:])
            return job

    def _call_off(self) -> list[Job]:
        """Takes away the jobs that have not begun."""
        begun = self.jobs[0].runner.ahead.call_off() if self._waiting else set()
        unbegun = self._called_off + [job for job in self._waiting if job.claim.id not in begun]
        self._waiting = deque(job for job in self._waiting if job.claim.id in begun)
        self._called_off = []
        return unbegun

    def _is_halted(self, job: Job) -> bool:
        if not self._waiting or time.monotonic() - self._looked < LOOK_SECONDS:
            return False
        self._looked = time.monotonic()
        try:
            run = self.memory.graph.run(job.claim.run.id)
        except Unavailable:
            return False
        return run.cancel or (run.pause and self.role is Role.EXECUTOR)

    def _note_pace(self) -> None:
        pace, self.pace = self.pace, None
        took = [end - start for start, end in pairwise([*self._starts, time.monotonic()])]
        if pace and (revised := batching.revised(pace, took)):
            with suppress(Unavailable):
                self.memory.schedule.set_pace(pace.key, revised)


class Turns(Batch):
    """External tasks. One is held at a time, and the write that ends it begins the next."""

    def work[T](
        self, on: Callable[[Job], T], write: Callable[[list[T]], None], lone: Lone = _none
    ) -> None:
        while job := self._next():
            write([on(job)])
        self._note_pace()

    def finish(self, reports: list[Report]) -> None:
        [job], [report] = self.jobs, reports
        is_late = time.monotonic() - self._starts[0] > batching.LIMIT_SECONDS
        if is_late or not (self.lease.ahead and job.runner.guard.takes_more):
            super().finish(reports)
        elif claim := persist(lambda: self.memory.leases.advance(self.lease, report)):
            job.clean_up()
            self.jobs[0] = Job(job.settings, self.memory, self.lease, claim, job.runner, job.broker)
            self.jobs[0].note_secrets()
            self._waiting.append(self.jobs[0])
