"""The replicated Compose file and manifests, as containers that a test can lose and start again."""

import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise

import redis
import yaml

from agenttrace.graph.database.servers import Server
from tests.cluster import SECRETS, Cluster
from tests.fleet import until
from tests.programs import ROOT
from tests.test_deployment import manifested

COMPOSE = "compose.replicated.yaml"
MANIFESTS = yaml.safe_load((ROOT / "deploy/kubernetes.replicated.yaml").read_text())["items"]
DATABASES = ["database-0", "database-1", "database-2"]
BROKERS = ["broker-0", "broker-1"]
SENTINELS = ["sentinel-0", "sentinel-1", "sentinel-2"]
SERVERS = [*DATABASES, *BROKERS, *SENTINELS]


def of_kind(kind, items=MANIFESTS):
    return {item["metadata"]["name"]: item["spec"] for item in items if item["kind"] == kind}


def pods():
    """One of each Deployment and all of each StatefulSet, with the manual's config map."""
    containers = manifested(MANIFESTS, SECRETS | {"AGENTTRACE_BLOBS": "s3://blobs/fleet"})
    for name, spec in of_kind("StatefulSet").items():
        template = containers.pop(name)
        [mapped] = spec["template"]["spec"]["volumes"]
        [folder] = [place for place, v in template.volumes.items() if v == mapped["name"]]
        claims = {claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", ())}
        for pod in (f"{name}-{number}" for number in range(spec["replicas"])):
            containers[pod] = replace(
                template,
                volumes={
                    place: f"{v}-{pod}" for place, v in template.volumes.items() if v in claims
                },
                files={f"{folder}/server.sh": ROOT / "deploy/server.sh"},
                checks=[],
            )
    return containers


class Replicated(Cluster):
    def __init__(self, folder, containers):
        super().__init__(folder, containers, ["hub", "api", "flower", *SERVERS])
        self.started = {}

    def up(self, *names):
        for name in names:
            self.started[name] = self.start(name)
            self.set_link(name, "up")

    def await_health(self, *names):
        for name in names or self.started:
            until(self.containers[name].checks[-1], pause=0.3)

    def stop(self, *names):
        for name in names:
            self.signal(self.started[name])
        for name in names:
            self.started.pop(name).wait(60)

    def cut_power(self, *names):
        """With no last word."""
        for name in names:
            self.set_link(name, "down")
        for name in names:
            self.kill(self.started.pop(name))

    def wipe(self, *names):
        for name in names:
            for volume in self.containers[name].volumes.values():
                shutil.rmtree(self.volume(volume))

    def await_log(self, name, words):
        until(lambda: words in self.logs[name].read_text())

    def ask(self, name, *words):
        """None if there is no answer."""
        with suppress(redis.ConnectionError, redis.TimeoutError), self._connect(name) as server:
            return server.execute(words)
        return None

    @contextmanager
    def _connect(self, name):
        password = SECRETS["BROKER_PASSWORD" if name in BROKERS else "DATABASE_PASSWORD"]
        port = 26379 if name in SENTINELS else 6379
        server = Server(f"redis://:{password}@{self.addresses[name]}:{port}", socket_timeout=5)
        try:
            yield server
        finally:
            server.close()

    def named_by(self, sentinel, group):
        said = self.ask(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", group)
        return said and said[0]

    def await_calm(self):
        """Gives the primary database and broker, once all running servers agree on them."""

        def agreed(group, members):
            running = [name for name in (*members, *SENTINELS) if name in self.started]
            named = {self.named_by(name, group) for name in running if name in SENTINELS}
            if len(named) > 1 or (primary := named.pop()) not in running:
                return None
            for name in running:
                if name in SENTINELS:
                    said = self.ask(name, "SENTINEL", "MASTER", group) or []
                    is_calm = ("flags", "master") in pairwise(said)
                else:
                    role = self.ask(name, "ROLE") or []
                    wanted = (
                        ["master"] if name == primary else ["slave", primary, 6379, "connected"]
                    )
                    is_calm = role[: len(wanted)] == wanted
                if not is_calm:
                    return None
            return primary

        primaries = [
            until(lambda group=group, members=members: agreed(group, members))
            for group, members in (("database", DATABASES), ("broker", BROKERS))
        ]
        self.await_health(*(name for name in SERVERS if name in self.started))
        return primaries
