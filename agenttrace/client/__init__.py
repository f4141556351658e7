"""The Python client."""

from agenttrace.client.client import Client
from agenttrace.client.run import Run

__all__ = ["Client", "Run"]
