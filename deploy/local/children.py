"""The supervisor's processes. Each is on record before it runs, so a successor finds them all."""

import json
import os
import shutil
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from agenttrace.deploy.local.forking import fork
from agenttrace.deploy.local.home import Home, note_format, read_json, write_privately
from agenttrace.deploy.local.location import is_unused_copy
from agenttrace.deploy.local.replication import Replication
from agenttrace.deploy.local.services import SERVERS, Service
from agenttrace.workers.guard import tree

MAX_LOG_BYTES = 10 << 20


@dataclass
class Child:
    service: Service
    process: psutil.Process
    folder: Path
    is_ours: bool = False
    """False if an earlier supervisor started it, so that its exit code cannot be known."""
    exit_code: int | None = None
    log_offset: int = 0
    draining_since: float | None = None
    was_ready: bool = False

    @property
    def started_ns(self) -> int:
        return int(self.folder.name.removeprefix("process-"))

    @property
    def is_alive(self) -> bool:
        if not self.is_ours:
            return tree.is_alive(self.process)
        if self.exit_code is None and (dead := os.waitpid(self.process.pid, os.WNOHANG))[0]:
            self.exit_code = os.waitstatus_to_exitcode(dead[1])
        return self.exit_code is None

    def is_ready(self, home: Home) -> bool:
        if self.was_ready:
            return True
        if self.service.role not in SERVERS:
            self.was_ready = (self.folder / "ready").exists()
        elif replication := Replication.of(home):
            self.was_ready = replication.is_ready(self.service)
        else:
            self.was_ready = _answers_ping(home.socket(self.service.role))
        return self.was_ready

    def signal(self, number: signal.Signals) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(number)

    def drain(self) -> None:
        if self.draining_since is None:
            self.draining_since = time.monotonic()
            with suppress(FileNotFoundError):
                (self.folder / "draining").touch()
            self.signal(signal.SIGTERM)
            self.signal(signal.SIGCONT)

    def bury(self) -> None:
        # What it forked, such as a log rewrite, would keep the database's lock.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def last_words(self, home: Home) -> str:
        with log_path(home, self.service).open("rb") as log:
            log.seek(self.log_offset)
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it said nothing"


def log_path(home: Home, service: Service) -> Path:
    return home.logs / f"{service.role}.log"


def start(home: Home, service: Service, env: Mapping[str, str], keep: Sequence[int]) -> Child:
    folder = home.run / f"process-{time.time_ns()}"
    folder.mkdir()
    path = log_path(home, service)
    if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
        path.replace(path.with_suffix(".log.old"))
    path.touch()
    offset = path.stat().st_size
    env = {**env, "AGENTTRACE_READY_FILE": str(folder / "ready")}
    try:
        pid = fork(service, env, path, keep, lambda pid: record(folder, service, pid))
    except OSError:
        shutil.rmtree(folder)
        raise
    return Child(service, psutil.Process(pid), folder, is_ours=True, log_offset=offset)


def record(folder: Path, service: Service, pid: int) -> None:
    note_format(folder)
    write_privately(folder / "service", json.dumps(asdict(service)))
    tree.record_identity(folder / "identity", pid)


def recorded(home: Home) -> list[Child]:
    """The fleet's live processes, whoever started them."""
    children: list[Child] = []
    if is_unused_copy(home):
        return children
    for folder in sorted(home.run.glob("process-*")):
        process, service = tree.recorded_process(folder / "identity"), read_json(folder / "service")
        if process and service:
            draining = 0.0 if (folder / "draining").exists() else None
            children.append(Child(Service(**service), process, folder, draining_since=draining))
    return children


def _answers_ping(path: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(0.1)
        connection.connect(path)
        connection.sendall(b"PING\r\n")
        return connection.recv(16).startswith(b"+PONG")
    return False
