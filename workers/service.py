"""A worker process: a Celery pool of slots that serves one role in one pool."""

import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from celery import signals

from agenttrace.coordinator.broker import FLEET_CHANGED, Broker
from agenttrace.coordinator.celery_app import make_app
from agenttrace.errors import Refused, Unavailable
from agenttrace.graph.manager import Store
from agenttrace.graph.store.fleet.roster import HEARTBEAT_SECONDS, this_process
from agenttrace.plan.tools import ToolSpec
from agenttrace.states import Role
from agenttrace.system import interpreters
from agenttrace.system.credentials import inherited
from agenttrace.system.disk import lack_of_room
from agenttrace.system.forks import name_process
from agenttrace.system.process import announce_ready, collect_garbage_rarely
from agenttrace.system.settings import Settings
from agenttrace.tools.protocol import Raised
from agenttrace.workers.guard.folders import end_leftovers, work_folder
from agenttrace.workers.guard.salvage import salvage_abandoned
from agenttrace.workers.guard.services import forget_ended_services
from agenttrace.workers.setup import WorkerSetup
from agenttrace.workers.slot_process import SlotProcess
from agenttrace.workers.tools.channel import channel_pair
from agenttrace.workers.tools.environment import host_command

FOLLOW_SECONDS = 1.0
FLOWER_HEARTBEAT_SECONDS = 5.0  # without Celery's own heartbeat, a worker sends Flower no event


def describe_tools(sources: Sequence[str], environment: Mapping[str, str]) -> dict[str, ToolSpec]:
    """Ask a tool host, so that users' code is never imported into the worker."""
    if not sources:
        return {}
    ours, theirs = channel_pair()
    with theirs:
        host = subprocess.Popen(
            [*host_command(sources), "--describe", str(theirs.fileno())],
            env=inherited(environment),
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    with host, ours:
        try:
            answer = ours.hear()
        except EOFError:
            raise Refused(f"Loading the tools in {', '.join(sources)} ended the process.") from None
    if isinstance(answer, Raised):
        raise Refused(answer.error)
    return {tool["name"]: ToolSpec.model_validate(tool) for tool in answer.tools}


class Worker:
    def __init__(
        self, settings: Settings, role: Role, pool: str, slots: int, tool_sources: Sequence[str]
    ) -> None:
        if python := os.environ.get(interpreters.VARIABLE):
            os.environ[interpreters.VARIABLE] = interpreters.checked_python(python)
        environment = dict(os.environ)
        self.store = Store(settings)
        self.broker = Broker(settings.broker_url)
        self.member = this_process(role)
        self.member.pool, self.member.slots = pool, slots
        self.member.shares = self.store.shares()
        self.member.tools = describe_tools(tool_sources, environment)
        (scratch := work_folder(settings.home)).mkdir(0o700, parents=True, exist_ok=True)
        # Else Celery makes a temporary folder for its nameless files, which a kill leaves behind.
        multiprocessing.current_process()._config["tempdir"] = str(scratch)  # type: ignore[attr-defined]
        self.quarantine = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self.setup = WorkerSetup(
            settings, role, self.member.name, tool_sources, environment, self.quarantine.fileno()
        )
        self.slots = SlotProcess(self.setup, self.member.queue)

    def run(self) -> int:
        self._take_name()
        end_leftovers(self.setup.settings.home)
        forget_ended_services(self.setup.settings.home)
        self.store.await_database()
        app = make_app(self.broker.url, self.broker.sentinels)
        self.slots.join(app)
        signals.worker_ready.connect(self._join)
        signals.worker_shutting_down.connect(self._leave)
        app.backend  # noqa: B018  Else each slot looks for one in all installed packages.
        collect_garbage_rarely()
        worker = app.Worker(
            hostname=f"{self.member.name}@{self.member.host}",
            queues=[self.member.queue],
            concurrency=self.member.slots,
            pool_cls="prefork",
            without_mingle=True,
            without_gossip=True,
            heartbeat_interval=FLOWER_HEARTBEAT_SECONDS,
            quiet=True,
        )
        worker.start()
        return int(worker.exitcode or 0)

    def _take_name(self) -> None:
        name_process(f"agenttrace worker {self.setup.role} --pool {self.member.pool}")

    def _join(self, sender: Any, **_: Any) -> None:
        self._take_name()  # Celery has put its own
        sender.timer.call_repeatedly(HEARTBEAT_SECONDS, self._beat)
        with suppress(Unavailable):
            self.store.roster.join(self.member)
        self._beat()
        sender.timer.call_repeatedly(FOLLOW_SECONDS, self._follow_broker)
        self.broker.ring(FLEET_CHANGED)

    def _beat(self) -> None:
        with suppress(Unavailable):
            if not self.slots.leaving[0]:
                self._say_if_disk_is_full()
                self.store.roster.beat(self.member)
                announce_ready()
            salvage_abandoned(self.store)

    def _follow_broker(self) -> None:
        """A lost machine closes no connection, so Celery would listen to it for ever."""
        if self.broker.has_moved():
            raise ConnectionError("the broker has another primary")

    def _say_if_disk_is_full(self) -> None:
        with suppress(OSError):
            lack = lack_of_room(self.setup.settings.home)
            if (trouble := lack and f"its worker's disk {lack}") != self.member.trouble:
                self.store.roster.join(self.member.model_copy(update={"trouble": trouble}))
                self.member.trouble = trouble

    def _leave(self, **_: Any) -> None:
        self.slots.leaving[0] = True
        # This runs in a signal handler, perhaps in the middle of a heartbeat's connection.
        store = Store(self.setup.settings, needs_whole=False)
        with suppress(Unavailable):
            store.roster.leave(self.member)
        store.database.close()
        Broker(self.broker.url).ring(FLEET_CHANGED)
