"""The store's writes, against the real database."""

import multiprocessing
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Barrier

import pytest

from agenttrace import Conflict, NotFound, Refused
from agenttrace.graph.database import queries
from agenttrace.graph.database.formats import FORMAT_VERSION
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.table import IllegalMove
from agenttrace.graph.manager import Store
from agenttrace.graph.store.tenant import TenantGraph
from agenttrace.states import Role, TaskState
from agenttrace.text.keys import new_id
from tests.cypher import directly
from tests.store import Driver

RACERS = 16
ROUNDS = 200
QUERIES = sorted(queries.files())


def race(settings, tenant, leases, role, barrier, wins):
    store = Store(settings)
    won = []
    for number, lease in enumerate(leases):
        barrier.wait()
        won += [number] * len(store.memory(tenant).leases.claim(role, lease))
    wins.put(won)


@pytest.mark.parametrize(
    ("role", "one_name"), [(Role.EXECUTOR, False), (Role.EXECUTOR, True), (Role.VERIFIER, True)]
)
def test_racing_processes_give_one_winner_each_round(database, memory, role, one_name):
    names = [f"t{n}" for n in range(ROUNDS)]
    run = Driver(memory, *({"id": name, "verify": "true"} for name in names))
    if role is Role.VERIFIER:
        run.execute(*names)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    barrier, wins = context.Barrier(RACERS), context.SimpleQueue()
    racers = []
    for racer in range(RACERS):
        leases = [run.lease(name, actor="same" if one_name else f"r{racer}") for name in names]
        arguments = (database.store.settings, memory.graph.tenant, leases, role, barrier, wins)
        racers.append(context.Process(target=race, args=arguments))
        racers[-1].start()
    won = [wins.get() for _ in racers]
    for racer in racers:
        racer.join()
    wins.close()
    assert sorted(number for numbers in won for number in numbers) == list(range(ROUNDS))
    assert sum(map(bool, won)) > 1, "they did not race"


@pytest.mark.parametrize("how", ["by an event", "in silence"])
def test_the_commit_refuses_a_move_that_the_table_lacks(memory, how):
    run = Driver(memory, {"id": "a", "verify": "x"})
    key, before = run.run.task_key("a"), run.status()

    def skip_the_work(change):
        task = change.edit(change.snapshot.tasks[key])
        if how == "by an event":
            change.move(task, "verified", TaskState.VERIFIED)
        task.state = TaskState.VERIFIED

    with pytest.raises(IllegalMove, match="ready to verified"):
        memory.graph.apply("test", run.run.key, [key], "test", skip_the_work)
    assert (run.status(), run.states()) == (before, {"a": "ready"})


def test_no_query_but_the_commit_writes_the_state_of_a_task():
    moving = [
        name for name in QUERIES if re.search(r"(SET|,) t(\.state =| \+=)", queries.load(name))
    ]
    keeps_it = ["format2/tasks", "append_records"]
    plays_what_the_machine_stored = ["commit/dependents", "commit/needs", "parts/free"]
    wakes = ["commit/budget", "commit/children", "commit/signal", "parts/wake"]
    assert sorted(moving) == sorted(
        ["commit/tasks", *keeps_it, *plays_what_the_machine_stored, *wakes]
    )


def test_a_task_named_twice_is_claimed_once(memory):
    run = Driver(memory, {"id": "a"})
    assert len(run.claim("a", "a")[1]) == 1
    assert len(run.task("a").attempts) == 1


def test_a_join_becomes_ready_once_when_its_prerequisites_end_in_one_write(memory):
    run = Driver(
        memory, {"id": "a"}, {"id": "b"}, {"id": "c"}, {"id": "j", "needs": ["a", "b", "c"]}
    )
    run.execute("a")
    assert run.claim("j")[1] == []
    run.execute("b", "c")
    kinds = [e.kind for e in memory.history.events(run.id, 0, 100).events if e.task == "j"]
    assert kinds == ["added", "unblocked"]


