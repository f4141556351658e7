"""Lets a request change a run that is archived."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from agenttrace.errors import Unavailable
from agenttrace.graph.store.archive.archiving import MAX_TRIES
from agenttrace.graph.store.tenant import InArchive


class BringingBack(APIRoute):
    """Brings back the run that a route has missed, and sends the request again, as any may be.

    A route that only reads uses `Caller.read`, which leaves the run where it is.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_run(request: Request) -> Response:
            for _ in range(MAX_TRIES):
                try:
                    return await handle(request)
                except InArchive as missed:
                    tenant, run = missed.tenant, missed.run_id
                archive = request.app.state.backend.store.memory(tenant).archive
                await run_in_threadpool(archive.bring_back, run)
            raise Unavailable(f"Run {run} is archived again as soon as it is back. Ask again.")

        return handle_with_run
