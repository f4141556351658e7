"""What a tool leaves as it runs, its log and its checkpoint, on their way to the store."""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenttrace.errors import NoRoom, Unavailable
from agenttrace.graph.blobs.content import CHECKS_UNDER_WAY, MAX_INLINE_BYTES, Blobs
from agenttrace.graph.blobs.values import EXCERPT_BYTES, MAX_VALUE_BYTES
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.manager import Memory
from agenttrace.text.masking import Mask, held_a_secret
from agenttrace.workers.carried.rescue import rescue
from agenttrace.workers.guard.protocol import GuardFolder

LIVE_BYTES_A_TICK = 1 << 20
CUT_LOG_BYTES = 1 << 20
CUT_NOTE = "[The disk had room only for the end of this log.]\n"


def size_of(path: Path | str) -> int:
    """0 unless it is a file that we can read. A tool may have put anything at its paths."""
    if not os.access(path, os.R_OK):  # first, since it is mostly missing and this raises nothing
        return 0
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def remove(path: Path | str) -> None:
    try:
        Path(path).unlink(missing_ok=True)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)


def excerpt_of(log: Path | str, limit: int = EXCERPT_BYTES) -> str:
    if not (size := size_of(log)):
        return ""
    with open(log, "rb") as file:
        file.seek(max(0, size - limit))
        return file.read(limit).decode(errors="replace")


def store_file(blobs: Blobs, name: Path | str) -> str | None:
    if not (size := size_of(name)):
        return None
    path = Path(name)
    return blobs.put(path.read_bytes()) if size <= MAX_INLINE_BYTES else blobs.put_file(path)


def store_log(blobs: Blobs, log: Path | str) -> str | None:
    """Never waits for room. Where that is short, only the end is kept."""
    if not (size := size_of(log)):
        return None
    with suppress(NoRoom):
        if size <= MAX_INLINE_BYTES or size <= (room := blobs.room() // 2):
            return store_file(blobs, log)
        if room > 0:
            return blobs.put((CUT_NOTE + excerpt_of(log, min(room, CUT_LOG_BYTES))).encode())
    end = excerpt_of(log, MAX_INLINE_BYTES // 2).replace("\0", "")
    return blobs.put((CUT_NOTE + end).encode("ascii", "replace"))


def store_checkpoint(memory: Memory, lease: Lease, task: str, content: bytes, mask: Mask) -> None:
    """A command's. One for which there is no room leaves the earlier one in place."""
    content, secrets = mask.raw(content)
    for name in secrets:
        memory.graph.warn(lease.run, *held_a_secret(name))
    try:
        memory.journal.save(lease, task, memory.blobs.put(content))
    except NoRoom as refusal:
        memory.graph.warn(lease.run, "A checkpoint was not stored. ", str(refusal))


def store_last_checkpoint(
    memory: Memory, lease: Lease, folder: GuardFolder, task: str, mask: Mask
) -> None:
    if 0 < size_of(path := folder.file(task, "checkpoint")) <= MAX_VALUE_BYTES:
        store_checkpoint(memory, lease, task, path.read_bytes(), mask)


def give_up(
    memory: Memory, lease: Lease, folder: GuardFolder, reason: str, *, charged: bool
) -> None:
    """End a lease whose tool has stopped, keeping what it left."""
    mask, log = Mask(lease.secrets, os.environ), None
    # Another pool's worker may clean up after this one, and not know the values.
    if not mask.missing:
        mask.file(Path(folder.log))
        log = store_log(memory.blobs, folder.log)
        # A checkpoint must not be ahead of the carried files that it rests on.
        for task in lease.tasks if rescue(memory, lease, folder, mask) else ():
            store_last_checkpoint(memory, lease, folder, task, mask)
    memory.leases.interrupt(lease, reason, charged=charged, log=log)


class LiveLog:
    """Sends a growing log to the store, where others can follow it."""

    def __init__(self, blobs: Blobs, task: str, number: int, mask: Mask, log: str) -> None:
        self.blobs, self.name, self.mask, self.log = blobs, (task, number), mask, log
        self.shipped = self.live_bytes = 0  # they differ by what masking changes

    def ship_log(self, to_end: bool = False) -> bool:
        """Returns whether more is left. Only `to_end` does it send what may begin a secret."""
        with suppress(Unavailable, OSError), open(self.log, "rb") as log:
            log.seek(self.shipped)
            has_more = len(read := log.read(LIVE_BYTES_A_TICK)) == LIVE_BYTES_A_TICK
            is_last = to_end and not has_more
            content, covered = (
                (self.mask.content(read), len(read)) if is_last else self.mask.piece(read)
            )
            if content and len(content) < self.blobs.room() // 8:
                self.blobs.append_live(*self.name, content, self.live_bytes)
                self.live_bytes += len(content)
                self.shipped += covered
                return has_more
        return False

    def drop_live_log(self) -> None:
        if self.live_bytes:
            with suppress(Unavailable):
                self.blobs.drop_live(*self.name)


class ChecksLog(LiveLog):
    """What a task's checks print, one after the other, until they have a verdict."""

    def __init__(self, blobs: Blobs, task: str, mask: Mask, log: str) -> None:
        super().__init__(blobs, task, CHECKS_UNDER_WAY, mask, log)

    def tick(self) -> None:
        if size_of(self.log) and not self.live_bytes:
            with suppress(Unavailable):
                self.blobs.drop_live(*self.name)  # a lost verifier may have left one
        self.ship_log()

    def end_check(self) -> None:
        """Checks that are over before anything was sent stay unsent, which costs them nothing."""
        while self.live_bytes and self.ship_log(to_end=True):
            pass
        self.shipped = 0


class Trail(LiveLog):
    """Follows one running attempt, so that a lost machine takes little with it."""

    def __init__(
        self, memory: Memory, lease: Lease, folder: GuardFolder, claim: Claim, mask: Mask, log: str
    ) -> None:
        super().__init__(memory.blobs, claim.key, claim.attempt.number, mask, log)
        self.memory = memory
        self.lease = lease
        self.folder = folder
        self.claim = claim
        self.stored_version: tuple[int, ...] | None = None
        self.before_checkpoint: Callable[[], None] | None = None

    def tick(self) -> None:
        # The next tick, or the end of the attempt, sends what this one could not.
        self.ship_log()
        with suppress(Unavailable, OSError):
            self._ship_checkpoint()

    def _ship_checkpoint(self) -> None:
        if not size_of(path := self.folder.file(self.claim.key, "checkpoint")):
            return
        with path.open("rb") as file:
            version = version_of(file.fileno())
            if version == self.stored_version or not 0 < version[0] <= MAX_VALUE_BYTES:
                return
            content = file.read(MAX_VALUE_BYTES)
            if version_of(file.fileno()) != version:
                return  # it is being written
        if self.before_checkpoint:
            self.before_checkpoint()
        store_checkpoint(self.memory, self.lease, self.claim.key, content, self.mask)
        self.stored_version = version


def version_of(descriptor: int) -> tuple[int, ...]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns, status.st_ino
