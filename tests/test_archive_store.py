"""The archive, against the real database and with nothing else moving: cuts, races and loss."""

import json
import re
from collections import Counter
from contextlib import contextmanager, nullcontext
from itertools import count

import pytest

from agenttrace import Conflict, NotFound, Refused
from agenttrace.api.metrics import Metrics
from agenttrace.coordinator.archiving import is_reported
from agenttrace.coordinator.reporting.reporter import GIVE_UP_AFTER_MS, Reporter
from agenttrace.errors import Unavailable, Unreadable
from agenttrace.graph.database import connection, queries
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.records import Marking, Report
from agenttrace.graph.store import tenant
from agenttrace.graph.store.archive import contents, copies, passages
from agenttrace.graph.store.archive.rules import LooseEnds, why_it_stays
from agenttrace.graph.store.history.audit import audit
from agenttrace.graph.store.runs.relocation import Move
from agenttrace.graph.store.tenant import InArchive, RunRecord
from agenttrace.graph.store.upkeep.restoring import settle_restored
from agenttrace.states import SandboxRule
from agenttrace.system.settings import Settings
from tests.cypher import directly
from tests.fleet import until
from tests.store import Driver

ARCHIVE_WRITES = {
    *("name_archive", "seal_run", "keep_memory", "cite_nodes", "delete_archived", "end_leaving"),
    *("begin_returning", "make_blanks", "put_nodes", "put_edges", "untie_nodes", "end_returning"),
    *("end_settling", "begin_copy", "copy_indexes", "touch_copy", "discard_memos"),
}
UNBUILT_INDEXES = "CALL db.indexes() YIELD status WHERE status <> 'OPERATIONAL' RETURN status"


class Killed(BaseException):
    pass


@pytest.fixture
def around_writes(monkeypatch):
    """Calls `act` with the name of each crash point, but not for the writes that it makes."""

    @contextmanager
    def around_writes(act):
        @contextmanager
        def points(name):
            reach(f"before-{name}")
            yield
            reach(f"after-{name}")

        def reach(point):
            with monkeypatch.context() as inner:
                inner.setattr(connection, "crash_points", lambda _: nullcontext())
                act(point)

        with monkeypatch.context() as patch:
            patch.setattr(connection, "crash_points", points)
            yield

    return around_writes


def failed_run(memory, **options):
    """It has a verified task with a log and a fact, a failed one, and one that waits for that."""
    driver = Driver(
        memory,
        {"id": "a", "uses": "desk"},
        {"id": "b", "needs": "a"},
        {"id": "c", "needs": "b", "effect": "external"},
        resources={"desk": 1},
        **options,
    )
    lease, [claim] = driver.claim("a")
    fact = {"id": f"{driver.id}-fact", "kind": "fact", "text": "sky is blue", "terms": "sky blue"}
    memory.graph.record_under(lease, claim.key, "remember", for_ms=None, **fact)
    log = memory.blobs.put(b"\0 the log of " + driver.id.encode())
    memory.leases.finish(lease, [Report(task=claim.key, outcome="succeeded", log=log)])
    driver.execute("b", outcome="failed")
    driver.recover("b")
    driver.cypher("MATCH (t:Task {id: 'c'}) SET t.unmet = 1.0")  # as a sum leaves it
    memory.faults.catch_up()  # which the first look-up would note in the graph
    assert driver.status().state == "failed"
    return driver


def everything(driver):
    """Each node and edge of the tenant, by its content and not by its number."""
    nodes = {
        node: (sorted(labels), values)
        for node, labels, values in driver.cypher(
            "MATCH (n) RETURN ID(n), labels(n), properties(n)"
        )
    }

    def said(node):
        labels, values = nodes[node]
        if "Run" in labels:
            values = {
                k: v for k, v in values.items() if k not in ("archive", "crossings", "stirred")
            }
        pointers = {name: said(values[name]) for name in ("latest", "proof") if name in values}
        whole = {name: int(value) for name, value in values.items() if isinstance(value, float)}
        return json.dumps([labels, dict(values) | pointers | whole], sort_keys=True)

    edges = driver.cypher("MATCH (a)-[e]->(b) RETURN ID(a), type(e), properties(e), ID(b)")
    return Counter(map(said, nodes)) + Counter(
        (said(a), kind, json.dumps(values), said(b)) for a, kind, values, b in edges
    )


