"""Stops a fleet in order: workers drain while the database can still take their reports."""

import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from agenttrace.deploy.local.children import Child
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.services import SERVERS
from agenttrace.workers.guard import tree
from agenttrace.workers.guard.folders import end_leftovers, guard_folders

STOP_SECONDS = 6.0  # a tool's grace, and its report
DATABASE_STOP_SECONDS = 30.0


def stop_all(home: Home, children: Sequence[Child], drain_seconds: float) -> None:
    stores = [child for child in children if child.service.role in SERVERS]
    roles = [child for child in children if child not in stores]
    for child in roles:
        child.drain()
    if not wait_until_gone(roles, drain_seconds):
        # A guard takes TERM to mean: stop the tool, and do not hold it against the task.
        for guard in _guards(home, roles):
            with suppress(psutil.NoSuchProcess):
                guard.terminate()
        wait_until_gone(roles, STOP_SECONDS)
    guards = _guards(home, roles)
    _kill(roles)
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(tree.is_alive, guards)) and time.monotonic() < deadline:
        time.sleep(0.02)
    end_leftovers(home.path)
    _kill([child for child in stores if child.service.role == "sentinel"])  # or they fail over
    for child in stores:
        child.drain()
    wait_until_gone(stores, DATABASE_STOP_SECONDS)
    _kill(stores)
    for child in stores:
        Path(home.socket(child.service.role)).unlink(missing_ok=True)


def wait_until_gone(children: Sequence[Child], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(child.is_alive for child in children):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True


def _guards(home: Home, workers: Sequence[Child]) -> list[psutil.Process]:
    """Not those of workers that somebody started by hand."""
    ours, found = {worker.process for worker in workers}, []
    for folder in guard_folders(home.path):
        with suppress(psutil.NoSuchProcess):
            guard = tree.recorded_process(folder.guard)
            if guard and not ours.isdisjoint(guard.parents()):
                found.append(guard)
    return found


def _kill(children: Sequence[Child]) -> None:
    for child in children:
        child.signal(signal.SIGKILL)
    wait_until_gone(children, STOP_SECONDS)
    for child in children:
        child.bury()
