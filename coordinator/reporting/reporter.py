"""Carries each run's events to the webhook and to OpenTelemetry, at least once.

It reads them from the graph, so a worker that dies loses no span, and an outage no message.
"""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

from agenttrace.coordinator.reporting.webhook import Webhook
from agenttrace.errors import AgentTraceError
from agenttrace.graph.manager import Memory, Store
from agenttrace.graph.store.history.feed import Reader
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.views.runs import Event

POLL_SECONDS = 1.0
MAX_RETRY_SECONDS = 15.0
TURN_MS = 30_000
LEAD_MS = 60_000  # a tenant's first run may end before its first turn
GIVE_UP_AFTER_MS = 24 * 3600_000
EVENTS_A_REPORT = 2000

log = logging.getLogger(__name__)


class Outlet(Protocol):
    reader: Reader

    def report(self, memory: Memory, run: RunRecord, events: Sequence[Event]) -> None:
        """Raises OSError if they did not arrive."""


def _wants_spans(variables: Mapping[str, str]) -> bool:
    return any(variables.get(f"OTEL_EXPORTER_OTLP_{of}ENDPOINT") for of in ("", "TRACES_"))


def protocol_warning(variables: Mapping[str, str]) -> str:
    """No refusal, since the variable may be meant for another program."""
    names = [f"OTEL_EXPORTER_OTLP_{of}PROTOCOL" for of in ("TRACES_", "")]
    name = next(filter(variables.get, names), "")
    protocol = variables.get(name, "").strip()
    if protocol.lower() in ("", "http/protobuf") or not _wants_spans(variables):
        return ""
    return (
        f"{name} is {protocol}, but spans are sent only as http/protobuf. Set {names[0]} to that, "
        "and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to the collector's HTTP address, which is "
        "usually http://HOST:4318/v1/traces."
    )


def outlets() -> list[Outlet]:
    found: list[Outlet] = []
    if url := os.environ.get("AGENTTRACE_WEBHOOK_URL"):
        found.append(Webhook(url, os.environ.get("AGENTTRACE_WEBHOOK_SECRET", "")))
    if warning := protocol_warning(os.environ):
        log.warning(warning)
    if _wants_spans(os.environ):
        try:
            from agenttrace.coordinator.reporting.tracing import Tracing
        except ModuleNotFoundError:
            # The variable may be meant for another program.
            log.warning("No spans are sent. For that, install AgentTrace with its `otel` extra.")
        else:
            found.append(Tracing())
    return found


class Reporter(threading.Thread):
    """A thread for each outlet, so that a slow one holds up neither the other nor any task."""

    def __init__(self, store: Store, name: str, outlet: Outlet) -> None:
        super().__init__(daemon=True)
        self.store = store
        self.coordinator = name
        self.outlet = outlet

    def run(self) -> None:
        pause = POLL_SECONDS
        while True:
            try:
                arrived = self.store.gather(lambda memory: [self._report(memory.graph.tenant)])
                all_arrived = all(arrived)
            except AgentTraceError:
                all_arrived = False  # the coordinator itself logs an outage
            except Exception:
                log.exception("Reporting broke off.")
                all_arrived = False
            pause = POLL_SECONDS if all_arrived else min(pause * 2, MAX_RETRY_SECONDS)
            time.sleep(pause)

    def _report(self, tenant: str) -> bool:
        memory, reader = self.store.memory(tenant), self.outlet.reader
        if (turn := memory.feed.take_turn(self.coordinator, TURN_MS, LEAD_MS)) is None:
            return True
        since_ms = max(turn[0], turn[1] - GIVE_UP_AFTER_MS)
        renew_at = time.monotonic() + TURN_MS / 3000
        all_arrived = True
        for run in memory.feed.runs(since_ms, reader).runs:
            for after in range(getattr(run, reader), run.seq, EVENTS_A_REPORT):
                if time.monotonic() > renew_at:
                    return all_arrived
                until = min(after + EVENTS_A_REPORT, run.seq)
                events = memory.archive.read(run.id, partial(_events, run, after, until))
                try:
                    news = [event for event in events if event.at.timestamp() * 1000 >= since_ms]
                    memory.archive.read(run.id, partial(self.outlet.report, run=run, events=news))
                except OSError as error:
                    log.warning("%s It is tried again.", error, extra={"run": run.id})
                    all_arrived = False
                    break
                memory.feed.mark_read(run, reader, until)
        return all_arrived


def _events(run: RunRecord, after: int, until: int, memory: Memory) -> list[Event]:
    return list(memory.history.events_between(run, after, until))
