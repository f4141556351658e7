"""How much is kept of what a tool or an agent sends."""

from collections.abc import Callable

from agenttrace.errors import TooLarge
from agenttrace.text.masking import Mask, held_a_secret

EXCERPT_BYTES = 2000
MAX_VALUE_BYTES = 64 << 20  # of a result or a checkpoint


def storable(value: bytes, mask: Mask, warn: Callable[[str, str], None]) -> bytes:
    """A JSON value that a tool or an agent sent, as it is to be stored."""
    if len(value) > MAX_VALUE_BYTES:
        raise TooLarge(f"A stored value may have {MAX_VALUE_BYTES >> 20} MB at most.")
    stored, secrets = mask.json(value)
    for name in secrets:
        warn(*held_a_secret(name))
    return stored
