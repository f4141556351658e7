"""Claims, and everything that is written under one. Each call takes a list."""

from collections.abc import Mapping, Sequence
from typing import Any

from agenttrace.graph.database import Row
from agenttrace.graph.memory import quick
from agenttrace.graph.memory.tenant import TenantGraph
from agenttrace.graph.plan.models import Task
from agenttrace.graph.records import Claim, Lease, Place, Report, Ruling, Snapshot, Verdict, present
from agenttrace.graph.states import CLAIMED_FROM, Role
from agenttrace.graph.terms import terms_of


class Leases:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def claim(
        self, role: Role, lease: Lease, held_ms: int | None = None, place: Place | None = None
    ) -> list[Claim]:
        """An outside agent chooses how long it holds the task, and where it works."""
        claims = [] if held_ms else quick.claim(self.graph, role, lease)
        won = {claim.key for claim in claims}
        if not (rest := [item for item in _named(lease) if item["task"] not in won]):
            return claims
        query = "claim" if role is Role.EXECUTOR else "claim_review"
        how = {"held_ms": held_ms, "place": place and place._asdict()}
        rows = self._write(query, lease, rest, state=CLAIMED_FROM[role], **how)
        if role is Role.VERIFIER and not (rows or claims):
            rows = self._write("claim_recheck", lease, rest)
        return claims + self.graph.readable(rows, _claim, lease.run)

    def reclaim(self, lease: Lease) -> list[Claim]:
        """What the lease holds. For a claimant that lost a reply, and so cannot know."""
        return self.graph.readable(self._write("reclaim", lease, _named(lease)), _claim, lease.run)

    def renew(self, lease: Lease) -> tuple[list[str], bool]:
        """The tasks that are still held, and whether their run was cancelled."""
        rows = self._write("renew", lease, _named(lease))
        return [row["task"] for row in rows], any(row["cancelled"] for row in rows)

    def begin(self, lease: Lease, snapshots: Sequence[Snapshot]) -> list[str]:
        rows = self._write("begin", lease, [snapshot.model_dump() for snapshot in snapshots])
        return [row["task"] for row in rows]

    def save_checkpoints(self, lease: Lease, checkpoints: Mapping[str, str]) -> list[str]:
        items = [{"task": task, "checkpoint": saved} for task, saved in checkpoints.items()]
        return _tasks(self._write("save_checkpoint", lease, items))

    def remember(
        self, lease: Lease, task: str, id: str, kind: str, text: str, for_ms: int | None
    ) -> None:
        """Store a `fact` or a `note` of the attempt under way."""
        item = {"task": task, "id": id, "kind": kind, "text": text, "for_ms": for_ms}
        self._write("remember", lease, [item | {"terms": terms_of(text)}])

    def finish(self, lease: Lease, reports: Sequence[Report]) -> list[str]:
        """End attempts. Those that were given up meanwhile keep the report as evidence only."""
        accepted = quick.finish(self.graph, lease, reports)
        if not (rest := _without(reports, accepted)):
            return accepted
        items = [report.model_dump() for report in rest]
        accepted += _tasks(self._write("finish", lease, items, keys=[r.task for r in rest]))
        if late := [item for item in items if item["task"] not in accepted]:
            self._write("keep_late", lease, late)
        return accepted

    def judge(self, lease: Lease, verdicts: Sequence[Verdict], mended: bool = False) -> list[str]:
        """A verdict on a task whose evidence went stale meanwhile is not among those accepted."""
        accepted = quick.judge(self.graph, lease, verdicts)
        if not (rest := _without(verdicts, accepted)):
            return accepted
        items = [
            verdict.model_dump(include={"task", "failure", "artifacts"})
            | {"verification": _verification(verdict)}
            for verdict in rest
        ]
        query = "judge_mended" if mended else "judge"
        return accepted + _tasks(self._write(query, lease, items, keys=[v.task for v in rest]))

    def review(self, lease: Lease, rulings: Sequence[tuple[Ruling, Verdict | None]]) -> list[str]:
        """Rule on stale tasks, each with the failed checks that led to it, if any did."""
        items = [
            ruling.as_item() | {"verification": verdict and _verification(verdict)}
            for ruling, verdict in rulings
        ]
        return _held(lease, self._write("review", lease, items, request=lease.id))

    def recover(self, lease: Lease, rulings: Sequence[Ruling]) -> list[str]:
        items = [ruling.as_item() for ruling in rulings]
        return _held(lease, self._write("recover", lease, items, request=lease.id))

    def hand_back(self, role: Role, lease: Lease) -> None:
        """Give up tasks of a batch that were not begun, as if they had not been claimed."""
        query = "hand_back" if role is Role.EXECUTOR else "hand_back_review"
        if len(_tasks(self._write(query, lease, _named(lease)))) < len(lease.tasks):
            self.interrupt(lease, "its batch ended before its turn", charged=False)

    def interrupt(
        self,
        lease: Lease,
        reason: str,
        *,
        charged: bool,
        lapsed_only: bool = False,
        log: str | None = None,
    ) -> list[str]:
        """Give up all that the lease holds. An outage or a drain is not `charged` to the tasks."""
        how = {"reason": reason, "charged": charged, "lapsed_only": lapsed_only, "log": log}
        how["unstarted"] = lease.unstarted
        return _tasks(self._write("interrupt", lease, _named(lease), **how))

    def _write(self, query: str, lease: Lease, items: list[Any], **params: Any) -> list[Row]:
        return self.graph.record_under(lease, query, items=items, **params)


def _named(lease: Lease) -> list[Row]:
    return [{"task": task} for task in lease.tasks]


def _without[T: (Report, Verdict)](endings: Sequence[T], tasks: list[str]) -> list[T]:
    taken = set(tasks)
    return [ending for ending in endings if ending.task not in taken]


def _tasks(rows: list[Row]) -> list[str]:
    return [task for row in rows for task in row["tasks"]]


def _held(lease: Lease, rows: list[Row]) -> list[str]:
    """Without the other tasks that moved as a consequence."""
    return [task for task in _tasks(rows) if task in lease.tasks]


def _claim(row: Row) -> Claim:
    return Claim.model_validate(
        present(row["task"])
        | {"run": row["run"], "attempt": present(row["attempt"])}
        | {"spec": Task.model_validate_json(row["task"]["spec"])}
    )


def _verification(verdict: Verdict) -> Row:
    return verdict.model_dump(include={"inputs", "outputs", "keeps_expiry"}) | {
        "passed": verdict.failure is None,
        "checks": verdict.stored_checks,
    }
