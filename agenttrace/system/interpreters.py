"""Runs our modules in the Python of the user's tools, which need not be the fleet's."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from agenttrace import release
from agenttrace.errors import Refused

VARIABLE = "AGENTTRACE_PYTHON"
FLEETS = sys.executable  # `visiting` corrects it
OLDEST_PYTHON, OLDEST_PYDANTIC = "3.10", "2.11"
_VERSIONS = """
import json, platform
from importlib import metadata
def version(name):
    try: return metadata.version(name)
    except metadata.PackageNotFoundError: return ""
print(json.dumps([platform.python_version(), *map(version, NAMES)]))
""".replace("NAMES", repr(["pydantic", "PyYAML", "agenttrace-client"]))


def python_for_tools(environment: Mapping[str, str] = os.environ) -> str:
    return environment.get(VARIABLE) or sys.executable


def module_command(python: str, module: str) -> list[str]:
    """Another Python gets this release's code, so no two releases ever talk to each other there."""
    # Unbuffered, for what extensions in C print.
    if python == sys.executable:
        return [python, "-P", "-u", "-m", module]
    return visiting_command(python, module)


def visiting_command(python: str, module: str) -> list[str]:
    """Works in any Python that tools may have, and with the client alone."""
    return [python, "-u", str(Path(__file__).with_name("visiting.py")), sys.executable, module]


def checked_python(given: str | os.PathLike[str]) -> str:
    """A Python, or the folder of an environment. Its links are kept, since they make it one."""
    import shutil
    import subprocess

    place = os.path.expanduser(given)
    place = os.path.join(place, "bin", "python") if os.path.isdir(place) else place
    if not (found := shutil.which(place)):
        raise Refused(f"There is no Python at {place}, in which tools could run.")
    if (python := os.path.abspath(found)) == sys.executable:
        return python
    try:
        asked = subprocess.run([python, "-c", _VERSIONS], capture_output=True, cwd="/", timeout=60)
        own, pydantic, yaml, client = json.loads(asked.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        own = pydantic = yaml = client = ""
    if release.is_older(own, OLDEST_PYTHON):
        raise Refused(f"Tools need Python {OLDEST_PYTHON} or later, and {python} is none.")
    if release.is_older(pydantic, OLDEST_PYDANTIC) or not yaml:
        raise Refused(f"Tools cannot run in {python} yet. Install agenttrace-client there.")
    if release.is_older(release.VERSION, client):
        raise Refused(
            f"Tools cannot run in {python}. {release.too_old_a_fleet(release.VERSION, client)}"
        )
    return python
