"""A tenant's content-addressed store for logs, large results and checkpoints.

The graph holds references: `inline:TEXT` for a short text, `sha256:DIGEST` for the rest. A blob is
on disk before its reference is returned.
"""

import hashlib
import io
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agenttrace.graph.crashpoints import crash_points
from agenttrace.graph.errors import NotFound, Unavailable

INLINE = "inline:"
STORED = "sha256:"
MAX_INLINE_BYTES = 1024
CHUNK_BYTES = 1 << 20


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, content: bytes) -> str:
        if len(content) <= MAX_INLINE_BYTES and content.isascii() and b"\0" not in content:
            return INLINE + content.decode()
        return self._put_stream(io.BytesIO(content))

    def put_file(self, path: Path) -> str:
        with path.open("rb") as file:
            return self._put_stream(file)

    def _put_stream(self, source: BinaryIO) -> str:
        try:
            return self._store(source)
        except OSError as error:
            raise Unavailable(
                f"The blob store at {self.folder} cannot be written: {error}."
            ) from error

    def _store(self, source: BinaryIO) -> str:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with (
            crash_points("blob"),
            tempfile.NamedTemporaryFile(
                dir=self.folder, prefix="new-", delete_on_close=False
            ) as new,
        ):
            while chunk := source.read(CHUNK_BYTES):
                digest.update(chunk)
                new.write(chunk)
            new.flush()
            os.fsync(new.fileno())
            path = self._path(digest.hexdigest())
            if not path.parent.exists():
                path.parent.mkdir(exist_ok=True)
                _sync_folder(self.folder)
            os.replace(new.name, path)
            _sync_folder(path.parent)
        return STORED + digest.hexdigest()

    def open(self, reference: str) -> BinaryIO:
        if reference.startswith(INLINE):
            return io.BytesIO(reference.removeprefix(INLINE).encode())
        try:
            return self._path(reference.removeprefix(STORED)).open("rb")
        except FileNotFoundError:
            raise NotFound(
                f"The blob {reference} is not in {self.folder}. "
                "Every process of a fleet needs the same AGENTTRACE_BLOBS."
            ) from None

    def get(self, reference: str) -> bytes:
        with self.open(reference) as blob:
            return blob.read()

    def get_json(self, reference: str | None) -> bytes:
        """A result or a checkpoint. No reference stands for null."""
        return self.get(reference) if reference else b"null"

    def put_manifest(self, manifest: dict[str, str]) -> str:
        """The same digests give the same reference, so that references can be compared."""
        return self.put(json.dumps(manifest, sort_keys=True).encode())

    def get_manifest(self, reference: str) -> dict[str, str]:
        return dict(json.loads(self.get(reference)))

    def exists(self, reference: str) -> bool:
        return reference.startswith(INLINE) or self._path(reference.removeprefix(STORED)).exists()

    def append_live(self, task_key: str, attempt: int, content: bytes) -> None:
        """Add to the log of a running attempt, which has no digest yet."""
        path = self._live_path(task_key, attempt)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as live:
            live.write(content)

    def open_live(self, task_key: str, attempt: int) -> BinaryIO:
        with suppress(FileNotFoundError):
            return self._live_path(task_key, attempt).open("rb")
        return io.BytesIO()

    def drop_live(self, task_key: str, attempt: int) -> None:
        self._live_path(task_key, attempt).unlink(missing_ok=True)

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def _live_path(self, task_key: str, attempt: int) -> Path:
        return self.folder / "live" / f"{task_key}.{attempt}"


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
