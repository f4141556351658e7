"""The broker, the database, the coordinators and the supervisor fail, alone and all at once."""

import resource
import socket
from collections import Counter
from unittest import mock

import psutil
import pytest

from agenttrace import Client, Unavailable
from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.celery_app import make_app
from tests.cypher import directly
from tests.fleet import (
    LEDGER,
    PROBE,
    TOOLS,
    finish,
    first_pid,
    frozen,
    guard_and_slot,
    hang_once,
    is_running,
    kill,
    kinds,
    lines,
    outcomes,
    states,
    until,
    wait_for_file,
)
from tests.lossy import losing_replies

QUEUES = ("executor.default", "verifier.default", "recovery.default")


def through_every_pool(count, prefix="t"):
    """External tasks that fail after their effect, are found done, and are then checked."""
    task = {"run": f"{LEDGER}; exit 1", "effect": "external", "reconcile": PROBE, "verify": "true"}
    return [{"id": f"{prefix}{n}", **task} for n in range(count)]


def assert_each_once(run, workspace):
    assert finish(run).state == "succeeded"
    assert sorted(lines(workspace / "ledger")) == sorted(states(run))


@pytest.mark.parametrize("mischief", ["duplicate", "empty"])
def test_messages_are_only_hints(new_fleet, tmp_path, mischief):
    fleet = new_fleet().up()
    workers = [fleet.process(role) for role in ("executor", "verifier", "recovery")]
    with Broker(fleet.store.settings.broker_url).redis as broker:
        run = fleet.start(tmp_path, *through_every_pool(40))
        touched = 0
        while run.status().state == "running" and touched < 30:
            with frozen(*workers):
                messages = [(q, m) for q in QUEUES for m in broker.lrange(q, 0, -1)]
                touched += len(messages)
                if mischief == "empty":
                    broker.flushall()
                for queue, message in messages if mischief == "duplicate" else ():
                    broker.lpush(queue, message, message)
    assert touched
    assert_each_once(run, tmp_path)
    assert {len(task.attempts) for task in run.tasks()} == {1}


def test_every_pool_consumes_again_after_three_broker_restarts_under_load(new_fleet, tmp_path):
    fleet = new_fleet().up()
    roles = ("executor", "verifier", "recovery", "coordinator")
    before = [fleet.process(role) for role in roles]
    run = fleet.start(tmp_path, *through_every_pool(90))
    for _ in range(3):
        verified = run.status().counts["verified"]
        until(lambda: run.status().counts["verified"] > verified)  # noqa: B023
        kill(fleet.process("broker"))
    assert_each_once(run, tmp_path)
    assert [fleet.process(role) for role in roles] == before

    def heartbeats():
        return {m["profile"]: m["silent_ms"] for m in fleet.store.roster.graph.read("members")}

    silent = heartbeats()
    for profile in silent:
        until(lambda: heartbeats()[profile] < 200)  # noqa: B023


def test_two_coordinators_recover_each_lost_task_once_across_database_restarts(new_fleet, tmp_path):
    fleet = new_fleet().up(executors=8, coordinators=2)
    script = "if [ $AGENTTRACE_ATTEMPT = 1 ]; then echo $$ >> pids; exec sleep 600; fi; " + LEDGER
    run = fleet.start(tmp_path, *({"id": f"t{n}", "run": script, "lease": 4} for n in range(4)))
    until(lambda: len(lines(tmp_path / "pids")) == 4)
    keepers = [p for pid in lines(tmp_path / "pids") for p in guard_and_slot(pid)]
    memory = fleet.store.memory("default")
    with frozen(*keepers):
        # The sweep is about to find them, or on a busy machine has just begun.
        until(lambda: memory.schedule.alarms(50, 1) or lines(tmp_path / "ledger"), pause=0.02)
        kill(fleet.process("database"))
        until(lambda: any("interrupted" in kinds(run, task) for task in states(run)))
        kill(fleet.process("database"))
        assert_each_once(run, tmp_path)
    for task in states(run):
        assert kinds(run, task).count("retry") == kinds(run, task).count("interrupted") >= 1
        assert outcomes(run, task).count("succeeded") == 1
    assert len(fleet.processes("coordinator")) == 2


