"""Stops the fleets that a test run leaves, however it ends. It acts when its input is closed."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from agenttrace import AgentTraceError
from agenttrace.deploy.local import children, shutdown
from agenttrace.deploy.local.home import Home


def start(folder):
    """In a session of its own, which Ctrl-C does not reach."""
    argv = [sys.executable, "-P", __file__, folder]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True)


def living(folder):
    homes = {Home(record.parent.parent) for record in folder.glob("**/run/process-*")}
    return {home.path: found for home in homes if (found := children.recorded(home))}


def reap(folder):
    while fleets := living(folder):
        for path, found in fleets.items():
            supervisors = [child for child in found if child.service.role == "supervisor"]
            for child in supervisors:
                child.signal(signal.SIGKILL)
            with suppress(AgentTraceError, OSError):
                shutdown.stop_all(Home(path), [c for c in found if c not in supervisors], 0)


if __name__ == "__main__":
    sys.stdin.read()
    reap(Path(sys.argv[1]))
