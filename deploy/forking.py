"""Starts a service as a fork of the supervisor, which has imported what it needs already."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from agenttrace.deploy import roles
from agenttrace.deploy.home import Home
from agenttrace.deploy.services import Service
from agenttrace.graph.errors import AgentTraceError
from agenttrace.graph.settings import find_home
from agenttrace.graph.states import Role


def fork(
    service: Service,
    env: Mapping[str, str],
    log: Path,
    keep: Sequence[int],
    record: Callable[[int], None],
) -> int:
    """The child waits until `record` has its pid. If the supervisor dies first, it exits."""
    if not service.argv:
        with suppress(ImportError):  # the child meets it again, and its last words are reported
            roles.preload()
    gate, opener = os.pipe()
    if (pid := os.fork()) == 0:
        _become(service, env, log, keep, gate)
    try:
        record(pid)
        os.write(opener, b"!")
    finally:
        os.close(gate)
        os.close(opener)
    return pid


def _become(
    service: Service, env: Mapping[str, str], log: Path, keep: Sequence[int], gate: int
) -> NoReturn:
    code = 1
    try:
        os.setsid()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        _let_go_of_descriptors(log, [*keep, gate])
        if os.read(gate, 1):
            os.close(gate)
            code = _run(service, env, keep)
    except AgentTraceError as error:
        print(error, file=sys.stderr)
        code = error.exit_code
    except SystemExit as leaving:
        code = int(bool(leaving.code))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _let_go_of_descriptors(log: Path, keep: Sequence[int]) -> None:
    """Overwritten and not closed, since the supervisor's objects still know them by number."""
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2 and descriptor not in keep:
            os.dup2(0, descriptor, inheritable=False)


def _run(service: Service, env: Mapping[str, str], keep: Sequence[int]) -> int:
    if service.argv:
        for descriptor in keep:
            os.set_inheritable(descriptor, True)
        os.execve(service.argv[0], service.argv, env)
    os.environ.clear()
    os.environ.update(env)
    if service.role == "coordinator":
        return roles.run_coordinator()
    if service.role == "flower":
        from agenttrace.deploy.flower import run_flower

        os.environ.pop("AGENTTRACE_FLOWER_PASSWORD", None)  # `ps` shows the home's
        return run_flower("127.0.0.1", 0, Home(find_home()).flower_url)
    assert service.pool
    assert service.slots
    return roles.run_worker(Role(service.role), service.pool, service.slots, service.tools)
