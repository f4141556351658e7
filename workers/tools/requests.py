"""Serves what a running Python tool asks through its Context."""

import json
from typing import Any

from agenttrace.errors import AgentTraceError, ClaimLost, Refused
from agenttrace.graph.blobs.values import storable
from agenttrace.plan.document import Document
from agenttrace.text.keys import new_id
from agenttrace.text.masking import whole
from agenttrace.text.sealing import unseal
from agenttrace.tools.context import LeaseLost
from agenttrace.tools.protocol import Request
from agenttrace.tools.steps.journal import Written
from agenttrace.workers.job import Job
from agenttrace.workers.tools import step_requests


def serve(job: Job, request: Request) -> Any:
    """JSON in bytes, another value, or an exception for the tool to raise."""
    try:
        if request.what == "record" and job.is_executing:
            return step_requests.record(job, Written(*request.argument))
        name = new_id()  # the same for each try, so that a lost reply does no harm
        answer = job.persist(lambda: _read(job, request) or _write(job, request, name))
        return b"null" if answer is None else answer
    except ClaimLost:
        return LeaseLost()
    except AgentTraceError as error:
        return error


def _read(job: Job, request: Request) -> bytes | None:
    match request.what:
        case "prerequisites":
            return json.dumps(list(job.handed.results)).encode()
        case "failures":
            return json.dumps(job.handed.failures).encode()
        case "result_of":
            return job.result_of(request.argument)
        case "result":
            if job.claim.undoes and job.is_executing:
                return unseal(job.load(job.claim.acted_with), job.runner.env, "What it undoes")
            return job.load(job.claim.attempt.result)
        case "signal_url":
            return json.dumps(job.signal_url(request.argument)).encode()
        case "checkpoint":
            return whole(job.load(job.claim.checkpoint), "The checkpoint")
        case "rejections":
            return json.dumps(job.memory.steps.rejections(job.claim)).encode()
    return None


def _write(job: Job, request: Request, name: str) -> Any:
    memory, lease, task = job.memory, job.lease, job.claim.key
    if request.what == "remember":
        kind, text, for_ms = json.loads(request.argument)
        memory.journal.remember(lease, task, name, job.mask.text(text), kind=kind, for_ms=for_ms)
        return None
    if request.what == "emit":
        item = job.mask.json(request.argument.encode())[0].decode()
        return job.broker.emit(lease.tenant, task, item)
    if not job.is_executing:
        raise Refused("A check or a probe can only look.")
    if job.carrier and request.what in ("save", "once_end"):
        job.carrier.save()
    match request.what:
        case "save":
            saved = memory.blobs.put(storable(request.argument.encode(), job.mask, job.warn))
            if not memory.journal.save(lease, task, saved):
                raise ClaimLost
        case "once_begin":
            key, call, awaited = json.loads(request.argument)
            entry = memory.journal.begin(lease, task, job.mask.text(key), call, awaited)
            return json.dumps(dict(entry)).encode()
        case "once_end":
            key, result = json.loads(request.argument)
            stored = storable(result.encode(), job.mask, job.warn)
            memory.journal.end(lease, task, job.mask.text(key), stored)
        case "extend":
            return _extend(job, json.loads(request.argument))
        case _:
            return step_requests.answer(job, request)
    return None


def _extend(job: Job, tasks: Any) -> bytes:
    if job.mask.data(tasks)[1]:
        raise Refused("The tasks hold the value of a secret. Name it in their `secrets` instead.")
    catalog = job.catalog()
    holder = job.lease, job.claim
    done = job.memory.extensions.extend(
        job.claim.run.id, Document(tasks), catalog, job.trust, job.lease.actor, holder
    )
    return json.dumps(done.added).encode()
