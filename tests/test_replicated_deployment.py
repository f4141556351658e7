"""The replicated Compose file and manifests: validated, and run while machines are lost."""

import json
import re
import shlex
import time
from collections import Counter
from contextlib import ExitStack, suppress
from ipaddress import ip_address, ip_network

import kubernetes_validate
import pytest

from agenttrace import Unavailable
from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.celery_app import make_app
from agenttrace.deploy.local.replication import TIMING
from agenttrace.deploy.local.services import binary
from agenttrace.graph.blobs.bucket import Bucket
from agenttrace.text.keys import new_id
from tests.cluster import SECRETS
from tests.fleet import LEDGER, PROBE, finish, lines, outcomes, states, until, wait_for_file
from tests.programs import ROOT
from tests.replicated import (
    BROKERS,
    COMPOSE,
    DATABASES,
    MANIFESTS,
    SENTINELS,
    SERVERS,
    Replicated,
    of_kind,
    pods,
)
from tests.serving import fetch, free_ports
from tests.test_deployment import KUBERNETES, ROLES, compose, composed
from tests.test_remote_stores import KEY, start, start_s3

OURS = sorted(ROLES - {"database", "broker"})
SLOTS = 4  # of an executor


def test_both_files_run_the_same_servers_and_the_roles_of_the_plain_files():
    plain, services, manifests = composed(), composed(COMPOSE), pods()
    assert services.keys() == manifests.keys() == {*SERVERS, *OURS}
    for name, service in services.items():
        pod = manifests[name]
        like = plain[name.partition("-")[0].replace("sentinel", "broker")]
        assert service.image == pod.image == like.image
        if name in SERVERS:
            assert (service.entrypoint, service.health) == (pod.entrypoint, pod.health)
            assert (service.env, service.volumes.keys()) == (pod.env, pod.volumes.keys())
            assert service.files == {place: str(file) for place, file in pod.files.items()}
        else:
            assert pod.arguments[: len(like.arguments)] == service.arguments == like.arguments
            for address in ("AGENTTRACE_GRAPH_URL", "AGENTTRACE_BROKER_URL"):
                assert service.env[address] == pod.env[address]
    disks = [volume for name in SERVERS for volume in services[name].volumes.values()]
    assert len(set(disks)) == len(DATABASES + SENTINELS)


def test_each_database_is_set_like_the_plain_one():
    script = shlex.join((ROOT / "deploy/server.sh").read_text().replace("\\\n", "").split())
    settings = composed()["database"].entrypoint[-1].partition('--save "" ')[2]
    assert "--loadmodule" in settings
    assert settings in script


def test_compose_gives_each_server_a_name_that_outlives_it():
    config = json.loads(compose("config", "--format=json", file=COMPOSE).stdout)
    services, [ranges] = config["services"], config["networks"]["default"]["ipam"]["config"]
    fixed = {name: services[name]["networks"]["default"]["ipv4_address"] for name in SERVERS}
    assert [services[name]["hostname"] for name in SERVERS] == SERVERS
    assert len(set(fixed.values())) == len(SERVERS)
    for address in map(ip_address, fixed.values()):
        assert address in ip_network(ranges["subnet"])
        assert address not in ip_network(ranges["ip_range"])
    for service in services.values():
        assert dict(entry.split("=") for entry in service["extra_hosts"]) == fixed


def test_the_manifests_fit_the_schemas_and_give_each_server_a_name_that_outlives_it():
    for item in MANIFESTS:
        kubernetes_validate.validate(item, "1.33", strict=True)
    for name in SERVERS:
        assert of_kind("Service")[name] == {
            "selector": {"statefulset.kubernetes.io/pod-name": name},
            "ports": [{"port": 26379 if name in SENTINELS else 6379}],
            "publishNotReadyAddresses": True,
        }
    assert {spec["podManagementPolicy"] for spec in of_kind("StatefulSet").values()} == {"Parallel"}


