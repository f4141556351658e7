"""Routes that start, read and steer runs."""

import os
import shutil
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from agenttrace.api.access import Agent, Caller, Operator, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import MAX_PAGE, Body, Limit, Seq, read_document
from agenttrace.api.sent import Sent, cargo_for, carried_from, specs_of
from agenttrace.errors import Conflict, Forbidden, NoRoom, Refused
from agenttrace.graph.files.carried_keeping import Foreseen, carry
from agenttrace.graph.files.keeping import Keeping
from agenttrace.graph.machine.succession import digests_of
from agenttrace.graph.store.history.audit import audit
from agenttrace.graph.store.runs.dependencies import Dependencies
from agenttrace.graph.store.runs.submitting import settle
from agenttrace.plan.drawing import Box, mermaid
from agenttrace.plan.fields import Id, Text
from agenttrace.plan.models import Plan
from agenttrace.plan.outline import tools_named
from agenttrace.plan.params import types_of
from agenttrace.plan.spec import advice_on_startable, stored_task
from agenttrace.plan.tools import Catalog
from agenttrace.plan.validation import validate_plan
from agenttrace.states import Access, RunState
from agenttrace.system.disk import make_folder
from agenttrace.text.keys import new_id, new_run_id
from agenttrace.views.explanations import Needs, Preview
from agenttrace.views.files import Toolkit
from agenttrace.views.runs import (
    AttentionPage,
    AuditReport,
    Drawing,
    EventPage,
    Extended,
    RunPage,
    RunStatus,
    Validation,
)

router = APIRouter(tags=["runs"], route_class=BringingBack)

LOG_BYTES_A_TASK = 1000
RunCursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$")]


class Planned(Sent):
    plan: dict[str, Any] | str
    """The plan as data, or the text of a YAML or JSON file."""
    params: dict[str, Text | list[Any] | dict[str, Any]] = Field(default_factory=dict)
    workspace: Text | None = None
    """An absolute path on the workers' machines. Else the plan's, else a new folder."""


class Submission(Planned):
    id: Id | None = None
    """With an id, sending the same submission again attaches to the run that it started."""
    from_run: Id | None = None
    """A run to take over, for an operator. Its workspace and parameters are the defaults."""


class Written(Body):
    plan: dict[str, Any] | str
    with_tools: bool = True
    """Also check its tools and their arguments, against those that the workers have."""
    tools: Toolkit | None = None
    """Further tools, which a carried plan brings along."""


@router.post("/runs", status_code=201)
def start_run(caller: Agent, submission: Submission) -> RunStatus:
    plan, catalog = read_plan(caller, submission)
    run_id, source = submission.id or new_run_id(plan.name), submission.from_run
    if source and caller.role is not Access.OPERATOR:
        raise Forbidden(
            f"Taking a run over needs the role operator, and the token's is {caller.role}."
        )
    cargo = cargo_for(caller, plan, submission)
    workspace = submission.workspace or plan.workspace or ""
    if workspace and not cargo:
        _require_same_workspace(caller, submission.id, workspace)
    elif not cargo:
        # Not named after the id, which a pruned run may have had.
        earlier = caller.memory.graph.find_run(source or run_id)
        if earlier and earlier.is_carried:
            raise Conflict(f"Run {earlier.id} is carried, and this plan is not. Name a workspace.")
        workspace = earlier.workspace if earlier else str(caller.workspaces / new_id())
    _require_room(caller, len(plan.tasks))
    caller.memory.plans.submit(
        plan,
        run_id=run_id,
        params=submission.params,
        workspace=carried_from(workspace) if cargo else provide(caller, workspace),
        cargo=caller.memory.cargoes.store(cargo) if cargo else None,
        catalog=catalog,
        actor=caller.name,
        trust=caller.trust,
        source=source,
    )
    caller.ring()
    return caller.status(run_id)


