"""Runs a tool call as a step, after its approval."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt
from pydantic_core import to_jsonable_python

from agenttrace.adapters.langgraph import places, values
from agenttrace.adapters.langgraph.calling import Caller
from agenttrace.adapters.langgraph.interrupts import DENIED, approval
from agenttrace.adapters.tool_rules import ToolRules
from agenttrace.states import Effect
from agenttrace.tools.context import Context
from agenttrace.tools.steps.entry import KEY_WITH_CALL_ID

_PACKED = "$langgraph"
"""Marks a result that is more than the tool's plain value."""
_SERDE = JsonPlusSerializer()
_INTERRUPTIONS: WeakKeyDictionary[Context, Counter[str]] = WeakKeyDictionary()
"""By key. A safe call that was interrupted has no record, and must not take that of its sequel."""


class _Passing(BaseException):
    """Carries LangGraph's control flow through a step, which would record it as a failure."""

    def __init__(self, signal: GraphBubbleUp) -> None:
        self.signal = signal


async def call_tool(
    caller: Caller, rules: ToolRules, request: ToolCallRequest, handler: Callable[..., Any]
) -> Any:
    call = request.tool_call
    name, arguments = call["name"], call["args"]
    key, effect = places.of_tool_call(caller.context, call, request.state), rules.effect(name)
    question = approval(name, arguments)
    if name in rules.approve and not await caller.ask(f"approve:{key}", question, bool):
        return ToolMessage(DENIED, name=name, tool_call_id=call["id"], status="error")

    async def work() -> Any:
        try:
            return _recorded(await caller.call(handler, request))
        except ParentCommand as handoff:
            return _packed("handoff", handoff.args[0])
        except GraphBubbleUp as signal:
            # An external step that was left without a record would be in doubt.
            if effect is Effect.EXTERNAL and isinstance(signal, GraphInterrupt) and signal.args[0]:
                first = signal.args[0][0]
                return _packed("interrupt", [first.value, first.response_schema])
            raise _Passing(signal) from None

    probe = rules.probes.get(name)
    reconcile = (lambda given: probe(**given)) if probe else None
    interruptions = _INTERRUPTIONS.setdefault(caller.context, Counter())
    step = f"{key}+{interruptions[key]}" if interruptions[key] else key
    KEY_WITH_CALL_ID.set(step if places.is_recorded(call, request.state) else None)
    try:
        record = await caller.step(step, work, arguments, effect=effect, reconcile=reconcile)
    except _Passing as passing:
        interruptions[key] += 1
        raise passing.signal from None
    return _replayed(record, call)


def _recorded(result: Any) -> Any:
    if isinstance(result, ToolMessage) and isinstance(result.content, str):
        plain = ToolMessage(result.content, name=result.name, tool_call_id=result.tool_call_id)
        if result == plain:
            return result.content
    return _packed("result", result)


def _packed(kind: str, value: Any) -> dict[str, Any]:
    return {_PACKED: [kind, *values.dump(_SERDE, value)]}


def _replayed(record: Any, call: ToolCall) -> Any:
    if not (isinstance(record, dict) and _PACKED in record):  # also a probe's, or an operator's
        if not isinstance(record, str):
            record = json.dumps(record, ensure_ascii=False, default=to_jsonable_python)
        return ToolMessage(record, name=call["name"], tool_call_id=call["id"])
    kind, *dumped = record[_PACKED]
    value = values.load(_SERDE, *dumped)
    if kind == "handoff":
        raise ParentCommand(value)
    while kind == "interrupt":  # it returns for each earlier one that has its answer, then raises
        interrupt(value[0], response_schema=value[1])
    if isinstance(value, ToolMessage):
        value.tool_call_id = call["id"] or ""
    return value
