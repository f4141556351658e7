"""A slot's side of its keepers: it passes them the tasks that share a loop, and is free again."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from agenttrace.graph.machine.snapshot import Claim
from agenttrace.states import Effect
from agenttrace.system.forks import fork
from agenttrace.workers.loops.keeper import LEAVE, LEAVE_IF_IDLE, Keeper, Spot, spot_of
from agenttrace.workers.setup import WorkerSetup

MAX_KEEPERS = 8  # for each slot, and each with two more processes
ANSWER_SECONDS = 5.0
HANDOVER_SECONDS = 0.002  # for each task, which sizes their messages


def may_share(task: Claim) -> bool:
    """An effect must not be cut short for a neighbour, and hashing files would hold all up."""
    spec = task.spec
    has_files = spec.inputs or spec.protect or (spec.cwd and task.jail) or task.run.is_carried
    return not (task.is_apart or task.effect is Effect.EXTERNAL or has_files)


@dataclass
class _Handle:
    tenant: str
    pid: int
    channel: Connection
    spot: Spot | None = None
    is_leaving: bool = False
    is_idle: bool = False

    def ask(self, message: Any) -> list[str] | None:
        """The tasks that it did not take. None if it has gone, or does not answer."""
        with suppress(EOFError, ConnectionError):
            self.channel.send(message)
            if self.channel.poll(ANSWER_SECONDS):
                left, self.is_leaving, self.is_idle = self.channel.recv()
                return list(left)
        self.dismiss()
        return None

    def dismiss(self) -> None:
        """It takes no more, and leaves once its calls have ended."""
        if not self.is_leaving:
            self.is_leaving = True
            with suppress(ConnectionError):
                self.channel.send(LEAVE)


def _keep(setup: WorkerSetup, tenant: str, channel: int) -> int:
    return Keeper(setup, tenant, Connection(channel)).run()


class Keepers:
    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self.handles: list[_Handle] = []

    def pass_on(self, tenant: str, tasks: list[Claim]) -> list[Claim]:
        """Returns those that the slot must run itself."""
        own = [task for task in tasks if not may_share(task)]
        tasks = list(filter(may_share, tasks))
        self._bury()
        spot = spot_of(tasks[0]) if tasks else None
        for handle in sorted(self.handles, key=lambda handle: handle.spot != spot):
            if tasks and handle.tenant == tenant and not handle.is_leaving:
                tasks = self._offer(handle, tasks)
        is_full = any(
            h.spot == spot and h.tenant == tenant and not h.is_leaving for h in self.handles
        )
        if tasks and is_full and spot_of(tasks[0]) == spot:
            return own  # they are offered again, perhaps to another slot
        while tasks and (new := self._start(tenant)):
            if len(left := self._offer(new, tasks)) == len(tasks):
                break
            tasks = left
        return own + tasks

    def close(self) -> None:
        """Returns once their calls have ended."""
        for handle in self.handles:
            handle.dismiss()
        for handle in list(self.handles):
            self._await_exit(handle, 0)

    def _offer(self, handle: _Handle, tasks: list[Claim]) -> list[Claim]:
        if (left := handle.ask(tasks)) is None:
            return tasks
        if taken := [task for task in tasks if task.key not in left]:
            handle.spot = spot_of(taken[0])
        return [task for task in tasks if task.key in left]

    def _start(self, tenant: str) -> _Handle | None:
        """None if there is no place for another, or the tools cannot be loaded."""
        for handle in list(self.handles) if len(self.handles) >= MAX_KEEPERS else ():
            if not handle.is_leaving and handle.ask(LEAVE_IF_IDLE) == [] and handle.is_idle:
                self._await_exit(handle, 0)
                break
        if len(self.handles) >= MAX_KEEPERS:
            return None
        ours, theirs = socket.socketpair()
        with theirs:
            end = theirs.fileno()
            pid = fork(partial(_keep, self.setup, tenant, end), keep=[end])
        self.handles.append(handle := _Handle(tenant, pid, Connection(ours.detach())))
        with suppress(EOFError, ConnectionError):
            if handle.channel.recv():
                return handle
        self._await_exit(handle, 0)
        return None

    def _bury(self) -> None:
        for handle in list(self.handles):
            self._await_exit(handle, os.WNOHANG)

    def _await_exit(self, handle: _Handle, how: int) -> None:
        with suppress(ChildProcessError):
            if not os.waitpid(handle.pid, how)[0]:
                return
        handle.channel.close()
        self.handles.remove(handle)
