"""The connection to FalkorDB, and the few safe ways to talk to it."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import cached_property
from typing import Any

import redis
from falkordb import FalkorDB

from agenttrace.errors import Refused, TooSlow, Unavailable
from agenttrace.graph.database import queries
from agenttrace.graph.database.formats import (
    FORMAT_VERSION,
    MOVED_IN,
    ROSTER_NAME,
    TENANT_PREFIX,
    require_readable,
    stored_name,
)
from agenttrace.system.crashpoints import crash_points

BACKUP_CLIENT = "agenttrace-backup"
REPLY_TIMEOUT_SECONDS = 12  # just over the server's own limit for a query
CONNECT_TIMEOUT_SECONDS = 2
MAX_RETRY_SECONDS = 0.5

# Replies that mean "not now" rather than "never".
_PASSING_TROUBLE = re.compile(r"MISCONF|OOM |READONLY|Max pending queries|timed out|empty key")
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")

# The kinds of values in a reply: null, text and integer; lists and maps; truths and floats.
_PLAIN, _LIST, _MAP = {1, 2, 3}, 6, 10
_SCALARS: dict[int, Callable[[str], Any]] = {4: "true".__eq__, 5: float}
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode

type Row = dict[str, Any]

log = logging.getLogger(__name__)


class Plain(list[Any]):
    """Of integers, and text without control characters. As JSON, it is quick to send."""


def without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]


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
        self.upgrade: Callable[[], None] = lambda: None
        """Called when a graph of an earlier format is opened."""
        self.kept: Any = None

    @cached_property
    def client(self) -> Any:
        return FalkorDB.from_url(
            self.url,
            socket_timeout=REPLY_TIMEOUT_SECONDS,
            socket_connect_timeout=CONNECT_TIMEOUT_SECONDS,
            protocol=2,
            driver_info=None,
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

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Queries share one connection meanwhile, which saves asking the pool for each."""
        with suppress(Unavailable), self.reaching():
            self.kept = self.client.connection.client()
        try:
            yield
        finally:
            kept, self.kept = self.kept, None
            if kept:
                kept.close()

    def execute(self, *words: str) -> Any:
        if not (kept := self.kept):
            return self.client.connection.execute_command(*words)
        # Past the client's hooks, which cost as much as a small query. An error disconnects it.
        with kept.single_connection_lock:
            kept.connection.send_command(*words, check_health=False)
            return kept.connection.read_response()

    def close(self) -> None:
        if "client" in vars(self):
            self.client.connection.connection_pool.disconnect()

    def graph_names(self) -> list[str]:
        with self.reaching():
            return list(self.client.list_graphs())

    def tenants(self) -> list[str]:
        names = self.graph_names()
        return [n.removeprefix(TENANT_PREFIX) for n in names if n.startswith(TENANT_PREFIX)]

    def graphs_of_format_1(self) -> list[str]:
        """Those that no upgrade has touched."""
        ours = [n for n in self.graph_names() if n == ROSTER_NAME or n.startswith(TENANT_PREFIX)]
        with self.reaching():
            found = {n: self.client.select_graph(n).ro_query(queries.load("format")) for n in ours}
        return [name for name, result in found.items() if result.result_set == [[1]]]

    def is_being_backed_up(self) -> bool:
        return any(client["name"] == BACKUP_CLIENT for client in self._clients())

    def clients_in_queries(self) -> set[str]:
        blocked = (client for client in self._clients() if "b" in client["flags"])
        return {client["id"] for client in blocked if client["cmd"].lower() == "graph.query"}

    def _clients(self) -> list[dict[str, str]]:
        with self.reaching():
            return list(self.client.connection.client_list())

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
    """One graph in the database, queried by the names of the query files."""

    def __init__(
        self, database: Database, name: str, constants: Row | None = None, is_open: bool = False
    ) -> None:
        self.constants = constants or {}
        self.database = database
        self.name = name
        self._is_open = is_open

    def read(self, query: str, /, **params: Any) -> list[Row]:
        return self._ask("GRAPH.RO_QUERY", _text(queries.load(query), self.constants | params))

    def write(self, query: str, /, **params: Any) -> list[Row]:
        return self.send(query, queries.load(query), params)

    def send(self, name: str, text: str, params: Row) -> list[Row]:
        """A write. Its `name` is that of its crash points, and shows in the database's logs."""
        with crash_points(name.replace("/", "_")):
            return self._ask("GRAPH.QUERY", _text(text, self.constants | params, f'w="{name}"'))

    def _ask(self, command: str, text: str) -> list[Row]:
        try:
            if not self._is_open:
                self._open()
            *table, _ = self.database.execute(command, stored_name(self.name), text, "--compact")
        except Exception:
            with self._closing_in_outage(), self.database.reaching():
                raise
        header, rows = table or ((), ())
        return [
            {name: _value(*cell) for (_, name), cell in zip(header, row, strict=True)}
            for row in rows
        ]

    @cached_property
    def _graph(self) -> Any:
        return self.database.client.select_graph(stored_name(self.name))

    @contextmanager
    def _closing_in_outage(self) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self._is_open = False  # what comes back may be another database
            raise

    def _open(self) -> None:
        signpost = self.database.client.select_graph(self.name)
        said = signpost.query(queries.load("signpost"), {"version": FORMAT_VERSION})
        version = said.result_set[0][0]
        require_readable(f"The graph {self.name}", version)
        # A query makes the graph that it names, which must not get in the way of an upgrade.
        if version < MOVED_IN or (self._stored_version() or MOVED_IN) < MOVED_IN:
            self.database.upgrade()
        if self._stored_version() != FORMAT_VERSION:
            for statement in queries.load("indexes").split(";"):
                try:
                    self._graph.query(statement)
                except redis.ResponseError as error:
                    if "already indexed" not in str(error):
                        raise
            for graph in (signpost, self._graph):
                graph.query(queries.load("set_format"), {"version": FORMAT_VERSION})
        self._is_open = True

    def _stored_version(self) -> int | None:
        for [version] in self._graph.query(queries.load("format")).result_set:
            require_readable(f"The graph {self.name}", version)
            return int(version)
        return None


