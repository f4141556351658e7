"""The coordinator process. Any number may run: each of its writes is conditional."""

import logging
import math
import signal
import time
from contextlib import suppress

from agenttrace.coordinator.broker import FLEET_CHANGED, Broker
from agenttrace.coordinator.dispatch import Dispatcher
from agenttrace.coordinator.sweeps import sweep_alarms, sweep_chores
from agenttrace.graph.errors import Unavailable
from agenttrace.graph.memory import Store
from agenttrace.graph.records import Member
from agenttrace.graph.roster import HEARTBEAT_SECONDS, this_process
from agenttrace.graph.settings import Settings, announce_ready

POLL_SECONDS = 0.5  # covers a lost ring
SWEEP_SECONDS = 0.05  # under load, alarms are read this often and not on every ring
EXPIRY_SECONDS = 0.25
OUTAGE_RETRY_SECONDS = 0.1

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self.broker = Broker(settings.broker_url)
        self.dispatcher = Dispatcher(self.store, self.broker)
        self.member = this_process("coordinator")
        self.members: list[Member] = []
        self.tenants: set[str] = set()
        self.stopping = False
        self.trouble = ""
        self.looked_around = self.swept = self.checked_expiry = self.last_outage = -math.inf

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        self.store.await_database(lambda: self.stopping)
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
        try:
            if time.monotonic() - self.looked_around >= HEARTBEAT_SECONDS:
                self._look_around()
            wait = self._sweep()
        except Unavailable:
            self.last_outage = time.monotonic()
            self.looked_around = -math.inf
            raise
        if self.dispatcher.dispatch(self.tenants, self.members):
            wait = min(wait, SWEEP_SECONDS)  # the workers make room as they take these
        rings = self.broker.wait_for_rings(wait)
        if FLEET_CHANGED in rings or not rings <= self.tenants:
            self.looked_around = -math.inf

    def _look_around(self) -> None:
        self.store.roster.beat(self.member)
        self.members = self.store.roster.alive()
        self.tenants = set(self.store.tenants())
        for tenant in self.tenants:
            sweep_chores(self.store.memory(tenant), self.member.name)
        self.looked_around = time.monotonic()
        announce_ready()

    def _sweep(self) -> float:
        """Returns how long to wait for a ring."""
        now = time.monotonic()
        if now - self.swept < SWEEP_SECONDS:
            return SWEEP_SECONDS
        self.swept = now
        if now - self.checked_expiry >= EXPIRY_SECONDS:
            for tenant in self.tenants:
                self.store.memory(tenant).staleness.mark_expired(self.member.name)
            self.checked_expiry = now
        steady_ms = int(min(self.store.database.uptime_ms(), (now - self.last_outage) * 1000))
        horizon_ms = int(POLL_SECONDS * 1000)
        waits = [
            sweep_alarms(self.store.memory(tenant), self.member.name, steady_ms, horizon_ms)
            for tenant in self.tenants
        ]
        return min(waits, default=horizon_ms) / 1000
