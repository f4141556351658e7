"""Reads what a tool passes to its Context's steps and waits, whether it awaits them or not."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from agenttrace.errors import Refused
from agenttrace.plan.fields import parse_duration
from agenttrace.plan.tools import task_as_data
from agenttrace.states import Effect
from agenttrace.tools.protocol import Call
from agenttrace.tools.steps import results, waits
from agenttrace.tools.steps.entry import Entry
from agenttrace.tools.steps.running import Options, run_step
from agenttrace.tools.steps.undo import undo_call
from agenttrace.tools.steps.ways import Way

_EFFECTS = {str(effect): effect for effect in Effect}


class Steps:
    def __init__(self, call: Call) -> None:
        self.entry = Entry(call)

    async def step(
        self,
        way: Way,
        key: str,
        fn: Callable[..., Any],
        args: Sequence[Any],
        effect: str,
        retries: int,
        backoff: Any,
        timeout: Any,
        reconcile: Callable[..., Any] | None,
        retry_if: Callable[[Exception], bool] | None,
        returns: Any,
        checkpoint: bool,
        undo: Any,
    ) -> Any:
        if not callable(fn):
            getattr(fn, "close", tuple)()  # a coroutine would warn that it was never awaited
            raise Refused(
                f"Give the step {key!r} a function and its arguments, and do not call it."
            )
        if effect not in _EFFECTS:
            raise Refused(f"The effect of {key!r} is none, idempotent or external, not {effect!r}.")
        if type(retries) is not int or retries < 0:
            raise Refused(f"The retries of {key!r} are a whole number from 0, not {retries!r}.")
        if reconcile and (effect != Effect.EXTERNAL or not callable(reconcile)):
            raise Refused(f"The `reconcile` of {key!r} is a function, and for an external step.")
        if checkpoint and effect == Effect.EXTERNAL:
            raise Refused(f'The checkpoint {key!r} only stores state. Give it `effect="none"`.')
        if undo:
            if effect != Effect.EXTERNAL:
                raise Refused(f"The `undo` of {key!r} is for an external step.")
            undo = undo_call(key, undo, fn, args, self.entry.mask)
        times = _seconds(key, backoff) or 0, _seconds(key, timeout)
        declared = results.return_type(fn) if returns is None else returns
        options = Options(
            _EFFECTS[effect], retries, *times, reconcile, retry_if, declared, checkpoint, undo
        )
        return await run_step(self.entry, way, key, fn, args, options)

    async def sleep(self, way: Way, key: str, duration: Any) -> None:
        if (seconds := _seconds(key, duration)) is None:
            raise Refused(f"The sleep {key!r} needs a duration.")
        await waits.sleep(self.entry, way, key, seconds)

    async def ask(self, way: Way, key: str, text: str, schema: Any, timeout: Any) -> Any:
        return await waits.ask(self.entry, way, key, text, schema, _seconds(key, timeout))

    async def wait_for(self, way: Way, name: str, timeout: Any) -> Any:
        return await waits.wait_for(self.entry, way, name, _seconds(name, timeout))

    async def call(
        self, way: Way, key: str, tool: Any, args: Any, fields: Mapping[str, Any]
    ) -> Any:
        tasks = [task_as_data(tool, args, fields)]
        text = await waits.call(self.entry, way, key, tasks, False, _effect(tool, fields))
        return _typed(text, tool)

    async def map(
        self, way: Way, key: str, tool: Any, list_of_args: Iterable[Any], fields: Mapping[str, Any]
    ) -> list[Any]:
        if not (tasks := [task_as_data(tool, args, fields) for args in list_of_args]):
            return []
        text = await waits.call(self.entry, way, key, tasks, True, _effect(tool, fields))
        return [_typed(json.dumps(result), tool) for result in json.loads(text)]


def _typed(text: str, tool: Any) -> Any:
    """A tool's result was never held to its annotation, so one that does not fit stays JSON."""
    try:
        return results.decode(text, "", results.return_type(tool) if callable(tool) else Any)
    except results.Unfit:
        return json.loads(text)


def _effect(tool: Any, fields: Mapping[str, Any]) -> Effect:
    """Children that are safe to enter again may still have external steps."""
    from agenttrace.tools.registry import REGISTRY

    known = REGISTRY.get(task_as_data(tool, None, {})["tool"])
    declared = fields.get("effect") or (known and known.effect)
    return Effect.NONE if declared == Effect.NONE else Effect.EXTERNAL


def _seconds(key: str, duration: Any) -> float | None:
    try:
        return None if duration is None else _parsed(duration)
    except (ValueError, TypeError) as error:
        raise Refused(f"Bad duration for {key!r}: {error}.") from None


_parsed = lru_cache(100, typed=True)(parse_duration)
