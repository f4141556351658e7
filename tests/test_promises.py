"""What was written against a release keeps working, and what it stored keeps opening."""

import json
from pathlib import Path

import pytest

from agenttrace.graph.database.formats import FORMAT_VERSION
from agenttrace.states import RunState, TaskState
from tests import surface
from tests.fleet import STEP_TOOLS, finish, lines, until
from tests.formats.making import answers, is_within

STATES_SINCE = {TaskState.SUSPENDED: 3, TaskState.SKIPPED: 4}
FORMATS = Path(__file__).with_name("formats")


def test_no_public_name_has_disappeared_and_each_is_on_record():
    promised, present = surface.promised(), surface.present()
    assert promised - present == set(), "programs rely on these"
    assert present - promised == set(), "record these with `python -m tests.surface`"


def without_attempts(task):
    return task.model_dump(exclude={"attempts"})


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_backup_of_each_format_opens_whole_and_its_runs_finish(new_fleet, tmp_path, version):
    then = json.loads((FORMATS / f"{version}.json").read_text())
    later = {state for state, since in STATES_SINCE.items() if version < since}
    assert set(then["runs"]) >= set(RunState)
    assert {t["state"] for run in then["runs"].values() for t in run["tasks"]} == set(
        TaskState
    ) - later
    fleet = new_fleet(FOLDER=str(tmp_path), AGENTTRACE_TOOLS=STEP_TOOLS)
    fleet.cli("restore", FORMATS / f"{version}.zip")
    client = fleet.client()
    now = answers(client, {name: run["status"]["seq"] for name, run in then["runs"].items()})
    for name, run in then["runs"].items():
        # A restore changes the unfinished runs, so for those only the past must be the same.
        for part in (
            run
            if name in ("succeeded", "failed", "cancelled", "undone", "archived")
            else ("history", "replayed")
        ):
            assert is_within(run[part], now["runs"][name][part]), (name, part)
    assert all(is_within(then[part], now[part]) for part in ("procedures", "tokens", "recalled"))
    [mended] = client.similar("in another place\nerror: no widget 小部件")
    assert (mended.task, mended.same, mended.fix) == ("mended", True, "touch fixed")
    [learned] = client.procedures.list()
    assert learned.definition["when"].get("same_fault", False) == (version >= 5)
    if version >= 5:
        assert client.run("archived").download("made", tmp_path / "back") == ["out"]
        alike = client.same("failed/broken", "failed/broken")
        assert ("extra", True) in [(past.task, past.same) for past in alike if past.judged]
    assert client.tenant("confined").sandbox == "offline"
    assert client.audit().violations == []

    (tmp_path / "go").touch()
    fleet.up()
    running, paused, blocked, failed = map(client.run, ("running", "paused", "blocked", "failed"))
    for run in (running, paused, blocked):
        run.resume()
    running.resolve("paying", done=True)
    blocked.resolve("lost", done=False)
    blocked.approve("asking")
    if version >= 3:
        blocked.answer("listening", "go", "yes")
    failed.retry()
    until(lambda: running.task("agent").state == "uncertain")
    running.resolve("agent", key="open", done=True)
    assignment = running.claim("heir", wait=60)
    assert assignment.checkpoint == {"step": 2}
    claim = client.claim(assignment.claim)
    assert claim.once_begin("closed").result == "receipt"
    claim.submit()
    assert {finish(run).state for run in (running, paused, blocked, failed)} == {"succeeded"}
    assert lines(tmp_path / "ledger") == ["lost"]
    if version >= 3:
        assert blocked.result("listening") == [1, 5000, "yes", "kept"]
        assert (blocked.budget().cost, blocked.status().usage.cost) == (9, 1)
    if version >= 4:
        (heir := client.run("later")).resume()
        heir.answer("asked", "answer", True)
        assert (finish(heir).state, heir.result("choice")) == ("succeeded", "a")
        assert client.schedules.resume("yearly").next.month == 1
    newer = client.start("nap", args={"seconds": 0}, workspace=tmp_path)
    assert (finish(newer).state, len(newer.steps())) == ("succeeded", 2)
    for run in map(client.run, then["runs"]):
        replayed = run.tasks(at=run.status().seq)
        assert list(map(without_attempts, replayed)) == list(map(without_attempts, run.tasks()))