def test_the_manifests_need_no_one_node():
    scalers = of_kind("HorizontalPodAutoscaler")
    plain = of_kind("HorizontalPodAutoscaler", KUBERNETES)
    assert scalers == {name: spec | {"minReplicas": 2} for name, spec in plain.items()}
    assert "ReadWriteMany" not in json.dumps(MANIFESTS)
    needed = of_kind("StatefulSet") | of_kind("Deployment")
    del needed["flower"]  # it only looks on
    for name, spec in needed.items():
        pod, own = spec["template"]["spec"], spec["selector"]
        assert name in scalers or spec["replicas"] >= 2
        [rule] = (
            pod.get("topologySpreadConstraints")
            or pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        )
        assert (rule["topologyKey"], rule["labelSelector"]) == ("kubernetes.io/hostname", own)
        assert of_kind("PodDisruptionBudget")[name] == {"maxUnavailable": 1, "selector": own}


@pytest.mark.parametrize("client", ["ours", "celery"])
def test_a_sentinel_that_was_cut_off_does_not_lead_to_the_old_broker(client, tmp_path):
    """Two real sentinels that never meet, of which the first has missed a failover."""
    with ExitStack() as stack:
        old, new, *watching = free_ports(4)
        for port in (old, new, *watching):
            (tmp_path / f"{port}.conf").write_text(f"bind 127.0.0.1\nport {port}\n")
        for epoch, (port, primary) in enumerate(zip(watching, (old, new), strict=True)):
            with (tmp_path / f"{port}.conf").open("a") as file:
                file.write(f"sentinel monitor broker 127.0.0.1 {primary} 2\n")
                file.write(f"sentinel config-epoch broker {epoch}\n")
        for port in (old, new, *watching):
            mode = ["--sentinel"] if port in watching else ["--save", ""]
            start(stack, tmp_path, binary("redis-server"), f"{port}.conf", *mode)
            answered(Broker(f"redis://127.0.0.1:{port}").ping)
        url = f"redis+sentinel://{','.join(f'127.0.0.1:{port}' for port in watching)}/broker"
        if client == "ours":
            reached = stack.enter_context(Broker(url).redis)
        else:
            reached = stack.enter_context(make_app(url).connection()).default_channel.client
        assert reached.info("server")["tcp_port"] == new


def answered(request):
    def attempt():
        with suppress(Unavailable):
            return request() or True
        return None

    return until(attempt)


class Work:
    """A run of external tasks, which is under way when the fault comes."""

    def __init__(self, cluster, in_flight):
        self.client, name = cluster.client(), new_id()
        self.folder = cluster.volume("workspaces") / "default" / name
        self.workspace = f"/data/workspaces/default/{name}"
        held = f"hostname >> begun; {wait_for_file('fault')}; {LEDGER}"
        self.tasks = [
            {"id": "before", "run": LEDGER},
            *({"id": f"during{n}", "needs": "before", "run": held} for n in range(in_flight)),
            *({"id": f"after{n}", "needs": f"during{n}", "run": LEDGER} for n in range(in_flight)),
        ]
        self.run = self.start(self.tasks)
        until(lambda: len(lines(self.folder / "begun")) == in_flight)

    def start(self, tasks):
        defaults = {"effect": "external", "reconcile": PROBE, "lease": 10, "verify": "true"}
        plan, id = {"defaults": defaults, "tasks": tasks}, new_id()
        return answered(lambda: self.client.start(plan, workspace=self.workspace, id=id))

    def acknowledge(self):
        """A write that is the last before the fault."""
        self.last = self.start([{"id": "last", "run": LEDGER, "approval": True}])

    def go_on(self):
        (self.folder / "fault").touch()
        began = time.monotonic()
        assert finish(self.start([{"id": "new", "run": LEDGER}])).state == "succeeded"
        print(f"A new run had ended {time.monotonic() - began:.1f} s after the fault.")
        assert finish(self.run).state == "succeeded"
        print(f"The run under way had ended after {time.monotonic() - began:.1f} s.")

    def require_whole(self):
        until(lambda: states(self.last) == {"last": "held"})
        self.last.approve("last")
        assert finish(self.last).state == "succeeded"
        effects = ["last", "new", *(task["id"] for task in self.tasks)]
        assert sorted(lines(self.folder / "ledger")) == sorted(effects)
        assert set(states(self.run).values()) == {"verified"}
        assert outcomes(self.run, "before") == ["succeeded"]
        assert self.client.audit().violations == []
        until(lambda: self.client.fleet().warnings == [])


