"""Reads a folder as a tree, and lays a tree out as a folder. Neither follows a link."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agenttrace.views.files import (
    Entry,
    Tree,
    parent_of,
    path_fault,
    require_within_limits,
    stays_inside,
)

CHUNK_BYTES = 1 << 20
SETTLED_NS = 3 * 10**9  # a file can change twice within one tick of its file system's clock

_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class Folder:
    """Each path is opened name by name, so a task that runs meanwhile cannot redirect it."""

    def __init__(self, root: Path, hidden: Path | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self.hidden = hidden
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}

    def kind(self, path: str) -> str | None:
        try:
            mode = self._status(path).st_mode
            if stat.S_ISDIR(mode):
                self._require_readable(path)
        except PermissionError:
            return "other"
        except (OSError, ValueError):
            return None
        if path and self.hidden == self.root / path:
            return None
        if path and path_fault(path):
            return "other"
        if stat.S_ISLNK(mode):
            return "link" if self.target(path) else "other"
        return "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), self._inside(folder) as descriptor:
            return os.listdir(descriptor)
        return []

    def target(self, link: str) -> str:
        """In a form that holds wherever the folder is. Empty if it leads out."""
        with self._inside(parent_of(link)) as descriptor:
            target = os.readlink(os.path.basename(link), dir_fd=descriptor)
        if not stays_inside(link, target):
            place = (self.root / link).parent
            target = os.path.relpath(os.path.realpath(place / target), place)
        return target if stays_inside(link, target) else ""

    def everything(self, but: Iterable[str] = ()) -> list[str]:
        """All its paths, except below those names."""
        found, waiting, passed_over = list[str](), [""], set(but)
        while waiting:
            folder = waiting.pop()
            inner = [os.path.join(folder, n) for n in self.names(folder) if n not in passed_over]
            found += inner
            waiting += [path for path in inner if self.kind(path) == "folder"]
            require_within_limits(len(found), 0)
        return found

    def read(self, paths: Iterable[str]) -> tuple[Tree, dict[str, str]]:
        """Also why each of the others cannot be carried. The limits are looked at first."""
        kinds, statuses = {path: self.kind(path) for path in paths}, {}
        for path in kinds:
            with suppress(OSError):
                statuses[path] = self._status(path)
        sizes = [status.st_size for path, status in statuses.items() if kinds[path] == "file"]
        require_within_limits(len(kinds), sum(sizes))
        tree: Tree = {}
        troubles: dict[str, str] = {}
        for path, kind in kinds.items():
            if kind == "other":
                troubles[path] = path_fault(path) or _trouble_of(statuses.get(path))
            elif kind and path in statuses:
                try:
                    tree[path] = self._entry(path, kind, statuses[path])
                except FileNotFoundError:
                    continue
                except OSError as error:
                    troubles[path] = f"cannot be read ({error.strerror})"
        return tree, troubles

    def open(self, path: str) -> BinaryIO:
        with self._inside(parent_of(path)) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(os.path.basename(path), flags, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(f"{path} is no file any more")
        return open(descriptor, "rb")

    def _entry(self, path: str, kind: str, status: os.stat_result) -> Entry:
        mode = status.st_mode & 0o777
        if kind == "link":
            if not (target := self.target(path)):
                raise FileNotFoundError(f"{path} has just changed")
            return Entry("link", target=target)
        if kind == "folder":
            return Entry("folder", mode=mode)
        version = status.st_ino, status.st_size, status.st_ctime_ns
        if (known := self._digests.get(path)) and known[0] == version:
            return Entry("file", known[1], status.st_size, mode)
        is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
        with self.open(path) as file:
            blob, size = copy_hashing(file, None, status.st_size)
        if is_settled:
            self._digests[path] = version, blob
        return Entry("file", blob, size, mode)

    def _require_readable(self, folder: str) -> None:
        with self._inside(folder):
            pass

    def _status(self, path: str) -> os.stat_result:
        with self._inside(parent_of(path)) as folder:
            return os.stat(os.path.basename(path) or ".", dir_fd=folder, follow_symlinks=False)

    @contextmanager
    def _inside(self, folder: str) -> Iterator[int]:
        descriptor = os.open(self.root, _AS_FOLDER)
        try:
            for name in filter(None, folder.split("/")):
                outer = descriptor
                descriptor = os.open(name, _AS_FOLDER | os.O_NOFOLLOW, dir_fd=outer)
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)


def _trouble_of(status: os.stat_result | None) -> str:
    if status is None or stat.S_ISDIR(status.st_mode):
        return "cannot be read"
    if stat.S_ISLNK(status.st_mode):
        return "is a link that leads out of the folder"
    return "is no file, folder or link"


def copy_hashing(source: BinaryIO, target: BinaryIO | None, most: int) -> tuple[str, int]:
    """Returns the blob's name and the size of what it has read, which is `most` bytes at most."""
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(min(CHUNK_BYTES, most - size)):
        digest.update(chunk)
        size += len(chunk)
        if target:
            target.write(chunk)
    return f"sha256:{digest.hexdigest()}", size


