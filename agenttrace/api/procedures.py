"""Routes for repairs: by hand, and as procedures."""

from typing import Any

from fastapi import APIRouter

from agenttrace.api.access import Operator, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import Body, Limit, Repeatable, read_document
from agenttrace.graph.machine.records import Request
from agenttrace.plan.spec import merged
from agenttrace.plan.validation import validate_library, validate_plan
from agenttrace.states import ProcedureState
from agenttrace.views.explanations import ProcedurePage, ProcedureView
from agenttrace.views.runs import Moved

router = APIRouter(tags=["procedures"], route_class=BringingBack)


class Repair(Repeatable):
    plan: dict[str, Any] | str
    """Its tasks become prerequisites of the failed task."""


class Addition(Body):
    procedures: dict[str, Any] | list[Any] | str
    """One, a list or a plan's `procedures`: as data, or as the text of a YAML or JSON file."""


class Approval(Body):
    version: str | None = None
    """The version that the operator saw. If there is another now, it is refused."""
    widen: bool = False
    """Also for what is the same fault under another signature: see `would_match`."""
    plan_only: bool = False
    """Only for the plans that hold it, as it was before it was revoked. Else for all runs."""
    state: ProcedureState | None = None
    """The state that the operator saw. If it has another now, it is refused."""


@router.post("/runs/{run}/tasks/{task}/repair")
def repair_task(caller: Operator, run: str, task: str, order: Repair) -> Moved:
    """If the task is verified afterwards, the repair becomes a proposed procedure."""
    document = read_document(order.plan)
    if isinstance(document.data, dict):
        document = document.showing(document.data | {"params": caller.memory.graph.run(run).params})
    catalog = caller.memory.cargoes.catalog(caller.memory.graph.run(run))
    plan = validate_plan(document, catalog)
    trust = caller.trust
    for own in plan.tasks:
        trust.require_allowed(merged(plan.defaults, own))
    by = Request(order.request, caller.name)
    moved = caller.memory.repairs.by_hand(run, task, plan, catalog, by)
    caller.ring()
    return moved


@router.get("/procedures")
def list_procedures(caller: Viewer, after: str = "", limit: Limit = 200) -> ProcedurePage:
    return caller.memory.procedures.page(after, limit)


@router.post("/procedures", status_code=201)
def add_procedures(caller: Operator, addition: Addition) -> ProcedurePage:
    """A new or changed procedure is `proposed`."""
    document = read_document(addition.procedures)
    catalog = caller.backend.store.roster.catalog()
    return caller.memory.procedures.add(validate_library(document, catalog), catalog)


@router.get("/procedures/{procedure}")
def get_procedure(caller: Viewer, procedure: str) -> ProcedureView:
    return caller.memory.procedures.show(procedure)


@router.post("/procedures/{procedure}/approve")
def approve_procedure(
    caller: Operator, procedure: str, approval: Approval | None = None
) -> ProcedureView:
    said = approval or Approval()
    return caller.memory.procedures.approve(procedure, actor=caller.name, **dict(said))


@router.post("/procedures/{procedure}/revoke")
def revoke_procedure(caller: Operator, procedure: str) -> ProcedureView:
    return caller.memory.procedures.revoke(procedure, caller.name)
