"""Archived runs, as their users meet them."""

import io
import json
import re
from urllib.parse import urlsplit

import pytest

from agenttrace import Conflict, Refused
from agenttrace.text.keys import new_id
from tests.cypher import directly
from tests.fleet import LEDGER, STEP_TOOLS, TOOLS, finish, lines, states, until
from tests.test_tenants import call, holder

EFFECT = {"effect": "external", "run": LEDGER, "verify": "true"}
BROKEN = "test -e fixed || { seq 600; echo 'error: no widget 小部件'; exit 1; }"
RICH = [
    {"id": "mended", "run": BROKEN, "verify": "seq 500", "uses": "desk"},
    {
        "id": "built",
        "run": 'seq 700 | tee out; echo 1 > "$AGENTTRACE_CHECKPOINT"',
        "outputs": "out",
    },
    {"id": "choice", "needs": "built", "tool": "give", "args": {"value": 'a\\"\n\t'}},
    {"id": "skipped", "needs": "choice", "if": {"result": {"const": "b"}}, "run": "true"},
    {"id": "memo", "tool": "remember", "args": {"fact": "widgets are blue", "note": "a note"}},
    {"id": "once", "tool": "pay_once", "args": {"key": "k"}},
    {"id": "trip", "tool": "travel_by_child"},
    {"id": "spender", "tool": "travel", "args": {"bookings": [["bus"]], "end": "spend"}},
    {"id": "listener", "tool": "listen"},
    {"id": "extra", "run": BROKEN.replace("fixed", "never"), "optional": True, "needs": "mended"},
    {"id": "agent", "agent": "Find a widget", "retries": 1},
]
DEFAULTS = {"effect": "idempotent", "backoff": "50ms"}


@pytest.fixture
def tenant(fleet):
    client, token = holder(fleet, "operator", new_id(), shell=True)
    yield client, token
    for run in client.runs():
        assert client.audit(run.id).violations == []


def all_answers(fleet, token, client):
    """Of every route that reads a run, and of those that search the memory."""
    document = json.loads(call(fleet, "GET", "/openapi.json", None)[1])
    routes = [p for p, item in document["paths"].items() if "get" in item and "/runs/{run}" in p]
    assert len(routes) >= 18
    paths = [f"/api/v1/{path}" for path in ("runs", "facts", "failures", "procedures", "audit")]
    paths += ["/api/v1/recall?text=error:+no+widget"]
    for run in client.runs():
        paths += [f"/api/v1/audit?run={run.id}"]
        paths += [f"/api/v1/runs/{run.id}{part}?at={run.seq // 2}" for part in ("", "/tasks")]
        for route in routes:
            for task in states(client.run(run.id)) if "{task}" in route else [None]:
                paths.append(route.format(run=run.id, task=task) + "?path=out")
    answers = {path: call(fleet, "GET", path, token) for path in paths}
    for route in routes:
        pattern = re.sub("{.*?}", "[^/]+", route) + r"\?.*"
        assert any(re.fullmatch(pattern, path) and answers[path][0] == 200 for path in paths), route
    return {
        path: (status, text.replace('"archived":true', '"archived":false'))
        for path, (status, text) in answers.items()
    }


def test_every_route_answers_as_before_once_a_run_is_archived_and_once_it_is_back(
    new_fleet, tmp_path
):
    fleet = new_fleet(AGENTTRACE_TOOLS=f"{TOOLS},{STEP_TOOLS}", AGENTTRACE_RATE_LIMIT="99999").up()
    client, token = fleet.client(), fleet.home.token.read_text()
    rich = fleet.start(tmp_path, *RICH, resources={"desk": 1})
    rich.signal("news", "heard")
    client.claim(rich.claim("first").claim).fail("error: no widget 小部件")
    claim = client.claim(until(lambda: rich.claim("second").claim))
    claim.note("The widget was under the desk")
    claim.submit()
    assert finish(rich).state == "failed"
    rich.repair("mended", {"tasks": [{"id": "fix", "run": "touch fixed", "effect": "idempotent"}]})
    assert finish(rich).state == "succeeded"
    rich.invalidate("built")
    assert finish(rich).state == "succeeded"
    rich.undo()
    assert finish(rich).undone
    failed = fleet.start(
        tmp_path,
        {"id": "a", "run": "echo error: no widget 小部件; exit 1"},
        {"id": "b", "needs": "a", **EFFECT},
    )
    assert finish(failed).state == "failed"
    assert any("under the desk" in str(like.fix) for like in failed.why("a").similar)
    many = "seq 9000 > out; for n in $(seq 40); do seq $n 2000 > part$n; done"
    carried = fleet.start(tmp_path, {"id": "a", "run": many, "outputs": "out"}, files="carried")
    assert finish(carried).state == "succeeded"

    before = all_answers(fleet, token, client)
    assert fleet.json("archive", "--dry-run")["runs"] == 3
    assert "Archived runs: 3." in fleet.cli("archive").stdout
    client.prune(older_than="1h")  # which must spare what only an archive names
    assert all_answers(fleet, token, client) == before
    memory = fleet.store.memory("default")
    assert directly(memory.graph).query("MATCH (t:Task) RETURN count(t)").result_set == [[0]]
    assert "failed, archived" in fleet.cli("runs").stdout
    for run in (rich, failed, carried):
        memory.archive.bring_back(run.id)
    assert not any(run.archived for run in client.runs())
    assert all_answers(fleet, token, client) == before


