"""Rules on a task before it starts: it is skipped, is kept from an earlier run, or runs."""

from collections.abc import Sequence
from functools import partial

from agenttrace.graph.files.carried_keeping import carry
from agenttrace.graph.files.keeping import Keeping
from agenttrace.graph.machine import conditions, succession
from agenttrace.graph.machine.conditions import Seen
from agenttrace.graph.machine.evidence import Prerequisite
from agenttrace.graph.machine.layers import AttemptFiles
from agenttrace.graph.machine.records import Ruling, Verdict
from agenttrace.graph.machine.succession import Legacy
from agenttrace.plan.steps import Condition
from agenttrace.states import Category
from agenttrace.text.phrases import printable
from agenttrace.workers.job import Job
from agenttrace.workers.tools.invoking import run_step
from agenttrace.workers.tools.logs import excerpt_of
from agenttrace.workers.tools.time_limit import TimedOut, limited
from agenttrace.workers.verifier import checks
from agenttrace.workers.verifier.artifacts import keep_artifacts


def rule_on_start(job: Job) -> tuple[Ruling, Verdict | None] | None:
    """None for a task that has run, and still is to: its own evidence decides."""
    claim, needs = job.claim, list[Prerequisite]()
    if claim.prerequisites:
        needs = job.persist(lambda: job.memory.staleness.prerequisites([claim.key]))[claim.id]
    ruling = conditions.by_prerequisites(claim, needs)
    if not ruling:
        seen = _judge(job, claim.spec.condition, needs) if claim.spec.condition else None
        ruling = conditions.by_condition(claim, needs, seen)
    if ruling.kind == "proceed" and claim.has_begun:
        return None
    if ruling.kind == "proceed" and not claim.attempts and (legacy := succession.legacy_of(claim)):
        return job.persist(lambda: _keep(job, legacy, ruling, needs))
    return ruling, None


def _judge(job: Job, condition: Condition, needs: Sequence[Prerequisite]) -> Seen:
    job.clear_log()
    result = next((need.result for need in needs if need.task == condition.of), None)
    try:
        if job.carrier and condition.result is None:
            job.carrier.enter(job.carrier.start())
        holds, saw = _observe(job.judging(result), condition)
    except (OSError, TimedOut, checks.Unusable) as error:
        holds, saw = None, str(error)
    saw = printable(job.mask.text(saw)[: checks.MAX_SEEN_CHARACTERS])
    return Seen(holds, saw, excerpt_of(job.log))


def _observe(job: Job, condition: Condition) -> tuple[bool | None, str]:
    if job.claim.lapses >= job.settings.interruption_budget:
        return None, f"it lost {job.claim.lapses} verifiers"
    if refusal := job.refusal():
        return None, refusal
    if condition.file is not None:
        with limited(job.runner.guard, condition.timeout):
            return checks.look_at_file(job, condition, condition.file)
    if condition.result is not None:
        return checks.look_at_result(job, condition.result, condition.timeout)
    ending = run_step(job, condition, condition.timeout)
    if failure := ending.failure:
        says_no = condition.run and failure.category is Category.EXIT and ending.exit_code == 1
        return False if says_no else None, failure.message
    if not condition.tool:
        return True, "exited with status 0"
    holds = {"true": True, "false": False}.get(str(ending.value))
    return holds, f"returned {ending.value}" + ", and not True or False" * (holds is None)


def _keep(
    job: Job, legacy: Legacy, start: Ruling, needs: Sequence[Prerequisite]
) -> tuple[Ruling, Verdict | None]:
    claim, carrier = job.claim, job.carrier
    run = carrier.run if carrier else claim.run
    terms = (
        run.workspace,
        succession.digests_of(run.params, run.param_types or {}),
        claim.is_trusted,
    )
    depends_on = partial(job.memory.staleness.depends_on, run)
    keeping = Keeping(job.memory, job.settings, run.id, *terms, depends_on)
    if carrier:
        carry(keeping, carrier.cargo, lambda _: carrier.start())
    difference = keeping.difference(legacy, claim.spec, needs)
    ruling = succession.rule(claim, legacy, start, difference, keeping.present)
    if not (ruling.kind == "keep" and (work := legacy.work)):
        return ruling, None
    verdict = Verdict(claim.key, work.checks, work.inputs, work.outputs, code=work.check_code)
    if work.outputs:
        stored = set[str]()
        if carrier:
            files = AttemptFiles.model_validate_json(work.attempt["files"])
            stored = carrier.enter_stored(str(files.outputs))
        verdict.artifacts = keep_artifacts(job, job.load_manifest(work.outputs), stored)
    return ruling, verdict
