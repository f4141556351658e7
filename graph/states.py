"""The states of runs, tasks and attempts, and every legal move between them."""

from collections.abc import Mapping
from enum import StrEnum


class TaskState(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    READY = "ready"
    RUNNING = "running"
    VERIFYING = "verifying"
    VERIFIED = "verified"
    RECOVERING = "recovering"
    UNCERTAIN = "uncertain"
    FAILED = "failed"
    CANCELLED = "cancelled"


class RunState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    BLOCKED = "blocked"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REJECTED = "rejected"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    DEFERRED = "deferred"
    UNCLAIMED = "unclaimed"
    CANCELLED = "cancelled"


class Effect(StrEnum):
    NONE = "none"
    IDEMPOTENT = "idempotent"
    EXTERNAL = "external"


class Role(StrEnum):
    EXECUTOR = "executor"
    VERIFIER = "verifier"
    RECOVERY = "recovery"


class Category(StrEnum):
    """What kind of thing a Failure is."""

    EXIT = "exit"
    EXCEPTION = "exception"
    CRASH = "crash"
    TIMEOUT = "timeout"
    NOT_STARTED = "not_started"
    BAD_RESULT = "bad_result"
    CHECK = "check"
    MISSING_OUTPUT = "missing_output"
    PROTECTED = "protected"
    INPUTS_CHANGED = "inputs_changed"
    UNSTABLE = "unstable"
    POISON = "poison"
    DEADLINE = "deadline"
    GAVE_UP = "gave_up"


class Permit(StrEnum):
    """Who allowed an external task to run once more."""

    PROBE = "probe"
    RESOLVE = "resolve"
    AGAIN = "again"
    APPROVAL = "approval"
    RETRIES = "retries"
    LATER = "later"
    UNSTARTED = "unstarted"


class Access(StrEnum):
    """The role of a token. Each may do all that the one before may."""

    VIEWER = "viewer"
    AGENT = "agent"
    OPERATOR = "operator"


class SandboxRule(StrEnum):
    """What the fleet's operator demands of a tenant's commands."""

    OPTIONAL = "optional"
    REQUIRED = "required"
    OFFLINE = "offline"
    """Required, and without the network even if a task asks for it."""


class ProcedureState(StrEnum):
    PROPOSED = "proposed"
    APPROVED = "approved"
    REVOKED = "revoked"


def _to(*states: str) -> frozenset[TaskState]:
    return frozenset(map(TaskState, states))


TRANSITIONS: Mapping[TaskState, frozenset[TaskState]] = {
    TaskState.WAITING: _to("held", "ready", "verifying", "recovering", "failed", "cancelled"),
    TaskState.HELD: _to("waiting", "ready", "verifying", "failed", "cancelled"),
    TaskState.READY: _to("waiting", "held", "running", "verifying", "cancelled"),
    TaskState.RUNNING: _to("waiting", "ready", "verifying", "verified", "recovering", "cancelled"),
    TaskState.VERIFYING: _to(
        "waiting", "held", "ready", "verified", "recovering", "failed", "cancelled"
    ),
    TaskState.VERIFIED: _to("waiting", "verifying"),
    TaskState.RECOVERING: _to(
        "waiting", "ready", "held", "verifying", "uncertain", "failed", "cancelled"
    ),
    TaskState.UNCERTAIN: _to("waiting", "held", "ready", "verifying", "recovering", "cancelled"),
    TaskState.FAILED: _to("waiting", "ready", "held", "verifying"),
    TaskState.CANCELLED: _to(),
}

# The state in which a task waits for each pool.
CLAIMED_FROM: Mapping[Role, TaskState] = {
    Role.EXECUTOR: TaskState.READY,
    Role.VERIFIER: TaskState.VERIFYING,
    Role.RECOVERY: TaskState.RECOVERING,
}
ROLE_FOR = {state: role for role, state in CLAIMED_FROM.items()}

# Started, and without a verdict or a recovery decision yet. Resources are held throughout.
IN_FLIGHT = _to("running", "verifying", "recovering")
NEEDS_OPERATOR = _to("held", "uncertain", "failed")
ENDED = frozenset({RunState.SUCCEEDED, RunState.FAILED, RunState.CANCELLED})
LEASE_EXPIRED = "its worker went silent, and the lease ran out"


def run_state(
    counts: Mapping[TaskState, int], *, excused: int, paused: bool, cancelled: bool
) -> RunState:
    """What the counts imply. The store computes the same in each write; the audit compares them.

    `excused` is how many of the failed tasks do not fail the run.
    """
    present = {state for state, count in counts.items() if count}
    moving = present & (IN_FLIGHT | {TaskState.READY})
    asking = present & {TaskState.HELD, TaskState.UNCERTAIN}
    if cancelled:
        unfinished = moving or asking or TaskState.WAITING in present
        return RunState.RUNNING if unfinished else RunState.CANCELLED
    if not moving and not asking:
        return RunState.FAILED if counts[TaskState.FAILED] > excused else RunState.SUCCEEDED
    if paused:
        return RunState.PAUSED
    return RunState.RUNNING if moving else RunState.BLOCKED
