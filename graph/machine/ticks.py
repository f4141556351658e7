"""When a schedule ticks, and what becomes of each tick. No I/O. Times are in milliseconds."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, islice, takewhile
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from agenttrace.errors import Refused
from agenttrace.model import Model

MIN_EVERY_MS = 1000  # a run's id has its tick's second
MAX_COUNTED = 1000  # of the ticks that were missed at one time
SUBMIT_MS = 2000  # after this, another coordinator submits a tick's run too

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Timing(NamedTuple):
    cron: str | None
    zone: str
    every_ms: int | None
    since: int
    """When an interval began."""

    def check(self) -> None:
        if (self.cron is None) == (self.every_ms is None):
            raise Refused("A schedule needs either --cron or --every.")
        if self.every_ms is not None and self.every_ms < MIN_EVERY_MS:
            raise Refused("A schedule's interval is at least 1s.")
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise Refused(f"{self.zone!r} is no time zone. One is Europe/Paris.") from None
        try:
            if self.cron is not None and len(self._expression.split()) != 5:
                raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
            next(self.after(self.since))
        except (CronSimError, StopIteration) as error:
            cause = str(error).lower() or "no such day comes"
            raise Refused(f"{self.cron!r} is no cron expression: {cause}.") from None

    def after(self, time: int) -> Iterator[int]:
        if self.every_ms:
            return count(self._last_interval(time) + self.every_ms, self.every_ms)
        # In the hour that comes twice, the library may begin with a time that has passed.
        return (tick for tick in self._of_cron(time, reverse=False) if tick > time)

    def latest(self, time: int) -> int:
        if self.every_ms:
            return self._last_interval(time)
        return next((tick for tick in self._of_cron(time + 1000, reverse=True) if tick <= time), 0)

    @property
    def _expression(self) -> str:
        return _NAMED.get(str(self.cron).strip().lower(), str(self.cron))

    def _last_interval(self, time: int) -> int:
        return time - (time - self.since) % (self.every_ms or 1)

    def _of_cron(self, time: int, reverse: bool) -> Iterator[int]:
        start = datetime.fromtimestamp(time // 1000, ZoneInfo(self.zone))
        return (round(t.timestamp()) * 1000 for t in CronSim(self._expression, start, reverse))


class ScheduleRecord(Model):
    key: str
    id: str
    version: int
    fingerprint: str
    name: str
    plan: str
    """The reference of the plan, its parameters and its tools."""
    workspace: str
    cargo: str | None = None
    """The reference of the files that each of its runs gets, if its plan is carried."""
    cron: str | None = None
    zone: str
    every_ms: int | None = None
    overlap: Literal["skip", "allow"]
    created: int
    author: str
    token: str | None = None
    """The id of its author's. Without one, that is the fleet's own."""
    shell: bool
    operator: bool
    paused: bool = False
    next: int
    pending: int | None = None
    """A tick that is to have a run, until that is stored."""
    last_run: str | None = None
    runs: int = 0
    skipped: int = 0
    missed: int = 0
    error: str | None = None

    @property
    def timing(self) -> Timing:
        return Timing(self.cron, self.zone, self.every_ms, self.created)

    def run_id(self, tick: int) -> str:
        return f"{self.id}-{datetime.fromtimestamp(tick // 1000, UTC):%Y%m%d-%H%M%S}"


def take_tick(schedule: ScheduleRecord, now: int, is_running: bool) -> dict[str, Any]:
    """New values for one that is due. Of the ticks that have passed, only the last gets a run."""
    timing = schedule.timing
    later = list(islice(takewhile(now.__ge__, timing.after(schedule.next)), MAX_COUNTED))
    tick = max(timing.latest(now), later[-1]) if later else schedule.next
    following = next(timing.after(now))
    values = {"next": following, "missed": schedule.missed + len(later)}
    if is_running and schedule.overlap == "skip":
        return values | {"due": following, "skipped": schedule.skipped + 1}
    return values | {"due": now + SUBMIT_MS, "pending": tick}


def pause(schedule: ScheduleRecord, now: int, paused: bool) -> dict[str, Any]:
    """It goes on with the first tick after now, so that also mends a clock that was far ahead."""
    is_due = not schedule.paused and schedule.next <= now
    following = schedule.next if paused or is_due else next(schedule.timing.after(now))
    due = now if schedule.pending else None if paused else following
    return {"paused": paused, "next": following, "due": due, "error": None}
