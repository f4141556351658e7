"""Runs a command under bubblewrap, where it sees the system's programs and its workspace."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import psutil

from agenttrace.graph.blobs.values import MAX_VALUE_BYTES
from agenttrace.graph.files.boundaries import is_own_workspace
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.states import SandboxRule
from agenttrace.system import platform
from agenttrace.system.addresses import group_in
from agenttrace.system.settings import Settings
from agenttrace.workers.guard import tree
from agenttrace.workers.guard.protocol import GuardFolder
from agenttrace.workers.tools.logs import version_of

EXCHANGE = "/run/agenttrace"
PRLIMIT = "/usr/bin/prlimit"
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Not all of /etc, where a machine keeps its secrets.
FROM_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "localtime", "os-release"),
    *("hosts", "resolv.conf", "services", "protocols", "ssl/certs", "ssl/openssl.cnf", "fonts"),
    *("ca-certificates", "pki/ca-trust", "pki/tls/certs"),
)
KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ")
ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# The options are read from a file, since they hold secrets and others can read a command line.
LAUNCH = 'exec 3<"$0" && rm "$0" && exec bwrap --args 3 "$@"'
OWN_PROCESSES = 2  # of bubblewrap
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
APPARMOR_ADVICE = (
    "AppArmor restricts user namespaces here, as on Ubuntu 24.04. To allow them for bubblewrap, "
    "write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to "
    "/etc/apparmor.d/bwrap, and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
)


@cache
def why_unavailable() -> str:
    if not platform.IS_LINUX:
        return "bubblewrap needs Linux"
    try:
        trial = ["bwrap", *ISOLATION, *_system(), "--proc", "/proc", PRLIMIT, "/bin/true"]
        done = subprocess.run(trial, capture_output=True, text=True, errors="replace", check=False)
    except OSError:
        return "bubblewrap is not installed"
    if not done.returncode:
        return ""
    trouble = done.stderr.strip() or "bubblewrap fails"
    return f"{trouble}. {APPARMOR_ADVICE}" if _apparmor_restricts() else trouble


def _apparmor_restricts() -> bool:
    with suppress(OSError):
        return APPARMOR_SWITCH.read_text().strip() == "1"
    return False


def refusal(settings: Settings, tenant: str, claim: Claim, is_carried: bool = False) -> str:
    """Why the task cannot run as it must. Empty if it can."""
    if trouble := why_unavailable():
        return f"it needs the sandbox, which is unavailable on its worker: {trouble}"
    if claim.run.sandbox is SandboxRule.OFFLINE and claim.spec.network:
        return "it asks for the network, which its tenant may not use"
    if claim.run.sandbox and not (
        is_carried or is_own_workspace(settings, tenant, claim.workspace)
    ):
        return f"its tenant may work only in a folder right in {settings.workspaces / tenant}"
    if settings.workspaces.is_relative_to(real := claim.workspace.resolve()) and (
        real.is_relative_to(settings.home)
    ):
        return "its workspace is the fleet's own folder"
    return ""


class Sandbox:
    """For one command. Its result and checkpoint are copied out, so that no link is followed."""

    def __init__(self, settings: Settings, claim: Claim, folder: GuardFolder) -> None:
        self.settings = settings
        self.claim = claim
        self.folder = folder
        self.exchange = Path(tempfile.mkdtemp(dir=folder.path))
        self._copied: dict[str, tuple[int, ...]] = {}

    def command(
        self, argv: list[str], cwd: Path, env: Mapping[str, str], workers_env: Mapping[str, str]
    ) -> list[str]:
        kept = [name for name in (*KEPT_VARIABLES, *self.claim.spec.secrets) if name in workers_env]
        variables = {"HOME": "/tmp", **{name: workers_env[name] for name in kept}, **env}
        for kind in ("input", "result", "checkpoint"):
            variables[f"AGENTTRACE_{kind.upper()}"] = f"{EXCHANGE}/{kind}"
            with suppress(FileNotFoundError):
                shutil.copyfile(self.folder.file(self.claim.key, kind), self.exchange / kind)
        options = [
            *ISOLATION,
            *(["--share-net"] if self.claim.spec.network else []),
            *self._mounts(),
            *("--chdir", str(cwd)),
            "--clearenv",
        ]
        if any("\0" in text for text in (*variables.values(), str(cwd))):
            raise OSError("a variable holds a null character")  # it would start another option
        (file := self.folder.path / "sandbox").write_bytes(
            b"".join(os.fsencode(option) + b"\0" for option in options + _set(variables))
        )
        limits = f"--data={self.settings.sandbox_bytes}", f"--nproc={self._most_processes + 1}"
        return ["/bin/sh", "-c", LAUNCH, str(file), PRLIMIT, *limits, "--", *argv]

    def copy_out(self) -> None:
        for kind in ("result", "checkpoint"):
            with suppress(OSError), open(self.exchange / kind, "rb", opener=_as_it_is) as file:
                version = version_of(file.fileno())
                is_file = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
                if is_file and version != self._copied.get(kind):
                    content = file.read(MAX_VALUE_BYTES + 1)
                    if version_of(file.fileno()) == version:
                        self.folder.file(self.claim.key, kind).write_bytes(content)
                        self._copied[kind] = version

    def excess(self) -> str:
        """The kernel's limits are for each process, and that on their number spares root."""
        top = tree.recorded_process(self.folder.tool)
        processes = tree.descendants(top) if top else []
        if len(processes) >= self._most_processes:
            return f"was stopped for having more than {self.settings.sandbox_processes} processes"
        used = 0
        for process in processes:
            with suppress(psutil.Error):
                used += process.memory_full_info().pss
        if used > self.settings.sandbox_bytes:
            return f"was stopped for using more than {self.settings.sandbox_bytes >> 20} MB"
        return ""

    def close(self) -> None:
        self.copy_out()
        shutil.rmtree(self.exchange, ignore_errors=True)

    @property
    def _most_processes(self) -> int:
        return self.settings.sandbox_processes + OWN_PROCESSES

    def _mounts(self) -> list[str]:
        """In order: a later one covers an earlier one."""
        workspace, real = self.claim.workspace, self.claim.workspace.resolve()
        shown = [sys.prefix, sys.base_prefix, *self.settings.sandbox_paths]
        scratch = "--size", str(self.settings.sandbox_bytes // 2), "--tmpfs"
        mounts = [*_system(), "--proc", "/proc", "--dev", "/dev"]
        mounts += [*scratch, "/tmp", *scratch, "/dev/shm"]
        for path in shown:
            mounts += ["--ro-bind-try", path, path]
        secrets = [path for path in dict.fromkeys(self._fleets_own()) if path.exists()]
        around = [path for path in secrets if real.is_relative_to(path)]
        mounts += _hide(around)
        mounts += ["--bind", str(real), str(real), "--bind", str(self.exchange), EXCHANGE]
        if Path(os.path.normpath(workspace)) != real:
            mounts += ["--symlink", str(real), str(workspace)]
        visible = [real, *map(Path, (*SYSTEM, *shown))]
        inside = [p for p in secrets if p not in around and any(map(p.is_relative_to, visible))]
        # A mount point cannot be renamed, so what is hidden stays where it is.
        above = {up for path in inside for up in path.parents if real in up.parents}
        mounts += [word for folder in sorted(above) for word in ("--bind", *[str(folder)] * 2)]
        mounts += _hide(inside)
        for folder in ("/", "/dev", *(str(path) for path in around + inside if path.is_dir())):
            mounts += ["--remount-ro", folder]
        return mounts

    def _fleets_own(self) -> Iterator[Path]:
        yield self.settings.home
        if not (blobs := Path(self.settings.blobs)).is_relative_to(self.settings.home):
            yield blobs
        for url in {self.settings.graph_url, self.settings.broker_url}:
            group = group_in(url)
            address = urlsplit(group.url_of(group.places[0]) if group else url)
            if address.scheme == "unix":
                yield Path(unquote(address.path)).parent.resolve()
            yield from (
                Path(key).resolve() for key in parse_qs(address.query).get("ssl_keyfile", ())
            )


def _system() -> list[str]:
    paths = [*SYSTEM, *(f"/etc/{name}" for name in FROM_ETC)]
    return [word for path in paths for word in ("--ro-bind-try", path, path)]


def _hide(paths: list[Path]) -> list[str]:
    covers = (("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull) for path in paths)
    return [word for cover, path in zip(covers, paths, strict=True) for word in (*cover, str(path))]


def _set(variables: Mapping[str, str]) -> list[str]:
    return [word for name, value in variables.items() for word in ("--setenv", name, value)]


def _as_it_is(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
