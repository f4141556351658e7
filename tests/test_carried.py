"""Runs with `files: carried`, on a real fleet."""

import json
import os
import shutil
import tarfile
import tempfile
from contextlib import chdir

import pytest

from agenttrace import PlanError, Refused
from agenttrace.errors import Conflict, Forbidden, TooLarge
from agenttrace.text.keys import new_id
from agenttrace.views.files import MAX_BYTES
from agenttrace.workers.verifier.artifacts import MAX_COPIED_BYTES
from tests.carrying import (
    TOOLS,
    carried,
    program_without_tools,
    succeeded,
    task_folders,
    with_tools,
    write,
)
from tests.fleet import (
    SECRET,
    assume_quick,
    finish,
    is_running,
    lines,
    outcomes,
    states,
    until,
)
from tests.modes import bound_by_modes
from tests.programs import program
from tests.test_tenants import holder

pytestmark = pytest.mark.usefixtures(program_without_tools.__name__)
ANY_TASK = {"id": "a", "run": "true"}


def test_a_task_gets_the_inputs_and_all_earlier_outputs_and_nothing_else(fleet, tmp_path):
    project = write(tmp_path / "p", src__a="a", src__old="o", run="cat src/a", undeclared="u")
    (project / "run").chmod(0o755)
    (project / "src/empty").mkdir()
    make = "mkdir -p out/empty; ./run > out/a; chmod 750 out/a; ln -s $PWD/out/a out/l"
    plan = carried(
        {
            "id": "make",
            "run": f"{make}; rm src/old; touch scratch",
            "inputs": "run",
            "outputs": ["out", "src"],
            "verify": "test -e scratch && touch out/by-check by-check",
        },
        {"id": "pause", "needs": "make", "wait": "1ms"},
        {"id": "no", "needs": "make", "if": {"file": "scratch"}, "run": "false", "inputs": "src"},
        {"id": "yes", "needs": "pause", "if": "test -x out/l", "run": "find . | sort"},
        *({"id": f"t{n}", "needs": "make", "tool": "echo", "verify": "./run"} for n in range(4)),
    )
    run = succeeded(fleet.client().start(plan, workspace=project))
    seen = b"".join(run.logs("yes")).decode().replace("./", "").split()
    assert " ".join(seen) == ". out out/a out/by-check out/empty out/l run src src/a src/empty"
    assert states(run)["no"] == "skipped"
    assert sorted(os.listdir(project)) == ["run", "src", "undeclared"]
    assert run.why("yes").folder.given_by == ["make"]
    assert "It changed: out, out/a" in fleet.cli("why", run.id, "make").stdout

    assert run.artifact("make", "out/a") == b"a"
    fleet.cli("artifacts", run.id, "make", "--to", back := tmp_path / "back")
    assert (os.readlink(back / "out/l"), (back / "out/a").stat().st_mode & 0o777) == ("a", 0o750)
    assert (back / "out/empty").is_dir()
    shutil.rmtree(back / "out")
    (back / "out").symlink_to(project)
    with pytest.raises(Refused, match="in the way"):
        run.download("make", back)
    until(lambda: not task_folders(fleet))


def test_tasks_of_a_batch_or_with_an_async_tool_still_get_a_folder_each(fleet, tmp_path):
    alone = 'test "$(ls)" = go && touch "$AGENTTRACE_TASK"'
    tasks = [{"id": f"t{n}", "run": alone, "outputs": "t*"} for n in range(24)]
    gate = {"id": "gate", "wait": {"signal": "go"}, "inputs": "go"}
    join = {"id": "join", "needs": [task["id"] for task in tasks], "run": "ls t* | wc -l"}
    looping = {"id": "loop", "tool": "neighbour", "outputs": "go"}
    plan = carried(gate, *(task | {"needs": "gate"} for task in tasks), join, looping)
    run = fleet.client().start(plan, workspace=write(tmp_path, go="x"))
    assume_quick(fleet, run)
    run.signal("go")
    assert b"".join(succeeded(run).logs("join")).strip() == b"24"
    assert run.artifact("loop", "go") == b"x"


