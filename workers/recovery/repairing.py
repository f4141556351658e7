"""Gathers the evidence for a repair, tries the preconditions, and inserts the best."""

from dataclasses import replace

from agenttrace.errors import Refused
from agenttrace.graph.machine import procedures
from agenttrace.graph.machine.evidence import LastFailure, Lookalike, Recognition, Similar
from agenttrace.graph.machine.procedures import Option
from agenttrace.graph.machine.records import Evidence, Ruling
from agenttrace.graph.memory.signatures import ESCAPES
from agenttrace.graph.store.repairs.inserting import SIMILAR_FAILURES
from agenttrace.plan.carrying import require_carriable
from agenttrace.plan.models import Task
from agenttrace.plan.spec import fill_paths
from agenttrace.states import ProcedureState
from agenttrace.views.runs import TurnedDown
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.job import Job
from agenttrace.workers.verifier.checks import run_check

SEARCHED_BYTES = 1 << 20
MAX_TURNED_DOWN = 50


def repair(job: Job, otherwise: Ruling) -> Ruling | None:
    """None if a repair was inserted. Else `otherwise`, with what was found and turned down."""
    memory, claim = job.memory, job.claim
    if (failure := memory.repairs.last_failure(claim.key)) is None:
        return otherwise
    run = memory.graph.run(claim.run.id)
    # A carried task has a folder of its own, which another's repair does not reach.
    if not job.carrier and (mended := memory.repairs.mended_meanwhile(claim, failure.signature)):
        return procedures.shared_repair_ruling(claim, otherwise, mended)
    similar = memory.repairs.similar(failure.signature, failure.id)
    own = memory.faults.of_task(claim.key)
    seen = memory.faults.recognise(own.fault) if own else Recognition([])
    close = {failure.signature, *(fault.signature for fault in seen.same + seen.judged_apart)}
    versions = memory.procedures.candidates(run, close)
    output = _output(job, failure) if versions else ""

    chosen: Option | None = None
    turned_down, proposed = [], []
    for option in procedures.options(versions, claim, failure, output, similar, seen):
        state = option.version.state_in(run.procedures)
        reason = procedures.objection(option, state, claim, failure)
        if chosen and not reason:
            reason = f"its record, {option.record}, is no better than that of {chosen.version.id}"
        if reason := reason or _unmet_precondition(job, option):
            turned_down.append(TurnedDown(procedure=option.version.id, reason=reason))
            if state is ProcedureState.PROPOSED and not option.out_of_reach:
                proposed.append(option.version.id)
        else:
            chosen = option

    if chosen:
        ruling = procedures.repair_ruling(claim, otherwise, chosen)
    else:
        ruling = replace(otherwise)
        if proposed:
            ruling.reason += f"; the procedure {proposed[0]} fits, and waits for approval"
    same = [likeness for likeness in seen.alike if likeness.same]
    earlier: list[Similar | Lookalike] = [
        *similar,
        *memory.faults.failures(same, SIMILAR_FAILURES, own),
    ]
    ruling.evidence += tuple(dict.fromkeys(Evidence(past.node, past.id) for past in earlier))
    ruling.turned_down = turned_down[:MAX_TURNED_DOWN]
    if chosen is None:
        return ruling
    if not memory.repairs.apply(job.lease, claim, ruling, chosen, failure):
        raise Interrupted("things changed while a repair was being chosen", charged=False)
    return None


def _output(job: Job, failure: LastFailure) -> str:
    """What a pattern is looked for in: the end of the log, and the failure's message."""
    tail = job.memory.blobs.tail(failure.output, SEARCHED_BYTES) if failure.output else ""
    text = ESCAPES.sub("", tail).replace("\r\n", "\n")
    return f"{text}\n{failure.message}".replace("\0", "")


def _unmet_precondition(job: Job, option: Option) -> str:
    check = option.procedure.precondition
    asker = Task(id=job.claim.id, run="true", verify=[check] if check else [])
    try:
        for task in (asker, *option.procedure.repair):
            fill_paths(task, job.claim.run.params)
        if job.carrier:
            require_carriable(option.procedure.repair)
    except KeyError as missing:
        return f"the run has no parameter {missing}"
    except Refused as refusal:
        return str(refusal)
    if check and job.claim.lapses >= job.settings.interruption_budget:
        return f"its precondition is not tried after {job.claim.lapses} lost recovery workers"
    for check in asker.verify:
        if job.carrier:
            job.carrier.enter_as_left()
        if not (seen := run_check(job.in_workspace(option.variables), check)).passed:
            return f"its precondition `{seen.check}` failed: {seen.saw}"
    return ""
