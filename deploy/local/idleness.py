"""Decides when a fleet that was started on demand may leave."""

import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agenttrace.deploy.local.home import Home
from agenttrace.errors import AgentTraceError
from agenttrace.system.settings import Settings
from agenttrace.workers.guard.folders import guard_folders

if TYPE_CHECKING:
    from agenttrace.graph.manager import Store

LOOKS_A_PERIOD = 6
PERIODS_FOR_A_BROWSER = 9  # a tab in the background may ask only once a minute


class Idleness:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.settings = Settings.from_environment(home.addresses)
        self.period = self.settings.idle_seconds
        self.last_active = self.last_look = time.time()

    def note_client(self) -> None:
        self.last_active = time.time()

    def is_over(self, has_workers: bool) -> bool:
        now = time.time()
        if now - max(self.last_look, self.last_active) < self.period / LOOKS_A_PERIOD:
            return False
        self.last_look = now
        with suppress(FileNotFoundError):
            self.last_active = max(self.last_active, self.home.activity.stat().st_mtime)
        with suppress(FileNotFoundError):
            lingering = self.home.browsed.stat().st_mtime + self.period * PERIODS_FOR_A_BROWSER
            self.last_active = max(self.last_active, min(lingering, now))
        if has_workers and self.is_busy():
            self.last_active = now
        return now - self.last_active >= self.period

    def is_busy(self) -> bool:
        try:
            return self._store.is_busy()
        except AgentTraceError:
            return any(folder.leases() for folder in guard_folders(self.home.path))

    @cached_property
    def _store(self) -> "Store":
        from agenttrace.graph.manager import Store

        return Store(self.settings)
