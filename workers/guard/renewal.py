"""Renews one lease, in a thread, so that a silent database cannot keep the guard from its watch."""

import json
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Literal

import psutil

from agenttrace.workers.guard.protocol import RENEWAL_SECONDS, Keep, first_renewal_in

if TYPE_CHECKING:
    from agenttrace.graph.database import Graph
    from agenttrace.graph.memory import Store

RETRY_SECONDS = 0.1


@cache
def open_store() -> "Store":
    # Imported late: a guard whose tasks are all short never needs it, and stays small.
    from agenttrace.graph.memory import Store
    from agenttrace.graph.settings import Settings

    return Store(Settings.from_environment())


@cache
def open_graph(name: str) -> "Graph":
    # Not the whole store, whose import can take a good part of a short lease on a busy machine.
    from agenttrace.graph.database import Database, Graph

    return Graph(Database(os.environ["AGENTTRACE_GRAPH_URL"]), name)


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

        lease, graph = json.loads(self.keep.lease_json), open_graph(self.keep.graph)
        items = [{"task": task} for task in lease["tasks"]]
        wait = 0.0
        while self.news != "superseded" and not self.released.wait(wait):
            wait = RETRY_SECONDS
            asked_at = time.monotonic()
            try:
                if self.slot.status() == psutil.STATUS_STOPPED:
                    continue
                held = graph.write("renew", run=lease["run"], lease=lease["id"], items=items)
            except (Unavailable, psutil.NoSuchProcess):
                continue
            cancelled = any(row["cancelled"] for row in held)
            if held:
                self.renewed_at = asked_at
            self.news = "superseded" if not held else "cancelled" if cancelled else None
            self.notify()
            wait = min(RENEWAL_SECONDS, first_renewal_in(self.keep.seconds))
