"""The client's way to a fleet, and its methods that look after the fleet itself."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from agenttrace.client.durations import Duration, seconds_in
from agenttrace.client.elsewhere import Elsewhere, has_fleet, on_fleet
from agenttrace.client.tokens import Tokens
from agenttrace.client.transport import LONG_ANSWER_SECONDS, Transport, as_holder, checked, path_of
from agenttrace.errors import Refused
from agenttrace.system.settings import DRAIN_SECONDS
from agenttrace.tools.sources import stop_here_if_loading
from agenttrace.views.fleet import Finding, FleetView, LocalFleetView
from agenttrace.views.runs import (
    Archived,
    AuditReport,
    BackupView,
    Identity,
    Pruned,
    Restored,
    TenantView,
)

if TYPE_CHECKING:
    from agenttrace.deploy.local.launcher import LocalFleet
    from agenttrace.plan.tools import ToolSpec

PRUNE_SECONDS = 24 * 3600


class Operations:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tools: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        stop_here_if_loading()
        self._tools = [os.fspath(source) for source in tools]
        self._way = {"url": url, "token": token, "tools": self._tools}
        self._local: LocalFleet | Elsewhere | None = None
        self._has_token = bool(token or os.environ.get("AGENTTRACE_TOKEN"))
        if url := url or os.environ.get("AGENTTRACE_URL"):
            address = checked(url, token or os.environ.get("AGENTTRACE_TOKEN", ""))
            self._transport = self._follower = Transport(lambda: address)
        else:
            self._local = _own_fleet() if has_fleet() else Elsewhere()
            # A token narrows what may be done on the local fleet too.
            own = token or os.environ.get("AGENTTRACE_TOKEN")
            self._transport = Transport(as_holder(own, self._local.locate))
            self._follower = Transport(as_holder(own, self._local.locate_working))

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._transport, self._local, self._way)

    def audit(self, run: str | None = None) -> AuditReport:
        reply = self._transport.request("GET", "/audit", {"run": run}, timeout=LONG_ANSWER_SECONDS)
        return AuditReport.model_validate_json(reply.content)

    def tenant(
        self,
        name: str,
        *,
        sandbox: str | None = None,
        folders: Sequence[str | os.PathLike[str]] | None = None,
        secrets: Sequence[str] | None = None,
        pools: Sequence[str] | None = None,
    ) -> TenantView:
        """Show or set a tenant's rules, with the fleet's own token. `["*"]` lifts a list."""
        from agenttrace.plan.fields import as_list

        lists = {"folders": folders, "secrets": secrets, "pools": pools}
        body: dict[str, Any] = {k: as_list(v) for k, v in lists.items() if v is not None}
        if folders:
            body["folders"] = [f if f == "*" else os.path.abspath(f) for f in body["folders"]]
        body["sandbox"] = sandbox
        reply = self._transport.request("POST", path_of("tenants", name), body=body)
        return TenantView.model_validate_json(reply.content)

    def prune(
        self, older_than: Duration, *, dry_run: bool = False, all_tenants: bool = False
    ) -> Pruned:
        """Delete the runs that ended that long ago, and the blobs that nothing names any more."""
        body = {
            "older_than": seconds_in(older_than),
            "dry_run": dry_run,
            "all_tenants": all_tenants,
        }
        reply = self._transport.request("POST", "/prune", body=body, timeout=PRUNE_SECONDS)
        return Pruned.model_validate_json(reply.content)

    def archive(
        self,
        *runs: str,
        older_than: Duration | None = None,
        dry_run: bool = False,
        all_tenants: bool = False,
    ) -> Archived:
        """Move finished runs out of the database's memory: those named, or all of that age."""
        body = {
            "runs": runs,
            "older_than": seconds_in(older_than),
            "dry_run": dry_run,
            "all_tenants": all_tenants,
        }
        reply = self._transport.request("POST", "/archive", body=body, timeout=PRUNE_SECONDS)
        return Archived.model_validate_json(reply.content)

    @on_fleet
    def backup(self, file: str | os.PathLike[str]) -> BackupView:
        """Write every tenant's graph and blobs to a new file. The fleet goes on working."""
        with self._local_fleet().store(must_exist=True) as store:
            return store.back_up(Path(file))

    @on_fleet
    def restore(self, file: str | os.PathLike[str]) -> Restored:
        """Into a fleet that has no runs and no workers."""
        from agenttrace.deploy.restore import restore

        with self._local_fleet().store(needs_whole=False) as store:
            return restore(store, Path(file))

    @on_fleet
    def salvage(self) -> Path | None:
        """Start from a damaged log, without what follows the damage. Returns where that is kept."""
        return self._local_fleet().salvage()

    @on_fleet
    def accept_lost_writes(self) -> list[str]:
        """Go on after a failover that lost writes, as after a restore. Returns those graphs."""
        return self._local_fleet().accept_lost_writes()

    def fleet(self) -> FleetView:
        """The live workers and coordinators."""
        return FleetView.model_validate_json(self._get("/fleet"))

    def identity(self) -> Identity:
        """The tenant and the role of this client's token."""
        return Identity.model_validate_json(self._get("/identity"))

    def tools(self) -> "dict[str, ToolSpec]":
        from pydantic import TypeAdapter

        from agenttrace.plan.tools import ToolSpec

        return TypeAdapter(dict[str, ToolSpec]).validate_json(self._get("/tools"))

    def ui(self) -> str:
        """An address that opens the dashboard, signed in. Keep it as secret as the token in it."""
        url, token = self._transport.locate()
        token = self._stand_by(token) if self._local else token
        return f"{url.rstrip('/')}/#token={quote(token, safe='')}"

    @on_fleet
    def _stand_by(self, token: str) -> str:
        """Returns the token for a browser, which is never the fleet's own."""
        (fleet := self._local_fleet()).stand_by(self._tools)
        is_fleets = token == fleet.home.operator_token()
        return self.tokens.kept("operator", "dashboard") if is_fleets else token

    @on_fleet
    def up(
        self,
        *,
        executors: int | None = None,
        verifiers: int | None = None,
        recoverers: int | None = None,
        coordinators: int | None = None,
        pools: Sequence[str] = (),
        flower: bool | None = None,
        python: str | os.PathLike[str] | None = None,
        replicas: int | None = None,
    ) -> None:
        """Start or rescale the local fleet, and keep it until `down`. Sizes count tasks at once.

        `python` is the interpreter, or the environment, in which tools run. `replicas` gives the
        database that many, with sentinels that fail over. A change of it restarts the fleet.
        """
        from agenttrace.deploy.local.services import check_shape

        given = {
            "executor": executors,
            "verifier": verifiers,
            "recovery": recoverers,
            "coordinator": coordinators,
        }
        sizes = {role: size for role, size in given.items() if size is not None}
        check_shape(sizes, pools, replicas)
        self._local_fleet().up(sizes, pools, self._tools, flower, python, replicas)

    @on_fleet
    def down(self, timeout: Duration = DRAIN_SECONDS) -> None:
        """Stop the local fleet. Tools get `timeout` to finish, and are then interrupted."""
        self._local_fleet().down(seconds_in(timeout))

    @on_fleet
    def doctor(self) -> list[Finding]:
        """Check this machine and the fleet, as far as the first failure."""
        from agenttrace.client.doctor import examine

        return examine(cache(self.fleet), is_remote=self._local is None)

    @on_fleet
    def ps(self) -> LocalFleetView:
        """The local fleet's processes. This starts nothing."""
        from agenttrace.deploy.local.listing import list_processes

        return list_processes(self._local_fleet().home)

    def borrow_environment(self) -> None:
        """Never give local workers this process's environment, but the one that the user's had."""
        if self._local:
            self._local.borrows_environment = True

    def _local_fleet(self) -> "LocalFleet":
        if self._local is None:
            raise Refused("This cannot be done through a remote API. Unset AGENTTRACE_URL.")
        assert not isinstance(self._local, Elsewhere)
        return self._local

    def _get(self, path: str, query: Mapping[str, Any] | None = None) -> bytes:
        return self._transport.request("GET", path, query).content


def _own_fleet() -> "LocalFleet":
    from agenttrace.deploy.local.launcher import LocalFleet

    return LocalFleet(notify=lambda notice: print(notice, file=sys.stderr))
