"""What claims, reports, verdicts and lapses do. A rule edits only the tasks that it takes."""

from collections.abc import Collection, Iterable, Sequence

from pydantic import TypeAdapter

from agenttrace.graph.machine import effects, repairs, waits
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease, Report, Verdict
from agenttrace.graph.machine.snapshot import FALLS_TO_BE_APART, AttemptRecord, TaskRecord
from agenttrace.states import (
    IN_FLIGHT,
    SETTLED,
    Category,
    Effect,
    Outcome,
    RunState,
    TaskState,
    UndoPhase,
)
from agenttrace.views.runs import CheckView

_REPORTED = ("outcome", "result", "log", "exit_code", "later_ms", "step")
_SURROUNDINGS = ("workspace", "sandbox", "secrets")
_CHECKS = TypeAdapter(list[CheckView])


def start(change: Change, lease: Lease, keys: Iterable[str]) -> None:
    """Outside agents take only their tasks, and executors theirs. An external task goes alone."""
    if change.run.state != RunState.RUNNING or not change.run.is_steady or change.run.exhausted:
        return
    change.run_was |= {name: getattr(change.run, name) for name in _SURROUNDINGS}
    where = lease.place._asdict() if lease.place else {}
    for task in change.found(keys):
        is_due = task.state is TaskState.READY and not (task.alarm or task.unmet)
        is_alone = task.uses or task.effect is Effect.EXTERNAL
        is_theirs = task.agent is (lease.held_ms is None)
        is_too_late = is_alone and "new_attempt" in change.rows
        is_stopped = change.run.undo and not _starts_in_undo(task)
        if not is_due or task.needs_permit or is_theirs or is_too_late or is_stopped:
            continue
        permit = task.permit_from if task.permit == task.attempts else None
        task = change.edit(task)
        task.attempts += 1  # which uses up the permit
        task.attempt = AttemptRecord(number=task.attempts, started=change.now, **where)
        task.reason, task.began = "", task.began or change.now
        change.move(task, "started", TaskState.RUNNING)
        _hold(change, task, lease)
        made = {"number": task.attempts, "fence": task.fence, "lease": lease.id, "permit": permit}
        change.write("new_attempt", task.node, **made, **where)
        if task.prerequisites:
            change.write("start_evidence", task.node)
        if is_alone:
            break


def _starts_in_undo(task: TaskRecord) -> bool:
    return task.probed if task.is_stopped else task.run.undo is UndoPhase.UNDOING


def advance(change: Change, lease: Lease, reports: Sequence[Report]) -> None:
    """Ends one external task and begins the next, so that a crash leaves one in doubt at most."""
    finish(change, lease, reports)
    if change:
        start(change, lease, lease.ahead)


def take(change: Change, lease: Lease, keys: Iterable[str], state: TaskState) -> None:
    """Leases tasks to a verifier or a recovery worker, which moves nothing."""
    for task in change.found(keys) if change.run.is_steady else ():
        if task.state is state and task.queue and not (task.lease or (task.uses and change)):
            _hold(change, task := change.edit(task), lease)
            task.overtaken = False
            if task.uses:  # room is counted for one task at a time
                break


def _hold(change: Change, task: TaskRecord, lease: Lease) -> None:
    task.fence += 1
    task.lease, task.held_ms = lease.id, lease.held_ms
    task.alarm = change.now + (lease.held_ms or task.lease_ms)
    if task.uses and not task.holds and task.state is not TaskState.RECOVERING:
        task.holds = True
        change.parts["if_room"] = {"user": task.node}
        change.write("take", task.node, starts=task.state is TaskState.RUNNING)


def finish(
    change: Change, lease: Lease, reports: Sequence[Report], has_signal: bool = False
) -> None:
    """A task that is to wait for a signal is ready again instead if its run `has_signal`."""
    for report in reports:
        if not (task := change.held(lease, report.task, TaskState.RUNNING)):
            continue
        task, failure = change.edit(task), report.failure
        said = {name: getattr(report, name) for name in _REPORTED}
        unstarted = (failure and failure.category is Category.NOT_STARTED) or None
        if halt := report.halt:
            unstarted = halt.unstarted or None
            said |= {"halt": halt.kind, "step": halt.step}
            said |= {} if halt.kind == "wait" and not task.open_effects else {"error": halt.reason}
        change.write("attempt", task.node, code=lease.code, unstarted=unstarted, **said)
        change.fail(task, failure)
        if task.undoable and not unstarted:
            effects.after_attempt(task, report.outcome, failure, report.result)
        if report.timer:
            task.waits = None
            waits.open_wait(change, task, report.timer)
        if report.apart or task.falls:  # else it has come through, and the count begins anew
            task.falls = FALLS_TO_BE_APART * (report.apart or task.is_apart)
        if halt:
            is_in_doubt = task.open_effects or set(task.open_steps) - set(task.probed_steps)
            if halt.kind == "wait" and not is_in_doubt:
                waits.suspend(change, task, halt, has_signal)
            else:
                change.suspend(task, TaskState.RECOVERING, halt.reason, asks=False)
            continue
        if task.waits:
            task.waits = None
        if report.outcome is not Outcome.SUCCEEDED or task.open_effects or task.open_steps:
            aim = TaskState.RECOVERING
        elif _needs_verifier(task) or change.run.marking:
            aim = TaskState.VERIFYING
        else:
            aim = TaskState.VERIFIED
            record_verdict(change, task, None)
        note = failure.message if failure else None
        change.move(task, "finished", aim, note, outcome=report.outcome)


