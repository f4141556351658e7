"""Runs an effect under a key of the journal, for a tool and for an outside agent alike."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol


class Entry(Protocol):
    run: bool
    result: Any
    awaited: bool


def run_once(
    fn: Callable[[], Any], begin: Callable[[bool], Entry], end: Callable[[Any], Any]
) -> Any:
    """`begin(True)` notes that `fn` gave something to await. A replay does not call `fn`, so it
    has no other way to know that its caller will await."""

    async def ending(running: Awaitable[Any]) -> Any:
        return end(await running)

    async def replayed() -> Any:
        return entry.result

    is_async = inspect.iscoroutinefunction(fn)
    if not (entry := begin(False)).run:
        return replayed() if is_async or entry.awaited else entry.result
    if not inspect.isawaitable(result := fn()):
        return end(result)
    if not is_async:
        begin(True)
    return ending(result)
