"""A tenant's content-addressed store for logs, large results, checkpoints and artifacts.

The graph holds references: `inline:TEXT` for a short text, `sha256:DIGEST` for the rest. A blob is
stored before its reference is returned.
"""

import errno
import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from agenttrace.errors import NotFound
from agenttrace.graph.blobs.backends import Shelf, reaching
from agenttrace.system.crashpoints import crash_points

CHECKS_UNDER_WAY = 0  # in place of an attempt's or a check's number
INLINE = "inline:"
STORED = "sha256:"
REFERENCE = re.compile(STORED + "[0-9a-f]{64}")
UNFINISHED = "new-"
MAX_INLINE_BYTES = 1024
CHUNK_BYTES = 1 << 20


class Blobs:
    def __init__(self, shelf: Shelf, tenant: str) -> None:
        self.shelf = shelf
        self.tenant = tenant
        self._shared = lru_cache(16)(self.get_manifest)

    def put(self, content: bytes) -> str:
        if len(content) <= MAX_INLINE_BYTES and content.isascii() and b"\0" not in content:
            return INLINE + content.decode()
        return self.put_stream(io.BytesIO(content))

    def put_file(self, path: Path) -> str:
        with path.open("rb") as file:
            return self.put_stream(file)

    def put_stream(self, source: BinaryIO) -> str:
        """By way of a copy, since the source may change while it is hashed."""
        digest = hashlib.sha256()
        with (
            reaching(self.shelf),
            crash_points("blob"),
            tempfile.NamedTemporaryFile(
                dir=self.shelf.scratch(self.tenant), prefix=UNFINISHED, delete_on_close=False
            ) as new,
        ):
            while chunk := source.read(CHUNK_BYTES):
                if len(chunk) > self.shelf.room():
                    raise OSError(errno.ENOSPC, "its disk is nearly full")
                digest.update(chunk)
                new.write(chunk)
            new.flush()
            self.shelf.take(Path(new.name), self._name(reference := STORED + digest.hexdigest()))
        return reference

    def room(self) -> int:
        with reaching(self.shelf):
            return self.shelf.room()

    def open(self, reference: str) -> BinaryIO:
        if reference.startswith(INLINE):
            return io.BytesIO(reference.removeprefix(INLINE).encode())
        with reaching(self.shelf):
            try:
                return self.shelf.open(self._name(reference))
            except FileNotFoundError:
                raise NotFound(
                    f"The blob {reference} is not in {self.shelf.address}. "
                    "Every process of a fleet needs the same AGENTTRACE_BLOBS."
                ) from None

    def tail(self, reference: str, size: int) -> str:
        with self.open(reference) as file:
            file.seek(max(0, file.seek(0, io.SEEK_END) - size))
            return file.read().decode(errors="replace")

    def get(self, reference: str) -> bytes:
        with self.open(reference) as blob:
            return blob.read()

    def get_json(self, reference: str | None) -> bytes:
        """A result or a checkpoint. No reference stands for null."""
        return self.get(reference) if reference else b"null"

    def put_manifest(self, manifest: dict[str, str]) -> str:
        """The same digests give the same reference, so that references can be compared."""
        return self.put(json.dumps(manifest, sort_keys=True).encode())

    def put_shared(self, manifest: dict[str, str]) -> str:
        """For one that many attempts name: never inline, and written only if it is new."""
        content = json.dumps(manifest, sort_keys=True).encode()
        reference = STORED + hashlib.sha256(content).hexdigest()
        is_there = self.put_again(reference) or self.exists(reference)
        return reference if is_there else self.put_stream(io.BytesIO(content))

    def get_manifest(self, reference: str) -> dict[str, str]:
        return dict(json.loads(self.get(reference)))

    def get_shared_manifest(self, reference: str) -> Mapping[str, str]:
        """The last few are kept, since many attempts name the same."""
        return self._shared(reference)

    def exists(self, reference: str) -> bool:
        return reference.startswith(INLINE) or self.stored_at(reference) is not None

    def stored_at(self, reference: str) -> float | None:
        """When it was last put, by the store's own clock."""
        with reaching(self.shelf):
            return self.shelf.modified(self._name(reference))

    def put_again(self, reference: str) -> bool:
        """Does what putting it would, if that can be done without its content."""
        with reaching(self.shelf):
            return self.shelf.touch(self._name(reference))

    def references(self) -> Iterator[str]:
        with reaching(self.shelf):
            for name in self.shelf.names(self.tenant):
                if REFERENCE.fullmatch(reference := STORED + name.rpartition("/")[2]):
                    yield reference

    def delete(self, reference: str) -> None:
        with reaching(self.shelf):
            self.shelf.delete(self._name(reference))

    def delete_unfinished(self, before: float) -> None:
        """The copies that killed writers left."""
        with reaching(self.shelf):
            for name in list(self.shelf.names(self.tenant)):
                is_unfinished = name.startswith(f"{self.tenant}/{UNFINISHED}")
                if is_unfinished and (self.shelf.modified(name) or before) < before:
                    self.shelf.delete(name)

    def append_live(self, task_key: str, attempt: int, content: bytes, offset: int) -> None:
        """Add to the log of a running attempt, which has no digest yet."""
        with reaching(self.shelf):
            self.shelf.write_at(self._live_name(task_key, attempt), content, offset)

    def open_live(self, task_key: str, attempt: int) -> BinaryIO:
        with reaching(self.shelf):
            return self.shelf.open_growing(self._live_name(task_key, attempt))

    def drop_live(self, task_key: str, attempt: int) -> None:
        with reaching(self.shelf):
            self.shelf.delete_growing(self._live_name(task_key, attempt))

    def live_logs(self) -> set[tuple[str, int]]:
        """Task keys and attempts. An attempt whose machine was lost has no other log."""
        with reaching(self.shelf):
            names = {name.split("/")[2] for name in self.shelf.names(f"{self.tenant}/live")}
        found = (re.fullmatch(r"(\w+)\.(\d+)", name) for name in names)
        return {(parts[1], int(parts[2])) for parts in found if parts}

    def _name(self, reference: str) -> str:
        digest = reference.removeprefix(STORED)
        return f"{self.tenant}/{digest[:2]}/{digest}"

    def _live_name(self, task_key: str, attempt: int) -> str:
        return f"{self.tenant}/live/{task_key}.{attempt}"
