"""Tools as people write them: edited, async, noisy, and dying."""

import asyncio
import hashlib
import os
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from agenttrace.tools.protocol import Call
from agenttrace.tools.versions import versions
from agenttrace.workers.guard import protocol
from agenttrace.workers.guard.handle import GuardHandle, Interrupted
from agenttrace.workers.tools.runner import Runner, Watch
from tests.fleet import TOOLS, Fleet, finish, lines, outcomes, until

SOURCE = """\
import asyncio, ctypes, importlib, io, logging, os, subprocess, sys, time
import helper
from agenttrace import Context, tool

logging.basicConfig()
LIMIT = asyncio.Semaphore(1)
SHARED = {}

@tool(effect="idempotent")
def answer():
    time.sleep(0.2)  # so that every slot gets some
    assert 1 == 1
    return [helper.VALUE, importlib.import_module("la" + "zy").VALUE]

@tool(effect="none")
async def share(ctx: Context):
    async def hold():
        async with LIMIT:
            await asyncio.to_thread(time.sleep, 0.01)

    async def linger():
        await asyncio.sleep(0.05)
        print("outlived", ctx.task)

    await asyncio.gather(hold(), hold())
    if not SHARED:
        SHARED["cat"] = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)
    SHARED["cat"].stdin.write(b"ping\\n")
    SHARED["left"] = asyncio.create_task(linger())
    return (await SHARED["cat"].stdout.readline()).decode()

@tool(effect="none")
def meddle(how: str):
    print("before")
    exec(how)
    print("after")

@tool(effect="none")
def speak():
    print("out")
    print("err", file=sys.stderr)
    logging.error("logged")

@tool(effect="idempotent")
def die(how: str):
    print("last words")
    exec(how)

@tool(effect="none")
def count(nested: bool = False, fails: bool = False):
    def numbers():
        yield 1
        if fails:
            raise KeyError("inside")
    return {"numbers": numbers()} if nested else numbers()

@tool(effect="none")
async def count_async(fails: bool = False):
    yield 1
    if fails:
        raise KeyError("inside")
"""


def make_fleet(folder, **sizes):
    for name, text in {"mine": SOURCE, "helper": "VALUE = 1", "lazy": "VALUE = 1"}.items():
        (folder / f"{name}.py").write_text(text)
    fleet = Fleet(folder, AGENTTRACE_TOOLS=str(folder / "mine.py"))
    fleet.env.pop("PYTHONDONTWRITEBYTECODE", None)
    return fleet.up(**sizes)


@pytest.fixture(scope="module")
def one_slot(tmp_path_factory):
    fleet = make_fleet(tmp_path_factory.mktemp("host"), executors=1)
    yield fleet
    fleet.close()


def edit(file, old, new):
    """Keeps the size and the time, by which Python judges a compiled file."""
    status = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_an_attempt_runs_what_is_on_disk_and_records_which_code_that_was(tmp_path):
    fleet = make_fleet(tmp_path, executors=2)
    try:
        names = [f"t{n}" for n in range(6)]
        edit(tmp_path / "mine.py", "1 == 1", "1 == 2")
        run = fleet.start(tmp_path, *({"id": name, "tool": "answer"} for name in names))
        assert finish(run).counts["failed"] == 6
        edit(tmp_path / "mine.py", "1 == 2", "1 == 1")
        run.retry()
        assert finish(run).state == "succeeded"
        for module, expected in (("helper", [2, 1]), ("lazy", [2, 2])):
            edit(tmp_path / f"{module}.py", "1", "2")
            for name in names:
                run.invalidate(name)
            finish(run)
            assert [run.result(name) for name in names] == [expected] * 6
        why = run.why("t0")
        assert len({attempt.code for attempt in why.attempts}) == 4
        digest = hashlib.sha256(b"VALUE = 2").hexdigest()
        assert why.code[why.attempts[-1].code]["lazy"] == digest
        assert "with changes in lazy" in fleet.cli("why", run.id, "t0").stdout

        edit(tmp_path / "mine.py", "import helper", "import absent")
        paying = fleet.start(tmp_path, {"id": "a", "tool": "answer", "effect": "external"})
        assert "No module named 'absent'" in finish(paying).attention[0].reason
        edit(tmp_path / "mine.py", "import absent", "import helper")
        paying.retry("a")
        assert finish(paying).state == "succeeded"
    finally:
        fleet.close()


