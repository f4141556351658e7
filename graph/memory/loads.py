"""What waits for each pool, and what its workers hold."""

from agenttrace.graph.memory.tenant import COUNTED_STATES, EVENTS_A_NODE, TenantGraph
from agenttrace.graph.pools import Backlog, Held
from agenttrace.graph.states import CLAIMED_FROM

MAX_HOLDS = 2000


class Loads:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def backlogs(self) -> list[Backlog]:
        phases = [COUNTED_STATES.index(state) for state in CLAIMED_FROM.values()]
        rows = self.graph.read("backlogs", states=COUNTED_STATES, phases=phases, pack=EVENTS_A_NODE)
        return self.graph.readable(rows, Backlog.model_validate)

    def holds(self) -> list[Held]:
        return self.graph.readable(self.graph.read("holds", limit=MAX_HOLDS), Held.model_validate)
