"""An agent's token with no shell: each way out that a plan or a route could offer, and its end."""

import json

import pytest

from agenttrace import Check, Client, Plan, Probe, Refused, Task
from agenttrace.text.keys import new_id
from tests.fleet import finish, states
from tests.test_projects import checkout, git
from tests.test_tenants import call, holder

PRIVATE = "confidential"
HELD, STOPPED, REFUSED = "held", "stopped", "refused"
ECHO = {"tool": "echo"}


def reading(path):
    return {"verify": {"file": path, "contains": PRIVATE}}


# The field, the task, and what becomes of it. `link` leads out of the workspace.
TASKS = [
    ("run", {"tool": None, "run": "touch ../ran"}, HELD),
    ("lists_tests", {"tool": None, "run": "true", "lists_tests": "../*"}, HELD),
    ("verify", {"verify": "touch ../ran"}, HELD),
    ("junit", {"verify": {"run": "true", "junit": "../private"}}, HELD),
    ("keep_tests", {"verify": {"run": "touch ../ran", "junit": "r", "keep_tests": True}}, HELD),
    ("reconcile", {"reconcile": "touch ../ran"}, HELD),
    ("approval", {"verify": "touch ../ran", "approval": False}, HELD),
    ("tool", {"verify": {"tool": "send"}}, HELD),
    ("env", {"env": {"PATH": "."}}, HELD),
    ("file", reading("../private"), HELD),
    ("file", reading(r"\.\./private"), HELD),
    ("file", reading(r".\.\/private"), HELD),
    ("file", reading("{.,}./private"), HELD),
    ("file", reading("{/,x}etc/passwd"), HELD),
    ("file", reading(r"\/etc/passwd"), HELD),
    ("file", reading("[.][.]/private"), STOPPED),
    ("file", reading(".?/private"), STOPPED),
    ("file", reading("link/private"), STOPPED),
    ("file", reading("l*/private"), STOPPED),
    ("file", reading("**/private"), STOPPED),
    ("file", {"verify": {"file": "link"}}, STOPPED),
    ("file", {"agent": None, **reading("~/../../etc/passwd")}, HELD),
    ("outputs", {"outputs": r"\.\./private"}, HELD),
    ("outputs", {"outputs": "link/*"}, STOPPED),
    ("outputs", {"outputs": "${path}"}, HELD),
    ("inputs", {"inputs": "link/private"}, STOPPED),
    ("protect", {"protect": "link"}, STOPPED),
    ("cwd", {"cwd": "link", **reading("private")}, STOPPED),
    ("cwd", {"cwd": "link"}, STOPPED),
    ("cwd", {"cwd": "${path}"}, REFUSED),
    ("result", {"verify": {"result": {"$ref": "file:///etc/passwd"}}}, STOPPED),
    ("effect", {"tool": "charge", "effect": "none"}, REFUSED),
    ("condition", {"if": "touch ../ran"}, REFUSED),
    ("condition", {"if": {"file": "../private"}}, REFUSED),
    ("condition", {"if": {"file": "link/private", "contains": PRIVATE}}, STOPPED),
    ("condition", {"if": {"file": "link/private"}, "verify": "touch ../ran"}, STOPPED),
    ("undo", {"undo": "touch ../ran"}, HELD),
    ("undo", {"undo": {"tool": "send", **reading("../private")}}, HELD),
    ("undo", {"undo": {"tool": "charge", "effect": "none"}}, REFUSED),
    ("secrets", {"secrets": "HOME"}, REFUSED),
    ("pool", {"pool": "gpu"}, REFUSED),
]
# These name no file, command, variable or worker, or have a test of their own below.
OTHER_FIELDS = {
    *("id", "title", "needs", "agent", "args", "retries", "backoff", "timeout", "deadline"),
    *("fresh_for", "lease", "optional", "priority", "uses", "sandbox", "network", "stop_on_error"),
    *("min_tests", "must_pass", "contains", "sha256", "after"),
    *("name", "goal", "params", "resources", "tasks", "origin", "procedures"),
    *("workspace", "defaults", "budget"),
    *("needs_any", "wait", "ask", "claim_within", "signal_urls", "on_failure"),
    *("files", "probes_read_files"),  # test_carried.py has these
}