def test_async_tools_share_what_their_module_holds_and_leave_nothing_running(one_slot, tmp_path):
    run = one_slot.start(tmp_path, *({"id": f"t{n}", "tool": "share"} for n in range(12)))
    assert finish(run).state == "succeeded"
    assert {(run.result(f"t{n}"), b"".join(run.logs(f"t{n}"))) for n in range(12)} == {
        ("ping\n", b"")
    }


@pytest.mark.parametrize(
    ("how", "between"),
    [
        ("sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')", b""),
        ("sys.stderr = io.TextIOWrapper(sys.stderr.detach())", b""),
        ("sys.stdout = open(sys.stdout.fileno(), 'w')", b""),
        ("sys.stdout.close()", b""),
        ("subprocess.run('echo child > /dev/stderr', shell=True)", b"child\n"),
        ("print('own', file=open('/dev/stdout', 'w'), flush=True)", b"own\n"),
    ],
)
def test_what_a_tool_does_to_its_streams_costs_no_line(one_slot, tmp_path, how, between):
    run = one_slot.start(
        tmp_path,
        {"id": "first", "tool": "meddle", "args": {"how": how}},
        {"id": "next", "tool": "speak", "needs": "first"},
    )
    assert finish(run).state == "succeeded"
    assert b"".join(run.logs("first")) == b"before\n%bafter\n" % between
    assert b"".join(run.logs("next")) == b"out\nerr\nERROR:root:logged\n"


@pytest.mark.parametrize(
    ("how", "code", "said", "logged"),
    [
        ("os._exit(3)", 3, "exited with status 3", b""),
        ("os._exit(0)", 0, "exited with status 0", b""),
        ("os.fork() or time.sleep(600); os._exit(3)", 3, "exited with status 3", b""),
        ("ctypes.string_at(0)", -11, "Segmentation fault", b" in die"),
        ("os.abort()", -6, "Aborted", b" in die"),
    ],
)
def test_a_tool_that_ends_its_process_fails_by_its_own_retries(
    one_slot, tmp_path, how, code, said, logged
):
    task = {"tool": "die", "args": {"how": how}, "retries": 1}
    run = one_slot.start(
        tmp_path, {"id": "safe", **task}, {"id": "paid", "effect": "external", **task}
    )
    found = {item.task: (item.state, said in item.reason) for item in finish(run).attention}
    assert found == {"safe": ("failed", True), "paid": ("uncertain", True)}
    assert [(a.outcome, a.exit_code) for a in run.task("safe").attempts] == [("failed", code)] * 2
    log = b"".join(run.logs("safe"))
    assert (log.startswith(b"last words\n"), logged in log) == (True, True)


@pytest.mark.parametrize(
    ("tool", "args", "result"),
    [("count", {}, [1]), ("count", {"nested": True}, {"numbers": [1]}), ("count_async", {}, [1])],
)
def test_a_generator_gives_a_list_and_its_error_is_the_tools(
    one_slot, tmp_path, tool, args, result
):
    run = one_slot.start(
        tmp_path,
        {"id": "good", "tool": tool, "args": args},
        {"id": "bad", "tool": tool, "args": args | {"fails": True}},
    )
    assert [item.reason for item in finish(run).attention] == ["raised KeyError: 'inside'"]
    assert run.result("good") == result