class TestFaults:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(tmp_path_factory):
        with Replicated(tmp_path_factory.mktemp("faults"), composed(COMPOSE)).running() as cluster:
            cluster.up(*SERVERS, *OURS)
            cluster.await_health()
            yield cluster
            printed = "".join(log.read_text() for log in cluster.folder.glob("*.log"))
            assert [name for name, secret in SECRETS.items() if secret in printed] == []

    def test_the_primary_is_lost_with_its_disk_and_returns_empty(self, cluster):
        old, _ = cluster.await_calm()
        work = Work(cluster, SLOTS)
        work.acknowledge()
        cluster.cut_power(old, "sentinel-0")
        cluster.wipe(old, "sentinel-0")
        work.go_on()

        cluster.up(old, "sentinel-0")
        new, _ = cluster.await_calm()
        assert new != old
        assert sorted(cluster.ask(old, "GRAPH.LIST")) == sorted(cluster.ask(new, "GRAPH.LIST"))
        work.require_whole()

    def test_a_worker_is_cut_off_with_the_primary_and_all_else_that_it_needs(self, cluster):
        old, broker = cluster.await_calm()
        beside = [cluster.start(name, host=old) for name in ("executor", "coordinator")]
        work = Work(cluster, 2 * SLOTS)
        assert Counter(lines(work.folder / "begun")) == {old: SLOTS, "executor": SLOTS}
        work.acknowledge()
        cluster.set_apart(side := [old, broker, "sentinel-0"])
        work.go_on()
        ends = Counter(outcomes(work.run, f"during{n}")[0] for n in range(2 * SLOTS))
        assert ends["interrupted"] >= SLOTS, "what it told the old primary does not count"

        cluster.set_apart(side, False)
        assert cluster.await_calm()[0] != old
        again = Work(cluster, 2 * SLOTS)  # needs its slots too
        (again.folder / "fault").touch()
        assert finish(again.run).state == "succeeded"
        work.require_whole()
        for process in beside:
            cluster.kill(process)

    def test_idle_workers_and_flower_follow_the_broker(self, cluster):
        def shown(run):
            login = f"agenttrace:{SECRETS['FLOWER_PASSWORD']}"
            tasks = json.loads(fetch(f"{cluster.url('flower', 5555)}/api/tasks", login)[1])
            return {task["name"] for task in tasks.values() if run.id in (task["args"] or "")}

        _, old = cluster.await_calm()
        work = Work(cluster, 0)
        assert finish(work.run).state == "succeeded"
        work.acknowledge()
        cluster.cut_power(old, "sentinel-0")
        work.go_on()
        # Flower misses what is sent before it has moved too.
        plain = {"id": "shown", "run": "true", "effect": "idempotent"}
        until(lambda: shown(finish(work.start([plain]))))

        cluster.up(old, "sentinel-0")
        assert cluster.await_calm()[1] != old
        work.require_whole()


