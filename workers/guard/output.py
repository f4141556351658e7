"""Copies what a command or a tool prints into its log.

It gets a pipe and not the file, because `> /dev/stderr` would truncate a file.
"""

import os
import subprocess
from contextlib import suppress

from agenttrace.system.disk import spare_bytes

CHUNK_BYTES = 1 << 16
CHUNKS_A_TURN = 32  # more than any pipe holds, yet a flood cannot keep the guard from its watch
ALWAYS_KEPT_BYTES = 1 << 16  # so that a quiet task is not stopped for what others have filled


class Output:
    def __init__(self, log: str) -> None:
        self.log = log
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.has_writers = True
        self.has_overflowed = False

    def copy(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(CHUNKS_A_TURN):
                if not (chunk := os.read(self.reading, CHUNK_BYTES)):
                    self.has_writers = False
                    return
                if not self.has_overflowed:
                    self.has_overflowed = append_to_log(self.log, chunk)

    def close(self, outlived: bool = False) -> None:
        """A service that has `outlived` its command would die of a pipe that nobody reads."""
        self.copy()
        if outlived and self.has_writers:
            os.set_blocking(self.reading, True)
            nowhere = subprocess.DEVNULL
            subprocess.Popen(["/bin/cat"], stdin=self.reading, stdout=nowhere, stderr=nowhere)
        os.close(self.reading)


def append_to_log(path: str, chunk: bytes) -> bool:
    """Returns whether the log has overflowed. A full disk costs a short log, not the task."""
    has_overflowed = False
    with suppress(OSError), open(path, "ab", buffering=0) as log:
        size = log.tell() + len(chunk)
        # Storing the log takes as much room again.
        has_overflowed = size > ALWAYS_KEPT_BYTES and size > spare_bytes(path)
        log.write(b"\n[The disk has no room for more.]\n" if has_overflowed else chunk)
    return has_overflowed