def labels(driver):
    return {label for [labels] in driver.cypher("MATCH (n) RETURN labels(n)") for label in labels}


def why(driver, task="b"):
    return driver.memory.archive.read(driver.id, lambda m: m.explaining.why(driver.id, task))


def copies_of(memory):
    prefix = f"{copies.PREFIX}{memory.graph.tenant}:"
    return [name for name in memory.graph.database.graph_names() if name.startswith(prefix)]


def record(**values):
    empty = dict.fromkeys(("key", "uid", "id", "workspace", "name", "goal", "fingerprint"), "x")
    zero = dict.fromkeys(("seq", "linked", "number", "excused", "created", "updated"), 0)
    lists = {"secrets": [], "counts": [], "procedures": []}
    rest = {"params": "{}", "defaults": "{}", "trusted": True, "state": "failed"}
    return RunRecord(**empty | zero | lists | rest | values)


@pytest.mark.parametrize(
    ("run", "ends", "reason"),
    [
        ({}, {}, None),
        ({"state": "blocked"}, {}, "it is blocked"),
        ({"marking": 1}, {}, "about to move"),
        ({"undo": "stopping"}, {}, "about to move"),
        ({}, {"timers": 1}, "about to move"),
        ({}, {"expiring": 1}, "fresh_for"),
        ({"cancel": True}, {"expiring": 1, "open_repairs": 1}, None),
        ({}, {"open_repairs": 1}, "repairs has not ended"),
        ({"successor": "x"}, {"successor": record(state="running")}, "has taken it over"),
        ({"successor": "x"}, {"successor": record(state="succeeded"), "expiring": 1}, None),
    ],
)
def test_only_a_run_that_nothing_but_an_operator_would_move_may_go(run, ends, reason):
    said = why_it_stays(record(**run), LooseEnds(**ends))
    assert reason in said if reason else said == ""


def test_a_setting_that_is_no_duration_is_refused(database):
    for value, cause in {"7": "needs a unit, such as 7d", "soon": "is no duration"}.items():
        with pytest.raises(Refused, match=f"AGENTTRACE_ARCHIVE_AFTER.*{cause}"):
            Settings.from_environment(database.home.addresses | {"AGENTTRACE_ARCHIVE_AFTER": value})


def test_a_kill_around_any_write_loses_nothing_and_doing_it_again_finishes_it(
    memory, around_writes, monkeypatch
):
    monkeypatch.setattr(passages, "NODES_A_STEP", 7)
    monkeypatch.setattr(passages, "BLANKS_A_STEP", 7)
    monkeypatch.setattr(contents, "ROWS_A_PART", 5)
    monkeypatch.setattr(copies, "BEING_READ_MS", 0)
    driver, cut = failed_run(memory), set()
    before, explained = everything(driver), why(driver)

    def with_kills(action, meanwhile=lambda: None):
        """Each try dies at the first point at which none has died yet."""

        def kill(point):
            if point not in cut:
                cut.add(point)
                raise Killed

        while True:
            try:
                with around_writes(kill):
                    return action()
            except Killed:
                meanwhile()

    def reads_as_before():
        assert why(driver) == explained
        assert [fact.holds for fact in memory.recalling.memos("facts", 0, 9).results] == [True]
        assert memory.pruning.prune(3600, dry_run=True).runs == 0

    with_kills(lambda: memory.archive.add([driver.id]), reads_as_before)
    assert labels(driver) == {"Format", "Run", "Resource", "Failure", "Fault", "Memo", "Fact"}
    memory.copies.drop_whole()
    for _ in ("loading", "touching"):
        assert with_kills(lambda: why(driver)) == explained
    with_kills(lambda: memory.archive.bring_back(driver.id), reads_as_before)
    assert everything(driver) == before

    memory.archive.add([driver.id])
    settle_restored(memory)
    with_kills(lambda: memory.archive.bring_back(driver.id))
    memory.archive.add([driver.id])
    with_kills(lambda: memory.pruning.prune(0))
    assert labels(driver) == {"Format", "Resource"}
    assert list(memory.blobs.references()) == []
    assert copies_of(memory), "those that were half loaded wait for their time"
    copies.drop_unused(memory.graph.database, idle_ms=0)
    assert copies_of(memory) == []
    assert {f"{side}-{name}" for name in ARCHIVE_WRITES for side in ("before", "after")} <= cut


