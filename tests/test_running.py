"""Commands and tools on the real fleet."""

import json
import random

import psutil
import pytest

from agenttrace import Conflict
from tests.fleet import LEDGER, finish, is_running, lines, outcomes, states, until, wait_for_file


def test_each_task_of_a_graph_runs_once_and_after_its_prerequisites(fleet, tmp_path):
    chance = random.Random(1)
    needs = {f"t{n}": [f"t{m}" for m in chance.sample(range(n), min(n, 3))] for n in range(60)}
    needs["join"] = list(needs)
    tasks = [
        {"id": t, "needs": n, "run": LEDGER, "verify": {"file": "ledger"}} for t, n in needs.items()
    ]
    chance.shuffle(tasks)
    assert finish(fleet.start(tmp_path, *tasks)).state == "succeeded"
    ledger = lines(tmp_path / "ledger")
    assert sorted(ledger) == sorted(needs)
    assert all(ledger.index(need) < ledger.index(task) for task in needs for need in needs[task])


def test_results_reach_dependents_of_either_kind(fleet, tmp_path):
    large = ['数据 "q" 😀 \0 \\', 2**70, 0.1 + 0.2] * 2000
    (tmp_path / "large.json").write_text(json.dumps(large))
    run = fleet.start(
        tmp_path,
        {"id": "一", "run": 'echo 1 > "$AGENTTRACE_RESULT"'},
        {"id": "two", "tool": "echo", "args": {"value": 2}},
        {"id": "sum", "tool": "add_up", "args": {"extra": 4}, "needs": ["一", "two"]},
        {"id": "large", "run": 'cp large.json "$AGENTTRACE_RESULT"'},
        {"id": "silent", "run": "true"},
        {
            "id": "all",
            "run": 'cp "$AGENTTRACE_INPUT" "$AGENTTRACE_RESULT"',
            "needs": ["sum", "large", "silent"],
        },
    )
    assert finish(run).state == "succeeded"
    assert run.result("all") == {"sum": 7, "large": large, "silent": None}


def test_a_parameter_is_a_value_and_never_part_of_the_command(fleet, tmp_path):
    value = "$(touch hacked); 'x' \"y\" `z` *"
    task = {
        "id": "a",
        "run": 'printf %s "$AGENTTRACE_PARAM_MY_NAME" > "out-$AGENTTRACE_PARAM_N"',
        "outputs": "out-${n}",
    }
    run = fleet.start(tmp_path, task, params={"my-name": value, "n": "[1]{a,b}"})
    assert finish(run).state == "succeeded"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out-[1]{a,b}": value}


def test_a_tool_gets_its_surroundings_but_not_the_fleets_credentials(fleet, tmp_path):
    (tmp_path / "sub").mkdir()
    run = fleet.start(
        tmp_path,
        {"id": "a", "tool": "surroundings", "cwd": "sub", "env": {"PORT": 8080}},
        {"id": "b", "run": ["env"], "env": {"PORT": 80}},
        {"id": "c", "tool": "squares_in_parallel"},
        {"id": "d", "tool": "typed_echo", "args": {"text": "x", "path": "a/b"}},
        params={"p": "v"},
    )
    assert finish(run).state == "succeeded"
    seen = run.result("a")
    env = seen.pop("env")
    assert seen == {
        "run": run.id,
        "task": "a",
        "attempt": 1,
        "params": {"p": "v"},
        "workspace": str(tmp_path),
        "cwd": str(tmp_path / "sub"),
    }
    assert b"".join(run.logs("a")) == b"from print\nfrom a child\n"
    printed = b"".join(run.logs("b")).decode()
    assert env["PORT"] == "8080"
    assert {"PORT=80", "AGENTTRACE_ATTEMPT=1", f"AGENTTRACE_RUN={run.id}"} <= set(
        printed.splitlines()
    )
    for secret in (str(fleet.home.sockets), fleet.home.token.read_text()):
        assert secret not in printed + json.dumps(env)
    assert [run.result("c"), run.result("d")] == [[1, 2], ["x", 0, False, "b"]]


