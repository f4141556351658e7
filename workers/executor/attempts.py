"""The executor pool: runs a task's tool, and reports what it saw."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agenttrace.graph.blobs.values import MAX_VALUE_BYTES
from agenttrace.graph.database.connection import persist
from agenttrace.graph.machine.records import Failure, Report
from agenttrace.states import Category, Outcome
from agenttrace.text.masking import held_a_secret
from agenttrace.tools.steps.protocol import Halt
from agenttrace.workers.batch import Batch
from agenttrace.workers.executor import carrying
from agenttrace.workers.executor.outputs import with_outputs_on_disk
from agenttrace.workers.executor.waiting import wait
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.guard.services import end_service, record_service
from agenttrace.workers.job import Job
from agenttrace.workers.junit import finding, reading
from agenttrace.workers.tools.invoking import call_ahead, run_step
from agenttrace.workers.tools.logs import Trail, size_of, store_last_checkpoint, store_log
from agenttrace.workers.tools.runner import Ending
from agenttrace.workers.tools.time_limit import TimedOut


def execute(batch: Batch) -> None:
    def attempt(job: Job) -> tuple[Job, Report, Trail]:
        trail = Trail(job.memory, job.lease, job.folder, job.claim, job.mask, job.log)
        return job, _attempt(job, trail), trail

    def write(ended: list[tuple[Job, Report, Trail]]) -> None:
        batch.finish([report for _, report, _ in ended])
        batch.endings += [(job, f"attempt {report.outcome}") for job, report, _ in ended]
        for _, _, trail in ended:
            trail.drop_live_log()

    batch.work(attempt, write, lambda job: call_ahead(job, job.claim.spec))


def _attempt(job: Job, trail: Trail) -> Report:
    job.clear_log()
    if job.claim.attempt.number > 1:
        end_service(job.settings.home, job.claim.key)
    try:
        unfit = carrying.begin(job.carrier, trail) if job.carrier else None
        ending = unfit or _snapshot(job) or before_its_tool(job) or _run(job, trail)
    except Interrupted as interruption:
        if not interruption.cancelled:
            raise
        ending = Ending(is_cancelled=True)
    if job.runner.guard.has_service:
        record_service(job.settings.home, job.claim.key, job.folder)
    if job.carrier:
        return report_of(job, carrying.end(job.carrier, ending))
    return report_of(job, with_outputs_on_disk(job, ending))


def report_of(job: Job, ending: Ending) -> Report:
    claim = job.claim
    report = Report(task=claim.key, outcome=Outcome.SUCCEEDED, exit_code=ending.exit_code)
    if ending.is_cancelled or job.is_called_off:
        report.outcome = Outcome.CANCELLED
    elif ending.halt:
        report.outcome, report.halt, report.timer = Outcome.SUSPENDED, ending.halt, ending.timer
    elif ending.later:
        seconds = claim.spec.backoff if ending.later.seconds is None else ending.later.seconds
        report.outcome, report.later_ms = Outcome.DEFERRED, round(seconds * 1000)
    elif ending.failure:
        report.failure, report.step = ending.failure, ending.step
    else:
        _take_result(job, ending, report)
    if report.failure:
        report.failure = job.failure(report.failure.category, report.failure.message, claim.spec)
        timed_out = report.failure.category is Category.TIMEOUT
        report.outcome = Outcome.TIMED_OUT if timed_out else Outcome.FAILED
    report.log = persist(lambda: store_log(job.memory.blobs, job.log))
    if job.has_files:
        persist(
            lambda: store_last_checkpoint(job.memory, job.lease, job.folder, claim.key, job.mask)
        )
    return report


def before_its_tool(job: Job) -> Ending | None:
    """How the attempt ends if it has no time left, or is a child with no budget left."""
    if job.claim.seconds_left <= 0:
        return Ending(
            Failure(category=Category.NOT_STARTED, message="no time was left to start it")
        )
    if job.claim.ancestors and job.claim.run.limited and not job.claim.records:
        news = job.persist(lambda: job.memory.budgets.news(job.pen))
        if news.reached:
            reason = f"{news.reached}, so it has not started"
            return Ending(halt=Halt("wait", reason, budget=news.version, unstarted=True))
    return None


def seconds_for(job: Job) -> float:
    left = job.claim.seconds_left
    return min(job.claim.spec.timeout or left, left)


def _run(job: Job, trail: Trail) -> Ending:
    spec, seconds = job.claim.spec, seconds_for(job)
    if spec.only_waits:
        return wait(job)
    run = partial(run_step, job, spec, seconds, trail.tick)
    return _list_tests(job, spec.lists_tests, seconds, run) if spec.lists_tests else run()


def _list_tests(job: Job, pattern: str, seconds: float, run: Callable[[], Ending]) -> Ending:
    try:
        with finding.earlier_set_aside(job, pattern, seconds):
            ending = run()
            if ending.failure and ending.failure.category is not Category.EXIT:
                return ending
            tests = finding.tests_in(job, pattern, seconds)
    except (OSError, ValueError, TimedOut) as error:
        message = f"its tests cannot be listed: {error}"
        return Ending(Failure(category=Category.BAD_RESULT, message=message))
    return Ending(exit_code=ending.exit_code, value=json.dumps(reading.names_that_ran(tests)))


def _snapshot(job: Job) -> Ending | None:
    """Store the digests of the files as they are before the tool starts. Returns any failure."""
    spec = job.claim.spec
    if not (spec.cwd or spec.inputs or spec.protect):
        return None
    seen: dict[str, str | None] = {"inputs": None, "baseline": None}
    try:
        if spec.cwd:
            job.reach.require(job.cwd, Path(job.claim.run.workspace))
        if spec.inputs:
            seen["inputs"] = job.store_manifest(job.digests(spec.inputs))
        if spec.protect and job.claim.baseline is None:
            seen["baseline"] = job.store_manifest(job.digests(spec.protect))
    except OSError as error:
        message = f"its files cannot be read: {error}"
        return Ending(Failure(category=Category.NOT_STARTED, message=message))
    store = partial(job.memory.journal.store_digests, job.lease, job.claim.key, **seen)
    if any(seen.values()) and not persist(store):
        raise Interrupted("its lease was taken over", charged=False)
    return None


def _take_result(job: Job, ending: Ending, report: Report) -> None:
    try:
        result = ending.value.encode() if ending.value else _written_result(job)
        if len(result) > MAX_VALUE_BYTES:
            raise ValueError(f"it is larger than {MAX_VALUE_BYTES >> 20} MB; use an output file")
        result, secrets = job.mask.json(result)
    except (ValueError, OSError, RecursionError) as error:
        message = f"its result cannot be stored as JSON: {error}"
        report.failure = Failure(category=Category.BAD_RESULT, message=message)
        return
    for name in secrets:
        if name not in job.claim.spec.secrets:
            message = (
                f"its result has the value of the secret {name}, which it does not name, and it "
                "cannot be stored as it is"
            )
            report.failure = Failure(category=Category.BAD_RESULT, message=message)
            return
        persist(partial(job.warn, *held_a_secret(name)))
    if result not in (b"", b"null"):
        report.result = job.persist(lambda: job.memory.blobs.put(result))


def _written_result(job: Job) -> bytes:
    path = job.folder.file(job.claim.key, "result")
    if not size_of(path):
        return b""
    with path.open("rb") as file:
        written = file.read(MAX_VALUE_BYTES + 1)
    if len(written) > MAX_VALUE_BYTES:
        return written
    if not written.strip():
        return b""
    return json.dumps(json.loads(written), ensure_ascii=False, allow_nan=False).encode()