def test_a_start_is_bound_to_the_verifications_that_allowed_it(memory):
    run = Driver(
        memory,
        {"id": "a", "verify": "x", "retries": 1, "backoff": 0},
        {"id": "b", "needs": "a"},
        run_id="r",
    )
    run.execute("a")
    run.verify("a", passed=False)
    run.recover("a")
    run.execute("a")
    run.verify("a")
    run.execute("b")
    assert run.cypher(
        "MATCH (:Task {id: 'b'})-[:HAS_ATTEMPT]->()-[:BASED_ON]->(v)-[:CHECKED]->(a) "
        "RETURN a.id, v.passed"
    ) == [["r/a#2", True]]


def test_one_write_admits_no_more_than_the_capacity(memory):
    tasks = [{"id": name, "uses": ["gpu", "disk"], "verify": "x"} for name in "abcde"]
    run = Driver(memory, *tasks, {"id": "free"}, resources={"gpu": 2, "disk": 3})
    lease, claims = run.claim(*"abcde", "free")
    first, _, free = sorted(claim.id for claim in claims)
    assert free == "free"
    run.finish(lease, claims)
    assert run.claim(*"abcde")[1] == [], "a resource is held until the verdict"
    run.verify(first)
    assert len(run.claim(*"abcde")[1]) == 1


def test_a_lease_reports_all_its_tasks_although_it_took_them_in_several_writes(memory):
    run = Driver(memory, {"id": "free"}, {"id": "a", "uses": "gpu"}, resources={"gpu": 1})
    assert len(run.finish(*run.claim("free", "a"))) == 2


def test_another_capacity_is_refused_while_a_run_is_unfinished(memory):
    first = Driver(memory, {"id": "a", "uses": "gpu"}, resources={"gpu": 1}, run_id="first")
    with pytest.raises(Conflict, match="capacity 1 in the unfinished run first"):
        Driver(memory, {"id": "a"}, resources={"gpu": 2}, run_id="second")
    assert memory.graph.find_run("second") is None
    first.execute("a")
    Driver(memory, {"id": "a"}, resources={"gpu": 2})
    assert memory.schedule.free_capacity(["gpu"]) == {"gpu": 2}


def test_the_same_submission_attaches_and_another_is_refused(memory):
    first = Driver(memory, {"id": "a"}, run_id="发布")
    assert Driver(memory, {"id": "a"}, run_id="发布").run == first.run
    with pytest.raises(Conflict, match="another plan"):
        Driver(memory, {"id": "b"}, run_id="发布")


def test_names_that_an_index_would_confuse_stay_apart(memory):
    Driver(memory, {"id": "a"}, {"id": "A"}, {"id": "a."}, run_id="r").execute("a.")
    assert memory.history.task("r", "a").state == "ready"
    for name in ("r ", "R", "", "r" * 5000, "r' OR 1=1 //"):
        with pytest.raises(NotFound):
            memory.graph.run(name)


def test_each_write_sent_twice_counts_once(memory):
    run = Driver(memory, {"id": "a", "approval": True}, {"id": "b", "needs": "a"})
    for _ in range(2):
        assert run.order("a", commands.approve, request="same").tasks == {"a": "ready"}
    lease, claims = run.claim("a")
    assert run.leases.claim(Role.EXECUTOR, lease) == []
    assert [claim.fence for claim in run.leases.reclaim(lease)] == [claims[0].fence]
    assert run.finish(lease, claims) == lease.tasks
    seq = run.status().seq
    assert run.finish(lease, claims) == []
    assert run.status().seq == seq


def test_a_superseded_writer_changes_nothing_and_its_result_is_kept(memory):
    run = Driver(memory, {"id": "a"})
    old, claims = run.claim("a")
    run.leases.interrupt(old, "gone", charged=True)
    run.recover("a")
    _, [claim] = run.claim("a")
    assert claim.fence > claims[0].fence
    assert claim.idempotency_key == claims[0].idempotency_key
    assert run.leases.renew(old) == ([], False)
    assert not memory.journal.save(old, claim.key, "inline:1")
    assert run.finish(old, claims) == []
    task = run.task("a")
    assert task.state == "running"
    assert [(a.outcome, a.late_outcome) for a in task.attempts] == [
        ("interrupted", "succeeded"),
        (None, None),
    ]


