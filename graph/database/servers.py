"""One Redis server, and the plainest way to keep the graphs: all on that server."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol

import hiredis
import redis

from agenttrace.system.addresses import Place

REPLY_TIMEOUT_SECONDS = 12  # just over the server's own limit for a query
CONNECT_TIMEOUT_SECONDS = 2
ASK_SECONDS = 0.5  # for what a server answers without any work
SILENT_SECONDS = 2.0
SPARED_FOR = 6  # times as long as it took to ask a silent server
CLIENT_OPTIONS: dict[str, Any] = {
    "decode_responses": True,
    "protocol": 2,
    "driver_info": None,  # else each connection looks up the client's version on disk
}

type Words = tuple[str | bytes | int, ...]


class Server:
    def __init__(self, url: str, **options: Any) -> None:
        self.url, self._options = url, options
        self.steady_since = -float("inf")
        """Since when it has served without a break, where its uptime does not tell."""
        self._kept: Any = None
        self._turn = threading.Lock()

    @cached_property
    def client(self) -> Any:
        timeouts = {
            "socket_timeout": REPLY_TIMEOUT_SECONDS,
            "socket_connect_timeout": CONNECT_TIMEOUT_SECONDS,
        }
        return redis.Redis.from_url(self.url, **CLIENT_OPTIONS | timeouts | self._options)

    def execute(self, words: Words, keeps_connection: bool = False) -> Any:
        """Past the client's hooks, which cost as much as a small query."""
        pool = self.client.connection_pool
        if keeps_connection:
            with self._turn:
                self._kept = self._kept or pool.get_connection()
                return self.exchange(self._kept, words)
        connection = pool.get_connection()
        try:
            return self.exchange(connection, words)
        finally:
            pool.release(connection)

    def exchange(self, connection: Any, words: Words) -> Any:
        """An error that leaves the reply unread disconnects it."""
        connection.send_packed_command([pack(words)], False)
        return connection.read_response()

    def release(self) -> None:
        with self._turn:
            if self._kept:
                self.client.connection_pool.release(self._kept)
            self._kept = None

    def close(self) -> None:
        if "client" in vars(self):
            self.client.connection_pool.disconnect()


def pack(words: Words) -> bytes:
    return hiredis.pack_command(words)  # type: ignore[arg-type, no-any-return]


def quick_server(url: str, **options: Any) -> Server:
    return Server(url, socket_timeout=ASK_SECONDS, socket_connect_timeout=ASK_SECONDS, **options)


class Layout(Protocol):
    """Which server has a graph."""

    is_sharded: bool

    def primary_of(self, graph: str) -> Server: ...
    def primaries(self) -> list[Server]: ...
    def parts(self) -> object:
        """Differs once any graph may have another primary."""

    def execute(self, graph: str, words: Words, keeps_connection: bool) -> Any: ...
    def warnings(self) -> list[str]: ...
    def release(self) -> None: ...
    def close(self) -> None: ...


class OneServer:
    is_sharded = False

    def __init__(self, url: str) -> None:
        self.server = Server(url)

    def primary_of(self, graph: str) -> Server:
        return self.server

    def primaries(self) -> list[Server]:
        return [self.server]

    def parts(self) -> object:
        return self.server

    def execute(self, graph: str, words: Words, keeps_connection: bool) -> Any:
        return self.server.execute(words, keeps_connection)

    def warnings(self) -> list[str]:
        return []

    def release(self) -> None:
        self.server.release()

    def close(self) -> None:
        self.server.close()


class Panel:
    """Asks several servers the same, and loses little time on those that stay silent."""

    def __init__(self, connect: Callable[[Place], Server]) -> None:
        self._connect = connect
        self._servers: dict[Place, Server] = {}
        self._silences: dict[Place, tuple[float, float]] = {}
        """Since when each has given no answer, and until when it is not asked."""
        self.trouble = "none has answered"

    def ask[T](self, places: Iterable[Place], question: Callable[[Server], T]) -> dict[Place, T]:
        answers = {}
        for place in places:
            if time.monotonic() >= self._silences.get(place, (0, 0))[1]:
                with self._noting_silence(place):
                    if place not in self._servers:
                        self._servers[place] = self._connect(place)
                    answers[place] = question(self._servers[place])
        return answers

    @contextmanager
    def _noting_silence(self, place: Place) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except (redis.RedisError, OSError) as error:
            now, since = time.monotonic(), self._silences.get(place, (began, 0))[0]
            spared = min(now - began, ASK_SECONDS) * SPARED_FOR * (now - since >= SILENT_SECONDS)
            self._silences[place] = since, now + spared
            self.trouble = f"{place}: {str(error).rstrip('.')}"
        else:
            self._silences.pop(place, None)

    def silent_seconds(self, place: Place) -> float:
        now = time.monotonic()
        return now - self._silences.get(place, (now, 0))[0]

    def close(self) -> None:
        for server in list(self._servers.values()):
            server.close()
