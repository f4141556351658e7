"""Slots pass short tasks to each other, and never keep other work waiting for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.dispatch import batching
from agenttrace.graph.machine.records import Verdict
from agenttrace.graph.store.schedule.lanes import DueLane, Pace, Route
from agenttrace.states import Role
from agenttrace.text.keys import new_id
from agenttrace.workers import relay
from tests.fleet import until
from tests.store import Driver


class Listened(Broker):
    """Keeps its rings, and has queues of its own."""

    def __init__(self, url):
        super().__init__(url)
        self.rings, self.lane, self.own = [], new_id(), new_id()
        self.ring = self.rings.append

    def staying(self, room=2, is_leaving=False):
        stay = relay.Relay(self, self.own, room, lambda: is_leaving)
        stay.stays_for = self.lane
        return stay


@pytest.fixture
def broker(fleet, monkeypatch):
    monkeypatch.setattr(relay, "STAY_SECONDS", 60)
    monkeypatch.setattr(relay, "AIM_SECONDS", 60)
    monkeypatch.setattr(relay, "MAX_SECONDS", 60)
    monkeypatch.setattr("agenttrace.coordinator.broker.TIMEOUT_SECONDS", 90)
    broker = Listened(fleet.store.settings.broker_url)
    yield broker
    broker.redis.delete(broker.own)
    broker.redis.close()


def test_keys_that_nobody_waits_for_are_not_kept(broker):
    assert broker.relay([broker.lane], ["a"], broker.own) == (False, False)
    assert broker.await_relay(broker.lane, broker.own, 0.001) == []


@pytest.mark.parametrize(
    ("how", "taken"), [({}, ["a", "b"]), ({"room": 1}, []), ({"is_leaving": True}, [])]
)
def test_a_slot_takes_what_it_may_and_tells_the_coordinator_of_the_rest(broker, how, taken):
    with ThreadPoolExecutor() as pool:
        got = pool.submit(broker.staying(**how).next_tasks, "tenant")
        until(lambda: broker.relay([broker.lane], ["a", "b"], broker.own)[0])
        assert (got.result(), broker.rings) == (taken, [] if taken else ["tenant"])


def test_a_message_for_its_pool_ends_a_slots_stay(broker):
    with ThreadPoolExecutor() as pool:
        got = pool.submit(broker.staying().next_tasks, "tenant")
        until(lambda: broker.note_offers(broker.own, [["x.0"]], 0, keep=1) or got.done(), 30)
        assert (got.result(), broker.rings) == ([], ["tenant"])


def test_a_slot_does_not_stay_while_a_message_waits(broker, memory):
    run = Driver(memory, {"id": "a"})
    lease, claims = run.claim("a")
    run.finish(lease, claims)
    (stay := broker.staying()).pass_on(lease)
    assert (stay.stays_for, broker.rings) == (lease.found_in, [])
    broker.redis.lpush(broker.own, "a message")
    stay.pass_on(lease)
    assert (stay.stays_for, broker.rings) == (None, [lease.tenant])


def test_a_write_names_what_it_made_due_but_leaves_a_failure_to_the_coordinator(memory):
    run = Driver(memory, {"id": "a", "verify": "x"}, {"id": "b", "needs": "a"})
    [a, b] = map(run.run.task_key, "ab")
    lease, claims = run.claim("a")
    run.finish(lease, claims)
    assert lease.due == [(f"{claims[0].lane}:verifying", a)]
    lease, _ = run.claim("a", role=Role.VERIFIER)
    run.leases.judge(lease, [Verdict(task=a)])
    assert list(map(tuple, lease.due)) == [(f"{claims[0].lane}:ready", b)]
    lease, claims = run.claim("b")
    run.finish(lease, claims, "failed")
    assert lease.due == [(None, b)]


@pytest.mark.parametrize(
    ("role", "backlog", "route", "room"),
    [
        (Role.EXECUTOR, 50, {}, 60),
        (Role.EXECUTOR, 999, {}, 0),
        (Role.EXECUTOR, 1, {"ranked": True}, 0),
        (Role.VERIFIER, 1, {"shares": False}, 0),
        (Role.RECOVERY, 1, {}, 0),
    ],
)
def test_no_slot_stays_where_the_coordinator_has_a_choice_to_make(role, backlog, route, room):
    route = Route(**{"pool": "p", "tools": {}, "uses": [], "shares": True} | route)
    lane = DueLane("r", "r", 0, backlog, 0, role, False, "q", route, [], Pace("", 0.001))
    assert batching.relayed(lane, slots=4) == room
