"""Claims, and the writes that end them. Each takes one task or a batch."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from agenttrace.errors import NotFound
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine import decisions, leases
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease, Report, Ruling, Verdict
from agenttrace.graph.machine.snapshot import Claim, Snapshot
from agenttrace.graph.store.commit.composing import new_version
from agenttrace.graph.store.tenant import Subject
from agenttrace.states import CLAIMED_FROM, Effect, Role, TaskState

type Rule = Callable[..., None]


class Leases(Subject):
    def claim(self, role: Role, lease: Lease) -> list[Claim]:
        """Of external tasks an executor starts only one. The others are left `ahead`."""
        if not lease.known.keys() >= set(lease.tasks):
            lease.known = {task.key: task for task in self.read(lease.run, lease.tasks)}
        if not (keys := [key for key in lease.tasks if key in lease.known]):
            return []
        if role is Role.EXECUTOR:
            won = self._apply("claim", leases.start, lease, keys, keys)
        else:
            won = self._apply("claim_review", leases.take, lease, keys, keys, CLAIMED_FROM[role])
        if won and (first := lease.known[won[0]]).effect is Effect.EXTERNAL and not first.uses:
            # One lane has one length of lease.
            later = keys[keys.index(first.key) + 1 :] if role is Role.EXECUTOR else []
            lease.ahead = [key for key in later if lease.known[key].lane == first.lane]
        return [lease.known[key] for key in won]

    def claim_unread(self, lease: Lease, queue: str) -> list[Claim]:
        """For a verifier, and a queue of tasks that use no resource."""
        lease.found_in, keys = queue, Plain(dict.fromkeys(lease.tasks))
        hold = {"keys": keys, "queue": queue, "run": lease.run, "lease": lease.id}
        lease.known = {}
        for row in self.graph.write("claim_unread", version=new_version(), **hold):
            with self.graph.containing(lease.run):
                found = self.graph.snapshot_in(row).tasks.values()
                lease.known = {t.key: t for t in self.graph.with_specs(found, lease.run)}
            if len(lease.known) < len(row["tasks"]):
                hold["keys"] = Plain(key for key in keys if key not in lease.known)
                self.graph.write("unclaim", version=new_version(), **hold)
        return list(lease.known.values())

    def foresee(self, lease: Lease) -> dict[str, Claim]:
        """Some tasks that wait for its own, as they will be once freed, for claims to know."""
        query, keys = "next_layer" if lease.tasks[1:] else "downstream", Plain(lease.tasks)
        with self.graph.containing(lease.run), suppress(NotFound):
            later = self.graph.found(lease.run, query, task=keys[0], keys=keys, limit=2 * len(keys))
            return {task.key: task.freed() for task in later if task.unmet and task.spec}
        return {}

    def reclaim(self, lease: Lease) -> list[Claim]:
        """Renews what the lease holds. For a claimant that lost a reply, and so cannot know."""
        return (
            [t for t in self.read(lease.run, lease.tasks) if t.lease == lease.id]
            if self.renew(lease)[0]
            else []
        )

    def read(self, run: str, keys: Sequence[str]) -> list[Claim]:
        """Without the tasks that no worker could read."""
        with self.graph.containing(run), suppress(NotFound):
            return self.graph.with_specs(self.graph.snapshot(run, keys).tasks.values(), run)
        return []

    def renew(self, lease: Lease) -> tuple[list[str], bool]:
        """The tasks that are still held, and whether their run was cancelled."""
        rows = self.graph.write("renew", run=lease.run, lease=lease.id, keys=list({*lease.tasks}))
        return [row["task"] for row in rows], any(row["cancelled"] for row in rows)

    def renew_many(self, held: Sequence[tuple[str, str, str]]) -> dict[tuple[str, str], bool]:
        """Of leases, tasks and runs: for each pair that still holds, whether it is to stop."""
        [row] = self.graph.write("renew_many", held=Plain(held))
        return {(lease, task): is_to_stop for lease, task, is_to_stop in row["held"]}

    def finish(self, lease: Lease, reports: Sequence[Report]) -> list[str]:
        keys = [report.task for report in reports]
        if not any(report.halt for report in reports):
            return self._report("finish", leases.finish, lease, reports, [])
        for key in keys:
            lease.known.pop(key, None)  # a timer is set from the time of the read
        if accepted := self._apply("suspend", leases.finish, lease, keys, reports):
            return accepted
        if len(reports) > 1:  # a signal has come for one of them
            return [key for report in reports for key in self.finish(lease, [report])]
        return self._report("suspend", partial(leases.finish, has_signal=True), lease, reports, [])

    def advance(self, lease: Lease, report: Report) -> Claim | None:
        """As `finish`, and the same write begins one of the tasks that are ahead."""
        self._report("advance", leases.advance, lease, [report], lease.ahead)
        while lease.ahead:  # also finds what a write began whose reply was lost
            if (task := lease.known[lease.ahead.pop(0)]).lease == lease.id:
                return task
        return None

    def _report(
        self, name: str, rule: Rule, lease: Lease, reports: Sequence[Report], others: list[str]
    ) -> list[str]:
        """An attempt that was given up meanwhile keeps its report as evidence only."""
        accepted = self._apply(name, rule, lease, [r.task for r in reports] + others, reports)
        for late in (report for report in reports if report.task not in accepted):
            said = {"note": late.outcome, "result": late.result, "log": late.log}
            self.graph.record_under(lease, late.task, "keep_late", **said)
        return accepted

    def judge(self, lease: Lease, verdicts: Sequence[Verdict]) -> list[str]:
        """A verdict on a task whose evidence went stale meanwhile is not among those accepted."""
        return self._apply("judge", leases.judge, lease, [v.task for v in verdicts], verdicts)

    def review(self, lease: Lease, rulings: Sequence[tuple[Ruling, Verdict | None]]) -> list[str]:
        return self._apply("review", decisions.review, lease, [r.task for r, _ in rulings], rulings)

    def recover(self, lease: Lease, rulings: Sequence[Ruling]) -> list[str]:
        return self._apply("recover", decisions.recover, lease, [r.task for r in rulings], rulings)

    def hand_back(self, lease: Lease) -> None:
        """Give up tasks of a batch that were not begun, as if they had not been claimed."""
        if len(self._apply("hand_back", leases.hand_back, lease, lease.tasks)) < len(lease.tasks):
            self.interrupt(lease, "its batch ended before its turn", charged=False)

    def interrupt(
        self, lease: Lease, why: str, charged: bool, lapsed: bool = False, log: str | None = None
    ) -> list[str]:
        """Give up all that the lease holds. An outage or a drain is not `charged` to the tasks."""
        how = why, charged, lapsed, log
        return self._apply("interrupt", leases.interrupt, lease, lease.tasks, *how)

    def displace(self, lease: Lease, why: str, culprits: Collection[str] | None) -> None:
        self._apply("interrupt", leases.displace, lease, lease.tasks, why, culprits)

    def _apply(self, name: str, rule: Rule, lease: Lease, keys: list[str], *how: Any) -> list[str]:
        """Returns the keys of the tasks that the rule took."""

        def applied(change: Change) -> Change:
            rule(change, lease, *how)
            return change

        known = _known(lease, keys)
        if (change := self.graph.apply(name, lease.run, keys, lease.actor, applied, known)) is None:
            return []
        lease.known |= {task.key: task for task in change.found(keys)}
        lease.due += change.freed
        if "children" in change.rows or "call_off" in change.rows:
            lease.due.append((None, ""))
        for task in change.tasks.values():
            if task.lease:
                lease.found_in = change.snapshot.tasks[task.key].queue
            elif task.queue and task.state is not TaskState.SUSPENDED:
                is_ordinary = task.state is TaskState.VERIFYING and name == "finish"
                lease.due.append((task.queue if is_ordinary else None, task.key))
        return [key for key in dict.fromkeys(keys) if key in change.tasks]


def _known(lease: Lease, keys: list[str]) -> Snapshot | None:
    """A rule on a task with repairs needs those too."""
    tasks = [t for key in keys if (t := lease.known.get(key)) and not (t.mended or t.depth)]
    if not keys or len(tasks) < len(keys):
        return None
    return Snapshot(tasks[0].run, tasks[0].read_at, {task.key: task for task in tasks})
