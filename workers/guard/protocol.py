"""What a slot and its guard say to each other, and what they keep in the guard's folder."""

import os
import struct
from pathlib import Path
from typing import Literal, NamedTuple

# Every process that a guard starts inherits this variable, with the name of the guard's folder.
MARKER = "AGENTTRACE_GUARD"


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
    def guard(self) -> Path:
        return self.path / "guard"

    @property
    def tool(self) -> Path:
        return self.path / "tool"

    def file(self, task_key: str, kind: Literal["log", "input", "result", "checkpoint"]) -> Path:
        return self.path / f"{task_key}.{kind}"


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


class Keep(NamedTuple):
    graph: str
    lease_json: str
    seconds: float


class Release(NamedTuple):
    """Answered by `Done`."""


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


class NotStarted(NamedTuple):
    error: str


class Alarm(NamedTuple):
    """The guard has ended the tool, if there was one, and will start no other under this lease."""

    cause: Literal["lapsed", "superseded", "cancelled", "shutdown"]
