"""Attempts at tasks that only wait. Each opens the wait and suspends, or finds it over."""

from agenttrace.errors import ClaimLost
from agenttrace.graph.machine.waits import waits_of
from agenttrace.plan.waits import SignalWait
from agenttrace.text.keys import key_of
from agenttrace.text.sealing import readable
from agenttrace.tools.steps.journal import Written
from agenttrace.tools.steps.protocol import Halt, Wanted
from agenttrace.tools.steps.results import to_json
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.job import Job
from agenttrace.workers.tools.runner import Ending

ANSWER, TIMER = "answer", "wait"


def wait(job: Job) -> Ending:
    claim, spec = job.claim, job.claim.spec
    if isinstance(spec.wait, float):
        # The claim's own time may be that of a much earlier read.
        since = claim.began if claim.attempt.started != claim.began else None
        if since and claim.read_at >= since + round(spec.wait * 1000):
            return Ending()
        timer = Wanted(TIMER, "sleep", seconds=spec.wait, since=since)
        return Ending(halt=Halt("wait", "", waits=[TIMER]), timer=timer)
    wanted = _wanted(job)
    try:
        task = job.persist(lambda: job.memory.waiting.open(job.lease, claim.key, wanted))
    except ClaimLost:
        raise Interrupted("its lease was taken over", charged=False) from None
    if ending := waits_of(task)[wanted.name].ending:
        return Ending(value=readable(job.load(ending[1])).decode())
    return Ending(halt=Halt("wait", "", waits=[wanted.name]))


def _wanted(job: Job) -> Wanted:
    """Its id is the same for each attempt, so that a later one finds the wait's end."""
    spec = job.claim.spec
    if isinstance(spec.wait, SignalWait):
        wanted = Wanted(spec.wait.signal, "wait_for", text=spec.wait.signal)
    else:
        assert spec.ask
        schema = spec.ask.answer_schema
        wanted = Wanted(
            ANSWER, "ask", text=spec.ask.text, schema=to_json(schema) if schema else None
        )
    fields = {"kind": wanted.kind, "key": wanted.name}
    return wanted._replace(first=Written(wanted.name, "waiting", fields), id=key_of(job.claim.key))
