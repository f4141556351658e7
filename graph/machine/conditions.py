"""Whether a task is to run or be skipped: from evidence to a decision. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from agenttrace.graph.machine.commands import fresh_start
from agenttrace.graph.machine.evidence import Prerequisite
from agenttrace.graph.machine.records import Ruling
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.plan.wording import describe
from agenttrace.states import Effect, TaskState
from agenttrace.text.phrases import some

MAX_EVIDENCE = 100
MAX_SHOWN_CHARACTERS = 200


class Seen(NamedTuple):
    """What became of a task's `if`."""

    holds: bool | None
    """None if it is broken."""
    saw: str
    printed: str = ""


def by_prerequisites(claim: Claim, prerequisites: Sequence[Prerequisite]) -> Ruling | None:
    """None unless they have it skipped, whatever its condition would say."""
    spec, states = claim.spec, {one.task: one.state for one in prerequisites}
    skipped = {name for name in states if states[name] is TaskState.SKIPPED}
    if need := next((name for name in spec.needs if name in skipped), None):
        return _ending(claim, "skip", f"its prerequisite {need} was skipped")
    if spec.needs_any and skipped.issuperset(spec.needs_any):
        return _ending(claim, "skip", f"each of {some(spec.needs_any)} was skipped")
    if (of := spec.condition and spec.condition.of) and states[of] is not TaskState.VERIFIED:
        return _ending(claim, "skip", f"its condition judges {of}, which is {states[of]}")
    return None


def by_condition(claim: Claim, prerequisites: Sequence[Prerequisite], seen: Seen | None) -> Ruling:
    """Its kind is `proceed` if the task is to run."""
    ruling = Ruling(claim.key, "proceed", TaskState.READY, "what it needs is verified", claim.asks)
    judged = prerequisites
    if seen and (condition := claim.spec.condition):
        name = f"its condition `{describe(condition)[:MAX_SHOWN_CHARACTERS]}`"
        if condition.result is not None:
            name = f"its condition on {condition.of}"
        if seen.holds:
            ruling.reason = f"{name} holds: {seen.saw}"
        elif seen.holds is None:
            ruling = _ending(claim, "fail", f"{name} is broken: {seen.saw}")
        else:
            ruling = _ending(claim, "skip", f"{name} does not hold: {seen.saw}")
        ruling.observed = seen.printed or None
        judged = [one for one in prerequisites if condition.of in (None, one.task)]
    ruling.evidence = tuple(one.evidence for one in judged if one.evidence)[:MAX_EVIDENCE]
    return ruling


def _ending(claim: Claim, kind: str, reason: str) -> Ruling:
    """If it has run before, it starts afresh should its turn come again."""
    to = TaskState.SKIPPED if kind == "skip" else TaskState.FAILED
    ruling = Ruling(claim.key, kind, to, reason, claim.asks)
    if claim.has_begun:
        ruling.changes = fresh_start(claim) | {"stale": None, "expires": None}
        is_external = claim.effect is Effect.EXTERNAL or claim.has_effects
        if is_external and claim.permit != claim.attempts:
            ruling.asks = "repeat"
        elif claim.approval:
            ruling.asks = "start"
    return ruling
