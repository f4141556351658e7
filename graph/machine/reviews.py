"""What happens to a task whose evidence was put in doubt: from evidence to a decision. No I/O."""

from collections.abc import Sequence

from agenttrace.graph.machine.commands import fresh_start
from agenttrace.graph.machine.evidence import Reverified
from agenttrace.graph.machine.records import Failure, Ruling
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.states import Category, Effect, TaskState

MAX_EXECUTIONS_A_REFRESH = 3


def review(claim: Claim, prerequisites: Sequence[Reverified], own_changes: str) -> Ruling | None:
    """None if its checks are to decide."""
    if claim.review == "invalidated":
        return redo(claim, "it was invalidated")
    if changed := [(found, how) for found in prerequisites if (how := _difference(found))]:
        first, how = changed[0]
        ruling = redo(claim, f"its prerequisite {first.task} {how}", may_be_undone=True)
        ruling.evidence = tuple(found.evidence for found, _ in changed)
        return ruling
    if own_changes:
        return redo(claim, own_changes)
    if claim.bound_for in (TaskState.READY, TaskState.FAILED):
        return Ruling(claim.key, "restore", claim.bound_for, claim.reason, claim.asks)
    if claim.bound_for is TaskState.VERIFIED and claim.expired and not claim.spec.verify:
        return redo(claim, "its `fresh_for` ran out, and it has no check")
    return None


def redo(claim: Claim, reason: str, may_be_undone: bool = False) -> Ruling:
    ruling = Ruling(claim.key, "redo", TaskState.READY, reason)
    is_external = claim.spec.effect is Effect.EXTERNAL or claim.has_effects
    if is_external and claim.permit != claim.attempt.number:
        ruling.asks = "repeat"
    elif claim.spec.approval:
        ruling.asks = "start"
    if may_be_undone and ruling.asks == "repeat" and claim.bound_for is TaskState.VERIFIED:
        ruling.changes = {"stands_if_undone": True}  # the new generation begins with the approval
        return ruling

    ruling.changes = fresh_start(claim) | {"redone": claim.redone + 1}
    if claim.meddled and claim.bound_for is not TaskState.VERIFIED:
        del ruling.changes["baseline"]
    if claim.redone >= MAX_EXECUTIONS_A_REFRESH:
        del ruling.changes["earlier_attempts"]  # so that a later edit makes it stale again
        ruling.to = TaskState.FAILED
        ruling.reason = f"unstable: it was executed {claim.redone} times in one refresh; {reason}"
        ruling.failure = Failure(category=Category.UNSTABLE, message=ruling.reason)
    return ruling


def _difference(found: Reverified) -> str:
    before, after = found.before, found.after
    if before.outputs != after.outputs:
        return "has other outputs"
    if before.result != after.result:
        return "has another result"
    if before.attempt == after.attempt:
        return ""
    if not (after.outputs or after.result):
        return "ran again, and has no outputs or result to compare"
    return "ran again while this task was running" if found.began_meanwhile else ""
