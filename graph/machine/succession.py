"""What a run keeps of an earlier one: from what that left of a task to a decision. No I/O."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from agenttrace.errors import Conflict
from agenttrace.graph.machine.change import Change, NewEvent
from agenttrace.graph.machine.evidence import Prerequisite
from agenttrace.graph.machine.records import Ruling, StepToUndo
from agenttrace.graph.machine.snapshot import Acted, Claim, TaskRecord
from agenttrace.model import Model
from agenttrace.plan.models import Task
from agenttrace.states import ENDED, Effect, Outcome, TaskState, UndoPhase
from agenttrace.text.keys import digest_of
from agenttrace.views.files import CARRIED
from agenttrace.views.runs import CheckView

TAKING_OVER = ("keep", "recheck")

# The fields that say what a task does. The others say when, how often, and how it is checked.
_WORK = {
    *("run", "tool", "args", "agent", "wait", "ask", "lists_tests", "stop_on_error", "env", "cwd"),
    *("inputs", "outputs", "protect", "secrets", "sandbox", "network", "signal_urls"),
}


class Work(Model):
    """An attempt that gave a result, and all that it stood on."""

    origin: str
    result: str | None = None
    definition: str
    workspace: str
    params: dict[str, str] = Field(default_factory=dict)
    tools: dict[str, str] = Field(default_factory=dict)
    """Its own and its children's. Like the two before, as digests."""
    basis: list[Prerequisite] = Field(default_factory=list)
    attempt: dict[str, Any] = Field(default_factory=dict)
    """The further properties that its attempt had."""
    baseline: str | None = None
    verdict: Literal["passed", "rejected"] | None = None
    verify: str
    check_tools: dict[str, str] = Field(default_factory=dict)
    check_code: str | None = None
    checks: list[CheckView] = Field(default_factory=list)
    inputs: str | None = None
    outputs: str | None = None
    verified_at: int | None = None
    has_effects: bool = False


class Legacy(Model):
    run: str
    work: Work | None = None
    lacks: str = ""
    """Why there is no work to keep."""
    may_have_acted: bool = False
    """It has had an external effect, or nobody knows."""
    acted: Acted | None = None
    acted_with: str | None = None
    steps_to_undo: list[StepToUndo] = Field(default_factory=list)


class Present(NamedTuple):
    """What the new run's tasks stand on, besides their prerequisites and files."""

    workspace: str
    params: Mapping[str, str]
    """As digests."""
    tools: Mapping[str, str]
    now: int
    is_trusted: bool


def short_digest(value: object) -> str:
    return digest_of(value)[:16]


def place_digest(workspace: str) -> str:
    """Where carried files were sent from makes no difference to a task."""
    return short_digest(CARRIED if workspace.startswith(CARRIED) else workspace)


def digests_of(params: Mapping[str, str], types: Mapping[str, str]) -> dict[str, str]:
    return {name: short_digest([types.get(name), text]) for name, text in params.items()}


def definition_of(task: Task) -> str:
    return short_digest(task.model_dump(mode="json", include=_WORK, exclude_defaults=True))


def checks_of(task: Task) -> str:
    return short_digest([one.model_dump(mode="json", exclude_defaults=True) for one in task.verify])


def legacy_of(task: TaskRecord) -> Legacy | None:
    return Legacy.model_validate_json(task.legacy) if task.legacy else None


def own_difference(legacy: Legacy, task: Task, present: Present) -> str:
    """Why the task must be executed, whatever its prerequisites give. Empty if it need not."""
    if not (work := legacy.work):
        return legacy.lacks
    if work.definition != definition_of(task):
        return "its definition has changed"
    if work.workspace != place_digest(present.workspace):
        return "the workspace is another"
    for name, digest in () if task.only_waits else work.params.items():
        if digest != present.params.get(name):
            return f"the parameter {name} has changed"
    for name, digest in work.tools.items():
        if not digest or digest != present.tools[name]:
            return f"the tool {name} has changed" if digest else f"the code of {name} is not known"
    to_check = check_difference(work, task, present)
    if work.verdict == "rejected" and not to_check:
        return "its checks had rejected it, and are the same"
    if to_check and _has_expired(work, task, present) and not task.verify:
        return to_check
    return f"{to_check}, and need an approval" if to_check and _is_unapproved(task, present) else ""


