"""Slots pass short tasks to each other, and never keep other work waiting for it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest import mock

import pytest

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.dispatch import batching
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.change import DEFAULTS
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


def chain_of_three(memory):
    tasks = {"id": "a"}, {"id": "b", "needs": "a"}, {"id": "c", "needs": ["a", "b"]}
    run = Driver(memory, *tasks, {"id": "other"}, {"id": "idle"})
    run.extend({"id": "c", "needs": "other"})  # which gives it a large version
    run.execute("other")
    return run, run.leases.foresee(run.lease("a"))


def test_a_task_is_foreseen_as_it_will_be_and_claimed_without_a_read(memory):
    run, foreseen = chain_of_three(memory)
    run.execute("a")
    for name in "bc":
        lease, stored = run.lease(name), memory.graph.task(run.run, name)
        guess = lease.known[stored.key] = foreseen[stored.key]
        differing = {n for n in DEFAULTS if getattr(guess, n, None) != getattr(stored, n, None)}
        assert differing <= {"seq", "read_at", "run"}  # no claim depends on those
        with mock.patch.object(memory.graph, "read", side_effect=AssertionError):
            run.finish(lease, run.leases.claim(Role.EXECUTOR, lease))
    assert run.states() == dict.fromkeys([*"abc", "other"], "verified") | {"idle": "ready"}


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda run: None,
        lambda run: (run.extend({"id": "b", "needs": "idle"}), run.execute("a")),
        lambda run: (run.execute("a"), run.claim("b")),
        lambda run: (run.execute("a"), run.order("a", commands.invalidate)),
        lambda run: (run.execute("a"), run.memory.control.set_paused(run.id, True, "test")),
    ],
    ids=["not yet", "another prerequisite", "taken", "stale again", "paused"],
)
def test_what_was_foreseen_wrongly_starts_nothing(memory, meanwhile):
    run, foreseen = chain_of_three(memory)
    meanwhile(run)
    (lease := run.lease("b")).known = foreseen
    assert run.leases.claim(Role.EXECUTOR, lease) == []


def test_looking_ahead_walks_few_of_the_paths_that_there_are(memory):
    layers = [[f"t{depth}.{n}" for n in range(4)] for depth in range(40)]
    tasks = [{"id": t, "needs": needs} for needs, layer in pairwise([[], *layers]) for t in layer]
    run = Driver(memory, *tasks)
    assert 0 < len(run.leases.foresee(run.lease("t0.0"))) <= 32


def test_the_layer_after_a_batch_is_foreseen_and_claimed_without_a_read(memory):
    later = [{"id": name, "needs": ["a", "b"]} for name in "xy"]
    run = Driver(memory, {"id": "a"}, {"id": "b"}, *later, {"id": "z", "needs": "x"})
    (lease := run.lease("x", "y")).known = run.leases.foresee(run.lease("a", "b"))
    assert {task.id for task in lease.known.values()} == {"x", "y"}
    run.execute("a", "b")
    with mock.patch.object(memory.graph, "read", side_effect=AssertionError):
        run.finish(lease, run.leases.claim(Role.EXECUTOR, lease))
    assert run.states() == dict.fromkeys("abxy", "verified") | {"z": "ready"}


def test_a_foreseen_task_learns_of_a_secret_that_its_run_has_gained(memory):
    run, foreseen = chain_of_three(memory)
    run.extend({"id": "late", "run": "true", "secrets": "KEY"})
    run.execute("a")
    (lease := run.lease("b")).known = foreseen
    assert [claim.run.secrets for claim in run.leases.claim(Role.EXECUTOR, lease)] == [["KEY"]]


def test_a_claim_without_a_read_leaves_what_the_rule_leaves_and_takes_nothing_else(memory):
    tasks = [{"id": name, "verify": "x"} for name in "abc"]
    run, other = Driver(memory, *tasks), Driver(memory, *tasks)
    run.execute("a", "b")
    other.execute("a")
    first, _ = run.claim("a", role=Role.VERIFIER)
    lease = run.lease("a", "b", "b", "c")
    lease.tasks += other.lease("a").tasks
    [claim] = run.leases.claim_unread(lease, first.found_in)
    by_rule, relayed = (vars(memory.graph.task(run.run, name)) for name in "ab")
    own = {"key", "id", "node", "spec_json", "attempt", "read_at", "version", "lease", "alarm"}
    own.add("position")
    assert by_rule.keys() == relayed.keys()
    assert {name for name in relayed if relayed[name] != by_rule[name]} <= own
    assert 0 <= claim.alarm - by_rule["alarm"] < claim.lease_ms
    assert run.leases.judge(lease, [Verdict(task=claim.key)]) == [relayed["key"]]
    assert memory.graph.task(other.run, "a").lease is None


@pytest.mark.parametrize("flag", ["cancel = true", "marking = 1"])
def test_a_cancelled_or_marked_run_gives_no_claim_without_a_read(unaudited_memory, flag):
    run = Driver(unaudited_memory, {"id": "a", "verify": "x"})
    run.execute("a")
    run.cypher(f"MATCH (r:Run) SET r.{flag}")
    queue = unaudited_memory.graph.task(run.run, "a").queue
    assert run.leases.claim_unread(run.lease("a"), queue) == []
    assert unaudited_memory.graph.task(run.run, "a").queue == queue


@pytest.mark.parametrize(
    ("role", "backlog", "in_flight", "quiet_ms", "waits"),
    [
        (Role.EXECUTOR, 1, 0, 0, True),
        (Role.VERIFIER, 1, 1, 0, True),
        (Role.EXECUTOR, 1, 0, batching.RELAY_MS, False),
        (Role.EXECUTOR, 1, 0, -3600_000, False),  # the clock was set back
        (Role.EXECUTOR, 1, 1, 0, False),
        (Role.EXECUTOR, 2, 0, 0, False),
    ],
)
def test_a_poll_passes_over_only_a_lone_task_that_has_just_become_due(
    role, backlog, in_flight, quiet_ms, waits
):
    route = Route(pool="p", tools={}, uses=[])
    lane = DueLane("r", "r", in_flight, backlog, 0, role, False, "q", route, [], quiet_ms=quiet_ms)
    assert batching.may_be_relayed(lane) is waits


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


@pytest.mark.parametrize(
    "damage", ["t.spec = '{'", "t.effect = 'x'", "t.lease_ms = null", "r.params = '{'"]
)
def test_a_claim_without_a_read_gives_back_what_is_damaged(unaudited_memory, damage):
    run = Driver(unaudited_memory, *({"id": name, "verify": "x"} for name in "ab"))
    run.execute("a", "b")
    queue, lease = unaudited_memory.graph.task(run.run, "a").queue, run.lease("a", "b")
    run.cypher(f"MATCH (r:Run)-[:HAS_TASK]->(t {{id: 'a'}}) SET {damage}")
    claimed = [claim.id for claim in run.leases.claim_unread(lease, queue)]
    assert claimed == ([] if damage.startswith("r.") else ["b"])
    stored = run.cypher("MATCH (t:Task {id: 'a'}) RETURN t.queue, t.lease, t.alarm")
    assert stored == [[queue, None, None]]
    assert unaudited_memory.graph.faults()