@pytest.mark.parametrize(
    ("task", "category", "words"),
    [
        ({"run": "echo broke >&2; exit 3"}, "exit", "exited with status 3"),
        ({"run": "kill -SEGV $$"}, "crash", "Segmentation fault"),
        ({"run": ["no-such-program"]}, "not_started", "no-such-program"),
        ({"run": "true", "cwd": "nowhere"}, "not_started", "nowhere does not exist"),
        ({"run": 'echo hello > "$AGENTTRACE_RESULT"'}, "bad_result", "JSON"),
        ({"run": 'echo NaN > "$AGENTTRACE_RESULT"'}, "bad_result", "JSON"),
        ({"tool": "unstorable"}, "bad_result", "not JSON"),
        ({"tool": "fail_until", "args": {"attempt": 9}}, "exception", "RuntimeError: attempt 1"),
    ],
)
def test_a_failure_says_what_happened(fleet, tmp_path, task, category, words):
    run = fleet.start(tmp_path, {"id": "a", **task})
    status = finish(run)
    assert status.state == "failed"
    assert words in status.attention[0].reason
    assert [(a.outcome, a.category) for a in run.task("a").attempts] == [("failed", category)]
    with pytest.raises(Conflict, match="no verified result"):
        run.result("a")


def test_retries_back_off_and_then_succeed(fleet, tmp_path):
    task = {
        "id": "a",
        "tool": "fail_until",
        "args": {"attempt": 3},
        "retries": 2,
        "backoff": "300ms",
    }
    run = fleet.start(tmp_path, task)
    assert finish(run).state == "succeeded"
    first, second, third = run.task("a").attempts
    assert (second.started - first.ended).total_seconds() >= 0.3
    assert (third.started - second.ended).total_seconds() >= 0.6


def test_only_its_own_retries_repeat_an_external_effect(fleet, tmp_path):
    failing = f"{LEDGER}; exit 1"
    run = fleet.start(
        tmp_path,
        {"id": "own", "run": failing, "retries": 1},
        {"id": "inherited", "run": failing},
        {"id": "rejected", "run": LEDGER, "retries": 1, "verify": "false"},
        defaults={"retries": 3, "backoff": 0},
    )
    assert finish(run).state == "failed"
    assert sorted(lines(tmp_path / "ledger")) == ["inherited", "own", "own", "rejected"]
    assert "--again" in fleet.cli("retry", run.id, "inherited", expect=2).stderr
    assert fleet.json("retry", run.id, "--failed", expect=2)["tasks"] == {}
    fleet.cli("retry", run.id, "inherited", "--again")
    finish(run)
    assert lines(tmp_path / "ledger").count("inherited") == 2


def test_retry_failed_finishes_a_run_without_redoing_verified_tasks(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "first", "run": LEDGER},
        {"id": "a", "run": "test -e fixed", "needs": "first"},
        {"id": "b", "run": "test -e fixed"},
        {"id": "last", "run": LEDGER, "needs": ["a", "b"]},
    )
    assert finish(run).counts["failed"] == 2
    (tmp_path / "fixed").touch()
    assert set(run.retry().tasks) == {"a", "b"}
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "ledger") == ["first", "last"]


STUBBORN = (
    "trap '' TERM; sleep 600 & echo $! >> pids; "
    "(setsid env -i sleep 600 & echo $! >> pids); echo $$ >> pids; wait"
)


@pytest.mark.parametrize("task", [{"run": STUBBORN}, {"tool": "hang"}])
def test_a_timeout_ends_the_whole_process_tree(fleet, tmp_path, task):
    run = fleet.start(tmp_path, {"id": "a", "timeout": 2, **task})
    assert finish(run).state == "failed"
    assert outcomes(run, "a") == ["timed_out"]
    assert len(pids := lines(tmp_path / "pids")) >= 2
    assert not any(map(is_running, pids))


def test_cancel_ends_the_whole_process_tree_and_starts_nothing(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "command", "run": STUBBORN},
        {"id": "tool", "tool": "hang"},
        {"id": "checking", "run": "true", "verify": "echo $$ >> pids; sleep 600"},
        {"id": "later", "run": LEDGER, "needs": "tool"},
    )
    until(lambda: len(lines(tmp_path / "pids")) == 6)
    fleet.cli("cancel", run.id)
    assert fleet.json("wait", run.id, expect=1)["state"] == "cancelled"
    assert not any(map(is_running, lines(tmp_path / "pids")))
    assert set(states(run).values()) == {"cancelled"}
    assert [outcomes(run, "command"), outcomes(run, "later")] == [["cancelled"], []]