class TestStarts:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(tmp_path_factory):
        with Replicated(tmp_path_factory.mktemp("starts"), pods()).running() as cluster:
            cluster.up(*SERVERS)
            assert cluster.await_calm() == ["database-0", "broker-0"]
            yield cluster

    @staticmethod
    def write(cluster):
        """Gives the primary, and a check that all servers still have what was written."""
        primary, _ = cluster.await_calm()
        cluster.ask(primary, "GRAPH.QUERY", graph := new_id(), "CREATE (:Kept)")

        def is_on(name):
            return graph in (cluster.ask(name, "GRAPH.LIST") or ())

        def require_kept():
            for name in set(DATABASES) & cluster.started.keys():
                until(lambda name=name: is_on(name))

        require_kept()
        return primary, require_kept

    def test_the_sentinels_are_set_like_the_local_ones(self, cluster):
        wanted = {**TIMING, "quorum": 2, "num-other-sentinels": 2}
        for name in SENTINELS:
            for group, members in (("database", DATABASES), ("broker", BROKERS)):
                words = cluster.ask(name, "SENTINEL", "MASTER", group)
                said = dict(zip(words[::2], words[1::2], strict=True))
                assert {setting: int(said[setting]) for setting in wanted} == wanted
                assert int(said["num-slaves"]) == len(members) - 1

    def test_a_primary_that_returns_empty_at_once_waits_for_the_failover(self, cluster):
        old, require_kept = self.write(cluster)
        identity = cluster.ask("sentinel-2", "SENTINEL", "MYID")
        cluster.cut_power(old)
        cluster.wipe(old)
        cluster.up(old)
        new, _ = cluster.await_calm()
        assert new != old
        require_kept()

        cluster.cut_power("sentinel-2")
        cluster.wipe("sentinel-2")
        cluster.up("sentinel-2")
        assert until(lambda: cluster.named_by("sentinel-2", "database")) == new
        assert until(lambda: cluster.ask("sentinel-2", "SENTINEL", "MYID")) == identity

    def test_a_primary_that_returns_with_its_data_lets_a_replica_take_over(self, cluster):
        old, require_kept = self.write(cluster)
        cluster.cut_power(old)
        cluster.up(old)
        assert cluster.await_calm()[0] != old
        require_kept()

    def test_a_replica_that_is_behind_or_empty_is_not_promoted_when_all_start_again(self, cluster):
        primary, _ = cluster.await_calm()
        behind, empty = (name for name in DATABASES if name != primary)
        cluster.stop(behind)
        _, require_kept = self.write(cluster)
        cluster.stop(*cluster.started)
        cluster.wipe(empty)
        cluster.up(*(name for name in SERVERS if name != primary))
        for name in (behind, empty):
            said = until(lambda name=name: cluster.ask(name, "CONFIG", "GET", "replica-priority"))
            assert said[1] == "0"

        def refusals():
            logs = (cluster.logs[name].read_text() for name in SENTINELS)
            return sum(log.count("no-good-slave master database") for log in logs)

        seen = refusals()
        until(lambda: refusals() > seen)
        cluster.up(primary)
        assert cluster.await_calm()[0] == primary
        require_kept()

    def test_with_no_replica_in_step_an_empty_primary_waits_for_the_operator(self, cluster):
        old, require_kept = self.write(cluster)
        chosen = next(name for name in DATABASES if name != old)
        cluster.cut_power(*SERVERS)
        cluster.wipe(old)
        cluster.up(*SERVERS)
        cluster.await_log(old, "has lost its data")
        until(lambda: cluster.ask(chosen, *from_manual("CONFIG")))
        assert cluster.await_calm()[0] == chosen
        require_kept()

    def test_the_loss_of_all_sentinels_files_is_not_taken_for_the_first_start(self, cluster):
        _, require_kept = self.write(cluster)
        cluster.cut_power(*SERVERS)
        cluster.wipe("database-0", *SENTINELS)
        cluster.up(*SERVERS)
        for name in DATABASES:
            cluster.await_log(name, "no sentinel knows the primary")
        for name in SENTINELS:
            until(lambda name=name: cluster.ask(name, "PING"))
        cluster.ask("sentinel-0", *from_manual("SENTINEL"))
        assert cluster.await_calm()[0] == "database-1"
        require_kept()

    def test_the_roles_run_a_carried_plan_with_no_folder_in_common(self, cluster, tmp_path):
        endpoint = start_s3(cluster.stack, tmp_path, cluster.addresses["hub"])
        s3 = {"endpoint": endpoint, "access_key_id": "fleet", "secret_access_key": KEY}

        def takes_blobs():
            with suppress(OSError):
                Bucket("s3://blobs/trial", s3).write_at("first", b"x", 0)
                return True

        until(takes_blobs, pause=0.3)
        for name in (roles := ["api", "coordinator", "executor", "verifier"]):
            assert cluster.containers[name].volumes == {}
            cluster.containers[name].env |= {f"AGENTTRACE_S3_{k.upper()}": s3[k] for k in s3}
        cluster.up(*roles)
        cluster.await_health()
        task = {"id": "t", "run": "env > made", "outputs": "made", "verify": "test -s made"}
        (project := tmp_path / "project").mkdir()
        run = cluster.client().start({"files": "carried", "tasks": [task]}, workspace=project)
        assert finish(run).state == "succeeded"
        inherited = run.artifact("t", "made").decode()
        assert "AGENTTRACE_TASK=t" in inherited
        assert [name for name, secret in SECRETS.items() if secret in inherited] == []
        fleet = cluster.client().fleet()
        assert (fleet.warnings, fleet.unshared) == ([], [])


def from_manual(command):
    manual = (ROOT / "docs/deployment.md").read_text()
    return re.search(rf"`redis-cli (?:-p \d+ )?({command} .*?)`", manual)[1].split()
