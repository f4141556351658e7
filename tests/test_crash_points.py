"""A process dies before, and then after, every write, publish and effect, each in turn."""

import re
from itertools import islice
from pathlib import Path

import pytest

import agenttrace
from agenttrace.graph.database import queries
from tests.crashes import agents, attempts, carried, operators, procedures
from tests.crashes.runs import through_outage
from tests.fleet import (
    STEP_TOOLS,
    TOOLS,
    Fleet,
    until,
)
from tests.test_archive_store import ARCHIVE_WRITES

REACHED_BY = {
    attempts.work: "create_run add_tasks add_needs activate_run claim begin save_checkpoint "
    "finish claim_review judge recover wake blob ring offer publish spawn effect",
    attempts.batches: "set_pace hand_back",
    attempts.effects_in_turn: "advance",
    attempts.chain: "relay claim_unread",
    attempts.long_work: "renew heartbeat",
    attempts.interruption: "interrupt",
    attempts.late_result: "keep_late",
    operators.orders: "command pause_run",
    operators.cancel: "cancel_run cancel_tasks stop_expiry",
    operators.abandoned_plan: "abandon_runs discard_tasks discard_events discard_runs",
    operators.pruning: "retire_runs discard_leftovers set_sandbox",
    procedures.repairs: "repair_by_hand add_procedures approve_procedure repair",
    procedures.recognition: "generalise widen_procedure judge_faults index_failures all_indexed",
    procedures.revocation: "plan_procedures revoke_procedure revoke reinstate_procedure",
    operators.staleness: "open_marking mark close_marking review remember",
    operators.invalidation: "invalidate",
    operators.upkeep: "warn move_run set_allowance",
    agents.once: "extend once_begin once_end",
    agents.steps: "append_record open_wait suspend answer",
    agents.signals: "signal end_wait",
    agents.children: "call append_records budget",
    agents.shared_loop: "renew_many",
    agents.outside_agent: "add_token revoke_token propose_procedures hand_off",
    operators.undoing: "undo_run stop add_undo revive",
    operators.taking_over: "take_over address_secret",
    operators.schedule: "add_schedule change_schedule end_tick remove_schedule",
    carried.carried_files: "keep_files set_cargo",
    attempts.new_worker: "announce forget_members",
}
POINTS = {
    f"{side}-{name}": scenario
    for scenario, names in REACHED_BY.items()
    for name in names.split()
    for side in ("before", "after")
} | {"after-tool": attempts.python_tool}
# The same writes, as other work makes them.
ALSO_REACHED_BY = {
    attempts.ordinary_work: "claim finish claim_unread judge",
    attempts.batches_of_checks: "hand_back",
    attempts.lost_reply: "renew",
    procedures.repairs: "judge",
    operators.staleness: "claim_review",
}
CASES = [*POINTS.items()] + [
    (f"{side}-{name}", scenario)
    for scenario, names in ALSO_REACHED_BY.items()
    for name in names.split()
    for side in ("before", "after")
]


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    points = tmp_path_factory.mktemp("points")
    fleet = Fleet(
        tmp_path_factory.mktemp("fragile"),
        AGENTTRACE_CRASH_POINTS=str(points),
        AGENTTRACE_TOOLS=f"{TOOLS},{STEP_TOOLS}",
    )
    fleet.up(executors=2, verifiers=2)
    yield fleet, points
    fleet.close()


@pytest.mark.parametrize(("name", "scenario"), CASES)
def test_a_crash_loses_nothing_and_repeats_no_effect(fragile, tmp_path, name, scenario):
    fleet, points = fragile
    fleet.up()
    (point := points / name).touch()
    scenario(fleet, tmp_path, point)
    until(lambda: not point.exists())
    for run in through_outage(lambda: list(islice(fleet.client().runs(), 2))):
        assert fleet.client().audit(run.id).violations == []


def test_every_write_and_every_named_point_is_tried():
    source = Path(agenttrace.__file__).parent
    code = "".join(path.read_text() for path in source.glob("*/**/*.py"))
    names = set(re.findall(r'crash_points\("(\w+)"', code))
    names |= set(re.findall(r'(?:apply\(\s*|commit\()"(\w+)",', code))
    names |= {"finish", "advance", "add_tasks", "activate_run"}  # they are passed on in a variable
    names |= {"open_wait", "end_wait", "call"}
    assert {"publish", "judge"} <= names
    for name in queries.files():
        if "/" not in name and re.search(r"\b(CREATE|MERGE|SET|DELETE)\b", queries.load(name)):
            names.add(name)
    names -= {"indexes", "set_format", "signpost"}  # no data, and sent again until all are in
    names -= {"raise_fences", "pause_schedules", "owe_settling"}  # on a copy that a crash discards
    names -= {"unclaim"}  # only for damaged records, which then keep the lease until it lapses
    names -= {"backup", "move_graphs"}  # test_upgrades.py has these
    names -= {"take_turn", "mark_read", "note_fault"}  # losing one only repeats a report
    names -= ARCHIVE_WRITES  # test_archive_store.py cuts each of these
    names -= {"embed", "vector_index"}  # the next `recall` makes what is missing
    assert {f"after-{name}" for name in names} | {"after-tool"} == {
        name for name in POINTS if name.startswith("after-")
    }