def _needs_verifier(task: TaskRecord) -> bool:
    """It has something to check, review or learn."""
    return bool(task.checked or task.review or task.mended or task.ends_repair or task.agent)


def under_verification(change: Change, lease: Lease, key: str) -> TaskRecord | None:
    """To edit. None also if evidence went stale while the verifier looked."""
    task = change.held(lease, key, TaskState.VERIFYING)
    return change.edit(task) if task and not (task.overtaken or change.run.marking) else None


def judge(change: Change, lease: Lease, verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        if not (task := under_verification(change, lease, verdict.task)):
            continue
        if task.review or task.reason or task.asks or task.stands_if_undone:
            change.edit(task, dict.fromkeys(["review", "reason", "asks", "stands_if_undone"]))
        record_verdict(change, task, verdict)
        if failure := verdict.failure:
            change.write("attempt", task.node, outcome=Outcome.REJECTED)
            change.fail(task, failure)
            aim = TaskState.RECOVERING
            change.move(task, "rejected", aim, failure.message, outcome=Outcome.REJECTED)
        else:
            if task.mended:
                repairs.credit(change, task)
            change.move(task, "verified", TaskState.VERIFIED)


def record_verdict(change: Change, task: TaskRecord, verdict: Verdict | None) -> None:
    """Without a verdict, the task's own word is taken."""
    passed = not (verdict and verdict.failure)
    checks = verdict and _CHECKS.dump_json(verdict.checks, exclude_defaults=True).decode()
    seen = verdict and {"checks": checks, "inputs": verdict.inputs, "outputs": verdict.outputs}
    if seen and verdict and verdict.code:
        seen["code"] = verdict.code
    change.write("verification", task.node, passed=passed, **seen or {})
    for file in verdict.artifacts if verdict else ():
        change.write("artifact", task.node, **dict(file))
    if passed and task.stale:
        task.stale = False
    if passed and task.fresh_ms and not (verdict and verdict.keeps_expiry):
        task.expires = change.now + task.fresh_ms


def hand_back(change: Change, lease: Lease) -> None:
    """For the tasks of a batch that were not begun, unless they were marked stale meanwhile."""
    for key in lease.tasks:
        if (task := change.held(lease, key, TaskState.RUNNING)) and not task.review:
            task = change.edit(task)
            task.attempts -= 1
            if (task.began or 0) >= task.attempt.started:
                task.began = None
            change.write("no_attempt", task.node)
            change.move(task, "handed_back", TaskState.READY)
        elif not change.run.cancel and (task := under_verification(change, lease, key)):
            task.lease = task.alarm = None


def interrupt(
    change: Change, lease: Lease, reason: str, charged: bool, lapsed_only: bool, log: str | None
) -> None:
    """Ends a lease whose holder cannot finish. Only the phase that was under way is repeated."""
    held = [task for key in dict.fromkeys(lease.tasks) if (task := change.held(lease, key))]
    if lapsed_only:  # a renewal that comes first wins
        held = [task for task in held if (task.alarm or 0) <= change.now]
        change.parts["if_lapsed"] = {"lapsed": [task.node for task in held]}
    # Nobody knows which task of a batch was at fault, so each goes on alone and uncharged.
    shared = len(held) > 1
    charge = charged and not shared
    for task in map(change.edit, held):
        task.lapses += charge
        task.alone = task.alone or int(shared)
        if task.state is not TaskState.RUNNING:
            change.move(task, "lease_lost", task.state, note=reason)
            continue
        task.interruptions += charge
        unstarted = (lease.unstarted and task.key != lease.at_work) or None
        if task.undoable and not unstarted:
            effects.after_attempt(task, Outcome.INTERRUPTED)
        own_log = None if shared or lease.at_work not in (None, task.key) else log
        ending = {"outcome": Outcome.INTERRUPTED, "error": reason, "lapsed": True, "log": own_log}
        change.write("attempt", task.node, code=lease.code, unstarted=unstarted, **ending)
        change.move(task, "interrupted", TaskState.RECOVERING, reason, outcome=Outcome.INTERRUPTED)


def displace(change: Change, lease: Lease, reason: str, culprits: Collection[str] | None) -> None:
    """Their shared process was ended. If no `culprits` are known, each may have been the cause."""
    for task in filter(None, (change.held(lease, key) for key in lease.tasks)):
        falls = 1 if culprits is None else FALLS_TO_BE_APART * (task.key in culprits)
        change.edit(task).falls += falls
    interrupt(change, lease, reason, charged=False, lapsed_only=False, log=None)


def wake(change: Change) -> None:
    """For the tasks whose backoff or timer has run out, or whose parents have ended."""
    for task in change.snapshot.tasks.values():
        if not (task.alarm and task.alarm <= change.now) or task.lease:
            continue
        if task.called_off and task.state not in SETTLED | IN_FLIGHT:
            change.move(change.edit(task), "cancelled", TaskState.CANCELLED, "its parent has ended")
        elif task.state is TaskState.SUSPENDED:
            waits.wake(change, task)
        else:
            change.edit(task, {"alarm": None, "woken": change.now, "expects": None})
