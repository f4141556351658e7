"""How many tasks share a message, from how long such tasks took lately. No I/O."""

import math
import statistics
from collections.abc import Sequence

from agenttrace.graph.store.schedule.lanes import DueLane, Pace
from agenttrace.states import Role

MAX_TASKS = 250
AIM_SECONDS = 0.15  # of work in one message: many times what the message and its writes cost
GIVING_WAY_SECONDS = 0.01  # while a small run is at work, whose every step waits for a slot
LEAST_SECONDS = 0.06  # less than this is not worth dividing among slots
LIMIT_SECONDS = 0.6  # then a batch reports what is done, and hands back what it has not begun
GATHER_SECONDS = 0.1  # between two batches of tasks that trickle in
RELAY_MS = 20  # a task that was passed on is claimed within this
MAX_SPEEDING_UP = 4  # a tool that was slow earns large batches back in steps
SLOTS_A_WAITING_BATCH = 4  # few batches wait in a queue, so that other work soon has its turn


def most_waiting(slots: int) -> int:
    return math.ceil(slots / SLOTS_A_WAITING_BATCH)


def size(pace: Pace | None, due: int, slots: int, gives_way: bool = False, held: int = 0) -> int:
    """As large as the pace allows, but not while other slots would stand idle.

    Those are busy with the run's tasks that are `held`, or soon get them to check.
    """
    if pace is None or pace.seconds is None:
        return 1
    each = _clamped(pace.seconds)
    share = max(math.ceil((due + held) / slots), int(LEAST_SECONDS / each))
    aim = GIVING_WAY_SECONDS if gives_way else AIM_SECONDS
    return max(1, min(round(aim / each), share, due))


def trickles(lane: DueLane) -> bool:
    """External tasks end one by one, and a message for each would cost more than its checks."""
    is_fed = lane.route.in_turn and lane.role is Role.VERIFIER and lane.in_flight > lane.backlog
    return is_fed and lane.route.shares and lane.backlog < MAX_TASKS


def relayed(lane: DueLane, slots: int) -> int:
    """How many a slot may take from another. None where the coordinator has choices to make."""
    route, seconds = lane.route, lane.pace and lane.pace.seconds
    most = max(1, int(LEAST_SECONDS / _clamped(seconds or AIM_SECONDS)))
    is_plain = route.shares and not route.ranked and lane.role is not Role.RECOVERY
    return most if is_plain and lane.backlog <= most * slots else 0


def may_be_relayed(lane: DueLane) -> bool:
    """A run's one task in hand has just become due. Whoever made it so passes it on, or rings."""
    is_alone = lane.backlog == 1 and lane.in_flight <= (lane.role is not Role.EXECUTOR)
    return is_alone and 0 <= lane.quiet_ms < RELAY_MS


def revised(pace: Pace, took: Sequence[float]) -> float | None:
    """What to store after a batch. None if the pace is about right, which saves a write."""
    # On a busy machine the mean is mostly of other processes' turns, and would shrink the batches.
    seen = _clamped(
        statistics.fmean(took) if sum(took) >= LIMIT_SECONDS else statistics.median(took)
    )
    if pace.seconds is None or pace.seconds < seen == AIM_SECONDS:
        return seen
    if pace.seconds / 1.5 <= seen <= pace.seconds * 2:
        return None
    return max(seen, pace.seconds / MAX_SPEEDING_UP)


def _clamped(seconds: float) -> float:
    return min(max(seconds, AIM_SECONDS / MAX_TASKS), AIM_SECONDS)
