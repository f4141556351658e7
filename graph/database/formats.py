"""The number of the stored format, and the names of the graphs in it."""

from agenttrace.errors import Refused

FORMAT_VERSION = 5
MOVED_IN = 2  # the format since which graphs have their present names. Later ones only add to it.
ROSTER_NAME = "agenttrace-fleet"
TENANT_PREFIX = "agenttrace."
STORED_PREFIX = f"agenttrace{MOVED_IN}:"
UPGRADE_FOLDER = "upgrade"  # in the fleet's home


def stored_name(name: str) -> str:
    """Where a graph is kept. Under its plain name is a signpost, which older releases refuse."""
    return STORED_PREFIX + name


def require_readable(what: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refused(
            f"{what} is in format {version}, and this AgentTrace reads up to {FORMAT_VERSION}. "
            "Upgrade AgentTrace."
        )
