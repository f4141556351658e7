"""Two hosts in namespaces, each with all three pools. They share S3, and no folder."""

import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from agenttrace import Unavailable
from agenttrace.graph.blobs.bucket import Bucket
from tests.cluster import Cluster
from tests.fleet import kill, until
from tests.test_deployment import composed
from tests.test_remote_stores import KEY, start_s3

POOLS = ("executor", "verifier", "recovery")


class Hosts:
    def __init__(self, cluster):
        self.cluster, self.client, self.containers = cluster, cluster.client(), {}

    def start(self, host):
        for pool in POOLS:
            own = replace(self.cluster.containers[pool], volumes={"/data": host})
            own.arguments = ["worker", pool, "--slots", "1"]
            self.cluster.containers[f"{host}-{pool}"] = own
        self.containers[host] = [self.cluster.start(f"{host}-{pool}", host) for pool in POOLS]

    def await_workers(self, host):
        def members():
            with suppress(Unavailable):
                return [member.host for member in self.client.fleet().members]
            return []

        until(lambda: members().count(host) == len(POOLS), seconds=180, pause=0.3)

    def lose(self, host):
        """Its network, its processes and its disk, with no last word."""
        self.cluster.set_link(host, "down")
        tops = [psutil.Process(outer.pid) for outer in self.containers[host]]
        kill(*(top.children()[0] for top in tops))  # the first process of each namespace
        for outer in self.containers[host]:
            outer.wait(60)
        shutil.rmtree(self.cluster.volume(host))


@contextmanager
def two_hosts(folder, **variables):
    """None is started yet. The database, the broker, the API and S3 are on neither."""
    with Cluster(folder, composed()).running() as cluster:
        (folder / "s3").mkdir()
        endpoint = start_s3(cluster.stack, folder / "s3", cluster.addresses["hub"])
        s3 = {"endpoint": endpoint, "access_key_id": "fleet", "secret_access_key": KEY}
        variables |= {f"AGENTTRACE_S3_{name.upper()}": value for name, value in s3.items()}
        for name in ("api", "coordinator", *POOLS):
            cluster.containers[name].volumes = {}
            cluster.containers[name].env |= variables | {"AGENTTRACE_BLOBS": "s3://blobs/fleet"}
        for name in ("database", "broker", "api", "coordinator"):
            cluster.start(name)

        def takes_blobs():
            with suppress(OSError):
                Bucket("s3://blobs/trial", s3).write_at("first", b"x", 0)
                return True

        until(takes_blobs, seconds=180, pause=0.3)
        yield Hosts(cluster)
