"""How long a step waits before its next try."""

import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from agenttrace.plan.fields import MAX_SECONDS

MAX_BACKOFF_SECONDS = 300
MAX_CAUSES = 5


def growing(first: float, earlier_failures: int, jitter: float) -> float:
    """Jitter only adds, so that a delay is never shorter than was asked for."""
    seconds = first * 2.0 ** min(earlier_failures, 60) * (1 + jitter / 4)
    return min(seconds, max(first, MAX_BACKOFF_SECONDS))


def delay(first: float, earlier_failures: int, error: BaseException | None) -> float:
    return max(growing(first, earlier_failures, random.random()), retry_after(error))


def retry_after(error: BaseException | None) -> float:
    """What the service asked for, as the common HTTP clients and SDKs report it. Else 0."""
    for _ in range(MAX_CAUSES):
        holder = getattr(error, "response", None)
        headers = getattr(error, "headers", None) or getattr(holder, "headers", None)
        said = {str(k).lower(): v for k, v in getattr(headers, "items", tuple)()}
        for seconds in (
            _seconds(said.get("retry-after-ms")) / 1000,
            _seconds(said.get("retry-after")),
            _seconds(getattr(error, "retry_after", None)),
        ):
            if seconds > 0:
                return min(seconds, MAX_SECONDS)
        error = error and (error.__cause__ or error.__context__)
    return 0


def _seconds(said: object) -> float:
    with suppress(ValueError):
        return float(str(said))
    with suppress(ValueError):
        return parsedate_to_datetime(str(said)).timestamp() - time.time()
    return 0
