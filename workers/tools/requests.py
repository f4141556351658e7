"""Serves what a running Python tool asks through its Context."""

import json
from typing import Any

from agenttrace.errors import AgentTraceError, ClaimLost, Refused
from agenttrace.graph.blobs.values import storable
from agenttrace.graph.store.fleet.roster import Roster
from agenttrace.plan.document import Document
from agenttrace.plan.trust import Trust
from agenttrace.text.keys import new_id
from agenttrace.text.masking import whole
from agenttrace.tools.context import LeaseLost
from agenttrace.tools.protocol import Request
from agenttrace.workers.job import Job


def serve(job: Job, request: Request) -> bytes | BaseException:
    """JSON, or an exception for the tool to raise."""
    name = new_id()  # the same for each try, so that a lost reply does no harm
    try:
        return job.persist(lambda: _read(job, request) or _write(job, request, name) or b"null")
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
            return job.load(job.claim.attempt.result)
        case "checkpoint":
            return whole(job.load(job.claim.checkpoint), "The checkpoint")
    return None


def _write(job: Job, request: Request, name: str) -> bytes | None:
    memory, lease, task = job.memory, job.lease, job.claim.key
    if request.what == "remember":
        kind, text, for_ms = json.loads(request.argument)
        memory.journal.remember(lease, task, name, job.mask.text(text), kind=kind, for_ms=for_ms)
        return None
    if not job.is_executing:
        raise Refused("A check or a probe can only look.")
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
    return None


def _extend(job: Job, tasks: Any) -> bytes:
    """With the rights of whoever submitted the task."""
    graph = job.memory.graph
    if job.mask.data(tasks)[1]:
        raise Refused("The tasks hold the value of a secret. Name it in their `secrets` instead.")
    trust = Trust(shell=job.claim.is_trusted, operator=False, refusal=job.memory.limits().refusal)
    catalog = Roster(graph.database).catalog()
    holder = job.lease, job.claim
    done = job.memory.extensions.extend(
        job.claim.run.id, Document(tasks), catalog, trust, job.lease.actor, holder
    )
    return json.dumps(done.added).encode()