def test_a_second_process_may_take_any_step_first(memory, around_writes):
    driver = failed_run(memory)
    before = everything(driver)

    def there_and_back(rival_at):
        writes, overtaken = count(), []
        for action in (
            lambda: memory.archive.add([driver.id]),
            lambda: memory.archive.bring_back(driver.id),
        ):
            with around_writes(
                lambda point, action=action: (
                    point.startswith("before")
                    and next(writes) == rival_at
                    and overtaken.append(action())
                )
            ):
                action()
        return overtaken

    for rival_at in count():
        overtaken = there_and_back(rival_at)
        assert everything(driver) == before
        if not overtaken:
            break
    assert rival_at > 15


@pytest.mark.parametrize("point", ["before-name_archive", "before-seal_run"])
@pytest.mark.parametrize("order", ["retry", "marking"])
def test_an_order_that_comes_before_the_seal_keeps_the_run(memory, around_writes, point, order):
    driver = failed_run(memory)

    def act(reached):
        if reached == point and order == "retry":
            driver.order("b", commands.retry)
        elif reached == point:
            marking = Marking(id="m", run=driver.id, roots={"a": "why not"}, actor="test")
            stored = {"id": "m", "order": marking.model_dump_json()}
            memory.graph.write("open_marking", run=driver.run.key, **stored)

    with around_writes(act):
        done = memory.archive.add([driver.id])
    assert (done.runs, done.stayed) == (0, {driver.id: "it changed while it was being archived"})
    memory.staleness.finish_open(silent_ms=0)
    assert driver.status().state == "running"


@pytest.mark.parametrize("comes_back", [False, True])
def test_an_order_that_was_made_before_the_seal_is_not_written_after_it(
    memory, around_writes, comes_back
):
    driver, races = failed_run(memory), []

    def archive(point):
        if point == "before-command" and not races:
            races.append(memory.archive.add([driver.id]))
            if comes_back:
                memory.archive.bring_back(driver.id)

    with around_writes(archive), nullcontext() if comes_back else pytest.raises(InArchive):
        driver.order("b", commands.retry)
    memory.archive.bring_back(driver.id)
    assert (races[0].runs, driver.states()["b"]) == (1, "ready" if comes_back else "failed")


def test_a_reader_that_loses_its_run_or_its_copy_halfway_is_asked_again(memory):
    driver = failed_run(memory)
    troubles = [memory.copies.drop_whole, lambda: memory.archive.add([driver.id])]

    def count_tasks(memory):
        run = memory.graph.run(driver.id)
        if troubles:
            troubles.pop()()
        return len(memory.graph.read("task_nodes", run=run.key)[0]["nodes"])

    assert (memory.archive.read(driver.id, count_tasks), troubles) == (3, [])


def test_reading_adds_nothing_to_the_graph_and_unused_copies_go(memory, database):
    driver = failed_run(memory)
    memory.archive.add([driver.id])
    before = everything(driver)
    assert why(driver) == why(driver)
    assert (everything(driver), len(copies_of(memory))) == (before, 1)
    copies.drop_unused(database.store.database)
    assert len(copies_of(memory)) == 1
    copies.drop_unused(database.store.database, idle_ms=0)
    assert copies_of(memory) == []


