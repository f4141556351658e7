"""What the API answers about steps, spending and live output."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from agenttrace.model import Model
from agenttrace.states import Effect


class Usage(Model):
    cost: float = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class BudgetView(Model):
    cost: float | None
    tokens: int | None
    """Null is no limit."""
    usage: Usage
    reached: bool


class StepView(Model):
    key: str
    name: str
    """Its key, and from the second step with that key on a number: `turn#2`."""
    kind: Literal["step", "sleep", "ask", "wait_for", "call"]
    effect: Effect
    state: Literal["begun", "waiting", "done", "failed"]
    attempt: int
    at: datetime
    """When it came to that state."""
    first_attempt: int = 0
    """The attempt in which it first came up."""
    ms: int | None = None
    """How long its last try took, or how long it waited. Null if that is under 1 ms, or unknown."""
    arguments: str = ""
    """Their beginning."""
    result: Any = None
    has_result: bool = True
    """False if the result is too large for a list. Ask for the step by its key."""
    result_bytes: int = 0
    error: str | None = None
    observed: str | None = None
    """What its probe or an operator said."""
    usage: Usage = Field(default_factory=Usage)
    model: str | None = None
    children: str | None = None
    """For a call: its child's id, or what the ids of its children begin with."""


class StepPage(Model):
    steps: list[StepView]
    next: int | None = None
    total: int = 0


class Question(Model):
    key: str
    text: str
    answer_schema: dict[str, Any] | None = None
    until: datetime | None = None
    id: str = ""
    """Unlike its key, this never stands for another question."""


class StreamPage(Model):
    items: list[Any]
    next: str
    """Pass this as `after`."""
    ended: bool
    """The task or its run has ended, and nothing follows."""
