"""What a slot and its tool host say to each other."""

from typing import Any, Literal, NamedTuple

from agenttrace.states import Category
from agenttrace.tools.loaded_code import Code


class Loaded(NamedTuple):
    tools: list[dict[str, Any]]
    code: Code


class Call(NamedTuple):
    """Sent in a list. The pipes for output and for tokens follow, unless the host has kept them."""

    tool: str
    args: dict[str, Any]
    run: str
    task: str
    attempt: int
    fence: int
    idempotency_key: str
    params: dict[str, str]
    workspace: str
    cwd: str
    env: dict[str, str]


class Request(NamedTuple):
    """A running tool's request to its slot. The answer is JSON text, or an exception to raise."""

    what: Literal[
        "prerequisites",
        "result_of",
        "failures",
        "result",
        "checkpoint",
        "save",
        "remember",
        "once_begin",
        "once_end",
        "extend",
    ]
    argument: str = ""


class Raised(NamedTuple):
    error: str
    category: Category
    left_threads: bool = False


class Deferred(NamedTuple):
    seconds: float | None


class Ended(NamedTuple):
    """Sent as a plain tuple, which is several times quicker."""

    answer: str | Raised | Deferred
    """Text is what the tool returned, as JSON."""
    kept_pipe: bool
    code: Code | None
    """Set if the call has loaded more."""
    goes_on: bool
    """It printed nothing, and the host has begun the next call in the list."""
