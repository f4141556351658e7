"""JSON values that agents and operators send, on their way to the store."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from agenttrace.api.access import Caller
from agenttrace.errors import Refused
from agenttrace.graph.blobs.values import storable
from agenttrace.text.masking import Mask, held_a_secret, marked
from agenttrace.text.sealing import seal


def mask_of(caller: Caller, secrets: Sequence[str]) -> Mask:
    return Mask(secrets, caller.backend.known_variables() if secrets else {})


def as_json(value: Any) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise Refused(f"The value cannot be stored as JSON: {error}.") from None


def sealed_value(caller: Caller, secrets: Sequence[str], value: Any) -> bytes:
    return seal(as_json(value), mask_of(caller, secrets))


def stored_value(
    caller: Caller, run_key: str, value: Any, mask: Mask, masked_already: Sequence[str] = ()
) -> bytes:
    content = as_json(value)
    warn = partial(caller.memory.graph.warn, run_key)
    for name in masked_already:
        warn(*held_a_secret(name))
    return storable(marked(content) if masked_already else content, mask, warn)