def test_a_sweep_loses_to_a_renewal(memory):
    run = Driver(memory, {"id": "a"})
    lease, _ = run.claim("a")
    assert run.leases.interrupt(lease, "silent", charged=True, lapsed=True) == []


def test_the_claim_itself_refuses_an_external_task_without_a_permit(memory):
    run = Driver(memory, {"id": "a", "effect": "external"})
    run.execute("a", outcome="failed")
    run.recover("a")
    with pytest.raises(Conflict, match="--again"):
        run.order("a", commands.retry)
    again = partial(commands.retry, again=True)
    run.order("a", lambda task: replace(again(task), permit=None))
    assert run.states() == {"a": "ready"}
    assert run.claim("a")[1] == []


def test_an_order_for_an_earlier_attempt_is_refused(memory):
    run = Driver(memory, {"id": "a", "effect": "external"})
    again = partial(commands.retry, again=True)
    for number in (1, 2):
        run.execute("a", outcome="failed")
        run.recover("a")
        if number == 1:
            run.order("a", again, attempt=1)
    with pytest.raises(Conflict, match="now at attempt 2"):
        run.order("a", again, attempt=1)


def test_a_large_plan_loads_in_chunks_in_any_order(memory):
    chain = [{"id": f"t{n}", "needs": [f"t{n + 1}"] if n < 1199 else []} for n in range(1200)]
    run = Driver(memory, *chain)
    assert list(run.states().values()) == ["waiting"] * 1199 + ["ready"]
    memory.control.cancel(run.id, "operator")
    assert (run.status().state, run.status().counts["cancelled"]) == ("cancelled", 1200)


def test_a_newer_format_is_refused(unaudited_memory):
    graph = unaudited_memory.graph
    Driver(unaudited_memory, {"id": "a"}).cypher(
        f"MATCH (f:Format) SET f.version = {FORMAT_VERSION + 1}"
    )
    with pytest.raises(Refused, match="Upgrade AgentTrace"):
        TenantGraph(graph.database, graph.tenant).find_run("any")


@pytest.mark.parametrize("value", [uuid.uuid4(), 1.5, 2**63, b"bytes", [{"a": object()}]])
def test_a_value_that_the_client_would_paste_or_bend_is_never_sent(memory, value):
    with pytest.raises(TypeError):
        memory.graph.read("run", run=value)


@pytest.mark.parametrize("name", QUERIES)
def test_no_two_pattern_comprehensions_share_a_variable(name):
    for clause in re.split(r"\b(?:WITH|RETURN)\b", queries.load(name)):
        paths = re.findall(r"\[\(\w+\)(<?-\[.*?)\|", clause)
        variables = [found for path in paths for found in re.findall(r"(?<!\w)\((\w+)", path)]
        assert len(variables) == len(set(variables))


def test_a_tenant_that_many_open_at_once_is_set_up_once(database):
    for _ in range(40):
        tenant, barrier = new_id(), Barrier(6)

        def open_it(_, tenant=tenant, barrier=barrier):
            graph = TenantGraph(database.store.database, tenant)
            barrier.wait()
            return graph.read("format")

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(open_it, range(6)))[-1] == [{"version": FORMAT_VERSION}]


def test_every_label_and_edge_type_exists_before_the_first_write(memory):
    memory.graph.read("format")
    cypher = directly(memory.graph).query
    known = cypher("CALL db.labels()").result_set + cypher("CALL db.relationshipTypes()").result_set
    text = " ".join(map(queries.load, QUERIES))
    assert set(re.findall(r"[:|]([A-Z]\w+)", text)) == {name for [name] in known}
