"""The errors that reach users. Each knows its exit code and its HTTP status."""

from collections.abc import Iterable
from typing import NamedTuple

MAX_FAULTS_SHOWN = 200


class AgentTraceError(Exception):
    exit_code = 2
    http_status = 400


class Refused(AgentTraceError):
    """The request is understood, and will not be carried out."""


class Denied(Refused):
    """The token is missing or unknown."""

    http_status = 401


class NotFound(Refused):
    http_status = 404


class Conflict(Refused):
    """The request does not fit the present state of the run or task."""

    http_status = 409


class Unreadable(Conflict):
    """A stored record is damaged."""


class TooLarge(Refused):
    http_status = 413


class Fault(NamedTuple):
    """One thing that is wrong with a plan."""

    message: str
    where: str = ""
    line: int | None = None

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return ": ".join(filter(None, (line, self.where, self.message)))


class PlanError(Refused):
    http_status = 422

    def __init__(self, faults: Iterable[Fault], source: str = "The plan") -> None:
        self.faults = sorted(faults, key=lambda fault: fault.line or 0)
        count = len(self.faults)
        lines = [f"{source} has {count} {'fault' if count == 1 else 'faults'}:"]
        lines += [f"  {fault}" for fault in self.faults[:MAX_FAULTS_SHOWN]]
        if count > MAX_FAULTS_SHOWN:
            lines.append(f"  and {count - MAX_FAULTS_SHOWN} more, which --json lists too")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type["PlanError"], tuple[list[Fault]]]:
        return PlanError, (self.faults,)  # a tool gets it from another process


class ClaimLost(AgentTraceError):
    """Somebody else may have the task now. Stop working on it."""

    exit_code = 6
    http_status = 410


class OutcomeUnknown(AgentTraceError):
    """An effect was begun under this key and never ended, so it is not run again."""

    exit_code = 7
    http_status = 423


class Forbidden(Refused):
    """The token's role does not allow it."""

    http_status = 403


class Unavailable(AgentTraceError):
    """A service did not answer. A write that raised this may or may not have happened."""

    exit_code = 4
    http_status = 503
    may_fail_over = False
    """Another server may take over, which takes some seconds."""


class NoRoom(Unavailable):
    """The disk is too full for it, for now."""


class TooSlow(Unavailable):
    """The database is there, and has given up on a query."""


class PartAway(Unavailable):
    """Some tenants' graphs cannot be used, as when their shard is down. Others may be well."""

    def __init__(self, message: str, is_lasting: bool = False) -> None:
        super().__init__(message)
        self.is_lasting, self.may_fail_over = is_lasting, not is_lasting


class TooFast(Unavailable):
    http_status = 429


class Stopped(Unavailable):
    """Somebody stopped the local fleet, so there is no point in trying again."""


class WaitTimeout(AgentTraceError, TimeoutError):
    exit_code = 5


class StepFailed(AgentTraceError):
    """A step's error, the same on every entry. The original's traceback is in the log."""

    exit_code = 1

    def __init__(self, key: str, error: str, may_have_acted: bool = False) -> None:
        super().__init__(key, error, may_have_acted)
        self.key = key
        self.error = error
        """Such as `ValueError: no such order`."""
        self.error_type = error.partition(":")[0] if error.partition(":")[0].isidentifier() else ""
        """Such as `ValueError`. Empty if the step raised nothing, as when it timed out."""
        self.may_have_acted = may_have_acted
        """Its effect is external, and no probe has found it absent."""

    def __str__(self) -> str:
        return f"The step {self.key!r} failed: {self.error}"


class Suspended(BaseException):
    """Unwinds a tool that is to be entered again later. Let it pass."""
