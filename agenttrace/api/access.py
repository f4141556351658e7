"""Who is calling, and the memory that they may see."""

import asyncio
import hmac
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agenttrace.coordinator.broker import Broker
from agenttrace.deploy.home import Home
from agenttrace.graph.errors import Denied
from agenttrace.graph.memory import Memory, Store
from agenttrace.graph.plan.trust import OPERATOR, Trust
from agenttrace.graph.records import Member
from agenttrace.graph.settings import DEFAULT_TENANT, Settings
from agenttrace.graph.views import RunStatus

PRESENCE_SECONDS = 0.2


class Backend:
    def __init__(self, settings: Settings, operator_token: str) -> None:
        self.store = Store(settings)
        self.broker = Broker(settings.broker_url)
        self.operator_token = operator_token
        self.activity = Home(settings.home).activity
        self.last_noted = 0.0
        self.is_stopping = False

    async def note_client(self) -> None:
        """Until it is cancelled, keeps a local fleet that was started on demand from leaving."""
        while True:
            if time.monotonic() - self.last_noted >= PRESENCE_SECONDS:
                self.last_noted = time.monotonic()
                with suppress(OSError):
                    self.activity.touch()
            await asyncio.sleep(PRESENCE_SECONDS)

    def caller(self, token: str) -> "Caller":
        if not hmac.compare_digest(token.encode(), self.operator_token.encode()):
            raise Denied("The token is missing or unknown. Set AGENTTRACE_TOKEN.")
        return Caller(self, DEFAULT_TENANT, "operator")


@dataclass
class Caller:
    backend: Backend
    tenant: str
    name: str
    trust: Trust = OPERATOR

    @property
    def memory(self) -> Memory:
        return self.backend.store.memory(self.tenant)

    def members(self) -> Sequence[Member]:
        return self.backend.store.roster.alive()

    def status(self, run_id: str) -> RunStatus:
        return self.memory.history.status(run_id, self.members)

    def ring(self) -> None:
        self.backend.broker.ring(self.tenant)


async def _authenticate(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Caller:
    backend: Backend = request.app.state.backend
    return backend.caller(bearer.credentials if bearer else "")


Authenticated = Annotated[Caller, Depends(_authenticate)]
