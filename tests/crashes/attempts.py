"""Tasks on their way through the workers."""

import psutil

from tests.crashes.runs import EFFECT, HELD, start, succeeds_with_one_effect, through_outage
from tests.fleet import (
    LEDGER,
    assume_quick,
    finish,
    first_pid,
    frozen,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    until,
    wait_for_file,
)
from tests.lossy import losing_replies


def work(fleet, workspace, point):
    script = f'echo 1 > "$AGENTTRACE_CHECKPOINT"; seq 1000; {LEDGER}'
    flaky = "[ -e failed ] || { touch failed; exit 1; }"
    run = start(
        fleet,
        workspace,
        EFFECT | {"run": script, "protect": "none", "outputs": "ledger"},
        {"id": "flaky", "run": flaky, "retries": 1, "needs": "effect", "lease": "1h"},
    )
    succeeds_with_one_effect(run, workspace)


def ordinary_work(fleet, workspace, point):
    checked = {"id": "checked", "run": "true", "verify": "true", "lease": "1h"}
    succeeds_with_one_effect(start(fleet, workspace, EFFECT, checked), workspace)


def batches(fleet, workspace, point, phase="run"):
    wait = f"while [ -e '{point}' ]; do sleep 0.05; done"
    tasks = [{"id": f"t{n}", "run": "true", "verify": "true", "lease": "1h"} for n in range(20)]
    if "hand_back" in point.name:
        tasks[0][phase] = wait
    run = start(fleet, workspace, *(t | {"needs": "effect"} for t in tasks), EFFECT | HELD)
    if "hand_back" in point.name:
        assume_quick(fleet, run)
    run.approve("effect")
    succeeds_with_one_effect(run, workspace)


def effects_in_turn(fleet, workspace, point):
    effects = [EFFECT | {"id": f"t{n}", "needs": "gate"} for n in range(8)]
    run = start(fleet, workspace, {"id": "gate", "run": "true"} | HELD, *effects)
    assume_quick(fleet, run)
    run.approve("gate")
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert sorted(lines(workspace / "ledger")) == [task["id"] for task in effects]


def chain(fleet, workspace, point):
    while point.exists():  # only quick work is relayed, and the first calls are slow
        tasks = [
            {"id": f"t{n}", "tool": "echo", "verify": {"tool": "echo"}, "needs": [f"t{n - 1}"][:n]}
            for n in range(10)
        ]
        assert finish(start(fleet, workspace, *tasks)).state == "succeeded"


def batches_of_checks(fleet, workspace, point):
    batches(fleet, workspace, point, phase="verify")


def python_tool(fleet, workspace, point):
    task = {"id": "effect", "tool": "charge", "reconcile": {"tool": "was_charged"}}
    succeeds_with_one_effect(start(fleet, workspace, task | {"effect": "external"}), workspace)


def long_work(fleet, workspace, point):
    wait = f"while [ -e '{point}' ]; do sleep 0.05; done"
    run = start(fleet, workspace, EFFECT | {"run": f"{LEDGER}; {wait}"})
    succeeds_with_one_effect(run, workspace)


def interruption(fleet, workspace, point):
    run = start(fleet, workspace, EFFECT | {"run": hang_once(LEDGER)})
    kill(psutil.Process(first_pid(workspace / "pid")))
    succeeds_with_one_effect(run, workspace)


def late_result(fleet, workspace, point):
    script = f"echo $$ > pid; {wait_for_file('go')}; {LEDGER}"
    run = start(fleet, workspace, EFFECT | {"run": script, "lease": 3})
    with frozen(*guard_and_slot(first_pid(workspace / "pid"))):
        (workspace / "go").touch()
        succeeds_with_one_effect(run, workspace)


def lost_reply(fleet, workspace, point):
    with losing_replies(fleet, {"claim"}) as env:
        workers = [
            fleet.spawn("worker", role, "--pool", "lossy", env=env)
            for role in ("executor", "recovery")
        ]
        run = start(fleet, workspace, EFFECT | {"pool": "lossy"})
        succeeds_with_one_effect(run, workspace)
        for worker in workers:
            worker.terminate()
            worker.wait()


def new_worker(fleet, workspace, point):
    while point.exists():
        (worker := fleet.process("recovery")).terminate()
        until(lambda: not worker.is_running())
        fleet.up()
    work(fleet, workspace, point)
