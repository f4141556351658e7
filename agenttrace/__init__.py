"""Execution memory and a worker fleet for AI agents.

The names here are the public Python interface. They load on first use, so that the command line
starts without Celery or FastAPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agenttrace.client import Client, Run
    from agenttrace.client.awaiting import AsyncClient, AsyncRun
    from agenttrace.client.claim import Claim
    from agenttrace.errors import (
        AgentTraceError,
        ClaimLost,
        Conflict,
        NotFound,
        OutcomeUnknown,
        PlanError,
        Refused,
        StepFailed,
        Suspended,
        TooLarge,
        Unavailable,
        WaitTimeout,
    )
    from agenttrace.plan.models import Plan, Procedure, Task
    from agenttrace.plan.params import Param
    from agenttrace.plan.steps import Check, Condition, Probe, Undo
    from agenttrace.tools.async_context import AsyncContext
    from agenttrace.tools.context import Context, Rejection
    from agenttrace.tools.protocol import Later
    from agenttrace.tools.registry import tool
    from agenttrace.tools.steps.running import Done
    from agenttrace.views.claims import Assignment
    from agenttrace.views.runs import Event, RunStatus, TaskView
    from agenttrace.views.steps import StepView, Usage

__all__ = [
    "AgentTraceError",
    "Assignment",
    "AsyncClient",
    "AsyncContext",
    "AsyncRun",
    "Check",
    "Claim",
    "ClaimLost",
    "Client",
    "Condition",
    "Conflict",
    "Context",
    "Done",
    "Event",
    "Later",
    "NotFound",
    "OutcomeUnknown",
    "Param",
    "Plan",
    "PlanError",
    "Probe",
    "Procedure",
    "Refused",
    "Rejection",
    "Run",
    "RunStatus",
    "StepFailed",
    "StepView",
    "Suspended",
    "Task",
    "TaskView",
    "TooLarge",
    "Unavailable",
    "Undo",
    "Usage",
    "WaitTimeout",
    "tool",
]

_MODULES = {
    "client": "Client Run",
    "client.awaiting": "AsyncClient AsyncRun",
    "client.claim": "Claim",
    "plan.models": "Plan Procedure Task",
    "plan.params": "Param",
    "plan.steps": "Check Condition Probe Undo",
    "tools.async_context": "AsyncContext",
    "tools.context": "Context Rejection",
    "tools.protocol": "Later",
    "tools.registry": "tool",
    "tools.steps.running": "Done",
    "views.claims": "Assignment",
    "views.runs": "Event RunStatus TaskView",
    "views.steps": "StepView Usage",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'agenttrace' has no attribute {name!r}")
    module = next((m for m, names in _MODULES.items() if name in names.split()), "errors")
    return getattr(import_module(f"agenttrace.{module}"), name)
