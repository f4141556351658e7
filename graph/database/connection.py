"""The connection to FalkorDB, and the few safe ways to talk to it."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import hiredis
import redis
from falkordb import FalkorDB
from pydantic_core import to_json

from agenttrace.errors import Refused, TooSlow, Unavailable
from agenttrace.graph.database import queries
from agenttrace.graph.database.encoding import query_text, value_of
from agenttrace.graph.database.formats import (
    FORMAT_VERSION,
    MOVED_IN,
    ROSTER_NAME,
    TENANT_PREFIX,
    require_readable,
    stored_name,
)
from agenttrace.graph.database.versions import judge_version
from agenttrace.system.crashpoints import crash_points

BACKUP_CLIENT = "agenttrace-backup"
REPLY_TIMEOUT_SECONDS = 12  # just over the server's own limit for a query
CONNECT_TIMEOUT_SECONDS = 2
MAX_RETRY_SECONDS = 0.5

# Replies that mean "not now" rather than "never".
_PASSING_TROUBLE = re.compile(r"MISCONF|OOM |READONLY|Max pending queries|timed out|empty key")

type Row = dict[str, Any]

log = logging.getLogger(__name__)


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
        except Exception as error:
            if outage := self.outage_in(error):
                raise outage from error
            raise

    def outage_in(self, error: Exception) -> Unavailable | None:
        """None if trying again would not help."""
        is_final = isinstance(error, redis.ResponseError) and not _PASSING_TROUBLE.search(
            str(error)
        )
        if is_final or not isinstance(error, redis.RedisError | OSError):
            return None
        address = without_password(self.url)
        return (TooSlow if "Query timed out" in str(error) else Unavailable)(
            f"The database (FalkorDB at {address}) is unavailable: {str(error).rstrip('.')}."
        )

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

    def execute(self, *words: str | bytes) -> Any:
        if not (kept := self.kept):
            return self.client.connection.execute_command(*words)
        # Past the client's hooks, which cost as much as a small query. An error disconnects it.
        with kept.single_connection_lock:
            kept.connection.send_packed_command([hiredis.pack_command(words)], False)  # type: ignore[arg-type]
            return kept.connection.read_response()

    def close(self) -> None:
        if "client" in vars(self):
            self.client.connection.connection_pool.disconnect()

    def graph_names(self) -> list[str]:
        with self.reaching():
            return list(self.client.list_graphs())

    def drop(self, graph: str) -> None:
        """Another process may just have done so."""
        with self.reaching():
            try:
                self.execute("GRAPH.DELETE", graph)
            except redis.ResponseError as error:
                if "empty key" not in str(error):
                    raise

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
        """Refuse a server that could give wrong results. Return warnings of lesser risks."""
        return self._check_version() + self._check_configuration()

    def _check_version(self) -> list[str]:
        with self.reaching():
            try:
                modules = self.client.connection.info("modules").get("modules", ())
            except redis.ResponseError:
                modules = ()
        return judge_version(next((m["ver"] for m in modules if m["name"] == "graph"), None))

    def _check_configuration(self) -> list[str]:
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
        self.name, self._stored_name = name, stored_name(name)
        self._is_open = is_open

    def read(self, query: str, /, **params: Any) -> list[Row]:
        return self.ask(queries.load(query), params)

    def ask(self, text: str, params: Row) -> list[Row]:
        return self._ask("GRAPH.RO_QUERY", query_text(text, self.constants | params))

    def write(self, query: str, /, **params: Any) -> list[Row]:
        return self.send(query, queries.load(query), params)

    def send(self, name: str, text: str, params: Row) -> list[Row]:
        """A write. Its `name` is that of its crash points, and shows in the database's logs."""
        with crash_points(name.replace("/", "_")):
            return self._ask("GRAPH.QUERY", query_text(text, self.constants | params, name))

    def _ask(self, command: str, text: str) -> list[Row]:
        header, rows = self.reply(command, text)[:-1] or ((), ())
        return [
            {name: value_of(*cell) for (_, name), cell in zip(header, row, strict=True)}
            for row in rows
        ]

    def reply(self, command: str, text: str | bytes) -> Any:
        try:
            if not self._is_open:
                self._open()
            return self.database.execute(command, self._stored_name, text, "--compact")
        except Exception as error:
            if outage := self.database.outage_in(error):
                self._is_open = False  # what comes back may be another database
                raise outage from error
            raise

    @cached_property
    def _graph(self) -> Any:
        return self.database.client.select_graph(self._stored_name)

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


class Repeated:
    """A write that returns nothing and is sent often, so all of it but the list $x is made once."""

    def __init__(self, graph: Graph, name: str, **fixed: Any) -> None:
        text = query_text(query := queries.load(name), graph.constants | fixed, name)
        self._start, self._end = f"{text.removesuffix(query)}x=".encode(), f" {query}".encode()
        self._graph, self._name = graph, name

    def creates(self, x: Sequence[object]) -> bool:
        """Whether it has made a node. The only control character that `x` may hold is a newline."""
        with crash_points(self._name):
            [effects] = self._graph.reply("GRAPH.QUERY", self._start + to_json(x) + self._end)
        return "Nodes created: 1" in effects
