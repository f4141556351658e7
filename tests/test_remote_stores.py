"""A fleet started by hand, on a database and a broker with TLS and passwords, and on S3."""

import json
import os
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest
import trustme
from playwright.sync_api import expect

from agenttrace import Client, Unavailable
from agenttrace.coordinator.celery_app import make_app
from agenttrace.deploy.local.services import binary
from agenttrace.graph.manager import Store
from agenttrace.system.settings import Settings
from tests.dashboard.browser import PROGRAMS, expect_download, launched, panel, tab
from tests.fleet import (
    Fleet,
    finish,
    first_pid,
    guard_and_slot,
    hang_once,
    kill,
    outcomes,
    until,
    wait_for_file,
)
from tests.programs import program
from tests.serving import free_ports

TOKEN, PASSWORD, KEY = "a-token-of-some-length", "p@ss/word", "a-secret-key"


def start(stack, folder, *argv):
    log = stack.enter_context((folder / "servers.log").open("ab"))
    server = stack.enter_context(subprocess.Popen(argv, cwd=folder, stdout=log, stderr=log))
    stack.callback(server.kill)


def start_redis(stack, folder, port, *more):
    tls = [
        "--tls-cert-file",
        "server.pem",
        "--tls-key-file",
        "server.pem",
        "--tls-auth-clients",
        "no",
    ]
    listen = ["--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--save", ""]
    start(stack, folder, program("redis-server"), *listen, *tls, "--requirepass", PASSWORD, *more)
    return f"rediss://:p%40ss%2Fword@127.0.0.1:{port}?ssl_ca_certs={folder}/ca.pem"


