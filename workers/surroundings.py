"""What a tool host lends to one call: the task's variables, and its log as standard output."""

import os
import resource
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress


@contextmanager
def variables(added: Mapping[str, str]) -> Iterator[None]:
    """Also undoes what the tool sets. The public mapping takes longer to copy than a short task."""
    now: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
    earlier = now.copy()
    os.environ.update(added)
    try:
        yield
    finally:
        for name in now.keys() - earlier.keys():
            del os.environb[name]
        if now != earlier:
            os.environb.update(earlier)


class Output:
    """A log that stayed empty serves the next call, since making a file is slow on ext4."""

    def __init__(self) -> None:
        self._log: int | None = None

    @contextmanager
    def into(self, path: str) -> Iterator[None]:
        if self._log is None or not os.fstat(self._log).st_nlink:
            self._close()
            self._log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        _print_to(log := self._log)
        reaped = _work_of_ended_children()
        try:
            yield
        finally:
            _flush()
            # A process that this call started must not be able to write to another task's log.
            if _has_company() or _work_of_ended_children() > reaped:
                if os.fstat(log).st_nlink and not os.fstat(log).st_size:
                    os.unlink(path)
                self._close()

    def _close(self) -> None:
        if self._log is not None:
            os.close(self._log)
            _print_to(nowhere := os.open(os.devnull, os.O_WRONLY))
            os.close(nowhere)
        self._log = None


def _has_company() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return threading.active_count() > 1
    return True


def _work_of_ended_children() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def _print_to(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