def test_once_awaits_what_a_lambda_gives_also_when_it_is_replayed(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "tool": "pay_by_lambda", "args": {"die": "after"}})
    assert (finish(run).state, outcomes(run, "a")) == ("succeeded", ["interrupted", "succeeded"])
    assert (run.result("a"), lines(tmp_path / "ledger")) == ({"paid": 5}, ["5"])
    assert run.task("a").attempts[0].code


def test_an_operator_gives_the_result_of_an_effect_or_of_a_task(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "key", "tool": "pay_by_lambda", "args": {"die": "inside"}},
        {"id": "whole", "run": "kill -9 $$", "effect": "external"},
    )
    assert finish(run).counts["uncertain"] == 2
    resolve = ["resolve", run.id, "key", "--key", "pay", "--result", '{"paid": 7}']
    assert "happened has a result" in fleet.cli(*resolve, "--absent", expect=2).stderr
    fleet.cli(*resolve, "--done")
    run.resolve("whole", done=True, result=9007199254740993)
    assert finish(run).state == "succeeded"
    assert (run.result("key"), run.result("whole")) == ({"paid": 7}, 9007199254740993)
    assert lines(tmp_path / "ledger") == ["5"]


def test_an_agent_can_await_once(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "x"})
    claim, paid = fleet.client().claim(run.claim("one")), []

    async def pay():
        paid.append(1)
        return len(paid)

    async def work():
        ways = [("function", pay), ("lambda", lambda: pay())] * 2
        return [await claim.once(key, effect) for key, effect in ways]

    assert (asyncio.run(work()), paid) == ([1, 2, 1, 2], [1, 1])


@pytest.mark.parametrize("has_loaded", [False, True])
def test_a_host_whose_start_was_interrupted_is_not_taken_for_the_next(tmp_path, has_loaded):
    def interrupt(*_):
        until(lambda: not has_loaded or runner.host.poll())
        raise Interrupted("its lease could not be renewed", charged=False)

    runner = Runner(GuardHandle(tmp_path), dict(os.environ), [TOOLS])
    call = Call("echo", {"value": 7}, "r", "t", 1, 1, "key", {}, "/", "/", {})
    watch = Watch(runner.guard.folder.log, None, lambda: None)
    protocol.write_deadline(runner.guard.lock, time.monotonic(), 3600)
    with closing(runner):
        with mock.patch.object(runner, "_hear", interrupt), pytest.raises(Interrupted):
            runner.tool(call, watch, print)
        with mock.patch.object(runner.guard, "stop", wraps=runner.guard.stop) as stop:
            assert runner.tool(call, watch, print).value == "7"
        stop.assert_called_once()


@pytest.mark.parametrize("hint", ["'Missing'", "list['Missing']"])
def test_a_tool_whose_signature_was_broken_does_not_start_and_the_others_do(tmp_path, hint):
    (source := tmp_path / "edited.py").write_text(
        "from agenttrace import tool\n"
        f"@tool\ndef broken(x: {hint} = 0): open('called', 'w')\n"
        "Number = int\n@tool\ndef rebind(): globals().pop('Number')\n"
        "@tool\ndef sound(x: 'Number' = 7): return x\n"
    )
    runner = Runner(GuardHandle(tmp_path), dict(os.environ), [str(source)])
    watch = Watch(runner.guard.folder.log, None, lambda: None)
    protocol.write_deadline(runner.guard.lock, time.monotonic(), 3600)
    with closing(runner):
        broken, _, sound = (
            runner.tool(
                Call(name, {}, "r", "t", 1, 1, "", {}, "/", str(tmp_path), {}), watch, print
            )
            for name in ("broken", "rebind", "sound")
        )
    assert (broken.failure.category, sound.value) == ("not_started", "7")
    assert "Missing" in broken.failure.message
    assert not (tmp_path / "called").exists()


def test_our_own_files_are_no_part_of_a_project_that_holds_them():
    files = [Path(version.rpartition(" ")[0]) for version in versions([TOOLS])]
    assert {file.name for file in files} == {"tools.py", "__init__.py"}
    assert {file.parent.name for file in files} == {"tests"}
