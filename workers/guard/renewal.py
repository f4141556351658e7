"""Renews one lease, in a thread, so that a silent database cannot keep the guard from its watch."""

import threading
import time
from collections.abc import Callable
from typing import Literal

import psutil

from agenttrace.errors import Unavailable
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.manager import Store
from agenttrace.workers.guard.protocol import Keep, renewal_period

RETRY_SECONDS = 0.1


class Renewal(threading.Thread):
    def __init__(
        self, keep: Keep, store: Store, slot: psutil.Process, notify: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self.keep = keep
        self.store = store
        self.slot = slot
        self.notify = notify
        self.released = threading.Event()
        self.renewed_at: float | None = None
        self.news: Literal["superseded", "cancelled"] | None = None

    @property
    def is_unstarted(self) -> bool:
        return self.ident is None and bool(self.keep.lease_json)

    def run(self) -> None:
        lease = Lease.model_validate_json(self.keep.lease_json)
        leases = self.store.memory(lease.tenant).leases
        wait = 0.0
        while self.news != "superseded" and not self.released.wait(wait):
            wait = RETRY_SECONDS
            asked_at = time.monotonic()
            try:
                if self.slot.status() == psutil.STATUS_STOPPED:
                    continue
                held, cancelled = leases.renew(lease)
            except (Unavailable, psutil.NoSuchProcess):
                continue
            if held:
                self.renewed_at = asked_at
            self.news = "superseded" if not held else "cancelled" if cancelled else None
            self.notify()
            wait = renewal_period(self.keep.seconds)