def test_a_service_outlives_its_task_and_later_failures(fleet, tmp_path):
    talker = "while seq 30000; do echo >> said; sleep 0.05; done & echo $! > pid"
    failures = [{"id": f"f{n}", "run": "exit 1", "needs": "serve"} for n in range(12)]
    run = fleet.start(tmp_path, {"id": "serve", "run": talker}, *failures)
    assert finish(run).counts["failed"] == 12
    said = len(lines(tmp_path / "said"))
    until(lambda: len(lines(tmp_path / "said")) > said + 3)
    [pid] = lines(tmp_path / "pid")
    assert is_running(pid)
    psutil.Process(int(pid)).kill()


def test_pause_lets_running_tasks_finish_and_starts_no_other(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "a", "run": wait_for_file("go"), "verify": "true"},
        {"id": "b", "run": "true", "needs": "a"},
    )
    until(lambda: states(run)["a"] == "running")
    assert fleet.json("pause", run.id)["state"] == "paused"
    (tmp_path / "go").touch()
    until(lambda: states(run)["a"] == "verified")
    assert finish(fleet.start(tmp_path, {"id": "other", "run": "true"})).state == "succeeded"
    assert states(run)["b"] == "ready"
    fleet.cli("wait", run.id, expect=3)
    assert fleet.json("resume", run.id)["state"] == "succeeded"


def test_approving_one_and_rejecting_one_affects_exactly_those(fleet, tmp_path):
    run = fleet.start(tmp_path, *({"id": name, "run": LEDGER, "approval": True} for name in "abc"))
    status = fleet.json("wait", run.id, expect=3)
    assert [(item["task"], item["next"][0]) for item in status["attention"]] == [
        (name, f"agenttrace approve {run.id} {name}") for name in "abc"
    ]
    fleet.cli("approve", run.id, "a")
    fleet.cli("reject", run.id, "b")
    assert finish(run).state == "blocked"
    assert states(run) == {"a": "verified", "b": "failed", "c": "held"}
    assert lines(tmp_path / "ledger") == ["a"]
    assert "is failed" in fleet.cli("approve", run.id, "b", expect=2).stderr
    assert run.retry("b").tasks == {"b": "held"}


def test_a_resource_is_shared_by_runs_and_never_over_its_capacity(fleet, tmp_path):
    tasks = [
        {"id": f"t{n}", "uses": "lock", "run": "mkdir held", "verify": "rmdir held"}
        for n in range(5)
    ]
    runs = [fleet.start(tmp_path, *tasks, resources={"lock": 1}) for _ in range(2)]
    assert [finish(run).state for run in runs] == ["succeeded"] * 2


def test_a_flood_of_binary_output_takes_one_attempt_and_no_memory(fleet, tmp_path):
    size = 200 << 20

    def peak(process):
        with open(f"/proc/{process.pid}/status") as status:
            return [(process, int(line.split()[1])) for line in status if line.startswith("VmHWM")]

    before = dict(fleet.look_at_all(peak))
    run = fleet.start(
        tmp_path, {"id": "a", "run": f"head -c {size} /dev/urandom; printf '\\377\\0'; exit 1"}
    )
    assert finish(run).state == "failed"
    assert outcomes(run, "a") == ["failed"]
    assert sum(map(len, run.logs("a"))) == size + 2
    assert max(now - before.get(p, 0) for p, now in fleet.look_at_all(peak)) < 100 << 10


def test_logs_follow_a_task_from_before_its_start_through_its_retry(fleet, tmp_path):
    script = f'echo "try $AGENTTRACE_ATTEMPT"; {wait_for_file("go")}; [ $AGENTTRACE_ATTEMPT = 2 ]'
    run = fleet.start(tmp_path, {"id": "a", "run": script, "retries": 1})
    pieces = run.logs("a", follow=True)
    assert next(pieces) == b"try 1\n"
    assert states(run) == {"a": "running"}
    (tmp_path / "go").touch()
    assert b"".join(pieces) == b"try 2\n"
    assert b"".join(run.logs("a", attempt=1)) == b"try 1\n"


def test_writing_to_dev_stderr_keeps_the_log_so_far(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": "echo one; echo two > /dev/stderr; echo three"})
    finish(run)
    assert b"".join(run.logs("a")) == b"one\ntwo\nthree\n"


def test_a_tools_variables_do_not_reach_the_next_task(fleet, tmp_path):
    run = fleet.start(tmp_path, *({"id": f"t{n}", "tool": "leave_a_variable"} for n in range(9)))
    finish(run)
    assert {run.result(f"t{n}") for n in range(9)} == {None}
