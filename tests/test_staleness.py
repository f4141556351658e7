"""What went stale is redone, and no more than that."""

import json
import random
import signal
import subprocess
from itertools import batched

import pytest

from agenttrace import Conflict, WaitTimeout
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.records import Marking
from agenttrace.graph.store.staleness.marking import TASKS_A_WRITE
from agenttrace.states import Role
from tests.cypher import directly
from tests.fleet import (
    LEDGER,
    PATIENCE_SECONDS,
    finish,
    kinds,
    lines,
    outcomes,
    states,
    until,
    wait_for_file,
)
from tests.store import Driver

CHECKED = 'echo "$AGENTTRACE_TASK" >> checked'


def step(name, command, inputs=(), needs=(), **more):
    script = f"{LEDGER}; {command} > {name}.out"
    task = {"id": name, "run": script, "inputs": inputs, "outputs": f"{name}.out", "needs": needs}
    return task | {"verify": CHECKED, **more}


def write(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)


def drain(folder, name="ledger"):
    """What has been noted since the last look."""
    noted = sorted(lines(folder / name))
    (folder / name).unlink(missing_ok=True)
    return noted


def succeed(fleet, folder, *tasks, **plan):
    run = fleet.start(folder, *tasks, **plan)
    assert finish(run).state == "succeeded"
    drain(folder), drain(folder, "checked")
    return run


def refresh(run):
    return run.refresh(timeout=PATIENCE_SECONDS)


@pytest.fixture
def diamond(fleet, tmp_path):
    write(tmp_path, t="top\n", l="left\n", r="right\n")
    return succeed(
        fleet,
        tmp_path,
        step("top", "head -1 t", "t"),
        step("left", "cat top.out l", "l", "top"),
        step("right", "cat top.out r", "r", "top"),
        step("bottom", "cat left.out right.out", needs=["left", "right"]),
    )


def test_one_changed_input_redoes_exactly_the_affected_tasks(fleet, tmp_path, diamond):
    seq = diamond.status().seq
    assert fleet.json("refresh", diamond.id)["stale"] == []
    write(tmp_path, l="LEFT\n")
    found = fleet.json("refresh", diamond.id, "--dry-run")
    assert (found["stale"], found["downstream"], found["seq"]) == (["left"], ["bottom"], seq)
    assert (
        "left is stale: its inputs differ: l was changed"
        in fleet.cli("refresh", diamond.id, "--dry-run").stdout
    )
    assert fleet.json("refresh", diamond.id)["state"] == "succeeded"
    assert drain(tmp_path) == drain(tmp_path, "checked") == ["bottom", "left"]
    assert lines(tmp_path / "bottom.out") == ["top", "LEFT", "top", "right"]
    assert [task.id for task in diamond.tasks(at=seq + 2) if task.stale] == ["left", "bottom"]
    assert not any(task.stale for task in diamond.tasks())
    assert diamond.artifact("left", "left.out", attempt=1) == b"top\nleft\n", "old evidence stays"
    [redo] = [d for d in diamond.why("bottom").decisions if d.kind == "redo"]
    assert redo.reason == "its prerequisite left has other outputs"
    assert f"{diamond.id}/left@" in " ".join(node.id for node in redo.evidence)


def test_the_same_bytes_stop_the_redoing_but_not_the_checking(tmp_path, diamond):
    write(tmp_path, t="top\nunread\n")
    assert refresh(diamond).state == "succeeded"
    assert drain(tmp_path) == ["top"]
    assert drain(tmp_path, "checked") == ["bottom", "left", "right", "top"]
    assert refresh(diamond).stale == []


def test_a_lost_or_edited_output_is_made_again(tmp_path, diamond):
    (tmp_path / "left.out").unlink()
    write(tmp_path, **{"right.out": "forged"})
    assert refresh(diamond).stale == ["left", "right"]
    assert drain(tmp_path) == ["left", "right"]


