"""Blobs in S3. An object cannot grow, so a running attempt's log is a row of parts."""

import io
import os
from bisect import bisect_right
from collections.abc import Buffer, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from agenttrace.graph.errors import Refused
from agenttrace.graph.shelf import reaching

READ_AHEAD_BYTES = 1 << 20


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(str(error).partition("\n")[0]) from error


class Bucket:
    def __init__(self, address: str, options: Mapping[str, str]) -> None:
        self.address = address
        self.options = options
        self._stores: dict[int, Any] = {}
        self._store()

    def _store(self) -> Any:
        """One for each process, since a fork cannot use its parent's connections."""
        if (pid := os.getpid()) not in self._stores:
            config: Any = dict(self.options)
            try:
                self._stores[pid] = S3Store.from_url(
                    self.address,
                    config=config,
                    client_options={"allow_http": True},
                    # Our callers wait and try again themselves.
                    retry_config={"max_retries": 1, "retry_timeout": timedelta(seconds=5)},
                )
            except (BaseError, ValueError) as error:
                cause = str(error).partition("\n")[0]
                raise Refused(
                    f"AGENTTRACE_BLOBS or an AGENTTRACE_S3_ setting is wrong: {cause}"
                ) from None
        return self._stores[pid]

    def identity(self) -> str:
        return self.address.rstrip("/")

    def scratch(self, prefix: str) -> None:
        return None

    def take(self, file: Path, name: str) -> None:
        with _as_os_error():
            self._store().put(name, file)

    def open(self, name: str) -> BinaryIO:
        with _as_os_error():
            return self._reader([(0, name, self._store().head(name)["size"])])

    def modified(self, name: str) -> float | None:
        with suppress(FileNotFoundError), _as_os_error():
            return float(self._store().head(name)["last_modified"].timestamp())
        return None

    def touch(self, name: str) -> bool:
        return False

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _as_os_error():
            self._store().delete(name)

    def names(self, prefix: str) -> Iterator[str]:
        return (found["path"] for found in self._list(prefix))

    def write_at(self, name: str, content: bytes, offset: int) -> None:
        with _as_os_error():
            self._store().put(f"{name}/{offset}", content)

    def open_growing(self, name: str) -> BinaryIO:
        parts = [
            (int(p["path"].rpartition("/")[2]), p["path"], p["size"]) for p in self._list(name)
        ]
        return self._reader(sorted(parts))

    def delete_growing(self, name: str) -> None:
        with _as_os_error():
            self._store().delete(list(self.names(name)))

    def read(self, name: str, start: int, length: int) -> bytes:
        with reaching(self), _as_os_error():
            return bytes(self._store().get_range(name, start=start, length=length))

    def _list(self, prefix: str) -> Iterator[Any]:
        with _as_os_error():
            for page in self._store().list(prefix):
                yield from page

    def _reader(self, parts: list[tuple[int, str, int]]) -> BinaryIO:
        return io.BufferedReader(_Parts(self, parts), READ_AHEAD_BYTES)


class _Parts(io.RawIOBase):
    """Objects, each with its offset, name and size, read as one file."""

    def __init__(self, bucket: Bucket, parts: list[tuple[int, str, int]]) -> None:
        self.bucket = bucket
        self.parts = parts
        self.size = parts[-1][0] + parts[-1][2] if parts else 0
        self.position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(max(1, self.size - self.position)), b""))

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)
        if not (count := bisect_right(self.parts, self.position, key=lambda part: part[0])):
            return 0
        offset, name, size = self.parts[count - 1]
        if (length := min(len(target), offset + size - self.position)) <= 0:
            return 0
        target[:length] = self.bucket.read(name, self.position - offset, length)
        self.position += length
        return length
