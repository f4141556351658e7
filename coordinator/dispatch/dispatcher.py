"""Offers due tasks to the pools, about as many as they have slots. The rest stays in the graph."""

import time
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import NamedTuple

from kombu.exceptions import OperationalError

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.celery_app import TASK_NAMES, Message, make_app
from agenttrace.coordinator.dispatch import batching
from agenttrace.coordinator.dispatch.offers import (
    Backlog,
    Offer,
    Queue,
    by_queue,
    choose,
    offer_id,
    queues_of,
    resources_wanted,
)
from agenttrace.graph.manager import Store
from agenttrace.graph.store.schedule.lanes import Member, Pace
from agenttrace.states import Role, RunState
from agenttrace.system.crashpoints import crash_points
from agenttrace.text.keys import new_id
from agenttrace.text.phrases import some

# For each slot: one message being claimed, one in the queue, and one to offer now.
OFFERS_A_SLOT = 3
LAST_CHANCES = 2  # a task that is this near to being poison is a suspect
NAMES_SHOWN = 10
FEW_TASKS = 10
GIVE_WAY_FOR_SECONDS = 1.0


class Pass(NamedTuple):
    largest_message: int
    """In tasks. 0 if none was sent."""
    filled_a_queue: bool


class Dispatcher:
    def __init__(self, store: Store, broker: Broker) -> None:
        self.store = store
        self.broker = broker
        self.app = make_app(broker.url, broker.sentinels)
        self.small_runs: dict[tuple[str, str], float] = {}
        """When each tenant's run that had few tasks due was last served."""
        self.gathering: dict[str, float] = {}
        """Until when each queue in the graph gathers tasks for the next batch."""
        self.rung: set[str] | None = None
        """The tenants that rang before this pass. None if the caller does not listen."""
        self.has_held_back = False

    def dispatch(self, tenants: Collection[str], members: Sequence[Member]) -> Pass:
        self.has_held_back = False
        queues = queues_of(members)
        now = time.time()
        loads = self.broker.loads(queues, now)
        for name, queue in queues.items():
            queue.room = queue.slots - loads[name].depth
            queue.batch_room = batching.most_waiting(queue.slots) - loads[name].batches
        offered = set[str]().union(*(load.offered for load in loads.values()))
        self.gathering = {q: end for q, end in self.gathering.items() if time.monotonic() < end}
        offers = self._choose(tenants, list(queues.values()), offered)
        for name, messages in by_queue(offers).items():
            notes = [[offer_id(task) for task in offer.tasks] for offer in messages]
            is_calm = not loads[name].depth and queues[name].room > 0
            for offer in messages:
                shares_loop = queues[name].member.shares_loop(offer.lane.role, offer.lane.route)
                room = batching.relayed(offer.lane, queues[name].slots)
                self._publish(offer, room * (is_calm and not shares_loop), shares_loop)
            self.broker.note_offers(name, notes, now, keep=OFFERS_A_SLOT * queues[name].slots)
        self.small_runs = {
            run: at for run, at in self.small_runs.items() if abs(now - at) < GIVE_WAY_FOR_SECONDS
        } | {(o.tenant, o.lane.run_id): now for o in offers if o.lane.backlog <= FEW_TASKS}
        end = time.monotonic() + batching.GATHER_SECONDS
        self.gathering |= {o.lane.queue: end for o in offers if batching.trickles(o.lane)}
        sizes = [len(offer.tasks) for offer in offers]
        return Pass(
            max(sizes, default=int(self.has_held_back or bool(self.gathering))),
            any(queue.room <= 0 for queue in queues.values()),
        )

    def _choose(
        self, tenants: Collection[str], queues: Sequence[Queue], offered: set[str]
    ) -> list[Offer]:
        """Reads the runs by pages, and only until the queues are full."""
        offers: list[Offer] = []
        page = OFFERS_A_SLOT * max((queue.slots for queue in queues), default=0)
        asked: set[Role] = set()
        skip = 0
        while tenants and (with_room := [queue for queue in queues if queue.room > 0]):
            if (roles := {Role(queue.member.role) for queue in with_room}) != asked:
                asked, skip = roles, 0
            size = max(page, skip)
            read = []
            for tenant in tenants:
                with self.store.containing(tenant):
                    read.append(self._backlog(tenant, with_room, page, skip, size))
            offers += choose([backlog for backlog, _ in read], with_room, offered)
            offered |= {offer_id(task) for offer in offers for task in offer.tasks}
            tenants = [backlog.tenant for backlog, has_more in read if has_more]
            skip += size
        return offers

    def _backlog(
        self, tenant: str, queues: Sequence[Queue], limit: int, skip: int, runs: int
    ) -> tuple[Backlog, bool]:
        schedule = self.store.memory(tenant).schedule
        roles = {Role(queue.member.role) for queue in queues}
        lanes, has_more = schedule.due(limit, roles, skip, runs)
        lanes = [x for x in lanes if not (x.queue in self.gathering and batching.trickles(x))]
        if self.rung is not None and tenant not in self.rung:
            self.has_held_back |= any(map(batching.may_be_relayed, lanes))
            lanes = list(filterfalse(batching.may_be_relayed, lanes))
        keys = [
            lane.route.pace_key(lane.role, lane.run) if len(lane.tasks) > 1 else None
            for lane in lanes
        ]
        paces = schedule.paces(set(filter(None, keys)))
        for lane, key in zip(lanes, keys, strict=True):
            lane.pace = Pace(key, paces.get(key)) if key else None
            if lane.pace and lane.backlog > batching.MAX_TASKS:
                lane.gives_way = self._has_small_run_beside(tenant, lane.run_id)
            # Enough for the batches that may wait, and for those that are still being claimed.
            in_turn = lane.route.is_in_turn(lane.role)
            wanted = sum(
                (batching.most_waiting(q.slots) + (q.slots if in_turn else 1)) * q.batch_size(lane)
                for q in queues
                if q.takes(lane)
            )
            if wanted and len(lane.tasks) == limit and (wanted > limit or lane.route.ranked):
                with schedule.graph.containing(lane.run):
                    schedule.look_deeper(lane, max(wanted, limit))
        wanted_resources = {name for lane in lanes for name in resources_wanted(lane)}
        return Backlog(tenant, lanes, schedule.free_capacity(wanted_resources)), has_more

    def _has_small_run_beside(self, tenant: str, run_id: str) -> bool:
        for other in self.small_runs.keys() - {(tenant, run_id)}:
            with self.store.containing(other[0]):
                found = self.store.memory(other[0]).graph.find_run(other[1])
                if found and found.state == RunState.RUNNING:
                    return True
            del self.small_runs[other]
        return False

    def _publish(self, offer: Offer, room: int, shares_loop: bool) -> None:
        suspect_from = max(1, self.store.settings.interruption_budget - LAST_CHANCES)
        is_suspect = offer.lane.role is Role.EXECUTOR and any(
            task.interruptions >= suspect_from for task in offer.tasks
        )
        keys = [task.key for task in offer.tasks]
        is_fresh = offer.lane.route.shares and all(task.fence == 1 for task in offer.tasks)
        lane = offer.lane
        queue = lane.queue if is_fresh and lane.role is Role.VERIFIER else ""
        names = some([task.id for task in offer.tasks], NAMES_SHOWN)
        message = self.app.amqp.as_task_v2(
            new_id(),
            TASK_NAMES[offer.lane.role],
            Message(offer.tenant, lane.run, keys, is_suspect, lane.pace, room, queue, shares_loop),
            argsrepr=f"{offer.tenant}/{offer.lane.run_id}: {names}",
            kwargsrepr="{}",
            ignore_result=True,
        )
        # `send_task` takes twice as long, for routing and a result that we do not use.
        with self.broker.reaching(), crash_points("publish"):
            try:
                with self.app.producer_or_acquire() as producer:
                    producer.publish(
                        message.body,
                        headers=message.headers,
                        exchange="",
                        routing_key=offer.queue,
                        serializer="json",
                        **message.properties,
                    )
            except OperationalError as error:
                raise ConnectionError(error) from error