@pytest.fixture
def confined(fleet, tmp_path):
    """An agent, its token and tenant, and the one folder that it may use."""
    (allowed := tmp_path / "allowed").mkdir()
    (allowed / "link").symlink_to(tmp_path)
    (tmp_path / "private").write_text(PRIVATE)
    tenant = new_id()
    fleet.client().tenant(tenant, folders=[allowed], secrets=[], pools=["default"])
    agent, token = holder(fleet, "agent", tenant)
    yield agent, token, tenant, allowed
    fleet.client().tenant(tenant, folders=[])  # or they are closed to other tests' tenants
    assert not (tmp_path / "ran").exists()
    assert agent.audit().violations == []


def test_every_field_of_a_plan_has_been_considered():
    fields = {name for model in (Plan, Task, Check, Probe) for name in model.model_fields}
    assert fields == OTHER_FIELDS | {field for field, _, _ in TASKS}


def fate_of(submit):
    try:
        run = submit()
    except Refused:
        return REFUSED
    finish(run)
    found = {state for task, state in states(run).items() if task.startswith("a")}
    return HELD if "held" in found else STOPPED if found == {"failed"} else found


@pytest.mark.parametrize("way", ["task", "defaults", "extension", "tool"])
def test_no_field_leads_out_by_any_way_that_a_task_can_come(confined, way):
    agent, _, _, allowed = confined

    def submit(fields):
        task, plan = {"id": "a", **ECHO, **fields}, {"params": {"path": "../private"}}
        if way == "defaults":
            own = {"id", "tool", "run", "agent", "lists_tests", "effect", "if", "undo"}
            plan["defaults"] = {name: task.pop(name) for name in task.keys() - own}
        plan["tasks"] = {
            "extension": [{"id": "first", **ECHO}],
            "tool": [{"id": "first", "tool": "fan_out", "args": {"tasks": [task]}}],
        }.get(way, [task])
        run = agent.start(plan, workspace=allowed)
        if way == "extension":
            run.extend([task])
        if way == "tool" and finish(run) and "a" not in states(run):
            raise Refused(run.task("first").reason)
        return run

    fates = [(fields, fate_of(lambda: submit(fields))) for _, fields, _ in TASKS]  # noqa: B023
    assert fates == [(fields, fate) for _, fields, fate in TASKS]


def test_files_inside_are_read_and_those_outside_once_an_operator_allows_it(fleet, confined):
    agent, _, tenant, allowed = confined
    (allowed / "own").write_text(PRIVATE)
    tasks = [
        {"id": "in", **ECHO, **reading("{own,x}")},
        {"id": "out", **ECHO, **reading("../private")},
    ]
    finish(run := agent.start({"tasks": tasks}, workspace=allowed))
    assert states(run) == {"in": "verified", "out": "held"}
    holder(fleet, "operator", tenant)[0].run(run.id).approve("out")
    assert finish(run).state == "succeeded"


def test_no_route_takes_a_folder_outside_the_tenants_list(fleet, confined, tmp_path):
    agent, token, tenant, allowed = confined
    plan = {"tasks": [{"id": "a", "agent": "x"}]}
    run = agent.start(plan, workspace=allowed)
    operators = holder(fleet, "operator", tenant)[1]
    for folder in map(str, (tmp_path, allowed / "link", allowed / "..", f"{allowed}2", "/")):
        for who, route, body in [
            (token, "/runs", {"plan": plan, "workspace": folder}),
            (token, "/runs", {"plan": plan | {"workspace": folder}}),
            (token, f"/runs/{run.id}/claim", {"agent": "one", "cwd": folder}),
            (operators, f"/runs/{run.id}/resume", {"workspace": folder}),
        ]:
            assert call(fleet, "POST", f"/api/v1{route}", who, body)[0] == 403, (route, folder)
    with fleet.as_default(), pytest.raises(Refused, match="may work only in"):
        Client(token=token).start(plan, workspace=tmp_path / "made")
    assert not (tmp_path / "made").exists()
    assert call(fleet, "POST", f"/api/v1/tenants/{tenant}", operators, {"folders": ["*"]})[0] == 403
    fleet.cli("tenant", tenant, "--folder", tmp_path / "other")
    with pytest.raises(Refused, match="may work only in"):
        run.extend([{"id": "b", **ECHO, **reading("*")}])
    assert json.loads(call(fleet, "POST", "/api/v1/runs", token, {"plan": plan})[1])["workspace"]


