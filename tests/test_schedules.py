"""Schedules: their ticks as pure rules, and their runs on a fleet."""

from datetime import datetime
from itertools import islice, pairwise

import pytest

from agenttrace import Client, Conflict, NotFound, Refused
from agenttrace.graph.machine import ticks
from agenttrace.graph.machine.ticks import ScheduleRecord, Timing
from tests.fleet import finish, kill, lines, reason, until, wait_for_file

NOTES_ITS_RUN = {"tasks": [{"id": "a", "run": "echo $AGENTTRACE_RUN >> ledger"}]}


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def record(next, **fields):
    texts = dict.fromkeys(["key", "id", "fingerprint", "name", "plan", "workspace", "author"], "x")
    rest = {"version": 0, "created": 0, "shell": True, "operator": True, "overlap": "skip"}
    return ScheduleRecord(next=at(next), **texts | rest | {"zone": "Europe/Berlin"} | fields)


def taken(schedule, *times):
    """The ticks that get runs, if a coordinator looks at these times."""
    found = []
    for now in map(at, times):
        if schedule.next <= now:
            values = ticks.take_tick(schedule, now, is_running=False)
            schedule = schedule.model_copy(update=values)
            found.append(schedule.pending)
    return found, schedule


@pytest.mark.parametrize(
    ("cron", "since", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00+01", ["2027-03-28T03:00+02", "2027-03-29T02:30+02"]),
        ("30 2 * * *", "2027-10-30T12:00+02", ["2027-10-31T02:30+02", "2027-11-01T02:30+01"]),
        ("30 2 * * *", "2027-10-31T02:10+01", ["2027-11-01T02:30+01"]),
        ("30 * * * *", "2027-03-28T01:00+01", ["2027-03-28T01:30+01", "2027-03-28T03:30+02"]),
        ("30 * * * *", "2027-10-31T02:00+02", ["2027-10-31T02:30+02", "2027-10-31T02:30+01"]),
        ("@daily", "2027-01-01T00:00+01", ["2027-01-02T00:00+01"]),
    ],
)
def test_a_time_of_day_comes_once_on_both_daylight_saving_changes(cron, since, expected):
    found = Timing(cron, "Europe/Berlin", None, 0).after(at(since))
    assert list(islice(found, len(expected))) == list(map(at, expected))


@pytest.mark.parametrize("timing", [{"cron": "0 * * * *"}, {"every_ms": 3600_000}])
@pytest.mark.parametrize(("day", "missed"), [("01-01", 3), ("12-01", ticks.MAX_COUNTED)])
def test_of_missed_ticks_only_the_last_gets_a_run(timing, day, missed):
    found, schedule = taken(record("2027-01-01T01:00Z", **timing), f"2027-{day}T04:10Z")
    assert (found, schedule.missed) == ([at(f"2027-{day}T04:00Z")], missed)
    assert schedule.next == at(f"2027-{day}T05:00Z")


def test_a_clock_that_jumps_back_repeats_no_tick_and_a_resume_mends_one_that_was_ahead():
    times = ["2027-01-01T01:00Z", "2027-01-01T00:30Z", "2027-01-01T01:00Z", "2027-01-01T02:00Z"]
    found, schedule = taken(record(times[0], cron="0 * * * *"), *times)
    assert found == [at(times[0]), at(times[3])]
    ahead = taken(schedule, "2030-01-01T00:00Z")[1].model_copy(update={"pending": None})
    assert ticks.pause(ahead, at("2027-01-01T02:30Z"), paused=False)["due"] == at(
        "2027-01-01T03:00Z"
    )


@pytest.mark.parametrize(
    ("terms", "refusal"),
    [
        ({}, "either --cron or --every"),
        ({"cron": "* * * * *", "every": "1h"}, "either --cron or --every"),
        ({"cron": "* * * * * *"}, "needs five fields"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "@daily", "zone": "../etc/passwd"}, "no time zone"),
        ({"cron": "@daily", "zone": "Europe"}, "no time zone"),
        ({"every": "1h", "zone": "UTC"}, "is for --cron"),
        ({"every": "10ms"}, "at least 1s"),
        ({"every": "1h", "params": {"x": "1"}}, "unknown parameter"),
    ],
)
def test_bad_terms_are_refused_with_their_cause(fleet, tmp_path, terms, refusal):
    with pytest.raises(Refused, match=refusal):
        fleet.client().schedules.add(NOTES_ITS_RUN, id="bad", workspace=tmp_path, **terms)


