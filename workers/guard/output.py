"""Copies what a command prints into its log.

The command gets a pipe and not the file, because `> /dev/stderr` would truncate a file.
"""

import os
import subprocess
from contextlib import suppress

CHUNK_BYTES = 1 << 16
CHUNKS_A_TURN = 32  # more than any pipe holds, yet a flood cannot keep the guard from its watch


class Output:
    def __init__(self, log: str) -> None:
        self.log = open(log, "ab", buffering=0)  # noqa: SIM115
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.has_writers = True

    def copy(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(CHUNKS_A_TURN):
                if not (chunk := os.read(self.reading, CHUNK_BYTES)):
                    self.has_writers = False
                    return
                with suppress(OSError):  # a full disk costs the log, not the task
                    self.log.write(chunk)

    def close(self, outlived: bool = False) -> None:
        """A service that has `outlived` its command would die of a pipe that nobody reads."""
        self.copy()
        if outlived and self.has_writers:
            os.set_blocking(self.reading, True)
            nowhere = subprocess.DEVNULL
            subprocess.Popen(["/bin/cat"], stdin=self.reading, stdout=nowhere, stderr=nowhere)
        os.close(self.reading)
        self.log.close()