@router.post("/validation")
def validate(caller: Viewer, written: Written) -> Validation:
    """Answers 422 with every fault of a plan. It stores nothing."""
    document, own = read_document(written.plan), specs_of(caller, written.tools)
    catalog = caller.backend.store.roster.catalog() | own if written.with_tools else None
    plan = validate_plan(document, catalog)
    advice = advice_on_startable(plan, catalog) if catalog is not None else []
    return Validation(plan=plan.as_written(), advice=advice, mermaid=mermaid(map(Box, plan.tasks)))


@router.post("/runs/{run}/preview")
def preview_run(caller: Operator, run: str, planned: Planned) -> Preview:
    """What a run of this plan would do if it took that run over. It changes nothing."""
    plan, catalog = read_plan(caller, planned)
    source = caller.memory.legacies.source(run)
    settled = settle(plan, planned.params, catalog, caller.trust, source)
    cargo = cargo_for(caller, plan, planned)
    workspace = planned.workspace or plan.workspace or source.workspace
    workspace = carried_from(None) if cargo else caller.check_folder(workspace)
    graph = Dependencies.of(settled.tasks)
    keeping = Keeping(
        caller.memory,
        caller.backend.store.settings,
        run,
        workspace,
        digests_of(settled.params, types_of(plan.params)),
        settled.trust.shell,
        lambda task, other: task in graph.downstream([other]),
    )
    if cargo:
        carry(keeping, cargo, Foreseen(caller.memory, source, settled.tasks, cargo).start_of)
    return keeping.preview(source, settled.tasks)


def read_plan(caller: Caller, planned: Planned) -> tuple[Plan, Catalog]:
    document = read_document(planned.plan)
    catalog = caller.backend.store.roster.catalog() if any(tools_named(document)) else {}
    catalog |= specs_of(caller, planned.tools)
    return validate_plan(document, catalog), catalog


def _require_same_workspace(caller: Caller, run_id: str | None, workspace: str) -> None:
    """Attached, the caller would be told of a success whose files are somewhere else."""
    run = caller.memory.graph.find_run(run_id) if run_id else None
    if (
        not (run and run.is_active) or run.is_carried or run.move
    ):  # where a moved one began is not kept
        return
    if os.path.realpath(caller.check_folder(workspace)) != os.path.realpath(run.workspace):
        raise Conflict(
            f"The run {run.id!r} exists, and works in {run.workspace}, not in {workspace}. To work "
            "there, give another id. To follow that run, use `agenttrace wait`, or "
            f"client.run({run.id!r})."
        )


def _require_room(caller: Caller, tasks: int) -> None:
    """Only where the database is on this disk, as the local fleet's is."""
    data = caller.backend.home.data
    if data.is_dir() and tasks * LOG_BYTES_A_TASK > shutil.disk_usage(data).free // 2:
        raise NoRoom("The database's disk has no room for this plan. Make room, or prune.")


def provide(caller: Caller, workspace: str) -> str:
    if Path(workspace := caller.check_folder(workspace)).parent == caller.workspaces:
        try:
            make_folder(Path(workspace))
        except OSError as error:
            raise Refused(f"The workspace cannot be made: {error}.") from None
    return workspace


@router.get("/workspace", status_code=204)
def check_workspace(caller: Agent, path: Annotated[Text, Query(max_length=4096)]) -> None:
    """Refuses a folder that the caller may not name as a workspace."""
    caller.check_folder(path)


class ExtensionOrder(Body):
    tasks: dict[str, Any] | list[Any] | str
    """A list, or a plan. One with only `id` and `needs` adds prerequisites to a task of the run."""


@router.post("/runs/{run}/extend")
def extend_run(caller: Agent, run: str, order: ExtensionOrder) -> Extended:
    """All or nothing. What the run has already is passed over, so it can be sent twice."""
    record, document = caller.memory.graph.run(run), read_document(order.tasks)
    catalog = caller.memory.cargoes.catalog(record)
    if not (caller.shell or record.is_carried):  # or it could have files read where it may not work
        caller.check_folder(record.workspace)
    done = caller.memory.extensions.extend(run, document, catalog, caller.trust, caller.name)
    caller.ring()
    return done


