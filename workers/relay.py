"""A slot's shortcut past the coordinator and Celery, where each step waits for the one before.

After quick work a slot stays a moment for more of the same lane. A slot whose write made tasks due
gives their keys to one that stays for them. That is a hint, as a message is: the claim decides.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.dispatch.batching import AIM_SECONDS
from agenttrace.errors import Unavailable
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.store.leases.holding import Leases
from agenttrace.states import Role

STAY_SECONDS = 0.05
MAX_SECONDS = 2.0  # then the message ends, so that Celery and Flower hear from the slot

LOOK_AHEAD_AFTER = 2  # lone tasks in a row


class Relay:
    """For one message. It may take `room` tasks at a time from other slots."""

    def __init__(
        self,
        broker: Broker,
        celery_queue: str,
        room: int,
        is_leaving: Callable[[], bool],
        claims_from: str = "",
    ) -> None:
        self.broker = broker
        self.celery_queue = celery_queue
        self.room = room
        self.is_leaving = is_leaving
        self.first_began = self.began = time.monotonic()
        self.stays_for: str | None = None
        self.claims_from = claims_from
        """The queue in the graph, if its tasks are fresh from an executor."""
        self._foreseen: dict[str, Claim] = {}
        self._unforeseen = 0
        """How many lone tasks in a row had to be read."""
        self._is_layer = False

    def claim(self, role: Role, lease: Lease, leases: Leases) -> list[Claim]:
        """Without a read before, where that can be done."""
        if role is Role.VERIFIER and self.claims_from:
            return leases.claim_unread(lease, self.claims_from)
        lease.known = {key: self._foreseen.pop(key) for key in self._foreseen.keys() & lease.tasks}
        is_lone = role is Role.EXECUTOR and len(lease.tasks) == 1
        self._unforeseen = self._unforeseen + 1 if is_lone and not lease.known else 0
        self._is_layer = role is Role.EXECUTOR and not is_lone and self.began > self.first_began
        return leases.claim(role, lease)

    def look_ahead(self, lease: Lease, leases: Leases) -> None:
        """Reads while the verifier works: the next layer, or on a chain many tasks to come."""
        if self.stays_for and (self._is_layer or self._unforeseen == LOOK_AHEAD_AFTER):
            with suppress(Unavailable):
                self._foreseen = leases.foresee(lease)

    def pass_on(self, lease: Lease) -> None:
        """Tells somebody of what the lease's writes made due."""
        now, queues = time.monotonic(), {queue for queue, _ in lease.due}
        is_quick = now - self.began < AIM_SECONDS and now - self.first_began < MAX_SECONDS
        self.stays_for = None
        if self.room and is_quick and len(queues) < 2 and None not in queues:
            keys = [key for _, key in lease.due]
            with suppress(Unavailable):
                is_taken, is_wanted = self.broker.relay(queues, keys, self.celery_queue)
                self.stays_for = None if is_wanted else lease.found_in
                if is_taken and not is_wanted:
                    return
        self.broker.ring(lease.tenant)

    def next_tasks(self, tenant: str) -> list[str]:
        if not (queue := self.stays_for):
            return []
        self.stays_for = None
        with suppress(Unavailable):
            keys = self.broker.await_relay(queue, self.celery_queue, STAY_SECONDS)
            if 0 < len(keys) <= self.room and not self.is_leaving():
                self.began, self.claims_from = time.monotonic(), queue
                return keys
        self.broker.ring(tenant)
        return []