def test_each_tick_has_one_run_with_two_coordinators_that_die_at_each_write(new_fleet, tmp_path):
    (points := tmp_path / "points").mkdir()
    fleet = new_fleet(AGENTTRACE_CRASH_POINTS=str(points)).up(coordinators=2, executors=1)
    schedules = fleet.client().schedules
    schedules.add(NOTES_ITS_RUN, id="often", every=1, overlap="allow", workspace=tmp_path)
    for write in ("change_schedule", "create_run", "activate_run"):
        (point := points / f"after-{write}").touch()
        until(lambda point=point: not point.exists())
    kill(fleet.process("database"))
    before = len(lines(tmp_path / "ledger"))
    until(lambda: len(lines(tmp_path / "ledger")) > before + 2)
    schedules.pause("often")
    until(lambda: not fleet.store.memory("default").schedules.any_active())
    runs, schedule = sorted(run.id for run in fleet.client().runs()), schedules.show("often")
    assert {finish(fleet.client().run(run)).state for run in runs} == {"succeeded"}
    assert sorted(lines(tmp_path / "ledger")) == runs
    times = [datetime.strptime(f"{run}Z", "often-%Y%m%d-%H%M%S%z") for run in runs]
    gaps = sum((later - earlier).seconds - 1 for earlier, later in pairwise(times))
    assert (schedule.runs, schedule.next) == (len(runs), None)
    assert gaps <= schedule.missed


def test_a_tick_is_skipped_while_the_last_run_goes_on_and_the_commands_keep_a_schedule(
    fleet, tmp_path
):
    (plan := tmp_path / "plan.yaml").write_text(f"tasks: [{{id: a, run: '{wait_for_file('go')}'}}]")
    schedules = fleet.client().schedules
    for _ in range(2):
        assert (
            "every 1s" in fleet.cli("schedule", "add", plan, "--id", "slow", "--every", "1s").stdout
        )
    with pytest.raises(Conflict, match="exists with another plan or other terms"):
        schedules.add(plan, id="slow", every=2)
    until(lambda: schedules.show("slow").skipped > 1)
    assert schedules.show("slow").runs == 1
    assert fleet.json("schedule", "pause", "slow")["paused"]
    assert "paused" in fleet.cli("schedule", "list").stdout
    (tmp_path / "go").touch()
    fleet.cli("schedule", "resume", "slow")
    until(lambda: schedules.show("slow").runs > 1)
    fleet.cli("schedule", "remove", "slow")
    assert fleet.json("schedule", "list") == {"schedules": []}
    with pytest.raises(NotFound, match="no schedule 'slow'"):
        schedules.pause("slow")


def test_a_schedule_has_its_authors_rights_until_the_token_is_revoked(fleet, tmp_path):
    client = fleet.client()
    token = client.tokens.create("agent")
    agent = Client(fleet.home.api_url.read_text(), token.token)
    agent.schedules.add(NOTES_ITS_RUN, id="theirs", every=1, overlap="allow", workspace=tmp_path)
    first = until(lambda: client.schedules.show("theirs").last_run)
    assert "waits for approval to start" in reason(client.run(first))
    client.tokens.revoke(token.id)
    until(lambda: client.schedules.show("theirs").paused)
    assert "token was revoked" in client.schedules.remove("theirs").error


def test_a_local_fleet_stays_for_a_schedule_and_keeps_its_tools(new_fleet, tmp_path):
    fleet = new_fleet(tmp_path, AGENTTRACE_IDLE_SECONDS="1")
    (tmp_path / "own.py").write_text(
        "from agenttrace import tool\n@tool\ndef note():\n    open('ledger', 'a').write('x\\n')\n"
    )
    (tmp_path / "other.py").write_text("")
    (tmp_path / "plan.yaml").write_text("tasks: [{id: a, tool: note}]")
    (tmp_path / "plain.yaml").write_text("tasks: [{id: a, run: 'true'}]")
    fleet.cli("schedule", "add", "plan.yaml", "--id", "s", "--every", "3s", "--tools", "own.py")
    fleet.cli("run", "plain.yaml", "--tools", "other.py")
    until(lambda: len(lines(tmp_path / "ledger")) > 1)
    fleet.cli("schedule", "remove", "s")
    until(lambda: not fleet.processes())


def test_a_backup_has_the_schedules_and_a_restore_pauses_them(new_fleet, tmp_path):
    fleet, heir = new_fleet().up(executors=1, verifiers=1), new_fleet()
    fleet.client().schedules.add(
        NOTES_ITS_RUN | {"goal": "x" * 5000}, id="s", every=1, workspace=tmp_path
    )
    fleet.client().schedules.pause("s")
    fleet.cli("prune", "--older-than", "0")
    fleet.cli("backup", tmp_path / "backup.zip")
    heir.cli("restore", tmp_path / "backup.zip")
    before = heir.client().schedules.show("s").runs
    heir.cli("schedule", "resume", "s")
    until(lambda: heir.client().schedules.show("s").runs > before)
    heir.cli("backup", tmp_path / "later.zip")
    (last := new_fleet()).cli("restore", tmp_path / "later.zip")
    assert "restored from a backup, and paused" in last.cli("schedule", "list").stderr
