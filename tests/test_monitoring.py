"""Flower, metrics, readiness, traces, logs and the webhook."""

import json
import re
import subprocess
from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from standardwebhooks import Webhook

from tests.fleet import (
    Fleet,
    finish,
    first_pid,
    guard_and_slot,
    hang_once,
    kill,
    until,
    wait_for_file,
)
from tests.programs import ROOT, program
from tests.serving import fetch, free_ports, samples, serving
from tests.test_docs import block

SECRET = "whsec_" + b64encode(b"a secret of some length").decode()


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    seen = SimpleNamespace(hooks=[], spans=[], refused=[], is_down=False)

    def receive(headers, path, body):
        if path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                seen.spans += resource.scope_spans[0].spans
        elif seen.is_down:
            seen.refused.append(headers["webhook-id"])
            return 500, ""
        else:
            message = Webhook(SECRET).verify(body, dict(headers))
            seen.hooks.append(message | {"id": headers["webhook-id"]})
        return 200, ""

    with serving(receive, raw=True) as url:
        seen.fleet = fleet = Fleet(
            tmp_path_factory.mktemp("watched"),
            AGENTTRACE_WEBHOOK_URL=f"{url}/hook",
            AGENTTRACE_WEBHOOK_SECRET=SECRET,
            AGENTTRACE_LOG_FORMAT="json",
            OTEL_EXPORTER_OTLP_ENDPOINT=url,
            no_proxy="127.0.0.1",
        )
        seen.api = fleet.up(flower=True, coordinators=2).home.api_url.read_text()
        yield seen
        fleet.close()


def test_flower_shows_the_three_pools_and_what_each_message_is_for(watched, tmp_path):
    listed = watched.fleet.json("ps")
    url, login = listed["flower_url"], listed["flower_login"]
    assert url.startswith("http://127.0.0.1:")
    assert watched.fleet.client().fleet().flower_url == url
    assert [fetch(f"{url}/api/workers", wrong)[0] for wrong in (None, "agenttrace:x")] == [401, 401]

    def workers():
        return json.loads(fetch(f"{url}/api/workers?refresh=1", login)[1])

    found = until(lambda: len(found := workers()) == 3 and found)
    queues = {worker["active_queues"][0]["name"] for worker in found.values()}
    assert queues == {"executor.default", "verifier.default", "recovery.default"}
    assert fetch(f"{url}/api/worker/shutdown/{next(iter(found))}", login, "POST")[0] == 403

    sent = set()

    def finished():
        """Flower switches the workers' events on within seconds, and hears of a run late."""
        run = watched.fleet.start(tmp_path, {"id": "greet", "run": "true", "verify": "true"})
        finish(run)
        sent.add(f"default/{run.id}: greet")
        tasks = json.loads(fetch(f"{url}/api/tasks?state=SUCCESS", login)[1]).values()
        return {task["name"] for task in tasks if task["args"] in sent}

    until(lambda: "agenttrace.execute" in finished(), pause=0.5)


def test_a_run_leaves_metrics_spans_and_log_lines(watched, tmp_path):
    before = samples(watched.api)
    run = watched.fleet.start(
        tmp_path,
        {"id": "lost", "run": hang_once(), "verify": ["true", "sleep 0.2"]},
        {"id": "wrong", "run": "true", "verify": "false"},
    )
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    assert finish(run).state == "failed"

    def more(name, *labels):
        key = f"agenttrace_{name}", *labels
        return after[key] - before[key]

    until(lambda: samples(watched.api)["agenttrace_runs_ended_total", "failed"])
    after = samples(watched.api)
    ended = [
        more("attempts_total", outcome) for outcome in ("succeeded", "interrupted", "rejected")
    ]
    assert ended == [2, 1, 1]
    assert (more("attempt_seconds_count"), more("verification_seconds_count")) == (3, 2)
    assert more("verification_seconds_sum") >= 0.2
    assert run.id not in fetch(f"{watched.api}/metrics")[1]

    def spans():
        about = [{a.key: a.value.string_value for a in s.attributes} for s in watched.spans]
        return [
            s for s, a in zip(watched.spans, about, strict=False) if a["agenttrace.run"] == run.id
        ]

    until(lambda: any(span.name.startswith("run") for span in spans()))
    names = {span.span_id: span.name for span in spans()}
    tree = {s.span_id: (names.get(s.parent_span_id, ""), s.name, s.status.code) for s in spans()}
    ok, error = 1, 2
    assert sorted(tree.values()) == [
        ("", "run plan", error),
        ("attempt lost", "check", ok),
        ("attempt lost", "check", ok),
        ("attempt wrong", "check", error),
        ("run plan", "attempt lost", ok),
        ("run plan", "attempt lost", error),
        ("run plan", "attempt wrong", ok),
    ]
    assert len({span.trace_id for span in spans()}) == 1

    run.cancel()
    [_, later] = until(
        lambda: len(found := [s for s in spans() if s.name == "run plan"]) > 1 and found
    )
    assert (names.get(later.span_id), names[later.parent_span_id]) == (None, "run plan")

    def logged(role):
        parsed = [json.loads(line) for line in watched.fleet.log(role).splitlines() if line]
        return {(e["task"], e["attempt"], e["message"]) for e in parsed if e.get("run") == run.id}

    assert ("lost", 2, "attempt succeeded") in logged("executor")
    assert logged("verifier") == {("lost", 2, "verified"), ("wrong", 1, "rejected")}
    assert logged("recovery") == {("lost", 1, "ruled retry"), ("wrong", 1, "ruled fail")}


