"""Chooses which due tasks to offer, and to which queue. No I/O."""

import heapq
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agenttrace.coordinator.dispatch import batching
from agenttrace.graph.store.schedule.lanes import DueLane, DueTask, Member
from agenttrace.states import Role


@dataclass
class Queue:
    """A Celery queue, and the like workers that read it."""

    name: str
    member: Member
    slots: int = 0
    room: int = 0
    batch_room: int = 0

    def takes(self, lane: DueLane) -> bool:
        has_room = self.room > 0 and (self.batch_room > 0 or self.batch_size(lane) == 1)
        return has_room and self.member.serves(lane.role, lane.route)

    def batch_size(self, lane: DueLane) -> int:
        held = lane.in_flight - (0 if lane.role is Role.EXECUTOR else lane.backlog)
        return batching.size(lane.pace, lane.backlog, self.slots, lane.gives_way, held)


class Offer(NamedTuple):
    queue: str
    tenant: str
    lane: DueLane
    tasks: list[DueTask]


@dataclass
class Backlog:
    """One tenant's due tasks."""

    tenant: str
    lanes: Sequence[DueLane]
    free_capacity: dict[str, int]


def queues_of(members: Sequence[Member]) -> dict[str, Queue]:
    queues: dict[str, Queue] = {}
    for member in members:
        if member.slots:
            queues.setdefault(member.queue, Queue(member.queue, member)).slots += member.slots
    return queues


def offer_id(task: DueTask) -> str:
    """A task that is due again has a higher fence, so an earlier offer does not cover it."""
    return f"{task.key}.{task.fence}"


def choose(backlogs: Sequence[Backlog], queues: Sequence[Queue], offered: set[str]) -> list[Offer]:
    """Fill the queues' room: evenly among tenants, then by priority, then evenly among runs."""
    turns = [_Tenant(backlog, queues, offered) for backlog in backlogs]
    offers = []
    while turns:
        turn = min(turns, key=lambda tenant: (tenant.load.total(), tenant.last_served))
        if offer := next(turn.offers, None):
            offers.append(offer)
        else:
            turns.remove(turn)
    return offers


class _Tenant:
    def __init__(self, backlog: Backlog, queues: Sequence[Queue], offered: set[str]) -> None:
        self.name = backlog.tenant
        self.queues = queues
        self.free = dict(backlog.free_capacity)
        self.load = Counter({lane.run: lane.in_flight for lane in backlog.lanes})
        self.last_served = max((lane.updated for lane in backlog.lanes), default=0)
        # While urgent tasks wait for their next batch, less urgent ones must not fill the slots.
        self.reserved: dict[str, int] = {}
        self.waiting: list[tuple[DueLane, deque[DueTask]]] = []
        for lane in backlog.lanes:
            fresh = deque(task for task in lane.tasks if offer_id(task) not in offered)
            self._count(lane, len(lane.tasks) - len(fresh))
            if fresh:
                self.waiting.append((lane, fresh))
        self.offers = self._offers()

    def _offers(self) -> Iterator[Offer]:
        heap = [self._rank(index) for index in range(len(self.waiting))]
        heapq.heapify(heap)
        while heap:
            rank = heapq.heappop(heap)
            lane, tasks = self.waiting[index := rank[-1]]
            if rank == self._rank(index):  # else its run was served meanwhile, by another lane
                if (queue := self._queue_for(lane, tasks[0].priority)) is None:
                    continue
                queue.room -= 1
                batch = _take(tasks, queue.batch_size(lane))
                queue.batch_room -= len(batch) > 1
                self._count(lane, len(batch))
                yield Offer(queue.name, self.name, lane, batch)
            if tasks:
                heapq.heappush(heap, self._rank(index))

    def _rank(self, index: int) -> tuple[int, ...]:
        lane, tasks = self.waiting[index]
        return -tasks[0].priority, self.load[lane.run], lane.updated, index

    def _queue_for(self, lane: DueLane, priority: int) -> Queue | None:
        """None parks the lane: it lacks a resource, a tool, or room."""
        if any(self.free.get(name, 0) <= 0 for name in resources_wanted(lane)):
            return None
        able = []
        for queue in self.queues:
            if queue.takes(lane) and priority >= self.reserved.get(queue.name, priority):
                able.append(queue)
            elif queue.member.serves(lane.role, lane.route):
                self.reserved.setdefault(queue.name, priority)
        return max(able, key=lambda queue: queue.room, default=None)

    def _count(self, lane: DueLane, offers: int) -> None:
        self.load[lane.run] += offers
        for name in resources_wanted(lane):
            self.free[name] = self.free.get(name, 0) - offers


def _take(tasks: deque[DueTask], size: int) -> list[DueTask]:
    """A task that may have ended a worker, or has another priority, shares with none of these."""

    def may_share(task: DueTask) -> bool:
        return not (task.alone or task.interruptions) and task.priority == batch[0].priority

    batch = [tasks.popleft()]
    while tasks and len(batch) < size and may_share(batch[0]) and may_share(tasks[0]):
        batch.append(tasks.popleft())
    return batch


def resources_wanted(lane: DueLane) -> Sequence[str]:
    return lane.route.uses if lane.takes_resources else ()


def by_queue(offers: Sequence[Offer]) -> Mapping[str, list[Offer]]:
    grouped: dict[str, list[Offer]] = {}
    for offer in offers:
        grouped.setdefault(offer.queue, []).append(offer)
    return grouped
