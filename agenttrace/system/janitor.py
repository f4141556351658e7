"""Removes what a command has made for itself, even if the command is killed."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def removing(*paths: Path) -> Iterator[int]:
    """Gives a process group, whose members are ended as well."""
    script = 'read _; rm -rf -- "$@"; kill -KILL 0'  # `read` returns once we are gone
    argv = ["/bin/sh", "-c", script, "janitor", *map(str, paths)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, process_group=0) as janitor:
        yield janitor.pid
