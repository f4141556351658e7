"""The verifier pool: believes only what it observes itself."""

from collections.abc import Sequence

from agenttrace.graph.database import persist
from agenttrace.graph.records import Failure, Verdict
from agenttrace.graph.states import Category
from agenttrace.graph.views import CheckView
from agenttrace.workers import files
from agenttrace.workers.checks import run_check
from agenttrace.workers.job import Job
from agenttrace.workers.trail import excerpt_of


class _Rejection(Exception):
    def __init__(self, category: Category, message: str, excerpt: str = "") -> None:
        self.failure = Failure(category=category, message=message, excerpt=excerpt)


def verify(jobs: Sequence[Job]) -> None:
    verdicts = [_judge(job) for job in jobs]
    persist(lambda: jobs[0].memory.leases.judge(jobs[0].lease, verdicts))


def _judge(job: Job) -> Verdict:
    verdict = Verdict(task=job.claim.key)
    try:
        _observe(job, verdict)
    except _Rejection as rejection:
        verdict.failure = rejection.failure
    except OSError as error:
        message = f"its files cannot be read: {error}"
        verdict.failure = Failure(category=Category.CHECK, message=message)
    return verdict


def _observe(job: Job, verdict: Verdict) -> None:
    claim, spec = job.claim, job.claim.spec

    def require(check: str, category: Category, trouble: str) -> None:
        verdict.checks.append(
            CheckView(check=check, passed=not trouble, saw=trouble or "as declared")
        )
        if trouble:
            raise _Rejection(category, f"{check}: {trouble}")

    if claim.lapses >= job.settings.interruption_budget:
        raise _Rejection(Category.POISON, f"poison: its checks lost {claim.lapses} verifiers")
    # The files come first: checks that ran on edited tests, or on other inputs, prove nothing.
    if claim.baseline:
        changes = files.differences(job.load_manifest(claim.baseline), job.digests(spec.protect))
        require("protected files", Category.PROTECTED, changes)
    if spec.inputs:
        inputs = job.digests(spec.inputs)
        verdict.inputs = job.store_manifest(inputs)
        require("inputs", Category.INPUTS_CHANGED, _input_changes(job, inputs))
    if spec.outputs:
        missing = files.unmatched(job.cwd, spec.outputs, job.settings.home)
        require("outputs", Category.MISSING_OUTPUT, ", ".join(f"{p} is missing" for p in missing))
    for check in spec.verify:
        verdict.checks.append(seen := run_check(job, check))
        if not seen.passed:
            message = f"the check `{seen.check}` failed: {seen.saw}"
            raise _Rejection(Category.CHECK, message, excerpt_of(job.log))
    if spec.outputs:
        verdict.outputs = job.store_manifest(job.digests(spec.outputs))


def _input_changes(job: Job, now: files.Manifest) -> str:
    if (reference := job.claim.attempt.inputs) is None:
        return ""  # it was interrupted before its tool started, and its effect was found done
    outputs = set(files.find(job.cwd, job.claim.spec.outputs, job.settings.home))
    before, after = (
        {name: digest for name, digest in manifest.items() if name not in outputs}
        for manifest in (job.load_manifest(reference), now)
    )
    return files.differences(before, after)
