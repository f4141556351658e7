"""The library of procedures."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeAlias

from agenttrace.client.transport import Transport, path_of
from agenttrace.views.explanations import ProcedurePage, ProcedureView

if TYPE_CHECKING:
    from agenttrace.plan.models import Procedure

Written: TypeAlias = "Procedure | Mapping[str, Any]"


class Procedures:
    def __init__(
        self, transport: Transport, workers: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._transport = transport
        self._workers = workers

    def add(
        self, source: "Written | Sequence[Written] | str | os.PathLike[str]"
    ) -> Sequence[ProcedureView]:
        """From a file or from data. A new or changed procedure is `proposed`."""
        from agenttrace.client.plans import sending

        with sending(source, self._workers) as written:
            reply = self._transport.request("POST", "/procedures", body={"procedures": written})
        return ProcedurePage.model_validate_json(reply.content).procedures

    def list(self) -> Iterator[ProcedureView]:
        for page in self._transport.pages(ProcedurePage, "/procedures"):
            yield from page.procedures

    def show(self, id: str) -> ProcedureView:
        return self._one("GET", id)

    def approve(
        self, id: str, *, version: str | None = None, widen: bool = False, plan_only: bool = False
    ) -> ProcedureView:
        """For all runs. With `version`, it is refused if the procedure has changed since.

        `widen` makes one that is for a signature cover the same fault under any other.
        `plan_only` lets only the plans that hold a revoked one use it again.
        """
        flags = {"widen": widen, "plan_only": plan_only}
        body = {"version": version} | {name: True for name, is_set in flags.items() if is_set}
        return self._one("POST", id, "approve", body=body)

    def revoke(self, id: str) -> ProcedureView:
        return self._one("POST", id, "revoke")

    def _one(self, method: str, *parts: str, body: dict[str, Any] | None = None) -> ProcedureView:
        reply = self._transport.request(method, path_of("procedures", *parts), body=body)
        return ProcedureView.model_validate_json(reply.content)
