"""Room on a disk, and syncing to it. Tasks leave room, since the database exits on a full disk."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_RESERVE_BYTES = 64 << 20  # tens of thousands of writes
SHARE_OF_A_SMALL_DISK = 6
_CANNOT_BE_SYNCED = (
    *(errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM),
    *(errno.EINVAL, errno.EROFS, errno.ENOTSUP),
)


def reserve_bytes(folder: Path | str) -> int:
    return _reserve(os.statvfs(folder))


def spare_bytes(folder: Path | str) -> int:
    """What is free beyond the reserve. Below 0, no task starts."""
    disk = os.statvfs(folder)
    # Some file systems give no size at all.
    return disk.f_bavail * disk.f_frsize - _reserve(disk) if disk.f_blocks else 2**62


def lack_of_room(folder: Path | str) -> str:
    """For people. Empty if there is room."""
    if (spare := spare_bytes(folder)) >= 0:
        return ""
    reserve = reserve_bytes(folder)
    return f"has {(spare + reserve) >> 20} MB free, and tasks wait until it has {reserve >> 20} MB"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def sync(path: Path, flags: int = 0) -> None:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folders(folders: Iterable[Path]) -> None:
    """With those above them on their disks, since a name lasts only once its folder is synced."""
    done: set[Path] = set()
    for start in map(Path, map(os.path.realpath, folders)):
        with where_possible():
            disk = start.stat().st_dev
            for folder in (start, *start.parents):
                if folder in done or folder.stat().st_dev != disk:
                    break
                done.add(folder)
                with where_possible():
                    sync(folder, os.O_DIRECTORY)


def make_folder(path: Path, mode: int = 0o777) -> None:
    """One that outlasts a power cut. If it is there, its maker may not have synced it yet."""
    path.mkdir(mode, parents=True, exist_ok=True)
    sync_folders([path.parent])


@contextmanager
def where_possible() -> Iterator[None]:
    """For syncing what is not ours: it may be gone, closed to us, or on a disk without syncs."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_BE_SYNCED:
            raise


def _reserve(disk: os.statvfs_result) -> int:
    return min(MAX_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // SHARE_OF_A_SMALL_DISK)
