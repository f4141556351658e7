"""Syncs an attempt's outputs before it is reported.

Else a power cut could empty them before the verifier looks, and it would verify the empty files.
"""

from contextlib import nullcontext

from agenttrace.graph.files import digests
from agenttrace.graph.files.syncing import sync_files
from agenttrace.graph.machine.records import Failure
from agenttrace.states import Category
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.job import Job
from agenttrace.workers.tools.runner import Ending
from agenttrace.workers.tools.time_limit import limited


def with_outputs_on_disk(job: Job, ending: Ending, *, shares_guard: bool = False) -> Ending:
    if not job.claim.spec.outputs or ending.failure or ending.is_cancelled:
        return ending
    try:
        reach = job.reach
        with nullcontext() if shares_guard else limited(job.runner.guard):
            names = digests.find(job.cwd, job.claim.spec.outputs, reach)
    except (OSError, Interrupted):
        return ending  # its result is worth keeping, and the verifier searches again
    try:
        sync_files(job.cwd, names, reach)
    except PermissionError:
        pass  # one now leads out of reach, which the verifier will say
    except OSError as error:  # the system tells only the first who asks
        message = f"its outputs cannot be written to the disk: {error}"
        return Ending(Failure(category=Category.BAD_RESULT, message=message))
    return ending
