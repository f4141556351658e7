"""The coordinator process. Any number may run: each of its writes is conditional."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from agenttrace.coordinator.archiving import keep_archiving
from agenttrace.coordinator.broker import FLEET_CHANGED, Broker
from agenttrace.coordinator.dispatch.dispatcher import Dispatcher
from agenttrace.coordinator.errands import Errands
from agenttrace.coordinator.reporting.reporter import Reporter, outlets
from agenttrace.coordinator.sweeps import (
    sweep_alarms,
    sweep_chores,
    sweep_expired,
    sweep_schedules,
    sweep_undos,
)
from agenttrace.errors import PartAway, Unavailable
from agenttrace.graph.manager import Memory, Store
from agenttrace.graph.store.fleet.roster import HEARTBEAT_SECONDS, this_process
from agenttrace.graph.store.schedule.lanes import Member
from agenttrace.system.process import announce_ready, collect_garbage_rarely
from agenttrace.system.settings import Settings

POLL_SECONDS = 0.5  # covers a lost ring
SWEEP_SECONDS = 0.05  # under load, alarms are read this often and not on every ring
NEXT_BATCH_SECONDS = 0.005
MAX_REST_SECONDS = 0.025
TIMED_SECONDS = 0.25
EXPIRY_REST = 3.0  # so a tenant's expiries go on for a quarter of the time at most
OUTAGE_RETRY_SECONDS = 0.1

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self.broker = Broker(settings.broker_url)
        self.dispatcher = Dispatcher(self.store, self.broker)
        self.member = this_process("coordinator")
        self.reporters = [Reporter(self.store, self.member.name, to) for to in outlets()]
        self.chores = Errands(self.store, partial(sweep_chores, actor=self.member.name), rest=0)
        actor, ring = self.member.name, self.broker.ring
        self.timed: dict[Errands, Callable[[Memory], object]] = {
            Errands(self.store, partial(sweep_expired, actor=actor), EXPIRY_REST): _has_expired,
            Errands(
                self.store, partial(sweep_schedules, store=self.store, ring=ring), 0
            ): _has_tick,
            Errands(self.store, partial(sweep_undos, actor=actor, ring=ring), 0): _has_undo,
        }
        """Each with a quick look at whether it has anything to do."""
        self.members: list[Member] = []
        self.tenants: set[str] = set()
        self.stopping = False
        self.trouble = ""
        self.looked_around = self.swept = self.looked_at_times = self.last_outage = -math.inf

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        self.store.await_database(lambda: self.stopping)
        collect_garbage_rarely()
        for reporter in self.reporters:
            reporter.start()
        readers = [reporter.outlet.reader for reporter in self.reporters]
        threading.Thread(target=keep_archiving, args=[self.store, readers], daemon=True).start()
        while not self.stopping:
            try:
                self._turn()
                self.trouble = ""
            except Unavailable as error:
                if str(error) != self.trouble:
                    log.warning("%s Waiting for it.", error)
                self.trouble = str(error)
                time.sleep(OUTAGE_RETRY_SECONDS)
        with suppress(Unavailable):
            self.store.roster.leave(self.member)

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _turn(self) -> None:
        with self._noting_outage():
            if time.monotonic() - self.looked_around >= HEARTBEAT_SECONDS:
                self._look_around()
        began = time.monotonic()
        try:
            sent = self.dispatcher.dispatch(self.tenants, self.members)
        finally:
            # Second, so that no due task waits for it, and even while the broker is away.
            with self._noting_outage():
                wait = self._sweep()
        if sent.largest_message:  # the workers make room as they take these
            wait = min(wait, NEXT_BATCH_SECONDS if sent.largest_message > 1 else SWEEP_SECONDS)
        if sent.largest_message == 1 and sent.filled_a_queue:
            # They have enough for now, and one pass that sends several costs less than several.
            time.sleep(min(time.monotonic() - began, MAX_REST_SECONDS))
        rings = self.dispatcher.rung = self.broker.wait_for_rings(wait)
        if FLEET_CHANGED in rings or not rings <= self.tenants:
            self.looked_around = -math.inf

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self.last_outage = time.monotonic()
            self.looked_around = -math.inf
            raise

    def _look_around(self) -> None:
        with suppress(PartAway):  # the other shards' tenants go on
            if (troubles := self.store.recent_troubles()) != self.member.troubles:
                self.store.roster.join(self.member.model_copy(update={"troubles": troubles}))
                self.member.troubles = troubles
            self.store.roster.beat(self.member)
        self.members = self.store.roster.alive()
        self.tenants = set(self.store.tenants())
        for tenant in self.tenants:
            self.chores.start(tenant)
        self.looked_around = time.monotonic()
        announce_ready()

    def _sweep(self) -> float:
        """Returns how long to wait for a ring."""
        now = time.monotonic()
        if now - self.swept < SWEEP_SECONDS:
            return SWEEP_SECONDS
        self.swept = now
        if now - self.looked_at_times >= TIMED_SECONDS:
            for errands, has_work in self.timed.items():
                for tenant in filter(errands.is_due, self.tenants):
                    with self.store.containing(tenant):
                        if has_work(self.store.memory(tenant)):
                            errands.start(tenant)
            self.looked_at_times = now

        def steady_ms(graph: str) -> int:
            return int(min(self.store.database.uptime_ms(graph), (now - self.last_outage) * 1000))

        wait_ms = horizon_ms = int(POLL_SECONDS * 1000)
        for tenant in self.tenants:
            with self.store.containing(tenant):
                memory = self.store.memory(tenant)
                steady = partial(steady_ms, memory.graph.name)
                wait_ms = min(wait_ms, sweep_alarms(memory, self.member.name, steady, horizon_ms))
        return wait_ms / 1000


def _has_expired(memory: Memory) -> bool:
    return memory.staleness.has_expired()


def _has_tick(memory: Memory) -> bool:
    return bool(memory.schedules.due(limit=1))


def _has_undo(memory: Memory) -> bool:
    return bool(memory.undoing.due())
