"""What all of a run's methods need: its requests, its status, and its tasks by name."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agenttrace.client.transport import LONG_ANSWER_SECONDS, Transport, path_of
from agenttrace.errors import NotFound, Refused
from agenttrace.states import MAIN_TASK
from agenttrace.views.runs import (
    RunStatus,
    TaskPage,
    TaskView,
)

if TYPE_CHECKING:
    from agenttrace.client.carrying import Refresher

PAGE = 2000


class Handle:
    def __init__(
        self,
        id: str,
        transport: Transport,
        workers: Callable[[], AbstractContextManager[None]],
        wake: Callable[[], None],
        follower: Transport,
        tools: Sequence[str] = (),
    ) -> None:
        self.id = id
        self._transport = transport
        self._workers = workers
        self._wake = wake
        self._follower = follower
        self._tools = tools
        self._sent_from: Path | None = None
        """For a carried run that was started through this handle."""
        self._refresher: Refresher | None = None

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    def status(self, at: int | None = None) -> RunStatus:
        """With `at`, the run as it was at that event."""
        return RunStatus.model_validate_json(self._get(query={"at": at}))

    def task(self, task: str) -> TaskView:
        return TaskView.model_validate_json(self._get("tasks", task))

    def _named(self, task: str | None) -> str:
        if task is not None:
            return task
        with suppress(NotFound):
            return self.task(MAIN_TASK).id
        first = TaskPage.model_validate_json(self._get("tasks", query={"limit": PAGE})).tasks
        if len(own := [one for one in first if not (one.parent or one.repair)]) > 1:
            raise Refused(f"Run {self.id} has several tasks, and none is called main. Name one.")
        return own[0].id

    def _get(self, *parts: str, query: dict[str, Any] | None = None) -> bytes:
        return self._transport.request("GET", path_of("runs", self.id, *parts), query).content

    def _post(self, *parts: str, body: dict[str, Any] | None = None) -> bytes:
        path = path_of("runs", self.id, *parts)
        return self._transport.request("POST", path, body=body, timeout=LONG_ANSWER_SECONDS).content
