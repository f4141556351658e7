"""The way in from Python: starts runs, finds them, and runs the local fleet."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Self

from agenttrace.client.durations import Duration, seconds_in
from agenttrace.client.elsewhere import has_fleet
from agenttrace.client.operations import Operations
from agenttrace.client.run import Run
from agenttrace.client.transport import LONG_ANSWER_SECONDS, path_of
from agenttrace.errors import PlanError, Refused
from agenttrace.text.keys import new_run_id
from agenttrace.views.runs import (
    RunPage,
    RunSummary,
    Validation,
)

if TYPE_CHECKING:
    from agenttrace.client.claim import Claim
    from agenttrace.client.plans import PlanSource
    from agenttrace.client.procedures import Procedures
    from agenttrace.client.schedules import Schedules
    from agenttrace.client.toolkits import PackedTools
    from agenttrace.plan.document import Document
    from agenttrace.plan.models import Plan
    from agenttrace.plan.tools import ToolSpec
    from agenttrace.views.claims import Assignment
    from agenttrace.views.explanations import Preview, Recollection, SimilarFailure

RUNS_A_PAGE = 200
MAX_QUESTION_CHARACTERS = 2000  # a pasted log ends with its error
MAX_OUTPUT_CHARACTERS = 64 << 10


class Client(Operations):
    """Talks to the API at `url` or `AGENTTRACE_URL`, or else to the local fleet.

    `tools` names files or modules for the local fleet's workers to load. A plan with
    `files: carried` brings the files along, to any fleet.
    """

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
        from_run: str | None = None,
        **task_fields: Any,
    ) -> Run:
        """Submit a Plan, a dict or a file. The same id, plan and parameters attach to their run.

        A tool makes a run of one task, `main`, with these `args` and any other fields of a task,
        or the plan's `files`. With `from_run`, it takes that run over, and keeps what still holds.
        """
        from agenttrace.plan.fields import check_run_id

        if id is not None:
            check_run_id(id)
        body = self._planned(plan, params, workspace, args, budget, task_fields, from_run)
        body["id"] = id or new_run_id(body["plan"].get("name", "plan"))
        body |= {"from_run": from_run} if from_run else {}
        with self._workers():
            self._transport.request("POST", "/runs", body=body, timeout=LONG_ANSWER_SECONDS)
        run = self.run(body["id"])
        run._sent_from = Path(body["workspace"]) if "files" in body else None
        return run

    def preview(
        self,
        /,
        plan: "PlanSource | Callable[..., Any]",
        *,
        from_run: str,
        params: Mapping[str, Any] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        args: Mapping[str, Any] | None = None,
        **task_fields: Any,
    ) -> "Preview":
        """What `start` would keep, check, execute and hold. It changes nothing."""
        from agenttrace.views.explanations import Preview

        body = self._planned(
            plan, params, workspace, args, None, task_fields, from_run, upload=False
        )
        path = path_of("runs", from_run, "preview")
        with self._workers():
            reply = self._transport.request("POST", path, body=body, timeout=LONG_ANSWER_SECONDS)
        return Preview.model_validate_json(reply.content)

    def graph(self, plan: "PlanSource") -> str:
        """Its tasks in Mermaid. Its tools are not checked."""
        from agenttrace.client import plans

        document = plans.read_plan(plan)[0]
        if not has_fleet():
            return self._validated_by_api(document, with_tools=False).mermaid
        from agenttrace.plan.drawing import Box, mermaid
        from agenttrace.plan.validation import validate_plan

        return mermaid(map(Box, validate_plan(document, None).tasks))

    def validate(self, plan: "PlanSource") -> list[str]:
        """Raise PlanError with every fault, or return advice. Only tools need workers."""
        from agenttrace.client import plans

        document, folder = plans.read_plan(plan)
        tools = self._carried_tools(document)
        if not has_fleet():
            return self._validated_by_api(document, carried=tools).advice
        from agenttrace.plan.spec import advice_on_startable

        valid, catalog = self._validate(document, tools)
        return advice_on_startable(valid, catalog) + plans.idle_patterns(valid, folder)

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
        if not has_fleet():
            raise Refused("The planner is part of agenttrace-fleet. Use `agenttrace plan`.")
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
        return Run(id, self._transport, self._workers, self._wake, self._follower, self._tools)

    def runs(self, state: str | None = None, search: str | None = None) -> Iterator[RunSummary]:
        """The newest first. `search` is looked for in the id, the name and the goal."""
        query = {"state": state, "search": search, "limit": RUNS_A_PAGE}
        for page in self._transport.pages(RunPage, "/runs", query):
            yield from page.runs

    def recall(self, text: str, limit: int = 10) -> "list[Recollection]":
        """Search the failures, procedures, facts and notes of all runs, the best match first."""
        from agenttrace.views.explanations import Recalled

        query = {"text": text[-MAX_QUESTION_CHARACTERS:], "limit": limit}
        found = Recalled.model_validate_json(self._get("/recall", query))
        if found.warning:
            print(found.warning, file=sys.stderr)
        return found.results

    def similar(self, output: str, limit: int = 10) -> "list[SimilarFailure]":
        """The failures of all runs that are like what a command has printed, the best first."""
        return self._recognised("/similar", output=output[-MAX_OUTPUT_CHARACTERS:], limit=limit)

    def same(self, one: str, other: str, same: bool = True) -> "list[SimilarFailure]":
        """Say whether two failures are one fault. Each is `RUN/TASK`, or `RUN/TASK#ATTEMPT`."""
        return self._recognised("/judgements", one=_named(one), other=_named(other), same=same)

    def _recognised(self, path: str, **body: Any) -> "list[SimilarFailure]":
        from agenttrace.views.explanations import Recognised

        reply = self._transport.request("POST", path, body=body)
        return Recognised.model_validate_json(reply.content).similar

    @property
    def procedures(self) -> "Procedures":
        from agenttrace.client.procedures import Procedures

        return Procedures(self._transport, self._workers)

    @property
    def schedules(self) -> "Schedules":
        from agenttrace.client.schedules import Schedules

        return Schedules(self._transport, self._workers, self._planned)

    def claim(self, id: "str | Assignment") -> "Claim":
        """A handle on a claim that `Run.claim` made, perhaps in another process."""
        from agenttrace.client.claim import Claim

        if not isinstance(id, str):
            if id.claim is None:
                raise Refused("No task was ready, so this assignment holds no claim.")
            id = id.claim
        return Claim(id, self._transport, self._wake)

    def _planned(
        self,
        plan: "PlanSource | Callable[..., Any]",
        params: Mapping[str, Any] | None,
        workspace: str | os.PathLike[str] | None,
        args: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        task_fields: Mapping[str, Any],
        from_run: str | None = None,
        upload: bool = True,
    ) -> dict[str, Any]:
        """The plan, its parameters, its workspace and any carried files, as the API takes them."""
        from agenttrace.client import plans
        from agenttrace.plan.params import settle_params
        from agenttrace.plan.tools import as_data

        document, folder = plans.read_start(plan, args, params, budget, task_fields)
        tools = self._carried_tools(document)
        if head := plans.head_of(document, self._add_tool_files(document)):
            written = document.data
        elif not has_fleet():
            # A file's text lacks these two, which `read_start` may have given it.
            written = self._validated_by_api(document, carried=tools).plan
            given = {n: document.data[n] for n in ("name", "budget") if n in document.data}
            written = given | written | ({"budget": given["budget"]} if budget is not None else {})
            head = plans.head_in(written)
        else:
            written = (head := self._validate(document, tools)[0]).as_written()
        body = {"plan": written, "params": as_data(dict(params or {}))}
        if not from_run:  # else the earlier run may have what is missing
            settle_params(head.params, body["params"])
        place = plans.workspace_of(head, workspace, folder)
        inherits = from_run and workspace is None and not head.workspace
        if plans.is_carried(document):
            return self._with_files(body, place, tools, from_run, bool(inherits), upload)
        if inherits:
            return body
        if self._local and not place.is_dir():
            if self._has_token:  # as a server for other people's agents has
                self._get("/workspace", {"path": str(place)})
            plans.make_workspace(place)
        return body | {"workspace": str(place)}

    def _carried_tools(self, document: "Document") -> "PackedTools | None":
        from agenttrace.client.plans import is_carried

        if not (is_carried(document) and self._add_tool_files(document)):
            return None
        from agenttrace.client.toolkits import pack_tools

        return pack_tools(self._tools)

    def _with_files(
        self,
        body: dict[str, Any],
        place: Path,
        tools: "PackedTools | None",
        from_run: str | None,
        inherits: bool,
        upload: bool,
    ) -> dict[str, Any]:
        from agenttrace.client import carrying
        from agenttrace.views.files import WantedFiles

        if from_run and inherits:
            its_own = self.run(from_run).status().workspace
            place = (
                carrying.near_folder(its_own, carrying.wanted_by(self._transport, from_run))
                or place
            )
        asked = body | {
            "from_run": from_run,
            "tools": tools and tools.toolkit.model_dump(mode="json"),
        }
        with self._workers():
            reply = self._transport.request(
                "POST", "/files/wanted", body=asked, timeout=LONG_ANSWER_SECONDS
            )
        wanted = WantedFiles.model_validate_json(reply.content)
        sent = carrying.Sender(self._transport, place).send(wanted, tools, self._tools, upload)
        return body | sent | {"workspace": str(place)}

    def _validate(
        self, document: "Document", carried: "PackedTools | None" = None
    ) -> "tuple[Plan, dict[str, ToolSpec]]":
        from agenttrace.plan.validation import validate_plan

        catalog = self._workers_tools() if self._add_tool_files(document) else {}
        catalog |= carried.toolkit.specs if carried else {}
        return validate_plan(document, catalog), catalog

    def _validated_by_api(
        self, document: "Document", with_tools: bool = True, carried: "PackedTools | None" = None
    ) -> Validation:
        """The client alone lacks the libraries for that. A file is sent as text, for its lines."""
        body = {"plan": document.text or document.data, "with_tools": with_tools}
        body |= {"tools": carried.toolkit.model_dump(mode="json")} if carried else {}
        needs_workers = with_tools and self._add_tool_files(document)
        try:
            with self._workers() if needs_workers else nullcontext():
                reply = self._transport.request(
                    "POST", "/validation", body=body, timeout=LONG_ANSWER_SECONDS
                )
        except PlanError as error:
            raise PlanError(error.faults, document.name) from None
        return Validation.model_validate_json(reply.content)

    def _workers_tools(self) -> "dict[str, ToolSpec]":
        with self._workers():
            return self.tools()

    def _add_tool_files(self, document: "Document") -> bool:
        """Returns whether the plan names any tool."""
        from agenttrace.client.plans import files_defining
        from agenttrace.plan.outline import tools_named

        named = set(tools_named(document))
        if (files := files_defining(named)) and self._local:
            self._local.python = sys.executable
        self._tools[:] = dict.fromkeys([*self._tools, *files])
        return bool(named)

    def _workers(self) -> AbstractContextManager[None]:
        return self._local.working(self._tools) if self._local else nullcontext()

    def _wake(self) -> None:
        if self._local:
            self._local.wake()


def _named(failure: str) -> dict[str, Any]:
    if not (found := re.fullmatch(r"([^/#@]+)/([^/#@]+)(?:#([0-9]{1,9}))?", failure.strip())):
        raise Refused(f"{failure!r} names no failure. Write RUN/TASK, or RUN/TASK#ATTEMPT.")
    return {"run": found[1], "task": found[2], "attempt": found[3] and int(found[3])}
