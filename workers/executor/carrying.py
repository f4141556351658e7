"""Where an attempt of a carried run begins, and what its files make of its ending."""

from agenttrace.graph.machine.records import Failure
from agenttrace.plan.spec import is_checked
from agenttrace.states import Category
from agenttrace.system.disk import is_disk_full
from agenttrace.workers.carried.carrier import Carrier
from agenttrace.workers.tools.logs import Trail
from agenttrace.workers.tools.runner import Ending


def begin(carrier: Carrier, trail: Trail) -> Ending | None:
    """Returns any failure."""
    spec = carrier.claim.spec
    if spec.only_waits and not (is_checked(spec) or spec.cwd):
        return None
    try:
        carrier.begin()
    except OSError as error:
        if is_disk_full(error):
            raise  # an interruption, since it says nothing about the task
        return _failed(carrier, Category.NOT_STARTED, f"its files cannot be carried: {error}")
    trail.before_checkpoint = carrier.save
    return None


def end(carrier: Carrier, ending: Ending) -> Ending:
    """Before its report, so that any host can judge it."""
    claim, goes_on = carrier.claim, bool(ending.halt or ending.later)
    is_success = not (ending.failure or ending.is_cancelled or goes_on)
    try:
        trouble = carrier.end(goes_on)
    except OSError as error:
        is_needed = claim.checked or claim.depth or claim.undoable
        if not (ending.halt or (is_success and is_needed)):
            return ending
        return _failed(carrier, Category.BAD_RESULT, f"its folder cannot be stored: {error}")
    if trouble and is_success:
        return _failed(carrier, Category.BAD_RESULT, f"its outputs cannot be carried: {trouble}")
    return ending


def _failed(carrier: Carrier, category: Category, message: str) -> Ending:
    return Ending(Failure(category=category, message=carrier.job.mask.text(message)))
