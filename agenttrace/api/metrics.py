"""The whole fleet's Prometheus metrics, read from the graph. They name no tenant, run or task."""

import threading
import time
from collections import Counter as Tally
from collections.abc import Iterator
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily

from agenttrace.graph.manager import Memory, Store
from agenttrace.graph.store.history.feed import ends_attempt, ends_verification
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.states import ENDED, LEASE_EXPIRED, Outcome, Role, RunState, TaskState
from agenttrace.views.fleet import PoolView
from agenttrace.views.runs import Event

FRESH_SECONDS = 1.0  # anybody may ask, so asking often must cost the database nothing more
LONGEST_WRITE_MS = 15_000
BUCKETS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600)
POOL_GAUGES = {
    "backlog": ("agenttrace_backlog_tasks", "Tasks that are due and not claimed."),
    "oldest_wait_seconds": ("agenttrace_oldest_wait_seconds", "Of the due tasks."),
    "slots": ("agenttrace_slots", "Of the live workers."),
    "busy": ("agenttrace_busy_slots", "Those that hold a lease."),
    "stalled": ("agenttrace_pool_stalled", "1 if a backlog cannot move."),
}


class Metrics:
    """The counters are of what has happened since this process was first asked."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.registry = registry = CollectorRegistry()
        self.outcomes = Counter(
            "agenttrace_attempts",
            "Endings of attempts. A rejected one has counted as succeeded before.",
            ["outcome"],
            registry=registry,
        )
        self.endings = Counter("agenttrace_runs_ended", "Endings.", ["state"], registry=registry)
        self.expiries = Counter(
            "agenttrace_expired_leases", "Tasks whose holder went silent.", registry=registry
        )
        self.seconds = {
            name: Histogram(f"agenttrace_{name}_seconds", what, buckets=BUCKETS, registry=registry)
            for name, what in {
                "attempt": "From the claim to the report.",
                "verification": "From the end of an attempt to its verdict.",
                "run": "From the submission to an ending.",
            }.items()
        }
        for outcome in Outcome:
            self.outcomes.labels(outcome)
        for state in sorted(ENDED):
            self.endings.labels(state)
        self._turn = threading.Lock()
        self._taken, self._text = -FRESH_SECONDS, b""
        self._pools_taken, self._pools = -FRESH_SECONDS, list[PoolView]()
        self._began_ms: int | None = None
        self._places: dict[str, tuple[int, dict[str, int]]] = {}
        """For each tenant: when it was last read, and up to which event in each run."""
        self._unfinished: list[RunRecord] = []

    def text(self) -> bytes:
        with self._turn:
            if time.monotonic() - self._taken >= FRESH_SECONDS:
                began_ms = self._began_ms or round(time.time() * 1000)
                runs = self.store.gather(lambda memory: self._follow(memory.graph.tenant, began_ms))
                self._began_ms = began_ms
                self._unfinished = [run for run in runs if run.state not in ENDED]
                self._text = generate_latest(self) + generate_latest(self.registry)
                self._taken = time.monotonic()
            return self._text

    def pools(self) -> list[PoolView]:
        if time.monotonic() - self._pools_taken >= FRESH_SECONDS:
            self._pools, self._pools_taken = self.store.pools(), time.monotonic()
        return self._pools

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # An autoscaler needs its series also while a pool has neither workers nor work.
        pools = {(str(role), "default"): PoolView(role=role, pool="default") for role in Role}
        pools |= {(view.role, view.pool): view for view in self.pools()}
        for field, (name, what) in POOL_GAUGES.items():
            gauge = GaugeMetricFamily(name, what, labels=["role", "pool"])
            for labels, view in pools.items():
                value = getattr(view, field)
                gauge.add_metric(labels, bool(value) if field == "stalled" else value)
            yield gauge
        tasks = GaugeMetricFamily("agenttrace_tasks", "In unfinished runs.", labels=["state"])
        for state in TaskState:
            tasks.add_metric([state], sum(run.count_by_state[state] for run in self._unfinished))
        runs = GaugeMetricFamily("agenttrace_runs", "Unfinished runs.", labels=["state"])
        for name in sorted(set(RunState) - ENDED):
            runs.add_metric([name], sum(run.state == name for run in self._unfinished))
        yield from (tasks, runs)
        missing = self.store.database.missing_replicas()
        yield GaugeMetricFamily("agenttrace_missing_replicas", "Of the database.", missing)

    def _follow(self, tenant: str, began_ms: int) -> list[RunRecord]:
        memory = self.store.memory(tenant)
        read_ms, places = self._places.setdefault(tenant, (began_ms, {}))
        recent = memory.feed.runs(read_ms - LONGEST_WRITE_MS)
        for run in recent.runs:
            if self._began_ms is not None and (after := places.get(run.uid, 0)) < run.seq:
                # A run that had ended long ago can come back, and its past must not count again.
                floor = 0 if run.uid in places else read_ms / 1000
                events = memory.archive.read(run.id, partial(_events, run, after, floor))
                self._count(memory, run, events)
            places[run.uid] = run.seq
        self._places[tenant] = recent.now_ms, {run.uid: run.seq for run in recent.runs}
        return recent.runs

    def _count(self, memory: Memory, run: RunRecord, events: list[Event]) -> None:
        # The tasks of one write share their times, so one is looked up for all.
        firsts: dict[object, Event] = {}
        alike: Tally[int] = Tally()
        for event in events:
            if event.outcome:
                self.outcomes.labels(event.outcome).inc()
            if event.note == LEASE_EXPIRED:
                self.expiries.inc()
            if event.task is None and event.to in ENDED:
                self.endings.labels(event.to).inc()
                self.seconds["run"].observe(event.at.timestamp() - run.created / 1000)
            if ends_attempt(event) or ends_verification(event):
                alike[firsts.setdefault((event.kind, event.at, event.actor), event).seq] += 1
        timed = list(firsts.values())
        attempts = memory.archive.read(run.id, lambda m: list(m.feed.with_attempts(run, timed)))
        for event, attempt in attempts:
            is_attempt = ends_attempt(event)
            since = attempt.started if is_attempt else attempt.ended or event.at
            histogram = self.seconds["attempt" if is_attempt else "verification"]
            for _ in range(alike[event.seq]):
                histogram.observe((event.at - since).total_seconds())


def _events(run: RunRecord, after: int, since: float, memory: Memory) -> list[Event]:
    events = memory.history.events_between(run, after, run.seq)
    return [event for event in events if event.at.timestamp() >= since]