def test_invalidating_starts_a_generation_with_a_new_key_and_no_checkpoint(fleet, tmp_path):
    script = (
        'echo "$AGENTTRACE_IDEMPOTENCY_KEY $(cat "$AGENTTRACE_CHECKPOINT" 2>/dev/null)" >> seen; '
        'echo 1 > "$AGENTTRACE_CHECKPOINT"'
    )
    run = succeed(
        fleet,
        tmp_path,
        {"id": "a", "run": script},
        {"id": "b", "run": f'{LEDGER}; echo 7 > "$AGENTTRACE_RESULT"', "needs": "a"},
        {"id": "c", "run": LEDGER, "needs": "b"},
    )
    fleet.cli("invalidate", run.id, "a", "--reason", "the data was wrong")
    assert finish(run).state == "succeeded"
    assert drain(tmp_path) == ["b"], "a has nothing to compare, and b gave the same result"
    first, second = map(str.split, lines(tmp_path / "seen"))
    assert len(first) == len(second) == 1
    assert first != second
    assert "the data was wrong" in run.why("a").decisions[1].reason


def test_an_external_effect_is_held_and_an_approval_is_asked_again(fleet, tmp_path):
    write(tmp_path, x="1")
    run = fleet.start(
        tmp_path,
        step("build", "cat x", "x"),
        {"id": "publish", "run": LEDGER, "needs": "build", "effect": "external"},
        {"id": "review", "run": LEDGER, "needs": "build", "approval": True},
    )
    finish(run), run.approve("review"), finish(run), drain(tmp_path)
    write(tmp_path, x="2")
    status = fleet.json("refresh", run.id, expect=3)
    assert states(run) == {"build": "verified", "publish": "held", "review": "held"}
    assert run.task("publish").stale
    assert "approval to repeat" in status["attention"][0]["reason"]
    write(tmp_path, x="3")
    assert refresh(run).state == "blocked"
    assert drain(tmp_path) == ["build", "build"]
    run.approve("publish"), run.approve("review")
    assert finish(run).state == "succeeded"
    assert drain(tmp_path) == ["publish", "review"]


def test_a_time_that_runs_out_checks_again_and_executes_only_if_it_must(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {
            "id": "alive",
            "run": f"{LEDGER}; touch up",
            "verify": f"{CHECKED}; test -e up",
            "fresh_for": 1,
        },
        {"id": "unchecked", "run": "echo >> fetched", "fresh_for": 1},
    )
    until(lambda: len(lines(tmp_path / "checked")) >= 3 and len(lines(tmp_path / "fetched")) >= 2)
    assert lines(tmp_path / "ledger") == ["alive"]
    (tmp_path / "up").unlink()
    until(lambda: len(lines(tmp_path / "ledger")) == 2)
    run.cancel()
    finish(run)
    stored = directly(fleet.store.memory("default").graph)
    timers = f"MATCH (:Run {{id: '{run.id}'}})-[:HAS_TASK]->(t) WHERE t.expires > 0 RETURN t.id"
    until(lambda: run.cancel() and not stored.query(timers).result_set)


def test_a_file_that_a_descendant_declares_and_rewrites_is_not_stale(fleet, tmp_path):
    write(tmp_path, code="a\n")
    formatter = {"id": "format", "run": f"{LEDGER}; echo tidy >> code", "outputs": "code"}
    run = succeed(fleet, tmp_path, step("lint", "cat code", "code"), formatter | {"needs": "lint"})
    assert refresh(run).stale == []
    write(tmp_path, code="b\n")
    assert refresh(run).state == "succeeded"
    assert drain(tmp_path) == ["format", "lint"]
    assert refresh(run).stale == []


def test_a_task_that_secretly_rewrites_an_earlier_input_ends_as_unstable(fleet, tmp_path):
    write(tmp_path, code="a\n")
    meddler = {"id": "meddle", "run": "echo more >> code", "needs": "lint"}
    run = succeed(fleet, tmp_path, step("lint", "cat code", "code"), meddler)
    status = refresh(run)
    assert status.state == "failed"
    assert "unstable" in status.attention[0].reason
    assert drain(tmp_path) == ["lint"] * 3
    assert refresh(run).stale == []


@pytest.mark.parametrize("phase", ["run", "verify"])
def test_a_task_in_flight_cannot_end_verified_on_stale_evidence(fleet, tmp_path, phase):
    write(tmp_path, x="old")
    slow = step("slow", "cat first.out", needs="first", uses="lock")
    slow[phase] += f"; touch inside; {wait_for_file('go')}"
    run = fleet.start(tmp_path, step("first", "cat x", "x"), slow, resources={"lock": 1})
    until((tmp_path / "inside").exists)
    write(tmp_path, x="new")
    with pytest.raises(WaitTimeout):
        run.refresh(timeout=0)
    until(lambda: kinds(run, "first").count("verified") == 2)
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "slow.out") == ["new"]
    assert kinds(run, "slow").count("verified") == 1