def test_a_result_waits_out_a_database_outage_that_is_longer_than_its_lease(new_fleet, tmp_path):
    fleet = new_fleet().up()
    script = f"echo $$ > pid; {wait_for_file('go')}; {LEDGER}"
    run = fleet.start(
        tmp_path,
        {"id": "done", "run": script, "effect": "external", "lease": 5},
        {"id": "cut", "run": "echo $$ >> cut; [ -e back ] || sleep 600", "lease": 6},
    )
    first_pid(tmp_path / "pid")
    cut = first_pid(tmp_path / "cut")
    with frozen(fleet.process("supervisor")):
        kill(fleet.process("database"))
        (tmp_path / "go").touch()
        with pytest.raises(Unavailable, match="FalkorDB"):
            run.status()
        until(lambda: not is_running(cut))
        (tmp_path / "back").touch()
    assert finish(run).state == "succeeded"
    assert outcomes(run, "done") == ["succeeded"]
    assert outcomes(run, "cut") == ["interrupted", "succeeded"]
    stored = directly(fleet.store.memory("default").graph).query(
        "MATCH (t:Task {id: 'cut'}) RETURN coalesce(t.interruptions, 0)"
    )
    assert stored.result_set == [[0]], "an outage is not the task's fault"


def test_an_effect_before_an_approval_is_not_repeated_by_a_restart(new_fleet, tmp_path):
    fleet = new_fleet().up()
    run = fleet.start(
        tmp_path,
        {"id": "charge", "run": LEDGER, "effect": "external"},
        {"id": "ship", "run": LEDGER, "effect": "external", "needs": "charge", "approval": True},
    )
    assert finish(run).state == "blocked"
    kill(*fleet.everything())
    fleet.cli("approve", run.id, "ship")
    fleet.cli("wait", run.id)
    assert lines(tmp_path / "ledger") == ["charge", "ship"]


def test_a_database_that_was_loaded_from_a_snapshot_finds_all_by_index(new_fleet, tmp_path):
    fleet = new_fleet().up()
    gate = {"id": "gate", "run": wait_for_file("go"), "lease": "1h"}
    run = fleet.start(tmp_path, {"id": "a", "run": "true", "fresh_for": "1d"}, gate)
    until(lambda: states(run) == {"a": "verified", "gate": "running"})
    run.invalidate("a")
    until(lambda: states(run)["a"] == "verified")
    server = fleet.store.database.primary_of().client
    server.bgrewriteaof()
    until(lambda: (now := server.info())["aof_rewrites"] and not now["aof_rewrite_in_progress"])
    kill(fleet.process("database"))
    fleet.up().store.database.close()

    query = directly(fleet.store.memory("default").graph).query
    for label, names in query("CALL db.indexes() YIELD label, properties").result_set:
        for name in names if label != "Memo" else ():
            values = f"MATCH (n:{label}) WITH n.{name} AS value WHERE value IS NOT NULL"
            stored = Counter(value for [value] in query(f"{values} RETURN value").result_set)
            for value, count in stored.items():
                found = query(
                    f"MATCH (n:{label} {{{name}: $value}}) RETURN count(n)", {"value": value}
                )
                assert found.result_set == [[count]], (label, name, value)
    (tmp_path / "go").touch()
    run.invalidate("a")
    assert finish(run).state == "succeeded"


def test_status_names_a_missing_tool_and_the_run_goes_on_when_it_is_back(new_fleet, tmp_path):
    fleet = new_fleet()
    fleet.cli("up", "--tools", TOOLS)
    run = fleet.start(tmp_path, {"id": "a", "tool": "charge", "approval": True})
    fleet.cli("down")
    fleet.cli("up")
    run.approve("a")
    [item] = fleet.json("status", run.id)["attention"]
    assert "has the tool charge" in item["reason"]
    assert outcomes(run, "a") == []
    fleet.cli("resume", run.id, "--tools", TOOLS)
    assert lines(tmp_path / "ledger") == ["a"]


def test_a_full_disk_leaves_nothing_half_done(new_fleet, tmp_path):
    fleet = new_fleet().up()
    run = fleet.start(
        tmp_path,
        {"id": "gate", "run": f"{wait_for_file('go')}; {LEDGER}"},
        *({**task, "needs": "gate"} for task in through_every_pool(30)),
    )
    for _ in range(3):
        until(lambda: run.status())
        database = fleet.process("database")
        [log] = fleet.home.data.glob("*/*.incr.aof")
        # The limit falls inside a write, so the log's last entry is cut short.
        database.rlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 5000,) * 2)
        (tmp_path / "go").touch()
        until(lambda: not is_running(database.pid))  # noqa: B023
    assert_each_once(run, tmp_path)


def test_a_plan_whose_submitter_died_halfway_is_unseen_until_it_is_sent_again(new_fleet, tmp_path):
    points = tmp_path / "points"
    points.mkdir()
    fleet = new_fleet(AGENTTRACE_CRASH_POINTS=str(points)).up()
    tasks = [{"id": f"t{n}", "run": LEDGER, "needs": "t0" if n else []} for n in range(1200)]
    tasks[0]["approval"] = True
    (points / "after-add_tasks").touch()
    with frozen(fleet.process("supervisor")), pytest.raises(Unavailable):
        fleet.client()._transport.request(
            "POST",
            "/runs",
            body={"plan": {"tasks": tasks}, "id": "large", "workspace": str(tmp_path)},
            patience=0,
        )
    assert fleet.store.memory("default").graph.find_run("large").loaded == 250
    assert fleet.json("runs")["runs"] == []
    run = fleet.client().start({"tasks": tasks}, id="large", workspace=tmp_path)
    assert (run.status().counts["held"], run.status().counts["waiting"]) == (1, 1199)


