"""Remembers which guard's processes an attempt left running, such as a server that it started.

They may outlive the attempt only if it is verified, and never run beside a later one.
"""

from contextlib import suppress
from pathlib import Path

from agenttrace.workers.guard import tree
from agenttrace.workers.guard.folders import work_folder
from agenttrace.workers.guard.protocol import GuardFolder


def record_service(home: Path, task_key: str, guard: GuardFolder) -> None:
    (record := _folder(home) / task_key).parent.mkdir(exist_ok=True)
    record.write_text(guard.path.name)


def end_service(home: Path, task_key: str) -> None:
    with suppress(FileNotFoundError):
        tree.end_all(_processes(record := _folder(home) / task_key))
        record.unlink()


def forget_ended_services(home: Path) -> None:
    for record in _folder(home).glob("*"):
        with suppress(FileNotFoundError, ValueError):
            if not _processes(record)():
                record.unlink()


def _folder(home: Path) -> Path:
    return work_folder(home) / "services"


def _processes(record: Path) -> tree.Leftovers:
    return tree.Leftovers(GuardFolder(record.parent / record.read_text()))
