"""Sentinels that somebody set up by hand: with TLS, and a password of their own."""

from contextlib import ExitStack, suppress

import redis
import trustme

from agenttrace import Client, Unavailable
from agenttrace.deploy.local.services import MODULE, binary
from tests.fleet import Fleet, finish, until
from tests.programs import program
from tests.serving import free_ports
from tests.test_remote_stores import PASSWORD, TOKEN, start

TLS = """
bind 127.0.0.1
port 0
tls-port {port}
tls-cert-file {folder}/server.pem
tls-key-file {folder}/server.pem
tls-ca-cert-file {folder}/ca.pem
tls-auth-clients no
tls-replication yes
"""


def serve(stack, folder, port, lines, *arguments):
    (own := folder / str(port)).mkdir()
    (own / "redis.conf").write_text(TLS.format(port=port, folder=folder) + "\n".join(lines))
    start(stack, own, program("redis-server"), "redis.conf", *arguments)


def test_a_fleet_works_and_follows_a_planned_switch_over_tls(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    primary, replica, broker, sentinel, api = free_ports(5)
    common = [f"requirepass {PASSWORD}", f"masterauth {PASSWORD}", "repl-diskless-sync-delay 0"]
    module = "--loadmodule", binary("falkordb.so"), *MODULE
    watching = ["requirepass another"]
    for name, port in {"graphs": primary, "queues": broker}.items():
        watching += [f"sentinel monitor {name} 127.0.0.1 {port} 1"]
        watching += [f"sentinel auth-pass {name} {PASSWORD}"]
    watching += [f"sentinel known-replica graphs 127.0.0.1 {replica}"]
    url = f"rediss+sentinel://:p%40ss%2Fword@127.0.0.1:{sentinel}/NAME"
    url += f"?sentinel_password=another&ssl_ca_certs={tmp_path}/ca.pem"
    with ExitStack() as stack:
        serve(stack, tmp_path, primary, common, *module)
        serve(stack, tmp_path, replica, [*common, f"replicaof 127.0.0.1 {primary}"], *module)
        serve(stack, tmp_path, broker, common)
        serve(stack, tmp_path, sentinel, watching, "--sentinel")
        fleet = Fleet(
            tmp_path,
            AGENTTRACE_GRAPH_URL=url.replace("NAME", "graphs"),
            AGENTTRACE_BROKER_URL=url.replace("NAME", "queues"),
            AGENTTRACE_TOKEN=TOKEN,
        )
        stack.callback(fleet.close)
        fleet.expects_clean_audit = False  # of a local fleet
        for role in (["coordinator"], ["worker", "executor"], ["api", "--port", api]):
            fleet.spawn(*role)
        client = Client(f"http://127.0.0.1:{api}", TOKEN)

        def works():
            with suppress(Unavailable):
                plan = {"tasks": [{"id": "a", "run": "true"}]}
                return finish(client.start(plan, workspace=tmp_path)).state == "succeeded"

        until(works)
        report = fleet.cli("doctor").stdout
        for risk in ("1 are too few", "has appendonly no", "It has no replica"):
            assert risk in report
        for wrong, cause in {"=another": "invalid username", "/ca.pem": "verify failed"}.items():
            other = fleet.env["AGENTTRACE_GRAPH_URL"].replace(wrong, f"{wrong[0]}other.pem")
            assert (
                cause in fleet.cli("doctor", env={"AGENTTRACE_GRAPH_URL": other}, expect=4).stdout
            )

        tls = {"ssl": True, "ssl_ca_certs": str(tmp_path / "ca.pem")}
        chooser = stack.enter_context(redis.Redis("127.0.0.1", sentinel, password="another", **tls))

        def switches():
            with suppress(redis.ResponseError):  # until it has heard from the replica
                return chooser.execute_command("SENTINEL FAILOVER", "graphs")

        until(switches)
        until(lambda: chooser.sentinel_master("graphs")["port"] == replica)
        until(works)
        assert client.audit().violations == []
