"""A model whose calls are safe steps."""

import asyncio
import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import cached_property
from typing import Any

from agents import Agent, Model, ModelBehaviorError, ModelProvider, ModelResponse, ModelSettings
from agents.items import TResponseStreamEvent

from agenttrace.adapters.model_calls import MODEL_RETRIES, is_passing, price_of
from agenttrace.adapters.openai_agents import conversations
from agenttrace.adapters.openai_agents.answers import Answer
from agenttrace.errors import Refused
from agenttrace.tools.async_context import AsyncContext

EMITTED_CHARACTERS = 5000  # within the limit of `emit`, however they are escaped
_LAST_EVENTS = {"response.completed", "response.incomplete", "response.failed"}
_ERROR_EVENTS = {"error", "response.error"}
_DEFAULTS_BY_NAME = ("reasoning", "verbosity")


class IncompleteStream(ConnectionError):
    pass


class DurableModel(Model):
    """Stands for an agent's model during one turn."""

    def __init__(
        self, agent: Agent[Any], given: str | Model | None, provider: ModelProvider | None
    ) -> None:
        self.given, self._agent, self._provider = given, agent, provider

    @cached_property
    def _inner(self) -> Model:
        if isinstance(self.given, Model):
            return self.given
        return (self._provider or conversations.current().provider).get_model(self.given)

    @property
    def model(self) -> str | None:
        """Its name, as the SDK's own models have it."""
        name = getattr(self.given, "model", self.given)
        name = getattr(self._inner, "model", None) if name is None else name
        return name if isinstance(name, str) else None

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: Any,
        output_schema: Any,
        handoffs: Any,
        tracing: Any,
        **options: Any,
    ) -> ModelResponse:
        settings = self._with_defaults(model_settings, bool(tools or handoffs), options)
        response: ModelResponse | None = None

        async def call() -> Answer:
            nonlocal response
            response = await self._inner.get_response(
                system_instructions=system_instructions,
                input=input,
                model_settings=settings,
                tools=tools,
                output_schema=output_schema,
                handoffs=handoffs,
                tracing=tracing,
                **options,
            )
            return Answer.of_response(response, self.model)

        answer = await self._step(call, input, settings)
        return response or answer.as_response()

    async def stream_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: Any,
        output_schema: Any,
        handoffs: Any,
        tracing: Any,
        **options: Any,
    ) -> AsyncIterator[TResponseStreamEvent]:
        settings = self._with_defaults(model_settings, bool(tools or handoffs), options)
        request = system_instructions, input, settings, tools, output_schema, handoffs, tracing
        relay = _Relay(_context())

        async def call() -> Answer:
            await relay.pass_on(self._inner.stream_response(*request, **options))
            return Answer.of_stream(relay.last, self.model)

        step = asyncio.create_task(self._step(call, input, settings))
        step.add_done_callback(lambda _: relay.events.put_nowait(None))
        try:
            while (event := await relay.events.get()) is not None:
                yield event
            answer = step.result()
        finally:
            step.cancel()
            await asyncio.gather(step, return_exceptions=True)
        # The last event lets the tools start, so it is held back until the answer is recorded.
        for event in [relay.last] if relay.last else answer.as_stream():
            yield event

    async def _step(
        self, call: Callable[[], Awaitable[Answer]], input: Any, settings: ModelSettings
    ) -> Answer:
        ctx, conversation = _context(), conversations.current()

        async def call_and_count() -> Answer:
            answer = await call()
            tokens = answer.usage["input_tokens"], answer.usage["output_tokens"]
            cached = (answer.usage["input_tokens_details"] or {}).get("cached_tokens") or 0
            name = answer.model and answer.model.rpartition("/")[2]
            await ctx.spend(price_of(name, *tokens, cached), *tokens, model=answer.model)
            return answer

        key = await conversation.next_key(ctx, self._agent.name, input)
        answer = await ctx.step(
            key, call_and_count, effect="none", retries=MODEL_RETRIES, retry_if=is_passing
        )
        if settings.timeout is not None:
            # A call that the SDK gave up on is made again by a replay. If it now asks for other
            # tool calls, the entry must count as differing, so that no effect is repeated.
            calls = [item["call_id"] for item in answer.output if "call_id" in item]
            await ctx.step(f"{key}:calls", len, calls, effect="none")
        conversation.answers += 1
        return answer

    def _with_defaults(
        self, settings: ModelSettings, has_tools: bool, options: dict[str, Any]
    ) -> ModelSettings:
        """The runner leaves out the defaults of a model's name when it is given an object."""
        own = self._agent.model_settings
        left_out = {
            name: getattr(own, name)
            for name in _DEFAULTS_BY_NAME
            if getattr(settings, name) is None and getattr(own, name) is not None
        }
        if not left_out:
            return settings
        return self._get_request_settings(
            dataclasses.replace(settings, **left_out),
            prompt=options.get("prompt"),
            has_tools=has_tools,
            implicit_fields=set(left_out),
        )

    # The runner's other calls are passed on, so that a request is the same as outside a task.

    def get_live_input_mode(self) -> Any:
        """Never "steer": a call that was cancelled for new input would leave a gap in a replay."""
        return "defer" if self._inner.get_live_input_mode() == "defer" else "queue"

    def _get_request_settings(self, settings: ModelSettings, **facts: Any) -> ModelSettings:
        return self._inner._get_request_settings(settings, **facts)

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self._inner, "_supports_default_prompt_cache_key", bool)())

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._inner._cleanup_on_run_end(owner)


class _Relay:
    """Hands a stream's events to the runner, and its text to whoever follows the task."""

    def __init__(self, ctx: AsyncContext) -> None:
        self.events: asyncio.Queue[TResponseStreamEvent | None] = asyncio.Queue()
        self.last: Any = None
        self._ctx = ctx
        self._has_emitted = False

    async def pass_on(self, stream: AsyncIterator[Any]) -> None:
        if self._has_emitted:  # the text of a stream that was cut begins again
            await self._ctx.emit("\n")
        self._has_emitted, last, done = False, None, []
        try:
            async for event in stream:
                if event.type in _LAST_EVENTS | _ERROR_EVENTS:
                    last = event
                    continue
                if event.type == "response.output_text.delta":
                    await self._emit(event.delta)
                elif event.type == "response.output_item.done":
                    done.append(event)
                self.events.put_nowait(event)
        finally:
            if isinstance(stream, AsyncGenerator):
                await stream.aclose()
        if last is None:
            raise IncompleteStream("the model's stream ended before its answer did")
        is_pause = getattr(getattr(last, "_agents_control", None), "checkpoint_reason", None)
        if last.type != "response.completed" and not is_pause:
            raise ModelBehaviorError(f"The model's stream ended with {last.type}.")
        items = [event.item for event in sorted(done, key=lambda event: event.output_index)]
        # Some providers send the items only one by one, and not again in the last event.
        last.response.output = last.response.output or items
        self.last = last

    async def _emit(self, text: str) -> None:
        for start in range(0, len(text), EMITTED_CHARACTERS):
            self._has_emitted = True
            await self._ctx.emit(text[start : start + EMITTED_CHARACTERS])


def _context() -> AsyncContext:
    if not (ctx := AsyncContext.current()):
        raise Refused("This model was taken from a durable agent in a task, and is used outside.")
    return ctx
