"""Renews all of a keeper's leases together, and gives its guard the earliest deadline."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from agenttrace.errors import Unavailable
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.store.leases.holding import Leases
from agenttrace.plan.spec import DEFAULT_LEASE_SECONDS
from agenttrace.workers.guard.protocol import write_deadline
from agenttrace.workers.guard.renewal import RETRY_SECONDS

RENEWAL_SECONDS = 2.0  # also how soon a cancel is noticed; each renewal writes every task


@dataclass
class Held:
    lease: Lease
    seconds: float
    renewed_at: float
    tasks: set[str] = field(default_factory=set)
    """Those that have not been reported."""


class Renewals(threading.Thread):
    """A thread, so that storing a large result costs no lease."""

    def __init__(self, leases: Leases, lock_file: int) -> None:
        super().__init__(daemon=True)
        self.leases = leases
        self.lock_file = lock_file
        self.held: dict[str, Held] = {}
        self.news: deque[tuple[str, str, str]] = deque()
        """A lease, a task, and whether that was `superseded` or `cancelled`."""
        self._turn = threading.Lock()

    def write_deadline(self) -> None:
        with self._turn:
            times = [(held.renewed_at, held.seconds) for held in list(self.held.values())]
            write_deadline(
                self.lock_file, *min([*times, (time.monotonic(), DEFAULT_LEASE_SECONDS)], key=sum)
            )

    def run(self) -> None:
        while True:
            time.sleep(RETRY_SECONDS)
            now, held = time.monotonic(), list(self.held.values())
            if any(now - one.renewed_at >= min(RENEWAL_SECONDS, one.seconds / 4) for one in held):
                with suppress(Unavailable):
                    self._renew(held, now)
            self.write_deadline()

    def _renew(self, held: list[Held], asked_at: float) -> None:
        asked = [(one.lease.id, task, one.lease.run) for one in held for task in list(one.tasks)]
        found = self.leases.renew_many(asked)
        for one in held:
            one.renewed_at = asked_at
        for lease, task, _ in asked:
            if (is_cancelled := found.get((lease, task))) is not False:
                self.news.append((lease, task, "cancelled" if is_cancelled else "superseded"))
