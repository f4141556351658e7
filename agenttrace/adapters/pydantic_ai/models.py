"""A request to a model as a safe step, with its retries, its usage and its live text."""

import re
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import Any

from pydantic_ai import RunContext, exceptions
from pydantic_ai.durable_exec import is_non_retryable
from pydantic_ai.exceptions import FallbackExceptionGroup, ModelAPIError, ModelHTTPError
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)

from agenttrace.adapters.model_calls import is_passing, price_of
from agenttrace.adapters.pydantic_ai.conversations import own_key, task_context
from agenttrace.errors import StepFailed

EMITTED_CHARACTERS = 5000  # fits one `emit`, however they are escaped
_PASSING = (
    exceptions.ModelConnectionError,
    exceptions.ModelRateLimitError,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)


async def ask_model(request: Callable[[], Awaitable[Any]], model: str, retries: int) -> Any:
    try:
        return await task_context().step(
            own_key("model"), request, effect="none", retries=retries, retry_if=_is_worth_a_retry
        )
    except StepFailed as failure:
        if error := _as_model_error(failure, model):
            raise error from failure
        raise


def _is_worth_a_retry(error: Exception) -> bool:
    if isinstance(error, FallbackExceptionGroup):
        return any(map(_is_worth_a_retry, error.exceptions))
    if is_non_retryable(error) or isinstance(error, exceptions.ModelQuotaExceededError):
        return False
    return isinstance(error, _PASSING) or is_passing(error)


def _as_model_error(failure: StepFailed, model: str) -> ModelAPIError | None:
    """`ModelFallback` and users' code go by the type. Only the record is read, as on a replay."""
    name, _, text = failure.error.partition(": ")
    kind: Any = getattr(exceptions, name, None)
    if not (isinstance(kind, type) and issubclass(kind, ModelAPIError)):
        return None
    with suppress(TypeError):  # from a kind that takes other arguments
        if status := re.match(r"status_code: (\d+)", text):
            category: Any = None if kind is ModelHTTPError else kind
            return ModelHTTPError.for_category(
                category, status_code=int(status[1]), model_name=model, body=str(failure)
            )
        return kind(model, str(failure))
    return ModelAPIError(model, str(failure))


def record_usage(result: object) -> None:
    response = getattr(result, "response", result)  # a stream's may come with its output mode
    if not isinstance(response, ModelResponse):
        return
    usage, model = response.usage, response.model_name
    tokens = usage.input_tokens, usage.output_tokens
    cost = price_of(model, *tokens, usage.cache_read_tokens) if usage.cost is None else usage.cost
    task_context().spend(float(cost), *tokens, model)


async def emit_text(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
    context = task_context()
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                pass
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                pass
            case _:
                continue
        for start in range(0, len(text), EMITTED_CHARACTERS):
            await context.emit(text[start : start + EMITTED_CHARACTERS])
