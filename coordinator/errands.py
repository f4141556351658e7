"""Does a tenant's long writes beside the coordinator's loop, and for only a share of the time."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agenttrace.errors import Unavailable
from agenttrace.graph.manager import Memory, Store


class Errands:
    """One at a time for each tenant. All of them can be cut off, and are then done again."""

    def __init__(self, store: Store, work: Callable[[Memory], None], rest: float) -> None:
        """After an errand, its tenant's next waits `rest` times as long."""
        self.store = store
        self.work = work
        self.rest = rest
        self._not_before: dict[str, float] = {}

    def is_due(self, tenant: str) -> bool:
        return time.monotonic() >= self._not_before.get(tenant, 0)

    def start(self, tenant: str) -> None:
        if self.is_due(tenant):
            self._not_before[tenant] = float("inf")
            threading.Thread(target=self._run, args=[tenant], daemon=True).start()

    def _run(self, tenant: str) -> None:
        began, rest = time.monotonic(), 0.0
        try:
            with suppress(Unavailable), self.store.containing(tenant):  # the loop logs an outage
                self.work(self.store.memory(tenant))
                rest = (time.monotonic() - began) * self.rest
        finally:
            self._not_before[tenant] = time.monotonic() + rest
