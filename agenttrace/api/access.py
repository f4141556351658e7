"""Who is calling, what they may do, and the memory that they may see."""

import asyncio
import hmac
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from agenttrace.api.metrics import Metrics
from agenttrace.coordinator.broker import Broker
from agenttrace.deploy.local.home import Home
from agenttrace.errors import Denied, Forbidden, Refused, TooFast
from agenttrace.graph.files.boundaries import is_own_workspace
from agenttrace.graph.manager import Memory, Store
from agenttrace.graph.memory.meaning.searching import Meaning
from agenttrace.graph.store.fleet.allowances import ANY
from agenttrace.graph.store.schedule.lanes import Member
from agenttrace.plan.trust import Trust
from agenttrace.states import Access, SandboxRule
from agenttrace.system.credentials import inherited
from agenttrace.system.settings import DEFAULT_TENANT, Settings, project_of
from agenttrace.views.runs import RunStatus

PRESENCE_SECONDS = 0.2
BURST_SECONDS = 5
SYSTEM_FOLDERS = ("/boot", "/dev", "/etc", "/proc", "/run", "/sys")


class Backend:
    def __init__(self, settings: Settings, root_token: str) -> None:
        self.store = Store(settings)
        self.broker = Broker(settings.broker_url)
        self.metrics = Metrics(self.store)
        self.meaning = Meaning(settings.meaning)
        self.root_token = root_token
        self.home = Home(settings.home)
        self.last_noted = 0.0
        self.is_stopping = False
        self._paid_until: dict[str, float] = {}

    async def note_client(self) -> None:
        """Until it is cancelled, keeps a local fleet that was started on demand from leaving."""
        while True:
            if time.monotonic() - self.last_noted >= PRESENCE_SECONDS:
                self.last_noted = time.monotonic()
                with suppress(OSError):
                    self.home.activity.touch()
            await asyncio.sleep(PRESENCE_SECONDS)

    def note_browser(self) -> None:
        with suppress(OSError):
            self.home.browsed.touch()

    def known_variables(self) -> dict[str, str]:
        """For masking what agents send. A local API is older than its workers' environment."""
        return inherited({**os.environ, **self.home.workers_environment()})

    def flower_url(self) -> str | None:
        return os.environ.get("AGENTTRACE_FLOWER_URL") or self.home.flower_address()

    async def admit(self, token: str) -> "Caller":
        if hmac.compare_digest(token.encode(), self.root_token.encode()):
            return Caller(self, DEFAULT_TENANT, "operator", Access.OPERATOR, shell=True, token=None)
        if (found := await run_in_threadpool(self.store.tokens.find, token)) is None:
            raise Denied("The token is missing, unknown or revoked. Set AGENTTRACE_TOKEN.")
        self.charge(found.id)
        name = found.name or f"{found.role}-{found.id}"
        return Caller(self, found.tenant, name, found.role, found.shell, token)

    def charge(self, token_id: str) -> None:
        rate, now = self.store.settings.requests_a_second, time.monotonic()
        paid_until = max(self._paid_until.get(token_id, now), now) + 1 / rate
        if paid_until > now + BURST_SECONDS:
            raise TooFast(f"This token may make {rate} requests a second.")
        self._paid_until[token_id] = paid_until


@dataclass
class Caller:
    backend: Backend
    tenant: str
    name: str
    role: Access
    shell: bool
    token: str | None
    """None for the fleet's own token, which alone reaches the tokens of other tenants."""

    @property
    def memory(self) -> Memory:
        return self.backend.store.memory(self.tenant)

    @property
    def trust(self) -> Trust:
        return Trust(self.shell, self.role is Access.OPERATOR, self.memory.limits().refusal)

    @property
    def workspaces(self) -> Path:
        return self.backend.store.settings.workspaces / self.tenant

    def is_revoked(self) -> bool:
        return self.token is not None and self.backend.store.tokens.find(self.token) is None

    def check_folder(self, folder: str) -> str:
        """Returns the name to store, which for a token without a shell has no link to redirect."""
        if not os.path.isabs(folder):
            raise Refused(f"{folder!r} is no absolute path.")
        if not self.shell and Path(
            folder := os.path.normpath(f"/{folder.lstrip('/')}")
        ).is_relative_to("/proc"):
            raise Forbidden(f"{folder} is no place for a workspace.")
        settings, real = self.backend.store.settings, Path(os.path.realpath(folder))
        is_confined = self.memory.graph.sandbox_rule() is not SandboxRule.OPTIONAL
        if is_confined and not is_own_workspace(settings, self.tenant, Path(folder)):
            raise Forbidden(
                f"This tenant's commands run in the sandbox, and only in a folder right in "
                f"{self.workspaces}. Name one with --workspace."
            )
        folder = folder if self.shell else str(real)
        if self.token is None or real.is_relative_to(self.workspaces):
            return folder
        if real.is_relative_to(settings.home) or real.is_relative_to(self.backend.home.sockets):
            raise Forbidden("That folder belongs to the fleet, or to another tenant.")
        allowed = (limits := self.memory.limits()).own.folders
        if not limits.may_work_in(real):
            if ANY in allowed:
                raise Forbidden("That folder is another tenant's, or holds one that is.")
            places = ", ".join([*allowed, str(self.workspaces)])
            raise Forbidden(f"This tenant may work only in {places}.")
        is_the_project = real == project_of(settings.home)
        if ANY in allowed and not (self.shell or is_the_project) and _is_of_the_system(real):
            raise Forbidden(f"{folder} is no place for a workspace.")
        return folder

    def members(self) -> Sequence[Member]:
        return self.backend.store.roster.alive()

    def status(self, run_id: str) -> RunStatus:
        return self.memory.archive.status(run_id, self.members)

    def read[T](self, run_id: str, reader: Callable[[Memory], T]) -> T:
        """For what reads a run's tasks or events, which may be archived."""
        return self.memory.archive.read(run_id, reader)

    def ring(self) -> None:
        self.backend.broker.ring(self.tenant)


def _is_of_the_system(real: Path) -> bool:
    """Or of the user who runs the fleet: their home, and the hidden folders right in it."""
    users = Path(os.path.realpath(os.path.expanduser("~")))
    is_hidden = real.is_relative_to(users) and str(real.relative_to(users)).startswith(".")
    holds_those = users.is_relative_to(real) or real == Path("/tmp").resolve()
    system = map(os.path.realpath, SYSTEM_FOLDERS)  # on macOS, /etc is a link
    return is_hidden or holds_those or any(map(real.is_relative_to, system))


def _at_least(role: Access) -> Callable[..., Awaitable[Caller]]:
    # The door has read the token. The dependency on HTTPBearer is for the OpenAPI document.
    async def caller(
        request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> Caller:
        found: Caller = request.state.caller
        if list(Access).index(found.role) < list(Access).index(role):
            raise Forbidden(f"This needs the role {role}, and the token's is {found.role}.")
        return found

    return caller


Viewer = Annotated[Caller, Depends(_at_least(Access.VIEWER))]
Agent = Annotated[Caller, Depends(_at_least(Access.AGENT))]
Operator = Annotated[Caller, Depends(_at_least(Access.OPERATOR))]
