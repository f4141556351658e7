"""The connection to FalkorDB, and the few safe ways to talk to it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from pydantic_core import to_json

from agenttrace.errors import PartAway, TooSlow, Unavailable
from agenttrace.graph.database import queries
from agenttrace.graph.database.encoding import query_text, value_of
from agenttrace.graph.database.faults import is_passing, is_too_slow
from agenttrace.graph.database.fitness import check_group, check_server
from agenttrace.graph.database.formats import (
    FORMAT_VERSION,
    MOVED_IN,
    ROSTER_NAME,
    STORED_PREFIX,
    TENANT_PREFIX,
    require_readable,
    stored_name,
)
from agenttrace.graph.database.replicas import Primary
from agenttrace.graph.database.sentinels import Monitored
from agenttrace.graph.database.servers import Layout, OneServer, Server
from agenttrace.graph.database.shards import Sharded
from agenttrace.graph.database.witness import Witness
from agenttrace.system.addresses import CLUSTER, group_in, without_password
from agenttrace.system.crashpoints import crash_points

BACKUP_CLIENT = "agenttrace-backup"
MAX_RETRY_SECONDS = 0.5

type Row = dict[str, Any]

log = logging.getLogger(__name__)


class GivenUp(BaseException):
    """One tenant's graph stays away, so its work must leave the slot to the others.

    It is no Exception, since whatever handles those would wait for the graph again.
    """


def persist[T](action: Callable[[], T], meanwhile: Callable[[Unavailable], object] = id) -> T:
    """Repeat an action until the database takes it. Every write is safe to send twice."""
    delay = 0.02
    while True:
        try:
            return action()
        except Unavailable as error:
            if isinstance(error, PartAway) and error.is_lasting:
                raise GivenUp(str(error)) from error
            if delay == 0.02:
                log.warning("%s Waiting for it.", error)
            meanwhile(error)
        time.sleep(delay)
        delay = min(delay * 2, MAX_RETRY_SECONDS)


class Database:
    def __init__(self, url: str, witness: Witness | None = None) -> None:
        self.url, self.group = url, group_in(url)
        self.upgrade: Callable[[], None] = lambda: None
        """Called when a graph of an earlier format is opened."""
        self.layout: Layout = OneServer(url)
        if self.group:
            self.layout = (Sharded if self.group.kind == CLUSTER else Monitored)(
                self.group, witness
            )
        self._keeps_connection = False
        self._tenants: set[str] = set()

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
        if not is_passing(error):
            return None
        address = without_password(self.url)
        outage = (TooSlow if is_too_slow(error) else Unavailable)(
            f"The database (FalkorDB at {address}) is unavailable: {str(error).rstrip('.')}."
        )
        outage.may_fail_over = bool(self.group) and not isinstance(outage, TooSlow)
        return outage

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Queries share one connection meanwhile, which saves asking the pool for each."""
        self._keeps_connection = True
        try:
            yield
        finally:
            self._keeps_connection = False
            self.layout.release()

    def execute(self, command: str, key: str, *words: str | bytes) -> Any:
        return self.layout.execute(key, (command, key, *words), self._keeps_connection)

    def close(self) -> None:
        self.layout.close()

    def graph_names(self) -> list[str]:
        """Without those on a shard that is down."""
        return self._listing()[0]

    def _listing(self) -> tuple[list[str], PartAway | None]:
        names, away = [], None
        with self.reaching():
            if not isinstance(layout := self.layout, Sharded):
                return layout.execute("", ("GRAPH.LIST",), False), None
            for primary in (primaries := layout.known_primaries()):
                try:
                    names.append(layout.execute_on(primary, ("GRAPH.LIST",)))
                except PartAway as error:
                    away = error
        if away and not names and primaries:
            raise Unavailable(str(away))
        return [name for part in names for name in part], away

    def drop(self, graph: str) -> None:
        """Another process may just have done so."""
        with self.reaching():
            try:
                self.execute("GRAPH.DELETE", graph)
            except redis.ResponseError as error:
                if "empty key" not in str(error):
                    raise

    def tenants(self, needs_all: bool = False) -> list[str]:
        """Of a shard that is down, those that this process has seen before."""
        names, away = self._listing()
        if away and needs_all:
            raise away
        names = [name.removeprefix(STORED_PREFIX) for name in names]
        found = {n.removeprefix(TENANT_PREFIX) for n in names if n.startswith(TENANT_PREFIX)}
        self._tenants = found | self._tenants if away else found
        return sorted(self._tenants)

    def graphs_of_format_1(self) -> list[str]:
        """Those that no upgrade has touched."""
        ours = [n for n in self.graph_names() if n == ROSTER_NAME or n.startswith(TENANT_PREFIX)]
        with self.reaching():
            return [name for name in ours if self.version_in(name, "GRAPH.RO_QUERY") == 1]

    def version_in(self, graph: str, command: str, query: str = "format") -> int | None:
        text = query_text(queries.load(query), {"version": FORMAT_VERSION})
        _, rows, _ = self.execute(command, graph, text)
        return int(rows[0][0]) if rows else None

    def primary_of(self, graph: str = ROSTER_NAME) -> Server:
        with self.reaching():
            return self.layout.primary_of(stored_name(graph))

    def is_being_backed_up(self, graph: str) -> bool:
        return any(client["name"] == BACKUP_CLIENT for client in self._clients(graph))

    def clients_in_queries(self) -> set[str]:
        blocked = (client for client in self._clients(ROSTER_NAME) if "b" in client["flags"])
        return {client["id"] for client in blocked if client["cmd"].lower() == "graph.query"}

    def _clients(self, graph: str) -> list[dict[str, str]]:
        with self.reaching():
            return list(self.primary_of(graph).client.client_list())

    def uptime_ms(self, graph: str = ROSTER_NAME) -> int:
        """Of the graph's primary. Never more than the truth: the server counts whole seconds."""
        with self.reaching():
            said = self.layout.execute(stored_name(graph), ("INFO", "server"), False)
        seconds = int(said.partition("uptime_in_seconds:")[2].split()[0]) - 1
        steady = time.monotonic() - self.primary_of(graph).steady_since
        return int(max(0, min(seconds, steady)) * 1000)

    def missing_replicas(self) -> int:
        """Of the shards that answer."""
        missing = 0
        with self.reaching():
            for primary in self.layout.primaries():
                with suppress(redis.RedisError):
                    missing += primary.count_missing() if isinstance(primary, Primary) else 0
        return missing

    def check_settings(self) -> list[str]:
        """Refuse a server that could give wrong results. Return warnings of lesser risks."""
        with self.reaching():
            if self.group:
                return check_group(self.layout, self.group)
            return check_server(self.primary_of(), "The database", is_shard=False)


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
        except PartAway as away:
            self._is_open = False
            away.is_lasting &= self.name != ROSTER_NAME  # other tenants' work needs it as much
            raise
        except Exception as error:
            if outage := self.database.outage_in(error):
                self._is_open = False  # what comes back may be another database
                raise outage from error
            raise

    def _open(self) -> None:
        # No older release can reach a cluster, where the signpost would be on another shard.
        signposts = [] if self.database.layout.is_sharded else [self.name]
        for name in signposts:
            version = self.database.version_in(name, "GRAPH.QUERY", "signpost") or MOVED_IN
            require_readable(f"The graph {self.name}", version)
            # A query makes the graph that it names, which must not get in the way of an upgrade.
            if version < MOVED_IN or (self._stored_version() or MOVED_IN) < MOVED_IN:
                self.database.upgrade()
        if self._stored_version() != FORMAT_VERSION:
            for statement in queries.load("indexes").split(";"):
                try:
                    self.database.execute("GRAPH.QUERY", self._stored_name, statement)
                except redis.ResponseError as error:
                    if "already indexed" not in str(error):
                        raise
            marking = query_text(queries.load("set_format"), {"version": FORMAT_VERSION})
            for name in (*signposts, self._stored_name):
                self.database.execute("GRAPH.QUERY", name, marking)
        self._is_open = True

    def _stored_version(self) -> int | None:
        version = self.database.version_in(self._stored_name, "GRAPH.QUERY")
        require_readable(f"The graph {self.name}", version or 0)
        return version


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
