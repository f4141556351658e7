"""The connection to FalkorDB, and the few safe ways to talk to it."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cached_property
from typing import Any

import redis
from falkordb import FalkorDB

from agenttrace.graph import queries
from agenttrace.graph.crashpoints import crash_points
from agenttrace.graph.errors import Refused, TooSlow, Unavailable

FORMAT_VERSION = 1
BACKUP_CLIENT = "agenttrace-backup"
REPLY_TIMEOUT_SECONDS = 12  # just over the server's own limit for a query
CONNECT_TIMEOUT_SECONDS = 2
MAX_RETRY_SECONDS = 0.5

# Replies that mean "not now" rather than "never".
_PASSING_TROUBLE = re.compile(r"MISCONF|OOM |READONLY|Max pending queries|timed out|empty key")
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")

type Row = dict[str, Any]

log = logging.getLogger(__name__)


def without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]


def require_readable(what: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refused(
            f"{what} is in format {version}, and this AgentTrace reads up to {FORMAT_VERSION}. "
            "Upgrade AgentTrace."
        )


def persist[T](action: Callable[[], T], meanwhile: Callable[[Unavailable], object] = id) -> T:
    """Repeat an action until the database takes it. Every write is safe to send twice."""
    delay = 0.02
    while True:
        try:
            return action()
        except Unavailable as error:
            if delay == 0.02:
                log.warning("%s Waiting for it.", error)
            meanwhile(error)
        time.sleep(delay)
        delay = min(delay * 2, MAX_RETRY_SECONDS)


class Database:
    def __init__(self, url: str) -> None:
        self.url = url

    @cached_property
    def client(self) -> Any:
        return FalkorDB.from_url(
            self.url,
            socket_timeout=REPLY_TIMEOUT_SECONDS,
            socket_connect_timeout=CONNECT_TIMEOUT_SECONDS,
            protocol=2,
        )

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            if isinstance(error, redis.ResponseError) and not _PASSING_TROUBLE.search(str(error)):
                raise
            address = without_password(self.url)
            raise (TooSlow if "Query timed out" in str(error) else Unavailable)(
                f"The database (FalkorDB at {address}) is unavailable: {str(error).rstrip('.')}."
            ) from error

    def close(self) -> None:
        if "client" in vars(self):
            self.client.connection.connection_pool.disconnect()

    def graph_names(self) -> list[str]:
        with self.reaching():
            return list(self.client.list_graphs())

    def is_being_backed_up(self) -> bool:
        with self.reaching():
            clients = self.client.connection.client_list()
        return any(client["name"] == BACKUP_CLIENT for client in clients)

    def uptime_ms(self) -> int:
        """Never more than the truth: the server subtracts two times in whole seconds."""
        with self.reaching():
            return (
                max(0, int(self.client.connection.info("server")["uptime_in_seconds"]) - 1) * 1000
            )

    def check_settings(self) -> list[str]:
        """Refuse a server that could cut results. Return warnings of settings that lose writes."""
        with self.reaching():
            try:
                result_limit = self.client.config_get("RESULTSET_SIZE")
            except redis.ResponseError as error:
                raise Refused(f"{without_password(self.url)} is not FalkorDB: {error}") from None
            if result_limit >= 0:
                raise Refused(
                    f"The database has RESULTSET_SIZE {result_limit}, which cuts results silently. "
                    "Start it with RESULTSET_SIZE -1."
                )
            wanted = {
                "appendonly": "yes",
                "appendfsync": "always",
                "maxmemory-policy": "noeviction",
            }
            try:
                found = self.client.connection.config_get(*wanted)
            except redis.ResponseError:
                return ["The database hides its settings, so it may lose writes in a crash."]
            found["EFFECTS_THRESHOLD"] = str(self.client.config_get("EFFECTS_THRESHOLD"))
        return [
            f"The database has {name} {found[name]}, and could lose writes. Set it to {value}."
            for name, value in {**wanted, "EFFECTS_THRESHOLD": "0"}.items()
            if found[name] != value
        ]


class Graph:
    """One graph in the database, queried by the names of the files in `queries`."""

    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name
        self._is_open = False

    def read(self, query: str, /, **params: Any) -> list[Row]:
        with self._opened():
            return _rows(self._graph.ro_query(_text(query, params)))

    def write(self, query: str, /, **params: Any) -> list[Row]:
        with self._opened(), crash_points(query):
            return _rows(self._graph.query(_text(query, params)))

    @cached_property
    def _graph(self) -> Any:
        return self.database.client.select_graph(self.name)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        try:
            with self.database.reaching():
                if not self._is_open:
                    self._open()
                yield
        except Unavailable:
            self._is_open = False  # what comes back may be another database
            raise

    def _open(self) -> None:
        stored = self._graph.query(queries.load("format")).result_set
        if not stored:
            for statement in queries.load("indexes").split(";"):
                try:
                    self._graph.query(statement)
                except redis.ResponseError as error:
                    if "already indexed" not in str(error):
                        raise
            self._graph.query(queries.load("set_format"), {"version": FORMAT_VERSION})
        else:
            require_readable(f"The graph {self.name}", stored[0][0])
        self._is_open = True


def _rows(result: Any) -> list[Row]:
    names = [name for _, name in result.header]
    return [dict(zip(names, row, strict=True)) for row in result.result_set]


def _text(query: str, params: dict[str, Any]) -> str:
    """With the parameters that it uses. The client's own encoder is several times slower."""
    used = queries.parameters(query)
    header = " ".join([f"`{name}`={_literal(params[name])}" for name in used & params.keys()])
    # Values that must come back exact are stored as JSON text, which escapes these.
    return f"CYPHER {_UNSENDABLE.sub('\ufffd', header)} {queries.load(query)}"


def _literal(value: Any) -> str:
    """Only known types get through, since anything else would be pasted in unquoted."""
    kind = type(value)
    if kind is str or isinstance(value, StrEnum):
        return '"' + str.replace(value, "\\", "\\\\").replace('"', '\\"') + '"'
    if kind is bool or (kind is int and abs(value) < 2**63):
        return str(value)
    if value is None:
        return "null"
    if kind is list or kind is tuple:
        return f"[{','.join(map(_literal, value))}]"
    if kind is dict and all(map(str.isidentifier, value)):
        return f"{{{','.join([f'`{name}`:{_literal(item)}' for name, item in value.items()])}}}"
    raise TypeError(f"{value!r} cannot be a query parameter")
