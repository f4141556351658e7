"""Claims, and everything that is written under one. Each call takes a list."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from agenttrace.errors import NotFound
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine import decisions, leases
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Digests, Lease, Place, Report, Ruling, Verdict
from agenttrace.graph.machine.snapshot import Claim, Snapshot
from agenttrace.graph.store.tenant import TenantGraph
from agenttrace.states import CLAIMED_FROM, Effect, Role, TaskState
from agenttrace.text.terms import terms_of

type Rule = Callable[[Change], list[str]]


class Leases:
    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph

    def claim(
        self, role: Role, lease: Lease, held_ms: int | None = None, place: Place | None = None
    ) -> list[Claim]:
        """An outside agent chooses how long it holds the task, and where it works."""
        return self._claim(role, lease, self._read(lease), held_ms=held_ms, place=place)

    def claim_for_slot(self, role: Role, lease: Lease) -> list[Claim]:
        """Of external tasks an executor starts only one. The others are left `ahead`."""
        snapshot = self._read(lease)
        tasks = list(snapshot.tasks.values()) if snapshot else []
        if role is not Role.EXECUTOR or all(t.effect is not Effect.EXTERNAL for t in tasks):
            return self._claim(role, lease, snapshot)
        # One lane has one length of lease, and its tasks use a resource or none does.
        keys = [task.key for task in tasks if task.lane == tasks[0].lane]
        rule = partial(leases.start, lease=lease, keys=keys, only_one=True)
        won = self._apply("claim", lease, keys, rule, snapshot)
        lease.ahead = keys[keys.index(won[0]) + 1 :] if won and not tasks[0].uses else []
        return [lease.known[key] for key in won]

    def _claim(
        self, role: Role, lease: Lease, snapshot: Snapshot | None, **how: Any
    ) -> list[Claim]:
        tasks = snapshot.tasks.values() if snapshot else []
        # A task that uses resources may be refused, and so goes alone.
        groups = [
            [task.key for task in tasks if not task.uses],
            *([t.key] for t in tasks if t.uses),
        ]
        won: list[str] = []
        for keys in filter(None, groups):
            if role is Role.EXECUTOR:
                name, rule = "claim", partial(leases.start, lease=lease, keys=keys, **how)
            else:
                state = CLAIMED_FROM[role]
                name, rule = (
                    "claim_review",
                    partial(leases.take, lease=lease, keys=keys, state=state),
                )
            won += self._apply(name, lease, keys, rule, snapshot)
        return [lease.known[key] for key in won]

    def reclaim(self, lease: Lease) -> list[Claim]:
        """Renews what the lease holds. For a claimant that lost a reply, and so cannot know."""
        held, _ = self.renew(lease)
        snapshot = self._read(lease) if held else None
        return [t for t in snapshot.tasks.values() if t.lease == lease.id] if snapshot else []

    def _read(self, lease: Lease) -> Snapshot | None:
        """Without the tasks that no worker could read."""
        with self.graph.containing(lease.run), suppress(NotFound):
            snapshot = self.graph.snapshot(lease.run, lease.tasks)
            found = self.graph.readable(snapshot.tasks.values(), _with_spec, lease.run)
            return snapshot._replace(tasks={task.key: task for task in found})
        return None

    def renew(self, lease: Lease) -> tuple[list[str], bool]:
        """The tasks that are still held, and whether their run was cancelled."""
        rows = self._write("renew", lease, _named(lease))
        return [row["task"] for row in rows], any(row["cancelled"] for row in rows)

    def begin(self, lease: Lease, digests: Sequence[Digests]) -> list[str]:
        rows = self._write("begin", lease, [of_one.model_dump() for of_one in digests])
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
        keys = [report.task for report in reports]
        rule = partial(leases.finish, lease=lease, reports=reports)
        accepted = self._apply("finish", lease, keys, rule, _known(lease, keys))
        self._keep_late(lease, reports, accepted)
        return accepted

    def advance(self, lease: Lease, report: Report) -> Claim | None:
        """As `finish`, and the same write begins one of the tasks that are ahead."""
        keys = [report.task, *lease.ahead]
        rule = partial(leases.advance, lease=lease, report=report)
        self._keep_late(
            lease, [report], self._apply("advance", lease, keys, rule, _known(lease, keys))
        )
        while lease.ahead:  # also finds what a write began whose reply was lost
            if (task := lease.known[lease.ahead.pop(0)]).lease == lease.id:
                return task
        return None

    def _keep_late(self, lease: Lease, reports: Sequence[Report], accepted: list[str]) -> None:
        if late := {report.task for report in reports}.difference(accepted):
            self._write("keep_late", lease, [r.model_dump() for r in reports if r.task in late])

    def judge(self, lease: Lease, verdicts: Sequence[Verdict]) -> list[str]:
        """A verdict on a task whose evidence went stale meanwhile is not among those accepted."""
        keys = [verdict.task for verdict in verdicts]
        rule = partial(leases.judge, lease=lease, verdicts=verdicts)
        return self._apply("judge", lease, keys, rule, _known(lease, keys))

    def review(self, lease: Lease, rulings: Sequence[tuple[Ruling, Verdict | None]]) -> list[str]:
        rule = partial(decisions.review, lease=lease, rulings=rulings)
        return self._apply("review", lease, [ruling.task for ruling, _ in rulings], rule)

    def recover(self, lease: Lease, rulings: Sequence[Ruling]) -> list[str]:
        rule = partial(decisions.recover, lease=lease, rulings=rulings)
        return self._apply("recover", lease, [ruling.task for ruling in rulings], rule)

    def hand_back(self, lease: Lease) -> None:
        """Give up tasks of a batch that were not begun, as if they had not been claimed."""
        rule = partial(leases.hand_back, lease=lease)
        if len(self._apply("hand_back", lease, lease.tasks, rule)) < len(lease.tasks):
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
        return self._apply(
            "interrupt",
            lease,
            lease.tasks,
            lambda change: leases.interrupt(change, lease, reason, charged, lapsed_only, log),
        )

    def _apply(
        self, name: str, lease: Lease, keys: list[str], rule: Rule, known: Snapshot | None = None
    ) -> list[str]:
        def applied(change: Change) -> tuple[Change, list[str]]:
            return change, rule(change)

        if not (done := self.graph.apply(name, lease.run, keys, lease.actor, applied, known)):
            return []
        change, taken = done
        lease.known |= {task.key: task for task in change.found(keys)}
        lease.due += change.freed
        for task in change.tasks.values():
            if task.lease:
                lease.found_in = change.snapshot.tasks[task.key].queue
            elif task.queue:
                is_ordinary = task.state is TaskState.VERIFYING and name == "finish"
                lease.due.append((task.queue if is_ordinary else None, task.key))
        return taken

    def _write(self, query: str, lease: Lease, items: list[Any], **params: Any) -> list[Row]:
        return self.graph.record_under(lease, query, items=items, **params)


def _named(lease: Lease) -> list[Row]:
    return [{"task": task} for task in dict.fromkeys(lease.tasks)]


def _known(lease: Lease, keys: list[str]) -> Snapshot | None:
    """A rule on a task with repairs needs those too."""
    tasks = {key: task for key in keys if (task := lease.known.get(key)) and not task.mended}
    if not keys or len(tasks) < len(keys):
        return None
    return Snapshot(tasks[keys[0]].run, tasks[keys[0]].read_at, tasks)


def _with_spec(task: Claim) -> Claim:
    assert task.spec
    return task


def _tasks(rows: list[Row]) -> list[str]:
    return [task for row in rows for task in row["tasks"]]
