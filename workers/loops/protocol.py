"""What a keeper and its loop host say to each other. Each message is a list of these."""

from typing import Any, NamedTuple

from agenttrace.tools.loaded_code import Code
from agenttrace.tools.protocol import Answer, Call, Request

TURN_BYTES = 8  # of the file that shows which call has the loop. Ids begin at 1
STOP_SECONDS = 2.0  # for a cancelled call to end


class Begin(NamedTuple):
    id: int
    call: Call


class Stop(NamedTuple):
    id: int


class Reply(NamedTuple):
    ticket: int
    answer: Any


class Asked(NamedTuple):
    id: int
    ticket: int | None
    """None if nobody waits for a reply."""
    request: Request


class Printed(NamedTuple):
    id: int
    content: bytes


class Over(NamedTuple):
    id: int
    answer: Answer
    lingers: bool
    """Something that it started has not ended."""
    code: Code | None
    """Set if more has been loaded."""


class Pulse(NamedTuple):
    blocked_seconds: float
    blocker: int | None