def test_a_write_whose_reply_is_lost_counts_once(new_fleet, tmp_path):
    fleet = new_fleet().up(executors=0, verifiers=0, recoverers=0)
    names = {"create_run", "add_tasks", "activate_run", "command", "begin", "finish", "recover"}
    names |= {"save_checkpoint", "claim_review", "judge", "add_needs", "claim"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with losing_replies(fleet, names) as env:
        fleet.spawn("api", "--port", port, env=env)
        for role in ("executor", "verifier", "recovery"):
            fleet.spawn("worker", role, env=env)
        until(lambda: len(fleet.client().fleet().members) == 4)
        until(lambda: psutil.Process(fleet.by_hand[0].pid).net_connections()[1:])
        task = through_every_pool(1)[0] | {"approval": True, "protect": "none"}
        task["run"] = f'echo 1 > "$AGENTTRACE_CHECKPOINT"; {task["run"]}'
        client = Client(f"http://127.0.0.1:{port}", fleet.home.token.read_text())
        plain = {"id": "plain", "run": LEDGER, "verify": "true", "needs": "t0"}
        plan = {"tasks": [task | {"uses": "door"}, plain], "resources": {"door": 1}}
        run = client.start(plan, workspace=tmp_path)
        assert run.approve("t0").tasks.keys() == {"t0"}
        assert_each_once(run, tmp_path)
    assert not names
    assert " ".join(kinds(run, "t0")) == "added approve started saved finished reconcile verified"
    assert " ".join(kinds(run, "plain")) == "added unblocked started finished verified"


def test_resume_finishes_a_run_after_every_process_was_killed_at_once(new_fleet, tmp_path):
    fleet = new_fleet().up()
    run = fleet.start(
        tmp_path,
        {"id": "first", "run": LEDGER},
        {"id": "effect", "run": f"{LEDGER}; {hang_once()}", "needs": "first"}
        | {"effect": "external", "reconcile": PROBE, "lease": "1h"},
        {"id": "last", "run": LEDGER, "needs": "effect"},
    )
    tool = psutil.Process(first_pid(tmp_path / "pid"))
    survivors = until(lambda: tool.children() and [tool, *tool.children()])
    kill(*(process for process in fleet.everything() if process not in survivors))
    fleet.cli("resume", run.id)
    assert lines(tmp_path / "ledger") == ["first", "effect", "last"]
    assert not any(is_running(process.pid) for process in survivors)


def test_the_next_command_adopts_the_children_of_a_killed_supervisor(new_fleet, tmp_path):
    fleet = new_fleet().up()
    run = fleet.start(tmp_path, {"id": "a", "run": f"echo $$ > pid; {wait_for_file('go')}"})
    first_pid(tmp_path / "pid")
    database, executor = fleet.process("database"), fleet.process("executor")
    kill(fleet.process("supervisor"))
    commands = [fleet.spawn("status", run.id) for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0]
    assert (fleet.processes("database"), fleet.processes("executor")) == ([database], [executor])
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["succeeded"]
    kill(executor)
    assert fleet.process("executor") != executor


def test_start_up_refuses_a_database_that_cuts_results_and_warns_of_one_that_forgets(new_fleet):
    fleet = new_fleet()
    fleet.cli("runs")
    client = fleet.store.database.primary_of().client
    client.config_set("appendfsync", "everysec")
    with (fleet.folder / "log").open("w") as log:
        fleet.spawn("coordinator", env=fleet.home.addresses, stderr=log)
    until(lambda: "appendfsync everysec, and could lose" in (fleet.folder / "log").read_text())
    client.execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", 10_000)
    for role in (["coordinator"], ["worker", "executor"], ["api", "--port", 0]):
        refusal = fleet.cli(*role, env=fleet.home.addresses, expect=2).stderr
        assert "RESULTSET_SIZE 10000" in refusal


def test_a_worker_that_stops_keeps_no_message_for_later(fleet):
    """Celery would put it back, or into a stray file if the broker is away."""
    with make_app(fleet.store.settings.broker_url).connection() as connection:
        held = connection.channel().qos
        held.append(mock.Mock(), "a tag")
        with mock.patch.object(held, "restore_unacked") as restore:
            held.restore_unacked_once()
        restore.assert_not_called()