def test_a_failed_task_runs_again_only_if_what_it_stood_on_has_changed(fleet, tmp_path):
    write(tmp_path, x="a\n", y="bad")
    run = fleet.start(
        tmp_path, step("first", "head -1 x", "x"), step("test", "grep good y", "y", "first")
    )
    assert finish(run).state == "failed"
    write(tmp_path, x="a\nb\n")
    assert refresh(run).attention[0].reason == "exited with status 1"
    assert drain(tmp_path) == ["first", "first", "test"]
    write(tmp_path, y="good")
    assert refresh(run).state == "succeeded"


def test_watch_redoes_each_edit_until_it_is_interrupted(fleet, tmp_path, diamond):
    watcher = fleet.spawn("refresh", diamond.id, "--watch", "--json", stdout=subprocess.PIPE)
    for text in ("one", "two"):
        write(tmp_path, r=text)
        until(lambda: text in lines(tmp_path / "bottom.out"))  # noqa: B023
    finish(diamond)
    watcher.send_signal(signal.SIGINT)
    assert json.loads(watcher.communicate()[0])["state"] == "succeeded"
    assert watcher.returncode == 0


@pytest.mark.parametrize("seed", range(6))
def test_a_refresh_gives_what_a_run_from_scratch_gives(fleet, tmp_path, seed):
    chance = random.Random(seed)
    live, scratch = tmp_path / "live", tmp_path / "scratch"
    sources = [f"s{n}" for n in range(4)]
    tasks = []
    for n in range(9):
        needs = [task["id"] for task in chance.sample(tasks, min(n, chance.randint(0, 2)))]
        inputs = chance.sample(sources, chance.randint(0 if needs else 1, 2))
        files = " ".join([*inputs, *(f"{need}.out" for need in needs)])
        # Some keep little of what they read, so that a change can end with them.
        command = f"(cat {files}; sleep 0.0{chance.randint(0, 9)}) | " + chance.choice(
            ["cksum", "wc -c"]
        )
        tasks.append(step(f"t{n}", command, inputs, needs))

    def edit():
        (live / "new").write_text("x" * chance.randint(1, 2) + chance.choice("ab"))
        (live / "new").replace(live / chance.choice(sources))

    live.mkdir()
    write(live, **dict.fromkeys(sources, "x"))
    run = fleet.start(live, *tasks)
    for _ in range(3):
        # Two edits at most land on any task in flight, since a third would make it unstable.
        for _ in range(2):
            goal = run.status().seq + chance.randint(0, 15)
            until(lambda: (now := run.status()).seq >= goal or now.state != "running")  # noqa: B023
            edit()
            if chance.random() < 0.7:
                try:
                    run.refresh(timeout=0)
                except WaitTimeout:
                    continue
        assert refresh(run).state == "succeeded"
        if chance.random() < 0.5:
            (live / f"{chance.choice(tasks)['id']}.out").unlink()
        edit()
        assert refresh(run).state == "succeeded"
        run.invalidate(chance.choice(tasks)["id"])
    assert refresh(run).state == "succeeded"

    scratch.mkdir()
    write(scratch, **{name: (live / name).read_text() for name in sources})
    succeed(fleet, scratch, *tasks)
    for task in tasks:
        assert lines(live / task["outputs"]) == lines(scratch / task["outputs"])


def test_a_large_marking_that_breaks_off_blocks_the_run_until_it_is_finished(memory, monkeypatch):
    wide = [{"id": f"t{n}", "needs": "root"} for n in range(700)]
    run = Driver(memory, {"id": "root"}, *wide, {"id": "other"}, {"id": "late", "needs": "t699"})
    run.execute("root")
    run.execute(*(task["id"] for task in wide))
    late, claims = run.claim("late")
    commit = memory.graph.commit

    def once(*arguments, **options):
        monkeypatch.setattr(memory.graph, "commit", lambda *_, **__: 1 / 0)
        return commit(*arguments, **options)

    monkeypatch.setattr(memory.graph, "commit", once)
    marking = Marking(id="m", run=run.id, roots={"root": "it changed"}, actor="test")
    with pytest.raises(ZeroDivisionError):
        memory.staleness.mark(marking)
    monkeypatch.undo()
    assert run.status().counts["verified"] == 701 - TASKS_A_WRITE
    assert run.claim("other")[1] == run.claim("root", role=Role.VERIFIER)[1] == []
    run.finish(late, claims)
    assert run.task("late").state == "verifying"

    until(lambda: memory.staleness.finish_open() or not memory.graph.run(run.id).marking)
    assert {k: n for k, n in run.status().counts.items() if n} == {
        "waiting": 701,
        "verifying": 1,
        "ready": 1,
    }
    run.verify("root")
    memory.staleness.mark(marking)
    assert run.task("root").state == "verified", "a marking that is sent twice counts once"


