"""Which step the running code is inside of, also in the threads that the step starts."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from agenttrace.tools.steps.matching import Place


@dataclass(eq=False)
class Scope:
    """One call of a step's function, or of its probe."""

    entry: object
    place: Place
    outer: "Scope | None"
    is_external: bool
    """It, or a step around it."""
    is_retry: bool = False
    spent: dict[str, Any] = field(default_factory=dict)
    """As a record's fields."""
    inner: list[Place] = field(default_factory=list)
    effects_under_way: int = 0
    threads: set[Future[Any]] = field(default_factory=set)
    """What it has given to a pool, until that is done."""
    has_ended: bool = False
    is_abandoned: bool = False
    """It raised or timed out. What is left of it must start no step."""

    def chain(self) -> list["Scope"]:
        return [*(self.outer.chain() if self.outer else ()), self]


SCOPE: ContextVar[Scope | None] = ContextVar("agenttrace_step", default=None)
CARRIED: list[ContextVar[Any]] = [SCOPE]


def _carrying(fn: Callable[..., Any]) -> Callable[..., Any]:
    values = [(variable, variable.get()) for variable in CARRIED]

    def carried(*args: Any, **options: Any) -> Any:
        for variable, value in values:
            variable.set(value)
        return fn(*args, **options)

    return carried


@cache
def carry_into_threads() -> None:
    """Python starts a thread with no context, where a step's inner steps would count as new."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_carrying(thread: Any) -> None:
        thread.run = _carrying(thread.run)
        start(thread)

    def submit_carrying(pool: Any, fn: Any, /, *args: Any, **options: Any) -> Future[Any]:
        work: Future[Any] = submit(pool, _carrying(fn), *args, **options)
        for scope in inner.chain() if (inner := SCOPE.get()) else ():
            scope.threads.add(work)
            work.add_done_callback(scope.threads.discard)
        return work

    threading.Thread.start = start_carrying  # type: ignore[assignment,method-assign]
    ThreadPoolExecutor.submit = submit_carrying  # type: ignore[method-assign]
