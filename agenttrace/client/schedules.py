"""Plans that run again and again."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal

from agenttrace.client.durations import Duration, seconds_in
from agenttrace.client.transport import LONG_ANSWER_SECONDS, Transport, path_of
from agenttrace.views.schedules import SchedulePage, ScheduleView

if TYPE_CHECKING:
    from agenttrace.client.plans import PlanSource


class Schedules:
    def __init__(
        self,
        transport: Transport,
        workers: Callable[[], AbstractContextManager[None]],
        planned: Callable[..., dict[str, Any]],
    ) -> None:
        self._transport = transport
        self._workers = workers
        self._planned = planned

    def add(
        self,
        /,
        plan: "PlanSource | Callable[..., Any]",
        *,
        id: str,
        cron: str | None = None,
        zone: str | None = None,
        every: Duration | None = None,
        overlap: Literal["skip", "allow"] = "skip",
        params: Mapping[str, Any] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        args: Mapping[str, Any] | None = None,
        **task_fields: Any,
    ) -> ScheduleView:
        """Takes a plan or a tool as `Client.start` does. The same schedule again counts once."""
        body = self._planned(plan, params, workspace, args, None, task_fields)
        body |= {"id": id, "cron": cron, "zone": zone, "every": seconds_in(every)}
        with self._workers():
            return self._one("POST", body=body | {"overlap": overlap})

    def list(self) -> Iterator[ScheduleView]:
        for page in self._transport.pages(SchedulePage, "/schedules"):
            yield from page.schedules

    def show(self, id: str) -> ScheduleView:
        return self._one("GET", id)

    def pause(self, id: str) -> ScheduleView:
        return self._one("POST", id, "pause")

    def resume(self, id: str) -> ScheduleView:
        """It goes on with its next tick."""
        with self._workers():
            return self._one("POST", id, "resume")

    def remove(self, id: str) -> ScheduleView:
        """Its runs stay."""
        return self._one("POST", id, "remove")

    def _one(self, method: str, *parts: str, body: dict[str, Any] | None = None) -> ScheduleView:
        path = path_of("schedules", *parts)
        reply = self._transport.request(method, path, body=body, timeout=LONG_ANSWER_SECONDS)
        return ScheduleView.model_validate_json(reply.content)
