"""Reads journals, and adds the records that their pens have prepared."""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

from agenttrace.errors import NotFound
from agenttrace.graph.blobs.content import INLINE
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.commit.composing import (
    MERGE_ONE_IN,
    RECORDS_A_PAGE,
    journal_of,
)
from agenttrace.graph.store.steps.pen import Append
from agenttrace.graph.store.steps.views import step_view
from agenttrace.graph.store.tenant import Subject
from agenttrace.tools.steps.journal import OPEN, Journal, StepRecord, Written, named
from agenttrace.views.steps import StepPage, StepView

MAX_INLINE_BYTES = 4096
MAX_PAGE_BYTES = 8 << 20  # of results
JOURNALS_KEPT = 4


def inline(result: bytes) -> str | None:
    is_short = len(result) <= MAX_INLINE_BYTES and result.isascii()
    return INLINE + result.decode() if is_short else None


class Journals(Subject):
    _kept: OrderedDict[str, Journal] = OrderedDict()  # noqa: RUF012  for all tenants together
    _turn = threading.Lock()

    def store(self, result: bytes) -> str:
        return inline(result) or self.blobs.put(result)

    def append(self, appends: Sequence[Append]) -> list[bool | None]:
        """At most one for each task. For each: whether its run has a budget, or None if refused."""
        if len(appends) == 1 and appends[0].pen.write_quickly(appends[0]):
            return [appends[0].pen.is_limited]
        writes, actor = [append.row for append in appends], appends[0].pen.lease.actor
        merges = len(writes) > 8 or appends[0].number % MERGE_ONE_IN == 0
        [reply] = self.graph.write("append_records", actor=actor, merges=merges, writes=writes)
        taken = dict(reply["taken"])
        answers: list[bool | None] = []
        for (pen, *_), row in zip(appends, writes, strict=True):
            if row["node"] in taken:
                pen.is_limited = bool(taken[row["node"]])
                answers.append(pen.is_limited)
            else:
                answers.append(bool(self.graph.read("has_written", **row)) or None)
        return answers

    def page(self, task: TaskRecord, number: int) -> list[Written]:
        [row] = self.graph.read("journal_page", key=f"{journal_of(task)}{number}")
        return [
            Written(name, kind.removeprefix("step_"), json.loads(fields), *rest)
            for name, kind, fields, *rest in row["records"]
        ]

    def records(self, task: TaskRecord, after: int = 0) -> Iterator[Written]:
        for start in range(after - after % RECORDS_A_PAGE, task.records, RECORDS_A_PAGE):
            yield from self.page(task, start // RECORDS_A_PAGE)[max(0, after - start) :]

    def whole(self, task: TaskRecord, generation: int) -> Iterator[Written]:
        """Also of an earlier generation, whose length the task no longer has."""
        for number in count():
            yield from (page := self.page(task.but(generation=generation), number))
            if len(page) < RECORDS_A_PAGE:
                return

    def folded(self, task: TaskRecord) -> list[StepRecord]:
        """A journal only grows, so the last few are kept, and only what is new is read."""
        with self._turn:
            journal = (
                self._kept.pop(name := f"{journal_of(task)}{task.restored}", None) or Journal()
            )
        for record in self.records(task, journal.length) if task.records > journal.length else ():
            journal.add(record)
        steps = journal.in_order()
        with self._turn:
            self._kept[name] = journal
            if len(self._kept) > JOURNALS_KEPT:
                self._kept.popitem(last=False)
        return steps

    def steps(self, run_id: str, task_id: str, key: str | None, after: int, limit: int) -> StepPage:
        """With a `key`, the steps of that key or name, and their results whatever their size."""
        task = self.graph.task(self.graph.run(run_id), task_id)
        found = self.folded(task)
        if key is not None and not (found := [s for s in found if key in (s.key, s.name)]):
            raise self._no_such_step(task, key)
        views: list[StepView] = []
        room = MAX_PAGE_BYTES
        for step in islice(found, after, after + limit):
            views.append(view := step_view(step, self.blobs, whole=key is not None))
            if (room := room - (view.result_bytes if view.has_result else 0)) <= 0:
                break
        end = after + len(views)
        return StepPage(steps=views, next=end if end < len(found) else None, total=len(found))

    def latest(self, task: TaskRecord, count: int) -> tuple[list[StepView], int]:
        """The last few steps and any that are open, and how many there are."""
        steps = self.folded(task) if task.records else []
        shown = [step for step in steps[:-count] if step.state in OPEN][:count] + steps[-count:]
        return [step_view(step, None, whole=False) for step in shown], len(steps)

    def step_named(self, task: TaskRecord, key: str) -> str:
        if not (name := named(key, (step.name for step in self.folded(task)))):
            raise self._no_such_step(task, key)
        return name

    def rejections(self, task: TaskRecord) -> list[dict[str, Any]]:
        found = []
        for row in self.graph.read("rejections", task=task.key):
            checks = [check for seen in row["checks"] for check in json.loads(seen or "[]")]
            name = checks[-1]["check"] if checks else ""
            printed = row["excerpt"] or ""
            if name.startswith("tool "):  # its message has what it raised
                printed = printed.partition("Traceback (most recent call last)")[0]
            text = f"{row['error']}\n{printed}".strip()
            found.append({"attempt": row["attempt"], "check": name, "text": text})
        return found

    def _no_such_step(self, task: TaskRecord, key: str) -> NotFound:
        return NotFound(
            f"Task {task.id} has no step {key!r}. `agenttrace steps {task.run.id} {task.id}` "
            "lists them."
        )