def test_only_a_task_with_evidence_can_be_invalidated(memory):
    run = Driver(memory, {"id": "a"})
    with pytest.raises(Conflict, match="has not started"):
        run.order("a", commands.invalidate, request="request")


def test_an_input_that_is_edited_during_the_checks_is_noticed(fleet, tmp_path):
    write(tmp_path, x="old")
    run = fleet.start(
        tmp_path, step("a", "cat x", "x", verify=f"touch inside; {wait_for_file('go')}")
    )
    until((tmp_path / "inside").exists)
    write(tmp_path, x="new", go="")
    assert finish(run).state == "succeeded"
    assert lines(tmp_path / "a.out") == ["new"]


def test_an_unstable_task_is_redone_once_its_inputs_change_again(fleet, tmp_path):
    write(tmp_path, x="restless")
    run = fleet.start(tmp_path, step("a", "{ grep calm x || echo >> x; }", "x"))
    assert "unstable" in finish(run).attention[0].reason
    assert refresh(run).stale == []
    write(tmp_path, x="calm")
    assert refresh(run).state == "succeeded"


@pytest.mark.parametrize(("meddling", "state"), [(":", "succeeded"), ("echo >> rules", "failed")])
def test_a_failed_task_gets_a_new_baseline_unless_it_meddled(fleet, tmp_path, meddling, state):
    write(tmp_path, x="bad", rules="")
    task = step("a", f"{{ grep good x || {{ {meddling}; false; }}; }}", "x", protect=["x", "rules"])
    run = fleet.start(tmp_path, task)
    assert finish(run).state == "failed"
    write(tmp_path, x="good")
    assert refresh(run).state == state


def test_an_unused_approval_does_not_cover_what_changed_since(fleet, tmp_path):
    write(tmp_path, x="1")
    deploy = {"id": "deploy", "run": "true", "needs": "build", "approval": True}
    run = fleet.start(tmp_path, step("build", "cat x", "x"), deploy)
    finish(run), run.pause(), run.approve("deploy")
    write(tmp_path, x="2")
    refresh(run), run.resume()
    assert finish(run).state == "blocked"
    assert states(run) == {"build": "verified", "deploy": "held"}


def test_a_held_effect_stands_again_when_the_edit_is_undone(fleet, tmp_path):
    write(tmp_path, x="1")
    publish = {"id": "publish", "run": "echo $AGENTTRACE_IDEMPOTENCY_KEY >> keys", "needs": "build"}
    run = succeed(fleet, tmp_path, step("build", "cat x", "x"), publish | {"effect": "external"})
    for text, state in (("2", "blocked"), ("1", "succeeded"), ("3", "blocked")):
        write(tmp_path, x=text)
        assert refresh(run).state == state
    assert len(lines(tmp_path / "keys")) == 1
    run.approve("publish")
    assert finish(run).state == "succeeded"
    assert len(set(lines(tmp_path / "keys"))) == 2


@pytest.mark.timeout(600)
def test_a_wide_join_is_reviewed_after_one_of_its_prerequisites_was_invalidated(new_fleet):
    """So wide that a query whose time grows with the square of that runs into the limit."""
    fleet = new_fleet().up(executors=0)
    memory, names = fleet.store.memory("default"), [f"t{n}" for n in range(40_000)]
    run = Driver(memory, *({"id": name} for name in names), {"id": "join", "needs": names})
    for some in (*batched(names, 500), ["join"]):
        run.execute(*some)
    fleet.up(executors=1)
    (handle := fleet.client().run(run.id)).invalidate("t7")
    assert (finish(handle).state, outcomes(handle, "join")) == ("succeeded", ["succeeded"] * 2)
    assert "timed out" not in fleet.log("verifier")