def test_what_cannot_be_carried_fails_a_task_only_if_it_is_an_output(fleet, tmp_path):
    leave = 'ln -s /etc out; echo "$STEP_SECRET" > key'
    plan = carried(
        {"id": "x", "run": "echo x > f", "outputs": "f"},
        {"id": "y", "run": "echo y > f", "outputs": "f"},
        {"id": "join", "needs": ["x", "y"], "run": "true"},
        {"id": "link", "run": leave, "outputs": "out"},
        {"id": "key", "run": leave, "outputs": "key", "secrets": list(SECRET)},
        {"id": "scratch", "run": leave, "verify": "test ! -e out -a ! -e key"},
    )
    status = finish(run := fleet.client().start(plan, workspace=tmp_path))
    said = {item.task: item.reason for item in status.attention}
    assert said.keys() == {"join", "link", "key"}
    assert "x and y both change f" in said["join"]
    assert "out is a link that leads out" in said["link"]
    assert "key holds the value of a secret" in said["key"]
    assert "stored without some files" in status.warnings[0]
    with pytest.raises(PlanError, match="files: shared"):
        run.extend([{"id": "a", "agent": "Do it"}])
    (tmp_path / "data").symlink_to(tmp_path.parent)
    with pytest.raises(Refused, match="data is a link that leads out"):
        fleet.client().start(carried({"id": "a", "run": "x", "inputs": "data"}), workspace=tmp_path)


def test_read_only_outputs_can_be_fetched_over_an_earlier_copy(fleet, tmp_path):
    task = {"id": "a", "run": "mkdir -p out/in; echo new > out/in/a; chmod -R a-w out"}
    run = succeeded(fleet.client().start(carried(task | {"outputs": "out"}), workspace=tmp_path))
    with bound_by_modes():
        assert run.download("a", tmp_path) == run.download("a", tmp_path) == ["out/in/a"]
    assert [p for p in tmp_path.rglob("*") if p.stat().st_mode & 0o222] == []


def test_an_output_beyond_the_size_of_artifacts_can_be_read_by_its_name(fleet, tmp_path):
    script = f"head -c {MAX_COPIED_BYTES} /dev/zero > large; echo last > small"
    plan = carried({"id": "a", "run": script, "outputs": ["large", "small"]})
    run = succeeded(fleet.client().start(plan, workspace=tmp_path))
    keeping = succeeded(fleet.client().start(plan, from_run=run.id))
    assert run.artifact("a", "small") == keeping.artifact("a", "small") == b"last\n"


