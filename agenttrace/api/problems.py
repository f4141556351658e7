"""Every error as an RFC 9457 problem document."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException

from agenttrace import release
from agenttrace.errors import AgentTraceError, PlanError, Unavailable
from agenttrace.model import Model

MEDIA_TYPE = "application/problem+json"
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class PlanFault(Model):
    message: str
    where: str
    line: int | None


class Problem(Model):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    faults: list[PlanFault] = Field(default_factory=list)
    fields: dict[str, str] = Field(default_factory=dict)
    """For a malformed request: what is wrong with each part, such as `body.id`."""


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused", "content": {MEDIA_TYPE: {}}},
    "503": {"model": Problem, "description": "Try again", "content": {MEDIA_TYPE: {}}},
}


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **extra: Any
) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    # Escaped to ASCII, because the detail may quote input that is not valid Unicode.
    content = json.dumps({**body, "detail": detail, **extra})
    return Response(
        content, status, {**(headers or {}), release.HEADER: release.VERSION}, media_type=MEDIA_TYPE
    )


def problem_of(error: AgentTraceError) -> Response:
    if isinstance(error, PlanError):
        faults = [fault._asdict() for fault in error.faults]
        return problem(error.http_status, str(error), faults=faults)
    if isinstance(error, Unavailable) and error.may_fail_over:
        return problem(error.http_status, str(error), {"Retry-After": "1"})
    return problem(error.http_status, str(error), HEADERS.get(error.http_status))


def install(app: FastAPI) -> None:
    @app.exception_handler(AgentTraceError)
    async def ours(_: Request, error: AgentTraceError) -> Response:
        return problem_of(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        found = {".".join(map(str, e["loc"])): e["msg"] for e in error.errors()}
        detail = "; ".join(f"{where}: {message}" for where, message in found.items())
        return problem(400, detail, fields=found)

    @app.exception_handler(HTTPException)
    async def framework(request: Request, error: HTTPException) -> Response:
        is_astray = error.status_code == HTTPStatus.NOT_FOUND
        detail = f"There is no route {request.url.path}." if is_astray else error.detail
        return problem(error.status_code, detail, error.headers)

    @app.exception_handler(Exception)
    async def unexpected(*_: object) -> Response:
        return problem(500, "The API failed. Its log has the cause.")
