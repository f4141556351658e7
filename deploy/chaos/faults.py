"""The faults of a chaos run. Each is aimed only at processes of the run's own fleet."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil
import redis

from agenttrace.coordinator.broker import Broker
from agenttrace.deploy.chaos import failovers, ledger, storage
from agenttrace.deploy.chaos.workload import (
    AGENTS,
    LEASE_SECONDS,
    SCHEDULED,
    SLOW_TO_REPEAT,
    kind_of,
)
from agenttrace.deploy.local import children
from agenttrace.deploy.local.launcher import LocalFleet
from agenttrace.deploy.local.replication import Replication
from agenttrace.errors import Unavailable
from agenttrace.graph.database.connection import Database
from agenttrace.states import Role
from agenttrace.system import platform
from agenttrace.workers.guard import tree

ROLES = (*Role, "coordinator", "api", "broker", "database")
FAULTS = (
    *(f"{verb}-{role}" for verb in ("kill", "freeze", "restart") for role in ROLES),
    *("kill-supervisor", "kill-after-effect", "freeze-past-lease"),
    *("empty-messages", "duplicate-messages", "rewrite-log"),
    *("fill-disk", "tear-log", "race-operators"),
)
# The faults that are dealt more often than once a round.
_EXTRA = (*["kill-database"] * 3, *["kill-after-effect"] * 3, "kill-executor", "race-operators")
_OF_DATABASE = ("database", "log", "disk")
CALM_SECONDS = 90.0
EFFECT_SECONDS = 10.0
FULL_SECONDS = (1.0, 3.0)

PAUSE_SECONDS = (0.2, 0.9)
FREEZE_SECONDS = (0.1, LEASE_SECONDS + 1)
MAX_FROZEN = 2  # then none is frozen past its lease, so that a slot is left to take over
AIM_SECONDS = 2.0
POLL_SECONDS = 0.02


class Aim(NamedTuple):
    """A running attempt, and the processes that keep it."""

    workspace: Path
    entry: ledger.Entry
    guard: psutil.Process
    slot: psutil.Process


class Saboteur(threading.Thread):
    def __init__(self, fleet: LocalFleet, seed: int, count: int, only: Sequence[str]) -> None:
        super().__init__(daemon=True)
        self.fleet = fleet
        self.broker = Broker(fleet.home.addresses["AGENTTRACE_BROKER_URL"])
        # The order of the faults has its own generator, so that timing cannot change it.
        self.replication = Replication.of(fleet.home)
        self.failovers = (
            failovers.Failovers(self.replication, Random(seed)) if self.replication else None
        )
        usual = (*FAULTS, *_EXTRA, *(failovers.FAULTS if self.failovers else ()))
        self.deck = _deal(Random(seed), only or usual)
        self.chance = Random(seed)
        self.count = count
        self.disk: Path | None = None
        """A folder on a small disk that the fleet's folder is on, and that may be filled."""
        self.race_operators: Callable[[], bool] = lambda: False
        self.workspaces: list[Path] = []
        self.done: Counter[str] = Counter()
        self.killed_after_effect: set[tuple[Path, str, int]] = set()
        self.holding_off = False
        self.stopping = False
        self.error: Exception | None = None
        self._frozen: list[tuple[Sequence[psutil.Process], Callable[[], bool]]] = []

    def run(self) -> None:
        try:
            while self.done.total() < self.count and not self.stopping:
                self._wait(self.chance.uniform(*PAUSE_SECONDS))
                if not self.holding_off and self._inflict(fault := next(self.deck)):
                    self.done[fault] += 1
            while self._frozen and not self.stopping:
                self._wait(POLL_SECONDS)
            self._await_calm()
        except Exception as error:
            self.error = error
        finally:
            for processes, _ in self._frozen:
                _each(psutil.Process.resume, processes)
            self.broker.redis.close()
            if self.failovers:
                self.failovers.stopping = True
                self.failovers.finish()

    def _await_calm(self) -> None:
        deadline = time.monotonic() + CALM_SECONDS
        while self.failovers and not (self.stopping or self.failovers.is_calm()):
            if time.monotonic() > deadline:
                raise Unavailable(f"The servers were not in step again after {CALM_SECONDS:.0f} s.")
            self._wait(10 * POLL_SECONDS)

    def _await_effect(self) -> None:
        """So that a failover meets effects under way, and not a fleet that is just starting."""
        known, deadline = set(self._entries()), time.monotonic() + EFFECT_SECONDS
        while time.monotonic() < deadline and not self.stopping:
            if any(entry.what == "effect" for _, entry in set(self._entries()) - known):
                return
            self._wait(5 * POLL_SECONDS)

    def _inflict(self, fault: str) -> bool:
        """False if no target turned up. Such a fault is not counted."""
        verb, _, target = fault.partition("-")
        if self.failovers and (fault in failovers.FAULTS or target in _OF_DATABASE):
            self._await_calm()
            self._await_effect()
            self.failovers.note_trouble()
            if fault in failovers.FAULTS and not self.stopping:
                self.failovers.begin(fault)
                return True
        deadline = time.monotonic() + AIM_SECONDS
        known = set(self._entries())
        while time.monotonic() < deadline and not self.stopping:
            with suppress(psutil.NoSuchProcess, Unavailable):
                if target == "messages":
                    landed = self._meddle(duplicate=verb == "duplicate")
                elif fault == "race-operators":
                    landed = self.race_operators()
                elif fault == "fill-disk":
                    landed = self._fill_disk()
                elif fault == "tear-log":
                    landed = self._tear_log()
                elif target == "log":
                    landed = self._rewrite_log()
                elif target == "after-effect":
                    landed = self._kill_after_effect(self._aim_at_effect(known))
                elif target == "past-lease":
                    landed = self._freeze_past_lease(known)
                else:
                    landed = self._hit(verb, target)
                if landed:
                    return True
            self._wait(POLL_SECONDS)
        return False

    def _ready(self, role: str) -> list[psutil.Process]:
        return [
            child.process
            for child in children.recorded(self.fleet.home)
            if (
                self.replication.role_now(child.service) if self.replication else child.service.role
            )
            == role
            and (role == "supervisor" or child.is_ready(self.fleet.home))
        ]

    def _data(self) -> Path:
        found = self.replication
        return found.folder(found.primary("database")) if found else self.fleet.home.data

    def _fill_disk(self) -> bool:
        if not (databases := self._ready("database")):
            return False
        if self.disk:
            with storage.filled(self.disk):
                self._wait(self.chance.uniform(*FULL_SECONDS))
        elif platform.IS_LINUX:  # only there can one process limit another
            storage.refuse_writes(self._data(), databases[0], self.chance)
        return bool(self.disk) or platform.IS_LINUX

    def _tear_log(self) -> bool:
        if not (supervisors := self._ready("supervisor")):
            return False
        _each(psutil.Process.suspend, supervisors)
        try:
            data = self._data()
            if databases := self._ready("database"):
                _kill(databases)
                while tree.is_alive(databases[0]):
                    time.sleep(POLL_SECONDS)
                storage.tear_log(data, self.chance)
        finally:
            _each(psutil.Process.resume, supervisors)
        return bool(databases)

    def _hit(self, verb: str, role: str) -> bool:
        if not (found := self._ready(role)):
            return False
        main = self.chance.choice(found)
        slots = main.children() if role in Role else []
        guards = [guard for slot in slots for guard in slot.children()]
        if verb == "restart":
            main.terminate()
        elif verb == "freeze":
            thaw_at = time.monotonic() + self.chance.uniform(*FREEZE_SECONDS)
            victims = [main, *slots, *self.chance.choice([guards, []])]
            self._freeze(victims, lambda: time.monotonic() > thaw_at)
        elif guards:
            self._kill_one_of(self.chance.choice(guards), also_guard_alone=True)
        else:
            _kill([main])
            if role == "supervisor":
                self.fleet.wake()  # the next command starts another
        return True

    def _rewrite_log(self) -> bool:
        """So that the database's next start is from a snapshot."""
        database = Database(self.fleet.home.addresses["AGENTTRACE_GRAPH_URL"])
        url = database.primary_of().url
        database.close()
        with suppress(redis.RedisError), redis.Redis.from_url(url, socket_timeout=1) as server:
            return bool(server.bgrewriteaof())
        return False

    def _kill_one_of(self, guard: psutil.Process, also_guard_alone: bool = False) -> None:
        """The guard's slot or keeper, its whole worker, or all that a lost machine would take."""
        slot, *_, worker = self._ancestors(guard)
        choices = [[slot], [worker], [slot, guard], [worker, *tree.descendants(worker)]]
        _kill(self.chance.choice([*choices, [guard]] if also_guard_alone else choices))

    def _aim_at_effect(self, known: set[tuple[Path, ledger.Entry]]) -> Aim | None:
        """Most effects are short tasks', so agents and scheduled runs get turns of their own."""
        kinds = [*AGENTS], (), [SCHEDULED]
        return self._aim("effect", known, kinds[self.done["kill-after-effect"] % len(kinds)])

    def _kill_after_effect(self, aim: Aim | None) -> bool:
        if aim:
            self._kill_one_of(aim.guard)
            task = aim.entry.task.partition("/")[0]
            self.killed_after_effect.add((aim.workspace, task, aim.entry.attempt))
        return aim is not None

    def _freeze_past_lease(self, known: set[tuple[Path, ledger.Entry]]) -> bool:
        """Thaws a slot and its guard at the worst moment: as the next attempt begins.

        Most tasks get no next attempt, or too short a one. So every other time it is a slow one.
        """
        is_any = self.done["freeze-past-lease"] % 2
        if len(self._frozen) >= MAX_FROZEN or not (
            aim := self._aim("start", known, () if is_any else SLOW_TO_REPEAT)
        ):
            return False
        latest = time.monotonic() + 2 * LEASE_SECONDS
        successor = ("start", aim.entry.task, aim.entry.attempt + 1)
        self._freeze(
            [aim.slot, aim.guard],
            lambda: (
                time.monotonic() > latest
                or any(entry[:3] == successor for entry in ledger.read(aim.workspace))
            ),
        )
        return True

    def _meddle(self, duplicate: bool) -> bool:
        redis = self.broker.redis
        with self.broker.reaching():
            queues = [name for role in Role for name in redis.keys(f"{role}.*")]
            messages = [(queue, text) for queue in queues for text in redis.lrange(queue, 0, -1)]
            if duplicate:
                for queue, text in messages:
                    redis.lpush(queue, text, text)
            elif messages:
                redis.flushall()
        return bool(messages)

    def _entries(self) -> Iterator[tuple[Path, ledger.Entry]]:
        for workspace in list(self.workspaces):
            yield from ((workspace, entry) for entry in ledger.read(workspace))

    def _aim(
        self, what: str, known: set[tuple[Path, ledger.Entry]], kinds: Sequence[str] = ()
    ) -> Aim | None:
        for workspace, entry in self._entries():
            is_wanted = entry.what == what and (not kinds or kind_of(entry.task) in kinds)
            if is_wanted and (workspace, entry) not in known:
                known.add((workspace, entry))
                guard, slot, *_ = self._ancestors(psutil.Process(entry.number), 3)
                return Aim(workspace, entry, guard, slot)
        return None

    def _ancestors(self, process: psutil.Process, least: int = 2) -> list[psutil.Process]:
        """Up to one of our workers. An orphan's are not ours to touch."""
        workers = [c.process for c in children.recorded(self.fleet.home) if c.service.role in Role]
        found = process.parents()[: least + 1]  # a keeper stands between a slot and its guard
        for count in range(least, len(found) + 1):
            if found[count - 1] in workers:
                return found[:count]
        raise psutil.NoSuchProcess(process.pid)

    def _freeze(self, processes: Sequence[psutil.Process], is_over: Callable[[], bool]) -> None:
        self._frozen.append((processes, is_over))
        _each(psutil.Process.suspend, processes)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            for frozen in [frozen for frozen in self._frozen if frozen[1]()]:
                _each(psutil.Process.resume, frozen[0])
                self._frozen.remove(frozen)


def _deal(chance: Random, faults: Sequence[str]) -> Iterator[str]:
    """Shuffled rounds, so that even a short run has its share of each."""
    while True:
        yield from chance.sample(faults, len(faults))


def _kill(processes: Sequence[psutil.Process]) -> None:
    """Stopped first, so that none gets to react to the death of another."""
    _each(psutil.Process.suspend, processes)
    _each(psutil.Process.kill, processes)


def _each(act: Callable[[psutil.Process], None], processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            act(process)
