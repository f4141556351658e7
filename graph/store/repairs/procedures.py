"""The library of procedures: adding, approving, revoking and listing them."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from agenttrace.errors import Conflict, NotFound, Refused
from agenttrace.graph.machine import repairs
from agenttrace.graph.machine.evidence import Version
from agenttrace.graph.machine.records import present
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.models import Library, Procedure
from agenttrace.plan.repairs import version_of, versions_in
from agenttrace.plan.tools import Catalog
from agenttrace.states import ProcedureState
from agenttrace.views.explanations import ProcedurePage, ProcedureView


class Procedures(Subject):
    def page(self, after: str, limit: int) -> ProcedurePage:
        found = self._current(None, after, limit)
        cursor = found[-1].id if len(found) == limit else None
        return ProcedurePage(procedures=[version.view() for version in found], next=cursor)

    def proposed(self, limit: int) -> tuple[int, list[ProcedureView]]:
        """How many there are, and the first."""
        ids = self.graph.read("proposed")[0]["ids"]
        return len(ids), [found.view() for id in ids[:limit] for found in self._current(id, "", 1)]

    def get(self, id: str) -> Version:
        for version in self._current(id, "", 1):
            return version
        raise NotFound(f"There is no procedure {id!r}. `agenttrace procedure list` lists them.")

    def add(self, library: Library, catalog: Catalog) -> ProcedurePage:
        self.graph.write("add_procedures", versions=versions_in(library, catalog))
        return ProcedurePage(procedures=[self.get(p.id).view() for p in library.procedures])

    def show(self, id: str) -> ProcedureView:
        view = (version := self.get(id)).view()
        if signature := version.definition["when"].get("signature"):
            view.would_match = list(self.memory.faults.like_examples(signature, version.examples))
        return view

    def approve(
        self,
        id: str,
        version: str | None,
        actor: str,
        widen: bool = False,
        plan_only: bool = False,
        state: ProcedureState | None = None,
    ) -> ProcedureView:
        """`version` and `state` are as the operator saw them."""
        current = self.get(id)
        if state not in (None, now := current.view().state):
            raise Conflict(f"The procedure {id} has been {now} meanwhile. Look at it again.")
        if plan_only and (current.listed or widen):
            raise Refused(f"{id} is for all runs, so it cannot be approved for its plans only.")
        wider = _widened(current) if widen else None
        query = "widen_procedure" if wider else "approve_procedure"
        query = "reinstate_procedure" if plan_only else query
        if widen and not wider and version == _narrow_version(current):
            version = None  # the same request again
        if version not in (None, current.version) or not self.graph.write(
            query, key=current.key, version=wider, actor=actor
        ):
            raise Conflict(f"The procedure {id} has changed. Look at it again before you approve.")
        return self.show(id)

    def revoke(self, id: str, actor: str) -> ProcedureView:
        self.get(id)
        for row in self.graph.write("revoke_procedure", id=id, actor=actor):
            rule = partial(repairs.revoke, note=f"the procedure {id} was revoked")
            self.graph.apply("revoke", row["run"], row["tasks"], actor, rule)
        return self.get(id).view()

    def candidates(self, run: RunRecord, signatures: Iterable[str]) -> list[Version]:
        return self._versions("candidates", planned=run.procedures, signatures=list(signatures))

    def learned_from(self, signatures: Iterable[str]) -> list[Version]:
        return self._versions("learned", signatures=list(signatures))

    def _current(self, id: str | None, after: str, limit: int) -> list[Version]:
        """For each id the listed version, else the one that a plan held last."""
        versions = self._versions("procedures", id=id, after=after, limit=limit)
        versions.sort(key=lambda version: (version.id, version.listed, version.planned))
        return list({version.id: version for version in versions}.values())

    def _versions(self, query: str, **params: Any) -> list[Version]:
        rows = self.graph.read(query, **params)
        return [Version.model_validate(present(row["procedure"])) for row in rows]


def _widened(version: Version) -> dict[str, Any] | None:
    """None if it is as wide already."""
    procedure = Procedure.model_validate(version.definition)
    if not procedure.when.signature:
        raise Refused(f"The procedure {version.id} names no signature, so it cannot be widened.")
    if not version.listed:
        raise Refused(f"{version.id} is a plan's. Give it `same_fault: true` in its `when` there.")
    if procedure.when.same_fault:
        return None
    procedure.when.same_fault = True
    return version_of(procedure)


def _narrow_version(wide: Version) -> str:
    when = {name: value for name, value in wide.definition["when"].items() if name != "same_fault"}
    return str(version_of(Procedure.model_validate(wide.definition | {"when": when}))["version"])
