"""A slot takes one message at a time: it claims the tasks, works on them, and writes back."""

import fcntl
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from agenttrace.coordinator.broker import Broker
from agenttrace.errors import Unavailable
from agenttrace.graph.database.connection import GivenUp, persist
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.manager import Memory, Store
from agenttrace.graph.store.schedule.lanes import Pace
from agenttrace.states import Role, TaskState
from agenttrace.system.credentials import inherited
from agenttrace.system.disk import is_disk_full, spare_bytes
from agenttrace.text.keys import new_lease_id
from agenttrace.workers.batch import Batch, Turns
from agenttrace.workers.executor.attempts import execute
from agenttrace.workers.guard.handle import GuardHandle, Interrupted
from agenttrace.workers.job import Job, log_endings
from agenttrace.workers.loops.handover import HANDOVER_SECONDS, Keepers
from agenttrace.workers.recovery.rulings import recover
from agenttrace.workers.relay import Relay
from agenttrace.workers.setup import WorkerSetup
from agenttrace.workers.tools.logs import give_up
from agenttrace.workers.tools.runner import Runner
from agenttrace.workers.verifier.verdicts import verify

WORK: Mapping[Role, Callable[[Batch], None]] = {
    Role.EXECUTOR: execute,
    Role.VERIFIER: verify,
    Role.RECOVERY: recover,
}

log = logging.getLogger(__name__)


class Slot:
    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self.store = Store(setup.settings)
        self.broker = Broker(setup.settings.broker_url)
        self.runner = self._new_runner()
        self.keepers = Keepers(setup)

    def close(self) -> None:
        # With a lease open we are being killed, and the guard must live to report it.
        if not self.runner.guard.has_lease:
            self.runner.close()
            self.keepers.close()

    def pass_on(self, tenant: str, run: str, tasks: list[str], pace: Pace | None) -> list[str]:
        """For tasks whose tool shares a loop. Returns those that need a process of their own."""
        if spare_bytes(self.setup.settings.home) < 0:
            return []
        memory = self.store.memory(tenant)
        with suppress(Unavailable):  # they are offered again
            if pace and pace.seconds != HANDOVER_SECONDS:
                memory.schedule.set_pace(pace.key, HANDOVER_SECONDS)
            due = [task for task in memory.leases.read(run, tasks) if task.state is TaskState.READY]
            own = self.keepers.pass_on(tenant, due)
            self.broker.ring(tenant)
            return [task.key for task in own]
        return []

    def work(
        self,
        tenant: str,
        run: str,
        tasks: list[str],
        suspect: bool,
        pace: Pace | None,
        relay: Relay,
    ) -> None:
        """Of the tasks that are suspected of killing workers, a worker takes one at a time.

        So the culprit spends its last interruptions without taking its neighbours with it.
        """
        if not suspect:
            with self.store.database.connected():
                while tasks:
                    self._work(tenant, run, tasks, pace, relay)
                    tasks, pace = relay.next_tasks(tenant), None
            return
        relay.room = 0
        try:
            fcntl.lockf(self.setup.quarantine, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return  # it is offered again
        try:
            self._work(tenant, run, tasks, pace, relay)
        finally:
            fcntl.lockf(self.setup.quarantine, fcntl.LOCK_UN)

    def _work(
        self, tenant: str, run: str, tasks: list[str], pace: Pace | None, relay: Relay
    ) -> None:
        if spare_bytes(self.setup.settings.home) < 0:
            return  # it is offered again
        self._ensure_guard()
        self.runner.doubt_code()
        guard, memory = self.runner.guard, self.store.memory(tenant)
        name = self.setup.name
        lease = Lease(id=new_lease_id(name), tenant=tenant, run=run, tasks=tasks, actor=name)
        lease.unstarted = True
        guard.expect(lease)
        jobs: list[Job] = []
        batch = None
        try:
            claims, asked_at = self._claim(memory, lease, relay)
            jobs = [
                Job(self.setup.settings, memory, lease, claim, self.runner, self.broker)
                for claim in claims
            ]
            if jobs:
                jobs[0].note_secrets()
                guard.keep(lease, min(claim.lease_ms for claim in claims) / 1000, asked_at)
                kind = Turns if lease.ahead else Batch
                WORK[self.setup.role](batch := kind(self.setup.role, jobs, pace, self.broker))
        except Interrupted as interruption:
            log_endings((job, f"interrupted: {interruption}") for job in jobs)
            self._give_up(memory, lease, str(interruption), interruption.charged)
        except GivenUp as error:
            guard.stop()
            log.warning("%s The lease is left to run out.", error)
        except Exception as error:
            log.exception("The work broke off.")
            log_endings((job, "interrupted by that error") for job in jobs)
            guard.stop()
            self._give_up(memory, lease, f"its worker hit {error!r}", not is_disk_full(error))
        finally:
            relay.pass_on(lease)
            guard.release()  # whatever went wrong, the lease must be free to run out
            if batch:
                batch.log()
            for job in jobs:
                job.clean_up()
            if jobs:
                jobs[0].clear_log()
            with suppress(OSError):  # it is made when it is needed, then
                self._ensure_guard()
        relay.look_ahead(lease, memory.leases)

    def _claim(self, memory: Memory, lease: Lease, relay: Relay) -> tuple[list[Claim], float]:
        """The claims won, and when they were asked for."""

        def timed(claims: Callable[[], list[Claim]]) -> tuple[list[Claim], float]:
            asked_at = time.monotonic()
            return claims(), asked_at

        try:
            return timed(lambda: relay.claim(self.setup.role, lease, memory.leases))
        except Unavailable:
            return persist(lambda: timed(lambda: memory.leases.reclaim(lease)))

    def _give_up(self, memory: Memory, lease: Lease, reason: str, charged: bool) -> None:
        folder = self.runner.guard.folder
        with suppress(GivenUp):  # the lease runs out, then
            persist(lambda: give_up(memory, lease, folder, reason, charged=charged))

    def _ensure_guard(self) -> None:
        if not self.runner.guard.is_usable:
            old, self.runner = self.runner, self._new_runner()
            old.close()

    def _new_runner(self) -> Runner:
        guard = GuardHandle(self.setup.settings.home, self.setup.settings)
        return Runner(guard, inherited(self.setup.environment), self.setup.tool_sources)
