"""What the API answers about schedules."""

from datetime import datetime
from typing import Literal

from agenttrace.model import Model


class ScheduleView(Model):
    id: str
    plan: str
    """Its name."""
    workspace: str
    cron: str | None
    zone: str
    every: float | None
    """In seconds."""
    overlap: Literal["skip", "allow"]
    author: str
    paused: bool
    next: datetime | None
    last_run: str | None
    runs: int
    skipped: int
    """Ticks that came while the last run had not ended."""
    missed: int
    """Ticks that passed while no coordinator ran, but for the last of each such time."""
    error: str | None
    """Why its last tick started no run, or why it was paused."""


class SchedulePage(Model):
    schedules: list[ScheduleView]
    next: str | None = None
