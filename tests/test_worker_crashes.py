"""Workers, guards and tools are killed or frozen in the middle of a task."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.fleet import (
    LEDGER,
    PROBE,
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

# So long that a test which had to wait for it would fail.
ENDLESS_LEASE = "1h"
EFFECT_THEN_HANG = f"{LEDGER}; {hang_once()}"


def kill_worker_of(path):
    kill(guard_and_slot(first_pid(path))[1].parent())


def test_a_task_that_hogs_its_interpreter_for_five_leases_starts_once(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "tool": "hog", "args": {"seconds": 20}, "lease": 4})
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "starts") == ["1"]


def test_the_result_of_a_worker_that_was_frozen_past_its_lease_is_refused(fleet, tmp_path):
    script = (
        f"echo $$ >> pid; {wait_for_file('go-$AGENTTRACE_ATTEMPT')}; "
        'echo $AGENTTRACE_ATTEMPT > "$AGENTTRACE_RESULT"'
    )
    run = fleet.start(tmp_path, {"id": "a", "run": script, "lease": 3})
    pid = first_pid(tmp_path / "pid")
    with frozen(*guard_and_slot(pid)):
        (tmp_path / "go-1").touch()
        until(lambda: len(lines(tmp_path / "pid")) == 2 and not is_running(pid))
    until(lambda: run.task("a").attempts[0].late_outcome == "succeeded")
    assert states(run) == {"a": "running"}
    (tmp_path / "go-2").touch()
    assert finish(run).state == "succeeded"
    assert (run.result("a"), outcomes(run, "a")) == (2, ["interrupted", "succeeded"])


@pytest.mark.parametrize("victim", [0, 1], ids=["guard", "worker"])
def test_a_tool_stops_before_takeover_when_only_one_of_its_keepers_freezes(fleet, tmp_path, victim):
    script = hang_once("! kill -0 $(cat pid) || grep -q '^State:.Z' /proc/$(cat pid)/status")
    run = fleet.start(tmp_path, {"id": "a", "run": script, "lease": 4})
    with frozen(guard_and_slot(first_pid(tmp_path / "pid"))[victim]):
        assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["interrupted", "succeeded"]


def test_a_guard_holds_nothing_of_its_slots_and_is_not_named_like_a_worker(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": f"echo $$ > pid; {wait_for_file('go')}"})
    guard, slot = guard_and_slot(first_pid(tmp_path / "pid"))
    assert [" ".join(process.cmdline()).strip() for process in (slot.parent(), slot, guard)] == [
        "agenttrace worker executor --pool default",
        "agenttrace slot of executor",
        "guard for agenttrace",
    ]

    def channels(process):
        found = set()
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                found.add(os.readlink(descriptor))
        return {name for name in found if name.startswith(("pipe:", "socket:"))}

    assert channels(guard)
    assert channels(guard) & channels(slot) == set()
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"


def test_a_killed_verifier_repeats_only_the_checks(fleet, tmp_path):
    task = {"id": "a", "run": LEDGER, "verify": hang_once(), "lease": ENDLESS_LEASE}
    run = fleet.start(tmp_path, task)
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["a"]
    assert kinds(run, "a") == ["added", "started", "finished", "lease_lost", "verified"]


def test_a_killed_recovery_worker_repeats_only_the_probe(fleet, tmp_path):
    task = {"id": "a", "run": f"{LEDGER}; exit 1", "reconcile": hang_once(PROBE)}
    run = fleet.start(tmp_path, task | {"effect": "external", "lease": ENDLESS_LEASE})
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["a"]
    assert kinds(run, "a")[2:] == ["finished", "lease_lost", "reconcile", "verified"]


@pytest.mark.parametrize(
    ("script", "probe", "ended"),
    [
        (EFFECT_THEN_HANG, PROBE, ["interrupted"]),
        (EFFECT_THEN_HANG, {"tool": "was_charged"}, ["interrupted"]),
        (hang_once(LEDGER), PROBE, ["interrupted", "succeeded"]),
    ],
)
def test_a_probe_settles_an_interrupted_effect(fleet, tmp_path, script, probe, ended):
    task = {"id": "a", "run": script, "reconcile": probe, "verify": {"file": "ledger"}}
    run = fleet.start(tmp_path, task | {"effect": "external", "lease": ENDLESS_LEASE})
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"
    assert (lines(tmp_path / "ledger"), outcomes(run, "a")) == (["a"], ended)


def test_a_probe_that_is_told_to_wait_sees_an_effect_that_lands_late(fleet, tmp_path):
    probe = {"run": PROBE, "after": 4}
    run = fleet.start(
        tmp_path, {"id": "a", "run": hang_once(LEDGER), "reconcile": probe, "effect": "external"}
    )
    kill(psutil.Process(first_pid(tmp_path / "pid")))
    until(lambda: "wait" in kinds(run, "a"))
    (tmp_path / "ledger").write_text("a\n")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["a"]


@pytest.mark.parametrize(
    "probe",
    [
        None,
        "echo absent; exit 1",
        "echo it is not absent",
        "true",
        {"run": "echo absent; sleep 600", "timeout": 0.5},
        {"tool": "fail_until", "args": {"attempt": 9}},
    ],
)
def test_without_a_working_probe_an_interrupted_effect_is_uncertain(fleet, tmp_path, probe):
    task = {"id": "a", "run": EFFECT_THEN_HANG, "reconcile": probe, "effect": "external"}
    run = fleet.start(
        tmp_path,
        task | {"retries": 3},
        {"id": "sibling", "run": wait_for_file("go")},
        {"id": "later", "run": "true", "needs": "a"},
    )
    kill(psutil.Process(first_pid(tmp_path / "pid")))
    until(lambda: states(run)["a"] == "uncertain")
    (tmp_path / "go").touch()
    assert finish(run).state == "blocked"
    assert states(run) == {"a": "uncertain", "sibling": "verified", "later": "waiting"}
    run.resolve("a", done=True)
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["a"]


def test_run_exits_3_on_an_uncertain_task_and_resolve_absent_runs_it_again(fleet, tmp_path):
    (tmp_path / "plan.yaml").write_text(f"tasks:\n- id: a\n  run: {hang_once(LEDGER)}\n")
    command = fleet.spawn("run", tmp_path / "plan.yaml", "--id", "doubtful")
    kill_worker_of(tmp_path / "pid")
    assert command.wait() == 3
    assert "agenttrace resolve doubtful a --absent" in fleet.cli("status", "doubtful").stdout
    fleet.cli("resolve", "doubtful", "a", "--absent")
    fleet.cli("wait", "doubtful")
    assert lines(tmp_path / "ledger") == ["a"]


def test_a_task_that_kills_its_worker_every_time_fails_as_poison(fleet, tmp_path):
    kill_slot = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600"
    siblings = [{"id": f"t{n}", "run": LEDGER} for n in range(6)]
    run = fleet.start(tmp_path, {"id": "a", "run": kill_slot, "retries": 9}, *siblings)
    status = finish(run)
    assert (status.state, status.counts["verified"]) == ("failed", 6)
    assert outcomes(run, "a") == ["interrupted"] * 5
    assert run.task("a").attempts[-1].category == "poison"
    assert len(lines(tmp_path / "ledger")) == 6


def test_a_task_that_kills_its_whole_worker_does_not_poison_its_neighbours(new_fleet, tmp_path):
    fleet = new_fleet().up()
    parent = "$(cut -d' ' -f4 /proc/{}/stat)".format
    killer = {"id": "a", "run": f"sleep 0.3; kill -9 {parent(parent('$PPID'))}; sleep 600"}
    run = fleet.start(tmp_path, killer, *({"id": f"t{n}", "run": "sleep 3"} for n in range(2)))
    assert finish(run).state == "failed"
    assert states(run) == {"a": "failed", "t0": "verified", "t1": "verified"}
    assert run.task("a").attempts[-1].category == "poison"


def test_what_a_rejected_attempt_left_running_has_stopped_before_the_retry(fleet, tmp_path):
    script = """
        for p in $(cat pids); do ! grep -s '^State:.[RS]' /proc/$p/status || exit 1; done
        setsid env -i sleep 600 & echo $! >> pids
    """
    run = fleet.start(tmp_path, {"id": "a", "run": script, "verify": "false", "retries": 1})
    assert finish(run).state == "failed"
    assert outcomes(run, "a") == ["rejected", "rejected"]
    assert not any(map(is_running, lines(tmp_path / "pids")))


@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_anything_at_a_tasks_own_paths_harms_no_worker(fleet, tmp_path, make):
    script = f'{make} "$AGENTTRACE_CHECKPOINT" "$AGENTTRACE_RESULT"; {hang_once("sleep 0.5")}'
    run = fleet.start(tmp_path, {"id": "a", "run": script, "lease": ENDLESS_LEASE})
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"


def test_an_interruption_spends_no_retry(fleet, tmp_path):
    run = fleet.start(
        tmp_path, {"id": "a", "run": hang_once("[ $AGENTTRACE_ATTEMPT = 3 ]"), "retries": 1}
    )
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["interrupted", "failed", "succeeded"]


@pytest.mark.parametrize("ending", ["killed", "lost", "cancelled", "timed out"])
def test_a_resource_passes_to_its_waiter_however_its_holder_ends(fleet, tmp_path, ending):
    options = {"timed out": {"timeout": 3}, "lost": {"lease": 3}}.get(ending, {})
    task = {"id": "a", "run": hang_once(), "uses": "door", "effect": "external", **options}
    holder = fleet.start(tmp_path, task, resources={"door": 1})
    pid = first_pid(tmp_path / "pid")
    waiting = {"id": "b", "run": f"! grep -s '^State:.[RS]' /proc/{pid}/status", "uses": "door"}
    waiter = fleet.start(tmp_path, waiting, resources={"door": 1})
    if ending == "killed":
        kill_worker_of(tmp_path / "pid")
    elif ending == "lost":
        tool = psutil.Process(pid)
        kill(*guard_and_slot(pid), tool, *tool.children())
    elif ending == "cancelled":
        holder.cancel()
    assert finish(waiter).state == "succeeded"
    assert states(holder) == {"a": "cancelled" if ending == "cancelled" else "uncertain"}


@pytest.mark.parametrize("victims", ["worker", "slot", "guard", "slot and guard", "tool"])
def test_stubborn_grandchildren_have_stopped_before_the_retry(fleet, tmp_path, victims):
    script = """
        if [ -e pid ]; then
          for p in $(cat pids); do ! grep -s '^State:.[RS]' /proc/$p/status || exit 1; done
          exit 0
        fi
        trap '' TERM
        sleep 600 & echo $! >> pids
        (setsid sleep 600 & echo $! >> pids)
        (setsid env -i sleep 600 & echo $! >> pids)
        echo $$ >> pids; echo $$ > pid; wait
    """
    run = fleet.start(tmp_path, {"id": "a", "run": script, "lease": ENDLESS_LEASE})
    guard, slot = guard_and_slot(pid := first_pid(tmp_path / "pid"))
    named = {"worker": slot.parent(), "slot": slot, "guard": guard, "tool": psutil.Process(pid)}
    kill(*(named[name] for name in victims.split(" and ")))
    assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["interrupted", "succeeded"]


def test_a_tools_checkpoint_key_and_fence_reach_its_next_attempt(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "tool": "count_and_die", "args": {"steps": 4}})
    assert finish(run).state == "succeeded"
    steps, keys, fences = zip(*map(str.split, lines(tmp_path / "steps")), strict=True)
    assert steps == ("0", "1", "2", "3")
    assert len(set(keys)) == 1
    assert int(fences[0]) < int(fences[-1])


def test_a_commands_checkpoint_and_log_survive_its_worker(fleet, tmp_path):
    script = f"""
        cat "$AGENTTRACE_CHECKPOINT" > "$AGENTTRACE_RESULT"
        echo 41 > "$AGENTTRACE_CHECKPOINT"; echo last words; {hang_once()}
    """
    run = fleet.start(tmp_path, {"id": "a", "run": script})
    kill_worker_of(tmp_path / "pid")
    assert finish(run).state == "succeeded"
    assert run.result("a") == 41
    assert b"".join(run.logs("a", attempt=1)).endswith(b"last words\n")


def test_sigterm_drains_a_worker(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": f"echo $$ > pid; {wait_for_file('go')}"})
    worker = guard_and_slot(first_pid(tmp_path / "pid"))[1].parent()
    worker.send_signal(signal.SIGTERM)
    until(lambda: all(f"-{worker.pid}-" not in m.name for m in fleet.client().fleet().members))
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert outcomes(run, "a") == ["succeeded"]
    until(lambda: not is_running(worker.pid))


def test_any_earlier_moment_is_rebuilt_from_the_events(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "a", "run": hang_once(), "verify": "true"},
        {"id": "b", "run": "true", "needs": "a", "approval": True},
    )
    pid = first_pid(tmp_path / "pid")

    def moment(*at):
        status, tasks = fleet.json("status", run.id, *at), fleet.json("tasks", run.id, *at)
        attempts = [
            [(a["number"], a["outcome"], a["agent"]) for a in task["attempts"]]
            for task in tasks["tasks"]
        ]
        return status["seq"], status["state"], status["counts"], attempts

    moments = [moment()]
    kill(psutil.Process(pid))
    assert finish(run).state == "blocked"
    moments.append(moment())
    run.approve("b")
    assert finish(run).state == "succeeded"
    assert [moment("--at", seq) for seq, *_ in moments] == moments
    assert "no event 999" in fleet.cli("status", run.id, "--at", 999, expect=2).stderr
