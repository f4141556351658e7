"""Archives the runs that `AGENTTRACE_ARCHIVE_AFTER` is for, and clears up after the archive."""

import logging
import time
from collections.abc import Sequence

from agenttrace.coordinator.reporting.reporter import GIVE_UP_AFTER_MS
from agenttrace.errors import AgentTraceError
from agenttrace.graph.database.faults import in_words, is_outage
from agenttrace.graph.manager import Store
from agenttrace.graph.store.archive.copies import drop_unused
from agenttrace.graph.store.history.feed import Reader
from agenttrace.graph.store.tenant import RunRecord

MIN_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 30.0
LOOKING_REST = 19  # so that looking through millions of archived runs takes a twentieth of a core
ABANDONED_AFTER_MS = 5000  # joining a process that is only slow does no harm

log = logging.getLogger(__name__)


def is_reported(run: RunRecord, readers: Sequence[Reader], now_ms: float) -> bool:
    """The webhook and the traces can read an archived run too, but would load it for each try."""
    is_given_up = now_ms - run.updated > GIVE_UP_AFTER_MS
    return is_given_up or all(getattr(run, reader) >= run.seq for reader in readers)


def keep_archiving(store: Store, readers: Sequence[Reader]) -> None:
    """For a thread of its own. It takes the tenants in turn, since they share one database."""
    after = store.settings.archive_after
    pause = MAX_PAUSE_SECONDS if after is None else after / 10
    time.sleep(MIN_PAUSE_SECONDS)  # and no longer, since a local fleet may soon leave again
    while True:
        try:
            drop_unused(store.database)
            for tenant in store.tenants():
                _sweep(store, tenant, readers)
        except AgentTraceError:
            pass  # the coordinator itself logs an outage
        except Exception:
            log.exception("Archiving broke off.")
        time.sleep(min(max(pause, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS))


def _sweep(store: Store, tenant: str, readers: Sequence[Reader]) -> None:
    archive, after = store.memory(tenant).archive, store.settings.archive_after
    try:
        archive.finish_passages(ABANDONED_AFTER_MS)
        if after is not None:
            now_ms = time.time() * 1000
            archive.add_old(
                after, is_wanted=lambda run: is_reported(run, readers, now_ms), rest=LOOKING_REST
            )
    except Exception as error:  # which must not keep the other tenants from their turns
        if is_outage(error):
            raise
        log.warning("Archiving is held up: %s", in_words(error), extra={"tenant": tenant})
