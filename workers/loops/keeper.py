"""A process that does for the many calls of one loop host what a slot does for one at a time.

It claims their tasks, serves their requests and reports their endings. It has a guard of its own,
and lives as long as its host.
"""

import logging
import os
import pickle
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import Any

from agenttrace.errors import Unavailable
from agenttrace.graph.database.connection import GivenUp
from agenttrace.graph.machine.records import Failure
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.states import Category
from agenttrace.system.crashpoints import crash_points
from agenttrace.system.credentials import inherited
from agenttrace.system.forks import name_process
from agenttrace.tools import loaded_code
from agenttrace.tools.steps.protocol import Halt
from agenttrace.workers.guard import protocol as guarding
from agenttrace.workers.guard.handle import LATE_ALARM_SECONDS, GuardHandle, Interrupted
from agenttrace.workers.guard.output import append_to_log
from agenttrace.workers.loops import protocol
from agenttrace.workers.loops.attempts import Attempt, Holder
from agenttrace.workers.loops.health import Health
from agenttrace.workers.setup import WorkerSetup
from agenttrace.workers.tools.invoking import shared_call
from agenttrace.workers.tools.logs import size_of
from agenttrace.workers.tools.requests import serve
from agenttrace.workers.tools.runner import (
    MAX_LOG_BYTES,
    OVERFLOWED,
    TICK_SECONDS,
    Ending,
    HostDied,
    Runner,
    ending_of,
)

MAX_CALLS = 1000
IDLE_SECONDS = 300.0  # then it leaves, and the next call loads the tools again
LEAVE, LEAVE_IF_IDLE = "leave", "leave if idle"

type Spot = tuple[str, dict[str, str]]
"""A folder and variables, which a process has only one of."""

log = logging.getLogger(__name__)


def spot_of(claim: Claim) -> Spot:
    return str(claim.folder), claim.spec.env


