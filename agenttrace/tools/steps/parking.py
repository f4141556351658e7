"""Holds the steps that cannot go on, and halts the tool once nothing else in it can move."""

import math
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from agenttrace.errors import Suspended
from agenttrace.tools.protocol import Request
from agenttrace.tools.steps.protocol import Halt, WaitNews
from agenttrace.tools.steps.stillness import Stillness
from agenttrace.tools.steps.ways import Way

STAY_SECONDS = 1.0  # a shorter wait costs less than entering the tool again
FIRST_PAUSE_SECONDS = 0.005
MAX_PAUSE_SECONDS = 0.1
FIRST_POLL_SECONDS = 0.05
MAX_POLL_SECONDS = 2.0

_URGENT_FIRST = ("again", "doubt", "held", "wait")


@dataclass(eq=False)
class Waiter:
    halt: Halt
    around: Collection[object] = ()
    """The steps that it is inside of. Those stand still with it."""
    is_over: Callable[[], bool] = bool
    name: str | None = None
    """Set for a wait that the graph ends."""
    due: float = math.inf
    owner: object = None


class Parking:
    def __init__(self) -> None:
        self.halt: Halt | None = None
        self.is_closed = False
        """The tool has ended by itself."""
        self.news: dict[str, WaitNews] = {}
        self.seen: list[str] = []
        """The waits whose ends the graph need keep no longer."""
        self._lock = threading.Lock()
        self._waiters: dict[Waiter, None] = {}
        self._leader: Waiter | None = None
        """It polls for all, and is the one whose reason the tool halts for."""
        self._active = 0
        self._moved = self._stirred = self._next_poll = 0.0

    def __enter__(self) -> None:
        """Around each step and wait."""
        with self._lock:
            self._active += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._active -= 1
        self._moved = time.monotonic()

    async def park(self, way: Way, waiter: Waiter) -> bool:
        """True once it is over. False if the tool now halts for it; the others raise Suspended."""
        waiter.owner, pause, began = way.owner(), FIRST_PAUSE_SECONDS, time.monotonic()
        with self._lock:
            self._waiters[waiter] = None
            self._leader = min(filter(None, (self._leader, waiter)), key=_rank)
            self._moved = self._stirred = began
            self._next_poll = began + FIRST_POLL_SECONDS
        try:
            while not waiter.is_over():
                if self.halt or self.is_closed:
                    raise Suspended
                if waiter is self._leader:
                    await self._poll(way, began)
                    if self._halts(way):
                        return False
                if not waiter.is_over():
                    await way.sleep(max(0.001, min(pause, waiter.due - time.monotonic())))
                    pause = min(pause * 2, MAX_PAUSE_SECONDS)
            return True
        finally:
            with self._lock:
                del self._waiters[waiter]
                if waiter is self._leader:
                    self._leader = (
                        None if self.halt else min(self._waiters, key=_rank, default=None)
                    )

    async def _poll(self, way: Way, began: float) -> None:
        now = time.monotonic()
        with self._lock:
            waits = {w.name: w for w in self._waiters if w.name and w.name not in self.news}
        if waits and (now >= self._next_poll or any(now >= w.due for w in waits.values())):
            for news in await way.ask(Request("poll_waits", list(waits))):
                self.hear(waits[news.name], news)
            gap = min(max((now - began) / 2, FIRST_POLL_SECONDS), MAX_POLL_SECONDS)
            self._next_poll = time.monotonic() + gap

    def hear(self, waiter: Waiter, news: WaitNews) -> None:
        if news.state != "waiting":
            self.news[news.name] = news
        elif news.seconds_left is not None:
            waiter.due = time.monotonic() + news.seconds_left

    def _halts(self, way: Way) -> bool:
        with self._lock:
            now, waiters = time.monotonic(), self._waiters
            around = {step for waiter in waiters for step in waiter.around}
            if self._active > len(waiters) + len(around) or any(
                waiter.is_over() or waiter.due - now < STAY_SECONDS for waiter in waiters
            ):
                self._moved = now
                return False
            found = way.stillness({waiter.owner for waiter in waiters})
            if found is Stillness.UNKNOWN:
                self._stirred = now
            since = max(self._moved, self._stirred if found is Stillness.STILL else 0)
            if now - since < found.value or self.is_closed or not self._leader:
                return False
            budgets = [w.halt.budget for w in waiters if w.halt.budget is not None]
            self.halt = self._leader.halt._replace(
                waits=[w.name for w in waiters if w.name], budget=min(budgets, default=None)
            )
            return True


def _rank(waiter: Waiter) -> tuple[int, bool]:
    return _URGENT_FIRST.index(waiter.halt.kind), waiter.halt.budget is None
