"""The way in from Python: starts runs, finds them, and runs the local fleet."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from agenttrace.client.durations import Duration, seconds_in
from agenttrace.client.run import Run
from agenttrace.client.tokens import Tokens
from agenttrace.client.transport import LONG_ANSWER_SECONDS, Transport, as_holder, checked, path_of
from agenttrace.deploy.local.launcher import DRAIN_SECONDS, LocalFleet
from agenttrace.errors import Refused
from agenttrace.text.keys import new_run_id
from agenttrace.tools.sources import stop_here_if_loading
from agenttrace.views.fleet import FleetView, LocalFleetView
from agenttrace.views.runs import (
    AuditReport,
    BackupView,
    Identity,
    Pruned,
    Restored,
    RunPage,
    RunSummary,
    TenantView,
)

if TYPE_CHECKING:
    from agenttrace.client.claim import Claim
    from agenttrace.client.doctor import Finding
    from agenttrace.client.plans import PlanSource
    from agenttrace.client.procedures import Procedures
    from agenttrace.plan.document import Document
    from agenttrace.plan.models import Plan
    from agenttrace.plan.tools import ToolSpec
    from agenttrace.views.claims import Assignment
    from agenttrace.views.explanations import Recollection

RUNS_A_PAGE = 200
PRUNE_SECONDS = 24 * 3600
MAX_QUESTION_CHARACTERS = 2000  # a pasted log ends with its error


class Client:
    """Talks to the API at `url` or `AGENTTRACE_URL`, or else to the local fleet.

    `tools` names files or modules for the local fleet's workers to load.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tools: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        stop_here_if_loading()
        self._tools = [os.fspath(source) for source in tools]
        self._local: LocalFleet | None = None
        self._has_token = bool(token or os.environ.get("AGENTTRACE_TOKEN"))
        if url := url or os.environ.get("AGENTTRACE_URL"):
            address = checked(url, token or os.environ.get("AGENTTRACE_TOKEN", ""))
            self._transport = self._follower = Transport(lambda: address)
        else:
            self._local = LocalFleet(notify=lambda notice: print(notice, file=sys.stderr))
            # A token narrows what may be done on the local fleet too.
            own = token or os.environ.get("AGENTTRACE_TOKEN")
            self._transport = Transport(as_holder(own, self._local.locate))
            self._follower = Transport(as_holder(own, self._local.locate_working))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Runs go on without their client, and it holds no connection between requests."""

    def start(
        self,
        /,
        plan: "PlanSource | Callable[..., Any]",
        *,
        id: str | None = None,
        params: Mapping[str, Any] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        args: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        **task_fields: Any,
    ) -> Run:
        """Submit a Plan, a dict or a file. The same id, plan and parameters attach to their run.

        A tool makes a run of one task, `main`, with these `args` and any other fields of a task.
        """
        from agenttrace.client import plans
        from agenttrace.plan.fields import as_text
        from agenttrace.plan.spec import check_run_id, settle_params

        document, folder = plans.read_start(plan, args, params, budget, task_fields)
        if head := plans.head_of(document, self._add_tool_files(document)):
            written = document.data
        else:
            written = (head := self._validate(document)[0]).as_written()
        values = {name: as_text(value) for name, value in (params or {}).items()}
        settle_params(head, values)
        run_id = new_run_id(head.name) if id is None else check_run_id(id)
        place = plans.workspace_of(head, workspace, folder)
        if self._local and not place.is_dir():
            if self._has_token:  # as a server for other people's agents has
                self._get("/workspace", {"path": str(place)})
            plans.make_workspace(place)
        body = {
            "plan": written,
            "id": run_id,
            "params": values,
            "workspace": str(place),
        }
        with self._workers():
            self._transport.request("POST", "/runs", body=body, timeout=LONG_ANSWER_SECONDS)
        return self.run(run_id)

    def validate(self, plan: "PlanSource") -> list[str]:
        """Raise PlanError with every fault, or return advice. Only tools need a fleet."""
        from agenttrace.client import plans
        from agenttrace.plan.scripts import require_startable
        from agenttrace.plan.spec import advice, merged

        document, folder = plans.read_plan(plan)
        valid, catalog = self._validate(document)
        params = {name: value or "" for name, value in valid.params.items()}
        require_startable((merged(valid.defaults, task) for task in valid.tasks), params)
        return advice(valid, catalog) + plans.idle_patterns(valid, folder)

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of plans, for editors."""
        from agenttrace.client.plans import plan_schema

        return plan_schema()

    def plan(
        self,
        goal: str,
        *,
        model: str,
        url: str | None = None,
        tries: int = 3,
        timeout: Duration = 120,
        progress: Callable[[str], None] = lambda _: None,
    ) -> "Plan":
        """Ask a model for a valid plan. `url` defaults to OPENAI_BASE_URL. Nothing is stored."""
        from agenttrace.coordinator.planner import ask_for_plan

        return ask_for_plan(
            goal,
            model=model,
            recall=self.recall,
            tools=self._workers_tools,
            url=url,
            tries=tries,
            timeout=seconds_in(timeout),
            progress=progress,
        )

    def run(self, id: str) -> Run:
        """A handle on an existing run."""
        return Run(id, self._transport, self._workers, self._wake, self._follower)

    def runs(self, state: str | None = None, search: str | None = None) -> Iterator[RunSummary]:
        """The newest first. `search` is looked for in the id, the name and the goal."""
        query = {"state": state, "search": search, "limit": RUNS_A_PAGE}
        for page in self._transport.pages(RunPage, "/runs", query):
            yield from page.runs

    def recall(self, text: str, limit: int = 10) -> "list[Recollection]":
        """Search the failures, procedures, facts and notes of all runs, the best match first."""
        from agenttrace.views.explanations import Recalled

        query = {"text": text[-MAX_QUESTION_CHARACTERS:], "limit": limit}
        return Recalled.model_validate_json(self._get("/recall", query)).results

    @property
    def procedures(self) -> "Procedures":
        from agenttrace.client.procedures import Procedures

        return Procedures(self._transport, self._workers)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._transport)

    def claim(self, id: "str | Assignment") -> "Claim":
        """A handle on a claim that `Run.claim` made, perhaps in another process."""
        from agenttrace.client.claim import Claim

        if not isinstance(id, str):
            if id.claim is None:
                raise Refused("No task was ready, so this assignment holds no claim.")
            id = id.claim
        return Claim(id, self._transport, self._wake)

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

    def backup(self, file: str | os.PathLike[str]) -> BackupView:
        """Write every tenant's graph and blobs to a new file. The fleet goes on working."""
        with self._local_fleet().store(must_exist=True) as store:
            return store.back_up(Path(file))

    def restore(self, file: str | os.PathLike[str]) -> Restored:
        """Into a fleet that has no runs and no workers."""
        from agenttrace.deploy.restore import restore

        with self._local_fleet().store() as store:
            return restore(store, Path(file))

    def salvage(self) -> "Path | None":
        """Start from a damaged log, without what follows the damage. Returns where that is kept."""
        return self._local_fleet().salvage()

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
        if self._local:
            self._local.stand_by(self._tools)
            if token == self._local.home.operator_token():
                token = self.tokens.kept("operator", "dashboard")
        return f"{url.rstrip('/')}/#token={quote(token, safe='')}"

    def up(
        self,
        *,
        executors: int | None = None,
        verifiers: int | None = None,
        recoverers: int | None = None,
        coordinators: int | None = None,
        pools: Sequence[str] = (),
        flower: bool | None = None,
    ) -> None:
        """Start or rescale the local fleet, and keep it until `down`. Sizes count tasks at once."""
        from agenttrace.deploy.local.services import check_shape

        given = {
            "executor": executors,
            "verifier": verifiers,
            "recovery": recoverers,
            "coordinator": coordinators,
        }
        sizes = {role: size for role, size in given.items() if size is not None}
        check_shape(sizes, pools)
        self._local_fleet().up(sizes, pools, self._tools, flower)

    def down(self, timeout: Duration = DRAIN_SECONDS) -> None:
        """Stop the local fleet. Tools get `timeout` to finish, and are then interrupted."""
        self._local_fleet().down(seconds_in(timeout))

    def doctor(self) -> "list[Finding]":
        """Check this machine and the fleet, as far as the first failure."""
        from agenttrace.client.doctor import examine

        return examine(cache(self.fleet), is_remote=self._local is None)

    def ps(self) -> LocalFleetView:
        """The local fleet's processes. This starts nothing."""
        from agenttrace.deploy.local.listing import list_processes

        return list_processes(self._local_fleet().home)

    def _validate(self, document: "Document") -> "tuple[Plan, dict[str, ToolSpec]]":
        from agenttrace.plan.validation import validate_plan

        catalog = self._workers_tools() if self._add_tool_files(document) else {}
        return validate_plan(document, catalog), catalog

    def _workers_tools(self) -> "dict[str, ToolSpec]":
        with self._workers():
            return self.tools()

    def _add_tool_files(self, document: "Document") -> bool:
        """Returns whether the plan names any tool."""
        from agenttrace.client.plans import files_defining
        from agenttrace.plan.outline import tools_named

        named = set(tools_named(document))
        self._tools = list(dict.fromkeys([*self._tools, *files_defining(named)]))
        return bool(named)

    def _workers(self) -> AbstractContextManager[None]:
        return self._local.working(self._tools) if self._local else nullcontext()

    def _wake(self) -> None:
        if self._local:
            self._local.wake()

    def _local_fleet(self) -> LocalFleet:
        if self._local is None:
            raise Refused("This cannot be done through a remote API. Unset AGENTTRACE_URL.")
        return self._local

    def _get(self, path: str, query: Mapping[str, Any] | None = None) -> bytes:
        return self._transport.request("GET", path, query).content
