"""What each long-running process of a fleet does once it has started."""

import gc
import os
from contextlib import suppress
from pathlib import Path


def announce_ready() -> None:
    """Tell a supervisor or a container's health check that this process can do its job."""
    if name := os.environ.get("AGENTTRACE_READY_FILE"):
        with suppress(OSError):
            Path(name).touch()


def collect_garbage_rarely() -> None:
    """A batch or a plan makes many objects and few cycles, and each search walks all that live."""
    gc.freeze()  # also keeps the pages that forks share from being copied
    gc.set_threshold(50_000, 20, 20)
