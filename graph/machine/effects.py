"""Follows whether a task that can be undone has taken effect."""

from agenttrace.graph.machine.records import Failure, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.states import Category, Outcome, Permit, TaskState

# The tool itself said that it failed. Anything else may have been cut short.
KNOWN_ENDINGS = (Category.EXIT, Category.EXCEPTION)


def after_attempt(
    task: TaskRecord, outcome: Outcome, failure: Failure | None = None, result: str | None = None
) -> None:
    """For one whose tool has begun."""
    category = failure and failure.category
    is_taken_at_its_word = category in KNOWN_ENDINGS and not task.spec.reconcile
    if outcome is Outcome.SUCCEEDED or category is Category.BAD_RESULT:
        task.acted, task.acted_with = "yes", result
    elif outcome in (Outcome.DEFERRED, Outcome.SUSPENDED) or is_taken_at_its_word:
        task.acted = None if task.acted == "no" else task.acted
    else:
        task.acted = "again" if task.has_acted else "maybe"


def after_ruling(task: TaskRecord, ruling: Ruling) -> None:
    if ruling.to is TaskState.VERIFYING:
        task.acted, task.acted_with = "yes", ruling.result or task.acted_with
    elif ruling.permit in (Permit.PROBE, Permit.RESOLVE):
        task.acted = "yes" if task.has_acted else "no"


def may_have_acted(task: TaskRecord) -> bool:
    """Only a probe or an operator can tell, for a task that will not go on."""
    is_half_done = task.attempt.outcome is Outcome.SUSPENDED and not task.attempt.unstarted
    return task.undoable and (task.acted in ("maybe", "again") or (is_half_done and not task.acted))
