"""Goes on after a failover to a server that lacked acknowledged writes."""

from functools import partial
from typing import TYPE_CHECKING

from agenttrace.graph.database.formats import STORED_PREFIX, TENANT_PREFIX
from agenttrace.graph.database.witness import counter_of
from agenttrace.graph.store.upkeep.restoring import settle_restored

if TYPE_CHECKING:
    from agenttrace.graph.manager import Store


def accept_losses(store: "Store") -> list[str]:
    """Treats each graph that is behind as restored, and returns their names.

    `store` must not need them whole. Everybody else refuses each until that is done.
    """
    accepted = []
    for graph in store.witness.graphs():
        if store.witness.is_behind(graph, partial(_count, store, graph)):
            name = graph.removeprefix(STORED_PREFIX)
            if name.startswith(TENANT_PREFIX):
                settle_restored(store.memory(name.removeprefix(TENANT_PREFIX)))
            store.witness.forget(graph)
            accepted.append(name)
    return accepted


def _count(store: "Store", graph: str) -> int:
    with store.database.reaching():
        return int(store.database.execute("GET", counter_of(graph)) or 0)
