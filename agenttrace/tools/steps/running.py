"""Runs or replays one step, by the table of effects."""

import asyncio
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

from agenttrace.errors import Refused, StepFailed, Suspended, TooLarge
from agenttrace.states import Effect
from agenttrace.tools.protocol import Later
from agenttrace.tools.steps import arguments, backoff, results, waits
from agenttrace.tools.steps.entry import SETTLE_PAUSE_SECONDS, Entry
from agenttrace.tools.steps.gates import mind_effects, mind_limits, stop
from agenttrace.tools.steps.journal import OPEN, State, StepRecord, Written
from agenttrace.tools.steps.matching import Place
from agenttrace.tools.steps.protocol import Halt, Wanted
from agenttrace.tools.steps.results import Unfit
from agenttrace.tools.steps.scopes import SCOPE, Scope
from agenttrace.tools.steps.ways import TimedOut, Way

STAY_FOR_BACKOFF_SECONDS = 30.0  # a longer one suspends the task

_AMBIGUOUS = (
    "the external step {!r} has the key and the arguments of one that another branch has replayed, "
    "so it may be a repeat. Give each branch a key or arguments of its own"
)


@dataclass(frozen=True)
class Done:
    """A probe's answer: the effect has happened, and this is what its step would have returned."""

    result: Any = None


class Options(NamedTuple):
    effect: Effect
    retries: int
    backoff: float
    timeout: float | None
    reconcile: Callable[..., Any] | None
    retry_if: Callable[[Exception], bool] | None
    returns: Any
    checkpoint: bool
    undo: dict[str, Any] | None = None


class _Again(NamedTuple):
    seconds: float


class _Doubt(NamedTuple):
    reason: str
    observed: str = ""
    goes_on: bool = False


async def run_step(
    entry: Entry, way: Way, key: str, fn: Callable[..., Any], args: Sequence[Any], options: Options
) -> Any:
    with entry.parking:
        given = arguments.given_to(fn, args, options.effect is Effect.EXTERNAL)
        place, fields = await entry.place(way, "step", key, given)
        return await _Step(entry, way, place, fields, fn, args, options).run()


