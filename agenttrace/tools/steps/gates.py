"""What may keep a new step from starting: a budget, an undo, or an effect that it might repeat."""

from typing import Any, NoReturn

from agenttrace.errors import Suspended
from agenttrace.tools.protocol import Request
from agenttrace.tools.steps.entry import Entry
from agenttrace.tools.steps.journal import StepRecord, Written
from agenttrace.tools.steps.matching import Place
from agenttrace.tools.steps.parking import Waiter
from agenttrace.tools.steps.protocol import Halt
from agenttrace.tools.steps.ways import Way

SHOWN_CHARACTERS = 300


def waiter_for(entry: Entry, halt: Halt) -> Waiter:
    return Waiter(halt, entry.scope.chain() if entry.scope else ())


async def stop(entry: Entry, way: Way, halt: Halt, record: Written | None = None) -> NoReturn:
    """Halts the tool, once its other branches have come as far as they can."""
    await entry.parking.park(way, waiter_for(entry, halt))
    if record:
        await entry.write(way, record)
    raise Suspended


async def mind_limits(entry: Entry, way: Way, name: str, spends: bool = True) -> None:
    entry.require_going()
    if entry.terms.only_probes:
        await stop(
            entry, way, Halt("wait", f"its run is being undone, so {name!r} has not started")
        )
    is_limited = entry.is_limited and spends and entry.may_wait
    if is_limited and (news := await way.ask(Request("budget"))).reached:
        reason = f"{news.reached}, so the step {name!r} has not started"
        await stop(entry, way, Halt("wait", reason, budget=news.version))


async def mind_effects(
    entry: Entry, way: Way, place: Place, fields: dict[str, Any], doubt: str = ""
) -> None:
    """Adds to the `fields` of the step's next record. With a `doubt` it is held in any case."""
    matching, record = entry.matching, place.record
    is_external = fields.get("effect") == "external"
    if record and record.held and record.attempt == entry.terms.approved:
        with entry.lock:
            matching.note_difference(matching.journal.steps.get(record.replaces or ""))
        fields["differs"] = True
        return
    if record and record.held:  # it is as new as it was then
        place = Place(place.name, place.identity, place.seed, None)

    def obstacle() -> StepRecord | None:
        with entry.lock:
            return matching.obstacle(place, is_external)

    # In parallel branches, the step that it belongs to may yet come.
    while (found := obstacle()) or doubt:
        reason = _reason(place, fields, found) if found else doubt
        waiter = waiter_for(entry, Halt("held", reason, place.name))
        waiter.is_over = lambda: obstacle() is not found
        if not await entry.parking.park(way, waiter):
            held = {"held": True, "absent": True, "replaces": found and found.name}
            await entry.write(way, Written(place.name, "waiting", fields | held))
            raise Suspended
    with entry.lock:
        if record and record.held:
            fields["replaces"] = None
        if rival := matching.rival(place):
            matching.note_difference(rival)
            fields |= {"replaces": rival.name, "differs": True}


def _reason(place: Place, fields: dict[str, Any], found: StepRecord) -> str:
    then, now = found.arguments[:SHOWN_CHARACTERS], fields.get("arguments", "")[:SHOWN_CHARACTERS]
    if found.key == place.identity[1]:
        return (
            f"the external step {found.name!r} was recorded with the arguments ({then}), "
            f"and is now called with ({now})"
        )
    return (
        f"the tool has taken another way, and the new external step {place.name!r} ({now}) may "
        f"repeat the recorded step {found.name!r} ({then}), which it has not come to"
    )