@router.get("/runs")
def list_runs(
    caller: Viewer,
    state: RunState | None = None,
    search: Annotated[str, Query(max_length=200)] = "",
    after: RunCursor = None,
    limit: Limit = 50,
) -> RunPage:
    """`search` is looked for in the id, the name and the goal, in any case."""
    return caller.memory.history.runs(state, after, limit, search, caller.members)


@router.get("/attention")
def list_attention(
    caller: Viewer, after: RunCursor = None, limit: Annotated[int, Query(ge=1, le=100)] = 20
) -> AttentionPage:
    """The runs with tasks that are `held`, are `uncertain` or ask, each with the first few."""
    return caller.memory.history.asking_runs(after, limit)


@router.get("/needs")
def list_needs(caller: Viewer, limit: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 20) -> Needs:
    """All that needs an operator: rulings, questions, budgets, failures, proposed procedures."""
    return caller.memory.needs.first(limit)


@router.get("/runs/{run}")
def get_status(caller: Viewer, run: str, at: int | None = None) -> RunStatus:
    """With `at`, the run as it was at that event, rebuilt from its events alone."""
    return (
        caller.status(run)
        if at is None
        else caller.read(run, lambda memory: memory.history.status_at(run, at))
    )


@router.post("/runs/{run}/pause")
def pause_run(caller: Operator, run: str) -> RunStatus:
    """No further task starts. Attempts that are under way go on to their verdicts."""
    caller.memory.control.set_paused(run, True, caller.name)
    return caller.status(run)


class Resumption(Body):
    workspace: Text | None = None
    """An absolute path where the run's files are from now on. No task may be under way."""


@router.post("/runs/{run}/resume")
def resume_run(caller: Operator, run: str, order: Resumption | None = None) -> RunStatus:
    if order and order.workspace:
        caller.memory.control.set_workspace(run, provide(caller, order.workspace), caller.name)
    caller.memory.control.set_paused(run, False, caller.name)
    caller.ring()
    return caller.status(run)


@router.post("/runs/{run}/cancel")
def cancel_run(caller: Operator, run: str) -> RunStatus:
    """The run is `cancelled` once its tools have stopped, and `cancelling` until then."""
    caller.memory.control.cancel(run, caller.name)
    caller.memory.agents.end_overdue(caller.name)
    caller.ring()
    return caller.status(run)


@router.post("/runs/{run}/undo")
def undo_run(caller: Operator, run: str) -> RunStatus:
    """Stops the run, and undoes what took effect, last first. It is `undone` once that is over."""
    caller.memory.undoing.request(run, caller.name)
    caller.ring()
    return caller.status(run)


@router.get("/runs/{run}/graph")
def get_graph(caller: Viewer, run: str) -> Drawing:
    """Its tasks with their states, in Mermaid."""
    rows = caller.read(run, lambda memory: list(memory.plans.definitions(memory.graph.run(run))))
    return Drawing(mermaid=mermaid(map(_box, rows)))


def _box(row: dict[str, Any]) -> Box:
    beside = [(need, "") for need in row["inserted"]]
    beside += [(row[n], word) for n, word in (("parent", "calls"), ("undoes", "undo")) if row[n]]
    return Box(stored_task(row["spec"]), row["state"], beside)


@router.get("/runs/{run}/history")
def get_history(caller: Viewer, run: str, after: Seq = 0, limit: Limit = 1000) -> EventPage:
    return caller.read(run, lambda memory: memory.history.events(run, after, limit))


@router.get("/audit")
def get_audit(caller: Viewer, run: str | None = None) -> AuditReport:
    """Checks one run, or all, against the invariants."""
    return audit(caller.memory, run)
