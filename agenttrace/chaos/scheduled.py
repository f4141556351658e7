"""Keeps a schedule going under faults, stops some of its runs halfway, and judges each."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from agenttrace.client import Client
from agenttrace.deploy.chaos import ledger, trips
from agenttrace.deploy.chaos.judge import ChaosReport, ChaosViolation, Finding
from agenttrace.deploy.chaos.workload import SCHEDULED
from agenttrace.errors import Conflict, Unavailable
from agenttrace.graph.machine.ticks import SUBMIT_MS
from agenttrace.states import RunState, TaskState
from agenttrace.views.runs import RunStatus

EVENTS_OF_A_TRIP = 50  # about, before its undo
FIRST_EFFECT = len(trips.PLAN["tasks"]) + 3  # the event, by which it has begun
LAST_TICK_SECONDS = 2 * SUBMIT_MS / 1000


@dataclass
class _Trip:
    stop_at: int | None
    """The event from which an operator undoes it."""
    cancels_first: bool
    seq: int = 0


def is_archived_now(client: Client, run: str) -> bool:
    """Asks for that. A run that it never works for is found stuck."""
    with suppress(Conflict):
        client.archive(run)
    return client.run(run).status().archived


class Scheduled:
    def __init__(self, client: Client, workspace: Path, report: ChaosReport) -> None:
        self.client, self.workspace, self.report = client, workspace, report
        self.chance = Random(report.seed)
        self.trips: dict[str, _Trip] = {}
        self.judged: list[str] = []
        self.moved_at = time.monotonic()
        self.is_paused = self.is_over = False
        workspace.mkdir()
        client.schedules.add(
            trips.PLAN, id=SCHEDULED, every=trips.EVERY_SECONDS, workspace=workspace
        )

    @property
    def quiet_seconds(self) -> float:
        return 0 if self.is_over else time.monotonic() - self.moved_at

    def attend(self, goes_on: bool) -> None:
        """One look. Once the faults are over, it ends the schedule and judges its ticks."""
        with suppress(Unavailable):
            if self.judged and not (goes_on or self.is_paused):
                self.client.schedules.pause(SCHEDULED)
                self.is_paused, self.moved_at = True, time.monotonic()
            for run in self.client.runs(search=SCHEDULED):
                if run.id not in self.judged:
                    self._steer(self.client.run(run.id).status())
            is_at_rest = self.is_paused and not self.trips and not self.is_over
            if is_at_rest and self.quiet_seconds > LAST_TICK_SECONDS:
                schedule = self.client.schedules.show(SCHEDULED)
                self.note(*trips.judge_ticks(self.judged, schedule))
                self.is_over = True

    def note(self, *findings: Finding, run: str | None = None) -> None:
        """By default of the oldest run that is under way."""
        run = run or next(iter(self.trips), None)
        self.report.violations += [
            ChaosViolation(kind=kind, run=run, task=task, message=message)
            for kind, task, message in findings
        ]

    def _steer(self, status: RunStatus) -> None:
        if status.id not in self.trips:
            anywhere = self.chance.randrange(EVENTS_OF_A_TRIP)
            stop_at = self.chance.choice([None, FIRST_EFFECT, anywhere])
            self.trips[status.id] = _Trip(stop_at, cancels_first=self.chance.random() < 0.5)
        trip, run = self.trips[status.id], self.client.run(status.id)
        if status.seq > trip.seq:
            trip.seq, self.moved_at = status.seq, time.monotonic()
        if status.undone:
            if is_archived_now(self.client, status.id):
                self._judge(status)
        elif status.state is RunState.BLOCKED:
            item = status.attention[0]
            self.note(("needed_operator", item.task, item.reason), run=status.id)
        elif trip.stop_at is not None and status.seq >= trip.stop_at:
            if trip.cancels_first and not status.undoing:
                run.cancel()
            trip.cancels_first = False
            with suppress(Conflict):  # its tools have yet to stop
                run.undo()
                trip.stop_at = None

    def _judge(self, status: RunStatus) -> None:
        probes = sum(event.kind == "probe" for event in self.client.run(status.id).history())
        happened = trips.effects_of(status.id, ledger.read(self.workspace))
        self.note(*trips.judge_trip(status.id, happened), run=status.id)
        del self.trips[status.id]
        self.judged.append(status.id)
        self.report.ticks += 1
        self.report.archived += 1
        self.report.skipped += status.counts[TaskState.SKIPPED]
        self.report.undos += sum(name.endswith(trips.UNDO) for name in happened)
        self.report.settled_for_undo += probes
