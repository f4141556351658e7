"""What the holder of a task needs to write its journal."""

import math
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from agenttrace.errors import TooLarge
from agenttrace.graph.database.connection import Graph, Repeated, Row
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.store.commit.composing import (
    MERGE_ONE_IN,
    RECORDS_A_PAGE,
    journal_of,
    record_row,
)
from agenttrace.states import Effect
from agenttrace.tools.steps.journal import MAX_STEPS, OPEN, Written
from agenttrace.tools.steps.protocol import Terms

MAX_RECORDS = 5 * MAX_STEPS  # retries and probes add records to a step


class Append(NamedTuple):
    """A record with all that its write needs. Sent again, it has the effect of once."""

    pen: "Pen"
    number: int
    record: Written
    open_steps: list[str] | None
    probed_steps: list[str] | None
    values: dict[str, Any]
    """What else changes in the task, which is rare."""

    @property
    def row(self) -> Row:
        steps = {"open_steps": self.open_steps, "probed_steps": self.probed_steps}
        row = self.pen.holder | record_row(self.record) | {"values": steps | self.values}
        row |= {"number": self.number, "begins": self.record.state == "begun"}
        if usage := self.record.fields.get("usage"):
            row |= {"usage": list(usage), "payers": self.pen.payers}
        return row


class Pen:
    """Numbers one attempt's records, and follows which of its steps are open."""

    def __init__(self, graph: Graph, lease: Lease, claim: Claim) -> None:
        self.graph, self.lease, self.claim = graph, lease, claim
        self.holder = {"node": claim.node, "run": claim.run.node, "lease": lease.id}
        self.holder |= {"journal": journal_of(claim)}
        self.is_limited = bool(claim.run.limited)
        """Whether the run had a budget at the last write."""
        self.open = dict.fromkeys(claim.open_steps, False) | dict.fromkeys(claim.probed_steps, True)
        """Whether each has a probe."""
        self._number = claim.attempts << 32
        self._last_number = self._number + MAX_RECORDS - claim.records
        self._has_effects, self._interruptions = claim.has_effects, claim.interruptions

    @property
    def terms(self) -> Terms:
        claim = self.claim
        permits = claim.retried, claim.again, claim.approved, claim.restored
        pages, may_wait = math.ceil(claim.records / RECORDS_A_PAGE), claim.effect != Effect.EXTERNAL
        return Terms(pages, may_wait, *permits, self.is_limited, claim.probed)

    @property
    def payers(self) -> list[int]:
        return [self.claim.node, *reversed(self.claim.ancestors), self.claim.run.node]

    def prepare(self, record: Written) -> Append:
        """The result is a reference by now."""
        name, state, fields = record[:3]
        if self._number >= self._last_number and name not in self.open:
            raise TooLarge(f"A task's journal may have {MAX_RECORDS:,} records.")
        self._number += 1
        self.lease.known.pop(self.claim.key, None)  # what the claim has read is out of date
        if state != "spent":
            self.open.pop(name, None)
        if state in OPEN:
            self.open[name] = bool(fields.get("probed"))
        values: dict[str, Any] = {}
        if not self._has_effects and (state in OPEN or fields.get("effect") == "external"):
            values["has_effects"] = self._has_effects = True
        # A task that gets on is no poison, however often it is interrupted.
        if self._interruptions and state == "done" and not fields.get("differs"):
            values["interruptions"], self._interruptions = None, 0
        probed = [step for step in self.open if self.open[step]]
        return Append(self, self._number, record, list(self.open) or None, probed or None, values)

    def write_quickly(self, append: Append) -> bool:
        """By a small query, which does for most records. False if this one is not written."""
        _, number, record, open_steps, probed_steps, values = append
        if values or "usage" in record.fields or number % MERGE_ONE_IN == 0:
            return False
        stored = record.event, record.name, to_json(record.fields), record.result
        return self._query.creates((number, *stored, open_steps, probed_steps, self.is_limited))

    @cached_property
    def _query(self) -> Repeated:
        return Repeated(self.graph, "append_record", actor=self.lease.actor, **self.holder)