def test_an_archived_run_keeps_its_id_and_comes_back_for_an_order(fleet, tenant, tmp_path):
    client, _ = tenant
    (tmp_path / "input").write_text("one")
    tasks = [
        {"id": "pay", **EFFECT, "undo": "echo refund >> ledger"},
        {"id": "copy", "run": "cp input output", "inputs": "input", "outputs": "output"},
        {"id": "last", "needs": ["pay", "copy"], "run": "test -e fixed"},
    ]
    plan = {"defaults": DEFAULTS, "tasks": tasks}
    run = client.start(plan, id="r", workspace=tmp_path)

    def archive(state, run=run):
        assert finish(run).state == state
        assert client.archive(run.id).runs == 1

    archive("failed")
    assert client.start(plan, id="r", workspace=tmp_path).status().archived
    with pytest.raises(Conflict, match=r"exists with another plan.*last"):
        client.start(plan | {"tasks": tasks[:2]}, id="r", workspace=tmp_path)
    address = urlsplit(run.signal_url("news")).path
    archive("failed")
    assert call(fleet, "POST", address, None, "kept for later")[0] == 204
    archive("failed")
    assert list(run.history())[-1].kind == "signal"
    (tmp_path / "fixed").touch()
    assert list(run.retry().tasks) == ["last"]
    archive("succeeded")
    (tmp_path / "input").write_text("two")
    assert run.refresh().stale == ["copy"]
    archive("succeeded")
    assert (tmp_path / "output").read_text() == "two"
    run.extend([{"id": "more", "needs": "pay", **EFFECT}])
    archive("succeeded")

    second = client.start(plan, id="second", from_run="r")
    archive("succeeded", second)
    archive("succeeded")
    # `more` is only in the first run, which is read where it is.
    longer = plan | {"tasks": [*tasks, {"id": "more", "needs": "pay", **EFFECT}]}
    assert "more" in client.preview(longer, from_run="second").kept
    archive("succeeded", second)
    third = client.start(longer, id="third", from_run="second")
    archive("succeeded", third)
    assert run.status().archived
    third.undo()
    assert finish(third).undone
    assert lines(tmp_path / "ledger") == ["pay", "more", "refund"]


def test_what_cannot_be_meant_is_refused(fleet, tenant):
    client, _ = tenant
    assert "needs a unit" in fleet.cli("archive", "--older-than", "30", expect=2).stderr
    with pytest.raises(Refused, match="Not both"):
        client.archive("r", older_than="1d")
    with pytest.raises(Refused, match="Only the fleet's own token"):
        client.archive(all_tenants=True)


def test_the_setting_survives_a_kill_and_a_restore_repeats_no_effect(new_fleet, tmp_path):
    (points := tmp_path / "points").mkdir()
    (points / "after-delete_archived").touch()
    old = new_fleet(AGENTTRACE_ARCHIVE_AFTER="1s", AGENTTRACE_CRASH_POINTS=str(points)).up()
    run = old.start(
        tmp_path,
        {"id": "build", "run": "seq 900; test -e fixed"},
        {"id": "pay", "needs": "build", **EFFECT},
    )
    graph = old.store.memory("default").graph
    until(lambda: (now := graph.listed_run(run.id)).archived and not now.passage)
    assert list(points.iterdir()) == []
    log = b"".join(run.logs("build"))
    old.cli("backup", tmp_path / "backup")
    old.cli("down", "--timeout", "0")

    new = new_fleet()
    new.cli("restore", tmp_path / "backup")
    run = new.up().client().run(run.id)
    assert (run.status().archived, b"".join(run.logs("build"))) == (True, log)
    assert log.endswith(b"900\n")
    (tmp_path / "fixed").touch()
    run.retry("build")
    [asking] = finish(run).attention
    assert (asking.task, asking.state, "backup" in asking.reason) == ("pay", "held", True)


def test_backup_and_restore_warn_of_a_run_whose_archive_was_lost(new_fleet, tmp_path):
    old, new = new_fleet().up(), new_fleet()
    finish(run := old.start(tmp_path, {"id": "a", "run": "true"}))
    old.cli("archive")
    assert old.cli("backup", tmp_path / "whole").stderr == ""
    memory = old.store.memory("default")
    content = memory.blobs.get(archive := memory.graph.listed_run(run.id).archive)
    memory.blobs.delete(archive)
    for fleet, command in [(old, "backup"), (new, "restore")]:
        said = fleet.cli(command, tmp_path / "lacking").stderr
        assert f"Warning: The archive of run {run.id} " in said
    for fleet in (old, new.up()):  # as the warning advises
        fleet.store.memory("default").blobs.put_stream(io.BytesIO(content))
        assert fleet.client().run(run.id).task("a").state == "verified"
