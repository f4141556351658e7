"""Renews one lease, in a thread, so that a silent database cannot keep the guard from its watch."""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Literal

import psutil

from agenttrace.workers.guard.protocol import Keep

if TYPE_CHECKING:
    from agenttrace.graph.memory import Store

MAX_RENEWAL_SECONDS = 1.0  # also how soon a cancel is noticed
RETRY_SECONDS = 0.1


@cache
def open_store() -> "Store":
    # Imported late: a guard whose tasks are all short never needs it, and stays small.
    from agenttrace.graph.memory import Store
    from agenttrace.graph.settings import Settings

    return Store(Settings.from_environment())


def first_renewal_in(keep: Keep) -> float:
    return min(MAX_RENEWAL_SECONDS, keep.seconds / 4)


class Renewal(threading.Thread):
    def __init__(self, keep: Keep, slot: psutil.Process, notify: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.keep = keep
        self.slot = slot
        self.notify = notify
        self.released = threading.Event()
        self.renewed_at: float | None = None
        self.news: Literal["superseded", "cancelled"] | None = None

    def run(self) -> None:
        from agenttrace.graph.errors import Unavailable
        from agenttrace.graph.records import Lease

        lease = Lease.model_validate_json(self.keep.lease_json)
        leases = open_store().memory(lease.tenant).leases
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
            wait = first_renewal_in(self.keep)
