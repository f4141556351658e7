"""Reads journals, and writes the records of the tasks that a worker holds."""

import json
import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from agenttrace.errors import NotFound, TooLarge
from agenttrace.graph.blobs.content import INLINE
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim, TaskRecord
from agenttrace.graph.store.commit.composing import (
    MERGE_ONE_IN,
    RECORDS_A_PAGE,
    journal_of,
    record_row,
)
from agenttrace.graph.store.steps.views import step_view
from agenttrace.graph.store.tenant import Subject
from agenttrace.states import Effect
from agenttrace.tools.steps.journal import MAX_STEPS, OPEN, Journal, StepRecord, Written, named
from agenttrace.tools.steps.protocol import Terms
from agenttrace.views.steps import StepPage, StepView

MAX_RECORDS = 5 * MAX_STEPS  # retries and probes add records to a step
MAX_INLINE_BYTES = 4096
MAX_PAGE_BYTES = 8 << 20  # of results
JOURNALS_KEPT = 4
_WORDS = ("node", "lease", "number", "run", "begins", "kind", "name", "journal", "fields", "result")


def inline(result: bytes) -> str | None:
    is_short = len(result) <= MAX_INLINE_BYTES and result.isascii()
    return INLINE + result.decode() if is_short else None


class Append(NamedTuple):
    """A record with all that its write needs. Sent again, it has the effect of once."""

    lease: Lease
    key: str
    row: Row


class Pen:
    """Numbers one attempt's records, and follows which of its steps are open."""

    def __init__(self, lease: Lease, claim: Claim) -> None:
        self.lease, self.claim = lease, claim
        self.count = 0
        self.open = dict.fromkeys(claim.open_steps, False) | dict.fromkeys(claim.probed_steps, True)
        """Whether each has a probe."""
        self._has_effects, self._interruptions = claim.has_effects, claim.interruptions
        self._same = {"node": claim.node, "run": claim.run.node, "lease": lease.id}
        self._same |= {"journal": journal_of(claim)}

    @property
    def terms(self) -> Terms:
        claim = self.claim
        permits = claim.retried, claim.again, claim.approved, claim.restored
        pages, may_wait = math.ceil(claim.records / RECORDS_A_PAGE), claim.effect != Effect.EXTERNAL
        return Terms(pages, may_wait, *permits, bool(claim.run.limited))

    @property
    def payers(self) -> list[int]:
        return [self.claim.node, *reversed(self.claim.ancestors), self.claim.run.node]

    def prepare(self, record: Written) -> Append:
        """The result is a reference by now."""
        is_open, fields = record.state in OPEN, record.fields
        if self.claim.records + self.count >= MAX_RECORDS and record.name not in self.open:
            raise TooLarge(f"A task's journal may have {MAX_RECORDS:,} records.")
        self.count += 1
        values: dict[str, Any] = {}
        if is_open or (record.name in self.open and record.state != "spent"):
            self.open.pop(record.name, None)
            self.open |= {record.name: bool(fields.get("probed"))} if is_open else {}
            values["open_steps"] = list(self.open) or None
            values["probed_steps"] = [name for name in self.open if self.open[name]] or None
        if not self._has_effects and (is_open or fields.get("effect") == Effect.EXTERNAL):
            values["has_effects"] = self._has_effects = True
        # A task that gets on is no poison, however often it is interrupted.
        if self._interruptions and record.state == "done" and not fields.get("differs"):
            values["interruptions"], self._interruptions = None, 0
        row = self._same | record_row(record) | {"values": values}
        row |= {
            "number": (self.claim.attempts << 32) + self.count,
            "begins": record.state == "begun",
        }
        if usage := fields.get("usage"):
            row |= {"usage": list(usage), "payers": self.payers}
        return Append(self.lease, self.claim.key, row)


class Journals(Subject):
    _kept: OrderedDict[str, Journal] = OrderedDict()  # noqa: RUF012  for all tenants together
    _turn = threading.Lock()

    def store(self, result: bytes) -> str:
        return inline(result) or self.blobs.put(result)

    def append(self, appends: Sequence[Append]) -> list[bool | None]:
        """At most one for each task. For each: whether its run has a budget, or None if refused."""
        first, actor = appends[0].row, appends[0].lease.actor
        merges = len(appends) > 8 or first["number"] % MERGE_ONE_IN == 0
        if len(appends) == 1 and not (merges or "usage" in first):
            words = [*map(first.get, _WORDS), actor]
            rows = self.graph.write("append_record", x=words, values=first["values"])
            taken = {first["node"]: rows[0]["limited"]} if rows else {}
        else:
            writes = [append.row for append in appends]
            [row] = self.graph.write("append_records", actor=actor, merges=merges, writes=writes)
            taken = dict(row["taken"])
        answers: list[bool | None] = []
        for lease, key, row in appends:
            lease.known.pop(key, None)
            if row["node"] in taken:
                answers.append(bool(taken[row["node"]]))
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
        return StepPage(steps=views, next=end if end < len(found) else None)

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
