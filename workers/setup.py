"""What all the processes of one worker have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agenttrace.states import Role
from agenttrace.system.settings import Settings


@dataclass(frozen=True)
class WorkerSetup:
    settings: Settings
    role: Role
    name: str
    tool_sources: Sequence[str]
    environment: Mapping[str, str]
    """As the worker was started with, before Celery added to it."""
    quarantine: int
    """A file that the worker's slots share, to lock."""
