"""Reads what is and what was: runs, tasks and events."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from agenttrace.errors import Refused
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.faults import trouble_warning
from agenttrace.graph.store.commit.composing import EVENTS_A_NODE
from agenttrace.graph.store.history.replay import Replay, is_excused
from agenttrace.graph.store.history.rows import run_summary, task_view, unpack_events
from agenttrace.graph.store.history.stuck_tasks import MAX_ATTENTION
from agenttrace.graph.store.schedule.lanes import Member
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import RunState, TaskState
from agenttrace.views.runs import (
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

EVENTS_A_READ = 2000


class History(Subject):
    def runs(
        self,
        state: RunState | None,
        after: str | None,
        limit: int,
        search: str = "",
        members: Callable[[], Sequence[Member]] | None = None,
    ) -> RunPage:
        before = self.graph.read("ledger")[0]["number"] + 1
        before, span = min(before, int(after or before)), limit
        wanted = [state] if state else list(RunState)
        runs: list[RunRecord] = []
        while before > 1 and len(runs) < limit:
            bounds = {"before": before, "from": before - span, "limit": limit - len(runs)}
            rows = self.graph.read("runs", wanted=wanted, search=search.strip(), **bounds)
            runs += self.graph.runs_in(row["run"] for row in rows)
            before, span = before - span, span * 4
        cursor = str(runs[-1].number) if len(runs) == limit else None
        summaries = [RunSummary(**run_summary(run)) for run in runs]
        if alive := members and cache(members):
            for run, summary in zip(runs, summaries, strict=True):
                summary.stalled = self.memory.asking.stall(run, alive)
        return RunPage(runs=summaries, next=cursor)

    def asking_runs(self, after: str | None, limit: int) -> AttentionPage:
        rows = self.graph.read("asking_runs", before=int(after or 2**53), limit=limit)
        runs = self.graph.runs_in(row["run"] for row in rows)
        states = (TaskState.UNCERTAIN, TaskState.HELD, TaskState.SUSPENDED)
        return AttentionPage(
            runs=[
                RunStatus(**run_summary(r), attention=self.memory.asking.for_operator(r, states))
                for r in runs
            ],
            next=str(runs[-1].number) if len(runs) == limit else None,
        )

    def status(self, run_id: str, members: Callable[[], Sequence[Member]]) -> RunStatus:
        return self.status_of(self.graph.run(run_id), members)

    def status_of(self, run: RunRecord, members: Callable[[], Sequence[Member]]) -> RunStatus:
        members = cache(members)
        attention = [] if run.cancel or run.successor else self.memory.asking.for_operator(run)
        if run.state == RunState.RUNNING and not run.cancel:
            attention = self.memory.asking.for_workers(run, alive := members()) + attention
            troubles = {member.troubles.get(self.graph.tenant) for member in alive}
            run.warnings += map(trouble_warning, filter(None, troubles))
        left = self.memory.undoing.left(run)
        summary = run_summary(run) | {"stalled": self.memory.asking.stall(run, members)}
        return RunStatus(**summary, attention=attention[:MAX_ATTENTION], left_to_undo=left)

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
            "worked_seconds": None,
            "undoing": past.undo == "undo_requested" and not past.cancel_requested,
            "undone": past.undo == "undone",
            "taken_over_by": past.successor,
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
        return RunStatus(**run_summary(run) | then, attention=attention[:MAX_ATTENTION])

    def tasks(
        self, run_id: str, state: TaskState | None, after: int, limit: int, at: int | None = None
    ) -> TaskPage:
        run = self.graph.run(run_id)
        wanted = [state] if state else list(TaskState)
        if at is None:
            rows = self._task_rows(run, wanted, after, limit)
            found = {row["task"]["position"]: task_view(row) for row in rows}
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
        return task_view(self.graph.task_row(run_id, task_id))

    def definition(self, run_id: str, task_id: str) -> dict[str, Any]:
        return dict(json.loads(self.graph.task_row(run_id, task_id)["task"]["spec"]))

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
                yield from unpack_events(node, start, stop)

    def _replay(self, run: RunRecord, seq: int) -> Replay:
        if not 1 <= seq <= run.seq:
            raise Refused(f"Run {run.id} has events 1 to {run.seq}, so there is no event {seq}.")
        return Replay.of(self.events_between(run, 0, seq))
