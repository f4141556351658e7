"""Runs one step, a command or a Python tool, under the slot's guard."""

import math
import os
import pickle
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from agenttrace.graph.machine.records import Failure
from agenttrace.states import Category
from agenttrace.system.crashpoints import crash_points
from agenttrace.tools import loaded_code
from agenttrace.tools.protocol import Answer, Call, Deferred, Ended, Loaded, Raised, Request
from agenttrace.tools.steps.protocol import Halt, Wanted
from agenttrace.workers.guard import protocol
from agenttrace.workers.guard.handle import LATE_ALARM_SECONDS, GuardHandle, Interrupted
from agenttrace.workers.guard.output import Output
from agenttrace.workers.guard.protocol import readable
from agenttrace.workers.tools.ahead import Ahead
from agenttrace.workers.tools.channel import HostChannel, tell
from agenttrace.workers.tools.environment import host_command
from agenttrace.workers.tools.logs import size_of

TICK_SECONDS = 0.2
SERIES_GAP_MS = 1
LOAD_SECONDS = 300
TIMEOUT_GRACE_SECONDS = 2.0
LAST_WORDS_SECONDS = 5.0  # from the end of a host's channel to the guard's word of its exit
MAX_LOG_BYTES = 4 << 30
OVERFLOWED = "was stopped because the disk has no room for what it prints"
_FROM_HOST = (Ended, Request, Loaded, Raised)
# Somebody or something outside ended the process. That says nothing about the task.
_ENDED_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


@dataclass
class Ending:
    failure: Failure | None = None
    exit_code: int | None = None
    value: str | None = None
    """What a Python tool returned, as JSON."""
    later: Deferred | None = None
    """Set, beside the failure that it is for a check, if the step said "not yet"."""
    halt: Halt | None = None
    timer: Wanted | None = None
    step: str | None = None
    """The external step whose failure it is."""
    is_cancelled: bool = False


def ending_of(answer: Answer) -> Ending:
    if isinstance(answer, str):
        return Ending(value=answer)
    if isinstance(answer, Halt):
        return Ending(halt=answer)
    if isinstance(answer, Deferred):
        return Ending(Failure(category=Category.EXCEPTION, message="raised Later"), later=answer)
    return Ending(Failure(category=answer.category, message=answer.error), step=answer.step)


@dataclass
class Watch:
    """How to watch a step."""

    log: str
    timeout: float | None
    starting: Callable[[], None]
    """Called at the last moment at which the step has surely done nothing."""
    preparing: Callable[[], None] = lambda: None
    """Called before that, and before the lease is looked at, so it may take time."""
    tick: Callable[[], None] = lambda: None
    excess: Callable[[], str] = str
    """Says which limit it is over, if any."""

    def failed(self, category: Category, message: str, exit_code: int | None = None) -> Ending:
        return Ending(Failure(category=category, message=message), exit_code)


class _OverLimit(Exception):
    pass


class HostDied(Exception):
    def __init__(self, code: int | None) -> None:
        self.code = code


