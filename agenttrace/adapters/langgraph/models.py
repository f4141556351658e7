"""Runs a model call as a safe step."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_args

from langchain.agents.middleware import ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from pydantic import TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from agenttrace.adapters.langgraph import places
from agenttrace.adapters.langgraph.calling import Caller
from agenttrace.adapters.model_calls import MODEL_RETRIES, is_passing, price_of
from agenttrace.text.keys import new_id
from agenttrace.tools.context import Context

EMITTED_CHARACTERS = 4000  # fits the limit of `ctx.emit`, whatever the characters


async def call_model(
    caller: Caller,
    conversation: Sequence[BaseMessage],
    ask: Callable[[], Awaitable[ModelResponse[Any]]],
    schema: Any = None,
) -> ModelResponse[Any]:
    async def work() -> dict[str, Any]:
        config = merge_configs(ensure_config(), {"callbacks": [_Reporter(caller.context)]})
        token = var_child_runnable_config.set(config)
        try:
            return _recorded(await ask())
        finally:
            var_child_runnable_config.reset(token)

    key, place = places.of_model_call(caller.context, conversation)
    record = await caller.step(
        key, work, place, effect="none", retries=MODEL_RETRIES, retry_if=is_passing
    )
    return ModelResponse(messages_from_dict(record["messages"]), _structured(record, schema))


def _recorded(response: ModelResponse[Any]) -> dict[str, Any]:
    messages = messages_to_dict(response.result)
    for message in messages:
        fields = message["data"]
        fields["id"] = fields["id"] or new_id()
        if message["type"] in ("ai", "AIMessageChunk"):
            fields["response_metadata"][places.STAMP] = new_id()
    record: dict[str, Any] = {"messages": messages}
    if (output := response.structured_response) is not None:
        record |= {"output": to_jsonable_python(output), "type": type(output).__name__}
    return record


def _structured(record: dict[str, Any], schema: Any) -> Any:
    """Of the type that the agent declares, which may be one of a union."""
    for kind in get_args(schema) or [schema]:
        if isinstance(kind, type) and kind.__name__ == record.get("type"):
            return TypeAdapter(kind).validate_json(to_json(record["output"]), by_name=True)
    return record.get("output")


class _Reporter(BaseCallbackHandler):
    """Tells the task of a model's text as it comes, and of what it used."""

    run_inline = True

    def __init__(self, context: Context) -> None:
        self._context = context

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        text = str(chunk.text if chunk else token)
        for start in range(0, len(text), EMITTED_CHARACTERS):
            self._context.emit(text[start : start + EMITTED_CHARACTERS])

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for choices in response.generations:
            message = getattr(choices[0], "message", None) if choices else None
            if isinstance(message, AIMessage) and (usage := message.usage_metadata):
                about = message.response_metadata
                model = about.get("model_name") or about.get("model")
                tokens = usage["input_tokens"], usage["output_tokens"]
                cached = usage.get("input_token_details", {}).get("cache_read") or 0
                self._context.spend(price_of(model, *tokens, cached), *tokens, model)