def test_inputs_over_a_limit_are_refused_with_their_folder_and_a_way_out(fleet, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(TooLarge, match=f"{tmp_path}.*4 GB.*`!NAME`"):
        fleet.client().start(carried(ANY_TASK | {"inputs": "."}), workspace=tmp_path)


def test_a_checkout_is_carried_with_its_history_if_a_pattern_names_that(fleet, tmp_path):
    plan = carried(
        {"id": "a", "run": "mkdir -p r/.git; touch r/f r/.git/HEAD", "outputs": ["r", "r/.git"]},
        {"id": "b", "needs": "a", "run": "test -e r/.git/HEAD"},
    )
    succeeded(fleet.client().start(plan, workspace=tmp_path))


def test_checks_judge_protected_files_and_test_reports_in_what_was_left(fleet, tmp_path):
    report = "<testsuite><testcase name='one'/></testsuite>"
    check = {"run": "cp tests/report r.xml", "junit": "r.xml", "keep_tests": True}
    plan = carried(
        {"id": "good", "run": "true", "protect": "tests", "verify": check},
        {"id": "bad", "run": "echo >> tests/report", "protect": "tests"},
        {"id": "again", "run": "test ! -e tried && touch tried && false", "retries": 1},
    )
    run = fleet.client().start(plan, workspace=write(tmp_path, tests__report=report))
    said = {item.task: item.reason for item in finish(run).attention}
    assert (states(run)["good"], said.keys()) == ("verified", {"bad", "again"})
    assert "tests/report was changed" in said["bad"]
    assert run.why("again").folder.changed == ["tried"], "its retry had started afresh"


def test_only_new_contents_are_sent_and_an_id_attaches_only_with_the_same_files(fleet, tmp_path):
    client, sent = holder(fleet, "operator", new_id())[0], []
    request = client._transport.request

    def noting(*given, archive=None, **more):
        if archive:
            archive.seek(0)
            with tarfile.open(fileobj=archive) as members:
                sent.append(sorted(member.size for member in members))
        return request(*given, archive=archive, **more)

    client._transport.request = noting
    plan = carried({"id": "a", "run": "true", "inputs": "*"})
    succeeded(client.start(plan, id="r", workspace=write(tmp_path / "1", a="1", b="22", c="22")))
    client.start(plan, id="r", workspace=write(tmp_path / "2", a="1", b="22", c="22"))
    with pytest.raises(Conflict, match="exists with other files: b"):
        client.start(plan, id="r", workspace=write(tmp_path / "2", b="333"))
    assert sent == [[1, 2], [3]]
    assert client.audit().violations == []


def test_an_archive_is_taken_over_http_and_serves_only_its_tenant(fleet, tmp_path):
    def upload(client, folder):
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(folder, ".")
            return json.loads(client._transport.request("POST", "/files", archive=file).content)

    ours, theirs = (holder(fleet, "operator", new_id())[0] for _ in range(2))
    os.link(write(tmp_path, d__a=new_id()) / "d/a", tmp_path / "b")
    body = {"id": "r", "plan": carried({"id": "a", "run": "cmp b d/a"})} | upload(ours, tmp_path)
    ours._transport.request("POST", "/runs", body=body)
    succeeded(ours.run("r"))
    with pytest.raises(Conflict, match="lacks the content of b, d/a"):
        theirs._transport.request("POST", "/runs", body=body)
    with pytest.raises(Refused, match="Only a plan with `files: carried`"):
        ours._transport.request("POST", "/runs", body=body | {"plan": {"tasks": [ANY_TASK]}})
    (tmp_path / "up").symlink_to("..")
    with pytest.raises(Refused, match="'up' cannot be carried"):
        upload(ours, tmp_path)


def test_tool_files_travel_and_a_tool_keeps_its_files_through_waits_and_children(fleet, tmp_path):
    client = with_tools(fleet, tmp_path)
    check = {"tool": "echo"}  # one of the workers' own
    task = {"id": "a", "tool": "write", "outputs": "all", "verify": [check, {"tool": "word"}]}
    run = client.start(carried(task, {"id": "w", "tool": "word"}), workspace=tmp_path)
    until(lambda: states(run)["a"] == "suspended")
    run.signal("go")
    assert succeeded(run).artifact("a", "all") == b"ab abab ababab"
    assert not is_running(run.result("a")), "its process serves no other run"
    with pytest.raises(PlanError, match="unknown tool 'word'"):
        fleet.client().start(carried({"id": "w", "tool": "word"}), workspace=tmp_path)

    write(tmp_path, **{"kit.py": TOOLS.replace("return WORD", "return WORD * 2")})
    found = fleet.client().run(run.id).refresh(workspace=tmp_path)
    assert (found.state, found.reasons["w"]) == ("succeeded", "its tool word has changed")
    assert (run.result("w"), outcomes(run, "a").count("succeeded")) == ("abab", 1)


def test_a_token_without_a_shell_sends_files_but_no_code(fleet, tmp_path):
    agent, token = holder(fleet, "agent")
    with pytest.raises(Forbidden, match="Tool files are code"):
        with_tools(fleet, tmp_path, token).start(carried({"id": "w", "tool": "word"}))
    task = {"id": "a", "tool": "echo", "inputs": "kit.py", "outputs": "kit.py"}
    run = succeeded(agent.start(carried(task), workspace=tmp_path))
    with pytest.raises(Forbidden, match="may not run commands"):
        run.download("a", tmp_path / "back")
    with chdir(tmp_path), pytest.raises(Refused, match="Say which folder"):
        fleet.client().run(run.id).refresh()


def test_a_tenant_that_must_use_the_sandbox_carries_files_and_no_tools(fleet, tmp_path):
    program("bwrap")
    client, token = holder(fleet, "operator", tenant := new_id())
    fleet.client().tenant(tenant, sandbox="required")
    script = f"cp in out && test ! -e {tmp_path}/in && test ! -e ../../../cache"
    task = {"id": "a", "run": script, "inputs": "in", "outputs": "out", "verify": "cmp in out"}
    succeeded(client.start(carried(task), workspace=write(tmp_path, **{"in": "x"})))
    with pytest.raises(Forbidden, match="does not cover Python tools"):
        with_tools(fleet, tmp_path, token).start(carried({"id": "w", "tool": "word"}))


def test_a_repair_reaches_its_task_and_those_after_it_and_an_undo_sees_what_was_left(
    fleet, tmp_path
):
    fix = [{"id": "one", "run": "mv wanted found"}, {"id": "two", "run": "cat found >> made"}]
    procedure = {"id": new_id(), "when": {"exit_code": 7}, "if": {"file": "wanted"}, "repair": fix}
    plan = carried(
        {"id": "make", "run": "echo made > made", "outputs": "made"},
        {
            "id": "use",
            "needs": "make",
            "run": "grep fixed made || { echo fixed > wanted; exit 7; }; echo 42 > ticket",
            "undo": f"cp ticket {tmp_path}",
        },
        {"id": "after", "needs": "use", "run": "grep fixed made && test -e by-hand"},
        procedures=[procedure],
    )
    run = fleet.client().start(plan, workspace=tmp_path)
    assert [item.task for item in finish(run).attention] == ["after"]
    run.repair("after", {"tasks": [{"id": "hand", "run": "touch by-hand"}]})
    assert outcomes(succeeded(run), "make") == ["succeeded"]
    run.undo()
    assert finish(run).undone
    assert lines(tmp_path / "ticket") == ["42"]


def test_refresh_and_taking_over_send_what_changed_and_redo_only_that(fleet, tmp_path):
    tasks = [
        {"id": "a", "run": "cp a.in a.out", "inputs": "a.in", "outputs": "a.out"},
        {"id": "b", "run": "cp b.in b.out", "inputs": "b.in", "outputs": "b.out"},
        {"id": "c", "needs": ["a", "b"], "run": "cat a.out b.out > c", "outputs": "c"},
    ]
    write(project := tmp_path / "p", **{"a.in": "a", "b.in": "b"})
    run = succeeded(fleet.client().start(carried(*tasks), workspace=project))
    assert run.refresh().stale == []
    write(project, **{"a.in": "A"})
    assert run.refresh(dry_run=True).reasons == {"a": "its inputs differ: a.in was changed"}
    assert "--workspace DIR" in fleet.cli("refresh", run.id, expect=2).stderr
    fleet.cli("refresh", run.id, "--workspace", project)
    assert run.artifact("c", "c") == b"Ab"
    assert [len(outcomes(run, task)) for task in "abc"] == [2, 1, 2]

    elsewhere = write(tmp_path / "q", **{"a.in": "A", "b.in": "B", "check": "grep A a.out"})
    tasks[0]["verify"], tasks[1]["protect"] = "sh check", "check"
    tasks.append({"id": "kept", "run": "touch k", "outputs": "k"})
    terms = {"from_run": run.id, "workspace": elsewhere}
    found = fleet.client().preview(carried(*tasks), **terms)
    assert (found.checked, found.executed) == (["a"], ["b", "c", "kept"])
    second = succeeded(fleet.client().start(carried(*tasks), **terms))
    assert second.artifact("c", "c") == b"AB"
    assert second.task("a").attempts[0].kept_from
    tasks.append({"id": "d", "needs": ["c", "kept"], "run": "cat a.out c k > d", "outputs": "d"})
    terms["from_run"] = second.id
    assert fleet.client().preview(carried(*tasks), **terms).executed == ["d"]
    third = succeeded(fleet.client().start(carried(*tasks), **terms))
    assert [task.id for task in third.tasks() if not task.attempts[0].kept_from] == ["d"]
    assert (third.artifact("d", "d"), third.artifact("c", "c")) == (b"AAB", b"AB")
