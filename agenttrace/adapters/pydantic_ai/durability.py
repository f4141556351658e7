"""The capability that a user adds to an agent."""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, aclosing
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    ValidatedToolArgs,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.messages import AgentStreamEvent, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, FunctionToolset

from agenttrace.adapters.model_calls import MODEL_RETRIES
from agenttrace.adapters.pydantic_ai import conversations
from agenttrace.adapters.pydantic_ai.backend import StepBackend
from agenttrace.adapters.pydantic_ai.conversations import CONVERSATION, IS_BRANCH
from agenttrace.adapters.pydantic_ai.given_models import GivenModels
from agenttrace.adapters.pydantic_ai.models import emit_text
from agenttrace.adapters.pydantic_ai.toolsets import CALL, Carrier, SteppedToolset
from agenttrace.adapters.pydantic_ai.waits import SignalWaiter, is_approved
from agenttrace.adapters.tool_rules import ToolRules
from agenttrace.errors import Refused, Suspended
from agenttrace.tools.context import Context, EffectName

log = logging.getLogger(__name__)


class Durability(BaseDurabilityCapability[Any]):
    """Makes an agent's model calls and tool calls steps of the task that runs it.

    A tool is external unless `effects` says otherwise. A probe in `reconcile` gets its tool's
    arguments as keywords. The tools in `approve` ask first. `models` names the model objects that
    other capabilities switch to. Outside a task it changes nothing.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="AgentTrace",
        durable_unit_noun="step",
        durable_container_noun="task",
        codec=JSON_CODEC,
        wrapped_toolset_kinds=frozenset({"function"}),  # the carrier's kind
        control_flow_error_types=(Suspended,),
    )

    def __init__(
        self,
        *,
        effects: Mapping[str, EffectName] | None = None,
        reconcile: Mapping[str, Callable[..., Any]] | None = None,
        approve: Collection[str] = (),
        models: Mapping[str, Model] | None = None,
        model_retries: int = MODEL_RETRIES,
    ) -> None:
        super().__init__(models=models, event_stream_handler=emit_text)
        self._rules = ToolRules(effects, reconcile, approve)
        self._steps = StepBackend(model_retries)
        self._carrier = Carrier(id="agenttrace")
        self._given = GivenModels()

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        return super().for_agent(_Carried(agent, self._carrier))

    @property
    def in_durable_context(self) -> bool:
        return Context.current() is not None

    def get_durable_operation_backend(self) -> StepBackend:
        return self._steps

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        if not self.in_durable_context:
            return None
        IS_BRANCH.set(conversations.is_in_branch())  # `wrap_run` has an asyncio task of its own
        carrier = super().get_wrapper_toolset(self._carrier)
        assert carrier
        return toolset.visit_and_replace(lambda leaf: SteppedToolset(leaf, carrier, self._rules))

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await handler()
        with ExitStack() as stack:
            conversation = await conversations.begin(self.name, ctx)
            stack.callback(CONVERSATION.reset, CONVERSATION.set(conversation))
            is_own = ctx.model_id or (self.agent and ctx.model is self.agent.model)
            if isinstance(ctx.model, Model) and not is_own:
                stack.enter_context(self._given.registered(ctx.model, self.register_model))
            return await super().wrap_run(ctx, handler=handler)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        conversation = CONVERSATION.get()
        if self.in_durable_context and conversation and not conversation.is_checked:
            conversation.is_checked = True
            self._check_names(ctx, conversation.tools | {tool.name for tool in tool_defs})
        return await super().prepare_tools(ctx, tool_defs)

    def _check_names(self, ctx: RunContext[Any], known: set[str]) -> None:
        leaves: list[AbstractToolset[Any]] = []
        for toolset in ctx.agent.toolsets if ctx.agent else ():
            toolset.apply(leaves.append)
        known.update(*(leaf.tools for leaf in leaves if isinstance(leaf, FunctionToolset)))
        if not (unknown := self._rules.unknown(known)):
            return
        problem = (
            f"Durability names {', '.join(unknown)}, but the tools of the agent {self.name!r} "
            f"are: {', '.join(sorted(known)) or 'none'}."
        )
        if not any(isinstance(leaf, DynamicToolset) for leaf in leaves):
            raise Refused(f"{problem} Correct the name.")
        log.warning("%s Unless a dynamic toolset adds it later, correct the name.", problem)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        if not self.in_durable_context:
            return await handler(args)
        if call.tool_name in self._rules.approve and not await is_approved(call):
            return ToolDenied()
        token = CALL.set(call)
        try:
            return await super().wrap_tool_execute(
                ctx, call=call, tool_def=tool_def, args=args, handler=handler
            )
        finally:
            CALL.reset(token)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if not (self.in_durable_context and requests.approvals):
            return None

        async def decide(call: ToolCallPart) -> tuple[str, bool]:
            asks_later = call.tool_name in self._rules.approve
            return call.tool_call_id, asks_later or await is_approved(call)

        answers = await asyncio.gather(*map(decide, requests.approvals))
        return requests.build_results(approvals=dict(answers))

    async def durable_sleep(self, seconds: float) -> None:
        await conversations.task_context().sleep(conversations.own_key("sleep"), max(seconds, 0))

    def external_event_waiter(self) -> SignalWaiter:
        return SignalWaiter()

    # `emit_text` is to see a model's stream where there is one. It must not make a run stream, nor
    # get the run's other events, each of which would be a step.

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return False

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        unchanged: Any = AbstractCapability.wrap_run_event_stream(self, ctx, stream=stream)
        async with aclosing(unchanged):
            async for event in unchanged:
                yield event


class _Carried(WrapperAgent[Any, Any]):
    """An agent as the base class is to see it, so that it needs no name, model or toolset ids."""

    def __init__(self, agent: AbstractAgent[Any, Any], carrier: Carrier) -> None:
        super().__init__(agent)
        self._carrier = carrier

    @property
    def name(self) -> str | None:
        return self.wrapped.name or "agent"

    @name.setter
    def name(self, value: str | None) -> None:
        self.wrapped.name = value

    @property
    def model(self) -> Model | str:
        return self.wrapped.model or "given-to-each-run"

    @property
    def toolsets(self) -> Sequence[AbstractToolset[Any]]:
        return [self._carrier]