class Keeper:
    def __init__(self, setup: WorkerSetup, tenant: str, inbox: Connection) -> None:
        name_process("agenttrace keeper of executor")
        self.inbox = inbox
        self.guard = GuardHandle(setup.settings.home, setup.settings)
        environment = inherited(setup.environment)
        self.runner = Runner(self.guard, environment, setup.tool_sources, "loops")
        self.holder = Holder(setup, tenant, self.runner)
        self.turn_file = self.guard.folder.path / "turn"
        self.health = Health()
        self.attempts: dict[int, Attempt] = {}
        self.ended: list[Attempt] = []
        self.outbox: list[Any] = []
        self.ids = count(1)
        self.spot: Spot | None = None
        self.is_leaving = False
        self.last_busy = self.last_tick = time.monotonic()

    def run(self) -> int:
        self.holder.renewals.write_deadline()
        self.holder.renewals.start()
        self.guard.watch_deadline()
        self.inbox.send(not self.runner.load_host())
        if self.runner.host:
            self.printing, theirs = os.pipe()
            send_handle(self.runner.host, theirs, 0)
            os.close(theirs)
            self.turn_file.write_bytes(bytes(protocol.TURN_BYTES))
            with self.turn_file.open("r+b") as turn:
                send_handle(self.runner.host, turn.fileno(), 0)
            with self.holder.memory.graph.database.connected(), suppress(GivenUp):
                self._serve()
        self.runner.close()
        return 0

    def _serve(self) -> None:
        self.health = Health()
        try:
            while self.attempts or not self.is_leaving:
                if self.health.must_end(self._acting()):
                    break
                self._turn()
        except Interrupted as interruption:
            self._end_host()
            self._give_up(str(interruption), [])
        except HostDied as death:
            self._bury_host(death.code)
        else:
            self._end_host()
            known = (self.health.culprits or set()) & self.attempts.keys()
            keys = [self._end_culprit(id) for id in known]
            self._give_up(self.health.trouble, None if self.health.culprits is None else keys)

    def _turn(self) -> None:
        host = self.runner.host
        assert host
        sources = [self.inbox, host, self.guard.channel, self.printing]
        ready = guarding.readable(sources, 0 if host.unheard else TICK_SECONDS)
        if self.printing in ready:
            self._take_stray_output()
        self._hear(host)
        if self.inbox.fileno() in ready:
            self._read_inbox()
        self._write_records()
        if time.monotonic() - self.last_tick >= TICK_SECONDS:
            self._tick()
        self._send()
        self._report()
        if isinstance(said := self.guard.receive(0), guarding.HostEnded):
            raise HostDied(said.code)
        self.guard.raise_if_alarmed()

    def _hear(self, host: Any) -> None:
        until = time.monotonic() + TICK_SECONDS
        while (host.unheard or guarding.readable([host], 0)) and time.monotonic() < until:
            try:
                messages = host.hear()
            except (EOFError, ConnectionError):
                raise HostDied(self.runner.last_words()) from None
            for message in messages:
                self._take(message)

    def _take(self, message: Any) -> None:
        if type(message) is protocol.Pulse:
            self._take_pulse(message)
        elif (attempt := self.attempts.get(message.id)) is None:
            return
        elif type(message) is protocol.Printed:
            self._print(attempt, message.content)
        elif type(message) is protocol.Over:
            self._take_ending(attempt, message)
        elif message.request.what == "record":
            attempt.records.append(message)
        else:
            self._reply(message, serve(attempt.job, message.request))

    def _reply(self, asked: protocol.Asked, answer: Any) -> None:
        if asked.ticket is not None:
            self.outbox.append(protocol.Reply(asked.ticket, answer))

    def _send(self) -> None:
        assert self.runner.host
        messages, self.outbox = self.outbox, []
        if messages:
            with suppress(ConnectionError):  # if the host has died, hearing from it says how
                self.runner.host.send_bytes(pickle.dumps(messages))

    def _write_records(self) -> None:
        waiting = [*self.attempts.values(), *self.ended]
        while waiting := [attempt for attempt in waiting if attempt.records]:
            for asked, answer in self.holder.record(waiting, may_act=not self.health.trouble):
                self._reply(asked, answer)
            self._send()

    def _read_inbox(self) -> None:
        try:
            message = self.inbox.recv()
        except (EOFError, ConnectionError):
            os._exit(0)  # its slot has died, and the guard reports that as it does for a slot
        if isinstance(message, str):
            self.is_leaving |= message == LEAVE or not self.attempts
            left = []
        else:
            left = self._admit(message)
        with suppress(ConnectionError):
            self.inbox.send((left, self.is_leaving, not self.attempts))

    def _admit(self, offered: Sequence[Claim]) -> list[str]:
        """Returns the keys of those that it has no place for."""
        self.is_leaving |= not (self.health.takes_more and loaded_code.is_current(self.runner.code))
        self.spot = self.spot if self.attempts else spot_of(offered[0])
        room = 0 if self.is_leaving else MAX_CALLS - len(self.attempts)
        wanted = {t.key: t for t in [t for t in offered if spot_of(t) == self.spot][:room]}
        if wanted:
            self._claim(wanted)
        return [task.key for task in offered if task.key not in wanted]

    def _claim(self, wanted: dict[str, Claim]) -> None:
        for attempt in self.holder.claim(wanted):
            if attempt.ending:
                self.ended.append(attempt)
            else:
                self.attempts[id := next(self.ids)] = attempt
                self.outbox.append(protocol.Begin(id, shared_call(attempt.job)))
        if self.guard.is_overdue():
            raise Interrupted("its lease could not be renewed", charged=False)
        with crash_points("effect"):
            self._send()

    def _take_ending(self, attempt: Attempt, over: protocol.Over) -> None:
        self.runner.code = over.code or self.runner.code
        attempt.ending = attempt.ending or ending_of(over.answer)
        has_failed = not isinstance(over.answer, str)
        if (over.lingers and has_failed) or (
            type(over.answer) is Halt and over.answer.ends_process
        ):
            self.health.blame(over.id, f"task {attempt.job.claim.id} could not be stopped")
            return  # no later attempt may begin before it has
        self.is_leaving |= over.lingers
        self.ended.append(self.attempts.pop(over.id))

    def _take_pulse(self, pulse: protocol.Pulse) -> None:
        blocker = self.attempts.get(-1 if pulse.blocker is None else pulse.blocker)
        name = blocker and f"task {blocker.job.claim.id}"
        lost = self.health.take(pulse, name or "something", has_neighbours=len(self.attempts) > 1)
        for attempt in self.attempts.values() if lost else ():
            attempt.deadline += lost * (attempt is not blocker)

    def _print(self, attempt: Attempt, content: bytes) -> None:
        attempt.has_printed = True
        if not attempt.stop_by and append_to_log(attempt.job.log, content):
            self._stop(attempt, _timed_out(OVERFLOWED))

    def _take_stray_output(self) -> None:
        """What child processes and extensions print. Of several calls, nobody knows whose it is."""
        content, attempts = os.read(self.printing, 1 << 16), list(self.attempts.values())
        if len(attempts) == 1:
            self._print(attempts[0], content)
        elif content and not any(attempt.job.mask for attempt in attempts):
            log.info("A shared process printed: %s", content.decode(errors="replace").rstrip())

    def _stop(self, attempt: Attempt, ending: Ending) -> None:
        if not attempt.ending:
            attempt.ending, attempt.stop_by = ending, time.monotonic() + 2 * protocol.STOP_SECONDS
            self.outbox += [protocol.Stop(id) for id, a in self.attempts.items() if a is attempt]

    def _tick(self) -> None:
        now, gap = time.monotonic(), time.monotonic() - self.last_tick
        self.last_tick = now
        by_task = {(a.held.lease.id, a.job.claim.key): a for a in self.attempts.values()}
        while self.holder.renewals.news:
            lease, task, _ = self.holder.renewals.news.popleft()
            if attempt := by_task.get((lease, task)):
                self._stop(attempt, Ending(is_cancelled=True))
        is_stuck = self.health.pass_time(gap, len(self.attempts))
        for id, attempt in self.attempts.items():
            attempt.deadline += gap * is_stuck
            if now >= attempt.deadline:
                self._stop(attempt, _timed_out(f"timed out after {attempt.seconds:g}s"))
            if attempt.stop_by and now >= attempt.stop_by and self.health.may_blame(id):
                self.health.blame(id, f"task {attempt.job.claim.id} could not be stopped")
            if attempt.has_printed:
                attempt.has_printed = attempt.trail.ship_log()
                if size_of(attempt.job.log) > MAX_LOG_BYTES:
                    self._stop(attempt, _timed_out("was stopped after printing too much"))
        self.last_busy = now if self.attempts else self.last_busy
        self.is_leaving |= now - self.last_busy > IDLE_SECONDS
        if (
            self.guard.is_overdue()
            and self.guard.receive(LATE_ALARM_SECONDS) is None
            and self.guard.is_overdue()
        ):
            self.guard.take_over()
            raise Interrupted("its lease could not be renewed", charged=False)

    def _acting(self) -> bool:
        """Whether ending the host now would leave an effect in doubt that may yet be recorded."""
        return bool(self.health.trouble) and any(
            attempt.job.pen.open for attempt in self.attempts.values() if not attempt.ending
        )

    def _report(self, apart: bool = False) -> None:
        ended, self.ended = self.ended, []
        self.holder.report(ended, apart)

    def _end_host(self) -> None:
        self.guard.stop()
        self._write_records()
        self._report()

    def _end_culprit(self, id: int) -> str:
        job = (attempt := self.attempts[id]).job
        advice = (
            "It gets a process of its own from now on. Put what blocks into a step or a thread."
        )
        with suppress(Unavailable):
            job.warn(f"Task {job.claim.id} held up a process that it shared. ", advice)
        if attempt.ending:
            self.ended.append(self.attempts.pop(id))
            self._report(apart=True)
        return job.claim.key

    def _bury_host(self, code: int | None) -> None:
        self._end_host()
        try:
            how = self.runner.bury_host(code)
        except Interrupted as interruption:
            self._give_up(str(interruption), None if interruption.charged else [])
            return
        had_turn = int.from_bytes(self.turn_file.read_bytes(), sys.byteorder)
        culprit = self.attempts.get(had_turn)
        if len(self.attempts) == 1:
            _, attempt = self.attempts.popitem()
            crash = Ending(Failure(category=Category.CRASH, message=how), code)
            attempt.ending = attempt.ending or crash
            self.ended.append(attempt)
            self._report()
        # Another call's thread may have done it, so even the culprit is charged only when alone.
        self._give_up(
            f"a process that it shared was lost ({how})",
            [culprit.job.claim.key] if culprit else None,
        )

    def _give_up(self, reason: str, culprits: list[str] | None) -> None:
        self.holder.give_up(self.attempts.values(), reason, culprits)


def _timed_out(message: str) -> Ending:
    return Ending(Failure(category=Category.TIMEOUT, message=message))
