"""Puts the API together, and serves it."""

import asyncio
import logging
import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from agenttrace import release
from agenttrace.api import (
    claims,
    dashboard,
    drafts,
    evidence,
    files,
    fleet,
    following,
    health,
    memory,
    problems,
    procedures,
    runs,
    schedules,
    signals,
    steps,
    tasks,
    tenants,
    tokens,
)
from agenttrace.api.access import Backend
from agenttrace.errors import AgentTraceError, Refused, Unavailable
from agenttrace.plan.document import MAX_PLAN_BYTES
from agenttrace.system.process import announce_ready, collect_garbage_rarely
from agenttrace.system.settings import Settings

PREFIX = "/api/v1"
MAX_BODY_BYTES = 2 * MAX_PLAN_BYTES  # JSON is wordier than the YAML that it was read from

log = logging.getLogger(__name__)


class Door:
    """Refuses a stranger before the body is read, so that they cannot make us parse 100 MB.

    Anybody else counts as a client for as long as their request lasts.
    """

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self.app = app
        self.backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(PREFIX):
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        token = headers.get("authorization", "").partition(" ")[2]
        try:
            if refusal := release.too_old_a_client(headers.get(release.HEADER, release.VERSION)):
                raise Refused(refusal)
            scope.setdefault("state", {})["caller"] = await self.backend.admit(token)
        except AgentTraceError as error:
            return await problems.problem_of(error)(scope, receive, send)
        if "sec-fetch-mode" in headers:
            self.backend.note_browser()
        presence = asyncio.create_task(self.backend.note_client())
        try:
            return await self.app(scope, receive, send)
        finally:
            presence.cancel()


def make_routes() -> FastAPI:
    app = FastAPI(
        title="AgentTrace",
        version=release.VERSION,
        docs_url=None,  # these pages load scripts from other hosts
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    about_runs = runs, following, drafts, tasks, steps, signals, claims, evidence, files
    for subject in (*about_runs, schedules, memory, procedures, tokens, tenants, fleet):
        app.include_router(subject.router, prefix=PREFIX, responses=problems.DOCUMENTED)
    app.include_router(health.router)
    app.include_router(signals.open_router, responses=problems.DOCUMENTED)
    return app


def make_app(backend: Backend) -> FastAPI:
    app = make_routes()
    app.state.backend = backend
    app.add_middleware(Door, backend=backend)
    dashboard.install(app)
    problems.install(app)
    return app


class _Server(uvicorn.Server):
    def __init__(self, backend: Backend) -> None:
        config = uvicorn.Config(
            make_app(backend),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self.backend = backend

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        collect_garbage_rarely()
        announce_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.backend.is_stopping = True  # ends the streams and long polls
        self.force_exit, self.should_exit = self.should_exit, True


def serve(settings: Settings, token: str, host: str, port: int, descriptor: int | None) -> None:
    backend = Backend(settings, token)
    try:
        for warning in backend.store.database.check_settings():
            log.warning(warning)
        backend.store.roster.graph.read("format")  # upgrades it, or refuses a later one
    except Unavailable as error:
        log.warning("%s Requests will be told so until it is back.", error)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = (
            socket.create_server((host, port), family=family)
            if descriptor is None
            else socket.socket(fileno=descriptor)
        )
    except OSError as error:
        raise Refused(f"The API cannot listen on {host}:{port}: {error.strerror}.") from None
    # Without it, an answer written in two parts waits for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Listening on %s:%d.", *listener.getsockname()[:2])
    _Server(backend).run([listener])
