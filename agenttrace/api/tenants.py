"""Routes that administer a tenant as a whole."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path
from pydantic import Field

from agenttrace.api.access import Caller, Operator
from agenttrace.api.requests import Body
from agenttrace.api.tokens import TENANT_NAME
from agenttrace.errors import Forbidden, Refused
from agenttrace.plan.fields import Duration, Id, Pool, Text
from agenttrace.states import SandboxRule
from agenttrace.views.runs import Archived, Pruned, TenantView

router = APIRouter(tags=["tenants"])


class Rules(Body):
    """What is not given is left as it is. In a list, `*` stands for any that is nobody's."""

    sandbox: SandboxRule | None = None
    folders: list[Annotated[Text, Field(pattern=r"^(/|\*$)")]] | None = None
    """Where its tokens may have workspaces, besides its own folder in the fleet's home."""
    secrets: list[Literal["*"] | Id] | None = None
    pools: list[Literal["*"] | Pool] | None = None


class PruneOrder(Body):
    older_than: Duration
    """How long ago a run must have ended."""
    dry_run: bool = False
    """Only count the runs."""
    all_tenants: bool = False


class ArchiveOrder(Body):
    runs: list[Id] = Field(default_factory=list, max_length=1000)
    """Without any, all that have ended."""
    older_than: Duration | None = None
    """How long ago a run must have ended."""
    dry_run: bool = False
    """Only count the runs."""
    all_tenants: bool = False


@router.post("/tenants/{tenant}")
def set_tenant(
    caller: Operator, tenant: Annotated[str, Path(pattern=TENANT_NAME)], rules: Rules
) -> TenantView:
    _require_fleet_token(caller, "set a tenant's rules")
    graph = caller.backend.store.memory(tenant).graph
    if rules.sandbox:
        graph.set_sandbox_rule(rules.sandbox)
    allowances = caller.backend.store.allowances
    if lists := rules.model_dump(exclude={"sandbox"}, exclude_none=True):
        allowances.change(tenant, lists)
    return TenantView(
        tenant=tenant, sandbox=graph.sandbox_rule(), **dict(allowances.limits(tenant).own)
    )


@router.post("/prune")
def prune(caller: Operator, order: PruneOrder) -> Pruned:
    store, tenants = caller.backend.store, [caller.tenant]
    if order.all_tenants:
        _require_fleet_token(caller, "prune all tenants")
        tenants = store.tenants(needs_all=True)
    done = [store.memory(name).pruning.prune(order.older_than, order.dry_run) for name in tenants]
    return Pruned(runs=sum(one.runs for one in done), blobs=sum(one.blobs for one in done))


@router.post("/archive")
def archive(caller: Operator, order: ArchiveOrder) -> Archived:
    """Moves finished runs to the blob store. They read as before, and come back to be changed."""
    if order.runs:
        if order.all_tenants or order.older_than is not None:
            raise Refused(
                "Name runs, or choose them with --older-than and --all-tenants. Not both."
            )
        return caller.memory.archive.add(order.runs, order.dry_run)
    store, tenants = caller.backend.store, [caller.tenant]
    if order.all_tenants:
        _require_fleet_token(caller, "archive the runs of all tenants")
        tenants = store.tenants(needs_all=True)
    total = Archived(runs=0, tasks=0)
    for name in tenants:
        if not order.dry_run:
            store.memory(name).archive.finish_passages()
        done = store.memory(name).archive.add_old(order.older_than or 0, order.dry_run)
        total.runs, total.tasks = total.runs + done.runs, total.tasks + done.tasks
        whose = f"{name}/" if order.all_tenants else ""
        total.stayed |= {whose + run: reason for run, reason in done.stayed.items()}
    return total


def _require_fleet_token(caller: Caller, action: str) -> None:
    if caller.token:
        raise Forbidden(f"Only the fleet's own token can {action}.")
