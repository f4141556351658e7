"""A handle on one run."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agenttrace.client.durations import Duration, deadline_in, seconds_in
from agenttrace.client.handle import PAGE
from agenttrace.client.rulings import Rulings
from agenttrace.client.transport import path_of
from agenttrace.errors import Refused, WaitTimeout
from agenttrace.states import ENDED, RunState, TaskState
from agenttrace.text.keys import new_id
from agenttrace.text.phrases import command_line
from agenttrace.views.runs import (
    ArtifactView,
    Drawing,
    Event,
    EventPage,
    Extended,
    RunStatus,
    SignalAddress,
    TaskPage,
    TaskView,
    last_artifacts,
)
from agenttrace.views.steps import BudgetView, StepPage, StepView, StreamPage

if TYPE_CHECKING:
    from agenttrace.client.plans import PlanSource
    from agenttrace.views.claims import Assignment, Brief
    from agenttrace.views.explanations import Impact, Staleness, Why

LONG_POLL_SECONDS = 5.0
OUTAGE_SECONDS = 60.0  # how long following a run rides out an outage
LOG_POLL_SECONDS = 0.2
SOON_SECONDS = 15.0

_WILL_PRINT = (
    TaskState.WAITING,
    TaskState.HELD,
    TaskState.READY,
    TaskState.RECOVERING,
    TaskState.SUSPENDED,
)


class Run(Rulings):
    def wait(self, timeout: Duration | None = None) -> RunStatus:
        """Until the run is no longer `running`. Raises WaitTimeout, and the run goes on."""
        try:
            for status in self.follow(timeout, every=LONG_POLL_SECONDS):  # noqa: B007
                pass
        except KeyboardInterrupt:
            cancel = command_line("cancel", [self.id])
            print(f"The run {self.id} goes on. `{cancel}` stops it.", file=sys.stderr)
            raise
        return status

    def follow(
        self, timeout: Duration | None = None, every: Duration = 0.25
    ) -> Iterator[RunStatus]:
        """The run's status every so often, up to the first that is not `running`."""
        deadline = deadline_in(timeout)
        status = self.status()
        if status.state is RunState.RUNNING:
            with self._workers():
                status = self._next_status(0, deadline)
        yield status
        while status.state is RunState.RUNNING:
            if time.monotonic() >= deadline:
                raise WaitTimeout(f"Run {self.id} is still running, and the time limit is over.")
            yield (status := self._next_status(seconds_in(every), deadline))

    def tasks(self, state: str | None = None, at: int | None = None) -> list[TaskView]:
        query = {"state": state, "at": at, "limit": PAGE}
        pages = self._transport.pages(TaskPage, path_of("runs", self.id, "tasks"), query)
        return [task for page in pages for task in page.tasks]

    def result(self, task: str | None = None) -> Any:
        """The result of a verified task, or None if it gave none.

        Here and below, the task may be left out if it is `main`, or the only one.
        """
        return json.loads(self._get("tasks", self._named(task), "result"))

    def steps(self, task: str | None = None, key: str | None = None) -> list[StepView]:
        """What a task has recorded. Only with `key` do large results come too."""
        path = path_of("runs", self.id, "tasks", self._named(task), "steps")
        pages = self._transport.pages(StepPage, path, {"key": key, "limit": PAGE})
        return [step for page in pages for step in page.steps]

    def stream(self, task: str | None = None, timeout: Duration | None = None) -> Iterator[Any]:
        """What a task emits, until it has ended. It begins with what is still kept."""
        path, after = path_of("runs", self.id, "tasks", self._named(task), "stream"), None
        for seconds in self._patience(timeout):
            query = {"after": after, "timeout": seconds}
            reply = self._follower.request("GET", path, query, patience=OUTAGE_SECONDS)
            yield from (page := StreamPage.model_validate_json(reply.content)).items
            if page.ended:
                return
            after = page.next

    def events(self, after: int = 0, timeout: Duration | None = None) -> Iterator[Event]:
        """As `history`, and then each event as it happens, until the run has ended."""
        for seconds in self._patience(timeout):
            query = {"timeout": seconds, "after": after}
            path = path_of("runs", self.id, "wait")
            reply = self._follower.request("GET", path, query, patience=OUTAGE_SECONDS)
            status = RunStatus.model_validate_json(reply.content)
            for event in self.history(after) if status.seq > after else ():
                after = event.seq
                yield event
            if status.state in ENDED and after == status.seq:
                return

    def signal(self, name: str, value: Any = None, *, id: str | None = None) -> RunStatus:
        """One `wait_for` of that name gets it. The same name and `id` twice count once."""
        from agenttrace.client.claim import as_json_data

        order = {"name": name, "value": as_json_data("signal", value)}
        order["id"] = new_id() if id is None else id
        status = RunStatus.model_validate_json(self._post("signal", body=order))
        if status.state is RunState.RUNNING:
            self._wake()
        return status

    def signal_url(self, name: str) -> str:
        """An address for an outside service. A POST to it sends this run that signal."""
        return SignalAddress.model_validate_json(self._post("signal-url", body={"name": name})).url

    def budget(
        self,
        *,
        cost: float | None = None,
        tokens: int | None = None,
        task: str | None = None,
        lift: bool = False,
    ) -> BudgetView:
        """Show or set the limits of the run, or of a task with its children."""
        limits = {
            n: v for n, v in {"cost": cost, "tokens": tokens}.items() if lift or v is not None
        }
        if not limits:
            return BudgetView.model_validate_json(self._get("budget", query={"task": task}))
        found = BudgetView.model_validate_json(self._post("budget", body=limits | {"task": task}))
        self._wake()
        return found

    def artifacts(self, task: str) -> list[ArtifactView]:
        """The outputs as they were last verified."""
        return last_artifacts(self.task(task))

    def artifact(self, task: str, path: str, *, attempt: int | None = None) -> bytes:
        """An output as it was verified, by default for the last time."""
        return self._get("tasks", task, "artifact", query={"path": path, "attempt": attempt})

    def download(self, task: str, to: str | os.PathLike[str]) -> list[str]:
        """Write all the verified outputs of a carried task into a folder. Returns their paths."""
        from agenttrace.client.carrying import download

        return download(self._transport, self.id, task, Path(to).expanduser())

    def brief(self, max_chars: int | None = None) -> "Brief":
        """What a fresh agent needs in order to resume, in 8,000 characters by default."""
        from agenttrace.views.claims import Brief

        return Brief.model_validate_json(self._get("brief", query={"max_chars": max_chars}))

    def claim(
        self,
        agent: str,
        *,
        task: str | None = None,
        lease: Duration | None = None,
        cwd: str | os.PathLike[str] | None = None,
        take_over: bool = False,
        wait: Duration = 0,
        renewed: bool = False,
    ) -> "Assignment":
        """Take a ready `agent` task, waiting up to `wait`. `Client.claim` acts on it."""
        from agenttrace.views.claims import Assignment

        if cwd and not os.path.isdir(cwd):
            raise Refused(f"{cwd} is not a folder.")
        wait = seconds_in(wait)
        order = {"agent": agent, "task": task, "lease": seconds_in(lease), "take_over": take_over}
        order |= {
            "cwd": os.path.abspath(cwd) if cwd else None,
            "request": new_id(),
            "renewed": renewed,
        }
        if self.status().state is RunState.RUNNING:
            self._wake()  # only a coordinator ends the lease of an agent that has died
        began = time.monotonic()
        while True:
            got = Assignment.model_validate_json(self._post("claim", body=order))
            patience = max(wait, SOON_SECONDS) if got.soon else wait
            if (
                got.claim
                or got.ended
                or got.run_state is not RunState.RUNNING
                or time.monotonic() - began >= patience
            ):
                return got
            order["task"] = got.task or order["task"]  # so that it takes over no second one
            time.sleep(LOG_POLL_SECONDS)

    def why(self, task: str) -> "Why":
        from agenttrace.views.explanations import Why

        return Why.model_validate_json(self._get("tasks", task, "why"))

    def impact(self, task: str) -> "Impact":
        from agenttrace.views.explanations import Impact

        return Impact.model_validate_json(self._get("tasks", task, "impact"))

    def graph(self) -> str:
        """Its tasks with their states, in Mermaid."""
        return Drawing.model_validate_json(self._get("graph")).mermaid

    def history(self, after: int = 0) -> Iterator[Event]:
        path, query = path_of("runs", self.id, "history"), {"after": after, "limit": PAGE}
        for page in self._transport.pages(EventPage, path, query):
            yield from page.events

    def logs(
        self,
        task: str,
        *,
        attempt: int | None = None,
        check: int | None = None,
        follow: bool = False,
    ) -> Iterator[bytes]:
        """The output of an attempt, by default the latest, or of one of its checks.

        With `follow` it waits for the task to start, and goes on through any retries.
        """
        path = path_of("runs", self.id, "tasks", task, "log")
        number, offset = attempt, 0
        while True:
            query = {"attempt": number or None, "check": check, "offset": offset}
            reply = self._transport.request("GET", path, query)
            number, offset = int(reply.headers["X-Attempt"]), offset + len(reply.content)
            is_last = reply.headers["X-Last"] == "true"
            if reply.content:
                yield reply.content
                if not is_last:
                    continue
            if not follow or (is_last and (attempt or check is not None)):
                return
            if is_last:
                is_moving = self.status().state is RunState.RUNNING
                view = self.task(task)
                if len(view.attempts) > number:
                    number, offset = number + 1, 0
                    continue
                if not (is_moving and view.state in _WILL_PRINT):
                    return
            time.sleep(LOG_POLL_SECONDS)

    def pause(self) -> RunStatus:
        return RunStatus.model_validate_json(self._post("pause"))

    def resume(self, *, workspace: str | os.PathLike[str] | None = None) -> RunStatus:
        """Let a paused run go on, and start the workers that it needs. `wait` follows it.

        `workspace` says where its files are from now on.
        """
        moved = None if workspace is None else {"workspace": os.path.abspath(workspace)}
        status = RunStatus.model_validate_json(self._post("resume", body=moved))
        if status.state is RunState.RUNNING:
            with self._workers():
                return self.status()
        return status

    def cancel(self) -> RunStatus:
        """The run is `cancelled` once its tools have stopped. `wait` waits for that."""
        status = RunStatus.model_validate_json(self._post("cancel"))
        if status.cancelling:
            self._wake()
        return status

    def undo(self) -> RunStatus:
        """Stop the run, and undo what took effect, last first. `wait` waits for that."""
        status = RunStatus.model_validate_json(self._post("undo"))
        if status.state is RunState.RUNNING:
            self._wake()
        return status

    def extend(self, tasks: "PlanSource | Sequence[Any]") -> Extended:
        """Add tasks and dependencies, all or nothing. The same extension twice counts once."""
        from agenttrace.client.plans import sending

        with sending(tasks, self._workers) as written:
            done = Extended.model_validate_json(self._post("extend", body={"tasks": written}))
        self._wake()
        return done

    def refresh(
        self,
        *,
        dry_run: bool = False,
        timeout: Duration | None = None,
        progress: Callable[[RunStatus], None] = lambda _: None,
        workspace: str | os.PathLike[str] | None = None,
    ) -> "Staleness":
        """Find what went stale, redo it and wait, until nothing more does.

        A carried run is first sent its inputs, from `workspace` or from where it had them.
        """
        from agenttrace.views.explanations import Staleness

        deadline = deadline_in(timeout)
        refresh = new_id()
        reasons: dict[str, str] = {}
        downstream: list[str] = []
        while True:
            seq = (status := self.status()).seq
            order = {"dry_run": dry_run, "refresh": refresh, "request": new_id()}
            order |= self._files_again(status.workspace, workspace, upload=not dry_run)
            found = Staleness.model_validate_json(self._post("refresh", body=order))
            if dry_run:
                return found
            reasons, downstream = found.reasons | reasons, downstream + found.downstream
            for status in self.follow(None if timeout is None else deadline - time.monotonic()):
                progress(status)
            # What was executed meanwhile may have changed files that other tasks stand on.
            if not any(event.kind == "finished" for event in self.history(seq)):
                others = [task for task in dict.fromkeys(downstream) if task not in reasons]
                return Staleness(
                    **dict(status), stale=list(reasons), reasons=reasons, downstream=others
                )

    def _files_again(
        self, its_own: str, given: str | os.PathLike[str] | None, upload: bool
    ) -> dict[str, Any]:
        from agenttrace.views.files import CARRIED

        if not its_own.startswith(CARRIED):
            if given is not None:
                raise Refused(f"Run {self.id} is not carried. `resume --workspace` moves it.")
            return {}
        from agenttrace.client.carrying import Refresher

        named = self._sent_from if given is None else Path(os.path.abspath(given))
        if not self._refresher or named not in (None, self._refresher.sender.workspace):
            self._refresher = Refresher(self._transport, self.id, its_own, named, [*self._tools])
        return self._refresher.send(upload)

    def _patience(self, timeout: Duration | None) -> Iterator[float]:
        """The seconds for each long poll, with the workers that the run needs."""
        deadline = deadline_in(timeout)
        if self.status().state is RunState.RUNNING:
            self._wake()
        while True:
            yield round(max(0, min(LONG_POLL_SECONDS, deadline - time.monotonic())), 3)
            if time.monotonic() >= deadline:
                raise WaitTimeout(f"Run {self.id} has not ended, and the time limit is over.")

    def _next_status(self, seconds: float, deadline: float) -> RunStatus:
        left = max(0.0, deadline - time.monotonic())
        reply = self._follower.request(
            "GET",
            path_of("runs", self.id, "wait"),
            {"timeout": round(min(seconds, left), 3)},
            patience=min(OUTAGE_SECONDS, left),
        )
        return RunStatus.model_validate_json(reply.content)
