"""Makes a Pydantic AI agent durable: `Agent(..., capabilities=[Durability()])`."""

from agenttrace.adapters.pydantic_ai.durability import Durability

__all__ = ["Durability"]
