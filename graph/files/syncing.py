"""Puts a task's outputs on disk, so that no power cut leaves the graph ahead of them."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agenttrace.graph.files.boundaries import Reach
from agenttrace.system import platform
from agenttrace.system.disk import sync, sync_folders, where_possible

# Each costs a wait for the disk. Beyond that, one wait for others' writes too is mostly shorter.
MAX_SYNCED_ONE_BY_ONE = 100


def sync_files(folder: Path, names: Collection[str], reach: Reach) -> None:
    paths = [folder / name for name in names]
    folders = {path.parent for path in paths}
    folders |= {Path(os.path.realpath(path)).parent for path in paths if path.is_symlink()}
    if len(paths) > MAX_SYNCED_ONE_BY_ONE and _sync_file_systems(folders):
        return
    for path in paths:
        with where_possible(), reach.pinned(path) as pinned:
            sync(pinned, os.O_NONBLOCK)  # it may have become a pipe
    sync_folders(folders)


def _sync_file_systems(folders: set[Path]) -> bool:
    with suppress(OSError):
        one_of_each = {folder.stat().st_dev: folder for folder in folders}
        return all(map(platform.sync_file_system, one_of_each.values()))
    return False
