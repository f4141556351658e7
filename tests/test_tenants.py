"""Tokens, roles and tenants."""

import http.client
import json
import re
from urllib.parse import urlsplit

import pytest

from agenttrace import Client, Refused
from agenttrace.text.keys import new_id
from tests.fleet import finish, lines, states, until

SECRET = "confidential"
AGENTS_MAY = re.compile(
    r"signal-url$|^/schedules$|^/runs$|^/drafts$|/wake$|/extend$|/claim$|/signal$|^/claims/"
    r"|^/files"
)


def holder(fleet, role, tenant=None, **grant):
    token = fleet.client().tokens.create(role, tenant=tenant, **grant).token
    return Client(fleet.home.api_url.read_text(), token), token


def call(fleet, method, path, token, body=None):
    connection = http.client.HTTPConnection(urlsplit(fleet.home.api_url.read_text()).netloc)
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    connection.request(method, path, json.dumps(body) if method == "POST" else None, headers)
    with connection.getresponse() as response:
        answer = response.status, response.read().decode(errors="replace")
    connection.close()
    return answer


def test_no_route_leaks_or_changes_anything_for_a_caller_without_the_right(fleet, tmp_path):
    tenant = new_id()
    owner, owners_token = holder(fleet, "operator", tenant)
    procedure = {
        "id": "p",
        "title": SECRET,
        "when": {"exit_code": 9},
        "repair": [{"id": "r", "run": "x"}],
    }
    owner.procedures.add(procedure)
    tasks = [
        {"id": "done", "run": f"echo {SECRET} | tee out", "outputs": "out"},
        {"id": "failed", "run": f"echo {SECRET}; false"},
        {"id": "held", "run": SECRET, "approval": True},
        {"id": "agent", "agent": SECRET, "needs": "done"},
    ]
    run = owner.start({"goal": SECRET, "tasks": tasks}, id="r", workspace=tmp_path)
    claim = run.claim("a", wait=60).claim
    until(lambda: states(run)["failed"] == "failed")
    owner.schedules.add({"name": SECRET, "tasks": tasks}, id="s", every="1d", workspace=tmp_path)
    names = {
        "schedule": "s",
        "tenant": "t",
        "run": "r",
        "claim": claim,
        "procedure": "p",
        "token": next(owner.tokens.list()).id,
    }
    tokens = {
        "nobody": None,
        "viewer": holder(fleet, "viewer", tenant)[1],
        "agent": holder(fleet, "agent", tenant)[1],
        "stranger": holder(fleet, "operator", new_id())[1],
    }

    def everything():
        listed = [
            *owner.runs(),
            *owner.procedures.list(),
            *owner.tokens.list(),
            *owner.schedules.list(),
        ]
        return [item.model_dump() for item in listed]

    before = everything()
    document = json.loads(call(fleet, "GET", "/openapi.json", None)[1])
    routes = [(p, m.upper(), op) for p, item in document["paths"].items() for m, op in item.items()]
    assert len(routes) > 40
    samples = {
        "plan": {"tasks": [{"id": "x", "run": "true"}]},
        "procedures": procedure | {"title": ""},
    }
    samples |= {
        "agent": "a",
        "text": "x",
        "goal": "x",
        "older_than": 0,
        "key": "k",
        "done": True,
        "tasks": [{"id": "x", "run": "true"}],
        "role": "viewer",
        "checkpoint": 1,
        "value": 1,
        "name": "n",
        "id": "s",
        "output": SECRET,
        "one": {"run": "r", "task": "failed"},
        "other": {"run": "r", "task": "failed"},
        "same": True,
    }
    for template, method, operation in routes:
        if not template.startswith("/api/v1"):
            continue
        route = template.removeprefix("/api/v1")
        reference = re.search(r'schemas/([\w-]+)"', json.dumps(operation.get("requestBody", "")))
        schema = document["components"]["schemas"][reference[1]] if reference else {}
        body = {name: samples[name] for name in schema.get("required", ())}
        for task in ("done", "failed", "held") if "{task}" in route else [None]:
            path = template.format(**names, task=task) + "?text=confidential&path=out&timeout=0"
            for who, token in tokens.items():
                may_read = method == "GET" and not route.startswith(("/tokens", "/claims"))
                may_read |= route in ("/similar", "/validation")
                if (who == "agent" and AGENTS_MAY.search(route)) or (
                    who in ("viewer", "agent") and may_read
                ):
                    continue
                status, text = call(fleet, method, path, token, body)
                assert SECRET not in text, (who, path)
                assert tenant not in text, (who, path)
                if who != "stranger":
                    assert status == (403 if token else 401), (who, method, path, text)
                elif re.search("{(run|claim|token)}", route):
                    assert status == 404, (method, path, text)
    assert everything() == before
    assert call(fleet, "GET", "/api/v1/runs/r", tokens["viewer"])[0] == 200
    assert SECRET in call(fleet, "GET", "/api/v1/recall?text=confidential", owners_token)[1]
    run.cancel()
    assert owner.audit().violations == []


