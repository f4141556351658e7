"""Routes that hand out and revoke tokens."""

from fastapi import APIRouter
from pydantic import Field

from agenttrace.api.access import Caller, Operator
from agenttrace.api.requests import Body, Limit
from agenttrace.errors import Forbidden
from agenttrace.plan.fields import Text
from agenttrace.states import Access
from agenttrace.views.runs import NewToken, TokenPage, TokenView

router = APIRouter(prefix="/tokens", tags=["tokens"])

# In lower case, because it names a folder, and some file systems ignore case.
TENANT_NAME = r"^[a-z0-9][a-z0-9_-]{0,63}$"


class Grant(Body):
    role: Access
    tenant: str | None = Field(default=None, pattern=TENANT_NAME)
    """By default the caller's. A tenant exists from its first token on."""
    shell: bool = False
    name: Text = Field(default="", max_length=100)
    """Stands for its holder in the history."""


@router.post("", status_code=201)
def create_token(caller: Operator, grant: Grant) -> NewToken:
    tenant = grant.tenant or caller.tenant
    if _reach(caller) not in (None, tenant):
        raise Forbidden("Only the fleet's own token can make tokens for another tenant.")
    return caller.backend.store.tokens.create(tenant, grant.role, grant.shell, grant.name)


@router.get("")
def list_tokens(caller: Operator, after: str = "", limit: Limit = 200) -> TokenPage:
    return caller.backend.store.tokens.page(_reach(caller), after, limit)


@router.post("/{token}/revoke")
def revoke_token(caller: Operator, token: str) -> TokenView:
    """By its id."""
    return caller.backend.store.tokens.revoke(_reach(caller), token)


def _reach(caller: Caller) -> str | None:
    return caller.tenant if caller.token else None
