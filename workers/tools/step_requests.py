"""Serves what a running tool asks about its journal, its waits and its budget."""

import json
from typing import Any

from agenttrace.errors import Refused, TooLarge, Unavailable
from agenttrace.graph.blobs.content import INLINE
from agenttrace.graph.blobs.values import MAX_VALUE_BYTES
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.waits import waits_of
from agenttrace.graph.store.steps.journals import inline
from agenttrace.graph.store.steps.pen import Append
from agenttrace.text.masking import MARKED_MASK
from agenttrace.text.sealing import seal, unseal
from agenttrace.tools.context import LeaseLost
from agenttrace.tools.protocol import Request
from agenttrace.tools.steps.journal import Written
from agenttrace.tools.steps.protocol import WaitNews, Wanted
from agenttrace.workers.job import Job

SEALED = "sealed "  # before a short result that the tool must ask for all the same


def record(job: Job, written: Written) -> bool | LeaseLost:
    append = prepare(job, written)
    try:
        if job.pen.write_quickly(append):
            return job.pen.is_limited
    except Unavailable:
        pass
    return answer_to(job, append, job.persist(lambda: job.memory.steps.append([append]))[0])


def prepare(job: Job, written: Written) -> Append:
    # Or later attempts would replay what the disk has caused. First, since saving waits for room.
    if written.state in ("failed", "waiting") and "error" in written.fields:
        job.require_room()
    if job.carrier and written.state in ("done", "failed"):
        job.carrier.save()
    if written.result is not None:
        if len(written.result) > MAX_VALUE_BYTES:
            raise TooLarge(f"its result is larger than {MAX_VALUE_BYTES >> 20} MB; use a file")
        content = seal(written.result.encode(), job.mask)
        reference = inline(content) or job.persist(lambda: job.memory.blobs.put(content))
        written = Written(*written[:3], reference)
    return job.pen.prepare(written)


def answer_to(job: Job, append: Append, taken: bool | None) -> bool | LeaseLost:
    if taken is not None:
        return taken
    job.pen.open.pop(append.record.name, None)
    job.is_called_off = True
    return LeaseLost()


def answer(job: Job, request: Request) -> Any:
    """None if the request is about something else."""
    memory, argument = job.memory, request.argument
    match request.what:
        case "journal":
            if job.carrier and job.claim.spec.probes_read_files:
                return job.pen.terms._replace(probes_read_carried=True)
            return job.pen.terms
        case "journal_page":
            return list(map(_for_tool, memory.steps.page(job.claim, argument)))
        case "recorded_result":
            return _result(job, *argument)
        case "budget":
            return memory.budgets.news(job.pen)
        case "open_wait":
            return _news(job, _open(job, argument), [argument.name])[0]
        case "poll_waits":
            return _news(job, memory.waiting.poll(job.lease, job.claim.key, argument), argument)
    return None


def _for_tool(written: Written) -> tuple[Any, ...]:
    result = written.result
    if result and result.startswith(INLINE) and MARKED_MASK.decode() in result:
        result = SEALED + result
    return *written[:3], result, *written[4:]


def _result(job: Job, name: str, reference: str | None) -> str:
    content = job.memory.blobs.get_json(reference and reference.removeprefix(SEALED))
    return unseal(content, job.runner.env, f"The result of the step {name!r}").decode()


def _open(job: Job, wanted: Wanted) -> TaskRecord:
    memory = job.memory
    if wanted.schema:
        from agenttrace.plan.schemas import schema_fault

        if fault := schema_fault(json.loads(wanted.schema)):
            raise Refused(f"The schema of the question {wanted.name!r} {fault}.")
    if not wanted.children:
        return memory.waiting.open(job.lease, job.claim.key, wanted)
    if job.mask.data(wanted.children.tasks)[1]:
        raise Refused(
            "The children hold the value of a secret. Name it in their `secrets` instead."
        )
    catalog = {} if wanted.children.recorded else job.catalog()
    if job.carrier:
        job.carrier.save()  # its children start in a copy of its folder
    task = memory.children.call(job.lease, job.claim, wanted, catalog, job.trust)
    job.broker.ring(job.lease.tenant)
    return task


def _news(job: Job, task: TaskRecord, names: list[str]) -> list[WaitNews]:
    waits, news = waits_of(task), []
    for wait in (waits[name] for name in names if name in waits):
        if not wait.ending:
            left = None if wait.due is None else (wait.due - task.read_at) / 1000
            news.append(WaitNews(wait.name, "waiting", seconds_left=left))
            continue
        if job.carrier and wait.children:
            try:
                job.carrier.take_from_children()
            except OSError as trouble:
                raise Refused(f"Its children's outputs cannot be carried: {trouble}.") from None
        state, result, error, *again = wait.ending
        ending: Any = state, _result(job, wait.name, result), error
        news.append(WaitNews(wait.name, *ending, acted=bool(again), children=wait.children))  # type: ignore[misc]
    return news
