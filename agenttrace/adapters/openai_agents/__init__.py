"""Makes an agent of the OpenAI Agents SDK durable: its model calls and tool calls become steps."""

from agenttrace.adapters.openai_agents.team import durable

__all__ = ["durable"]