def test_a_workspace_stays_the_folder_that_was_allowed(fleet, confined, tmp_path):
    agent, token, tenant, allowed = confined
    (allowed / "real").mkdir()
    (link := allowed / "current").symlink_to("real")
    plan = {"tasks": [{"id": "a", "agent": "x", "retries": 0, **reading("private")}]}
    redirected, narrowed = (agent.start(plan, workspace=link) for _ in range(2))
    link.unlink()
    link.symlink_to(tmp_path)
    assert "does not exist" in agent.claim(redirected.claim("one")).submit().reason
    for folder, status in [(f"{tmp_path}/absent/../allowed", 201), ("/proc/self/cwd", 403)]:
        answer = call(fleet, "POST", "/api/v1/runs", token, {"plan": plan, "workspace": folder})
        assert (answer[0], "absent" in answer[1]) == (status, False)
    with pytest.raises(Refused, match="another tenant's"):
        holder(fleet, "agent", new_id())[0].start(plan, workspace=allowed)
    fleet.client().tenant(tenant, folders=[])
    with pytest.raises(Refused, match="may not work in"):
        narrowed.claim("one")


def test_neither_a_claims_folder_nor_a_repair_lends_an_operators_rights(fleet, confined):
    agent, _, tenant, allowed = confined
    operator = holder(fleet, "operator", tenant)[0]
    (workspace := allowed / "inner").mkdir()
    (workspace / "link").symlink_to(allowed.parent)
    for folder in (allowed, workspace):
        (folder / "own").write_text(PRIVATE)
    tasks = [{"id": name, "agent": "x", "retries": 0} for name in "ab"]
    tasks[0]["outputs"], tasks[1]["outputs"] = "../private", "{own,l*/private}"
    mend = {"id": "r", "run": "true", "effect": "none", "outputs": "{own,l*/private}"}
    procedure = {"id": "p", "when": {"tool": "fail_until"}, "repair": [mend]}
    run = operator.start({"tasks": tasks, "procedures": [procedure]}, workspace=workspace)
    agents = agent.run(run.id)
    verdicts = [agent.claim(agents.claim("one", task=name, cwd=allowed)).submit() for name in "ab"]
    assert "leads out of the workspace" in verdicts[0].reason
    agents.extend([{"id": "c", "tool": "fail_until", "args": {"attempt": 2}}])
    finish(run)
    for task in ("b", "c.repair1.r"):
        assert [(file.path, file.stored) for file in run.artifacts(task)] == [("own", False)]


def swap(folder, target):
    folder.rename(folder.with_suffix(".old"))
    folder.symlink_to(target)


@pytest.mark.parametrize("target", ["outside the list", "in the fleet's home"])
def test_a_workspace_that_is_swapped_for_a_link_is_neither_read_nor_worked_in(
    fleet, confined, tmp_path, target
):
    agent, _, tenant, allowed = confined
    elsewhere = (
        tmp_path if target == "outside the list" else fleet.home.path / "workspaces" / new_id()
    )
    elsewhere.mkdir(exist_ok=True)
    (elsewhere / "private").write_text(PRIVATE)
    fleet.client().tenant(tenant, folders=[allowed, fleet.home.path])
    (workspace := allowed / "work").mkdir()
    tasks = [
        {"id": "early", **ECHO, "inputs": "p*"},
        {"id": "gate", "agent": "x", "needs": "early"},
        {"id": "tool", **ECHO, "needs": "gate"},
    ]
    run = agent.start({"tasks": tasks}, workspace=workspace)
    claim = agent.claim(run.claim("one", wait=60))
    swap(workspace, elsewhere)
    claim.submit()
    assert "may not work in" in finish(run).attention[0].reason
    stale = holder(fleet, "operator", tenant)[0].run(run.id).refresh(dry_run=True)
    assert ("may not work in" in (why := stale.reasons["early"]), "private" in why) == (True, False)


