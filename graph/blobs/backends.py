"""Where blobs are kept: a folder, or a bucket. Each reports its troubles as OSError."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from agenttrace.errors import NoRoom, Refused, Unavailable
from agenttrace.system.disk import (
    is_disk_full,
    make_folder,
    reserve_bytes,
    spare_bytes,
    sync,
    sync_folders,
)
from agenttrace.system.settings import Settings
from agenttrace.text.keys import new_id


class Shelf(Protocol):
    address: str

    def identity(self) -> str:
        """The same for all processes that see the same blobs."""

    def scratch(self, prefix: str) -> Path | None:
        """Where to make a file for `take`."""

    def room(self) -> int:
        """How many more bytes it should be given."""

    def take(self, file: Path, name: str) -> None: ...
    def open(self, name: str) -> BinaryIO: ...
    def modified(self, name: str) -> float | None: ...
    def touch(self, name: str) -> bool: ...
    def delete(self, name: str) -> None: ...
    def names(self, prefix: str) -> Iterator[str]: ...
    def write_at(self, name: str, content: bytes, offset: int) -> None: ...
    def open_growing(self, name: str) -> BinaryIO: ...
    def delete_growing(self, name: str) -> None: ...


def open_shelf(settings: Settings) -> Shelf:
    if not settings.blobs.startswith("s3://"):
        return Folder(Path(settings.blobs))
    try:
        from agenttrace.graph.blobs.bucket import Bucket
    except ModuleNotFoundError as error:
        raise Refused(f"{error}. Install AgentTrace with its `s3` extra.") from None
    return Bucket(settings.blobs, settings.s3)


@contextmanager
def reaching(shelf: Shelf) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = NoRoom if is_disk_full(error) else Unavailable
        raise kind(f"The blob store at {shelf.address} is unavailable: {error}.") from error


def folder_identity(folder: Path) -> str:
    """A random mark that the first to ask leaves there. A link is made whole, or not at all."""
    if not (folder / ".identity").is_symlink():
        make_folder(folder, 0o700)
        with suppress(FileExistsError):
            (folder / ".identity").symlink_to(new_id())
        sync_folders([folder])
    return os.readlink(folder / ".identity")


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.address = str(root)
        self._synced: set[Path] = set()
        """Folders whose own names are known to be on disk."""

    def identity(self) -> str:
        return folder_identity(self.root)

    def scratch(self, prefix: str) -> Path:
        (folder := self.root / prefix).mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def room(self) -> int:
        """With half the reserve, so that work which is under way can end."""
        folder = self.root if self.root.is_dir() else self.scratch("")
        return spare_bytes(folder) + reserve_bytes(folder) // 2

    def take(self, file: Path, name: str) -> None:
        sync(file)
        if not (folder := (self.root / name).parent).exists():
            folder.mkdir(exist_ok=True)
            self._synced.discard(folder)
        file.replace(self.root / name)
        self._sync_names_in(folder)

    def _sync_names_in(self, folder: Path) -> None:
        sync(folder)
        if folder not in self._synced:
            sync_folders([folder.parent])
            self._synced.add(folder)

    def open(self, name: str) -> BinaryIO:
        return (self.root / name).open("rb")

    def modified(self, name: str) -> float | None:
        with suppress(FileNotFoundError):
            return (self.root / name).stat().st_mtime
        return None

    def touch(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            os.utime(path := self.root / name)
            # Its writer synced the content before the name, but may have been killed in between.
            self._sync_names_in(path.parent)
            return True
        return False

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def names(self, prefix: str) -> Iterator[str]:
        for folder, _, files in (self.root / prefix).walk():
            yield from (str(folder.relative_to(self.root) / file) for file in files)

    def write_at(self, name: str, content: bytes, offset: int) -> None:
        (path := self.root / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(content)

    def open_growing(self, name: str) -> BinaryIO:
        with suppress(FileNotFoundError):
            return self.open(name)
        return io.BytesIO()

    delete_growing = delete
