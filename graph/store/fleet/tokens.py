"""The tokens of all tenants. Only their hashes are stored."""

import hashlib
import secrets

from agenttrace.errors import NotFound, Refused
from agenttrace.graph.database.connection import Graph, Row
from agenttrace.states import Access
from agenttrace.views.runs import NewToken, TokenPage, TokenView

PREFIX = "at_"


def _hash(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def create(self, tenant: str, role: Access, shell: bool, name: str) -> NewToken:
        if shell and role is Access.VIEWER:
            raise Refused("A viewer runs nothing, so it cannot have the `shell` grant.")
        token = PREFIX + secrets.token_urlsafe(32)
        grant = {"tenant": tenant, "role": role, "shell": shell or role is Access.OPERATOR}
        self.graph.write("add_token", key=_hash(token), id=secrets.token_hex(6), name=name, **grant)
        [row] = self.graph.read("token", key=_hash(token))
        return NewToken(**row["token"], token=token)

    def find(self, token: str) -> TokenView | None:
        rows = self.graph.read("token", key=_hash(token)) if token.startswith(PREFIX) else []
        return next((found for found in _views(rows) if not found.revoked), None)

    def is_good(self, id: str) -> bool:
        return bool(self.graph.read("token_by_id", id=id))

    def page(self, tenant: str | None, after: str, limit: int) -> TokenPage:
        found = _views(self.graph.read("tokens", tenant=tenant, after=after, limit=limit))
        return TokenPage(tokens=found, next=found[-1].id if len(found) == limit else None)

    def revoke(self, tenant: str | None, id: str) -> TokenView:
        for revoked in _views(self.graph.write("revoke_token", tenant=tenant, id=id)):
            return revoked
        raise NotFound(f"There is no token {id!r}. `agenttrace token list` lists them.")


def _views(rows: list[Row]) -> list[TokenView]:
    return [TokenView.model_validate(row["token"]) for row in rows]
