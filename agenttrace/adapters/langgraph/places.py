"""Names a model call or a tool call so that it is known again on a later entry."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.runnables import ensure_config

from agenttrace.adapters.langgraph.threads import threads_of
from agenttrace.text.keys import key_of
from agenttrace.tools.context import Context

STAMP = "agenttrace"
"""In the metadata of a recorded answer. LangGraph's own ids of messages differ on each entry."""
MAX_PART_CHARACTERS = 80


def of_model_call(context: Context, messages: Sequence[BaseMessage]) -> tuple[str, str]:
    """A key, and which conversation it is: the last recorded answer and what was said since."""
    said = []
    for message in reversed(messages):
        if stamp := message.response_metadata.get(STAMP):
            said.append(stamp)
            break
        if not isinstance(message, SystemMessage | ToolMessage):
            said.append(message.text)
    return f"model{_in_thread(context, 'langgraph_path')}", key_of(*said, size=8)


def of_tool_call(context: Context, call: ToolCall, state: Any) -> str:
    """A model that is not recorded gives new ids when it is asked again, so those say nothing."""
    parts = [call["name"], call["id"]] if is_recorded(call, state) else [call["name"]]
    return ":".join(_fitting(part) for part in parts if part) + _in_thread(context)


def _in_thread(context: Context, *more: str) -> str:
    """A Saver skips finished nodes, so equal calls cannot be told apart by counting them."""
    config = ensure_config()
    thread = threads_of(context).get(str(config.get("configurable", {}).get("thread_id")))
    if not thread:
        return ""
    # Not the node's task id, which is new if the checkpoint before it was not saved in time.
    about = config.get("metadata", {})
    nodes = [part.partition(":")[0] for part in about.get("langgraph_checkpoint_ns", "").split("|")]
    where = [str(about.get(name)) for name in ("langgraph_step", *more)]
    return "@" + key_of(thread.id, str(thread.run), *where, *nodes, size=6)


def is_recorded(call: ToolCall, state: Any) -> bool:
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"": state})
    for value in fields.values():
        for message in reversed(value) if isinstance(value, list) else ():
            if isinstance(message, AIMessage) and call["id"] in (
                other["id"] for other in message.tool_calls
            ):
                return STAMP in message.response_metadata
    return False


def _fitting(part: str) -> str:
    is_fit = part.isprintable() and len(part) <= MAX_PART_CHARACTERS
    return part if is_fit else key_of(part, size=16)
