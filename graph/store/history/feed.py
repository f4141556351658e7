"""What has happened lately, for metrics, traces and the webhook."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import batched
from typing import Literal

from pydantic import Json

from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.model import Model
from agenttrace.states import Outcome
from agenttrace.views.runs import CheckView, Event

TASKS_A_READ = 500

type Reader = Literal["announced", "traced"]
"""Each keeps its place in a run's events on the Run, under its name."""


class Recent(Model):
    runs: list[RunRecord]
    now_ms: int


class TimedVerdict(Model):
    id: str
    at: datetime
    passed: bool
    agent: str
    checks: Json[list[CheckView]]


class TimedAttempt(Model):
    task: str
    number: int
    started: datetime
    ended: datetime | None
    agent: str
    verdicts: list[TimedVerdict]

    def verdict_at(self, event: Event) -> TimedVerdict | None:
        return next((v for v in self.verdicts if v.at == event.at and v.checks), None)


def ends_attempt(event: Event) -> bool:
    """A rejection has an outcome too, but the attempt had ended before."""
    return event.outcome not in (None, Outcome.REJECTED)


def ends_verification(event: Event) -> bool:
    return event.kind in ("verified", "rejected")


class Feed(Subject):
    def runs(self, since_ms: int, unread_by: Reader | None = None) -> Recent:
        [row] = self.graph.read("recent_runs", since_ms=since_ms, reader=unread_by or "nobody")
        return Recent(runs=self.graph.runs_in(row["runs"]), now_ms=row["now_ms"])

    def take_turn(self, name: str, for_ms: int, lead_ms: int) -> tuple[int, int] | None:
        """Since when there are reports, and the time now. None if it is another's turn."""
        rows = self.graph.write("take_turn", name=name, for_ms=for_ms, lead_ms=lead_ms)
        return (rows[0]["from_ms"], rows[0]["now_ms"]) if rows else None

    def mark_read(self, run: RunRecord, reader: Reader, seq: int) -> None:
        self.graph.write("mark_read", run=run.key, uid=run.uid, places={reader: seq})

    def first_ending(self, run: RunRecord) -> int:
        return int(self.graph.read("first_ending", uid=run.uid)[0]["seq"] or 0)

    def with_attempts(
        self, run: RunRecord, events: Sequence[Event]
    ) -> Iterator[tuple[Event, TimedAttempt]]:
        for some in batched(events, TASKS_A_READ):
            keys = list({run.task_key(event.task) for event in some if event.task})
            found = map(TimedAttempt.model_validate, self.graph.read("attempt_times", keys=keys))
            attempts = {(attempt.task, attempt.number): attempt for attempt in found}
            for event in some:
                if attempt := attempts.get((event.task or "", event.attempt or 0)):
                    yield event, attempt
