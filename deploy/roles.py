"""Runs a coordinator or a worker in this process, for the command line and for the supervisor."""

import gc
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from agenttrace.deploy.logs import set_up_logging
from agenttrace.states import Role
from agenttrace.system.settings import Settings

LIBRARIES = (
    "agenttrace.coordinator.service",
    "agenttrace.workers.service",
    "celery.app.amqp",
    "celery.apps.worker",
    "celery.concurrency.prefork",
    "celery.worker.components",
    "celery.worker.consumer",
    "kombu.transport.redis",
)


@cache
def preload(*modules: str) -> None:
    """Import once what the roles need. A role that is forked after this starts at once."""
    gc.disable()
    for name in modules or LIBRARIES:
        import_module(name)
    _build_models()
    gc.freeze()
    gc.enable()


def _build_models() -> None:
    """Or each slot would, at its first task."""
    from agenttrace.graph.machine import records, snapshot
    from agenttrace.graph.store.schedule import lanes
    from agenttrace.plan.models import Check, Task
    from agenttrace.views.runs import CheckView

    stored = snapshot.RunContext, records.Lease, lanes.Member, lanes.Route
    for model in (*stored, records.Report, records.Failure, Task, Check, CheckView):
        model.model_rebuild()


def run_coordinator() -> int:
    from agenttrace.coordinator.service import Coordinator

    set_up_logging()
    Coordinator(Settings.from_environment()).run()
    return 0


def run_worker(role: Role, pool: str, slots: int, tool_sources: Sequence[str]) -> int:
    from agenttrace.workers.service import Worker

    set_up_logging()
    return Worker(Settings.from_environment(), role, pool, slots, tool_sources).run()
