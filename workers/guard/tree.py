"""Finds and ends all that a guard has started."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from agenttrace.system import platform
from agenttrace.workers.guard.protocol import MARKER, GuardFolder, replace_text

log = logging.getLogger(__name__)


def started_at(process: psutil.Process) -> float:
    """Seconds after boot, which setting the clock does not change. A reused pid has another."""
    # macOS stores a process's start as a date, and it is the boot's date that moves with the clock.
    return round(process.create_time() - (0 if psutil.MACOS else psutil.boot_time()), 2)


def record_identity(path: Path, pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        replace_text(path, f"{pid} {started_at(psutil.Process(pid))} {platform.boot_id()}")


def is_from_before_boot(path: Path) -> bool:
    """Whether the machine has started again since `record_identity`, or has lost the record."""
    with suppress(OSError, ValueError):
        _, _, *boot = path.read_text().split()
        return boot not in ([], [platform.boot_id()])  # an earlier release noted none
    return True


def recorded_process(path: Path) -> psutil.Process | None:
    with suppress(OSError, ValueError, psutil.Error):
        if is_from_before_boot(path):
            return None  # what starts with the machine can get the same pid at the same time again
        pid, started, *_ = path.read_text().split()
        process = psutil.Process(int(pid))
        if abs(started_at(process) - float(started)) < 0.02 and is_alive(process):
            return process
    return None


def is_alive(process: psutil.Process) -> bool:
    try:
        # A process shows as a zombie once its first thread is gone, while others can still act.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def _mark(folder: GuardFolder) -> int:
    return int(folder.path.name[:15], 16)


def mark_descendants(folder: GuardFolder) -> None:
    """Linux ignores the limit on file locks, and passes it on even through `env -i` and setsid."""
    if platform.IS_LINUX:
        with suppress(ValueError, OSError):
            ceiling = psutil.Process().rlimit(psutil.RLIMIT_LOCKS)[1]
            psutil.Process().rlimit(psutil.RLIMIT_LOCKS, (_mark(folder), ceiling))


def _is_marked(process: psutil.Process, folder: GuardFolder) -> bool:
    if platform.IS_LINUX and process.rlimit(psutil.RLIMIT_LOCKS)[0] == _mark(folder):
        return True
    return process.environ().get(MARKER) == folder.path.name


class Leftovers:
    """The processes of a guard, found without its help.

    One counts if it is recorded, carries the guard's marker, or shares a session with or descends
    from one that does. The guard leads its own session, so that never takes in a stranger.
    """

    def __init__(self, folder: GuardFolder, sessions: set[int] | None = None) -> None:
        self.folder = folder
        self.sessions = sessions or set()

    def __call__(self) -> list[psutil.Process]:
        found = set(filter(None, map(recorded_process, (self.folder.guard, self.folder.tool))))
        session_of = {}
        for process in map(process_of, psutil.pids()):
            with suppress(psutil.Error, OSError):
                if process:
                    session_of[process] = os.getsid(process.pid)
                    if _is_marked(process, self.folder):
                        found.add(process)
        found.update(*[descendants(process) for process in found])
        self.sessions.update(session_of[process] for process in found if process in session_of)
        found.update(process for process, session in session_of.items() if session in self.sessions)
        return [process for process in found if process.pid != os.getpid()]


def process_of(pid: int) -> psutil.Process | None:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid)
    return None


def end_all(find: Callable[[], list[psutil.Process]], grace: float = 0) -> None:
    """Returns once `find` gives no live process. They get TERM and `grace` seconds, then KILL."""
    deadline = time.monotonic() + grace
    warned: set[psutil.Process] = set()
    out_of_reach: set[psutil.Process] = set()
    empty_scans = 0
    # A process that forks and exits during one scan can hide its child from that scan.
    while empty_scans < 2:
        alive = [process for process in find() if is_alive(process) and process not in out_of_reach]
        empty_scans = 0 if alive else empty_scans + 1
        patient = time.monotonic() < deadline
        # Parents first, or a script would go on to its next line when its child is ended.
        for process in sorted(alive, key=lambda process: (process.create_time(), process.pid)):
            try:
                if not patient:
                    process.send_signal(signal.SIGKILL)
                elif process not in warned:
                    warned.add(process)
                    process.send_signal(signal.SIGTERM)
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied:
                log.error("Process %d belongs to another user, and cannot be ended.", process.pid)
                out_of_reach.add(process)
        if alive:
            time.sleep(0.02 if patient else 0.002)
