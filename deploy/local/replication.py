"""The servers of `up --replicas`: databases, brokers and sentinels, on this machine's loopback.

It lasts until the fleet stops. Then the last primary's folder becomes the fleet's only one again.
"""

import json
import os
import re
import shutil
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from random import SystemRandom

import redis

from agenttrace.deploy.local import append_log, location
from agenttrace.deploy.local.home import LOG_FOLDER, Home, read_json, write_privately
from agenttrace.deploy.local.services import DATABASE_SETTINGS, MODULE, Service, binary
from agenttrace.system.disk import make_folder, sync

HOST = "127.0.0.1"
PORTS = range(20_000, 32_000)  # below those that the system gives to outgoing connections
SENTINELS, BROKERS = 3, 2
SPARE_ROLES = {"database": "replica", "broker": "broker-replica"}
TIMING = {"down-after-milliseconds": 2500, "failover-timeout": 2500, "parallel-syncs": 8}
FAILOVER_SECONDS = 20  # then a primary that still has its data starts again as it was
IN_STEP = "in-step"
USERS = ("replica", "sentinel")


@dataclass
class Layout:
    password: str
    ports: dict[str, list[int]]
    """Of each role's servers."""
    kept: int | None = None
    """The database whose folder is being made the only one."""


class Replication:
    def __init__(self, home: Home, layout: Layout) -> None:
        self.home, self.layout = home, layout
        self._lost: tuple[str, float] | None = None
        """The primary that has ended, and since when."""

    @classmethod
    def of(cls, home: Home) -> "Replication | None":
        stored = read_json(home.replication)
        return cls(home, Layout(**stored["layout"])) if stored else None

    @classmethod
    def begin(cls, home: Home, replicas: int) -> "Replication":
        """With no server running."""
        shutil.rmtree(home.replication.parent, ignore_errors=True)
        home.replication.parent.mkdir()
        sync(home.path)
        counts = {"database": replicas + 1, "broker": BROKERS, "sentinel": SENTINELS}
        free = filter(_is_free, SystemRandom().sample(PORTS, len(PORTS)))
        ports = {role: [next(free) for _ in range(count)] for role, count in counts.items()}
        (home.data / append_log.NOTED_END).unlink(missing_ok=True)
        write_privately(home.data / IN_STEP, "")
        (replication := cls(home, Layout(os.urandom(24).hex(), ports)))._save()
        return replication

    @property
    def replicas(self) -> int:
        return len(self.layout.ports["database"]) - 1

    def _save(self) -> None:
        places = ",".join(f"{HOST}:{port}" for port in self.layout.ports["sentinel"])
        start = f"redis+sentinel://:{self.layout.password}@{places}"
        more = f"?wait_for={self.replicas // 2}" if self.replicas > 3 else ""
        addresses = {
            "AGENTTRACE_GRAPH_URL": f"{start}/database{more}",
            "AGENTTRACE_BROKER_URL": f"{start}/broker",
        }
        stored = {"layout": asdict(self.layout), "addresses": addresses}
        write_privately(self.home.replication, json.dumps(stored))

    def services(self) -> list[Service]:
        found = []
        for role, ports in self.layout.ports.items():
            for name in (f"{role}.{number}" for number in range(len(ports))):
                argv = [binary("redis-server"), str(self._settings_file(name))]
                argv += ["--sentinel"] if role == "sentinel" else ["--dir", str(self.folder(name))]
                argv += [*DATABASE_SETTINGS, "--loadmodule", binary("falkordb.so"), *MODULE] * (
                    role == "database"
                )
                found.append(Service(name, role, argv))
        return found

    def folder(self, name: str) -> Path:
        return self.home.data if name == "database.0" else self.home.replication.with_name(name)

    def _settings_file(self, name: str) -> Path:
        return self.home.replication.with_name(f"{name}.conf")

    def port(self, name: str) -> int:
        role, _, number = name.partition(".")
        return self.layout.ports[role][int(number)]

    def connect(self, name: str, seconds: float = 0.1) -> redis.Redis:
        url = f"redis://:{self.layout.password}@{HOST}:{self.port(name)}"
        return redis.Redis.from_url(url, socket_timeout=seconds, protocol=2, driver_info=None)

    def primary(self, role: str) -> str:
        """Each sentinel writes its choice to its file before it acts on it."""
        choices = [(0, self.layout.ports[role][0])]
        for number in range(SENTINELS):
            with suppress(FileNotFoundError):
                text = self._settings_file(f"sentinel.{number}").read_text(errors="replace")
                epoch = re.search(rf"^sentinel config-epoch {role} (\d+)", text, re.MULTILINE)
                port = re.search(rf"^sentinel monitor {role} \S+ (\d+)", text, re.MULTILINE)
                choices += [(int(epoch[1]), int(port[1]))] if epoch and port else []
        return f"{role}.{self.layout.ports[role].index(max(choices)[1])}"

    def role_now(self, service: Service) -> str:
        is_spare = service.role in SPARE_ROLES and service.name != self.primary(service.role)
        return SPARE_ROLES[service.role] if is_spare else service.role

    def is_ready(self, service: Service) -> bool:
        """A replica is once it has all the data, and only from then on may it be promoted."""
        with suppress(redis.RedisError, OSError), self.connect(service.name) as server:
            server.ping()
            if service.role == "sentinel":
                return True
            if server.info("replication").get("master_link_status", "up") == "up":
                if service.role == "database":
                    write_privately(self.folder(service.name) / IN_STEP, "")
                    server.config_set("replica-priority", 100)
                return True
        return False

    def prepare(self, service: Service, ready: Collection[str], has_failed: bool) -> bool:
        """Writes its settings. False if it must not start yet."""
        file = self._settings_file(service.name)
        if service.role == "sentinel":
            if not file.exists():
                write_privately(file, self._of_sentinel(service.name))
            return True
        primary = self.primary(service.role)
        if has_failed and primary in ready:  # it gets a new copy in place of a damaged one
            (self.folder(service.name) / IN_STEP).unlink(missing_ok=True)
            shutil.rmtree(self.folder(service.name) / LOG_FOLDER, ignore_errors=True)
        make_folder(self.folder(service.name) / LOG_FOLDER)
        lines = [
            *self._of_any(service.name),
            *(f"user {user} on >{self.layout.password} ~* &* +@all" for user in USERS),
            *("masteruser replica", f"masterauth {self.layout.password}", 'save ""'),
            *("repl-diskless-sync-delay 0", "repl-backlog-size 64mb", "shutdown-timeout 0"),
            *([f"replicaof {HOST} {self.port(primary)}"] if service.name != primary else []),
        ]
        if service.role == "database":
            if service.name == primary and not self._may_resume(primary, ready):
                return False
            if self._lost and self._lost[0] == service.name:
                self._lost = None
            # It may be behind. That is the lesser evil only if the primary's disk is gone.
            is_last_hope = self._has_data(service.name) and not self._has_data(primary)
            lines += [] if is_last_hope else ["replica-priority 0"]
        write_privately(file, "\n".join([*lines, ""]))
        return True

    def _may_resume(self, name: str, ready: Collection[str]) -> bool:
        """Its replicas would copy it, so a primary that has lost its disk must never return."""
        if not self._lost or self._lost[0] != name:
            self._lost = name, time.monotonic()
        is_replaceable = any(other.startswith("database.") for other in ready)
        is_overdue = time.monotonic() - self._lost[1] > FAILOVER_SECONDS
        return self._has_data(name) and (is_overdue or not is_replaceable)

    def _has_data(self, name: str) -> bool:
        folder = self.folder(name)
        return (folder / IN_STEP).exists() and bool(append_log.files_of(folder))

    def _of_any(self, name: str) -> list[str]:
        return [f"bind {HOST}", f"port {self.port(name)}", f"requirepass {self.layout.password}"]

    def _of_sentinel(self, name: str) -> str:
        """It knows all the others from the start, so that the first failure is survived too."""
        ids = {port: f"{port:040d}" for port in self.layout.ports["sentinel"]}
        lines = [*self._of_any(name), f"sentinel myid {ids.pop(self.port(name))}"]
        for role in SPARE_ROLES:
            primary = self.port(self.primary(role))
            said = [
                f"monitor {role} {HOST} {primary} {SENTINELS // 2 + 1}",
                *(f"auth-user {role} sentinel", f"auth-pass {role} {self.layout.password}"),
                *(f"{setting} {role} {value}" for setting, value in TIMING.items()),
                *(f"known-sentinel {role} {HOST} {port} {id}" for port, id in ids.items()),
            ]
            others = (port for port in self.layout.ports[role] if port != primary)
            said += [f"known-replica {role} {HOST} {port}" for port in others]
            lines += [f"sentinel {line}" for line in said]
        return "\n".join([*lines, ""])

    def end(self) -> None:
        """With no server running. It can be killed anywhere, and then goes on.

        The other servers' folders stay until the database has started from the chosen one.
        """
        if self.layout.kept is None:
            names = [f"database.{number}" for number in range(self.replicas + 1)]
            primary = self.primary("database")
            with_data = sorted(filter(self._has_data, names), key=self._written_at, reverse=True)
            best_first = sorted(with_data, key=lambda name: name != primary)
            kept = next(filter(self._is_sound, best_first), [*best_first, primary][0])
            with location.changing(self.home) as known:
                known.left_replicas = True
                known.lost_writes |= kept != primary or primary not in with_data
            self.layout.kept = names.index(kept)
            self._save()
        if self.layout.kept:
            self._copy_log(self.folder(f"database.{self.layout.kept}") / LOG_FOLDER)
        (self.home.data / IN_STEP).unlink(missing_ok=True)
        self.home.replication.unlink()
        sync(self.home.replication.parent)

    def _copy_log(self, source: Path) -> None:
        """Not moved, since it may be on another disk, or share its files with a copy."""
        shutil.rmtree(log := self.home.data / LOG_FOLDER, ignore_errors=True)
        make_folder(log)
        for file in source.glob("*"):
            sync(Path(shutil.copyfile(file, log / file.name)))
        sync(log)

    def _is_sound(self, name: str) -> bool:
        damage = append_log.find_damage(self.folder(name))
        return not damage or damage.is_torn_end

    def _written_at(self, name: str) -> float:
        return append_log.files_of(self.folder(name))[-1].stat().st_mtime


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False
