"""Offers due tasks to the pools, about as many as they have slots. The rest stays in the graph."""

import time
from collections.abc import Collection, Sequence

from kombu.exceptions import OperationalError

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.celery_app import TASK_NAMES, make_app
from agenttrace.coordinator.choosing import (
    Backlog,
    Offer,
    by_queue,
    choose,
    offer_id,
    queues_of,
    resources_wanted,
)
from agenttrace.graph.crashpoints import crash_points
from agenttrace.graph.memory import Store
from agenttrace.graph.records import Member
from agenttrace.graph.states import Role

# For each slot: one message being claimed, one in the queue, and one to offer now.
OFFERS_A_SLOT = 3
LAST_CHANCES = 2  # a task that is this near to being poison is a suspect


class Dispatcher:
    def __init__(self, store: Store, broker: Broker) -> None:
        self.store = store
        self.broker = broker
        self.app = make_app(broker.url)

    def dispatch(self, tenants: Collection[str], members: Sequence[Member]) -> int:
        """One pass. Returns how many messages it sent."""
        queues = queues_of(members)
        now = time.time()
        loads = self.broker.loads(queues, now)
        for name, queue in queues.items():
            queue.room = queue.slots - loads[name].depth
        with_room = [queue for queue in queues.values() if queue.room > 0]
        if not with_room:
            return 0
        limit = OFFERS_A_SLOT * max(queue.slots for queue in queues.values())
        offered = {offer for load in loads.values() for offer in load.offered}
        offers = choose([self._backlog(tenant, limit) for tenant in tenants], with_room, offered)
        for name, messages in by_queue(offers).items():
            notes = [[offer_id(task) for task in offer.tasks] for offer in messages]
            self.broker.note_offers(name, notes, now, keep=OFFERS_A_SLOT * queues[name].slots)
            for offer in messages:
                self._publish(offer)
        return len(offers)

    def _backlog(self, tenant: str, limit: int) -> Backlog:
        schedule = self.store.memory(tenant).schedule
        lanes = schedule.due(limit)
        wanted = {name for lane in lanes for name in resources_wanted(lane)}
        return Backlog(tenant, lanes, schedule.free_capacity(wanted))

    def _publish(self, offer: Offer) -> None:
        suspect_from = max(1, self.store.settings.interruption_budget - LAST_CHANCES)
        is_suspect = offer.lane.role is Role.EXECUTOR and any(
            task.interruptions >= suspect_from for task in offer.tasks
        )
        with self.broker.reaching(), crash_points("publish"):
            try:
                self.app.send_task(
                    TASK_NAMES[offer.lane.role],
                    (offer.tenant, offer.lane.run, [task.key for task in offer.tasks], is_suspect),
                    queue=offer.queue,
                    argsrepr=f"{offer.lane.run_id}: {', '.join(t.id for t in offer.tasks)}",
                    ignore_result=True,
                )
            except OperationalError as error:
                raise ConnectionError(error) from error
