"""Sends the calls of every toolset through Pydantic AI's recording of tool calls.

By itself it wraps only some kinds of toolset, which must have an id and be there when the agent is
built. Any other would repeat its effects. So it is given one toolset, which carries all calls.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext, ToolDenied
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from agenttrace.adapters.pydantic_ai.conversations import CONVERSATION, step_key
from agenttrace.adapters.pydantic_ai.waits import is_approved
from agenttrace.adapters.tool_rules import ToolRules
from agenttrace.states import Effect

CALL: ContextVar[ToolCallPart | None] = ContextVar("tool_call", default=None)
"""As the model made it. A toolset sees neither a prefix nor the arguments as they were sent."""


@dataclass(kw_only=True)
class ToolStep(ToolsetTool[Any]):
    """One call, in the form of the tool that the carrier is asked to run."""

    key: str
    arguments: list[Any]
    run: Callable[[RunContext[Any]], Awaitable[Any]]
    effect: Effect = Effect.NONE
    probe: Callable[..., Any] | None = None


class Carrier(FunctionToolset[Any]):
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        assert isinstance(tool, ToolStep)
        return await tool.run(ctx)


@dataclass
class SteppedToolset(WrapperToolset[Any]):
    carrier: AbstractToolset[Any]
    """With Pydantic AI's recording around it."""
    rules: ToolRules

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        if conversation := CONVERSATION.get():
            conversation.tools.update(tools)
        return {name: self._with_recorded_validator(name, tool) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = CALL.get()
        if not call or call.tool_call_id != ctx.tool_call_id:
            call = ToolCallPart(name, tool_args, ctx.tool_call_id or "")
        rules, seen = self.rules, call.tool_name
        if name in rules.approve and seen not in rules.approve and not await is_approved(call):
            return ToolDenied()
        if tool.tool_def.durable is False:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        ruled = seen if seen in rules.probes or rules.effect(seen) is not Effect.EXTERNAL else name
        probe = rules.probes.get(ruled)
        step = self._step(
            tool,
            step_key(seen, call.tool_call_id),
            [call.args_as_dict()],  # validation may add what differs each time, such as a new id
            lambda inside: self.wrapped.call_tool(name, tool_args, inside, tool),
        )
        step.effect, step.probe = rules.effect(ruled), probe and (lambda *_: probe(**tool_args))
        return await self.carrier.call_tool(name, tool_args, ctx, step)

    def _with_recorded_validator(self, name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
        """On a replay it would see the tool's effect, and might refuse the call that made it."""
        if not (validator := tool.args_validator_func) or tool.tool_def.durable is False:
            return tool

        async def recorded(ctx: RunContext[Any], /, **arguments: Any) -> None:
            async def validate(inside: RunContext[Any]) -> None:
                if inspect.isawaitable(result := validator(inside, **arguments)):
                    await result

            key = step_key("validate", name, ctx.tool_call_id or "")
            step = self._step(tool, key, [], validate)
            await self.carrier.call_tool(name, arguments, ctx, step)

        return replace(tool, args_validator_func=recorded)

    def _step(
        self,
        tool: ToolsetTool[Any],
        key: str,
        arguments: list[Any],
        run: Callable[[RunContext[Any]], Awaitable[Any]],
    ) -> ToolStep:
        conversation = CONVERSATION.get()
        if conversation and conversation.is_branch:  # some models number their calls from 0
            arguments = [*arguments, conversation.name]
        return ToolStep(
            toolset=self,
            tool_def=tool.tool_def,
            max_retries=tool.max_retries,
            args_validator=tool.args_validator,
            key=key,
            arguments=arguments,
            run=run,
        )
