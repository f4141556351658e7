"""A Redis Cluster of FalkorDB servers on loopback, and a fleet on it that is started by hand."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import psutil
import redis

from agenttrace import Client, Unavailable
from agenttrace.deploy.local.services import DATABASE_SETTINGS, MODULE, binary
from agenttrace.graph.database.formats import ROSTER_NAME, TENANT_PREFIX
from agenttrace.graph.manager import Store
from agenttrace.system.settings import Settings
from tests.fleet import Fleet, until
from tests.serving import free_ports

TOKEN = "a-token-of-some-length"
SHARDS = 3
CLUSTER = {
    "cluster-enabled": "yes",
    "cluster-node-timeout": "2500",
    "cluster-require-full-coverage": "no",
    "cluster-allow-replica-migration": "no",
    "repl-diskless-sync-delay": "0",
}


class Shards:
    def __init__(self, folder, stack, replicas):
        self.folder, self.stack, self.servers = folder, stack, {}
        total = SHARDS * (1 + replicas)
        *ports, self.broker, self.api = free_ports(2 * total + 2)
        self.buses = dict(zip(ports[:total], ports[total:], strict=True))
        for port in self.buses:
            self.start(port)
        self._start(self.broker)
        places = [f"127.0.0.1:{port}" for port in self.buses]
        first, *others = map(self.server, self.buses)
        for number, server in enumerate([first, *others][:SHARDS]):
            bounds = 16384 * number // SHARDS, 16384 * (number + 1) // SHARDS - 1
            server.execute_command("CLUSTER ADDSLOTSRANGE", *bounds)
            server.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
        for port, bus in self.buses.items():
            first.execute_command("CLUSTER MEET", "127.0.0.1", port, bus)
        until(lambda: all(self._knows(port, total) for port in self.buses))
        for number, port in list(enumerate(self.buses))[SHARDS:]:
            primary = list(self.buses)[number % SHARDS]
            self.server(port).execute_command("CLUSTER REPLICATE", self.id(primary))
        self.url = f"redis+cluster://{','.join(places[:2])}"
        self.await_health()

    def _knows(self, port, total):
        nodes = self.server(port).execute_command("CLUSTER NODES").values()
        return sum("handshake" not in node["flags"] for node in nodes) == total

    def server(self, port):
        return self.stack.enter_context(redis.Redis(port=port, decode_responses=True, protocol=2))

    def id(self, port):
        return self.server(port).execute_command("CLUSTER MYID")

    def start(self, port):
        settings = [word for name, value in CLUSTER.items() for word in (f"--{name}", value)]
        settings += ["--cluster-port", str(self.buses[port]), *DATABASE_SETTINGS]
        self._start(port, *settings, "--loadmodule", binary("falkordb.so"), *MODULE)

    def _start(self, port, *settings):
        (folder := self.folder / str(port)).mkdir(parents=True, exist_ok=True)
        listen = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", "log"]
        argv = [binary("redis-server"), *listen, *settings]
        server = self.stack.enter_context(subprocess.Popen(argv, cwd=folder))
        self.stack.callback(server.kill)
        self.servers[port] = psutil.Process(server.pid)

        def answers():
            with suppress(redis.RedisError):
                return self.server(port).ping()

        until(answers)

    def await_health(self):
        def is_well(server):
            nodes = server.execute_command("CLUSTER NODES").values()
            return (
                server.execute_command("CLUSTER INFO")["cluster_state"] == "ok"
                and not any("fail" in node["flags"] for node in nodes)
                and sum("master" in node["flags"] for node in nodes) == SHARDS
                and server.info().get("master_link_status", "up") == "up"
            )

        until(lambda: all(map(is_well, map(self.server, self.buses))))

    def variables(self):
        return {
            "AGENTTRACE_GRAPH_URL": self.url,
            "AGENTTRACE_BROKER_URL": f"redis://127.0.0.1:{self.broker}",
            "AGENTTRACE_TOKEN": TOKEN,
        }

    def port_of(self, tenant=None):
        """Of its primary. Without a tenant, that of the fleet's own graph."""
        graph = TENANT_PREFIX + tenant if tenant else ROSTER_NAME
        self.fleet.store.database.layout.primaries()
        return self.fleet.store.database.primary_of(graph).place.port

    def tenants(self, prefix="t"):
        """A name for each shard, that of the fleet's own graph first."""
        found, names = {self.port_of(): None}, (f"{prefix}{number}" for number in count())
        while len(found) < SHARDS or not all(found.values()):
            name = next(names)
            found[self.port_of(name)] = name
        return list(found.values())

    def client(self, tenant):
        token = self.fleet.client().tokens.create("operator", tenant=tenant, shell=True)
        return Client(f"http://127.0.0.1:{self.api}", token.token)

    def reshard(self, source, target, slots):
        ends = "--cluster-from", self.id(source), "--cluster-to", self.id(target)
        how = "--cluster-slots", str(slots), "--cluster-yes"
        argv = [binary("redis-cli"), "--cluster", "reshard", f"127.0.0.1:{source}", *ends, *how]
        subprocess.run(argv, check=True, capture_output=True)


@contextmanager
def sharded(folder, replicas=0, slots=2, **variables):
    """With no slots, only the API runs."""
    with ExitStack() as stack:
        shards = Shards(folder / "shards", stack, replicas)
        shards.fleet = fleet = Fleet(folder, **shards.variables(), **variables)
        stack.callback(fleet.close)
        fleet.expects_clean_audit = False  # of a local fleet
        fleet.store = Store(Settings.from_environment(fleet.env))
        fleet.client = lambda: Client(f"http://127.0.0.1:{shards.api}", TOKEN)
        log = stack.enter_context((folder / "roles.log").open("ab"))
        fleet.spawn("api", "--port", shards.api, stderr=log)
        roles = [
            ("worker", role, "--slots", slots) for role in ("executor", "verifier", "recovery")
        ]
        for role in [("coordinator",), *roles] if slots else ():
            fleet.spawn(*role, stderr=log)

        def is_up():
            with suppress(Unavailable):
                return len(fleet.client().fleet().members) == (4 if slots else 0)

        until(is_up)
        yield shards
