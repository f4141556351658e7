"""How commands and clients reach the local fleet, and start what they need of it."""

import fcntl
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agenttrace.deploy.local import environments, location
from agenttrace.deploy.local.ballast import tend_ballast
from agenttrace.deploy.local.control import Answer, Wish, ask
from agenttrace.deploy.local.home import (
    Home,
    is_outdated,
    read_json,
    read_secret,
    try_lock,
    write_privately,
)
from agenttrace.errors import Conflict, Refused, Stopped, Unavailable
from agenttrace.system import interpreters
from agenttrace.system.refused_sockets import require_sockets
from agenttrace.system.settings import DRAIN_SECONDS, Settings, find_home
from agenttrace.tools.sources import resolve_sources, split_sources

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from agenttrace.graph.manager import Store

START_SECONDS = 120
MAX_SUPERVISOR_STARTS = 10
STAY_SECONDS = 0.5
POLL_SECONDS = 0.03
SPARES = ("replica", "broker-replica", "sentinel")  # work goes on while one of them starts


def run_program(argv: list[str], **options: Any) -> "CompletedProcess[bytes]":
    import subprocess  # most commands find a fleet, and are quicker without it

    return subprocess.run(argv, stdin=subprocess.DEVNULL, **options)


@cache
def _checked_python(given: str, folder: str) -> str:
    """Once for each folder, since it starts that Python."""
    return interpreters.checked_python(given)


