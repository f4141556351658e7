"""What a fleet process reads from its environment."""

import gc
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agenttrace.graph.errors import Refused

HOME_NAME = ".agenttrace"
DEFAULT_TENANT = "default"

# Enough that bad luck rarely spends it, few enough that a task that kills workers ends soon.
DEFAULT_INTERRUPTION_BUDGET = 5
DEFAULT_REQUESTS_A_SECOND = 100  # for each token; one API process can serve a few times that


def find_home() -> Path:
    """`AGENTTRACE_HOME`, else the nearest fleet folder from here upwards, else a new one here."""
    if named := os.environ.get("AGENTTRACE_HOME"):
        return Path(named).expanduser().resolve()
    here = Path.cwd()
    for folder in (here, *here.parents):
        home = folder / HOME_NAME
        # Somebody else's folder, say in /tmp, must not capture our commands.
        if home.is_dir() and home.stat().st_uid == os.getuid():
            return home.resolve()
    return here / HOME_NAME


def announce_ready() -> None:
    """Tell the local supervisor, if it started this process, that it can do its job."""
    if name := os.environ.pop("AGENTTRACE_READY_FILE", None):
        Path(name).touch()


@dataclass(frozen=True)
class Settings:
    home: Path
    graph_url: str
    broker_url: str
    blob_folder: Path
    interruption_budget: int
    requests_a_second: int

    @classmethod
    def from_environment(cls, overrides: Mapping[str, str] | None = None) -> "Settings":
        variables = {**os.environ, **(overrides or {})}
        home = Path(variables.get("AGENTTRACE_HOME") or find_home()).expanduser().resolve()
        return cls(
            home=home,
            graph_url=_address(variables, "AGENTTRACE_GRAPH_URL"),
            broker_url=_address(variables, "AGENTTRACE_BROKER_URL"),
            blob_folder=Path(variables.get("AGENTTRACE_BLOBS") or home / "blobs").resolve(),
            interruption_budget=_count(
                variables, "AGENTTRACE_INTERRUPTIONS", DEFAULT_INTERRUPTION_BUDGET
            ),
            requests_a_second=_count(variables, "AGENTTRACE_RATE_LIMIT", DEFAULT_REQUESTS_A_SECOND),
        )


def _count(variables: Mapping[str, str], name: str, default: int) -> int:
    value = variables.get(name, str(default))
    if not value.isdecimal() or int(value) < 1:
        raise Refused(f"{name} must be a number from 1, not {value!r}.")
    return int(value)


def _address(variables: Mapping[str, str], name: str) -> str:
    value = variables.get(name, "")
    if not value.startswith(("redis://", "rediss://", "unix://")):
        raise Refused(f"{name} must be a redis://, rediss:// or unix:// address.")
    return value


def collect_garbage_rarely() -> None:
    """A batch or a plan makes many objects and few cycles, and each search walks all that live."""
    gc.freeze()  # also keeps the pages that forks share from being copied
    gc.set_threshold(50_000, 20, 20)
