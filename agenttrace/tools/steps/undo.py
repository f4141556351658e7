"""The call that undoes a step. It is stored as data, so no later code need come to the step."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from agenttrace.errors import Refused
from agenttrace.plan.tools import name_of
from agenttrace.states import Effect
from agenttrace.text.masking import Mask
from agenttrace.tools.steps.arguments import given_to
from agenttrace.tools.steps.results import require_storable, to_json

MAX_ARGUMENT_BYTES = 64 << 10


def undo_call(
    key: str, undo: Any, fn: Callable[..., Any], args: Sequence[Any], mask: Mask
) -> dict[str, Any]:
    """Refuses before the effect what could not be undone after it."""
    from agenttrace.tools.registry import REGISTRY

    what = f"The `undo` of {key!r}"
    if not (tool := REGISTRY.get(name_of(undo))):
        raise Refused(f"{what} runs as a task, so it must be a tool. Put `@tool` on it.")
    try:
        named = tool.arguments_for(given_to(fn, args, is_external=False))
        require_storable(named, mask)
        text = to_json(named)
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused(f"{what} gets the step's arguments as JSON, and cannot: {error}.") from None
    if len(text) > MAX_ARGUMENT_BYTES or mask.data(stored := json.loads(text))[1]:
        raise Refused(
            f"{what} has the step's arguments stored, so they may hold no secret, and "
            f"{MAX_ARGUMENT_BYTES >> 10} KB at most."
        )
    return {"tool": tool.name, "args": stored, "effect": tool.effect or Effect.EXTERNAL}
