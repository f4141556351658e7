"""Makes LangGraph graphs and LangChain agents durable."""

from agenttrace.adapters.langgraph.durability import Durability
from agenttrace.adapters.langgraph.interrupts import aanswer, answer
from agenttrace.adapters.langgraph.saver import Saver

__all__ = ["Durability", "Saver", "aanswer", "answer"]
