"""Services that keep ending before they are ready: when to try again, and what to tell callers."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from agenttrace.deploy.local import children
from agenttrace.deploy.local.children import Child
from agenttrace.deploy.local.control import Wish
from agenttrace.deploy.local.home import Home

MAX_RESTART_SECONDS = 5.0
FAILED_STARTS_TO_REPORT = 3
EXIT_REFUSED = 2
UNREADABLE = re.compile(r"redis-check|append.only|AOF|RDB", re.IGNORECASE)


@dataclass
class Trouble:
    starts: int
    retry_at: float
    message: str
    is_refusal: bool
    tried_ns: int

    def is_before(self, wish: Wish) -> bool:
        return self.is_refusal and self.tried_ns < wish.since_ns


def refusal(message: str, tried_ns: int) -> Trouble:
    retry_at = time.monotonic() + MAX_RESTART_SECONDS
    return Trouble(FAILED_STARTS_TO_REPORT, retry_at, message, True, tried_ns)


def failed_start(home: Home, child: Child, earlier: Trouble | None, data: Path | None) -> Trouble:
    """`data` is its folder, if it is the database."""
    words = child.last_words(home)
    if data and (UNREADABLE.search(words) or (child.exit_code or 0) < 0):
        words = (
            f"it cannot read its files in {data}. Move the fleet's folder away, "
            "and `agenttrace restore` a backup."
        )
    if child.exit_code == EXIT_REFUSED:
        return refusal(words, child.started_ns)
    starts = min(earlier.starts + 1 if earlier else 1, 10)
    log = children.log_path(home, child.service)
    message = f"The {child.service.role} does not start (see {log}): {words}"
    retry_at = time.monotonic() + min(0.1 * 2**starts, MAX_RESTART_SECONDS)
    return Trouble(starts, retry_at, message, False, child.started_ns)
