"""Pools scale by themselves, and take work in the right order."""

import signal

from agenttrace.coordinator.broker import Broker
from tests.fleet import LEDGER, finish, lines, states, until, wait_for_file


def test_verifiers_scale_with_the_executors_unchanged(new_fleet, tmp_path):
    fleet = new_fleet().up(executors=1, verifiers=1)
    executor = fleet.process("executor")
    check = f"{LEDGER}; {wait_for_file('go')}"
    run = fleet.start(
        tmp_path, *({"id": f"t{n}", "run": "true", "verify": check} for n in range(9))
    )
    until(lambda: run.status().counts["verifying"] == 9 and lines(tmp_path / "ledger"))
    assert len(lines(tmp_path / "ledger")) == 1
    fleet.cli("up", "--verifiers", 4)
    until(lambda: len(lines(tmp_path / "ledger")) == 5)  # the one that drains, and four new
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert len(lines(tmp_path / "ledger")) == 9
    assert fleet.process("executor") == executor


def test_the_backlog_stays_in_the_graph_where_priority_applies(new_fleet, tmp_path):
    fleet = new_fleet().up(executors=1)
    gate = {"id": "gate", "run": wait_for_file("go"), "priority": 99}
    low = fleet.start(
        tmp_path, gate, *({"id": f"low{n}", "run": LEDGER, "priority": n} for n in range(20))
    )
    broker = Broker(fleet.store.settings.broker_url).redis
    until(lambda: states(low)["gate"] == "running" and broker.llen("executor.default"))
    urgent = fleet.start(tmp_path, {"id": "urgent", "run": LEDGER, "priority": 50})
    assert broker.llen("executor.default") == 1
    broker.close()
    (tmp_path / "go").touch()
    assert [finish(low).state, finish(urgent).state] == ["succeeded"] * 2
    assert lines(tmp_path / "ledger") == [
        "low19",
        "urgent",
        *(f"low{n}" for n in range(18, -1, -1)),
    ]


def test_a_named_pool_runs_and_checks_its_own_tasks(fleet, tmp_path):
    task = {"id": "gpu", "pool": "gpu", "run": "test $HAS_GPU", "verify": "test $HAS_GPU"}
    run = fleet.start(tmp_path, task, {"id": "plain", "run": "true"})
    until(lambda: states(run)["plain"] == "verified")
    workers = []
    for role in ("executor", "verifier"):
        reason = f"no {role} worker is running in the pool gpu"
        until(lambda: [item.reason for item in run.status().attention] == [reason])  # noqa: B023
        workers.append(fleet.spawn("worker", role, "--pool", "gpu", env={"HAS_GPU": "1"}))
    assert finish(run).state == "succeeded"
    for worker in workers:
        worker.send_signal(signal.SIGTERM)
    assert [worker.wait() for worker in workers] == [0, 0]
