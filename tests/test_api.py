"""The HTTP API, as a program in any language sees it."""

import http.client
import json
import re
import socket
from contextlib import closing

from agenttrace.api import following
from tests.fleet import finish, until, wait_for_file


def connect(fleet):
    return closing(
        http.client.HTTPConnection(fleet.home.api_url.read_text().removeprefix("http://"))
    )


def call(fleet, method, path, body=None, token=None, **headers):
    token = fleet.home.token.read_text() if token is None else token
    headers |= {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    with connect(fleet) as connection:
        connection.request(
            method, path, body if isinstance(body, str | None) else json.dumps(body), headers
        )
        response = connection.getresponse()
        content = response.read().decode()
    kind = response.headers.get_content_type()
    return response.status, kind, json.loads(content) if "json" in kind else content


def test_every_route_needs_the_token(fleet):
    paths = call(fleet, "GET", "/openapi.json", token="")[2]["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/api")]
    assert len(routes) > 15
    for method, path in routes:
        for token in ("", "wrong", "é"):
            answer = call(fleet, method.upper(), re.sub(r"{\w+}", "x", path), "{", token)
            assert answer[:2] == (401, "application/problem+json")
    assert [call(fleet, "GET", path, token="")[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_plan_is_taken_as_text_and_its_faults_are_a_problem_document(fleet, tmp_path):
    body = {
        "plan": "tasks:\n- id: a\n  run: true\n  needs: b",
        "workspace": str(tmp_path),
        "id": "text",
    }
    status, kind, problem = call(fleet, "POST", "/api/v1/runs", body)
    assert (status, kind, problem["faults"][0]["line"]) == (422, "application/problem+json", 4)
    assert call(fleet, "GET", "/api/v1/runs/text")[:2] == (404, "application/problem+json")
    assert (
        call(fleet, "POST", "/api/v1/runs", body | {"plan": "tasks: [{id: a, run: true}]"})[0]
        == 201
    )
    assert finish(fleet.client().run("text")).state == "succeeded"
    for bad in (
        "{",
        {"plan": {"tasks": [{"id": "a", "run": "x"}]}, "workspace": "here"},
        {"plan": {}, "id": "\ud800"},
    ):
        assert call(fleet, "POST", "/api/v1/runs", bad)[:2] == (400, "application/problem+json")


def test_lists_are_paged(fleet, tmp_path):
    runs = [
        fleet.start(tmp_path, *({"id": name, "run": "true"} for name in "abc")) for _ in range(2)
    ]
    first = call(fleet, "GET", "/api/v1/runs?limit=1")[2]
    second = call(fleet, "GET", f"/api/v1/runs?limit=1&after={first['next']}")[2]
    assert [page["runs"][0]["id"] for page in (second, first)] == [run.id for run in runs]
    first = call(fleet, "GET", f"/api/v1/runs/{runs[0].id}/tasks?limit=2")[2]
    second = call(fleet, "GET", f"/api/v1/runs/{runs[0].id}/tasks?limit=2&after={first['next']}")[2]
    assert ([task["id"] for task in first["tasks"] + second["tasks"]], second["next"]) == (
        ["a", "b", "c"],
        None,
    )


def test_the_event_stream_resumes_after_the_last_event_id_and_follows_the_run(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": wait_for_file("go")})
    headers = {"Authorization": f"Bearer {fleet.home.token.read_text()}", "Last-Event-ID": "2"}
    with connect(fleet) as connection:
        connection.request("GET", f"/api/v1/runs/{run.id}/events", headers=headers)
        stream = connection.getresponse()
        assert until(lambda: re.match(rb"id: (\d+)", stream.readline()))[1] == b"3"
        (tmp_path / "go").touch()
        events = [json.loads(line[5:]) for line in stream if line.startswith(b"data:")]
    assert [(e["seq"], e["kind"]) for e in events] == [
        (3, "started"),
        (4, "finished"),
        (5, "run_succeeded"),
    ]


def test_with_the_database_down_commands_exit_4_and_name_it(new_fleet, tmp_path):
    fleet = new_fleet()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        addresses = {
            "AGENTTRACE_GRAPH_URL": f"unix://:hunter2@{tmp_path}/none",
            "AGENTTRACE_BROKER_URL": f"unix://{tmp_path}/none",
            "AGENTTRACE_TOKEN": "t" * 16,
        }
        fleet.spawn("api", "--fd", listener.fileno(), env=addresses, pass_fds=[listener.fileno()])
        remote = {
            "AGENTTRACE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "AGENTTRACE_TOKEN": "t" * 16,
        }
    [line] = fleet.cli("status", "x", env=remote, expect=4).stderr.splitlines()
    assert line.startswith("The database (FalkorDB at")
    assert "hunter2" not in line
    assert "database" in fleet.cli("doctor", env=addresses, expect=4).stdout
    assert "token" in fleet.cli("runs", env=remote | {"AGENTTRACE_TOKEN": "x"}, expect=2).stderr


def test_a_wait_looks_more_often_as_the_end_of_the_run_comes_near():
    assert following.pause(1, 100, 1) < following.pause(1, 100, 100) < following.pause(1, 100, 50)
    assert following.pause(0, 1000, 1000) > following.pause(0, 10, 10)
    assert following.pause(3600, 100, 99) == following.LAST_POLL_SECONDS