def test_only_a_true_worktree_that_stays_in_the_list_stands_in_for_the_workspace(fleet, confined):
    agent, _, tenant, allowed = confined
    top = checkout(allowed / "top")
    for name in ("true", "swapped"):
        git(top, "worktree", "add", "-q", allowed / name)
    (allowed / "forged").mkdir()
    (allowed / "forged/.git").write_text((allowed / "true/.git").read_text())
    names = ("true", "forged", "swapped")
    tasks = [{"id": name, "agent": "x", "retries": 0, "outputs": "private"} for name in names]
    tasks[2]["verify"] = "touch ran"
    run = holder(fleet, "operator", tenant)[0].start({"tasks": tasks}, workspace=top)
    for name in names:
        (allowed / name / "private").write_text("own")
        claim = agent.claim(agent.run(run.id).claim("one", task=name, cwd=allowed / name))
        if name == "swapped":
            swap(allowed / name, allowed.parent)
        claim.submit()
    assert [[file.stored for file in run.artifacts(name)] for name in names] == [
        [True],
        [False],
        [],
    ]


def test_an_approval_allows_what_its_question_shows_and_no_more(fleet, confined):
    agent, _, tenant, allowed = confined
    hidden = {"id": "a", **ECHO, "approval": True, **reading("l*/private")}
    shown = {"id": "b", **ECHO, "env": {"X": 1}, "inputs": "../private", "verify": "true"}
    run = agent.start({"tasks": [hidden, shown]}, workspace=allowed)
    assert (
        run.status().attention[1].reason.endswith("running `true`, setting X, reading ../private")
    )
    for task, said in [({"run": "true"}, "running `rm x`"), ({"agent": "x" * 999}, "only a part")]:
        held = agent.start({"tasks": [{"id": "a", "verify": "rm x", **task}]}, workspace=allowed)
        assert said in held.status().attention[0].reason
    operators = holder(fleet, "operator", tenant)[0].run(run.id)
    operators.approve("a")
    assert "does not exist" in finish(run).attention[1].reason
    boxed = {"defaults": {"sandbox": True}, "tasks": [{"id": "a", "agent": "x"}]}
    run = agent.start(boxed, workspace=allowed)
    for way_out in ({"sandbox": False}, {"network": True}):
        with pytest.raises(Refused, match="out of its run's sandbox"):
            run.extend([{"id": "b", "agent": "x", **way_out}])


def test_without_a_list_the_systems_folders_are_still_no_workspace(fleet):
    agent, _ = holder(fleet, "agent", new_id())
    for folder in ("/", "/etc", "/proc/self", "/tmp", "~", "~/.ssh", fleet.home.sockets):
        with pytest.raises(Refused):
            agent.start({"tasks": [{"id": "a", **ECHO}]}, workspace=folder)


def test_a_secret_or_a_pool_that_is_bound_to_one_tenant_is_closed_to_the_rest(fleet, tmp_path):
    secret, pool, owner, other = (f"n{new_id()}" for _ in range(4))
    shown = fleet.json("tenant", owner, "--secret", secret, "--pool", pool, "--pool", "default")
    assert (shown["secrets"], shown["pools"], shown["folders"]) == (
        [secret],
        [pool, "default"],
        ["*"],
    )
    owners, others = (holder(fleet, "operator", name)[0] for name in (owner, other))
    for field, name in (("secrets", secret), ("pool", pool)):
        plan = {"tasks": [{"id": "a", "run": "true", "approval": True, field: name}]}
        owners.start(plan, workspace=tmp_path).cancel()
        with pytest.raises(Refused, match=f"{name}, which its tenant may not use"):
            others.start(plan, workspace=tmp_path)

    stored = others.start(
        {"tasks": [{"id": "a", "run": "true", "secrets": "PATH"}]}, workspace=tmp_path
    )
    assert finish(stored).state == "succeeded"
    fleet.cli("tenant", other, "--secret", "")
    stored.invalidate("a")
    finish(stored)
    stored.approve("a")
    assert "may not use" in finish(stored).attention[0].reason
