"""What a task that only waits may wait for."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from agenttrace.plan.fields import Duration, FilledText, JsonObject
from agenttrace.plan.steps import PlanModel

MAX_NAME_CHARACTERS = 200
MAX_QUESTION_CHARACTERS = 10_000


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("a signal's name has only printable characters")
    return name


SignalName = Annotated[
    FilledText, Field(max_length=MAX_NAME_CHARACTERS), AfterValidator(_printable)
]


class SignalWait(PlanModel):
    signal: SignalName


class QuestionWait(PlanModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    text: FilledText = Field(max_length=MAX_QUESTION_CHARACTERS)
    answer_schema: JsonObject | None = Field(default=None, alias="schema")
    """A JSON Schema. An answer that does not fit is refused."""


def _kind_of_wait(value: Any) -> str:
    return "[signal]" if isinstance(value, dict | SignalWait) else "[time]"


def _text_means_question(value: Any) -> Any:
    return value if isinstance(value, dict | QuestionWait) else {"text": value}


Wait = Annotated[
    Annotated[Duration, Tag("[time]")] | Annotated[SignalWait, Tag("[signal]")],
    Discriminator(_kind_of_wait),
]
Ask = Annotated[
    QuestionWait, BeforeValidator(_text_means_question, json_schema_input_type=QuestionWait | str)
]
