"""Ends work that runs in the slot itself, such as a pattern's search, as the guard ends a tool."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agenttrace.workers.guard.handle import GuardHandle
from agenttrace.workers.tools.runner import TICK_SECONDS


class TimedOut(Exception):
    pass


@contextmanager
def limited(guard: GuardHandle, seconds: float = math.inf) -> Iterator[None]:
    """Raises TimedOut, or Interrupted on a cancel, at any point inside. So only read in there."""
    deadline = time.monotonic() + seconds

    def look(*_: object) -> None:
        guard.receive(0)
        guard.raise_if_alarmed()
        if (left := deadline - time.monotonic()) <= 0:
            raise TimedOut(f"timed out after {seconds:g}s")
        signal.setitimer(signal.ITIMER_REAL, min(left, TICK_SECONDS))

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, TICK_SECONDS))
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0)
