"""All that only Linux offers, each with what stands in for it elsewhere. See docs/platforms.md.

`AGENTTRACE_TEST_PORTABLE=1` is for tests: it makes Linux go the other systems' way.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

IS_LINUX = sys.platform == "linux" and os.environ.get("AGENTTRACE_TEST_PORTABLE") != "1"
PARENT_POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> bool:
    import ctypes

    return bool(ctypes.CDLL(None).prctl(option, value) == 0)


def adopt_orphans() -> bool:
    """Whether descendants whose parents end will now become our children."""
    return IS_LINUX and _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(parent: int) -> None:
    """For a slot. On Linux, Celery has the kernel see to that."""

    def watch() -> None:
        # Signals must go to the main thread, to interrupt what it waits for.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while os.getppid() == parent:
            time.sleep(PARENT_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    if not IS_LINUX:
        if sys.platform == "linux":
            _prctl(_PR_SET_PDEATHSIG, 0)  # or a test would prove nothing
        threading.Thread(target=watch, daemon=True).start()


def peek_at_children() -> None:
    """Raises ChildProcessError if there is known to be none. It collects none that has ended."""
    if IS_LINUX:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)


def allocate(file: BinaryIO, size: int) -> None:
    """Makes a new file take up that much of the disk."""
    if IS_LINUX:
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.write(os.urandom(size))  # zeros could be stored in no room at all


def sync_file_system(folder: Path) -> bool:
    """Whether all that was written to the folder's file system is now on its disk."""
    if not IS_LINUX:
        return False
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return bool(ctypes.CDLL(None).syncfs(descriptor) == 0)
    finally:
        os.close(descriptor)


@cache
def boot_id() -> str:
    """Another after each start of the machine, where the system has one."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"


@contextmanager
def pinned(path: Path) -> Iterator[Path]:
    """A name for what is at `path` now. Only on Linux can no later rename or link redirect it."""
    if not IS_LINUX:
        yield Path(os.path.realpath(path, strict=True))
        return
    descriptor = os.open(path, os.O_PATH)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