def _value(kind: int, value: Any) -> Any:
    """Of a compact reply. The client's own decoder takes three times as long."""
    if kind == _MAP:
        pairs = zip(value[::2], value[1::2], strict=True)
        return {name: v if k in _PLAIN else _value(k, v) for name, (k, v) in pairs}
    if kind == _LIST:
        return [v if k in _PLAIN else _value(k, v) for k, v in value]
    return value if kind in _PLAIN else _SCALARS[kind](value)


def _text(query: str, params: Row, label: str = "") -> str:
    """With the parameters that it uses. The client's own encoder is several times slower."""
    used = queries.parameters(query)
    header = " ".join([f"`{name}`={_literal(params[name])}" for name in used & params.keys()])
    # Values that must come back exact are stored as JSON text, which escapes these.
    return f"CYPHER {label} {_UNSENDABLE.sub('\ufffd', header)} {query}"


def _literal(value: Any) -> str:
    """Only known types get through, since anything else would be pasted in unquoted."""
    kind = type(value)
    if (kind is int and -(2**63) < value < 2**63) or kind is bool:
        return str(value)
    if kind is str or StrEnum in kind.__bases__:
        return '"' + str.replace(value, "\\", "\\\\").replace('"', '\\"') + '"'
    if value is None:
        return "null"
    if kind is Plain:
        return _as_json(value)
    if kind is list or isinstance(value, tuple):
        return f"[{','.join(map(_literal, value))}]"
    if kind is dict and all(map(str.isidentifier, value)):
        return f"{{{','.join([f'`{name}`:{_literal(item)}' for name, item in value.items()])}}}"
    raise TypeError(f"{value!r} cannot be a query parameter")
