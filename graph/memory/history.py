"""Reads what is and what was: runs, tasks, events, results and logs."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from agenttrace.graph.attention import asks_operator, lacks_worker
from agenttrace.graph.blobs import INLINE, Blobs
from agenttrace.graph.database import Row
from agenttrace.graph.errors import Conflict, NotFound, Refused
from agenttrace.graph.memory.tenant import EVENTS_A_NODE, RunRecord, TenantGraph
from agenttrace.graph.records import Member, Route, Standing, present
from agenttrace.graph.replay import Replay, is_excused
from agenttrace.graph.states import CLAIMED_FROM, Role, RunState, TaskState
from agenttrace.graph.views import (
    ArtifactView,
    AttemptView,
    Attention,
    AttentionPage,
    Event,
    EventPage,
    RunPage,
    RunStatus,
    RunSummary,
    TaskPage,
    TaskView,
)

MAX_ATTENTION = 20
EVENTS_A_READ = 2000


class LogPiece(NamedTuple):
    content: bytes
    offset: int
    attempt: int
    is_last: bool
    """The attempt has ended, and nothing follows this piece."""


class Handed(NamedTuple):
    """What a task gets from its prerequisites."""

    results: dict[str, str | None]
    """References."""
    failures: dict[str, str]
    """Why each optional one failed."""


class History:
    def __init__(self, graph: TenantGraph, blobs: Blobs) -> None:
        self.graph = graph
        self.blobs = blobs

    def runs(
        self, state: RunState | None, after: str | None, limit: int, search: str = ""
    ) -> RunPage:
        before = self.graph.read("ledger")[0]["number"] + 1
        before, span = min(before, int(after or before)), limit
        wanted = [state] if state else list(RunState)
        runs: list[RunRecord] = []
        while before > 1 and len(runs) < limit:
            bounds = {"before": before, "from": before - span, "limit": limit - len(runs)}
            rows = self.graph.read("runs", wanted=wanted, search=search.strip(), **bounds)
            runs += [RunRecord.model_validate(row["run"]) for row in rows]
            before, span = before - span, span * 4
        cursor = str(runs[-1].number) if len(runs) == limit else None
        return RunPage(runs=[RunSummary(**_summary(run)) for run in runs], next=cursor)

    def asking_runs(self, after: str | None, limit: int) -> AttentionPage:
        rows = self.graph.read("asking_runs", before=int(after or 2**53), limit=limit)
        runs = [RunRecord.model_validate(row["run"]) for row in rows]
        states = (TaskState.UNCERTAIN, TaskState.HELD)
        return AttentionPage(
            runs=[
                RunStatus(**_summary(r), attention=self.asking_operator(r, states)) for r in runs
            ],
            next=str(runs[-1].number) if len(runs) == limit else None,
        )

    def status(self, run_id: str, members: Callable[[], Sequence[Member]]) -> RunStatus:
        run = self.graph.run(run_id)
        attention = [] if run.cancel else self.asking_operator(run)
        if run.state == RunState.RUNNING and not run.cancel:
            attention = self._lacking_workers(run, members()) + attention
        return RunStatus(**_summary(run), attention=attention[:MAX_ATTENTION])

    def status_at(self, run_id: str, seq: int) -> RunStatus:
        run = self.graph.run(run_id)
        past = self._replay(run, seq)
        assert past.last
        then = {
            "state": past.state,
            "seq": seq,
            "counts": past.counts,
            "excused": sum(map(is_excused, past.tasks.values())),
            "cancelling": past.cancel_requested and past.state is not RunState.CANCELLED,
            "updated": past.last.at,
        }
        attention = [
            Attention(
                task=task.id,
                state=task.state,
                attempt=len(task.attempts),
                reason=task.reason or "waits for approval",
                next=[],
            )
            for task in past.tasks.values()
            if task.state in (TaskState.HELD, TaskState.UNCERTAIN, TaskState.FAILED)
            and not is_excused(task)
        ]
        return RunStatus(**_summary(run) | then, attention=attention[:MAX_ATTENTION])

    def tasks(
        self, run_id: str, state: TaskState | None, after: int, limit: int, at: int | None = None
    ) -> TaskPage:
        run = self.graph.run(run_id)
        wanted = [state] if state else list(TaskState)
        if at is None:
            rows = self._task_rows(run, wanted, after, limit)
            found = {row["task"]["position"]: _task_view(row) for row in rows}
        else:
            past = self._replay(run, at)
            found = {past.positions[t.id]: t for t in past.tasks.values() if t.state in wanted}
        page = sorted(position for position in found if position > after)[:limit]
        return TaskPage(
            tasks=[found[position] for position in page],
            next=page[-1] if len(page) == limit else None,
        )

    def _task_rows(
        self, run: RunRecord, wanted: list[TaskState], after: int, limit: int
    ) -> list[Row]:
        """Tries the very next tasks by name, since a search reads the whole run."""
        if not any(map(run.count_by_state.get, wanted)):
            return []
        bounds = {"from": after + 3 - EVENTS_A_NODE, "until": after + limit + 2}
        keys = [
            run.task_key(task)
            for node in self.graph.read("planned", uid=run.uid, **bounds)
            for position, task in enumerate(node["tasks"].split(), node["position"])
            if after < position <= after + limit
        ]
        rows = self.graph.read("named_tasks", keys=keys, wanted=wanted)
        if len(rows) < limit and (after := after + len(keys)) < run.loaded - 1:
            rest = limit - len(rows)
            rows += self.graph.read("tasks", run=run.key, wanted=wanted, after=after, limit=rest)
        return rows

    def task(self, run_id: str, task_id: str) -> TaskView:
        return _task_view(self._task_row(run_id, task_id))

    def definition(self, run_id: str, task_id: str) -> dict[str, Any]:
        return dict(json.loads(self._task_row(run_id, task_id)["task"]["spec"]))

    def result(self, run_id: str, task_id: str) -> bytes:
        """A verified task's result, as JSON."""
        row = self._task_row(run_id, task_id)
        if (state := row["task"]["state"]) != TaskState.VERIFIED:
            raise Conflict(f"Task {task_id} is {state}, so it has no verified result.")
        return self.blobs.get_json(max(row["attempts"], key=lambda a: a["number"]).get("result"))

    def artifact(self, run_id: str, task_id: str, path: str, attempt: int | None) -> BinaryIO:
        """The copy of an output as it was verified, by default for the last time."""
        files = self._task_row(run_id, task_id)["artifacts"]
        found = [f for f in files if f["path"] == path and attempt in (None, f["attempt"])]
        if not found:
            raise NotFound(f"Task {task_id} has no verified artifact {path!r}.")
        if not (blob := max(found, key=lambda file: file["attempt"])["blob"]):
            raise NotFound(f"{path} was not kept. Only its digest is known.")
        return self.blobs.open(blob)

    def handed_to(self, task_key: str) -> Handed:
        rows = self.graph.read("results", task=task_key)
        return Handed(
            {
                row["task"]: (row["results"] or [None])[0]
                for row in rows
                if row["state"] == TaskState.VERIFIED
            },
            {row["task"]: row["reason"] for row in rows if row["state"] == TaskState.FAILED},
        )

    def log(
        self,
        run_id: str,
        task_id: str,
        number: int | None,
        check: int | None,
        offset: int,
        limit: int,
    ) -> LogPiece:
        """An `offset` below zero counts from the end."""
        row = self._task_row(run_id, task_id)
        attempts = {attempt["number"]: attempt for attempt in row["attempts"]}
        if number is None and not attempts:
            return LogPiece(b"", 0, 0, is_last=True)
        if (number := number or len(attempts)) not in attempts:
            raise NotFound(f"Task {task_id} has no attempt {number}; it has had {len(attempts)}.")
        stored = attempts[number].get("log")
        if check:
            checks = _task_view(row).attempts[number - 1].checks
            if check > len(checks):
                raise NotFound(f"Attempt {number} of task {task_id} has no check {check}.")
            stored = checks[check - 1].log or INLINE
        live = row["task"]["key"], number
        with self.blobs.open(stored) if stored else self.blobs.open_live(*live) as log:
            offset = log.seek(offset if offset >= 0 else max(0, log.seek(0, os.SEEK_END) + offset))
            content = log.read(limit)
        is_last = "outcome" in attempts[number] and len(content) < limit
        return LogPiece(content, offset, number, is_last)

    def events(self, run_id: str, after: int, limit: int) -> EventPage:
        run = self.graph.run(run_id)
        until = min(run.seq, after + limit)
        events = list(self.events_between(run, after, until))
        return EventPage(events=events, next=until if until < run.seq else None)

    def events_between(self, run: RunRecord, after: int, until: int) -> Iterator[Event]:
        for start in range(after, until, EVENTS_A_READ):
            stop = min(start + EVENTS_A_READ, until)
            bounds = {"from": start - EVENTS_A_NODE, "after": start, "until": stop}
            for node in self.graph.read("events", uid=run.uid, **bounds):
                yield from _unpack(node, start, stop)

    def _replay(self, run: RunRecord, seq: int) -> Replay:
        if not 1 <= seq <= run.seq:
            raise Refused(f"Run {run.id} has events 1 to {run.seq}, so there is no event {seq}.")
        return Replay.of(self.events_between(run, 0, seq))

    def _task_row(self, run_id: str, task_id: str) -> Row:
        run = self.graph.run(run_id)
        for row in self.graph.read("task", task=run.task_key(task_id)):
            return row
        raise run.no_such_task(task_id)

    def asking_operator(
        self,
        run: RunRecord,
        states: Sequence[TaskState] = (TaskState.UNCERTAIN, TaskState.HELD, TaskState.FAILED),
    ) -> list[Attention]:
        queues = [f"{run.uid}:{state}" for state in states if run.count_by_state[state]]
        found = self._queued(queues, MAX_ATTENTION)
        return self.attention(run, [task for _, task in found[:MAX_ATTENTION]])

    def attention(self, run: RunRecord, tasks: Sequence[Standing]) -> list[Attention]:
        attention = [asks_operator(run.id, task) for task in tasks]
        for item in attention:
            if item.attempt:
                [row] = self.graph.read("task", task=run.task_key(item.task))
                item.excerpt = _task_view(row).attempts[-1].excerpt or ""
        return attention

    def _lacking_workers(self, run: RunRecord, members: Sequence[Member]) -> list[Attention]:
        unserved = {}
        for lane in self.graph.read("lanes", run=run.key):
            route = Route.model_validate_json(lane["route"])
            for role, state in CLAIMED_FROM.items():
                is_awaited = run.count_by_state[state] and not (
                    route.agent and role is Role.EXECUTOR
                )
                if is_awaited and not any(member.serves(role, route) for member in members):
                    unserved[f"{lane['key']}:{state}"] = role, route
                    if role is Role.VERIFIER:
                        unserved[f"{lane['key']}:rechecking"] = role, route
        return [
            lacks_worker(run.id, task, *unserved[queue], members)
            for queue, task in self._queued(list(unserved), limit=1)
        ]

    def _queued(self, queues: list[str], limit: int) -> list[tuple[str, Standing]]:
        rows = self.graph.read("queued", queues=queues, limit=limit) if queues else []
        return [
            (row["queue"], Standing.model_validate(present(task)))
            for row in rows
            for task in row["tasks"]
        ]


