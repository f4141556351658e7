"""A process dies before, and then after, every write, publish and effect, each in turn."""

import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import psutil
import pytest

import agenttrace
from agenttrace import Unavailable
from agenttrace.graph.database import queries
from agenttrace.text.keys import new_id
from tests.carried_crashes import carried_files
from tests.fleet import (
    LEDGER,
    PROBE,
    STEP_TOOLS,
    TOOLS,
    Fleet,
    assume_quick,
    finish,
    first_pid,
    frozen,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    states,
    until,
    wait_for_file,
)
from tests.lossy import losing_replies
from tests.test_archive_store import ARCHIVE_WRITES

EFFECT = {"id": "effect", "run": LEDGER, "effect": "external", "reconcile": PROBE, "lease": "1h"}
HELD = {"approval": True}


def through_outage(action):
    def attempt():
        with suppress(Unavailable):
            return [action()]

    return until(attempt)[0]


def start(fleet, workspace, *tasks, **more):
    plan = {"defaults": {"effect": "idempotent", "backoff": "50ms"}, "tasks": tasks, **more}
    name = new_id()
    return through_outage(lambda: fleet.client().start(plan, id=name, workspace=workspace))


def succeeds_with_one_effect(run, workspace):
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert len(lines(workspace / "ledger")) == 1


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


def orders(fleet, workspace, point):
    run = start(fleet, workspace, EFFECT | {"approval": True})
    assert through_outage(run.pause).state == "paused"
    run.approve("effect")
    through_outage(run.resume)
    succeeds_with_one_effect(run, workspace)


def cancel(fleet, workspace, point):
    run = start(fleet, workspace, EFFECT | {"approval": True})
    through_outage(run.cancel)
    assert finish(run).state == "cancelled"
    assert states(run) == {"effect": "cancelled"}


def abandoned_plan(fleet, workspace, point):
    name = start(fleet, workspace, EFFECT | {"approval": True}).id
    graph = fleet.store.memory("default").graph._graph
    graph.query(f"MATCH (r:Run {{id: '{name}'}}) SET r.state = 'loading', r.updated = 0")
    until(lambda: not graph.query(f"MATCH (r:Run {{id: '{name}'}}) RETURN r").result_set)
    orphans = "MATCH (t:Task) WHERE indegree(t, 'HAS_TASK') = 0 RETURN t"
    assert graph.query(orphans).result_set == []


def pruning(fleet, workspace, point):
    tenant = new_id()
    token = fleet.client().tokens.create("operator", tenant=tenant).token
    client = agenttrace.Client(fleet.home.api_url.read_text(), token)
    finish(client.start({"tasks": [{"id": "a", "run": "seq 1000; false"}]}, workspace=workspace))
    through_outage(lambda: fleet.client().tenant(tenant, sandbox="required"))
    through_outage(lambda: client.prune(0))
    memory = fleet.store.memory(tenant)
    assert memory.graph._graph.query("MATCH (n) RETURN n.sandbox").result_set == [["required"]]
    assert list(memory.blobs.references()) == []


def repairs(fleet, workspace, point):
    """A repair by hand is learned, and with an added procedure heals the next run."""
    client, fault = fleet.client(), new_id().translate(str.maketrans("0123456789", "ghijklmnop"))
    task = {"id": "a", "run": f"test -e fixed || {{ echo error {fault}; exit 1; }}"}
    first = start(fleet, workspace, task)
    assert through_outage(lambda: finish(first)).state == "failed"
    first.repair("a", {"tasks": [{"id": "fix", "run": "touch fixed", "effect": "idempotent"}]})
    assert through_outage(lambda: finish(first)).state == "succeeded"
    (workspace / "fixed").unlink()
    steps = [EFFECT, {"id": "fix", "run": "touch fixed", "effect": "idempotent"}]
    client.procedures.add({"id": fault, "when": {"output": fault}, "repair": steps})
    client.procedures.approve(fault)
    succeeds_with_one_effect(start(fleet, workspace, task), workspace)
    assert client.procedures.show(fault).successes == 1


