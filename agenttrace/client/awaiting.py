"""The client for async programs. Each request runs in a thread, so the loop is never held up."""

import asyncio
import functools
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self

from agenttrace.client.client import Client
from agenttrace.client.durations import Duration, deadline_in
from agenttrace.client.run import LONG_POLL_SECONDS, Run
from agenttrace.errors import WaitTimeout
from agenttrace.tools.steps.ways import in_thread
from agenttrace.views.runs import RunStatus

P = ParamSpec("P")
R = TypeVar("R")

_END: Any = object()


def _aside(fn: Callable[..., Any], *args: Any, **options: Any) -> Awaitable[Any]:
    return asyncio.wrap_future(in_thread(functools.partial(fn, *args, **options)))


def _awaited(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Awaitable[R]]:
    @functools.wraps(method)
    async def awaited(self: Any, /, *args: P.args, **options: P.kwargs) -> Any:
        return await _aside(method, self.blocking, *args, **options)

    return awaited


def _iterated(
    method: Callable[Concatenate[Any, P], Iterator[R]],
) -> Callable[Concatenate[Any, P], AsyncIterator[R]]:
    @functools.wraps(method)
    async def iterated(self: Any, /, *args: P.args, **options: P.kwargs) -> AsyncIterator[Any]:
        items = method(self.blocking, *args, **options)
        while (item := await _aside(next, items, _END)) is not _END:
            yield item

    return iterated


def _starting(
    method: Callable[Concatenate[Any, P], Run],
) -> Callable[Concatenate[Any, P], Awaitable["AsyncRun"]]:
    @functools.wraps(method)
    async def started(self: Any, /, *args: P.args, **options: P.kwargs) -> AsyncRun:
        return AsyncRun(await _aside(method, self.blocking, *args, **options))

    return started


class AsyncRun:
    """As Run. What iterates there is an async iterator here, and the rest is awaited."""

    def __init__(self, run: Run) -> None:
        self.blocking = run
        self.id = run.id

    def __repr__(self) -> str:
        return f"AsyncRun({self.id!r})"

    async def wait(self, timeout: Duration | None = None) -> RunStatus:
        """In pieces, so that no thread goes on waiting for a caller that was cancelled."""
        deadline = deadline_in(timeout)
        while True:
            try:
                piece = min(LONG_POLL_SECONDS, max(0, deadline - time.monotonic()))
                status: RunStatus = await _aside(self.blocking.wait, piece)
            except WaitTimeout:
                if time.monotonic() >= deadline:
                    raise
            else:
                return status

    follow, history, logs = _iterated(Run.follow), _iterated(Run.history), _iterated(Run.logs)
    events, stream = _iterated(Run.events), _iterated(Run.stream)
    status, tasks, task = _awaited(Run.status), _awaited(Run.tasks), _awaited(Run.task)
    result, steps, budget = _awaited(Run.result), _awaited(Run.steps), _awaited(Run.budget)
    artifacts, artifact = _awaited(Run.artifacts), _awaited(Run.artifact)
    brief, why, impact = _awaited(Run.brief), _awaited(Run.why), _awaited(Run.impact)
    pause, resume, cancel = _awaited(Run.pause), _awaited(Run.resume), _awaited(Run.cancel)
    answer, signal, claim = _awaited(Run.answer), _awaited(Run.signal), _awaited(Run.claim)
    approve, reject, resolve = _awaited(Run.approve), _awaited(Run.reject), _awaited(Run.resolve)
    retry, repair, extend = _awaited(Run.retry), _awaited(Run.repair), _awaited(Run.extend)
    invalidate, refresh = _awaited(Run.invalidate), _awaited(Run.refresh)
    download = _awaited(Run.download)
    undo, graph, signal_url = _awaited(Run.undo), _awaited(Run.graph), _awaited(Run.signal_url)


class _Awaiting:
    """For a claim, the tokens and the like: each method of the handle, awaited."""

    def __init__(self, blocking: Any) -> None:
        self.blocking = blocking

    def __getattr__(self, name: str) -> Any:
        if not callable(member := getattr(self.blocking, name)):
            return member

        def whole(*args: Any, **options: Any) -> Any:
            value = member(*args, **options)
            return list(value) if isinstance(value, Iterator) else value

        return functools.partial(_aside, whole)


class AsyncClient:
    """As Client, awaited. `run` and `claim` only make handles, so they are not."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tools: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        self.blocking = Client(url, token, tools=tools)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def run(self, id: str) -> AsyncRun:
        return AsyncRun(self.blocking.run(id))

    def claim(self, id: Any) -> Any:
        return _Awaiting(self.blocking.claim(id))

    @property
    def procedures(self) -> Any:
        return _Awaiting(self.blocking.procedures)

    @property
    def tokens(self) -> Any:
        return _Awaiting(self.blocking.tokens)

    @property
    def schedules(self) -> Any:
        return _Awaiting(self.blocking.schedules)

    preview, graph = _awaited(Client.preview), _awaited(Client.graph)
    start, runs = _starting(Client.start), _iterated(Client.runs)
    validate, schema, plan = (
        _awaited(Client.validate),
        _awaited(Client.schema),
        _awaited(Client.plan),
    )
    recall, audit, tenant = _awaited(Client.recall), _awaited(Client.audit), _awaited(Client.tenant)
    similar, same = _awaited(Client.similar), _awaited(Client.same)
    prune, backup, restore = (
        _awaited(Client.prune),
        _awaited(Client.backup),
        _awaited(Client.restore),
    )
    archive = _awaited(Client.archive)
    accept_lost_writes = _awaited(Client.accept_lost_writes)
    salvage, fleet, tools = _awaited(Client.salvage), _awaited(Client.fleet), _awaited(Client.tools)
    identity, ui, doctor = _awaited(Client.identity), _awaited(Client.ui), _awaited(Client.doctor)
    up, down, ps = _awaited(Client.up), _awaited(Client.down), _awaited(Client.ps)