def lay_out(
    root: Path,
    changes: Mapping[str, Entry | None],
    fill: Callable[[str, Entry, BinaryIO], None],
    each: Callable[[Callable[[str], None], list[str]], Iterable[None]] = map,
) -> None:
    """The folders of each path are among the changes, or are known to be real ones.

    Links are made last, so nothing is written through one, even where names differ only in case.
    """
    entries = {path: entry for path, entry in sorted(changes.items()) if entry}
    folders, files, links = (
        [path for path, entry in entries.items() if entry.kind == kind]
        for kind in ("folder", "file", "link")
    )
    now = time.time_ns()  # the same for all, so that `make` sees no order that there was not

    def write(path: str) -> None:
        with open(root / path, "xb") as file:
            fill(path, entries[path], file)
            file.flush()
            os.fchmod(file.fileno(), entries[path].mode)
            os.utime(file.fileno(), ns=(now, now))

    with made_writable(root, set(map(parent_of, changes))):
        for path in sorted(changes, reverse=True):
            entry = changes[path]
            is_kept = entry and entry.kind == "folder" and _is_real_folder(root, path)
            if not is_kept and _is_reached_plainly(root, path):
                remove(root / path)
        for path in folders:
            (root / path).mkdir(0o700, exist_ok=True)
        list(each(write, files))
        for path in links:
            os.symlink(entries[path].target, root / path)
    for path in reversed(folders):
        os.chmod(root / path, entries[path].mode)


@contextmanager
def made_writable(root: Path, folders: Iterable[str]) -> Iterator[None]:
    """Those that are read-only are so again afterwards, if they are still there."""
    modes = {}
    try:
        for path in sorted(folders):
            if not _is_real_folder(root, path):
                continue
            if not (mode := stat.S_IMODE(os.stat(root / path).st_mode)) & stat.S_IWUSR:
                os.chmod(root / path, mode | stat.S_IWUSR)
                modes[path] = mode
        yield
    finally:
        for path, mode in modes.items():
            if _is_real_folder(root, path):
                os.chmod(root / path, mode)


def _is_real_folder(root: Path, path: str) -> bool:
    is_link = bool(path) and os.path.islink(root / path)
    return os.path.isdir(root / path) and not is_link and _is_reached_plainly(root, path)


def _is_reached_plainly(root: Path, path: str) -> bool:
    """Else it goes with the link above it, and what that leads to stays."""
    while path := parent_of(path):
        if os.path.islink(root / path):
            return False
    return True


def remove(place: Path) -> None:
    """Whatever is there, also if a task has taken away our right to enter it."""
    if os.path.islink(place) or not os.path.isdir(place):
        with suppress(FileNotFoundError, NotADirectoryError):
            place.unlink()
        return
    shutil.rmtree(place, ignore_errors=True)
    if os.path.lexists(place):
        with suppress(OSError):
            os.chmod(place, 0o700)
            for folder, names, _ in os.walk(place):
                for inner in (os.path.join(folder, name) for name in names):
                    if not os.path.islink(inner):
                        os.chmod(inner, 0o700)
        shutil.rmtree(place, ignore_errors=True)
