"""Execution memory and a worker fleet for AI agents.

The names here are the public Python interface. They load on first use, so that the command line
starts without Celery or FastAPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agenttrace.client import Client, Run
    from agenttrace.client.claim import Claim
    from agenttrace.errors import (
        AgentTraceError,
        ClaimLost,
        Conflict,
        NotFound,
        OutcomeUnknown,
        PlanError,
        Refused,
        Unavailable,
        WaitTimeout,
    )
    from agenttrace.plan.models import Check, Plan, Probe, Procedure, Task
    from agenttrace.tools.context import Context, Later
    from agenttrace.tools.registry import tool
    from agenttrace.views.claims import Assignment
    from agenttrace.views.runs import Event, RunStatus, TaskView

__all__ = [
    "AgentTraceError",
    "Assignment",
    "Check",
    "Claim",
    "ClaimLost",
    "Client",
    "Conflict",
    "Context",
    "Event",
    "Later",
    "NotFound",
    "OutcomeUnknown",
    "Plan",
    "PlanError",
    "Probe",
    "Procedure",
    "Refused",
    "Run",
    "RunStatus",
    "Task",
    "TaskView",
    "Unavailable",
    "WaitTimeout",
    "tool",
]

# From the quickest to import to the slowest.
_MODULES = (
    "errors",
    "tools.context",
    "tools.registry",
    "plan.models",
    "views.runs",
    "client",
    "client.claim",
    "views.claims",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"agenttrace.{module}"), name, None):
            return found
    raise AttributeError(f"module 'agenttrace' has no attribute {name!r}")
