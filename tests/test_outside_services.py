"""What the fleet assumes of FalkorDB, S3, a collector, a webhook's receiver and AppArmor."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import pytest
import standardwebhooks

from agenttrace import Refused
from agenttrace.client import doctor
from agenttrace.coordinator.reporting.reporter import outlets, protocol_warning
from agenttrace.coordinator.reporting.webhook import Webhook
from agenttrace.graph.blobs.bucket import Bucket
from agenttrace.graph.database.versions import judge_version
from agenttrace.views.runs import Event
from agenttrace.workers.tools import sandbox
from tests.programs import ROOT
from tests.serving import serving


@pytest.mark.parametrize(
    ("number", "warning"),
    [(42201, ""), (42200, ""), (43005, ""), (41407, "4.14.7, which is older"), (None, "hides")],
)
def test_a_falkordb_of_the_tested_line_is_accepted(number, warning):
    found = judge_version(number)
    assert [warning in text for text in found] == [True] * bool(warning)


@pytest.mark.parametrize(("number", "name"), [(60001, "6.0.1"), (21210, "2.12.10")])
def test_start_up_refuses_another_line_of_falkordb(database, number, name):
    store = database.store
    assert store.database.check_settings() == []
    said = store.database.primary_of().client.info("modules")
    [module] = [module for module in said["modules"] if module["name"] == "graph"]
    module["ver"] = number
    with (
        mock.patch.object(store.database.primary_of().client, "info", return_value=said),
        pytest.raises(Refused, match=f"FalkorDB {name}, .*falkordb-server:v4"),
    ):
        store.await_database()


@pytest.mark.parametrize(
    ("listing", "error", "words"),
    [
        ((200, "<R></R>"), FileNotFoundError, "p/key"),
        ((200, "<R><Contents><Key>p/key2</Key></Contents></R>"), FileNotFoundError, "p/key"),
        ((200, "<R><Contents><Key>p/key</Key></Contents></R>"), PermissionError, "403"),
        ((403, "<Error><Code>AccessDenied</Code></Error>"), OSError, "permission s3:ListBucket"),
        ((403, "<Error><Code>InvalidAccessKeyId</Code></Error>"), OSError, "InvalidAccessKeyId"),
    ],
)
def test_a_403_from_s3_means_missing_only_if_a_listing_agrees(monkeypatch, listing, error, words):
    def answer(method, path, _body):
        if method == "HEAD":
            return 403, ""
        assert parse_qs(urlsplit(path).query)["prefix"] == ["p/key"]
        return listing

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(answer) as url:
        keys = {"access_key_id": "a", "secret_access_key": "b", "region": "us-east-1"}
        bucket = Bucket("s3://blobs/p", keys | {"endpoint": url})
        with pytest.raises(error, match=words) as caught:
            bucket.open("key")
    assert caught.type is error


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"ENDPOINT": "x", "PROTOCOL": "grpc"}, "OTLP_PROTOCOL is grpc"),
        ({"TRACES_ENDPOINT": "x", "TRACES_PROTOCOL": "http/json"}, "TRACES_PROTOCOL is http/json"),
        ({"ENDPOINT": "x", "PROTOCOL": "grpc", "TRACES_PROTOCOL": "http/protobuf"}, ""),
        ({"ENDPOINT": "x"}, ""),
        ({"PROTOCOL": "grpc"}, ""),
    ],
)
def test_only_a_protocol_that_would_apply_to_our_spans_is_warned_of(variables, named):
    warning = protocol_warning({f"OTEL_EXPORTER_OTLP_{k}": v for k, v in variables.items()})
    assert (named in warning, bool(warning)) == (True, bool(named))


def test_the_coordinator_and_doctor_say_that_grpc_is_not_spoken(fleet, caplog):
    with serving(lambda *_: (200, "")) as url:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        with mock.patch.dict("os.environ", fleet.env | env, clear=True):
            assert len(outlets()) == 1
            findings = doctor.examine(fleet.client().fleet, is_remote=False)
    assert (findings[-1].name, findings[-1].state) == ("traces", "warning")
    assert "only as http/protobuf" in findings[-1].detail
    assert findings[-1].detail in caplog.messages


def posted_with(secret):
    seen = []

    def receive(headers, _path, body):
        seen.append((body, dict(headers)))
        return 200, ""

    ended = Event.model_construct(seq=1, at=datetime.now(UTC), task=None, to="succeeded")
    memory, run = SimpleNamespace(graph=SimpleNamespace(tenant="t")), SimpleNamespace(id="r", uid=1)
    with serving(receive, raw=True) as url:
        Webhook(url, secret).report(memory, run, [ended])
    return seen[0]


@pytest.mark.parametrize(
    "secret",
    [
        "whsec_" + b64encode(bytes(range(32))).decode(),
        "whsec_" + b64encode(bytes(range(32))).decode().rstrip("="),
        "whsec_" + b64encode(bytes(range(16))).decode().rstrip("="),
        "0123456789abcdef",
        "a plain secret of some length",
    ],
)
def test_the_standard_library_verifies_a_webhook_with_the_same_secret(secret):
    posted = posted_with(secret)
    assert standardwebhooks.Webhook(secret).verify(*posted)["type"] == "run.succeeded"
    if not secret.startswith("whsec_"):
        assert standardwebhooks.Webhook(secret.encode()).verify(*posted)


@pytest.mark.parametrize("secret", ["0123456789abcdefg", "!!!!-----????abcd", "密码" * 8])
def test_a_plain_secret_that_no_library_can_use_is_warned_of(secret, caplog):
    body, headers = posted_with(secret)
    assert "`whsec_` followed by the Base64" in caplog.text
    assert len(headers["webhook-signature"].split()) == 1
    advised = "whsec_" + b64encode(secret.encode()).decode()
    assert standardwebhooks.Webhook(advised).verify(body, headers)


@pytest.mark.parametrize("restricts", ["0", "1"])
def test_doctor_names_apparmor_where_it_blocks_bubblewrap(monkeypatch, tmp_path, restricts):
    said = "bwrap: setting up uid map: Permission denied"
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{said}' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / "switch").write_text(f"{restricts}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr(doctor, "why_unavailable", sandbox.why_unavailable.__wrapped__)
    detail = doctor._sandbox()
    assert detail.startswith(f"unavailable: {said}")
    [profile] = re.findall("'(abi .*)'", (ROOT / "docs/sandbox.md").read_text())
    assert (profile in detail) == (restricts == "1")
