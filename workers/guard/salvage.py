"""Cleans up after a worker that died: ends its tools, keeps what they left, and frees its tasks."""

import fcntl
import logging
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agenttrace.graph.errors import Unavailable
from agenttrace.workers.guard import tree
from agenttrace.workers.guard.protocol import GuardFolder

if TYPE_CHECKING:
    from agenttrace.graph.memory import Store

log = logging.getLogger(__name__)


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


def salvage_abandoned(store: "Store") -> None:
    for folder in abandoned(store.settings.home):
        tree.end_all(tree.Leftovers(folder))
        salvage(folder, lambda: store, charged=True)


def salvage(folder: GuardFolder, open_store: Callable[[], "Store"], *, charged: bool) -> None:
    """Report the interruption at once, so that nobody waits for the lease. The tools are gone."""
    lease_json = folder.lease.read_text(encoding="utf-8") if folder.lease.exists() else ""
    try:
        if lease_json:
            _report(folder, lease_json, open_store(), charged)
    except Unavailable as error:
        log.warning("%s The next worker here will report the interruption.", error)
        return
    except Exception:
        log.exception("An interruption cannot be reported, so its lease is left to run out.")
    shutil.rmtree(folder.path, ignore_errors=True)


def _report(folder: GuardFolder, lease_json: str, store: "Store", charged: bool) -> None:
    from agenttrace.coordinator.broker import Broker
    from agenttrace.graph.records import Lease
    from agenttrace.workers.trail import give_up

    lease = Lease.model_validate_json(lease_json)
    give_up(store.memory(lease.tenant), lease, folder, "its worker died", charged=charged)
    Broker(store.settings.broker_url).ring(lease.tenant)
