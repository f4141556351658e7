"""Commands that run one role in the foreground."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument, Exit, Option

from agenttrace.cli.options import Tools, sources
from agenttrace.graph.errors import Refused
from agenttrace.graph.settings import Settings, find_home
from agenttrace.graph.states import Role

MIN_TOKEN_LENGTH = 16


def api(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8765,
    fd: Annotated[int | None, Option(hidden=True)] = None,
) -> None:
    """Serve the HTTP API. The operator's token is AGENTTRACE_TOKEN, else the home's."""
    with _starting() as settings:
        from agenttrace.api.app import serve
        from agenttrace.deploy.home import Home

    token = os.environ.get("AGENTTRACE_TOKEN", "").strip() or Home(settings.home).operator_token()
    if len(token) < MIN_TOKEN_LENGTH:
        raise Refused(f"AGENTTRACE_TOKEN needs at least {MIN_TOKEN_LENGTH} characters.")
    serve(settings, token, host, port, fd)


def coordinator() -> None:
    """Offer due tasks to the pools, and end lapsed leases."""
    with _starting() as settings:
        from agenttrace.coordinator.service import Coordinator

    Coordinator(settings).run()


def worker(
    role: Annotated[Role, Argument(show_default=False)],
    pool: Annotated[str, Option(help="Take the tasks that name this pool.")] = "default",
    slots: Annotated[
        int, Option("--slots", "--concurrency", metavar="N", min=1, help="Tasks at once.")
    ] = 1,
    tools: Tools = None,
) -> None:
    """Serve one pool as an executor, a verifier or a recovery worker. SIGTERM drains."""
    with _starting() as settings:
        from agenttrace.deploy.services import check_shape
        from agenttrace.workers.service import Worker
        from agenttrace.workers.tool_sources import resolve_sources

    check_shape({role: slots}, [pool])
    named = resolve_sources(sources([os.environ.get("AGENTTRACE_TOOLS", ""), *(tools or ())]))
    raise Exit(Worker(settings, role, pool, slots, named).run())


@contextmanager
def _starting() -> Iterator[Settings]:
    """Around a role's imports. Without addresses of its own, a role joins the local fleet."""
    import logging

    logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(message)s")
    logging.getLogger("agenttrace").setLevel(logging.INFO)
    if not os.environ.get("AGENTTRACE_GRAPH_URL"):
        from agenttrace.deploy.launcher import LocalFleet

        fleet = LocalFleet()
        fleet.locate()
        os.environ.update(fleet.home.addresses)
    os.environ["AGENTTRACE_HOME"] = str(find_home())
    gc.disable()
    yield Settings.from_environment()
    gc.freeze()
    gc.enable()