def test_the_webhook_is_signed_and_outlasts_an_outage(watched, tmp_path):
    def messages():
        return {hook["id"]: hook for hook in watched.hooks if hook["data"]["run"] == run.id}

    task = {"id": "ask", "run": "env > env", "approval": True}
    run = watched.fleet.start(tmp_path, task)
    [asking] = until(messages).values()
    assert (asking["type"], asking["data"]["tasks"][0]["task"]) == ("run.needs_operator", "ask")
    watched.is_down = True
    run.approve("ask")
    finish(run)
    until(lambda: watched.refused)
    watched.is_down = False
    assert until(lambda: messages().get(watched.refused[0]))["type"] == "run.succeeded"
    assert len(messages()) == 2
    shown = json.loads(block("docs/monitoring.md", "json"))
    assert shown["data"].keys() == messages()[watched.refused[0]]["data"].keys()
    assert SECRET not in (tmp_path / "env").read_text()


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AGENTTRACE_WEBHOOK_SECRET": ""}, "SECRET needs at least 16"),
        ({"AGENTTRACE_WEBHOOK_URL": "127.0.0.1/hook"}, "must be an http"),
        ({"AGENTTRACE_BLOBS": "gs://bucket"}, "a folder, or an s3"),
        ({"AGENTTRACE_GRAPH_URL": "redis://:a/b@127.0.0.1"}, "In a password"),
        ({"AGENTTRACE_LOG_FORMAT": "xml"}, "text or json"),
    ],
)
def test_a_role_refuses_a_bad_setting(watched, variables, cause):
    env = watched.fleet.home.addresses | variables
    assert cause in watched.fleet.cli("coordinator", env=env, expect=2).stderr


def test_readiness_names_a_stalled_pool_and_the_fleet_says_who_holds_what(watched, tmp_path):
    fleet, ready = watched.fleet, f"{watched.api}/readyz"
    run = fleet.start(tmp_path, {"id": "a", "run": "true", "pool": "gpu"})
    until(lambda: fetch(ready)[0] == 503)
    assert "The executor pool gpu is stalled: no worker is running" in fetch(ready)[1]
    assert fetch(f"{ready}?pools=false")[0] == 200
    until(
        lambda: (
            samples(watched.api).get(("agenttrace_oldest_wait_seconds", "gpu", "executor"), 0) > 1
        )
    )
    assert samples(watched.api)["agenttrace_pool_stalled", "gpu", "executor"] == 1
    run.cancel()
    until(lambda: fetch(ready)[0] == 200)

    run = fleet.start(tmp_path, {"id": "b", "run": "true", "verify": wait_for_file("go")})
    [hold] = until(lambda: [h for h in fleet.client().fleet().holds if h.state == "verifying"])
    assert (hold.run, hold.task, hold.holder.partition("-")[0]) == (run.id, "b", "verifier")
    (tmp_path / "go").touch()
    finish(run)


def test_doctor_names_a_worker_that_sees_other_workspaces(watched, tmp_path):
    fleet = watched.fleet
    assert fleet.json("doctor")["ok"]
    elsewhere = fleet.home.addresses | {"AGENTTRACE_HOME": str(tmp_path)}
    worker = fleet.spawn("worker", "executor", "--pool", "far", env=elsewhere)
    until(lambda: fleet.client().fleet().unshared)
    said = fleet.cli("doctor", expect=2).stdout
    assert f"executor-{worker.pid}" in said
    assert "other workspaces than the API" in said
    assert "other blobs" not in said
    worker.terminate()
    assert worker.wait(60) == 0


def test_prometheus_scrapes_the_metrics_and_raises_an_alert(watched, tmp_path):
    rules, [port] = ROOT / "deploy/alerts.yaml", free_ports(1)
    names = {name for name, *_ in samples(watched.api)}
    assert set(re.findall(r"agenttrace_\w+", rules.read_text())) <= names
    target = {"targets": [watched.api.removeprefix("http://")]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "agenttrace", "static_configs": [target]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    run = watched.fleet.start(tmp_path, {"id": "a", "run": "kill -9 $$", "effect": "external"})

    def alerts():
        with suppress(ConnectionError):
            return fetch(f"http://127.0.0.1:{port}/api/v1/alerts")[1]
        return ""

    argv = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(argv, cwd=tmp_path) as server:
        try:
            until(lambda: "AgentTraceUncertainEffect" in alerts(), pause=0.3)
        finally:
            server.kill()
    run.cancel()
