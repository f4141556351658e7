"""What monitors ask for. They need no token, so the answers name no tenant and no address."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from agenttrace.api.access import Backend
from agenttrace.errors import PartAway, Unavailable

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def is_ready(request: Request, pools: bool = True) -> dict[str, str]:
    """The database answers and, unless `pools` is false, no pool is stalled."""
    backend: Backend = request.app.state.backend
    with _naming_no_address():
        with suppress(PartAway):  # it still serves the other shards' tenants
            backend.store.database.uptime_ms()
            backend.store.roster.alive()
        stalled = [view for view in backend.metrics.pools() if view.stalled] if pools else []
    if stalled:
        reasons = (f"The {v.role} pool {v.pool} is stalled: {v.stalled}." for v in stalled)
        raise Unavailable(" ".join(reasons))
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
def get_metrics(request: Request) -> Response:
    backend: Backend = request.app.state.backend
    with _naming_no_address():
        return Response(backend.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@contextmanager
def _naming_no_address() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise Unavailable("The database is unavailable.") from None
