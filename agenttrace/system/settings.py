"""What a fleet process reads from its environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agenttrace.errors import Refused
from agenttrace.system.addresses import CLUSTER, SENTINEL, checked_address

HOME_NAME = ".agenttrace"
IN_CHECKOUT = ".git/agenttrace"
DEFAULT_TENANT = "default"
S3_PREFIX = "AGENTTRACE_S3_"

# Enough that bad luck rarely spends it, few enough that a task that kills workers ends soon.
DEFAULT_INTERRUPTION_BUDGET = 5
DEFAULT_REQUESTS_A_SECOND = 100  # for each token; one API process can serve a few times that
DEFAULT_IDLE_SECONDS = 30.0
DRAIN_SECONDS = 10.0  # for running tools, when the local fleet is stopped
DEFAULT_CACHE_MB = 2048  # of carried files, on each host
DEFAULT_SANDBOX_MB = 4096  # enough for a compiler or a test suite
DEFAULT_SANDBOX_PROCESSES = 512  # threads count too


def find_home(here: Path | None = None) -> Path:
    """`AGENTTRACE_HOME`, else the nearest fleet folder from here upwards, else a new one here."""
    if named := os.environ.get("AGENTTRACE_HOME"):
        return _home_at(Path(named).expanduser().absolute())
    here = here or Path.cwd()
    for folder in (here, *here.parents):
        # Somebody else's folder, say in /tmp, must not capture our commands.
        if _is_ours(home := _home_at(folder / HOME_NAME)):
            return home
    return _home_at(here / HOME_NAME)


def project_of(home: Path) -> Path:
    """The folder that a fleet's folder is copied and moved with."""
    if home.match(IN_CHECKOUT):
        return home.parent.parent
    return home.parent if home.name == HOME_NAME else home


def _home_at(place: Path) -> Path:
    """At the top of a checkout a new one is kept where no clean-up looks, behind a link."""
    if place.name != HOME_NAME:
        return place.resolve()
    place, kept = place.parent.resolve() / HOME_NAME, place.parent.resolve() / IN_CHECKOUT
    is_link_to_kept = os.path.islink(place) and os.readlink(place) == IN_CHECKOUT
    if is_link_to_kept or not os.path.lexists(place):
        return kept.resolve() if _is_ours(kept.parent) else place
    if _is_ours(kept) and place.resolve() != kept.resolve():
        if os.path.isdir(place / "graph"):
            raise Refused(f"There are two fleets here, {place} and {kept}. Move one of them away.")
        return kept.resolve()
    return place.resolve()


def _is_ours(folder: Path) -> bool:
    return os.path.isdir(folder) and folder.stat().st_uid == os.getuid()


@dataclass(frozen=True)
class Settings:
    home: Path
    graph_url: str
    broker_url: str
    blobs: str
    """A folder, or `s3://BUCKET/PREFIX`."""
    s3: Mapping[str, str]
    interruption_budget: int
    requests_a_second: int
    idle_seconds: float
    sandbox_bytes: int
    sandbox_processes: int
    sandbox_paths: tuple[str, ...]
    public_url: str = ""
    """Where outside services reach the API."""
    meaning: str = ""
    """`off`, or a folder with the embedding model. By default it is downloaded."""
    archive_after: float | None = None
    """Seconds from a run's end until the coordinator archives it. By default it never does."""
    cache_bytes: int = DEFAULT_CACHE_MB << 20

    @property
    def workspaces(self) -> Path:
        return self.home / "workspaces"

    @classmethod
    def from_environment(cls, overrides: Mapping[str, str] | None = None) -> "Settings":
        variables = {**os.environ, **(overrides or {})}
        home = Path(variables.get("AGENTTRACE_HOME") or find_home()).expanduser().resolve()
        return cls(
            home=home,
            graph_url=_address(variables, "AGENTTRACE_GRAPH_URL", SENTINEL, CLUSTER),
            broker_url=_address(variables, "AGENTTRACE_BROKER_URL", SENTINEL),
            blobs=_blobs(variables.get("AGENTTRACE_BLOBS") or str(home / "blobs")),
            s3={
                name.removeprefix(S3_PREFIX).lower(): value
                for name, value in variables.items()
                if name.startswith(S3_PREFIX) and value
            },
            interruption_budget=_count(
                variables, "AGENTTRACE_INTERRUPTIONS", DEFAULT_INTERRUPTION_BUDGET
            ),
            requests_a_second=_count(variables, "AGENTTRACE_RATE_LIMIT", DEFAULT_REQUESTS_A_SECOND),
            public_url=_public_url(variables.get("AGENTTRACE_PUBLIC_URL", "").strip()),
            meaning=variables.get("AGENTTRACE_MEANING", "").strip(),
            cache_bytes=_count(variables, "AGENTTRACE_CACHE_MB", DEFAULT_CACHE_MB) << 20,
            idle_seconds=_idle_seconds(variables),
            archive_after=_archive_after(variables),
            sandbox_bytes=_count(variables, "AGENTTRACE_SANDBOX_MB", DEFAULT_SANDBOX_MB) << 20,
            sandbox_processes=_count(
                variables, "AGENTTRACE_SANDBOX_PROCESSES", DEFAULT_SANDBOX_PROCESSES
            ),
            sandbox_paths=tuple(
                os.path.abspath(path)
                for path in variables.get("AGENTTRACE_SANDBOX_PATHS", "").split(os.pathsep)
                if path
            ),
        )


def _idle_seconds(variables: Mapping[str, str]) -> float:
    if not (value := variables.get("AGENTTRACE_IDLE_SECONDS")):
        return DEFAULT_IDLE_SECONDS
    return _duration("AGENTTRACE_IDLE_SECONDS", value)


def _archive_after(variables: Mapping[str, str]) -> float | None:
    if not (value := variables.get("AGENTTRACE_ARCHIVE_AFTER", "").strip()):
        return None
    if value.isdecimal() and int(value):
        raise Refused(f"AGENTTRACE_ARCHIVE_AFTER needs a unit, such as {value}d.")
    return _duration("AGENTTRACE_ARCHIVE_AFTER", value)


def _duration(name: str, value: str) -> float:
    from agenttrace.plan.fields import parse_duration

    try:
        return parse_duration(value)
    except ValueError as error:
        raise Refused(f"{name}: {error}.") from None


def _public_url(url: str) -> str:
    if url and not url.startswith(("http://", "https://")):
        raise Refused("AGENTTRACE_PUBLIC_URL must be an http:// or https:// address.")
    return url.rstrip("/")


def _blobs(place: str) -> str:
    if place.startswith("s3://"):
        return place
    if "://" in place:
        raise Refused("AGENTTRACE_BLOBS must be a folder, or an s3:// address.")
    return str(Path(place).expanduser().resolve())


def _count(variables: Mapping[str, str], name: str, default: int) -> int:
    value = variables.get(name, "").strip() or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise Refused(f"{name} must be a number from 1, not {value!r}.")
    return int(value)


def _address(variables: Mapping[str, str], name: str, *kinds: str) -> str:
    return checked_address(name, variables.get(name, ""), kinds)