def test_prune_spares_what_archives_name_even_while_they_are_made(memory, around_writes):
    old, driver = failed_run(memory), failed_run(memory)
    memory.blobs.append_live(driver.run.task_key("b"), 1, b"last words", 0)
    # As the recovery worker does, when it has found an earlier failure that is alike.
    driver.cypher(
        f"MATCH (d:Decision), (f:Failure {{run: '{old.id}'}}) "
        f"WHERE d.id STARTS WITH '{driver.id}/b' CREATE (d)-[:BASED_ON]->(f)"
    )
    explained = why(driver)
    memory.archive.add([old.id])
    assert why(driver) == explained

    def prune(point):
        if point in ("before-seal_run", "after-end_leaving"):
            memory.pruning.prune(3600)

    old.cypher(f"MATCH (r:Run {{id: '{old.id}'}}) SET r.updated = 1")
    with around_writes(prune):
        assert memory.archive.add([driver.id]).runs == 1
    assert memory.pruning.prune(3600).blobs == 0
    with pytest.raises(NotFound):
        why(old)
    as_pruned = explained.model_dump_json().replace('"pruned":false', '"pruned":true')
    assert why(driver).model_dump_json().replace('"pruned":false', '"pruned":true') == as_pruned
    assert [one.pruned for one in why(driver).related] == [True]
    assert [fact.run for fact in memory.recalling.memos("facts", 0, 9).results] == [driver.id]
    logs = memory.archive.read(
        driver.id, lambda m: [m.outputs.log(driver.id, t, 1, None, 0, 99).content for t in "ab"]
    )
    assert logs == [b"\0 the log of " + driver.id.encode(), b"last words"]
    assert len(list(memory.blobs.references())) == 2


def test_a_run_stays_whole_if_its_archive_cannot_be_stored(memory, monkeypatch):
    def refuse(*_):
        raise OSError("no bucket")

    driver = failed_run(memory)
    with monkeypatch.context() as patch:
        patch.setattr(memory.blobs.shelf, "take", refuse)
        with pytest.raises(Unavailable, match="no bucket"):
            memory.archive.add([driver.id])
    assert (driver.status().archived, len(driver.states())) == (False, 3)


@pytest.mark.parametrize(
    ("oddity", "cause"),
    [("SET t.share = 0.5", "could not be brought back"), ("CREATE (t)-[:OF]->(:Odd)", "to a Odd")],
)
def test_a_run_stays_if_it_could_not_come_back_whole(memory, oddity, cause):
    driver = failed_run(memory)
    driver.cypher(f"MATCH (t:Task {{id: 'a'}}) {oddity}")
    assert cause in memory.archive.add_old(0).stayed[driver.id]
    assert len(driver.states()) == 3


def test_a_damaged_archive_is_named_and_costs_no_other_blob(unaudited_memory):
    driver = failed_run(memory := unaudited_memory)
    memory.archive.add([driver.id])
    archive = memory.graph.listed_run(driver.id).archive
    [file] = memory.blobs.shelf.root.glob(f"{memory.graph.tenant}/*/{archive[7:]}")
    whole = file.read_bytes()
    file.write_bytes(whole[:-1])
    assert [found.invariant for found in audit(memory).violations] == [21]
    for action in (why, lambda _: memory.archive.bring_back(driver.id)):
        with pytest.raises(Unreadable, match=f"{archive}.*damaged"):
            action(driver)
    with pytest.raises(Unreadable):
        memory.pruning.prune(3600)
    file.write_bytes(whole)
    assert audit(memory, driver.id).violations == []


def test_a_backup_and_prune_name_a_run_whose_archive_is_lost(unaudited_memory):
    driver = failed_run(memory := unaudited_memory)
    memory.archive.add([driver.id])
    assert memory.archive.losses() == []
    memory.blobs.delete(archive := memory.graph.listed_run(driver.id).archive)
    [loss] = memory.archive.losses()
    assert driver.id in loss
    assert archive in loss
    with pytest.raises(NotFound, match=re.escape(loss)):
        memory.pruning.prune(3600)
    assert memory.pruning.prune(0).runs == 1


