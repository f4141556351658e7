"""The verifier pool: believes only what it observes itself."""

from functools import partial
from typing import NamedTuple

from agenttrace.graph.database.connection import persist
from agenttrace.graph.files import digests
from agenttrace.graph.files.syncing import sync_files
from agenttrace.graph.machine import reviews
from agenttrace.graph.machine.records import Failure, Ruling, Verdict
from agenttrace.plan.models import Task
from agenttrace.plan.remarks import matches_nothing
from agenttrace.states import Category, TaskState
from agenttrace.tools.protocol import Call
from agenttrace.views.runs import CheckView
from agenttrace.workers.batch import Batch
from agenttrace.workers.job import Job
from agenttrace.workers.tools.invoking import call_ahead
from agenttrace.workers.verifier.artifacts import keep_artifacts
from agenttrace.workers.verifier.checks import run_check
from agenttrace.workers.verifier.starts import rule_on_start


class _Rejection(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Finding(NamedTuple):
    job: Job
    ruling: Ruling | None
    """Set if a task is about to start, or is stale and is not verified again."""
    verdict: Verdict | None

    @property
    def summary(self) -> str:
        if self.ruling:
            return f"ruled {self.ruling.kind}"
        return "rejected" if self.verdict and self.verdict.failure else "verified"


def verify(batch: Batch) -> None:
    leases, lease = batch.memory.leases, batch.lease

    def write(found: list[_Finding]) -> None:
        verdicts = [one.verdict for one in found if one.verdict and not one.ruling]
        rulings = [(one.ruling, one.verdict) for one in found if one.ruling]
        accepted = set(persist(lambda: leases.judge(lease, verdicts)) if verdicts else ())
        accepted.update(persist(lambda: leases.review(lease, rulings)) if rulings else ())
        batch.endings += [(one.job, one.summary) for one in found if one.job.claim.key in accepted]
        for one in found:
            one.job.checks_log.drop_live_log()
        if refused := {one.job.claim.key for one in found}.difference(accepted):
            overtaken = lease.model_copy(update={"tasks": list(refused)})
            reason = "evidence went stale while it was being checked"
            persist(lambda: leases.interrupt(overtaken, reason, charged=False))

    batch.work(_look_at, write, _lone_check)


def _lone_check(job: Job) -> Call | None:
    checks = job.claim.spec.verify
    return call_ahead(job, checks[0]) if len(checks) == 1 and not checks[0].junit else None


def _look_at(job: Job) -> _Finding:
    if job.claim.review and job.claim.gated and (ruled := rule_on_start(job)):
        return _Finding(job, *ruled)
    if job.claim.review and (ruling := _review(job)):
        return _Finding(job, job.remember_inputs(ruling), None)
    if (verdict := _judge(job)).failure and _was_verified(job):
        ruling = reviews.redo(job.claim, verdict.failure.message)
        return _Finding(job, job.remember_inputs(ruling), verdict)
    return _Finding(job, None, verdict)


def _was_verified(job: Job) -> bool:
    return job.claim.bound_for is TaskState.VERIFIED


def _review(job: Job) -> Ruling | None:
    staleness, claim = job.memory.staleness, job.claim

    def own_changes() -> str:
        if rebound := staleness.rebound(claim.key):
            return rebound
        if claim.bound_for is TaskState.VERIFYING:
            return ""  # its first verification compares them
        drift, files = job.drift(), staleness.files(claim.key)
        edited = "" if claim.bound_for is TaskState.READY else drift.edited_tool(files)
        return edited or drift.changes(files, _was_verified(job))

    return job.persist(
        lambda: reviews.review(claim, staleness.reverified(claim.key), own_changes())
    )


def _judge(job: Job) -> Verdict:
    verdict = Verdict(task=job.claim.key)
    try:
        if job.claim.lapses >= job.settings.interruption_budget:
            message = f"poison: its checks lost {job.claim.lapses} verifiers"
            raise _Rejection(job.failure(Category.POISON, message))
        if job.carrier and _looks_at_files(job.claim.spec):
            job.carrier.enter_for_checks()
        (_observe_again if _was_verified(job) else _observe)(job, verdict)
    except _Rejection as rejection:
        verdict.failure = rejection.failure
    except OSError as error:
        verdict.failure = job.failure(Category.CHECK, f"its files cannot be read: {error}")
    if job.claim.ends_repair and not verdict.failure:
        job.look_for_drift(verdict.outputs)  # before the verdict, which lets the mended task start
    return verdict


def _looks_at_files(spec: Task) -> bool:
    has_files = spec.inputs or spec.outputs or spec.protect
    return bool(has_files or any(check.result is None for check in spec.verify))


def _observe(job: Job, verdict: Verdict) -> None:
    claim, spec = job.claim, job.claim.spec

    def require(check: str, category: Category, trouble: str, fine: str = "as declared") -> None:
        seen = CheckView(check=check, passed=not trouble, saw=trouble or fine)
        verdict.checks.append(seen)
        if trouble:
            raise _Rejection(job.failure(category, f"{check}: {trouble}"))

    # The files come first: checks that ran on edited tests, or on other inputs, prove nothing.
    baseline = job.load_manifest(claim.baseline) if claim.baseline else None
    if spec.agent and spec.protect and baseline is None and not claim.attempt.reconciled:
        require("protected files", Category.PROTECTED, "it was submitted before they were hashed")
    if baseline is not None:
        changes = digests.differences(baseline, job.digests(spec.protect))
        require("protected files", Category.PROTECTED, changes, _coverage(job, "protect"))
    if spec.inputs:
        inputs = job.digests(spec.inputs)
        verdict.inputs = job.store_manifest(inputs)
        changes = _input_changes(job, inputs)
        require("inputs", Category.INPUTS_CHANGED, changes, _coverage(job, "inputs"))
    if spec.outputs:
        missing = job.unmatched(spec.outputs)
        require("outputs", Category.MISSING_OUTPUT, ", ".join(f"{p} is missing" for p in missing))
    _run_checks(job, verdict)
    if baseline and spec.verify:
        # The checks ran the attempt's code. They may add files, such as caches, but change none.
        now = job.digests(spec.protect)
        if changes := digests.differences(baseline, now, but=now.keys() - baseline.keys()):
            require("protected files", Category.PROTECTED, f"{changes} during the checks")
    if spec.inputs and spec.verify:
        own = [*spec.outputs, *(check.junit for check in spec.verify if check.junit)]
        now = job.digests(spec.inputs)
        passed_over = [*digests.find(job.cwd, own, job.reach), *(now.keys() - inputs.keys())]
        if changes := digests.differences(inputs, now, but=passed_over):
            require("inputs", Category.INPUTS_CHANGED, f"{changes} during the checks")
    if spec.outputs:
        outputs = job.digests(spec.outputs)
        verdict.outputs = job.store_manifest(outputs)
        stored = job.carrier.give() if job.carrier else set()
        if not job.carrier:  # nobody has synced what an agent, a check or an interrupted try wrote
            sync_files(job.cwd, outputs, job.reach)
        verdict.artifacts = persist(lambda: keep_artifacts(job, outputs, stored))


def _coverage(job: Job, field: str) -> str:
    """A file may be absent on purpose, but a mistyped pattern must not look like evidence."""
    for pattern in (empty := job.unmatched(getattr(job.claim.spec, field))):
        persist(partial(job.warn, *matches_nothing(field, pattern, job.claim.id)))
    return f"no file matches {', '.join(empty)}" if empty else "as declared"


def _observe_again(job: Job, verdict: Verdict) -> None:
    """The review has just found its files as they were verified."""
    spec = job.claim.spec
    _run_checks(job, verdict)
    stored = persist(lambda: job.memory.staleness.files(job.claim.key))
    [earlier] = stored.verified
    verdict.inputs = earlier.inputs
    verdict.keeps_expiry = not spec.verify  # only a check can show that it still holds
    if outputs := earlier.outputs:
        manifest = persist(lambda: job.drift().manifest(stored, "outputs", outputs))
        verdict.outputs = job.store_manifest(manifest)


def _run_checks(job: Job, verdict: Verdict) -> None:
    for check in job.claim.spec.verify:
        verdict.checks.append(seen := run_check(job, check))
        verdict.code = job.lease.code if check.tool else verdict.code
        if not seen.passed:
            message = f"the check `{seen.check}` failed: {seen.saw}"
            raise _Rejection(job.failure(Category.CHECK, message, check))


def _input_changes(job: Job, now: digests.Manifest) -> str:
    if (reference := job.claim.attempt.inputs) is None:
        return ""  # it was interrupted before its tool started, and its effect was found done
    outputs = digests.find(job.cwd, job.claim.spec.outputs, job.reach)
    return digests.differences(job.load_manifest(reference), now, but=outputs)
