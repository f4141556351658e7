"""The local fleet's supervisor: starts what is wished for, and restarts what dies."""

import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

from agenttrace.deploy.local import append_log, children, control, location, shutdown
from agenttrace.deploy.local.ballast import tend_ballast
from agenttrace.deploy.local.children import Child
from agenttrace.deploy.local.control import Answer, Wish
from agenttrace.deploy.local.home import (
    Home,
    is_outdated,
    read_json,
    read_secret,
    try_lock,
    write_privately,
)
from agenttrace.deploy.local.idleness import Idleness
from agenttrace.deploy.local.opening import mend_log
from agenttrace.deploy.local.replication import Replication
from agenttrace.deploy.local.reshaping import grant
from agenttrace.deploy.local.services import ALLOCATOR, SERVERS, Service, Shape, services, settling
from agenttrace.deploy.local.troubles import FAILED_STARTS_TO_REPORT, Trouble, failed_start, refusal
from agenttrace.errors import Refused
from agenttrace.system.settings import DRAIN_SECONDS

TICK_SECONDS = 0.1
DRAIN_NOTICED_SECONDS = 3.0


class Supervisor:
    def __init__(self, home: Home, listener: socket.socket) -> None:
        self.home = home
        self.listener = listener
        self.environment = dict(os.environ)
        self.troubles: dict[str, Trouble] = {}
        self.down_within: float | None = None
        self.is_wanted = False
        self.noted = Wish()
        self.shape = Shape()
        self.children = self._adopt()
        self.replication = Replication.of(home)
        if self.replication and not self.children:
            self._end_replication()
        self.idleness = Idleness(home)
        self.is_settled = location.last_known(home).is_settled
        self.last_sound = self.shape, self.environment
        self.api_socket = self._bind_api()
        self.api_url = f"http://127.0.0.1:{self.api_socket.getsockname()[1]}"
        self.wanted = self._services()
        write_privately(home.api_url, self.api_url)
        if not self.shape.flower:
            home.flower_url.unlink(missing_ok=True)
        home.operator_token()
        self.folder = home.supervisor
        self.folder.mkdir(exist_ok=True)
        children.record(self.folder, Service("supervisor", "supervisor"), os.getpid())

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "down_within", DRAIN_SECONDS))
        while self.down_within is None:
            tend_ballast(self.home)
            with suppress(OSError):  # a full disk must not end the supervisor
                self._tend()
            if select.select([self.listener], [], [], TICK_SECONDS)[0]:
                self._serve()
            if not self.folder.exists():
                self.down_within = 0  # the home was deleted
            elif not self.shape.standing and self.idleness.is_over(self.shape.work):
                self.down_within = DRAIN_SECONDS
        self._stop_listening()
        if self.is_settled and any(
            c.service.role == "database" and c.was_ready for c in self.children
        ):
            self.idleness.leave_briefs()
        shutdown.stop_all(self.home, self.children, self.down_within)
        databases = [c for c in self.children if self._role_now(c.service) == "database"]
        is_orderly = self.folder.exists() and any(child.exit_code == 0 for child in databases)
        if self.replication and is_orderly:  # otherwise the next supervisor does it
            with suppress(OSError):
                self._end_replication()
                shutil.rmtree(self.home.replication.parent)
        elif is_orderly:
            with suppress(OSError):
                append_log.note_end(self.home.data)
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.rmtree(self.home.sockets, ignore_errors=True)

    def _stop_listening(self) -> None:
        with suppress(OSError):
            self.home.stopped.touch()
        Path(self.home.socket("supervisor")).unlink(missing_ok=True)
        self.listener.close()

    def _adopt(self) -> list[Child]:
        found = children.recorded(self.home)
        if location.last_known(self.home).moves:  # they know the folder by its old name
            shutdown.stop_all(self.home, found, 0)
        self._inherit_shape([child for child in found if child.is_alive])
        if any(is_outdated(child.folder) for child in found):
            shutdown.stop_all(self.home, found, DRAIN_SECONDS)
        for child in found:
            if child.service.role == "api":  # it keeps no state, and holds the port
                child.signal(signal.SIGKILL)
                shutdown.wait_until_gone([child], DRAIN_SECONDS)
        alive = [child for child in found if child.is_alive]
        for folder in set(self.home.run.glob("process-*")) - {child.folder for child in alive}:
            shutil.rmtree(folder)
        return alive

    def _inherit_shape(self, found: list[Child]) -> None:
        """A fleet that is still working goes on as it was. One that died whole stays still."""
        if any(child.service.role not in (*SERVERS, "api") for child in found):
            stored = read_json(self.home.shape) or [{}, self.environment]
            self.shape, self.environment = Shape(**stored[0]), stored[1]

    def _take_shape(self, shape: Shape, environment: dict[str, str]) -> None:
        self.shape, self.environment = shape, environment
        self.wanted = self._services()
        if not shape.flower:
            self.home.flower_url.unlink(missing_ok=True)
        with suppress(OSError):  # a full disk must not keep the fleet from its shape
            write_privately(self.home.shape, json.dumps([asdict(shape), environment]))

    def _services(self) -> list[Service]:
        return services(
            self.home, self.shape, self.replication.services() if self.replication else ()
        )

    def _replicate(self, replicas: int) -> None:
        """Every process gets other addresses, so all start again."""
        shutdown.stop_all(self.home, self.children, DRAIN_SECONDS)
        self.children, self.troubles = [], {}
        self._end_replication()
        self.replication = Replication.begin(self.home, replicas) if replicas else None
        self.wanted, self.idleness = self._services(), Idleness(self.home)
        self.is_settled = location.last_known(self.home).is_settled

    def _end_replication(self) -> None:
        if self.replication:
            self.replication.end()
        self.replication = None

    def _role_now(self, service: Service) -> str:
        return self.replication.role_now(service) if self.replication else service.role

    def _bind_api(self) -> socket.socket:
        """The supervisor holds the port, so that it stays ours while the API restarts."""
        with suppress(OSError, ValueError):
            earlier_port = int(self.home.api_url.read_text().rpartition(":")[2])
            return socket.create_server(("127.0.0.1", earlier_port), backlog=512)
        return socket.create_server(("127.0.0.1", 0), backlog=512)

    def _serve(self) -> None:
        with suppress(OSError, ValueError), self.listener.accept()[0] as connection:
            connection.settimeout(2)
            wish = Wish(**control.receive(connection))
            self.idleness.note_client()
            if wish.down_within is None:
                control.send(connection, self._grant(wish))
            else:
                self.down_within = wish.down_within
                self._stop_listening()
                control.send(connection, Answer(self.api_url, starting=[]))

    def _grant(self, wish: Wish) -> Answer:
        self.is_wanted = True
        self._mend_token()
        self.troubles = {name: t for name, t in self.troubles.items() if not t.is_before(wish)}
        if wish.later:
            self.noted, wish = wish, Wish()
        elif wish.wake and not self.shape.work:
            wish = self.noted
        shape, notice = grant(wish, self.shape, self.idleness.is_busy, self.idleness.has_schedules)
        if shape != self.shape:
            is_same = shape.environment_stamp == self.shape.environment_stamp
            self._take_shape(shape, self.environment if is_same else wish.environment)
        if wish.replicas not in (None, self.replication.replicas if self.replication else 0):
            self._replicate(wish.replicas or 0)
        if wish.work:
            self.home.stopped.unlink(missing_ok=True)
        self._tend()
        ready = {child.service.name for child in self._active() if child.is_ready(self.home)}
        ready -= set() if self.is_settled else {"api"}
        missing = [service for service in self._needed() if service.name not in ready]
        answer = Answer(self.api_url, list(map(self._role_now, missing)), notice=notice)
        answer.starting += [
            child.service.role
            for child in self.children
            if child.draining_since
            and time.monotonic() - child.draining_since < DRAIN_NOTICED_SECONDS
        ]
        for service in missing:
            trouble = self.troubles.get(service.name)
            if trouble and trouble.is_before(wish):
                continue  # its process has only just been found dead, and the next look retries
            concerns_caller = wish.work or self._role_now(service) in (
                "database",
                "api",
                "settling",
            )
            if trouble and trouble.starts >= FAILED_STARTS_TO_REPORT and concerns_caller:
                answer.failure, answer.is_refusal = trouble.message, trouble.is_refusal
                self.troubles.clear()  # the caller may mend it, so judge afresh
                if trouble.is_refusal:  # one caller's broken tools must not stop everybody's work
                    self._take_shape(*self.last_sound)
                break
        if not missing:
            self.last_sound = self.shape, self.environment
        return answer

    def _mend_token(self) -> None:
        if not read_secret(self.home.token):
            self.home.operator_token()
            for child in self._active():
                if child.service.role == "api":
                    child.drain()

    def _active(self) -> list[Child]:
        return [child for child in self.children if child.draining_since is None]

    def _tend(self) -> None:
        for child in [child for child in self.children if not child.is_alive]:
            self.children.remove(child)
            child.bury()
            self._note_end(child)
        if not self.is_wanted:
            return
        self.is_settled = self.is_settled or location.last_known(self.home).is_settled
        names = {service.name for service in (*self.wanted, settling())}
        for child in self._active():
            if child.service.name not in names:
                child.drain()
            elif child.is_ready(self.home):
                self.troubles.pop(child.service.name, None)
        running = {child.service.name for child in self._active()}
        for service in self._needed():
            trouble = self.troubles.get(service.name)
            may_start = self.is_settled or service.role in (*SERVERS, "settling")
            if (
                may_start
                and service.name not in running
                and not (trouble and time.monotonic() < trouble.retry_at)
            ):
                self._start(service)

    def _needed(self) -> list[Service]:
        """After a move, no worker may see a run before that knows where it is."""
        return self.wanted if self.is_settled else [*self.wanted, settling()]

    def _note_end(self, child: Child) -> None:
        code = child.exit_code
        if (child.service, code) == (settling(), 0):
            return
        if child.draining_since is None:
            _say(f"the {child.service.role} ended with status {code}")
        if child.was_ready or child.draining_since is not None or code == -signal.SIGKILL:
            return
        name, is_primary = child.service.name, self._role_now(child.service) == "database"
        data = self._data_of(child.service) if is_primary else None
        self.troubles[name] = failed_start(self.home, child, self.troubles.get(name), data)

    def _data_of(self, service: Service) -> Path:
        return self.replication.folder(service.name) if self.replication else self.home.data

    def _mend_log(self, service: Service) -> bool:
        """False if the database must not start."""
        try:
            kept = mend_log(self.home, self._data_of(service), service.name in self.troubles)
        except Refused as error:
            self.troubles[service.name] = refusal(str(error), time.time_ns())
            return False
        self.is_settled &= location.last_known(self.home).is_settled
        if kept:
            _say(f"the torn end of the log was moved to {kept}")
        return True

    def _start(self, service: Service) -> None:
        env = {"AGENTTRACE_PUBLIC_URL": self.api_url, **self.environment, **self.home.addresses}
        for name in ("AGENTTRACE_URL", "AGENTTRACE_TOKEN", "AGENTTRACE_TOOLS"):
            env.pop(name, None)
        if self.replication and service.role in SERVERS:
            ready = [child.service.name for child in self.children if child.was_ready]
            if not self.replication.prepare(service, ready, service.name in self.troubles):
                return
        keep = []
        with ExitStack() as stack:
            if service.role == "api":
                keep.append(self.api_socket.fileno())
            elif service.role == "database":
                self.home.last_briefs.unlink(missing_ok=True)
                # The server inherits the lock, so no second one can ever open the same data.
                lock = stack.enter_context((self._data_of(service) / "lock").open("ab"))
                if not (try_lock(lock) and self._mend_log(service)):
                    return
                keep.append(lock.fileno())
                env.setdefault("GLIBC_TUNABLES", ALLOCATOR)
            self.children.append(children.start(self.home, service, env, keep))


def _say(news: str) -> None:
    with suppress(OSError):
        os.write(1, f"{time.ctime()}: {news}\n".encode(errors="replace"))


def main(path: str) -> None:
    """Returns once a supervisor listens: this one, gone into the background, or another."""
    home = Home(Path(path))
    with home.lock_file("supervisor") as lock:
        while not try_lock(lock):
            if control.is_listening(home):
                return
            time.sleep(0.02)
        home.prepare()
        location.arrive(home)
        Path(home.socket("supervisor")).unlink(missing_ok=True)
        listener = socket.create_server(home.socket("supervisor"), family=socket.AF_UNIX)
        reading, writing = os.pipe()
        if os.fork():
            os.close(writing)
            os._exit(0 if os.read(reading, 1) else 1)
        supervisor = Supervisor(home, listener)
        os.write(writing, b"!")
        supervisor.run()


if __name__ == "__main__":
    main(sys.argv[1])
