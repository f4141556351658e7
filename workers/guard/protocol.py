"""What a slot and its guard say to each other, and what they keep in the guard's folder."""

import os
import select
import struct
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agenttrace.graph.machine.records import Lease

# Every process that a guard starts inherits this variable, with the name of the guard's folder.
MARKER = "AGENTTRACE_GUARD"
RENEWAL_SECONDS = 1.0  # also how soon a cancel is noticed


class GuardFolder(NamedTuple):
    """All that somebody needs in order to clean up after a slot and a guard that both died."""

    path: Path

    @property
    def lock(self) -> Path:
        """Locked for as long as either of the two lives. Holds the deadline of their lease."""
        return self.path / "lock"

    @property
    def lease(self) -> Path:
        return self.path / "lease"

    @property
    def spare_lease(self) -> Path:
        """The same file between leases. Renaming it is quicker than making a new one."""
        return self.path / "spare-lease"

    @property
    def guard(self) -> Path:
        return self.path / "guard"

    @property
    def tool(self) -> Path:
        return self.path / "tool"

    @property
    def unstored(self) -> Path:
        """Says which carried folder an attempt is working in."""
        return self.path / "unstored"

    @property
    def log(self) -> str:
        """Of the step that runs now, or ran last."""
        return f"{self.path}/log"

    def note_lease(self, lease: Lease) -> None:
        """One of a keeper's many, before its claim is sent."""
        (self.path / f"{lease.id}.lease").write_text(lease.model_dump_json())

    def forget_lease(self, lease: Lease) -> None:
        (self.path / f"{lease.id}.lease").unlink(missing_ok=True)

    def leases(self) -> list[Path]:
        return list(self.path.glob("*.lease")) + [self.lease] * self.lease.exists()

    def file(self, task_key: str, kind: Literal["input", "result", "checkpoint", "log"]) -> Path:
        return self.path / f"{task_key}.{kind}"


def readable(sources: list[Any], seconds: float | None) -> set[int]:
    """The descriptors that can be read. Many times cheaper than `multiprocessing`'s `wait`."""
    watcher = select.poll()
    for source in sources:
        watcher.register(source, select.POLLIN)
    return {found for found, _ in watcher.poll(None if seconds is None else max(seconds, 0) * 1000)}


def replace_text(path: Path, text: str) -> None:
    # Truncating or renaming over a file makes ext4 flush it, which costs more than a short task.
    path.unlink(missing_ok=True)
    path.write_text(text, encoding="utf-8")


def write_deadline(lock: int, renewed_at: float, lease_seconds: float) -> None:
    """Tools must be gone a little before the lease ends, measured from when it was asked for."""
    margin = min(1.0, lease_seconds / 4)
    os.pwrite(lock, struct.pack("d", renewed_at + lease_seconds - margin), 0)


def read_deadline(lock: int) -> float:
    return float(struct.unpack("d", os.pread(lock, 8, 0))[0])


def renewal_period(lease_seconds: float) -> float:
    return min(RENEWAL_SECONDS, lease_seconds / 4)


class Keep(NamedTuple):
    lease_json: str
    """Empty from a keeper, which renews its leases itself and writes their deadline."""
    seconds: float


class Release(NamedTuple):
    """Answered by `Done`, if that is asked for."""

    answer: bool


class Spawn(NamedTuple):
    """Answered by `Exited` or `NotStarted`, unless a `Stop` or an `Alarm` comes first."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    log: str
    may_leave_running: bool


class SpawnHost(NamedTuple):
    """Followed by the descriptor of the host's end of its channel."""

    argv: list[str]
    env: dict[str, str]


class Stop(NamedTuple):
    """Answered by `Done`, once the processes are gone."""

    grace: float
    spare_host: bool = False


class Done(NamedTuple):
    pass


class Exited(NamedTuple):
    code: int
    left_running: bool


class HostEnded(NamedTuple):
    """By itself, and not because the guard was told to end it."""

    code: int


class Overflowed(NamedTuple):
    """The command goes on, and the disk has no room for what it prints."""


class NotStarted(NamedTuple):
    error: str


class Alarm(NamedTuple):
    """The guard has ended the tool, if there was one, and will start no other under this lease."""

    cause: Literal["lapsed", "superseded", "cancelled", "shutdown"]
