"""What the guard's process does."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

import psutil

from agenttrace.graph.manager import Store
from agenttrace.system import platform
from agenttrace.system.crashpoints import crash_points
from agenttrace.system.forks import name_process
from agenttrace.system.settings import Settings
from agenttrace.workers.guard import protocol, tree
from agenttrace.workers.guard.output import Output
from agenttrace.workers.guard.protocol import Alarm, GuardFolder, readable
from agenttrace.workers.guard.renewal import Renewal
from agenttrace.workers.guard.salvage import salvage

CANCEL_GRACE_SECONDS = 2.0


class Guard:
    def __init__(
        self, folder: GuardFolder, channel: Connection, lock: int, settings: Settings | None
    ) -> None:
        name_process("guard for agenttrace")  # so that killing workers by name spares it
        tree.record_identity(folder.guard, os.getpid())
        # Nobody acts on what it writes, and a lease must outlast an outage of the blob store.
        self.store = settings and Store(settings, needs_whole=False)
        self.folder = folder
        self.channel = channel
        self.lock = lock
        self.slot = psutil.Process(os.getppid())
        # Orphans become our children, so not even setsid and a double fork leave the tree.
        self.adopts_orphans = platform.adopt_orphans()
        tree.mark_descendants(folder)
        self.renewal: Renewal | None = None
        self.first_renewal = 0.0
        self.alarm: Alarm | None = None
        self.command: subprocess.Popen[bytes] | None = None
        self.output: Output | None = None
        self.may_leave_running = False
        self.host: subprocess.Popen[bytes] | None = None
        self.shutting_down = False
        self.woken, self.wake = os.pipe()
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake, warn_on_full_buffer=False)
        # Handlers also undo what Celery ignores, which tools would otherwise inherit.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "shutting_down", True))

    def watch(self) -> int:
        """Serve the slot until it dies or dismisses us."""
        with suppress(EOFError, ConnectionError):
            while True:
                printing = [self.output.reading] if self.output and self.output.has_writers else []
                if self.woken in readable([self.channel, self.woken, *printing], self._patience()):
                    os.read(self.woken, 4096)
                had_overflowed = self.output and self.output.has_overflowed
                if self.output:
                    self.output.copy()
                self._reap()
                if self.output and self.output.has_overflowed and not had_overflowed:
                    self.channel.send(protocol.Overflowed())
                while readable([self.channel], 0):
                    if (message := self.channel.recv()) is None:
                        self._retire()
                        return 0
                    self._obey(message)
                self._mind_lease()
        self._end_tools()
        self._report_death()
        return 0

    def _patience(self) -> float | None:
        if self.renewal is None:
            return None
        moments = [] if self.alarm else [protocol.read_deadline(self.lock)]
        if self.renewal.is_unstarted:
            moments.append(self.first_renewal)
        return max(0.0, min(moments) - time.monotonic()) if moments else None

    def _obey(self, message: Any) -> None:
        match message:
            case protocol.Keep():
                assert self.store
                self.renewal = Renewal(message, self.store, self.slot, self._nudge)
                self.first_renewal = time.monotonic() + protocol.renewal_period(message.seconds)
            case protocol.Release():
                if self.renewal:
                    self.renewal.released.set()
                self.renewal = self.alarm = None
                if message.answer:
                    self.channel.send(protocol.Done())
            case protocol.Spawn():
                self._mind_lease()
                if not self.alarm:
                    self._spawn(message)
            case protocol.SpawnHost():
                self._spawn_host(message, recv_handle(self.channel))
            case protocol.Stop():
                self._end_tools(message.grace, message.spare_host)
                self.channel.send(protocol.Done())

    def _nudge(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.wake, b"\0")

    def _mind_lease(self) -> None:
        if (renewal := self.renewal) is None:
            return
        if renewal.is_unstarted and time.monotonic() >= self.first_renewal:
            renewal.start()
        if renewal.renewed_at:
            protocol.write_deadline(self.lock, renewal.renewed_at, renewal.keep.seconds)
        if self.alarm:
            return
        if renewal.news:
            self.alarm = Alarm(renewal.news)
        elif self.shutting_down:
            self.alarm = Alarm("shutdown")
        elif time.monotonic() >= protocol.read_deadline(self.lock):
            self.alarm = Alarm("lapsed")
        if self.alarm:
            self._reap()  # a tool that has ended by itself still has its say
            gentle = self.alarm.cause in ("cancelled", "shutdown")
            self._end_tools(CANCEL_GRACE_SECONDS if gentle else 0)
            self.channel.send(self.alarm)

    def _spawn(self, spawn: protocol.Spawn) -> None:
        try:
            self.output = Output(spawn.log)
            with open(self.output.writing, "wb") as pipe, crash_points("spawn"):
                self.command = self._start(
                    spawn.argv, spawn.env, cwd=spawn.cwd, stdout=pipe, stderr=pipe
                )
            self.may_leave_running = spawn.may_leave_running
        except (OSError, ValueError) as error:
            self._close_output()
            self.channel.send(protocol.NotStarted(str(error)))

    def _close_output(self, outlived: bool = False) -> None:
        if self.output:
            self.output.close(outlived)
        self.output = None

    def _spawn_host(self, spawn: protocol.SpawnHost, channel: int) -> None:
        try:
            self.host = self._start([*spawn.argv, str(channel)], spawn.env, pass_fds=[channel])
        finally:
            os.close(channel)

    def _start(
        self, argv: list[str], env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        env = {**env, protocol.MARKER: self.folder.path.name}
        # A group of its own keeps a script's `kill 0` from reaching us.
        child = subprocess.Popen(
            argv, env=env, stdin=subprocess.DEVNULL, process_group=0, **options
        )
        with suppress(OSError):  # it has started, and must not be reported otherwise
            tree.record_identity(self.folder.tool, child.pid)
        return child

    def _reap(self) -> None:
        has_children = self._collect_dead()
        if self.host and self.host.returncode is not None:
            ended, self.host = protocol.HostEnded(self.host.returncode), None
            if self.renewal:  # between leases, the slot finds out when it next needs one
                self.channel.send(ended)
        if self.command is None or (code := self.command.returncode) is None:
            return
        self.command = None
        left = (has_children or not self.adopts_orphans) and any(
            map(tree.is_alive, self._tools(spare_host=True))
        )
        # A command that succeeds may start a service. After anything else, nothing may linger.
        if left and not (code == 0 and self.may_leave_running):
            self._end_tools(spare_host=True)
            left = False
        self._close_output(outlived=left)
        self.channel.send(protocol.Exited(code, left))

    def _collect_dead(self) -> bool:
        """Returns whether any child is left."""
        try:
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                for child in (self.command, self.host):
                    if child and child.pid == dead[0]:
                        child.returncode = os.waitstatus_to_exitcode(dead[1])
        except ChildProcessError:
            return False
        return True

    def _tools(self, spare_host: bool) -> list[psutil.Process]:
        if self.adopts_orphans:
            # The search reads every process of the machine, and mostly no child is left.
            found = tree.descendants(psutil.Process()) if self._collect_dead() else []
        else:
            found = tree.Leftovers(self.folder)()
        return [p for p in found if not (spare_host and self.host and p.pid == self.host.pid)]

    def _end_tools(self, grace: float = 0, spare_host: bool = False) -> None:
        if self.renewal:
            grace = min(grace, protocol.read_deadline(self.lock) - time.monotonic())
        tree.end_all(lambda: self._tools(spare_host), grace)
        self._collect_dead()
        if not spare_host:
            self.host = None
        self._close_output()
        self.command = None

    def _retire(self) -> None:
        """Leave, so that a service that a task started belongs to no later task."""
        if self.host and self.host.returncode is None:
            self.host.kill()
            self.host.wait()

    def _report_death(self) -> None:
        if self.renewal:
            self.renewal.released.set()
        if self.store:
            salvage(self.folder, self.store, charged=not self.shutting_down)
