"""The local fleet's folder, and the private folder of its sockets."""

import fcntl
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from agenttrace.deploy.local import checkout
from agenttrace.errors import Refused
from agenttrace.graph.database.formats import FORMAT_VERSION, UPGRADE_FOLDER
from agenttrace.system.disk import make_folder, sync

FLOWER_USER = "agenttrace"
LOG_FOLDER = "appendonlydir"


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "graph"
        self.logs = path / "logs"
        self.run = path / "run"
        self.token = path / "token"
        self.tools = path / "tools.json"
        self.python = path / "python.json"
        self.whereabouts = path / "whereabouts.json"
        self.ballast = path / "ballast"
        self.replication = path / "replicas" / "layout.json"
        self.supervisor = self.run / "process-0"
        self.api_url = self.run / "api-url"
        self.flower_secret = path / "flower-password"
        self.flower_url = self.run / "flower-url"
        self.stopped = self.run / "stopped"
        self.activity = self.run / "activity"
        self.browsed = self.run / "browsed"
        self.last_briefs = self.run / "last-briefs"
        # A socket's path has room for about 100 bytes, which a deep home would use up.
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        self.sockets = Path(f"/tmp/agenttrace-{os.getuid()}-{name}")
        self.kept_environment = Path(f"{self.sockets}-kept/environment")

    @property
    def shape(self) -> Path:
        """The workers' environment may hold secrets, so it stays out of the home."""
        return self.sockets / "shape"

    def workers_environment(self) -> dict[str, str]:
        stored = read_json(self.shape) if self.has_own_sockets() else None
        return dict(stored[1]) if stored else {}

    def socket(self, name: str) -> str:
        return str(self.sockets / name)

    @property
    def addresses(self) -> dict[str, str]:
        """The variables that lead a fleet process to this fleet."""
        return {
            "AGENTTRACE_HOME": str(self.path),
            "AGENTTRACE_BLOBS": str(self.path / "blobs"),
            "AGENTTRACE_GRAPH_URL": f"unix://{self.socket('database')}",
            "AGENTTRACE_BROKER_URL": f"unix://{self.socket('broker')}",
            **(read_json(self.replication) or {}).get("addresses", {}),
        }

    def prepare(self) -> None:
        try:
            if os.path.islink(self.path) and not self.path.exists():
                self.path.unlink(missing_ok=True)  # it led into a .git that is gone
            is_new = not self.path.exists()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            for folder in (self.path, self.sockets):
                folder.mkdir(mode=0o700, exist_ok=True)
                _make_private(folder)
            for folder in (self.data, self.logs, self.run):
                folder.mkdir(exist_ok=True)
            if is_new:
                write_privately(self.path / ".gitignore", "*\n")
            if not has_log(self.data):
                # Redis syncs what is in this folder, but not its name, nor any above it.
                make_folder(self.data / LOG_FOLDER)
            checkout.shelter(self.path)
        except OSError as error:
            raise Refused(
                f"The fleet's folder cannot be made: {error}. Set AGENTTRACE_HOME to another."
            ) from None

    def operator_token(self) -> str:
        return self._secret(self.token)

    def flower_password(self) -> str:
        return self._secret(self.flower_secret)

    def flower_address(self) -> str | None:
        with suppress(FileNotFoundError):
            return self.flower_url.read_text()
        return None

    def _secret(self, path: Path) -> str:
        if not (secret := read_secret(path)):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_privately(path, secret := os.urandom(32).hex())
        return secret

    def is_upgrading(self) -> bool:
        with suppress(OSError), (self.path / UPGRADE_FOLDER / "lock").open("rb") as lock:
            return not try_lock(lock)
        return False

    def has_own_sockets(self) -> bool:
        """False if the folder is missing, or if another user could have put sockets in it."""
        return is_private(self.sockets)

    @contextmanager
    def lock_file(self, name: str) -> Iterator[BinaryIO]:
        with (self.run / f"{name}.lock").open("ab") as file:
            yield file


def is_private(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return False
    return status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700


def has_log(data: Path) -> bool:
    """Whether a database has ever started in this folder."""
    return any((data / LOG_FOLDER).glob("*"))


def note_format(record: Path) -> None:
    (record / f"format-{FORMAT_VERSION}").touch()


def is_outdated(record: Path) -> bool:
    """Whether the process that is on record in this folder writes an earlier format."""
    noted = (int(file.name.removeprefix("format-")) for file in record.glob("format-*"))
    return max(noted, default=1) < FORMAT_VERSION and (record / "identity").exists()


def try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_privately(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part, also after a power cut."""
    if _read(path) == text and path.exists():
        return  # which also works on a full disk
    new = path.with_name(f".{path.name}.{os.urandom(8).hex()}")  # threads may write at once
    try:
        with open(new, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
        sync(new)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
    sync(path.parent)


def read_secret(path: Path) -> str:
    """Empty if it is missing, or is what a crash leaves of a file."""
    secret = _read(path).strip()
    return secret if secret.isascii() and secret.isprintable() else ""


def read_json(path: Path) -> Any:
    """None if it is missing or damaged."""
    with suppress(ValueError):
        return json.loads(_read(path))
    return None


def _read(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text(errors="replace")
    return ""


def _make_private(folder: Path) -> None:
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise Refused(f"{folder} is not a folder of yours, so the fleet will not use it.")
    if stat.S_IMODE(status.st_mode) != 0o700:
        folder.chmod(0o700)
