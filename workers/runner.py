"""Runs one step, a command or a Python tool, under the slot's guard."""

import math
import os
import pickle
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from agenttrace.graph.crashpoints import crash_points
from agenttrace.graph.records import Failure
from agenttrace.graph.states import Category
from agenttrace.workers.context import Call, Deferred, Raised, Request, Returned
from agenttrace.workers.environment import host_command
from agenttrace.workers.guard import protocol
from agenttrace.workers.guard.handle import LATE_ALARM_SECONDS, GuardHandle, Interrupted
from agenttrace.workers.guard.protocol import readable
from agenttrace.workers.trail import size_of

TICK_SECONDS = 0.2
LOAD_SECONDS = 300
TIMEOUT_GRACE_SECONDS = 2.0
MAX_LOG_BYTES = 4 << 30

# Somebody or something outside ended the command. That says nothing about the task.
_ENDED_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_FROM_HOST = Returned, Raised, Deferred, Request


@dataclass
class Ending:
    failure: Failure | None = None
    exit_code: int | None = None
    value: str | None = None
    """What a Python tool returned, as JSON."""
    later: Deferred | None = None
    """Set, beside the failure that it is for a check, if the step said "not yet"."""


@dataclass
class Watch:
    """How to watch a step."""

    log: str
    timeout: float | None
    tick: Callable[[], None] = lambda: None
    excess: Callable[[], str] = str
    """Says which limit it is over, if any."""

    def failed(self, category: Category, message: str, exit_code: int | None = None) -> Ending:
        return Ending(Failure(category=category, message=message), exit_code)


class _OverLimit(Exception):
    pass


class Runner:
    def __init__(self, guard: GuardHandle, env: dict[str, str], sources: Sequence[str]) -> None:
        self.guard = guard
        self.env = env
        self.sources = sources
        self.host: Connection | None = None

    def close(self) -> None:
        self._forget_host()
        self.guard.close()

    def command(
        self,
        argv: list[str],
        cwd: Path,
        env: dict[str, str],
        watch: Watch,
        may_leave_running: bool,
        inherits: bool = True,
    ) -> Ending:
        self._require_lease()
        env = {**(self.env if inherits else {}), "PWD": str(cwd), **env}
        try:
            with crash_points("effect"):
                self.guard.send(protocol.Spawn(argv, str(cwd), env, watch.log, may_leave_running))
                answer = self._await(watch, _deadline(watch))
        except _OverLimit as limit:
            return self._stop(watch, str(limit))
        if isinstance(answer, protocol.NotStarted):
            return watch.failed(Category.NOT_STARTED, f"could not start: {answer.error}")
        code = answer.code
        if -code in _ENDED_FROM_OUTSIDE:
            raise Interrupted(
                f"its command was ended by {signal.Signals(-code).name}, from outside or by its "
                "own `kill 0`",
                charged=True,
            )
        if code < 0:
            return watch.failed(Category.CRASH, f"crashed: {signal.strsignal(-code)}", code)
        if code:
            # This is how a shell reports that a signal ended its child.
            category = Category.CRASH if 128 < code < 128 + 32 else Category.EXIT
            ending = watch.failed(category, f"exited with status {code}", code)
            return replace(ending, later=Deferred(None)) if code == os.EX_TEMPFAIL else ending
        return Ending(exit_code=0)

    def tool(self, call: Call, watch: Watch, serve: Callable[[Request], object]) -> Ending:
        try:
            if self.host is None or readable([self.host], 0):  # an idle host is silent, or dead
                self._forget_host()
                self.host = self.guard.spawn_host(host_command(self.sources), self.env)
                if isinstance(loaded := self._load_tools(watch), Raised):
                    self._forget_host()
                    return watch.failed(Category.NOT_STARTED, loaded.error)
            self._require_lease()
            deadline = _deadline(watch)
            with crash_points("effect"):
                self.host.send_bytes(pickle.dumps(tuple(call)))  # a third of what `send` costs
                while isinstance(answer := self._await(watch, deadline, self.host), Request):
                    self.host.send(serve(answer))
        except _OverLimit as limit:
            return self._stop(watch, str(limit))
        except (EOFError, ConnectionError):
            self.guard.stop()
            self.guard.raise_if_alarmed()
            raise Interrupted("the process that ran its tool died", charged=True) from None
        if isinstance(answer, Returned):
            return Ending(value=answer.json)
        if isinstance(answer, Deferred):
            return replace(watch.failed(Category.EXCEPTION, "raised Later"), later=answer)
        self.guard.stop(spare_host=not answer.left_threads)
        if answer.is_about_result:
            return watch.failed(Category.BAD_RESULT, f"its result is not JSON: {answer.error}")
        return watch.failed(Category.EXCEPTION, f"raised {answer.error}")

    def _load_tools(self, watch: Watch) -> object:
        try:
            return self._await(watch, time.monotonic() + LOAD_SECONDS, self.host)
        except _OverLimit:
            self.guard.stop()
            return Raised(f"Loading the tools took more than {LOAD_SECONDS} s.", False, False)

    def _require_lease(self) -> None:
        self.guard.receive(0)
        self.guard.raise_if_alarmed()
        if self.guard.is_overdue():
            raise Interrupted("its lease could not be renewed", charged=False)

    def _await(self, watch: Watch, deadline: float, host: Connection | None = None) -> Any:
        overdue_ticks = 0
        next_tick = time.monotonic() + TICK_SECONDS
        while True:
            answer = self.guard.receive(min(next_tick, deadline) - time.monotonic(), host)
            if host and isinstance(answer, _FROM_HOST):
                return answer
            if host and readable([host], 0):
                return host.recv()
            self.guard.raise_if_alarmed()
            if answer is not None:
                return answer
            if time.monotonic() >= deadline:
                raise _OverLimit(f"timed out after {watch.timeout or 0:g}s")
            if size_of(watch.log) > MAX_LOG_BYTES:
                raise _OverLimit(f"was stopped after printing more than {MAX_LOG_BYTES >> 30} GB")
            if excess := watch.excess():
                raise _OverLimit(excess)
            overdue_ticks = overdue_ticks + 1 if self.guard.is_overdue() else 0
            if overdue_ticks * TICK_SECONDS > LATE_ALARM_SECONDS:
                self.guard.take_over()
                raise Interrupted("its lease could not be renewed", charged=False)
            watch.tick()
            next_tick = time.monotonic() + TICK_SECONDS

    def _stop(self, watch: Watch, message: str) -> Ending:
        self.guard.stop(TIMEOUT_GRACE_SECONDS)
        self._forget_host()
        return watch.failed(Category.TIMEOUT, message)

    def _forget_host(self) -> None:
        if self.host:
            self.host.close()
        self.host = None


def _deadline(watch: Watch) -> float:
    return time.monotonic() + (watch.timeout or math.inf)
