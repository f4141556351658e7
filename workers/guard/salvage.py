"""Cleans up after a worker that died: ends its tools, keeps what they left, and frees its tasks."""

import logging

from agenttrace.coordinator.broker import Broker
from agenttrace.errors import Unavailable
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.manager import Store
from agenttrace.system.tree_folders import remove
from agenttrace.workers.guard import tree
from agenttrace.workers.guard.folders import abandoned
from agenttrace.workers.guard.protocol import GuardFolder
from agenttrace.workers.tools.logs import give_up

log = logging.getLogger(__name__)


def salvage_abandoned(store: Store) -> None:
    for folder in abandoned(store.settings.home):
        tree.end_all(tree.Leftovers(folder))
        if tree.is_from_before_boot(folder.guard):
            # They were not synced, so they may be torn, or older than those that are stored.
            for checkpoint in list(folder.path.glob("*.checkpoint")):
                remove(checkpoint)
        salvage(folder, store, charged=True, is_witness=False)


def salvage(folder: GuardFolder, store: Store, *, charged: bool, is_witness: bool = True) -> None:
    """Report the interruption at once, so that nobody waits for the lease. The tools are gone."""
    try:
        for file in folder.leases():
            if not (written := file.read_bytes()):
                continue  # its claim was not sent
            lease = Lease.model_validate_json(written)
            # The file is not synced, so after a power cut it may lack the start of a tool.
            lease.unstarted &= is_witness
            give_up(store.memory(lease.tenant), lease, folder, "its worker died", charged=charged)
            Broker(store.settings.broker_url).ring(lease.tenant)
    except Unavailable as error:
        log.warning("%s The next worker here will report the interruption.", error)
        return
    except Exception:
        log.exception("An interruption cannot be reported, so its lease is left to run out.")
    remove(folder.path)
