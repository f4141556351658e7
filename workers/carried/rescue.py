"""Stores the folder of an attempt that broke off, if its machine has survived."""

import logging
from pathlib import Path

import psutil

from agenttrace.errors import AgentTraceError
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.manager import Memory
from agenttrace.model import Model
from agenttrace.system.tree_folders import Folder
from agenttrace.text.masking import Mask
from agenttrace.workers.carried.transfers import Transfers
from agenttrace.workers.guard.protocol import GuardFolder

log = logging.getLogger(__name__)


class Note(Model):
    """Lies in the guard's folder for as long as an attempt's files are ahead of the store."""

    task: str
    attempt: int
    root: Path
    booted: float
    """The folder is not synced, so it proves nothing once its machine has started again."""


def leave_note(guard: GuardFolder, task: str, attempt: int, root: Path) -> None:
    note = Note(task=task, attempt=attempt, root=root, booted=psutil.boot_time())
    guard.unstored.write_text(note.model_dump_json())


def rescue(memory: Memory, lease: Lease, guard: GuardFolder, mask: Mask) -> bool:
    """Its tool has stopped. False if there was a folder to store, and that is lost."""
    if not guard.unstored.exists():
        return True
    try:
        note = Note.model_validate_json(guard.unstored.read_bytes())
        if note.booted != psutil.boot_time() or note.task not in memory.leases.renew(lease)[0]:
            return False
        if not (files := memory.folders.history(note.task).of(note.attempt)):
            return False
        transfers = Transfers(memory.blobs, note.root.parent, None)
        left, troubles = transfers.store_all(Folder(note.root), memory.trees.tree(files.left), mask)
        files.left, files.state = memory.trees.put(left), "partial" if troubles else "whole"
        memory.folders.keep(lease, note.task, files)
    except (AgentTraceError, OSError, ValueError) as error:
        log.warning("The folder of an interrupted attempt cannot be stored: %s", error)
        return False
    guard.unstored.unlink()
    return True
