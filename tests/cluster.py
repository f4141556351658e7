"""Runs the containers of a deployment file as processes, each host in a network namespace.

A container gets its own commands, variables, volumes and host name. Its programs are this
machine's, not its image's.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from agenttrace import Client
from agenttrace.deploy.local.services import binary
from agenttrace.text.keys import new_id
from tests.fleet import until
from tests.programs import ROOT, lacking, program

SECRETS = {
    name: new_id()
    for name in ("DATABASE_PASSWORD", "BROKER_PASSWORD", "AGENTTRACE_TOKEN", "FLOWER_PASSWORD")
}
NAMED_HOSTS = ["hub", "database", "broker", "api", "flower"]


@dataclass
class Container:
    image: str
    entrypoint: list[str] | None
    arguments: list[str]
    env: dict[str, str]
    volumes: dict[str, str]
    """Each volume's name, by its place in the container."""
    health: list[str]
    files: dict[str, str] = field(default_factory=dict)
    """This machine's files that it is shown, by their places."""
    checks: list = field(default_factory=list)
    """The health check of each that was started."""


def image_settings():
    """What the Dockerfile's last stage sets."""
    last = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").rpartition("FROM ")[2]
    said = dict(re.findall(r"^(ENV|USER|WORKDIR|ENTRYPOINT) (.*)", last, re.MULTILINE))
    env = dict(pair.split("=", 1) for pair in shlex.split(said["ENV"]))
    return json.loads(said["ENTRYPOINT"]), env, said["USER"], said["WORKDIR"]


class Cluster:
    def __init__(self, folder, containers, named_hosts=NAMED_HOSTS):
        self.folder = folder
        self.containers = containers
        self.ip, self.bwrap = program("ip"), program("bwrap")
        program("tini")
        self.prefix = f"at{new_id()[:8]}"
        self.addresses = {name: f"10.77.0.{n}" for n, name in enumerate(named_hosts, 1)}
        self.hosts = set()
        self.logs = {}
        """Of each container's latest start."""
        self.stack = ExitStack()
        self.stack.callback(self._print_logs)
        names = "".join(f"{address} {name}\n" for name, address in self.addresses.items())
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")

    @contextmanager
    def running(self):
        """Meanwhile this thread is on the cluster's network, and on no other."""
        with self.stack:
            try:
                self._add_namespace("hub")
            except subprocess.CalledProcessError:
                lacking("the right to make network namespaces")
            for bridge in ("bridge0", "bridge1"):
                self._ip("hub", f"link add name {bridge} up type bridge")
            self._ip("hub", f"address add {self.addresses['hub']}/24 dev bridge0")
            own = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            self.stack.callback(os.close, own)
            with open(f"/run/netns/{self.prefix}-hub") as hub:
                os.setns(hub, os.CLONE_NEWNET)
            self.stack.callback(os.setns, own, os.CLONE_NEWNET)
            yield self

    def start(self, name, host=None):
        container, host = self.containers[name], host or name
        self._add_host(host)
        label = f"{name}-{len(container.checks)}"
        ours = container.image.startswith("agenttrace:")
        entrypoint, env, user, workdir = image_settings() if ours else (None, {}, "999", "/")
        path = [
            Path(sys.executable).parent,
            Path(binary("redis-server")).parent,
            "/usr/bin",
            "/bin",
        ]
        env = {**env, **container.env, "PATH": ":".join(map(str, path))}
        shown = ["/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix, ROOT]
        volumes = {"/tmp": f"{label}-tmp", workdir: f"{label}-work", **container.volumes}
        inside = [
            *(self.ip, "netns", "exec", f"{self.prefix}-{host}", self.bwrap, "--die-with-parent"),
            *("--unshare-user", "--uid", user, "--unshare-pid", "--as-pid-1"),
            *("--unshare-uts", "--hostname", host),
            *(
                w
                for place, v in volumes.items()
                if place != "/"
                for w in ("--bind", self.volume(v), place)
            ),
            *(word for place in shown for word in ("--ro-bind-try", place, place)),
            *("--ro-bind", self.folder / "hosts", "/etc/hosts", "--proc", "/proc", "--dev", "/dev"),
            *("--ro-bind", binary("falkordb.so"), "/var/lib/falkordb/bin/falkordb.so"),
            *(w for place, file in container.files.items() for w in ("--ro-bind", file, place)),
            *("--chdir", workdir),
        ]
        with (self.folder / f"{label}.log").open("wb") as log:
            argv = [*inside, *(container.entrypoint or entrypoint), *container.arguments]
            outer = subprocess.Popen(
                argv, env=env, stdout=log, stderr=log, stdin=subprocess.DEVNULL
            )
        self.stack.callback(_end, outer)

        def is_healthy():
            assert outer.poll() is None, f"{label} ended"
            done = subprocess.run([*inside, *container.health], env=env, capture_output=True)
            return done.returncode == 0

        container.checks.append(is_healthy)
        self.logs[name] = self.folder / f"{label}.log"
        return outer

    def await_health(self):
        for container in self.containers.values():
            for is_healthy in container.checks:
                until(is_healthy, pause=0.3)

    def signal(self, outer):
        """As an engine stops a container."""
        psutil.Process(outer.pid).children()[0].terminate()

    def kill(self, outer):
        _end(outer)

    def set_apart(self, hosts, is_apart=True):
        """They reach each other and nobody else, and their links stay up."""
        for host in hosts:
            self._ip("hub", f"link set to-{host} master bridge{int(is_apart)}")

    def set_link(self, host, state):
        self._ip("hub", f"link set to-{host} {state}")

    def volume(self, name):
        (path := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return path

    def url(self, host, port):
        return f"http://{self.addresses[host]}:{port}"

    def client(self):
        return Client(self.url("api", 8765), SECRETS["AGENTTRACE_TOKEN"])

    def _add_host(self, host):
        if host not in self.hosts:
            self.hosts.add(host)
            address = self.addresses.setdefault(host, f"10.77.0.{len(self.addresses) + 1}")
            self._add_namespace(host)
            peer = f"peer name eth0 netns {self.prefix}-{host}"
            self._ip("hub", f"link add name to-{host[:12]} up master bridge0 type veth {peer}")
            self._ip(host, f"address add {address}/24 dev eth0")
            self._ip(host, "link set eth0 up")

    def _add_namespace(self, host):
        name = f"{self.prefix}-{host}"
        subprocess.run([self.ip, "netns", "add", name], check=True)
        self.stack.callback(subprocess.run, [self.ip, "netns", "delete", name], check=True)
        self._ip(host, "link set lo up")

    def _ip(self, host, command):
        subprocess.run([self.ip, "-n", f"{self.prefix}-{host}", *command.split()], check=True)

    def _print_logs(self):
        for log in sorted(self.folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-1500:]}")


def _end(outer):
    """Killing the first process of a PID namespace ends all the others."""
    with suppress(psutil.NoSuchProcess):
        for first in psutil.Process(outer.pid).children() if outer.poll() is None else ():
            first.kill()
    outer.wait(60)
