"""How much of a disk tasks may fill. The rest is the database's, which exits on a full one."""

import errno
import os
from pathlib import Path

MAX_RESERVE_BYTES = 64 << 20  # tens of thousands of writes
SHARE_OF_A_SMALL_DISK = 6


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


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _reserve(disk: os.statvfs_result) -> int:
    return min(MAX_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // SHARE_OF_A_SMALL_DISK)