def test_commands_wait_for_an_operator_unless_the_token_has_the_shell_grant(fleet, tmp_path):
    plan = {
        "tasks": [
            {"id": "command", "run": "echo >> ran"},
            {"id": "check", "tool": "echo", "verify": "echo >> ran"},
            {"id": "steered", "tool": "echo", "env": {"PATH": "."}},
            {"id": "peeking", "tool": "echo", "verify": {"file": "../x"}},
            {
                "id": "tool",
                "tool": "fan_out",
                "args": {"tasks": [{"id": "added", "run": "echo >> ran"}]},
            },
        ]
    }
    agent, _ = holder(fleet, "agent")
    run = agent.start(plan, workspace=tmp_path)
    run.extend([{"id": "extended", "run": "echo >> ran"}])
    assert finish(run).state == "blocked"
    assert [task for task, state in states(run).items() if state != "held"] == ["tool"]
    assert lines(tmp_path / "ran") == []
    with pytest.raises(Refused, match="needs the role operator"):
        run.approve("command")
    with pytest.raises(Refused, match="Only an operator can weaken"):
        agent.start(
            {"tasks": [{"id": "a", "tool": "charge", "effect": "none"}]}, workspace=tmp_path
        )
    trusted, _ = holder(fleet, "agent", shell=True)
    assert (
        finish(trusted.start({"tasks": plan["tasks"][:2]}, workspace=tmp_path)).state == "succeeded"
    )


def test_an_agents_procedures_are_only_proposed(fleet, tmp_path):
    name = new_id()
    own = {"id": name, "when": {"exit_code": 88}, "repair": [{"id": "r", "run": "touch fixed"}]}
    plan = {"tasks": [{"id": "a", "run": "exit 88"}], "procedures": [own]}
    run = holder(fleet, "agent", shell=True)[0].start(plan, workspace=tmp_path)
    assert f"{name} fits, and waits for approval" in finish(run).attention[0].reason


def test_a_tenant_gets_a_workspace_of_its_own_and_cannot_name_anothers(fleet):
    (one, token), (other, _) = (holder(fleet, "operator", new_id()) for _ in range(2))
    plan = {"tasks": [{"id": "a", "run": "touch made"}]}
    made = json.loads(call(fleet, "POST", "/api/v1/runs", token, {"plan": plan})[1])
    assert finish(one.run(made["id"])).state == "succeeded"
    for folder in (made["workspace"], fleet.home.path):
        with pytest.raises(Refused, match="another tenant"):
            other.start(plan, workspace=folder)
    with pytest.raises(Refused, match="another tenant"):
        other.tokens.create("operator", tenant="default")
    assert one.audit().violations == []


def test_a_token_is_stored_as_a_hash_is_limited_and_ends_when_revoked(new_fleet):
    fleet = new_fleet(AGENTTRACE_RATE_LIMIT="1")
    made = fleet.json("token", "create", "--tenant", "acme", "--role", "viewer")
    as_viewer = {"AGENTTRACE_TOKEN": made["token"]}
    assert "role operator" in fleet.cli("token", "list", env=as_viewer, expect=2).stderr
    stored = b"".join(path.read_bytes() for path in fleet.home.data.rglob("*.aof"))
    assert made["id"].encode() in stored
    assert made["token"].encode() not in stored
    until(lambda: call(fleet, "GET", "/api/v1/runs", made["token"])[0] == 429)
    assert made["token"] not in fleet.cli("token", "list").stdout
    fleet.cli("token", "revoke", made["id"])
    assert "revoked" in fleet.cli("runs", env=as_viewer, expect=2).stderr


def test_no_path_leads_from_a_workspace_into_the_fleets_home(fleet):
    (theirs := fleet.home.path / "workspaces" / new_id()).mkdir(parents=True)
    (theirs / "private").write_text(SECRET)
    inside = str(theirs.relative_to(fleet.folder))
    tasks = [
        {"id": "cwd", "tool": "echo", "cwd": inside, "verify": {"file": "*"}},
        {"id": "file", "tool": "echo", "verify": {"file": f"{inside}/private", "contains": "c"}},
        {"id": "folder", "tool": "echo", "verify": {"file": inside}},
        {"id": "output", "tool": "echo", "outputs": f"{inside}/private"},
    ]
    stranger = holder(fleet, "agent", new_id())[0]
    failed = finish(stranger.start({"tasks": tasks}, workspace=fleet.folder)).attention
    assert ["inside the fleet's own folder" in item.reason for item in failed] == [True] * 4
    assert stranger.audit().violations == []


def test_extending_an_operators_run_gives_none_of_the_operators_rights(fleet, tmp_path):
    (tmp_path / "private").write_text(SECRET)
    agent = holder(fleet, "agent")[0]
    run = fleet.start(tmp_path, {"id": "open", "agent": "x"})
    command = {"id": "command", "run": "touch ran"}
    agent.run(run.id).extend(
        [
            {"id": "copy", "tool": "echo", "outputs": "private"},
            {"id": "proxy", "tool": "fan_out", "args": {"tasks": [command]}},
        ]
    )
    until(lambda: states(run)["copy"] == states(run)["proxy"] == "verified")
    assert states(run)["command"] == "held"
    with pytest.raises(Refused, match="was not kept"):
        run.artifact("copy", "private")

    guarded = fleet.start(tmp_path, {"id": "a", "tool": "echo"}, defaults={"approval": True})
    agent.run(guarded.id).extend([{"id": "b", "tool": "echo", "approval": False}])
    assert states(guarded) == {"a": "held", "b": "held"}
