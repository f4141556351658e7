"""What the fleet's operator lets each tenant name: folders, secrets and pools."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from agenttrace.errors import PartAway
from agenttrace.graph.database.connection import Graph
from agenttrace.model import Model
from agenttrace.plan.models import DEFAULT_POOL, Task

ANY = "*"
KEPT_SECONDS = 1.0


class Allowance(Model):
    """`*` stands for any that no other tenant's list has."""

    folders: list[str] = Field(default_factory=lambda: [ANY])
    secrets: list[str] = Field(default_factory=lambda: [ANY])
    pools: list[str] = Field(default_factory=lambda: [ANY])


@dataclass(frozen=True)
class Limits:
    """One tenant's allowance, among those of the others. No I/O."""

    tenant: str = ""
    allowances: Mapping[str, Allowance] = field(default_factory=dict)

    @property
    def own(self) -> Allowance:
        return self.allowances.get(self.tenant) or Allowance()

    def refusal(self, task: Task) -> str:
        """Why the tenant may not have this task. Empty if it may."""
        if self.allowances:
            for kind, name in [("pool", task.pool), *(("secret", name) for name in task.secrets)]:
                if not self._may_name(kind, name):
                    return (
                        f"names the {kind} {name}, which its tenant may not use. The fleet's "
                        f"operator can allow it, with `agenttrace tenant NAME --{kind}`"
                    )
        return ""

    def may_work_in(self, real: Path) -> bool:
        """For a path without links, outside the fleet's home."""
        if any(map(real.is_relative_to, _real(self.own.folders))):
            return True
        others = (one.folders for name, one in self.allowances.items() if name != self.tenant)
        bound = (folder for folders in others for folder in _real(folders))
        is_free = not any(real.is_relative_to(one) or one.is_relative_to(real) for one in bound)
        return ANY in self.own.folders and is_free

    def _may_name(self, kind: str, name: str) -> bool:
        if name in (own := getattr(self.own, f"{kind}s")):
            return True
        is_bound = any(name in getattr(other, f"{kind}s") for other in self.allowances.values())
        return ANY in own and (not is_bound or (kind, name) == ("pool", DEFAULT_POOL))


def _real(folders: list[str]) -> list[Path]:
    return [Path(os.path.realpath(folder)) for folder in folders if folder != ANY]


class Allowances:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._read_at, self._all = -KEPT_SECONDS, dict[str, Allowance]()

    def limits(self, tenant: str, may_be_late: bool = False) -> Limits:
        if not may_be_late or time.monotonic() - self._read_at >= KEPT_SECONDS:
            try:
                rows = self.graph.read("allowances")
            except PartAway:
                if not may_be_late:
                    raise
                return Limits(tenant, self._all)
            self._all = {row["name"]: Allowance(**row["lists"]) for row in rows}
            self._read_at = time.monotonic()
        return Limits(tenant, self._all)

    def change(self, tenant: str, lists: Mapping[str, list[str]]) -> None:
        self.graph.write("set_allowance", name=tenant, lists=dict(lists), any=[ANY])
