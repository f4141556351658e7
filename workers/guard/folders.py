"""Finds the folders of this machine's guards, and those that were abandoned."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agenttrace.workers.guard import tree
from agenttrace.workers.guard.protocol import GuardFolder


def work_folder(home: Path) -> Path:
    """Process ids mean something on one machine only, and machines may share a home."""
    return home / "work" / socket.gethostname()


def guard_folders(home: Path) -> list[GuardFolder]:
    return [GuardFolder(lock.parent) for lock in work_folder(home).glob("*/lock")]


def abandoned(home: Path) -> Iterator[GuardFolder]:
    """Each folder whose slot and guard are both dead, locked while the caller has it."""
    for folder in guard_folders(home):
        with suppress(FileNotFoundError, BlockingIOError), folder.lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield folder


def end_leftovers(home: Path) -> None:
    for folder in abandoned(home):
        tree.end_all(tree.Leftovers(folder))