class LocalFleet:
    def __init__(
        self,
        home: Home | None = None,
        notify: Callable[[str], None] = print,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self.environment = environment
        self.home = home or Home(find_home())
        self.notify = notify
        self.borrows_environment = False
        self._last_notice = ""
        self.python: str | None = None
        """In which the caller has its tools."""

    def locate(self) -> tuple[str, str]:
        """The API's address and the operator's token. Starts only the database and the API."""
        if not (self.home.path.exists() or self.environment.get("AGENTTRACE_HOME")):
            self.notify(f"There was no fleet in or above this folder. Making {self.home.path}.")
        answer = self._until_ready(Wish(), needed=("database", "api"))
        return answer.api_url, read_secret(self.home.token)

    def locate_working(self) -> tuple[str, str]:
        """For following a run: brings the workers back after a crash, but not after `down`."""
        if self.home.stopped.exists():
            raise Stopped("The fleet was stopped. `agenttrace resume` carries on with a run.")
        answer = self._until_ready(self._work_wish(()), needed=("database", "api"))
        return answer.api_url, read_secret(self.home.token)

    def wake(self) -> None:
        """Start the workers, without waiting for them."""
        self._ask(self._work_wish(()))

    def stand_by(self, tools: Sequence[str]) -> None:
        """Let the dashboard start workers with the caller's environment."""
        self._ask(replace(self._work_wish(tools), later=True))
        self.home.browsed.touch()

    @contextmanager
    def working(self, tools: Sequence[str]) -> Iterator[None]:
        """Have workers with the caller's environment, and keep others from replacing them."""
        self._prepare()
        wish = self._work_wish(tools)
        with self.home.lock_file("submit") as lock:
            with self.home.lock_file("wish") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                answer = self._ask(replace(wish, may_restart=try_lock(lock)))
                fcntl.flock(lock, fcntl.LOCK_SH)
            if answer.notice not in ("", self._last_notice):
                self.notify(answer.notice)
            self._last_notice = answer.notice
            if set(answer.starting) - set(SPARES):
                self._until_ready(wish)
            self._remember(tools)
            yield

    @contextmanager
    def store(self, must_exist: bool = False, needs_whole: bool = True) -> Iterator["Store"]:
        """The database that the environment names, else this fleet's, which stays meanwhile."""
        from agenttrace.graph.manager import Store

        is_local = not self.environment.get("AGENTTRACE_GRAPH_URL")
        done = threading.Event()

        def stay() -> None:
            while not done.wait(STAY_SECONDS):
                self.home.activity.touch()

        if is_local and must_exist and not self.home.data.is_dir():
            raise Refused(f"There is no fleet in {self.home.path}. Set AGENTTRACE_HOME.")
        if is_local:
            self.locate()
            threading.Thread(target=stay, daemon=True).start()
        store = Store(
            Settings.from_environment(self.home.addresses if is_local else None), needs_whole
        )
        try:
            yield store
        finally:
            done.set()
            store.database.close()

    def up(
        self,
        sizes: dict[str, int],
        pools: Sequence[str],
        tools: Sequence[str],
        flower: bool | None = None,
        python: str | os.PathLike[str] | None = None,
        replicas: int | None = None,
    ) -> None:
        if python is not None:
            self.environment = {**self.environment, interpreters.VARIABLE: os.fspath(python)}
        self._prepare()
        if ask(self.home, Wish()) is None:
            self.home.tools.unlink(missing_ok=True)
            self.home.python.unlink(missing_ok=True)
        wish = self._work_wish(tools)
        if replicas and not self.home.replication.exists():
            self.locate()  # so that what is copied has been mended and upgraded
        shaped = replace(wish, sizes=sizes, pools=list(pools), flower=flower, replicas=replicas)
        self._ask(replace(shaped, standing=True))
        self._until_ready(wish, unneeded=())
        self._remember(tools)

    def down(self, drain_seconds: float = DRAIN_SECONDS) -> None:
        """Returns once every process is gone, also those of a supervisor that was killed."""
        if not self.home.run.is_dir():
            return
        self._ask(Wish(down_within=drain_seconds))
        with self.home.lock_file("supervisor") as lock:
            # Another command may start a new fleet at once, and that one is not ours to wait for.
            while not try_lock(lock) and not os.path.exists(self.home.socket("supervisor")):
                time.sleep(POLL_SECONDS)

    def salvage(self) -> Path | None:
        from agenttrace.deploy.local import append_log

        if self.home.replication.exists():  # a damaged one is replaced by a copy
            return None
        if not (self.home.data.is_dir() and append_log.find_damage(self.home.data)):
            return None
        self.down(0)
        with (self.home.data / "lock").open("ab") as lock:
            if not (try_lock(lock) and (damage := append_log.find_damage(self.home.data))):
                raise Conflict("Another command has started the database. Try again.")
            with location.changing(self.home) as known:
                known.lost_writes = True
            (self.home.data / append_log.NOTED_END).unlink(missing_ok=True)
            kept = append_log.set_aside(self.home.data, damage)
        self.locate()
        return kept

    def accept_lost_writes(self) -> list[str]:
        from agenttrace.graph.store.upkeep.losses import accept_losses

        if not (self.environment.get("AGENTTRACE_GRAPH_URL") or self.home.replication.exists()):
            return []
        with self.store(needs_whole=False) as store:
            return accept_losses(store)

    def _prepare(self) -> None:
        require_sockets()
        tend_ballast(self.home)
        self.home.prepare()
        try:
            news = location.arrive(self.home)
        except OSError as error:
            raise Unavailable(f"{self.home.path} cannot be written: {error.strerror}.") from None
        if news:
            self.notify(news)

    def _remember(self, tools: Sequence[str]) -> None:
        """Once they have loaded, so that `resume` needs no flags."""
        if os.path.exists(self.home.kept_environment) and not self.borrows_environment:
            environments.keep(self.home, self.environment)
        if self.environment.get(interpreters.VARIABLE) or self.python:
            write_privately(self.home.python, json.dumps(self._python()))
        if tools:
            write_privately(self.home.tools, json.dumps(resolve_sources(tools)))

    def _work_wish(self, tools: Sequence[str]) -> Wish:
        named = resolve_sources(tools)
        environment = dict(self.environment)
        if self.borrows_environment:
            environment = environments.borrowed(self.home, environment)
        variable = self.environment.get("AGENTTRACE_TOOLS", environment.get("AGENTTRACE_TOOLS", ""))
        from_environment = resolve_sources(split_sources(variable))
        if not (named or from_environment) and (remembered := read_json(self.home.tools)):
            named = [
                source for source in remembered if os.sep not in source or os.path.exists(source)
            ]
        sources = list(dict.fromkeys([*from_environment, *named]))
        environment.pop(interpreters.VARIABLE, None)
        if python := self._python():
            environment[interpreters.VARIABLE] = python
        return Wish(work=True, environment=environment, tools=sources)

    def _python(self) -> str:
        """The one that was named, the caller's, or the last one's. Empty for the fleet's own."""
        if python := self.environment.get(interpreters.VARIABLE) or self.python:
            python = _checked_python(python, os.getcwd())
        elif not ((python := read_json(self.home.python)) and os.path.exists(python)):
            return ""
        return "" if python == sys.executable else str(python)

    def _until_ready(
        self, wish: Wish, needed: Sequence[str] = (), unneeded: Sequence[str] = SPARES
    ) -> Answer:
        deadline, has_told = time.monotonic() + START_SECONDS, False
        wish = replace(wish, since_ns=time.time_ns())
        while True:
            answer = self._ask(wish)
            starting = [
                role
                for role in answer.starting
                if role in needed or not (needed or role in unneeded)
            ]
            if not starting:
                return answer
            if answer.failure:
                raise (Refused if answer.is_refusal else Unavailable)(answer.failure)
            if self.home.is_upgrading():
                if not has_told:
                    self.notify("Backing up the fleet's data, and upgrading it to a new format.")
                deadline, has_told = time.monotonic() + START_SECONDS, True
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The fleet's {', '.join(starting)} did not start. See {self.home.logs}."
                )
            time.sleep(POLL_SECONDS)

    def _ask(self, wish: Wish) -> Answer:
        try:
            for _ in range(MAX_SUPERVISOR_STARTS):
                if is_outdated(self.home.supervisor):
                    self._end_supervisor()
                elif answer := ask(self.home, wish):
                    return answer
                self._start_supervisor()
        except TimeoutError:
            raise Unavailable("The fleet's supervisor does not answer. Is it stopped?") from None
        raise Unavailable(f"The fleet's supervisor keeps ending. See {self.home.logs}.")

    def _end_supervisor(self) -> None:
        """The next one drains what it leaves, and starts the same again."""
        from agenttrace.deploy.local import children, shutdown

        for child in children.recorded(self.home):
            if child.folder == self.home.supervisor and is_outdated(child.folder):
                self.notify("An earlier release started this fleet, so it is restarted.")
                child.signal(signal.SIGKILL)
                shutdown.wait_until_gone([child], DRAIN_SECONDS)

    def _start_supervisor(self) -> None:
        # A supervisor would keep a bad setting after the caller has mended it.
        Settings.from_environment({**self.environment, **self.home.addresses})
        self._prepare()
        log_path = self.home.logs / "supervisor.log"
        with log_path.open("ab") as log:
            started = run_program(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "agenttrace.deploy.local.supervisor",
                    str(self.home.path),
                ],
                stdout=log,
                stderr=log,
                cwd=self.home.path,
                env=self.environment,
                start_new_session=True,
                check=False,
            )
        if started.returncode:
            last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Unavailable(f"The fleet's supervisor did not start: {last_line}")
