"""What waits for each pool, and what its workers hold."""

from agenttrace.graph.store.commit.composing import places
from agenttrace.graph.store.schedule.pools import Backlog, Held
from agenttrace.graph.store.tenant import TenantGraph
from agenttrace.states import CLAIMED_FROM

MAX_HOLDS = 2000


class Loads:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def backlogs(self) -> list[Backlog]:
        rows = self.graph.read("backlogs", phases=places(*CLAIMED_FROM.values()))
        return self.graph.readable(rows, Backlog.model_validate)

    def holds(self) -> list[Held]:
        return self.graph.readable(self.graph.read("holds", limit=MAX_HOLDS), Held.model_validate)
