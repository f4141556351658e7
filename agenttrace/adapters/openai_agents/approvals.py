"""Turns a tool call's approval into a question for an operator."""

import inspect
import json
from typing import Any

from agents import FunctionTool, ToolGuardrailFunctionOutput
from agents.run_config import ToolErrorFormatterArgs
from agents.tool import DEFAULT_APPROVAL_REJECTION_MESSAGE
from agents.tool_context import ToolContext

from agenttrace.adapters.openai_agents.keys import key_for
from agenttrace.tools.async_context import AsyncContext

SHOWN_CHARACTERS = 9000  # a question may have 10,000


async def decide(
    ctx: AsyncContext, tool: FunctionTool, context: ToolContext[Any], arguments: Any, always: bool
) -> ToolGuardrailFunctionOutput:
    call, rule = (context.tool_name, context.tool_call_id), tool.needs_approval

    async def is_needed(arguments: Any) -> bool:
        if not (callable(rule) and _are_as_the_tool_gets_them(tool, arguments)):
            return True
        said = rule(context, arguments, context.tool_call_id)
        return bool(await said if inspect.isawaitable(said) else said)

    if callable(rule) and not always:
        # Recorded, or a rule that changes its mind would run a call that was denied.
        key = key_for("needs_approval", *call)
        if not await ctx.step(key, is_needed, arguments, effect="none"):
            return ToolGuardrailFunctionOutput.allow()
    shown = json.dumps(arguments, ensure_ascii=False)
    if (more := len(shown) - SHOWN_CHARACTERS) > 0:
        shown = f"{shown[:SHOWN_CHARACTERS]} (and {more:,} more characters)"
    if await ctx.ask(key_for("approve", *call), f"Call {tool.name} with {shown}?", schema=bool):
        return ToolGuardrailFunctionOutput.allow()
    return ToolGuardrailFunctionOutput.reject_content(await _denial(context))


def _are_as_the_tool_gets_them(tool: FunctionTool, arguments: Any) -> bool:
    """As in the SDK, a rule is not trusted with what is yet to be converted or filled in."""
    from jsonschema import Draft202012Validator

    if not isinstance(arguments, dict):
        return False
    if not hasattr(tool, "__wrapped__"):  # only `function_tool` converts
        return True
    schema = tool.params_json_schema
    has_all = arguments.keys() >= schema.get("properties", {}).keys()
    return has_all and Draft202012Validator(schema).is_valid(arguments)


async def _denial(context: ToolContext[Any]) -> str:
    if not (context.run_config and (formatter := context.run_config.tool_error_formatter)):
        return DEFAULT_APPROVAL_REJECTION_MESSAGE
    said = formatter(
        ToolErrorFormatterArgs(
            kind="approval_rejected",
            tool_type="function",
            tool_name=context.tool_name,
            call_id=context.tool_call_id,
            default_message=DEFAULT_APPROVAL_REJECTION_MESSAGE,
            run_context=context,
        )
    )
    text = await said if inspect.isawaitable(said) else said
    return text or DEFAULT_APPROVAL_REJECTION_MESSAGE