class Runner:
    def __init__(
        self, guard: GuardHandle, env: dict[str, str], sources: Sequence[str], host: str = "tools"
    ) -> None:
        self.guard = guard
        self.env = env
        self.host_command = host_command(sources, host)
        self.host: HostChannel | None = None
        self.code: loaded_code.Code = {}
        """What the host has loaded. It is replaced when that changes."""
        self.recorded_code: loaded_code.Code | None = None
        """The last that was stored under the present lease."""
        self.ahead = Ahead()
        self._output: Output | None = None
        self._is_code_checked = False
        self._next_tick = 0.0

    def close(self) -> None:
        self._forget_host()
        self.ahead.close()
        self.guard.close()

    def abandon_ahead(self) -> None:
        """Nobody will ask for what the host has begun, and no later task may get its answers."""
        if self.ahead.is_under_way:
            self.guard.stop()
            self._forget_host()

    def use(self, host_command: list[str]) -> None:
        """From now on, tools run in a process of this command."""
        if host_command != self.host_command:
            if self.host:
                self.guard.stop()
            self._forget_host()
            self.host_command = host_command

    def doubt_code(self) -> None:
        """For each new lease: its attempts are to run what is on disk now."""
        self._is_code_checked, self.recorded_code = False, None

    def command(
        self,
        argv: list[str],
        cwd: Path,
        env: dict[str, str],
        watch: Watch,
        may_leave_running: bool,
        inherits: bool = True,
    ) -> Ending:
        env = {**(self.env if inherits else {}), "PWD": str(cwd), **env}
        deadline = self._start(watch)
        try:
            with crash_points("effect"):
                self.guard.send(protocol.Spawn(argv, str(cwd), env, watch.log, may_leave_running))
                answer = self._await(watch, deadline)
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
            return watch.failed(Category.CRASH, _crashed(code), code)
        if code:
            # This is how a shell reports that a signal ended its child.
            category = Category.CRASH if 128 < code < 128 + 32 else Category.EXIT
            ending = watch.failed(category, f"exited with status {code}", code)
            return replace(ending, later=Deferred(None)) if code == os.EX_TEMPFAIL else ending
        return Ending(exit_code=0)

    def tool(self, call: Call | None, watch: Watch, serve: Callable[[Request], object]) -> Ending:
        """Without a call, it waits for the one that the host has begun ahead."""
        try:
            if call and (trouble := self._ensure_host(watch)):
                return watch.failed(Category.NOT_STARTED, trouble)
            answer = self._call(call, watch, serve)
        except _OverLimit as limit:
            return self._stop(watch, str(limit))
        except HostDied as death:
            # It may have been anywhere, so this is a crash and not an error that it reported.
            return watch.failed(Category.CRASH, self.bury_host(death.code), death.code)
        except Interrupted:
            self._forget_host()
            raise
        if isinstance(answer, Raised):
            self.guard.stop(spare_host=not answer.left_threads)
        elif isinstance(answer, Halt) and answer.ends_process:
            self.guard.stop()
            self._forget_host()
        return ending_of(answer)

    def load_host(self) -> str:
        """As before a call. Returns why the tools cannot be loaded, if so."""
        return self._ensure_host(Watch(self.guard.folder.log, None, lambda: None))

    def _ensure_host(self, watch: Watch) -> str:
        """Returns why the tools cannot be loaded, if so."""
        is_usable = self.host and not readable([self.host], 0)  # an idle host is silent, or dead
        if is_usable and (self._is_code_checked or loaded_code.is_current(self.code)):
            self._is_code_checked = True
            return ""
        self.guard.stop()  # an earlier host must be gone, or its end could be taken for this one's
        self._forget_host()
        self.code = {}
        self.host = self.guard.spawn_host(self.host_command, self.env)
        try:
            loaded: Loaded | Raised = self._hear(watch, time.monotonic() + LOAD_SECONDS)
        except _OverLimit:
            loaded = Raised(f"Loading the tools took over {LOAD_SECONDS} s.", Category.NOT_STARTED)
        except HostDied as death:
            return f"The tools cannot be loaded: {self.bury_host(death.code)}"
        if isinstance(loaded, Raised):
            self.guard.stop()
            self._forget_host()
            return loaded.error
        self.code, self._is_code_checked = loaded.code, True
        return ""

    def _call(self, call: Call | None, watch: Watch, serve: Callable[[Request], object]) -> Answer:
        assert self.host
        deadline = self._start(watch) if call else self._clock(watch)
        with crash_points("effect"):
            if call:
                self._send([call, *self.ahead.calls], watch.log)
            while isinstance(heard := self._hear(watch, deadline), Request):
                self._mind_limits(watch, deadline)
                self._serve_series(heard, serve, min(self._next_tick, deadline))
        assert isinstance(heard, Ended)
        assert self._output
        self.code, self.ahead.is_under_way = heard.code or self.code, heard.goes_on
        self._output.has_overflowed = False
        if not heard.kept_pipe:
            self._output.close(outlived=True)
            self._output = None
        return heard.answer

    def _serve_series(
        self, request: Request | None, serve: Callable[[Request], object], until: float
    ) -> None:
        """While requests follow each other closely nothing else is watched, which is quicker."""
        assert self.host
        while request:
            answer = serve(request)
            if time.monotonic() >= until:
                with suppress(ConnectionError):
                    tell(self.host, answer)
                return
            request = self.host.answer(answer, SERIES_GAP_MS)

    def _send(self, calls: list[Call], log: str) -> None:
        assert self.host
        with suppress(ConnectionError):  # if the host has died, hearing from it says how
            self.host.send_bytes(pickle.dumps(list(map(tuple, calls))))  # a third of `send`'s cost
            if self._output is None:
                self._output = Output(log)
                with open(self._output.writing, "wb") as pipe:
                    send_handle(self.host, pipe.fileno(), 0)
                send_handle(self.host, self.ahead.tokens, 0)

    def _hear(self, watch: Watch, deadline: float) -> Any:
        """The host's next message."""
        try:
            return self._await(watch, deadline, self.host)
        except (EOFError, ConnectionError):
            raise HostDied(self.last_words()) from None

    def last_words(self) -> int | None:
        """The exit code of a host whose channel has ended."""
        said = self.guard.receive(LAST_WORDS_SECONDS)
        return said.code if isinstance(said, protocol.HostEnded) else None

    def bury_host(self, code: int | None) -> str:
        """Returns how it ended, unless that interrupts the attempt."""
        self.guard.stop()
        self._forget_host()
        self.guard.raise_if_alarmed()
        if code is None or -code in _ENDED_FROM_OUTSIDE:
            cause = f" of {signal.Signals(-code).name}" if code else ""
            raise Interrupted(f"the process that ran its tool died{cause}", charged=True)
        return _crashed(code) if code < 0 else f"its process exited with status {code}"

    def _start(self, watch: Watch) -> float:
        """Returns the step's deadline."""
        watch.preparing()
        self.guard.receive(0)
        self.guard.raise_if_alarmed()
        if self.guard.is_overdue():
            raise Interrupted("its lease could not be renewed", charged=False)
        watch.starting()
        return self._clock(watch)

    def _clock(self, watch: Watch) -> float:
        self._next_tick = time.monotonic() + TICK_SECONDS
        return time.monotonic() + (watch.timeout or math.inf)

    def _await(self, watch: Watch, deadline: float, host: HostChannel | None = None) -> Any:
        output, overdue_since = self._output if host else None, math.inf
        while True:
            pipe = output.reading if output and output.has_writers else None
            patience = min(self._next_tick, deadline) - time.monotonic()
            answer = self.guard.receive(patience, host, pipe)
            if isinstance(answer, Ended) and answer.goes_on:
                return answer
            if isinstance(answer, Request) and time.monotonic() < self._next_tick:
                return answer  # what it has printed can wait
            if output and readable([output.reading], 0):
                self.ahead.call_off()
                if answer is None and host and readable([host], 0):
                    continue  # what was printed may be a later call's
                output.copy()
            if isinstance(answer, _FROM_HOST):
                return answer
            if isinstance(answer, protocol.HostEnded):
                if host:
                    raise HostDied(answer.code)
                continue
            if host and answer is not None and readable([host], 0):
                return host.hear()  # a tool that has ended by itself still has its say
            self.guard.raise_if_alarmed()
            if isinstance(answer, protocol.Overflowed):
                raise _OverLimit(OVERFLOWED)
            if answer is not None:
                return answer
            overdue_since = (
                min(overdue_since, time.monotonic()) if self.guard.is_overdue() else math.inf
            )
            if time.monotonic() - overdue_since > LATE_ALARM_SECONDS / 2:
                self.guard.take_over()
                raise Interrupted("its lease could not be renewed", charged=False)
            self._mind_limits(watch, deadline)

    def _mind_limits(self, watch: Watch, deadline: float) -> None:
        if time.monotonic() >= deadline:
            raise _OverLimit(f"timed out after {watch.timeout or 0:g}s")
        if self._output and self._output.has_overflowed:
            raise _OverLimit(OVERFLOWED)
        if time.monotonic() < self._next_tick:
            return
        if size_of(watch.log) > MAX_LOG_BYTES:
            raise _OverLimit(f"was stopped after printing more than {MAX_LOG_BYTES >> 30} GB")
        if excess := watch.excess():
            raise _OverLimit(excess)
        watch.tick()
        self._next_tick = time.monotonic() + TICK_SECONDS

    def _stop(self, watch: Watch, message: str) -> Ending:
        self.guard.stop(TIMEOUT_GRACE_SECONDS)
        self._forget_host()
        return watch.failed(Category.TIMEOUT, message)

    def _forget_host(self) -> None:
        if self.host:
            self.host.close()
        if self._output:
            self._output.close()
        self.host = self._output = None
        self.ahead.is_under_way = False


def _crashed(code: int) -> str:
    return f"crashed: {signal.strsignal(-code)}"