def check_difference(work: Work, task: Task, present: Present) -> str:
    if work.verify != checks_of(task):
        return "its checks have changed"
    for name in (check.tool for check in task.verify if check.tool and work.verdict):
        if work.check_tools.get(name) != present.tools[name]:
            return f"the tool {name} of its checks has changed"
    if _has_expired(work, task, present):
        return "its `fresh_for` ran out"
    return "" if work.verdict else "its checks had not run"


def _expiry(work: Work, task: Task) -> int | None:
    is_limited = work.verified_at and task.fresh_for and work.verdict == "passed"
    return (work.verified_at or 0) + round((task.fresh_for or 0) * 1000) if is_limited else None


def _has_expired(work: Work, task: Task, present: Present) -> bool:
    return (_expiry(work, task) or math.inf) <= present.now


def _is_unapproved(task: Task, present: Present) -> bool:
    return task.approval and not present.is_trusted


def basis_difference(work: Work, prerequisites: Sequence[Prerequisite]) -> str:
    then = {one.task: one for one in work.basis}
    now = {one.task: one for one in prerequisites if one.state is TaskState.VERIFIED}
    for name in sorted(then.keys() ^ now.keys()):
        return f"it {'now has' if name in now else 'no longer has'} the prerequisite {name}"
    for name, one in now.items():
        if one.origin == then[name].origin:
            continue
        if one.outputs != then[name].outputs:
            return f"its prerequisite {name} has other outputs"
        if one.result != then[name].result:
            return f"its prerequisite {name} has another result"
        if not (one.result or one.outputs):
            return f"its prerequisite {name} ran again, and has no outputs or result to compare"
    return ""


def rule(claim: Claim, legacy: Legacy, start: Ruling, difference: str, present: Present) -> Ruling:
    """`start` is the ruling that would let it run."""
    if difference or not legacy.work:
        start.reason = f"its work in run {legacy.run} is not kept: {difference}"
        if is_held(legacy, claim.spec):
            start.asks = "repeat"
        return start
    kept = Ruling(claim.key, "keep", TaskState.VERIFIED, f"kept from run {legacy.run}")
    kept.evidence, kept.changes = start.evidence, {"baseline": legacy.work.baseline}
    if to_check := check_difference(legacy.work, claim.spec, present):
        kept.kind, kept.to = "recheck", TaskState.VERIFYING
        kept.reason += f", and checked again: {to_check}"
    elif expires := _expiry(legacy.work, claim.spec):
        kept.changes["expires"] = expires
    return kept


def is_held(legacy: Legacy, task: Task) -> bool:
    """If it is executed. Declaring its effect anew does not take back what may have happened."""
    return legacy.may_have_acted or bool(legacy.work and task.effect is Effect.EXTERNAL)


def take_over(change: Change, task: TaskRecord) -> None:
    """The earlier attempt becomes the task's first."""
    legacy = legacy_of(task)
    assert legacy
    assert legacy.work
    work = legacy.work
    task.attempts, task.has_effects = 1, work.has_effects
    change.write("new_attempt", task.node, number=1, fence=task.fence)
    said = {"outcome": Outcome.SUCCEEDED, "result": work.result, "kept_from": work.origin}
    change.write("attempt", task.node, **said, **work.attempt)
    if task.prerequisites:
        change.write("start_evidence", task.node)


def hand_over(change: Change, seq: int, was: str | None, successor: str) -> bool:
    """From here on the run does nothing more. It must still be at the event that was seen."""
    run = change.run
    if run.successor != was or run.marking:
        return False
    if run.undo and run.undo is not UndoPhase.DONE:
        raise Conflict(f"Run {run.id} is not wholly undone. Finish that with `agenttrace undo`.")
    change.run_was["seq"] = seq
    change.run_values["successor"] = successor
    change.events.append(NewEvent(None, "taken_over", note=successor))
    if run.state not in ENDED and not run.cancel:
        change.run_values["cancel"] = True
        change.events.append(NewEvent(None, "cancel_requested"))
    return True
