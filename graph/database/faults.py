"""Tells a fault in one tenant's records from an outage, which is everybody's."""

from pydantic import ValidationError

from agenttrace.errors import TooSlow, Unavailable

MAX_CHARACTERS = 300


def is_outage(error: Exception) -> bool:
    return isinstance(error, Unavailable) and not isinstance(error, TooSlow)


def in_words(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, (error.title, *first["loc"])))
        return f"{place}: {first['msg']}"[:MAX_CHARACTERS]
    return f"{type(error).__name__}: {error}"[:MAX_CHARACTERS]


def trouble_warning(fault: str) -> str:
    return f"The graph cannot be read as a whole, so any of its runs may stand still ({fault})."
