"""Shows a run as it goes, on standard error: live on a terminal, and as plain lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agenttrace.cli.output import one_line, tell
from agenttrace.cli.summary import tally, warning_line
from agenttrace.client import Run
from agenttrace.errors import Unavailable
from agenttrace.states import NEEDS_OPERATOR, TaskState
from agenttrace.views.runs import Event, RunStatus

MAX_TASKS_FOR_LINES = 5000  # past this, reading every event would slow the run that it shows
MAX_ACTIVE_SHOWN = 10
TALLY_SECONDS = 5.0


def event_line(event: Event) -> str:
    what = event.kind if event.to in (None, event.kind) else f"{event.kind} -> {event.to}"
    if event.kind == "started" and event.attempt and event.attempt > 1:
        what += f" (attempt {event.attempt})"
    return one_line(f"{what}: {event.note}" if event.note else what, 300)


class Progress:
    def __init__(self, run: Run, after: int, write: Callable[[str], None]) -> None:
        self.run = run
        self.after = after
        self.write = write
        self.active: dict[str, tuple[str, float]] = {}
        self.warned: set[str] = set()
        self.last_tally = time.monotonic()
        self.is_live = False

    def update(self, status: RunStatus) -> None:
        if sum(status.counts.values()) > MAX_TASKS_FOR_LINES:
            if not self.is_live and time.monotonic() - self.last_tally > TALLY_SECONDS:
                self.last_tally = time.monotonic()
                self.write(tally(status.counts))
        elif status.seq > self.after:
            with suppress(Unavailable):  # the next update catches up
                for event in self.run.history(self.after):
                    self.after = event.seq
                    self._show(event)
        waits = [
            f"{item.task} waits: {item.reason}. Try: {item.next[0]}"
            for item in status.attention
            if item.state not in NEEDS_OPERATOR and item.state is not TaskState.SUSPENDED
        ]
        for line in (*map(warning_line, status.warnings), *waits):
            if line not in self.warned:
                self.warned.add(line)
                self.write(line)

    def _show(self, event: Event) -> None:
        if event.task is None or event.to is None:
            return
        is_active = event.to in (TaskState.RUNNING, TaskState.VERIFYING)
        if is_active:
            self.active[event.task] = (
                event.to,
                self.active.get(event.task, ("", time.monotonic()))[1],
            )
        else:
            self.active.pop(event.task, None)
        is_routine = event.kind in ("added", "unblocked", "blocked") and event.to != TaskState.HELD
        if not is_routine and not (self.is_live and is_active and not event.note):
            self.write(f"{event.at.astimezone():%H:%M:%S} {event.task} {event_line(event)}")


@contextmanager
def showing(run: Run, after: int) -> Iterator[Callable[[RunStatus], None]]:
    if not sys.stderr.isatty():
        yield Progress(run, after, tell).update
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    console = Console(stderr=True)
    progress = Progress(run, after, lambda line: console.print(Text(one_line(line, 500))))
    progress.is_live = True

    def update(status: RunStatus) -> None:
        progress.update(status)
        now = time.monotonic()
        active = [
            Text(f"  {state:<9} {now - since:4.0f}s  {task}", style="cyan", no_wrap=True)
            for task, (state, since) in list(progress.active.items())[:MAX_ACTIVE_SHOWN]
        ]
        done = status.counts[TaskState.VERIFIED] + status.counts[TaskState.SKIPPED]
        bar = ProgressBar(sum(status.counts.values()), done, width=min(40, console.width))
        live.update(Group(*active, bar, Text(f" {tally(status.counts)}")), refresh=True)

    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield update
