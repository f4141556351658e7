"""OpenTelemetry spans for runs, attempts and checks. A run is one trace."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from agenttrace.graph.manager import Memory
from agenttrace.graph.store.history.feed import (
    Reader,
    TimedVerdict,
    ends_attempt,
    ends_verification,
)
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.states import ENDED, Outcome, RunState
from agenttrace.text.keys import key_of
from agenttrace.views.runs import Event

_NO_FAULT = (
    Outcome.SUCCEEDED,
    Outcome.DEFERRED,
    Outcome.UNCLAIMED,
    Outcome.CANCELLED,
    Outcome.SUSPENDED,
)


class Tracing:
    reader: Reader = "traced"

    def __init__(self) -> None:
        self.exporter = OTLPSpanExporter()
        name = os.environ.get("OTEL_SERVICE_NAME") or "agenttrace"
        self.resource = Resource.create({"service.name": name})

    def report(self, memory: Memory, run: RunRecord, events: Sequence[Event]) -> None:
        spans = list(_Trace(self.resource, memory, run).spans(events))
        if spans and self.exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise OSError("The OpenTelemetry collector did not take the spans.")


class _Trace:
    """Its ids follow from the run, so a span that is sent twice is the same span."""

    def __init__(self, resource: Resource, memory: Memory, run: RunRecord) -> None:
        self.resource = resource
        self.memory = memory
        self.run = run

    def spans(self, events: Sequence[Event]) -> Iterator[ReadableSpan]:
        endings = [event for event in events if ends_attempt(event) or ends_verification(event)]
        for event, attempt in self.memory.feed.with_attempts(self.run, endings):
            own = f"{attempt.task}#{attempt.number}"
            about: dict[str, str | int] = {"task": attempt.task, "attempt": attempt.number}
            if ends_attempt(event):
                fault = None if event.outcome in _NO_FAULT else event.note or event.outcome
                seen = about | {"outcome": str(event.outcome), "worker": attempt.agent}
                times = attempt.started, event.at
                yield self._span(f"attempt {attempt.task}", own, "run", times, fault, seen)
            elif verdict := attempt.verdict_at(event):
                yield from self._checks(verdict, own, about)
        created = datetime.fromtimestamp(self.run.created / 1000, UTC)
        for event in events:
            if event.task is None and event.to in ENDED:
                fault = "it failed" if event.to == RunState.FAILED else None
                name, times = f"run {self.run.name}", (created, event.at)
                is_first = event.seq == self.memory.feed.first_ending(self.run)
                id, parent = ("run", None) if is_first else (f"run {event.seq}", "run")
                yield self._span(name, id, parent, times, fault, {"state": str(event.to)})

    def _checks(
        self, verdict: TimedVerdict, parent: str, about: dict[str, str | int]
    ) -> Iterator[ReadableSpan]:
        """Only their durations are stored, so they are laid end to end before the verdict."""
        end = verdict.at
        for place, check in reversed(list(enumerate(verdict.checks))):
            times = end - timedelta(milliseconds=check.ms), end
            seen = about | {"check": check.check, "worker": verdict.agent}
            fault = None if check.passed else check.saw
            yield self._span("check", f"{verdict.id} {place}", parent, times, fault, seen)
            end = times[0]

    def _span(
        self,
        name: str,
        id: str,
        parent: str | None,
        times: tuple[datetime, datetime],
        fault: str | None,
        about: dict[str, str | int],
    ) -> ReadableSpan:
        about = {"tenant": self.memory.graph.tenant, "run": self.run.id, **about}
        start, end = (round(time.timestamp() * 1000) * 10**6 for time in times)
        return ReadableSpan(
            name,
            self._context(id),
            self._context(parent) if parent else None,
            self.resource,
            {f"agenttrace.{key}": value for key, value in about.items()},
            status=Status(StatusCode.ERROR, fault) if fault else Status(StatusCode.OK),
            start_time=start,
            end_time=end,
        )

    def _context(self, id: str) -> SpanContext:
        trace, span = key_of(self.run.uid, size=16), key_of(self.run.uid, id, size=8)
        return SpanContext(int(trace, 16), int(span, 16), False, TraceFlags(TraceFlags.SAMPLED))
