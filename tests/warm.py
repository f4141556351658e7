"""Starts commands and supervisors as forks of a process that has imported everything.

Imports take most of the time that a test's fleet costs. What depends on how Python itself
starts is run cold: `Fleet.spawn`, a `cold` fleet, and any command with other `STARTUP` variables.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, suppress

from agenttrace.system.forks import name_process

SOCKET = "WARM_PYTHON_SOCKET"
STARTUP = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "SSL_")
WARM = ("cli", "client", "api", "plan", "graph", "deploy.local", "views")
LIBRARIES = (
    *("typer", "rich.table", "rich.live", "jsonschema", "yaml", "anyio._backends._asyncio"),
    *("uvicorn.protocols.http.auto", "uvicorn.loops.auto", "uvicorn.lifespan.off"),
)


def start(folder, **options):
    """It ends when its input is closed."""
    address = str(folder / "warm")
    with socket.create_server(address, family=socket.AF_UNIX, backlog=64) as listener:
        # The forks write their titles over these words.
        argv = [sys.executable, "-P", __file__, str(listener.fileno()), " " * 200]
        options |= {"pass_fds": [listener.fileno()], "start_new_session": True}
        server = subprocess.Popen(argv, stdin=subprocess.PIPE, **options)
    os.environ[SOCKET] = address
    return server


def run(argv, *, env, cwd, stdout, stderr, timeout=None, **options):
    """As `subprocess.run`, for `python -P -m MODULE ...` with files as its output."""
    if SOCKET not in env or _startup(env) != _startup(os.environ):
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        return subprocess.run(argv, env=env, cwd=cwd, timeout=timeout, **streams, **options)
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
        connection.connect(env[SOCKET])
        connection.settimeout(timeout)
        socket.send_fds(connection, [b"!"], [stdout.fileno(), stderr.fileno()])
        print(json.dumps([argv[3:], dict(env), str(cwd)]), file=stream, flush=True)
        return subprocess.CompletedProcess(argv, int(stream.readline()))


def capture(argv, text, **options):
    with ExitStack() as stack:
        mode = {"mode": "w+", "errors": "strict"} if text else {}
        out, err = (stack.enter_context(tempfile.TemporaryFile(**mode)) for _ in range(2))
        done = run(argv, stdout=out, stderr=err, **options)
        out.seek(0), err.seek(0)
        done.stdout, done.stderr = out.read(), err.read()
    return done


def start_supervisors_warm():
    from agenttrace.deploy.local import launcher

    launcher.run_program = run


def _startup(env):
    return {name: value for name, value in env.items() if name.startswith(STARTUP)}


def _import_everything():
    from agenttrace.deploy import roles
    from agenttrace.model import Model

    for name in WARM:
        package = importlib.import_module(f"agenttrace.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith((".bucket", ".meaning.model")):
                importlib.import_module(module.name)
    for name in LIBRARIES:
        importlib.import_module(name)
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    roles.preload()
    api = importlib.import_module("agenttrace.api.app")
    routes = api.make_routes()
    routes.openapi()  # which builds what the first request would
    routes.openapi_schema, api.make_routes = None, lambda: routes
    start_supervisors_warm()


def _become(words, env, cwd, outputs):
    os.setsid()
    for descriptor, given in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(given, descriptor)
        os.close(given)
    name_process(" ".join(["python -m", *words]))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = words, None
    sys.modules["agenttrace.system.crashpoints"].FOLDER = env.get("AGENTTRACE_CRASH_POINTS")
    warnings.filterwarnings("ignore", ".* found in sys.modules", RuntimeWarning)
    runpy.run_module(words[0], run_name="__main__", alter_sys=True)


def _serve(connection):
    """Returns only in the fork that is to be the command. It ends if the test stops waiting."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, outputs, _, _ = socket.recv_fds(connection, 1, 2)
    with connection, connection.makefile() as stream:
        request = json.loads(stream.readline())
        if not (pid := os.fork()):
            return *request, outputs
        if connection in select.select([connection, os.pidfd_open(pid)], [], [])[0]:
            os.kill(pid, signal.SIGKILL)
        with suppress(OSError):
            connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    name_process("warm python for tests")  # before any fork changes its environment
    _import_everything()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection = listener.accept()[0]
        if not os.fork():
            listener.close()
            return _become(*_serve(connection))
        connection.close()
    return None


if __name__ == "__main__":
    main()
