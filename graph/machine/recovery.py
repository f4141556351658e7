"""What happens after an attempt that did not end verified: from evidence to a decision. No I/O."""

from enum import StrEnum
from typing import Any

from agenttrace.graph.machine.commands import next_generation
from agenttrace.graph.machine.effects import KNOWN_ENDINGS
from agenttrace.graph.machine.records import Failure, Ruling
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.plan.fields import MAX_SECONDS
from agenttrace.states import Category, Effect, Outcome, Permit, TaskState
from agenttrace.text.phrases import duration
from agenttrace.tools.steps.backoff import growing
from agenttrace.tools.steps.wording import outcome_unknown

MAX_EXECUTIONS_ON_CHANGING_INPUTS = 3


class Answer(StrEnum):
    """What a probe found."""

    DONE = "done"
    ABSENT = "absent"
    UNKNOWN = "unknown"


def wants_probe(claim: Claim) -> bool:
    attempt = claim.attempt
    return (
        (claim.spec.effect is Effect.EXTERNAL or claim.probed)
        and claim.spec.reconcile is not None
        and attempt.outcome not in (Outcome.REJECTED, Outcome.DEFERRED, Outcome.SUCCEEDED)
        and not (claim.doubts or attempt.halt == "held")
        and attempt.category not in (Category.NOT_STARTED, Category.BAD_RESULT)
        and not (attempt.reconciled or attempt.unstarted)
    )


def doubt_for_lost_files(claim: Claim) -> Ruling | None:
    """For an attempt whose folder was lost. A probe there would miss what the attempt wrote.

    Such a probe could say `absent` of an effect that happened, so it is not asked.
    """
    if not claim.spec.probes_read_files or not (claim.probed_steps or wants_probe(claim)):
        return None
    what = f"the step {claim.open_steps[0]!r}" if claim.open_steps else "the effect"
    reason = (
        f"what attempt {claim.attempt.number} left in its folder was not stored, so no probe can "
        f"tell whether {what} happened. If its probes need no files, set `probes_read_files: false`"
    )
    return Ruling(claim.key, "doubt", TaskState.UNCERTAIN, reason, changes={"probed_steps": None})


def wait_for_probe(claim: Claim) -> Ruling | None:
    """A request that was already sent can still land, so a probe may be told to wait."""
    assert claim.spec.reconcile
    after = claim.spec.reconcile.after
    left = (claim.attempt.ended or 0) + round(after * 1000) - claim.read_at
    reason = f"its probe waits until {after:g}s after the attempt"
    return Ruling(claim.key, "wait", claim.state, reason, delay_ms=left) if left > 0 else None


