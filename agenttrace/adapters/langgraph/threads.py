"""One LangGraph thread in a task's journal.

A *run* is one `invoke` or `stream`. A tool that is entered again makes the same runs again, so
the thread shows each of them as far as it had come, and hides the later ones.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from agenttrace.adapters.langgraph.calling import Caller
from agenttrace.adapters.langgraph.history import Change, Delete, History, Put, Write, resumed
from agenttrace.adapters.langgraph.values import Values
from agenttrace.errors import Refused, StepFailed
from agenttrace.text.keys import key_of
from agenttrace.tools.context import Context

LOCK_PAUSE_SECONDS = 0.002
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Put, Write, Delete)}

_THREADS: WeakKeyDictionary[Context, dict[str, "Thread"]] = WeakKeyDictionary()


def threads_of(context: Context) -> dict[str, "Thread"]:
    return _THREADS.setdefault(context, {})


class Thread:
    def __init__(self, id: str) -> None:
        self.id = id
        self.values = Values()
        self.history = History()
        self.run = 0
        self.is_travelling = False
        """This run was given a checkpoint to start from."""
        self.starts: dict[str, Put] = {}
        """Where the graphs of a recorded run go on, by namespace."""
        self._key = f"checkpoint:{key_of(id, size=8)}"
        self._scope: str | None = None
        self._runs: dict[int, list[Change]] = defaultdict(list)
        self._asides: dict[int, list[Change]] = defaultdict(list)
        """Changes after a run, such as `update_state`. The tool makes those again by itself."""
        self._last_recorded = 0
        self._before = History()
        self._lock = threading.Semaphore()  # a wait for this kind does not delay a suspension
        self._queues: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()

    async def load(self, caller: Caller) -> None:
        if self._scope is not None:
            return
        async with self._turn(caller.awaits):
            if self._scope is None:
                await self._read(caller)
                self._scope = caller.context.idempotency_key

    async def _read(self, caller: Caller) -> None:
        is_at_end = False

        async def end() -> None:
            nonlocal is_at_end
            is_at_end = True

        # An id that is new on each entry makes this step differ, which holds repeated effects.
        await caller.step("thread", end, self.id, effect="none")
        is_at_end = False
        while not is_at_end:  # the first step that runs is past the recorded ones
            with suppress(StepFailed):
                if record := await caller.step(self._key, end, effect="none", checkpoint=True):
                    self.values.restore(record["values"])
                    changes = [_KINDS[kind](*fields) for kind, *fields in record["changes"]]
                    (self._asides if record["aside"] else self._runs)[record["run"]] += changes
                    self._last_recorded = max(self._last_recorded, record["run"])

    def begin_run(self) -> None:
        self._before.apply([*self._runs.pop(self.run, ()), *self._asides.pop(self.run, ())])
        self.run, self.is_travelling = self.run + 1, False
        self.history, self.starts = resumed(self._before, self._runs[self.run])

    async def change(
        self, caller: Caller | None, awaits: bool, make: Callable[[], Sequence[Change]], aside: bool
    ) -> None:
        async with self._turn(awaits):
            changes, aside = make(), aside or self.is_travelling
            # A graph that runs inside a step is replayed, or run again, with that step.
            is_inner = caller and caller.context.idempotency_key != self._scope
            is_new = self.run >= self._last_recorded
            if caller and is_new and not is_inner:
                await self._write(caller, changes, aside)
            if is_new or is_inner:
                (self._asides if aside else self._runs)[self.run] += changes
            self.history.apply(changes)

    async def _write(self, caller: Caller, changes: Sequence[Change], aside: bool) -> None:
        async def record() -> dict[str, Any]:
            listed = [[type(change).__name__, *change] for change in changes]
            values = self.values.unsaved
            return {"run": self.run, "aside": aside, "changes": listed, "values": values}

        await caller.step(self._key, record, effect="none", checkpoint=True)
        self.values.unsaved = []

    @asynccontextmanager
    async def _turn(self, awaits: bool) -> AsyncIterator[None]:
        """A record refers to values in earlier ones, so they are written one at a time."""
        if awaits:
            async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                while not self._lock.acquire(blocking=False):  # a sync subgraph has it
                    await asyncio.sleep(LOCK_PAUSE_SECONDS)
                try:
                    yield
                finally:
                    self._lock.release()
            return
        if not self._lock.acquire(blocking=asyncio._get_running_loop() is None):
            raise Refused(f"The thread {self.id!r} is being saved. Use the graph's async methods.")
        try:
            yield
        finally:
            self._lock.release()