class _Step:
    def __init__(
        self,
        entry: Entry,
        way: Way,
        place: Place,
        fields: dict[str, Any],
        fn: Callable[..., Any],
        args: Sequence[Any],
        options: Options,
    ) -> None:
        self.entry, self.way, self.place = entry, way, place
        self.fn, self.args, self.options = fn, args, options
        self.unwritten = fields | {"effect": options.effect}
        """Fields for its next record."""
        self.is_external = options.effect is Effect.EXTERNAL
        outer = entry.scope
        self.scope = Scope(
            entry, place, outer, self.is_external or bool(outer and outer.is_external)
        )
        self.tries = 0
        self.is_recorded = bool(place.record and place.record.state in ("done", "failed"))
        """Its ending is in the journal, or on its way there."""

    async def run(self) -> Any:
        entry, way, record = self.entry, self.way, self.place.record
        outcome: Done | _Doubt | _Again | None
        try:
            outcome = await self._resume(record) if record else None
            if outcome is None and self.is_external and entry.may_be_behind:
                outcome = await self._probe("it may have run since the backup", is_recorded=True)
            if outcome is None and (
                record or self.place.is_ambiguous or entry.matching.has_unused()
            ):
                doubt = _AMBIGUOUS.format(self.place.name) if self.place.is_ambiguous else ""
                await mind_effects(entry, way, self.place, self.unwritten, doubt)
            while not isinstance(outcome, Done):
                if isinstance(outcome, _Doubt):
                    await self._halt(outcome)
                if outcome:
                    await self._back_off(outcome.seconds)
                await mind_limits(entry, way, self.place.name, not self.options.checkpoint)
                outcome = await (way.shielded(self._act()) if self.is_external else self._try())
            return outcome.result
        except Suspended:
            if self.scope.spent and not self.is_external:
                await entry.write(way, Written(self.place.name, "spent", self._take_spent()))
            raise
        except asyncio.CancelledError:
            await self._note_cancellation()
            raise

    async def _note_cancellation(self) -> None:
        """Its caller goes on without it, and on a replay may not."""
        entry = self.entry
        if entry.is_over or entry.parking.halt or self.is_recorded:
            return
        if self.is_external:
            self.unwritten["outran"] = True
        else:
            await self._write("absent", error="it was cancelled", outran=True)

    async def _resume(self, record: StepRecord) -> Done | _Doubt | None:
        entry = self.entry
        if record.outran:
            with entry.lock:
                entry.matching.note_difference()
        if record.state == "done":
            try:
                text = await entry.result_of(self.way, record)
                value = results.decode(text, record.form, self.options.returns)
            except Unfit as unfit:
                if record.may_have_acted and record.observed:  # whoever said so can say more
                    return _Doubt(f"it is done, but {entry.said(str(unfit))}")
                if record.may_have_acted:
                    raise Refused(
                        f"The step {record.name!r} is done, and is not run again, but {unfit}. "
                        "Give its function a return type that fits what was recorded."
                    ) from None
            else:
                with entry.lock:
                    entry.matching.pass_over_inner(self.place)
                    if self.options.checkpoint:
                        entry.matching.pass_over_earlier(record)
                return Done(value)
        elif record.state == "failed":
            is_allowed = not record.may_have_acted or record.attempt <= entry.terms.again
            if not (is_allowed and entry.was_retried(record)):
                with entry.lock:
                    entry.matching.pass_over_inner(self.place)
                raise StepFailed(
                    record.name, record.error, record.may_have_acted or record.needs_again
                )
        else:
            return await self._carry_on(record)
        with entry.lock:
            entry.matching.note_difference()
        self.unwritten["differs"] = self.scope.is_retry = True
        return None

    async def _carry_on(self, record: StepRecord) -> Done | _Doubt | None:
        self.tries = record.tries
        if record.state in OPEN and self.is_external:
            if found := await self._probe(record.error or "it was cut short", is_recorded=True):
                return found
            if self.tries > self.options.retries and not self.entry.was_retried(record):
                await self._fail(record.error, None, absent=True)
        elif record.seconds:
            await self._back_off(record.seconds, record.at)
        return None

    async def _act(self) -> Done | _Doubt | _Again:
        around = self.entry.begin_effect(self.way)
        try:
            await self._write("begun", probed=bool(self.options.reconcile), undo=self.options.undo)
            return await self._try()
        finally:
            self.entry.count_effects(self.way, around, -1)

    async def _try(self) -> Done | _Doubt | _Again:
        try:
            value = await self._timed_call()
        except Later as later:
            seconds = self.options.backoff if later.seconds is None else later.seconds
            await self._write("waiting", seconds=seconds, absent=True)
            return _Again(seconds)
        except Exception as error:
            return await self._after(error)
        return await self._finish(value)

    async def _timed_call(self) -> Any:
        began = time.monotonic()
        try:
            return await self._call(self.fn, self.args)
        finally:
            if ms := int((time.monotonic() - began) * 1000):
                self.unwritten["ms"] = ms

    async def _call(self, fn: Callable[..., Any], args: Sequence[Any]) -> Any:
        """The steps inside an earlier try come up again, once their effects are recorded."""
        entry, before = self.entry, self.scope
        while before.effects_under_way:
            await self.way.sleep(SETTLE_PAUSE_SECONDS)
        if before.has_ended:
            with entry.lock:
                for place in reversed(before.inner):
                    entry.matching.give_back(place)
                    for outer in before.chain()[:-1]:
                        outer.inner.remove(place)
            self.scope = Scope(
                entry, self.place, before.outer, before.is_external, before.is_retry, before.spent
            )
        token = SCOPE.set(scope := self.scope)
        try:
            return await self.way.call(fn, args, self.options.timeout)
        except BaseException:
            with entry.lock:
                scope.is_abandoned = True
            raise
        finally:
            scope.has_ended = True
            SCOPE.reset(token)

    async def _finish(self, value: Any, observed: str = "") -> Done | _Doubt:
        try:
            results.require_storable(value, self.entry.mask)
            text, form, value = results.encode(value, self.options.returns)
            await self._write(
                "done", text, form=form, observed=observed, undo=observed and self.options.undo
            )
        except (Unfit, TooLarge, RecursionError) as refusal:
            reason = self.entry.said(str(refusal))
            if self.is_external:
                return _Doubt(f"it is done, but {reason}")
            await self._fail(reason, None)
        return Done(value)

    async def _after(self, error: Exception) -> Done | _Doubt | _Again:
        options, is_late = self.options, isinstance(error, TimedOut)
        said = str(error) if is_late else self.entry.summary(error)
        self.tries, self.scope.is_retry = self.tries + 1, True
        if self.is_external and (self.scope.threads or getattr(error, "goes_on", False)):
            return _Doubt(said, goes_on=True)
        if is_probed := self.is_external and bool(options.reconcile or is_late):
            if found := await self._probe(said, is_recorded=False):
                return found
            self.unwritten["observed"] = "its probe found the effect absent"
        if self.tries > options.retries or (options.retry_if and not options.retry_if(error)):
            await self._fail(said, error, absent=is_probed)
        seconds = backoff.delay(options.backoff, self.tries - 1, error)
        await self._write("waiting", error=said, seconds=seconds, absent=is_probed)
        return _Again(seconds)

    async def _probe(self, cause: str, is_recorded: bool) -> Done | _Doubt | None:
        """None if the effect is absent."""
        if not (probe := self.options.reconcile):
            return _Doubt(cause)
        if self.entry.terms.probes_read_carried and self.entry.may_be_behind:
            return _Doubt(cause, "its probe would see only the files of the backup")
        if isinstance(self.fn, partial):
            probe = partial(probe, *self.fn.args, **self.fn.keywords)
        try:
            found = await self._call(probe, self.args)
        except Exception as error:
            return _Doubt(cause, f"its probe raised {self.entry.summary(error)}")
        word = found if isinstance(found, str) else None
        if isinstance(found, Done) or word == "done":
            result = getattr(found, "result", None)
            return await self._finish(result, "its probe found the effect done")
        if word != "absent":
            return _Doubt(cause, f"its probe said {self.entry.said(repr(found))[:200]}")
        if is_recorded:
            await self._write("absent", observed="its probe found the effect absent")
        return None

    async def _halt(self, doubt: _Doubt) -> NoReturn:
        """A function that is still running is probed only once its process has been ended."""
        name, probed = self.place.name, bool(self.options.reconcile)
        kind: Any = "again" if doubt.goes_on and probed else "doubt"
        told = doubt.observed or ("" if probed or "is done" in doubt.reason else "it has no probe")
        reason = "; ".join(filter(None, (f"step {name!r}: {doubt.reason}", told)))
        await self._write("doubted", error=doubt.reason, observed=doubt.observed, probed=probed)
        await stop(self.entry, self.way, Halt(kind, reason, name, ends_process=doubt.goes_on))

    async def _fail(self, said: str, error: Exception | None, absent: bool = False) -> NoReturn:
        """The original error goes only to the log, since no later entry could have it."""
        inside = isinstance(error, StepFailed) and error.may_have_acted
        await self._write("failed", error=said, absent=absent, needs_again=inside)
        if error:
            traceback.print_exception(error)
        raise StepFailed(
            self.place.name, said, inside or (self.is_external and not absent)
        ) from None

    async def _back_off(self, seconds: float, since: int | None = None) -> None:
        if self.entry.may_wait and (since or seconds > STAY_FOR_BACKOFF_SECONDS):
            wanted = Wanted(self.place.name, "backoff", seconds=seconds, since=since)
            await waits.await_end(self.entry, self.way, wanted)
        else:
            await self.way.sleep(seconds)

    async def _write(self, state: State, result: str | None = None, **fields: Any) -> None:
        fields["tries"], self.is_recorded = self.tries, state in ("done", "failed")
        unwritten, self.unwritten, spent = self.unwritten, {}, self._take_spent()
        fields = unwritten | {name: value for name, value in fields.items() if value}
        try:
            await self.entry.write(
                self.way, Written(self.place.name, state, fields | spent, result)
            )
        except TooLarge:
            self.unwritten, self.scope.spent = unwritten, spent
            raise

    def _take_spent(self) -> dict[str, Any]:
        with self.entry.lock:
            spent, self.scope.spent = self.scope.spent, {}
        return spent
