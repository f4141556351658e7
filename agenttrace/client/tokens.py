"""Hands out and revokes tokens."""

from collections.abc import Iterator

from agenttrace.client.transport import Transport, path_of
from agenttrace.graph.views import NewToken, TokenPage, TokenView


class Tokens:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self, role: str, *, tenant: str | None = None, shell: bool = False, name: str = ""
    ) -> NewToken:
        body = {"role": role, "tenant": tenant, "shell": shell, "name": name}
        reply = self._transport.request("POST", "/tokens", body=body)
        return NewToken.model_validate_json(reply.content)

    def list(self) -> Iterator[TokenView]:
        after: str | None = ""
        while after is not None:
            reply = self._transport.request("GET", "/tokens", {"after": after})
            page = TokenPage.model_validate_json(reply.content)
            yield from page.tokens
            after = page.next

    def revoke(self, id: str) -> TokenView:
        reply = self._transport.request("POST", path_of("tokens", id, "revoke"))
        return TokenView.model_validate_json(reply.content)