def recognition(fleet, workspace, point):
    """Two repairs become one, a person judges, an approval widens, and old failures are indexed."""
    client, fault = fleet.client(), new_id().translate(str.maketrans("0123456789", "ghijklmnop"))
    runs = []
    for name in ("one.txt", "two.txt"):
        script = f"test -e {name} || {{ echo error: {fault} lacks {name} here; exit 1; }}"
        runs.append(run := start(fleet, workspace, {"id": "a", "run": script}))
        assert through_outage(partial(finish, run)).state == "failed"
        run.repair("a", {"tasks": [{"id": "fix", "run": f"touch {name}", "effect": "idempotent"}]})
        assert through_outage(partial(finish, run)).state == "succeeded"
    listed = through_outage(lambda: list(client.procedures.list()))
    assert [p.state for p in listed if fault in str(p.definition["when"])] == ["proposed"]

    when = {"signature": runs[0].task("a").attempts[0].signature}
    [narrow] = client.procedures.add({"id": fault, "when": when, "repair": [EFFECT]})
    widen = partial(client.procedures.approve, fault, version=narrow.version, widen=True)
    assert through_outage(widen).definition["when"] == when | {"same_fault": True}

    fleet.store.memory("default").graph._graph.query(
        "MATCH (ledger:Format), (f:Failure)-[:SHOWS]->(fault) WHERE f.run = $run "
        "SET ledger.has_faults = null DELETE fault",
        {"run": runs[0].id},
    )
    alike = through_outage(lambda: client.same(f"{runs[0].id}/a", f"{runs[1].id}/a"))
    assert [past.run for past in alike if past.same] == [runs[1].id]


def revocation(fleet, workspace, point):
    steps = [{"id": "wait", "run": wait_for_file("go"), "effect": "none"}, EFFECT]
    procedure = {"id": new_id(), "when": {"exit_code": 1}, "repair": steps}
    run = start(
        fleet, workspace, {"id": "a", "run": "false", "effect": "none"}, procedures=[procedure]
    )
    until(lambda: len(through_outage(run.tasks)) == 3)
    fleet.client().procedures.revoke(procedure["id"])
    (workspace / "go").touch()
    assert through_outage(lambda: finish(run)).state == "blocked"
    assert lines(workspace / "ledger") == []
    again = partial(fleet.client().procedures.approve, procedure["id"], plan_only=True)
    assert through_outage(again).scope == "plan"


def staleness(fleet, workspace, point):
    (workspace / "in").write_text("1")
    run = start(
        fleet,
        workspace,
        {"id": "a", "run": "wc -c in > out; cp in copy", "inputs": "in", "outputs": "out"},
        EFFECT | {"needs": "a", "uses": "lock"},
        {"id": "noting", "tool": "remember", "args": {"fact": "x"}},
        resources={"lock": 1},
    )
    succeeds_with_one_effect(run, workspace)
    (workspace / "in").write_text("2")
    run.refresh()
    until(lambda: lines(workspace / "copy") == ["2"])
    succeeds_with_one_effect(run, workspace)


def invalidation(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "run": "echo >> ran"}, EFFECT)
    finish(run)
    run.invalidate("a")
    until(lambda: len(lines(workspace / "ran")) == 2)
    succeeds_with_one_effect(run, workspace)
    assert len(lines(workspace / "ran")) == 2


def upkeep(fleet, workspace, point):
    client = fleet.client()
    assert through_outage(lambda: client.tenant(new_id(), secrets=[])).secrets == []
    run = start(fleet, workspace / "old", EFFECT | HELD | {"run": f"true\n{LEDGER}"})
    assert len(through_outage(lambda: run.resume(workspace=workspace)).warnings) == 1
    run.approve("effect")
    succeeds_with_one_effect(run, workspace)


def once(fleet, workspace, point):
    """A kill inside the journal may leave the outcome unknown, but never repeats the effect."""
    added = [{"id": "pay", "tool": "pay_once", "args": {"key": "k"}}]
    run = start(fleet, workspace, {"id": "a", "tool": "fan_out", "args": {"tasks": added}})
    if finish(run).state == "blocked":
        run.resolve("pay", key="k", done=(workspace / "ledger").exists())
    succeeds_with_one_effect(run, workspace)


def steps(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "tool": "refund", "args": {"agree": True}})
    assert through_outage(lambda: finish(run)).state == "blocked"
    through_outage(lambda: run.answer("a", "agree", True))
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert lines(workspace / "ledger").count("pay A-17") == 1


def signals(fleet, workspace, point):
    tasks = [{"id": "a", "tool": "listen"}, {"id": "b", "tool": "nap", "args": {"seconds": 0.1}}]
    run = start(fleet, workspace, *tasks)
    through_outage(lambda: run.signal("news", 1, id="only"))
    assert (through_outage(lambda: finish(run)).state, run.result("a")) == ("succeeded", [1])
    assert [event.kind for event in run.history()].count("signal") == 1


def children(fleet, workspace, point):
    args = {"numbers": [1], "each": {"cost": 1}}
    run = start(fleet, workspace, {"id": "a", "tool": "parent", "args": args}, budget={"cost": 1})
    assert through_outage(lambda: finish(run)).state == "blocked"
    through_outage(lambda: run.budget(cost=2))
    assert through_outage(lambda: finish(run)).state == "succeeded"
    assert (len(run.tasks()), run.status().usage.cost) == (3, 1)


def shared_loop(fleet, workspace, point):
    run = start(fleet, workspace, {"id": "a", "tool": "neighbour", "lease": 2})
    until(lambda: lines(workspace / "ledger") and not point.exists())
    (workspace / "go").touch()
    assert finish(run).state == "succeeded"
    assert len(lines(workspace / "ledger")) == 2


