"""The middleware that records an agent's model calls and tool calls."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from agenttrace.adapters.langgraph.calling import Caller, finished
from agenttrace.adapters.langgraph.models import call_model
from agenttrace.adapters.langgraph.tools import call_tool
from agenttrace.adapters.tool_rules import ToolRules
from agenttrace.errors import Refused
from agenttrace.tools.context import EffectName


class Durability(AgentMiddleware[Any, Any, Any]):
    """Put it last in `middleware`, so that it records the calls as the others have made them."""

    def __init__(
        self,
        *,
        effects: Mapping[str, EffectName] | None = None,
        reconcile: Mapping[str, Callable[..., Any]] | None = None,
        approve: Collection[str] = (),
    ) -> None:
        self._rules = ToolRules(effects, reconcile, approve)
        self._offered: set[str] = set()
        """The tools that the model was told of. Other middleware may add some to the agent's."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        caller = Caller.current(awaits=False)
        return finished(self._model(caller, request, handler)) if caller else handler(request)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        caller = Caller.current(awaits=True)
        return await (self._model(caller, request, handler) if caller else handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        caller = Caller.current(awaits=False)
        return finished(self._tool(caller, request, handler)) if caller else handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        caller = Caller.current(awaits=True)
        return await (self._tool(caller, request, handler) if caller else handler(request))

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` for a hand-built graph, with the same options."""
        node = ToolNode(
            tools,
            wrap_tool_call=self.wrap_tool_call,
            awrap_tool_call=self.awrap_tool_call,
            **options,
        )
        self._require_known(node.tools_by_name)
        return node

    def model(
        self, model: Runnable[LanguageModelInput, Any]
    ) -> Runnable[LanguageModelInput, BaseMessage]:
        """A chat model for a hand-built graph. Bind its tools first."""

        async def call(given: LanguageModelInput, awaits: bool) -> BaseMessage:
            if not (caller := Caller.current(awaits)):
                reply: BaseMessage = await model.ainvoke(given) if awaits else model.invoke(given)
                return reply

            async def ask() -> ModelResponse[Any]:
                reply = await caller.call(model.ainvoke if awaits else model.invoke, given)
                if not isinstance(reply, BaseMessage):
                    raise Refused("`Durability.model` takes a model that returns a message.")
                return ModelResponse([reply])

            return (await call_model(caller, _as_messages(given), ask)).result[0]

        async def awaiting(given: LanguageModelInput) -> BaseMessage:
            return await call(given, True)

        return RunnableLambda(lambda given: finished(call(given, False)), awaiting, name="model")

    async def _model(
        self, caller: Caller, request: ModelRequest[Any], handler: Callable[..., Any]
    ) -> ModelResponse[Any]:
        self._offered.update(tool.name for tool in request.tools if isinstance(tool, BaseTool))
        conversation = request.state.get("messages") or request.messages
        schema = getattr(request.response_format, "schema", None)
        return await call_model(caller, conversation, lambda: caller.call(handler, request), schema)

    async def _tool(
        self, caller: Caller, request: ToolCallRequest, handler: Callable[..., Any]
    ) -> Any:
        tools = filter(None, [*request.runtime.tools, request.tool])
        self._require_known({tool.name for tool in tools} | self._offered)
        return await call_tool(caller, self._rules, request, handler)

    def _require_known(self, tools: Collection[str]) -> None:
        if unknown := self._rules.unknown(tools):
            raise Refused(
                f"Durability names {', '.join(unknown)}, but the tools are "
                f"{', '.join(sorted(tools))}."
            )


def _as_messages(given: LanguageModelInput) -> Sequence[BaseMessage]:
    if isinstance(given, PromptValue):
        return given.to_messages()
    return [HumanMessage(given)] if isinstance(given, str) else convert_to_messages(given)