def test_a_run_comes_back_under_the_rule_on_the_sandbox_that_holds_by_then(memory):
    driver = failed_run(memory)
    for rule, stored in [(SandboxRule.REQUIRED, "required"), (SandboxRule.OPTIONAL, None)]:
        memory.archive.add([driver.id])
        memory.graph.set_sandbox_rule(rule)
        memory.archive.bring_back(driver.id)
        assert memory.graph.run(driver.id).sandbox == stored


def test_what_is_asked_often_finds_its_runs_by_an_index(memory):
    driver = failed_run(memory)
    until(lambda: not driver.cypher(UNBUILT_INDEXES))
    plan = directly(memory.graph).explain(
        queries.load("recent_runs"), {"since_ms": 1, "reader": "nobody"}
    )
    assert re.findall(r"\w[\w ]* Scan", str(plan)) == ["Node By Index Scan"] * 2
    assert [run.id for run in memory.feed.runs(1).runs] == [driver.id]
    assert memory.feed.runs(memory.graph.run(driver.id).updated + 1).runs == []


def test_a_restore_settles_the_runs_of_every_range(memory, monkeypatch):
    monkeypatch.setattr(tenant, "RUNS_A_READ", 2)
    archived = [failed_run(memory).id for _ in range(3)]
    memory.archive.add(archived)
    for _ in range(2):
        Driver(memory, {"id": "a"})
    assert settle_restored(memory) == (2, 0)
    owing = directly(memory.graph).query("MATCH (r:Run) WHERE r.unsettled RETURN r.id").result_set
    assert sorted(id for [id] in owing) == sorted(archived)


def test_no_named_run_goes_if_one_must_stay(memory):
    ended, going = failed_run(memory), Driver(memory, {"id": "a"})
    fresh = Driver(memory, {"id": "a", "fresh_for": "1d"})
    fresh.execute("a")
    with pytest.raises(Conflict, match=f"{going.id} cannot be archived: it is running"):
        memory.archive.add([ended.id, going.id])
    with pytest.raises(NotFound, match="no run 'nobody'"):
        memory.archive.add([ended.id, "nobody"])
    assert memory.archive.add_old(3600).runs == 0
    done = memory.archive.add_old(0)
    assert (done.runs, done.tasks, list(done.stayed)) == (1, 3, [fresh.id])
    memory.archive.bring_back(ended.id)
    ended.cypher("MATCH (r:Run) SET r.updated = 1")
    assert memory.archive.add_old(3600).runs == 0, "it has only just come back"


def test_metrics_and_reports_miss_nothing_of_a_run_that_was_archived_first(memory, database):
    class Outlet:
        reader = "traced"

        def report(self, memory, run, events):
            attempts.extend(a.task for _, a in memory.feed.with_attempts(run, events))

    metrics, attempts = Metrics(database.store), []
    metrics.text()
    driver = failed_run(memory)
    memory.archive.add([driver.id])
    until(lambda: b"agenttrace_attempt_seconds_count 2.0" in metrics.text())
    run = memory.graph.listed_run(driver.id)
    assert not is_reported(run, ["traced"], now_ms=run.updated)
    assert is_reported(run, ["traced"], now_ms=run.updated + GIVE_UP_AFTER_MS + 1)
    Reporter(database.store, "test", Outlet())._report(memory.graph.tenant)
    assert set(attempts) == {"a", "b"}
    assert is_reported(memory.graph.listed_run(driver.id), ["traced"], now_ms=run.updated)


def test_an_archived_run_follows_its_project_to_another_folder(memory):
    driver = failed_run(memory)
    memory.archive.add([driver.id])
    assert memory.archive.status(driver.id, list).workspace == "/"
    memory.control.move(driver.run.key, "/new", Move("m", [("/", "/new")]), "test")
    assert memory.archive.status(driver.id, list).workspace == "/new"
    memory.archive.bring_back(driver.id)
    assert driver.status().workspace == "/new"
