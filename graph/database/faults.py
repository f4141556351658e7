"""Tells passing trouble from a refusal, and one tenant's trouble from everybody's."""

import re

import redis
from pydantic import ValidationError

from agenttrace.errors import PartAway, TooSlow, Unavailable

MAX_CHARACTERS = 300

# Replies that mean "not now" rather than "never".
_PASSING_WORDS = re.compile(
    "MISCONF|NOREPLICAS|UNBLOCKED|with replica instances|Max pending queries|timed out|empty key"
)
_PASSING_KINDS = (
    redis.OutOfMemoryError,
    redis.ReadOnlyError,
    redis.exceptions.AskError,
    redis.exceptions.ClusterDownError,
    redis.exceptions.TryAgainError,
)


def is_passing(error: Exception) -> bool:
    """Whether it is the database's, and trying again may help."""
    if isinstance(error, redis.ResponseError):
        return isinstance(error, _PASSING_KINDS) or bool(_PASSING_WORDS.search(str(error)))
    return isinstance(error, redis.RedisError | OSError)


def is_too_slow(error: Exception) -> bool:
    """The server is well, and has given up on one query."""
    return "Query timed out" in str(error)


def is_outage(error: Exception) -> bool:
    return isinstance(error, Unavailable) and not isinstance(error, TooSlow | PartAway)


def in_words(error: Exception) -> str:
    if isinstance(error, PartAway):
        return str(error).rstrip(".")
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, (error.title, *first["loc"])))
        return f"{place}: {first['msg']}"[:MAX_CHARACTERS]
    return f"{type(error).__name__}: {error}"[:MAX_CHARACTERS]


def trouble_warning(fault: str) -> str:
    return f"The graph cannot be read as a whole, so any of its runs may stand still ({fault})."
