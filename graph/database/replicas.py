"""A primary whose replies count only once a failover cannot undo what they say.

Each command is followed by WAIT on its own connection, since a read can show a write that no
replica has yet. If all replicas confirm, whichever is promoted has it. If fewer do, a missing one
may have been promoted already, and would overwrite the rest. So those who decide failovers must
then say that none has begun. One that begins later chooses the replica that is furthest ahead.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import redis

from agenttrace.graph.database.faults import is_too_slow
from agenttrace.graph.database.formats import STORED_PREFIX
from agenttrace.graph.database.servers import (
    CONNECT_TIMEOUT_SECONDS,
    REPLY_TIMEOUT_SECONDS,
    Server,
    Words,
    pack,
)
from agenttrace.graph.database.witness import Witness, counter_of
from agenttrace.system.addresses import Place

FOR_ALL_MS = 100
LOOK_SECONDS = 0.5  # how often a wait is broken, to see whether the primary still is one
CONFIRM_SECONDS = 3.0
TRUSTED_SECONDS = 0.25  # far less than it takes to find a primary down
WITNESS_SECONDS = 2.0
CALM_WITNESS_SECONDS = 60.0  # while all confirm, only an old disk can be behind


class Standing(NamedTuple):
    """What those who decide failovers say of a primary."""

    doubt: str = ""
    """Why a failover may be under way."""
    loss: str = ""
    """Why there is no point in waiting for it."""


class Primary(Server):
    def __init__(
        self,
        url: str,
        place: Place,
        wait_for: int,
        look: Callable[[], Standing],
        witness: Witness | None,
        own_key: str = "barrier",
    ) -> None:
        # A frozen server accepts connections, so the greeting gets little time.
        super().__init__(
            url, socket_timeout=CONNECT_TIMEOUT_SECONDS, redis_connect_func=self._greet
        )
        self.place, self.wait_for, self.witness = place, wait_for, witness
        self.replicas = wait_for
        self.steady_since = time.monotonic()
        self._look = look
        # It changes nothing, but is a write, so a WAIT after it covers all earlier ones.
        self._barrier = ("INCRBY", own_key, 0)
        self._all_confirm = True
        self._trusted_until = -math.inf
        self._broken_since: float | None = None
        self._is_fit = False
        self._found_whole: set[str] = set()
        self._witnessed: dict[str, float] = {}

    def _greet(self, connection: Any) -> None:
        """It may have started again since the last connection, with other settings or less data."""
        self._is_fit, self._found_whole = False, set()
        connection.on_connect()
        connection._sock.settimeout(REPLY_TIMEOUT_SECONDS)

    def exchange(self, connection: Any, words: Words) -> Any:
        reply = (
            self._guarded(connection, words) if self.wait_for else self._send(connection, words)[0]
        )
        self._broken_since = None
        return reply

    def _guarded(self, connection: Any, words: Words) -> Any:
        connection.connect()  # before the checks that a new connection calls for
        graph = str(words[1]) if str(words[0]).endswith("QUERY") else ""
        witness = self.witness if graph.startswith(STORED_PREFIX) else None
        if graph and not self._is_fit:
            self._require_fit(connection)
        if witness and graph not in self._found_whole:
            self._confirmed(connection, self._barrier)  # so that no old primary confirms any more
            witness.require_whole(graph, lambda: self._count(connection, "GET", graph))
            self._found_whole.add(graph)
        reply = self._confirmed(connection, words)
        if witness and words[0] == "GRAPH.QUERY" and self._is_witness_due(graph):
            witness.note(graph, self._count(connection, "INCR", graph))
            self._witnessed[graph] = time.monotonic()
        return reply

    def count_replicas(self, known: int) -> None:
        """All that could be promoted, also those that are away."""
        self.replicas = max(known, self.wait_for)

    def note_break(self, error: Exception) -> None:
        if not is_too_slow(error):
            self.steady_since = time.monotonic()
            self._broken_since = self._broken_since or self.steady_since

    @property
    def broken_seconds(self) -> float:
        return time.monotonic() - self._broken_since if self._broken_since else 0

    def confirming(self) -> int:
        """How many replicas have all that was written until now."""
        connection = self.client.connection_pool.get_connection()
        try:
            wait = ("WAIT", self.replicas, int(LOOK_SECONDS * 1000))
            return int(self._send(connection, self._barrier, wait)[1])
        finally:
            self.client.connection_pool.release(connection)

    def count_missing(self) -> int:
        return max(0, self.replicas - self.confirming()) if self.wait_for else 0

    def await_replicas(self, seconds: float) -> None:
        """For a large write that went another way."""
        deadline = time.monotonic() + seconds
        while self.confirming() < self.wait_for and time.monotonic() < deadline:
            self._still_primary()
        self.execute(self._barrier)

    def replica_places(self) -> set[Place]:
        _, _, connected, *_ = self.execute(("ROLE",))
        return {Place(host, int(port)) for host, port, _ in connected}

    def _require_fit(self, connection: Any) -> None:
        """It may have been promoted since the settings were checked."""
        [(_, limit)] = self._send(connection, ("GRAPH.CONFIG", "GET", "RESULTSET_SIZE"))
        if limit >= 0:
            raise redis.ConnectionError(
                f"its primary {self.place} has RESULTSET_SIZE {limit}, which cuts results. "
                "Set it to -1"
            )
        self._is_fit = True

    def _is_witness_due(self, graph: str) -> bool:
        period = CALM_WITNESS_SECONDS if self._all_confirm else WITNESS_SECONDS
        return time.monotonic() - self._witnessed.get(graph, -math.inf) >= period

    def _count(self, connection: Any, command: str, graph: str) -> int:
        return int(self._confirmed(connection, (command, counter_of(graph))) or 0)

    def _confirmed(self, connection: Any, words: Words) -> Any:
        enough = ("WAIT", self.wait_for, int(LOOK_SECONDS * 1000))
        wait = ("WAIT", self.replicas, FOR_ALL_MS) if self._all_confirm else enough
        reply, count = self._send(connection, words, wait)
        deadline = time.monotonic() + CONFIRM_SECONDS
        while count < self.replicas:
            if self._all_confirm:
                self._all_confirm, self._trusted_until, self._witnessed = False, -math.inf, {}
            doubt = self._doubt()
            if count >= self.wait_for and not doubt:
                return reply
            if time.monotonic() > deadline:
                raise redis.ConnectionError(
                    f"only {count} of the {self.replicas} replicas of {self.place} confirm "
                    f"writes, and {doubt}"
                    if count >= self.wait_for
                    else f"{count} of the replicas of {self.place} confirm writes, and it needs "
                    f"{self.wait_for}. Nothing is acted on until they do"
                )
            if count >= self.wait_for:
                time.sleep(FOR_ALL_MS / 1000)
            [count] = self._send(connection, enough)
        self._all_confirm, self.replicas = True, count
        return reply

    def _doubt(self) -> str:
        if (asked_at := time.monotonic()) < self._trusted_until:
            return ""
        if not (doubt := self._still_primary().doubt):
            self._trusted_until = asked_at + TRUSTED_SECONDS
        return doubt

    def _still_primary(self) -> Standing:
        if (standing := self._look()).loss:
            raise redis.ConnectionError(standing.loss)
        return standing

    def _send(self, connection: Any, *commands: Words) -> list[Any]:
        replies: list[Any] = []
        try:
            connection.send_packed_command([b"".join(map(pack, commands))], False)
            for _ in commands:
                self._await_reply(connection)
                try:
                    replies.append(connection.read_response())
                except redis.ResponseError as error:
                    replies.append(error)
        except BaseException:
            connection.disconnect()  # or the next command would get these replies
            raise
        for reply in replies:
            if isinstance(reply, redis.ResponseError):
                raise reply
        return replies

    def _await_reply(self, connection: Any) -> None:
        """A lost machine closes no connection."""
        deadline = time.monotonic() + REPLY_TIMEOUT_SECONDS
        while not connection.can_read(LOOK_SECONDS * 1.5):
            self._still_primary()
            if time.monotonic() > deadline:
                raise redis.TimeoutError(f"its primary {self.place} does not answer")


def missing_replicas(primary: Primary) -> list[str]:
    with suppress(redis.RedisError, OSError):
        if missing := primary.count_missing():
            return [
                f"Only {primary.replicas - missing} of the {primary.replicas} replicas of "
                f"{primary.place} confirm writes. "
                f"With fewer than {primary.wait_for} the fleet waits."
            ]
    return []
