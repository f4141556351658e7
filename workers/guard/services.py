"""Remembers which guard's processes an attempt left running, such as a server that it started.

They may outlive the attempt only if it is verified, and never run beside a later one.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from agenttrace.workers.guard import tree
from agenttrace.workers.guard.folders import work_folder
from agenttrace.workers.guard.protocol import GuardFolder


def record_service(home: Path, task_key: str, guard: GuardFolder) -> None:
    (record := _folder(home) / task_key).parent.mkdir(exist_ok=True)
    # Whole, or it would be taken for what a power cut has left.
    (new := guard.path / "service").write_text(guard.path.name)
    new.replace(record)


def end_service(home: Path, task_key: str) -> None:
    with suppress(FileNotFoundError):
        tree.end_all(_processes(record := _folder(home) / task_key))
        record.unlink()


def forget_ended_services(home: Path) -> None:
    for record in _folder(home).glob("*"):
        with suppress(FileNotFoundError):
            if not _processes(record)():
                record.unlink()


def _folder(home: Path) -> Path:
    return work_folder(home) / "services"


def _processes(record: Path) -> Callable[[], list[psutil.Process]]:
    if not re.fullmatch("[0-9a-f]+", name := record.read_text(errors="replace")):
        return list  # a power cut has emptied the record, and ended them
    return tree.Leftovers(GuardFolder(record.parent / name))