def _unpack(node: Row, after: int, until: int) -> Iterator[Event]:
    lists = {name: value for name, value in node.items() if isinstance(value, list)}
    first = node["seq"]
    for seq in range(max(first, after + 1), min(first + len(lists.get("task", [0])), until + 1)):
        row = node | {name: values[seq - first] for name, values in lists.items()}
        yield Event.model_validate(
            row | {"seq": seq, "detail": json.loads(row["detail"] or "null")}
        )


def _summary(run: RunRecord) -> dict[str, Any]:
    cancelling = run.cancel and run.state != RunState.CANCELLED
    return dict(run) | {"counts": run.count_by_state, "cancelling": cancelling}


def _task_view(row: Row) -> TaskView:
    spec = json.loads(row["task"]["spec"])
    checks = {
        verification["attempt"]: json.loads(verification["checks"] or "[]")
        for verification in sorted(row["verifications"], key=lambda v: v["at"])
    }
    return TaskView(
        **present(row["task"]),
        title=spec.get("title") or spec["id"],
        needs=spec.get("needs", []) + [name for _, name in sorted(row["inserted"])],
        optional=spec.get("optional", False),
        agent=bool(spec.get("agent")),
        repair=bool(row["task"]["depth"]),
        effect=spec["effect"],
        attempts=[
            AttemptView(
                **attempt,
                checks=checks.get(attempt["number"], []),
                artifacts=[
                    ArtifactView(**file, stored=bool(file["blob"]))
                    for file in sorted(row["artifacts"], key=lambda file: file["path"])
                    if file["attempt"] == attempt["number"]
                ],
            )
            for attempt in sorted(row["attempts"], key=lambda attempt: attempt["number"])
        ],
    )
