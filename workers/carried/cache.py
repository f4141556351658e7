"""A host's copies of carried files, by digest.

A task gets a copy of its own, which is hashed as it is made. So whatever happens to the cache, no
task is given other content than its tree names.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agenttrace.graph.blobs.content import STORED
from agenttrace.system.disk import spare_bytes
from agenttrace.system.settings import Settings
from agenttrace.system.tree_folders import copy_hashing
from agenttrace.views.files import Entry
from agenttrace.workers.guard.folders import work_folder

BLOCK_BYTES = 4096  # the least that a file takes of a disk


class Cache:
    def __init__(self, settings: Settings, tenant: str) -> None:
        self.top = work_folder(settings.home) / "cache"
        self.folder = self.top / tenant  # or one could read another's file by its digest
        self.most = settings.cache_bytes
        self.has_grown = False

    def copy_to(self, target: BinaryIO, entry: Entry) -> bool:
        """False if it lacks that content. The target is then as it was."""
        path = self.folder / entry.blob.removeprefix(STORED)
        try:
            source = path.open("rb")
        except OSError:
            return False
        with source:
            if copy_hashing(source, target, entry.size) == (entry.blob, entry.size):
                os.utime(source.fileno())
                return True
        target.truncate(target.seek(0))
        return False

    def adopt(self, file: Path, entry: Entry) -> None:
        """Moves it in, if there is room."""
        with suppress(OSError):
            if entry.size <= self.most and spare_bytes(file) > entry.size:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                file.replace(self.folder / entry.blob.removeprefix(STORED))
                self.has_grown = True

    def trim(self, most: int | None = None) -> None:
        """Removes what was used least lately, of any tenant. Other slots may do the same."""
        if most is None and not self.has_grown:
            return
        self.has_grown, found = False, []
        for path in self.top.glob("*/*"):
            with suppress(OSError):
                found.append((path.stat(), path))
        room = self.most if most is None else most
        for status, path in sorted(found, key=lambda one: -one[0].st_mtime_ns):
            if (room := room - max(status.st_size, BLOCK_BYTES)) < 0:
                with suppress(OSError):
                    path.unlink()
