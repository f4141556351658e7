"""The recovery pool: gathers the evidence on a failed or interrupted attempt, and rules on it."""

import json
import random

from agenttrace.graph.database.connection import persist
from agenttrace.graph.machine.records import Ruling
from agenttrace.graph.machine.recovery import (
    Answer,
    doubt_for_lost_files,
    may_repair,
    rule,
    wait_for_probe,
    wants_probe,
)
from agenttrace.states import TaskState
from agenttrace.workers.batch import Batch
from agenttrace.workers.guard.services import end_service
from agenttrace.workers.job import Job, log_endings
from agenttrace.workers.recovery.repairing import repair
from agenttrace.workers.tools.invoking import run_step
from agenttrace.workers.tools.logs import excerpt_of


def recover(batch: Batch) -> None:
    def write(settled: list[Ruling | None]) -> None:
        if rulings := list(filter(None, settled)):
            persist(lambda: batch.memory.leases.recover(batch.lease, rulings))

    batch.work(_settle, write)


def _settle(job: Job) -> Ruling | None:
    """None if a repair was inserted, which is a write of its own."""
    end_service(job.settings.home, job.claim.key)
    ruling = job.remember_inputs(_ruling(job))
    if job.claim.baseline:  # a new baseline must not cover up what this attempt did
        if job.carrier:
            job.carrier.enter_as_left()
        ruling.changes["meddled"] = not job.protected_are_intact()
    left = persist(lambda: repair(job, ruling)) if may_repair(job.claim, ruling) else ruling
    if left and left.to is TaskState.FAILED and job.claim.depth:
        job.look_for_drift()  # the repair ends here, and may have changed files on the way
    log_endings([(job, f"ruled {left.kind if left else 'repair'}")])
    return left


def _ruling(job: Job) -> Ruling:
    if job.carrier and job.carrier.is_lost and (doubt := doubt_for_lost_files(job.claim)):
        return doubt
    answer = observed = None
    if wants_probe(job.claim):
        if waiting := wait_for_probe(job.claim):
            return waiting
        answer, observed = _probe(job)
    ruling = rule(job.claim, answer, job.settings.interruption_budget, random.random())
    ruling.observed = observed
    if answer is Answer.UNKNOWN:
        ruling.reason += f" (the probe {str(observed).partition('\n')[0]})"
    return ruling


def _probe(job: Job) -> tuple[Answer, str]:
    """Its answer, and what it was seen to do."""
    probe = job.claim.spec.reconcile
    assert probe
    if job.claim.lapses >= job.settings.interruption_budget:
        return Answer.UNKNOWN, f"lost {job.claim.lapses} recovery workers"
    if job.carrier:
        job.carrier.enter_as_left()
    job.clear_log()
    ending = run_step(job, probe, probe.timeout)
    output = excerpt_of(job.log)
    if ending.failure:
        return Answer.UNKNOWN, f"{ending.failure.message}\n{output}"
    said = json.loads(ending.value) if ending.value else output.strip().rpartition("\n")[2].strip()
    answer = Answer(said) if said in (Answer.DONE, Answer.ABSENT) else Answer.UNKNOWN
    if answer is Answer.UNKNOWN:
        job.require_room()  # its answer may not have reached the log
    return answer, f"said {job.mask.text(str(said))[:200]!r}\n{output}"
