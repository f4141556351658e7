"""The faults of a replicated fleet's servers.

One is under way at a time, and the next waits until all servers are in step again. That is the
loss of one machine, which the fleet must survive. Other faults go on meanwhile.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from random import Random

import psutil
import redis

from agenttrace.deploy.local import children
from agenttrace.deploy.local.replication import USERS, Replication
from agenttrace.graph.database.sentinels import Sentinels
from agenttrace.system.addresses import group_in

FAULTS = (
    *("lose-primary", "freeze-primary", "switch-primary", "lose-broker"),
    *("partition-primary", "partition-sentinels"),
    *("kill-replica", "freeze-replica", "lag-replica", "freeze-replicas", "lag-and-lose"),
    *("kill-sentinel", "freeze-sentinel"),
)
POLL_SECONDS = 0.05
ASK_SECONDS = 2.0
WORK_SECONDS = 1.5  # between two of them, so that there is something to lose
TROUBLE_SECONDS = (0.5, 5.0)
FAILOVER_SECONDS = 30.0
TILT_SECONDS = 1.5  # after a longer pause, a sentinel does nothing for 30 s


class Failovers:
    def __init__(self, replication: Replication, chance: Random) -> None:
        self.replication, self.chance = replication, chance
        self.count = 0
        self.stopping = False
        self.error: Exception | None = None
        self._primary = replication.primary("database")
        self._episode: threading.Thread | None = None
        self._troubled_at = time.monotonic()
        group = group_in(replication.home.addresses["AGENTTRACE_GRAPH_URL"])
        assert group
        self._sentinels = Sentinels(group)

    def is_calm(self) -> bool:
        """Whether all servers have been in step for a while."""
        if self.error:
            raise self.error
        is_playing = self._episode and self._episode.is_alive()
        if not is_playing and (primary := self.replication.primary("database")) != self._primary:
            self.count, self._primary = self.count + 1, primary
        if is_playing or not self._are_in_step():
            self._troubled_at = time.monotonic()
        return time.monotonic() - self._troubled_at > WORK_SECONDS

    def note_trouble(self) -> None:
        self._troubled_at = time.monotonic()

    def _are_in_step(self) -> bool:
        reports = self._sentinels.ask()
        if len(reports) < len(self.replication.layout.ports["sentinel"]):
            return False
        port = self.replication.port(self._primary)
        if not all(report.sees_it_well and report.primary.port == port for report in reports):
            return False
        with suppress(redis.RedisError):
            for name in self._replicas():
                with self.replication.connect(name) as replica:
                    said = replica.info("replication")
                link = (
                    said.get(k) for k in ("master_port", "master_link_status", "slave_priority")
                )
                if tuple(link) != (port, "up", 100):
                    return False
            return True
        return False

    def begin(self, fault: str) -> None:
        def play() -> None:
            try:
                # Another fault may have ended its target first.
                with suppress(psutil.NoSuchProcess):
                    getattr(self, f"_{fault.replace('-', '_')}")()
            except Exception as error:
                self.error = error

        self._episode = threading.Thread(target=play, daemon=True)
        self._episode.start()

    def finish(self) -> None:
        if self._episode:
            self._episode.join()
        self._sentinels.panel.close()

    def _lose_primary(self) -> None:
        process = self._process(self._primary)
        process.suspend()
        shutil.rmtree(self.replication.folder(self._primary), ignore_errors=True)
        process.kill()

    def _freeze_primary(self) -> None:
        """It thaws at the worst moment: one replica is promoted, and the other not yet told."""
        with self._frozen(self._primary):
            self._await_failover()

    def _switch_primary(self) -> None:
        sentinel = self.replication.connect(self._any_sentinel(), ASK_SECONDS)
        with sentinel, suppress(redis.RedisError):  # it may not have seen the replicas yet
            sentinel.execute_command("SENTINEL", "FAILOVER", "database")  # type: ignore[no-untyped-call]
            self._await_failover()

    def _lose_broker(self) -> None:
        with self._frozen(self.replication.primary("broker")):
            self._await_failover("broker")
            self._pause()

    def _partition_primary(self, *users: str) -> None:
        """Only the workers still reach it."""
        old = self._primary
        try:
            self._admit(old, users or USERS, False)
            self._await_failover()
            self._pause()
        finally:
            self._admit(old, users or USERS, True)

    def _partition_sentinels(self) -> None:
        """Its replicas go on confirming, until each is told to stop."""
        self._partition_primary("sentinel")

    def _kill_replica(self) -> None:
        self._process(self.chance.choice(self._replicas())).kill()

    def _freeze_replica(self) -> None:
        with self._frozen(self.chance.choice(self._replicas())):
            self._pause()

    def _freeze_replicas(self) -> None:
        with self._frozen(*self._replicas()):
            self._pause()

    def _lag_replica(self) -> None:
        with self._lagging(self.chance.choice(self._replicas())):
            self._pause()

    def _lag_and_lose(self) -> None:
        """The sentinels must not choose the one that is behind."""
        with self._lagging(self.chance.choice(self._replicas())):
            self._pause()
            self._lose_primary()
            self._await_failover()

    def _kill_sentinel(self) -> None:
        self._process(self._any_sentinel()).kill()

    def _freeze_sentinel(self) -> None:
        with self._frozen(self._any_sentinel()):
            time.sleep(self.chance.uniform(0, TILT_SECONDS))

    def _replicas(self) -> list[str]:
        names = (f"database.{number}" for number in range(self.replication.replicas + 1))
        return [name for name in names if name != self._primary]

    def _any_sentinel(self) -> str:
        return f"sentinel.{self.chance.randrange(len(self.replication.layout.ports['sentinel']))}"

    def _process(self, name: str) -> psutil.Process:
        for child in children.recorded(self.replication.home):
            if child.service.name == name:
                return child.process
        raise psutil.NoSuchProcess(0)

    @contextmanager
    def _frozen(self, *names: str) -> Iterator[None]:
        with ExitStack() as stack:
            for process in map(self._process, names):
                process.suspend()
                stack.callback(process.resume)
            yield

    @contextmanager
    def _lagging(self, name: str) -> Iterator[None]:
        """It answers the sentinels, and gets nothing from its primary."""
        try:
            self._order(name, "CONFIG SET masterauth none", "CLIENT KILL TYPE master")
            yield
        finally:
            self._order(name, f"CONFIG SET masterauth {self.replication.layout.password}")

    def _admit(self, name: str, users: tuple[str, ...], may_connect: bool) -> None:
        for user in users:
            cut = (f"ACL SETUSER {user} off", f"CLIENT KILL USER {user}")
            # A sentinel that was turned away does not log in again on the same connection.
            healed = (f"ACL SETUSER {user} on", "CLIENT KILL USER default")
            self._order(name, *(healed if may_connect else cut))

    def _order(self, name: str, *commands: str) -> None:
        """Until it is carried out. A sentinel closes a server's connections as it changes roles."""

        def is_done() -> bool:
            with suppress(redis.RedisError), self.replication.connect(name, ASK_SECONDS) as server:
                for command in commands:
                    server.execute_command(*command.split())
                return True
            return False

        self._until(is_done, FAILOVER_SECONDS)

    def _await_failover(self, role: str = "database") -> None:
        old = self.replication.primary(role) if role == "broker" else self._primary
        self._until(lambda: self.replication.primary(role) != old, FAILOVER_SECONDS)

    def _pause(self) -> None:
        self._until(bool, self.chance.uniform(*TROUBLE_SECONDS))

    def _until(self, is_over: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (is_over() or self.stopping) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
