"""Requests to the API. Each may be sent twice, so one that fails on the way is sent again.

This uses the standard library: importing httpx takes longer than the whole of `status` may.
"""

import http.client
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import pairwise
from typing import IO, Any, NamedTuple, Protocol, TypeAlias, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from agenttrace import release
from agenttrace.errors import (
    AgentTraceError,
    ClaimLost,
    Conflict,
    Denied,
    Fault,
    Forbidden,
    NotFound,
    OutcomeUnknown,
    PlanError,
    Refused,
    TooFast,
    TooLarge,
    Unavailable,
)
from agenttrace.system.refused_sockets import SocketRefused
from agenttrace.system.web import connection_to, web_address

Page = TypeVar("Page", bound="Paged")

PATIENCE_SECONDS = 3.0  # rides out a restart of the API or the database
FAILOVER_PATIENCE = 4  # times as long
CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 60.0
LONG_ANSWER_SECONDS = 600.0  # for the largest plan, a refresh of it, and an audit of everything

_UNKNOWN_TO_IT = re.compile("There is no route|Method Not Allowed|Extra inputs|unknown field")
_ERRORS = {
    error.http_status: error
    for error in (
        Denied,
        Forbidden,
        NotFound,
        Conflict,
        ClaimLost,
        TooLarge,
        OutcomeUnknown,
        TooFast,
    )
}


Locate: TypeAlias = Callable[[], tuple[str, str]]
"""Gives the address of the API, and a token."""


class Reply(NamedTuple):
    content: bytes
    headers: http.client.HTTPMessage


class Paged(Protocol):
    @property
    def next(self) -> object: ...

    @classmethod
    def model_validate_json(cls, content: bytes, /) -> Any: ...


def checked(url: str, token: str) -> tuple[str, str]:
    url, token = url.strip(), token.strip()
    if not web_address(url):
        raise Refused(f"{url!r} is no address of an API. It looks like http://HOST:PORT.")
    if not (token.isascii() and token.isprintable()):
        raise Refused("The token holds characters that no token has.")
    return url, token


def as_holder(token: str | None, locate: Locate) -> Locate:
    return (lambda: checked(locate()[0], token)) if token else locate


def path_of(*parts: str) -> str:
    for kind, name in pairwise(parts):
        if not name or "/" in name:  # no id is like this, and it would lead to another route
            raise NotFound(f"There is no {kind.removesuffix('s')} {name!r}.")
    return "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)


class Transport:
    def __init__(self, locate: Locate) -> None:
        self.locate = locate

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        *,
        archive: IO[bytes] | None = None,
        patience: float = PATIENCE_SECONDS,
        timeout: float = ANSWER_SECONDS,
    ) -> Reply:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        target = f"/api/v1{path}?{urlencode(given, errors='replace')}".removesuffix("?")
        content = archive if body is None else json.dumps(body).encode()
        began = time.monotonic()
        while True:
            url, token = self.locate()
            try:
                return _send(url, token, method, target, content, timeout)
            except Unavailable as error:
                longest = patience * (FAILOVER_PATIENCE if error.may_fail_over else 1)
                if time.monotonic() - began >= longest or isinstance(error, SocketRefused):
                    raise
            time.sleep(0.1)

    def pages(
        self, kind: type[Page], path: str, query: Mapping[str, Any] | None = None
    ) -> Iterator[Page]:
        query = dict(query or {})
        while True:
            yield (page := kind.model_validate_json(self.request("GET", path, query).content))
            if page.next is None:
                return
            query["after"] = page.next


def _send(
    url: str,
    token: str,
    method: str,
    target: str,
    content: bytes | IO[bytes] | None,
    timeout: float,
) -> Reply:
    address = urlsplit(url)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    headers[release.HEADER] = release.VERSION
    if not (content is None or isinstance(content, bytes)):
        size = content.seek(0, os.SEEK_END)
        headers |= {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        content.seek(0)
    try:
        with closing(connection_to(address, min(CONNECT_SECONDS, timeout))) as connection:
            connection.connect()
            connection.sock.settimeout(timeout)
            connection.request(method, address.path.rstrip("/") + target, content, headers)
            response = connection.getresponse()
            reply = Reply(response.read(), response.headers)
    except PermissionError as error:
        raise SocketRefused(error.strerror) from None
    except (OSError, http.client.HTTPException) as error:
        raise Unavailable(f"The API at {url} is unavailable: {error}.") from None
    if response.status >= 300:
        raise _error(url, response.status, reply)
    return reply


def _error(url: str, status: int, reply: Reply) -> AgentTraceError:
    if reply.headers.get_content_type() != "application/problem+json":
        kind = Unavailable if status >= 500 else _ERRORS.get(status, Refused)
        return kind(f"The API at {url} answered with status {status}.")
    problem = json.loads(reply.content)
    detail, fleet = problem["detail"], reply.headers.get(release.HEADER, release.FIRST)
    is_too_old = release.is_older(fleet, release.VERSION) and bool(_UNKNOWN_TO_IT.search(detail))
    if problem.get("faults"):
        faults = [Fault(**fault) for fault in problem["faults"]]
        return PlanError(faults + [Fault(release.too_old_a_fleet(fleet))] * is_too_old)
    if is_too_old:
        return Refused(f"{detail.removesuffix('.')}. {release.too_old_a_fleet(fleet)}")
    if status < 500:
        return _ERRORS.get(status, Refused)(detail)
    outage = Unavailable(detail)
    outage.may_fail_over = "Retry-After" in reply.headers
    return outage