def outside_agent(fleet, workspace, point):
    tokens = fleet.client().tokens
    made = through_outage(lambda: tokens.create("agent"))
    client = agenttrace.Client(fleet.home.api_url.read_text(), made.token)
    own = {"id": new_id(), "when": {"exit_code": 99}, "repair": [EFFECT]}
    run = client.start(
        {"tasks": [{"id": "a", "agent": "x"}], "procedures": [own]}, workspace=workspace
    )
    client.claim(run.claim("one").claim).unclaim()
    assert client.claim(run.claim("two", wait=60).claim).submit().verified
    assert [event.kind for event in run.history()].count("handoff") == 1
    assert tokens.revoke(made.id).revoked


def new_worker(fleet, workspace, point):
    while point.exists():
        (worker := fleet.process("recovery")).terminate()
        until(lambda: not worker.is_running())
        fleet.up()
    work(fleet, workspace, point)


def undoing(fleet, workspace, point):
    undo = {"run": f"test -e mended && {LEDGER}", "effect": "external", "reconcile": PROBE}
    first = {"id": "first", "run": "true", "undo": "true"}
    asking = {"id": "a", "needs": "effect", "ask": "Go on?"}
    tasks = first, EFFECT | {"needs": "first", "undo": undo}, asking
    run = start(fleet, workspace, *tasks)

    def then(act, state):
        through_outage(act)
        assert through_outage(lambda: finish(run)).state == state

    for act, state in ((run.status, "blocked"), (run.undo, "blocked"), (run.cancel, "cancelled")):
        then(act, state)
    then(run.undo, "blocked")
    (workspace / "mended").touch()
    then(lambda: run.retry("effect.undo"), "cancelled")
    assert lines(workspace / "ledger") == ["effect", "effect.undo"]


def taking_over(fleet, workspace, point):
    old, name = start(fleet, workspace, EFFECT, {"id": "a", "run": "false"}), new_id()
    through_outage(lambda: finish(old))
    plan = {"tasks": [EFFECT, {"id": "a", "tool": "give_address"}]}
    run = through_outage(lambda: fleet.client().start(plan, id=name, from_run=old.id))
    succeeds_with_one_effect(run, workspace)


def schedule(fleet, workspace, point):
    schedules, name = fleet.client().schedules, new_id()
    plan = {"tasks": [{"id": "a", "run": "echo $AGENTTRACE_RUN >> ledger"}]}
    through_outage(lambda: schedules.add(plan, id=name, every=1, workspace=workspace))
    until(lambda: through_outage(lambda: schedules.show(name)).runs)
    with suppress(agenttrace.NotFound):  # the reply to the first request was lost
        through_outage(lambda: schedules.remove(name))
    ran = until(lambda: lines(workspace / "ledger"))
    assert len(ran) == len(set(ran))


REACHED_BY = {
    work: "create_run add_tasks add_needs activate_run claim begin save_checkpoint finish "
    "claim_review judge recover wake blob ring offer publish spawn effect",
    batches: "set_pace hand_back",
    effects_in_turn: "advance",
    chain: "relay claim_unread",
    long_work: "renew heartbeat",
    interruption: "interrupt",
    late_result: "keep_late",
    orders: "command pause_run",
    cancel: "cancel_run cancel_tasks stop_expiry",
    abandoned_plan: "abandon_runs discard_tasks discard_events discard_runs",
    pruning: "retire_runs discard_leftovers set_sandbox",
    repairs: "repair_by_hand add_procedures approve_procedure repair",
    recognition: "generalise widen_procedure judge_faults index_failures all_indexed",
    revocation: "plan_procedures revoke_procedure revoke reinstate_procedure",
    staleness: "open_marking mark close_marking review remember",
    invalidation: "invalidate",
    upkeep: "warn move_run set_allowance",
    once: "extend once_begin once_end",
    steps: "append_record open_wait suspend answer",
    signals: "signal end_wait",
    children: "call append_records budget",
    shared_loop: "renew_many",
    outside_agent: "add_token revoke_token propose_procedures hand_off",
    undoing: "undo_run stop add_undo revive",
    taking_over: "take_over address_secret",
    schedule: "add_schedule change_schedule end_tick remove_schedule",
    carried_files: "keep_files set_cargo",
    new_worker: "announce forget_members",
}
POINTS = {
    f"{side}-{name}": scenario
    for scenario, names in REACHED_BY.items()
    for name in names.split()
    for side in ("before", "after")
} | {"after-tool": python_tool}
# The same writes, as other work makes them.
ALSO_REACHED_BY = {
    ordinary_work: "claim finish claim_unread judge",
    batches_of_checks: "hand_back",
    lost_reply: "renew",
    repairs: "judge",
    staleness: "claim_review",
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
