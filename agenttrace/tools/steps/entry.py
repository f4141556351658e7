"""One pass of a tool through its journal: what it has used, and what is under way."""

import math
import os
import threading
import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from agenttrace.errors import Refused, Suspended
from agenttrace.text.keys import key_of
from agenttrace.text.masking import Mask
from agenttrace.text.phrases import printable
from agenttrace.tools.protocol import Call, Request
from agenttrace.tools.steps import arguments
from agenttrace.tools.steps.journal import COST_UNITS, Journal, Kind, StepRecord, Written
from agenttrace.tools.steps.matching import Matching, Place
from agenttrace.tools.steps.parking import Parking
from agenttrace.tools.steps.protocol import Terms
from agenttrace.tools.steps.scopes import SCOPE, Scope, carry_into_threads
from agenttrace.tools.steps.ways import AwaitingWay, Way

MAX_KEY_CHARACTERS = 200
EXCERPT_CHARACTERS = 400
MAX_ERROR_CHARACTERS = 1000
MAX_COST = 10**6
MAX_TOKENS = 10**12
INLINE_JSON = "inline:"
SETTLE_PAUSE_SECONDS = 0.01

KEY_WITH_CALL_ID: ContextVar[str | None] = ContextVar("key_with_call_id", default=None)
"""Set by an adapter. Such a key comes again only in a later turn, in whatever thread or task."""


class Entry:
    def __init__(self, call: Call) -> None:
        carry_into_threads()
        self.call = call
        self.mask = Mask(call.secrets, os.environ)
        self.lock = threading.RLock()
        self.parking = Parking()
        self.terms = Terms()
        self.matching: Matching = None  # type: ignore[assignment]  # until `load`
        self.is_limited = self.is_over = False
        self.effects_under_way = self.threads_acting = 0

    @property
    def scope(self) -> Scope | None:
        scope = SCOPE.get()
        while scope and scope.has_ended and not scope.is_abandoned:  # a thread has outlived it
            scope = scope.outer
        return scope if scope and scope.entry is self else None

    @property
    def may_wait(self) -> bool:
        return self.terms.may_wait and not (self.scope and self.scope.is_external)

    @property
    def may_be_behind(self) -> bool:
        """It came from a backup, and no effect has been found absent since."""
        restored = self.terms.restored
        return restored is not None and self.matching.journal.last_absent <= restored

    async def load(self, way: Way) -> None:
        """On a shared loop it is called before the tool, since the lock must not span a yield."""
        if self.matching is not None:
            return
        self.terms = await way.ask(Request("journal"))
        journal = Journal()
        for page in range(self.terms.pages):
            for record in await way.ask(Request("journal_page", page)):
                journal.add(Written._make(record))
        self.is_limited = self.terms.limited
        self.matching = Matching(journal, self.call.idempotency_key)

    async def place(
        self, way: Way, kind: Kind, key: str, args: Sequence[Any]
    ) -> tuple[Place, dict[str, Any]]:
        """Also the fields that say which step it is."""
        if not (type(key) is str and key.strip() and key.isprintable()) or key[MAX_KEY_CHARACTERS:]:
            raise Refused(
                f"A step's key is a text of 1 to {MAX_KEY_CHARACTERS} printable characters, "
                f"not {repr(key)[:50]}."
            )
        self.require_going()
        branch = None if key == KEY_WITH_CALL_ID.get() else way.owner()
        scope, key, text = (
            self.scope,
            self.mask.text(key),
            printable(arguments.as_text(args, self.mask)),
        )
        fields: dict[str, Any] = {"kind": kind} if kind != "step" else {}
        if text:
            fields["arguments"] = text[:EXCERPT_CHARACTERS]
        if scope:
            key, text = f"{scope.place.identity[1]}/{key}", scope.place.id + text
            fields["within"] = [outer.place.id for outer in scope.chain()]
        fields |= {"key": key, "digest": key_of(text, size=8)}
        with self.lock:
            if self.matching is None:
                await self.load(way)
            place = self.matching.take((kind, key, fields["digest"]), branch)
            for outer in scope.chain() if scope else ():
                outer.inner.append(place)
        return place, fields

    def require_going(self) -> None:
        """What a tool does in a `finally` or another branch must not follow its suspension."""
        if self.parking.halt or (self.is_over and not (self.scope and self.scope.is_external)):
            raise Suspended
        for scope in reversed(inner.chain()) if SCOPE.get() and (inner := self.scope) else ():
            if scope.is_abandoned:
                raise Suspended
            if scope.is_external:  # it is let run to its end
                break

    async def write(self, way: Way, record: Written) -> None:
        self.is_limited = await way.ask(Request("record", record[:4]))
        if self.scope or record.state == "absent":  # no other is asked for again in this entry
            self.keep(record)

    def keep(self, record: Written) -> None:
        result = record.result and INLINE_JSON + record.result
        with self.lock:
            self.matching.journal.add(record._replace(result=result, attempt=self.call.attempt))

    async def result_of(self, way: Way, record: StepRecord) -> str:
        if record.result is None or record.result.startswith(INLINE_JSON):
            return (record.result or "null").removeprefix(INLINE_JSON)
        return str(await way.ask(Request("recorded_result", (record.name, record.result))))

    def was_retried(self, record: StepRecord) -> bool:
        """Since it failed: the task, or a step around it."""
        is_in_retry = any(outer.is_retry for outer in self.scope.chain()) if self.scope else False
        return is_in_retry or record.attempt <= self.terms.retried

    def said(self, text: str) -> str:
        return printable(self.mask.text(text))

    def summary(self, error: BaseException) -> str:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        return self.said(text)[:MAX_ERROR_CHARACTERS]

    def spend(self, cost: float, tokens: Sequence[int], model: str | None) -> Written | None:
        """Returns a record to write, unless a step will carry it."""
        if not (
            0 <= cost <= MAX_COST and all(0 <= n <= MAX_TOKENS and n == int(n) for n in tokens)
        ):
            raise ValueError(
                f"A cost is from 0 to {MAX_COST:,}, and tokens are whole numbers from 0. "
                f"These are {cost!r} and {tokens!r}."
            )
        usage = [math.floor(float(cost) * COST_UNITS + 0.5), *map(int, tokens)]
        named = {"model": self.said(str(model))[:MAX_KEY_CHARACTERS]} if model else {}
        with self.lock:
            if not (scope := self.scope) or scope.has_ended:
                return Written("", "spent", {"usage": usage} | named) if any(usage) else None
            before = scope.spent.get("usage", (0, 0, 0))
            scope.spent |= {"usage": list(map(sum, zip(before, usage, strict=True)))} | named
        return None

    def begin_effect(self, way: Way) -> Sequence[Scope]:
        """Returns the steps around it."""
        around = scope.chain() if (scope := self.scope) else ()
        with self.lock:
            self.require_going()
            self.count_effects(way, around, 1)
        return around

    def count_effects(self, way: Way, around: Sequence[Scope], more: int) -> None:
        with self.lock:
            self.effects_under_way += more
            self.threads_acting += more * (not isinstance(way, AwaitingWay))
            for scope in around:
                scope.effects_under_way += more

    async def end(self, way: Way) -> None:
        """Lets the effects that are under way be recorded. Otherwise each would be in doubt."""
        self.is_over = self.parking.is_closed = True
        while self.effects_under_way:
            await way.sleep(SETTLE_PAUSE_SECONDS)

    def end_threads(self) -> None:
        """As `end`, after a tool's loops have stopped."""
        self.is_over = self.parking.is_closed = True
        while self.threads_acting:
            time.sleep(SETTLE_PAUSE_SECONDS)
