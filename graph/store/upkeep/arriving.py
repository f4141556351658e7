"""Brings a backup's graphs from a private database into the fleet's."""

from typing import TYPE_CHECKING

import redis

from agenttrace.errors import Conflict, Refused
from agenttrace.graph.database.formats import STORED_PREFIX, stored_name
from agenttrace.graph.database.replicas import Primary
from agenttrace.graph.database.servers import Server

if TYPE_CHECKING:
    from agenttrace.graph.manager import Store

REPLICAS_SECONDS = 600  # a replica takes as long to load a graph as its primary did


class Arrival:
    """One transaction, so that a restore that is cut off leaves the fleet empty.

    A cluster has none across its shards. There each graph comes with a mark, by which the next
    restore of the same backup knows it.
    """

    def __init__(self, store: "Store", backup: str) -> None:
        self.store, self.database, self.backup = store, store.database, backup

    def require_empty(self) -> None:
        for memory in map(self.store.memory, self.store.tenants(needs_all=True)):
            is_used = (
                memory.history.runs(None, None, 1).runs or memory.procedures.page("", 1).procedures
            )
            if is_used and not self._has_arrived(stored_name(memory.graph.name)):
                raise Conflict("This fleet has runs or procedures. Restore into an empty one.")
        if self.store.roster.alive():
            raise Conflict("Workers or coordinators are running. Stop them, and restore again.")

    def take_from(self, stage: "Store") -> None:
        is_sharded = self.database.layout.is_sharded
        start = STORED_PREFIX if is_sharded else "agenttrace"
        names = [name for name in stage.database.graph_names() if name.startswith(start)]
        source = Server(stage.database.url, socket_timeout=None, decode_responses=False)
        with self.database.reaching():
            if is_sharded:
                for name in names:
                    if not self._has_arrived(name):
                        self._copy(source, [name])
                for name in names:
                    self.database.execute("DEL", _mark(name))
            elif names:
                self._copy(source, names)
        source.close()
        if self.backup:  # what was confirmed before is no measure for these graphs
            for graph in self.store.witness.graphs():
                self.store.witness.forget(graph)

    def _has_arrived(self, graph: str) -> bool:
        with self.database.reaching():
            return bool(self.database.execute("GET", _mark(graph)) == self.backup)

    def _copy(self, source: Server, names: list[str]) -> None:
        primary = self.database.layout.primary_of(names[0])
        target = Server(primary.url, socket_timeout=None)
        try:
            with target.client.pipeline() as transaction:
                for name in names:
                    transaction.delete(name).restore(name, 0, source.client.dump(name))
                if self.database.layout.is_sharded:
                    transaction.set(_mark(names[0]), self.backup)
                transaction.execute()
        except redis.ResponseError as error:
            cause = str(error).rpartition("caused error: ")[2]
            raise Refused(f"The database refuses the backup: {cause}.") from None
        finally:
            target.close()
        if isinstance(primary, Primary) and primary.wait_for:
            primary.await_replicas(REPLICAS_SECONDS)


def _mark(graph: str) -> str:
    return f"restored:{{{graph}}}"