def start_s3(stack, folder, address="127.0.0.1"):
    credentials = [{"accessKey": "fleet", "secretKey": KEY}]
    identity = {"name": "fleet", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = [
        f"-{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    start(
        stack,
        folder,
        *(program("weed"), "server", "-dir=.", f"-ip={address}", f"-ip.bind={address}"),
        *("-s3", "-s3.config=s3.json", "-master.volumeSizeLimitMB=16", "-volume.max=20"),
        *(f"{part}={port}" for part, port in ports.items()),
        *("-s3.port.iceberg=0", "-master.raftHashicorp", "-master.telemetry=false"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
    )
    return f"http://{address}:{ports['-s3.port']}"


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    with ExitStack() as stack:
        endpoint = start_s3(stack, folder)
        database, broker, api = free_ports(3)
        module = "--loadmodule", binary("falkordb.so"), "RESULTSET_SIZE", "-1"
        fleet = Fleet(
            folder,
            AGENTTRACE_GRAPH_URL=start_redis(stack, folder, database, *module),
            AGENTTRACE_BROKER_URL=start_redis(stack, folder, broker),
            AGENTTRACE_BLOBS="s3://blobs/fleet",
            AGENTTRACE_S3_ENDPOINT=endpoint,
            AGENTTRACE_S3_ACCESS_KEY_ID="fleet",
            AGENTTRACE_S3_SECRET_ACCESS_KEY=KEY,
            AGENTTRACE_TOKEN=TOKEN,
            no_proxy="127.0.0.1",
        )
        stack.callback(fleet.close)
        fleet.expects_clean_audit = False  # of a local fleet
        fleet.store = Store(Settings.from_environment(fleet.env))
        fleet.spawn("coordinator")
        for role in ("executor", "verifier", "recovery"):
            fleet.spawn("worker", role)
        fleet.spawn("api", "--port", api)
        fleet.client = lambda: Client(f"http://127.0.0.1:{api}", TOKEN)

        def is_up():
            with suppress(Unavailable):
                blobs = fleet.store.memory("default").blobs
                blobs.delete(blobs.put(b"\0"))
                return len(fleet.client().fleet().members) == 4

        until(is_up, pause=0.3)
        yield fleet
        assert fleet.client().audit().violations == []


def test_logs_results_and_artifacts_go_through_s3(remote, new_fleet, tmp_path):
    script = f"echo one; {wait_for_file('more')}; echo two; {wait_for_file('go')}; env; seq 400000"
    script += ' | tee out; echo "[$(seq -s , 2000)]" > "$AGENTTRACE_RESULT"'
    run = remote.start(tmp_path, {"id": "a", "run": script, "outputs": "out"})
    until(lambda: b"".join(run.logs("a")) == b"one\n")
    (tmp_path / "more").touch()
    until(lambda: b"".join(run.logs("a")) == b"one\ntwo\n")
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    log, blobs = b"".join(run.logs("a")), remote.store.memory("default").blobs
    assert log.endswith(written := (tmp_path / "out").read_bytes())
    assert [secret for secret in (KEY, "p%40ss", TOKEN) if secret.encode() in log] == []
    assert run.result("a") == list(range(1, 2001))
    assert run.artifact("a", "out") == written
    assert len(list(blobs.references())) == 3
    assert not (remote.home.path / "blobs").exists()
    key = remote.store.memory("default").graph.run(run.id).task_key("a")
    until(lambda: key not in dict(blobs.live_logs()))

    remote.cli("backup", tmp_path / "backup")
    local = new_fleet()
    local.cli("restore", tmp_path / "backup")
    assert b"".join(local.client().run(run.id).logs("a")) == log
    until(lambda: remote.client().prune(0) and not list(blobs.references()), pause=0.5)


def test_a_carried_run_is_archived_to_s3_and_read_backed_up_and_pruned(remote, new_fleet, tmp_path):
    client, memory = remote.client(), remote.store.memory("default")
    (tmp_path / "in").write_bytes(content := os.urandom(3 << 20))  # several reads of S3
    many = "mkdir out; cp in out/小; for n in $(seq 20); do seq $n > out/$n; done; seq 900"
    tasks = [
        {"id": "a", "run": many, "inputs": "in", "outputs": "out"},
        {"id": "b", "needs": "a", "run": f"cmp in out/小 && test -e {tmp_path}/fixed"},
    ]
    plan = {"files": "carried", "defaults": {"effect": "idempotent"}, "tasks": tasks}
    run = client.start(plan, workspace=tmp_path)
    assert finish(run).state == "failed"

    def seen(run):
        log, events = b"".join(run.logs("a")), list(run.history())
        return log, events, run.why("b").attempts, run.artifact("a", "out/小") == content

    before = seen(run)
    assert client.archive(run.id).runs == 1
    client.prune(older_than="1h")  # which must spare what only the archive names
    assert client.start(plan, id=run.id, workspace=tmp_path).status().archived
    assert (seen(run), client.audit().violations) == (before, [])
    assert not (remote.home.path / "blobs").exists()

    remote.cli("backup", tmp_path / "backup")
    local = new_fleet()
    local.cli("restore", tmp_path / "backup")
    assert seen(local.client().run(run.id)) == before

    (tmp_path / "fixed").touch()
    run.retry()
    assert finish(run).state == "succeeded"
    assert client.archive(run.id).runs == 1
    assert "out/小" in run.download("a", tmp_path / "fetched")
    until(lambda: client.prune(0) and not list(memory.blobs.references()), pause=0.5)


def test_a_guard_stores_the_log_of_a_slot_that_had_used_s3_before_it_forked(remote, tmp_path):
    service = {"id": "service", "run": "seq 2000; sleep 600 & echo $! > service"}
    victim = {"id": "a", "needs": "service", "run": f"seq 2000; {hang_once()}", "lease": "1h"}
    run = remote.start(tmp_path, service, victim)  # a guard that has a service is replaced
    try:
        pid = first_pid(tmp_path / "pid")
        until(lambda: b"".join(run.logs("a")).endswith(b"2000\n"))
        kill(guard_and_slot(pid)[1])
        assert finish(run).state == "succeeded"
    finally:
        kill(psutil.Process(first_pid(tmp_path / "service")))
    assert outcomes(run, "a") == ["interrupted", "succeeded"]
    assert b"".join(run.logs("a", attempt=1)).split() == [b"%d" % n for n in range(1, 2001)]


@pytest.mark.parametrize(("name", "value"), [("ENDPOINT", "no address"), ("ENDPIONT", "http://a")])
def test_a_worker_refuses_a_wrong_s3_setting(remote, name, value):
    said = remote.cli("worker", "executor", env={f"AGENTTRACE_S3_{name}": value}, expect=2).stderr
    assert "AGENTTRACE_S3_" in said
    assert "Traceback" not in said


def test_doctor_names_a_wrong_password_certificate_or_key(remote):
    assert remote.json("doctor")["ok"]
    url = remote.env["AGENTTRACE_GRAPH_URL"]
    for name, value, cause in (
        ("GRAPH_URL", url.replace("p%40ss", "guess"), "invalid username-password"),
        ("GRAPH_URL", url.replace("ca.pem", "other.pem"), "certificate verify failed"),
        ("S3_SECRET_ACCESS_KEY", "guess", "blob store at s3://blobs/fleet"),
    ):
        said = remote.cli("doctor", env={f"AGENTTRACE_{name}": value}, expect=4).stdout
        assert cause in said
        assert "guess" not in said


@pytest.mark.parametrize(("right", "wrong"), [("ca.pem", "other.pem"), ("127.0.0.1", "localhost")])
def test_celery_checks_the_brokers_certificate(remote, right, wrong):
    url = remote.env["AGENTTRACE_BROKER_URL"].replace(right, wrong)
    with make_app(url).connection() as connection, pytest.raises(Exception, match="certificate"):
        connection.connect()


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_dashboard_reads_logs_and_artifacts_from_s3(remote, tmp_path, name):
    script = f"echo one; {wait_for_file('go')}; seq 5000 | tee out"
    check = f"echo checking; {wait_for_file('pass')}"
    run = remote.start(tmp_path, {"id": "a", "run": script, "outputs": "out", "verify": check})
    address = remote.client().ui().replace("/#", f"/runs/{run.id}?task=a#")
    with launched(name) as browser, tab(browser, address) as page:
        expect(panel(page).get_by_label("Log", exact=True)).to_have_text("one")
        (tmp_path / "go").touch()
        expect(panel(page).get_by_label("Log", exact=True)).to_contain_text("4999 5000")
        expect(panel(page).get_by_label("The check's log")).to_have_text("checking")
        (tmp_path / "pass").touch()
        expect_download(page, "out", (tmp_path / "out").read_bytes())
    memory = remote.store.memory("default")
    key = memory.graph.run(run.id).task_key("a")
    until(lambda: key not in dict(memory.blobs.live_logs()))