def rule(claim: Claim, answer: Answer | None, interruption_budget: int, jitter: float) -> Ruling:
    """`answer` is None if no probe ran. `jitter` is from 0 to 1."""
    attempt = claim.attempt
    external = claim.spec.effect is Effect.EXTERNAL
    permit = Permit.PROBE if answer is Answer.ABSENT else None
    if external and attempt.unstarted and not attempt.reconciled:
        permit = Permit.UNSTARTED
    what = attempt.error
    if attempt.outcome is Outcome.INTERRUPTED:
        early = " before its tool began" if attempt.unstarted else ""
        what = f"attempt {attempt.number} was interrupted{early}: {what}"
    elif attempt.outcome is Outcome.UNCLAIMED:
        what = f"its agent gave attempt {attempt.number} back"
    elif attempt.outcome is Outcome.CANCELLED:
        what = f"attempt {attempt.number} was stopped"

    def ruling(kind: str, to: TaskState, reason: str, **details: Any) -> Ruling:
        return Ruling(claim.key, kind, to, reason, permit=permit, **details)

    def fail(category: Category, reason: str) -> Ruling:
        failure = Failure(category=category, message=reason)
        return ruling("fail", TaskState.FAILED, reason, failure=failure)

    if doubts := claim.doubts:
        noun = "effect" if claim.open_effects else "step"
        return ruling("doubt", TaskState.UNCERTAIN, outcome_unknown(what, noun, doubts[0]))
    if attempt.outcome is Outcome.SUCCEEDED:
        return ruling("reconcile", TaskState.VERIFYING, "each of its effects is settled")
    if attempt.halt == "held":
        return ruling("hold", TaskState.READY, what, asks="step")
    if answer is Answer.DONE:
        return ruling("reconcile", TaskState.VERIFYING, f"{what}; its probe found the effect done")
    if answer is Answer.ABSENT:
        what += "; its probe found the effect absent"
    elif external and not permit and _was_cut_short(claim):
        probe = "its probe could not tell" if answer else "it has no probe to tell"
        return ruling("doubt", TaskState.UNCERTAIN, f"{what}; {probe} whether the effect happened")

    if claim.seconds_left <= 0:
        reason = f"its deadline of {claim.spec.deadline:g}s has passed"
        return fail(Category.DEADLINE, f"{reason}; {what}" if what else reason)
    # A task that waits wakes at its deadline at the latest.
    longest_ms = round(min(claim.seconds_left, MAX_SECONDS) * 1000)
    if attempt.outcome is Outcome.DEFERRED:
        permit = Permit.LATER if external else None
        delay_ms = min(attempt.later_ms or 0, longest_ms)
        reason = f"not yet; again in {delay_ms / 1000:.1f}s"
        return ruling("defer", TaskState.READY, reason, delay_ms=delay_ms)
    if attempt.outcome in (Outcome.UNCLAIMED, Outcome.CANCELLED):
        return ruling("retry", TaskState.READY, what)
    if attempt.outcome is Outcome.SUSPENDED:
        return ruling("retry", TaskState.READY, f"it goes on from its journal, after: {what}")

    if attempt.outcome is Outcome.INTERRUPTED:
        if claim.interruptions >= interruption_budget:
            return fail(Category.POISON, f"poison: interrupted {claim.interruptions} times; {what}")
        is_probing = claim.probed and claim.open_steps and not external
        return ruling("probe" if is_probing else "retry", TaskState.READY, what)

    if attempt.category is Category.INPUTS_CHANGED:
        executions = claim.input_changes + 1
        if executions >= MAX_EXECUTIONS_ON_CHANGING_INPUTS:
            reason = f"unstable: its inputs changed {executions} times; {what}"
            return fail(Category.UNSTABLE, reason)
        kind, asks = ("hold", "repeat") if external or claim.has_effects else ("retry", None)
        renewed = next_generation(claim) | {"input_changes": executions}
        return ruling(kind, TaskState.READY, what, asks=asks, changes=renewed)

    changes = {"failures": claim.failures + 1}
    if claim.records and attempt.outcome is not Outcome.REJECTED:
        changes["retried"] = attempt.number
    if claim.open_steps:
        what += f"; the step {claim.open_steps[0]!r} was begun, and is probed on a retry"
    if claim.failed_in_effect:
        reason = f"{what}; that step is external, so it is not run again unasked"
        return ruling("fail", TaskState.FAILED, reason, changes=changes)
    if claim.failures >= claim.spec.retries or attempt.category is Category.POISON:
        return ruling("fail", TaskState.FAILED, what, changes=changes)
    if external and not permit:
        if not (claim.own_retries and attempt.category in KNOWN_ENDINGS):
            reason = f"{what}; its effect is external, so it is not retried unasked"
            return ruling("fail", TaskState.FAILED, reason, changes=changes)
        permit = Permit.RETRIES
    delay_ms = min(backoff_ms(claim.spec.backoff, claim.failures, jitter), longest_ms)
    reason = f"{what}; retry {claim.failures + 1} of {claim.spec.retries} in {delay_ms / 1000:.1f}s"
    return ruling("retry", TaskState.READY, reason, delay_ms=delay_ms, changes=changes)


def unclaimed(task: Claim) -> Ruling:
    reason = f"no agent claimed it within {duration(task.spec.claim_within or 0)}"
    return Ruling(task.key, "fail", TaskState.FAILED, reason)


def may_repair(claim: Claim, ruling: Ruling) -> bool:
    """Only a failure that would otherwise be retried, or be final."""
    return (
        "failures" in ruling.changes
        and not claim.is_stopped
        and claim.attempt.category is not Category.POISON
    )


def backoff_ms(first: float, earlier_failures: int, jitter: float) -> int:
    return round(growing(first, earlier_failures, jitter) * 1000)


def _was_cut_short(claim: Claim) -> bool:
    cut_short = {
        *(Outcome.INTERRUPTED, Outcome.TIMED_OUT, Outcome.UNCLAIMED),
        *(Outcome.SUSPENDED, Outcome.CANCELLED),
    }
    return claim.attempt.outcome in cut_short or claim.attempt.category is Category.CRASH
