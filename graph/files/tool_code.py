"""The code that the workers' tools have now, to hold against what attempts and checks ran."""

from collections.abc import Iterable
from functools import cached_property

from agenttrace.graph.manager import Memory
from agenttrace.graph.store.fleet.roster import Roster
from agenttrace.plan.tools import Catalog
from agenttrace.tools.fingerprints import present_code, tools_in


class ToolCode(dict[str, str]):
    """By name, each found when it is first asked for. Empty for a tool that is not known."""

    def __init__(self, memory: Memory, carried: Catalog | None = None) -> None:
        self.memory = memory
        self.carried = carried or {}

    @cached_property
    def _catalog(self) -> Catalog:
        return {**Roster(self.memory.graph.database).catalog(), **self.carried}

    def __missing__(self, name: str) -> str:
        return self.setdefault(
            name, present_code(self._catalog[name]) if name in self._catalog else ""
        )

    def edited(self, names: Iterable[str | None], code: str | None) -> str | None:
        """The first that differs from a stored manifest. What either side lacks is no evidence."""
        for name in filter(None, names) if code else ():
            then = tools_in(self.memory.blobs.get_shared_manifest(str(code))).get(name)
            if then and self[name] not in ("", then):
                return name
        return None
