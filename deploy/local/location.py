"""Notices that a fleet's folder was moved or copied, before anything in it is acted on."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agenttrace.deploy.local.home import Home, has_log, read_json, read_secret, write_privately
from agenttrace.graph.store.runs.relocation import Move
from agenttrace.system.disk import sync
from agenttrace.system.settings import HOME_NAME, project_of
from agenttrace.text.keys import new_id


@dataclass
class Whereabouts:
    """Where the folder was when it was last used, and what its graphs do not know yet."""

    path: str
    inode: int
    moves: list[Move] = field(default_factory=list)
    lost_writes: bool = False
    may_be_a_copy: bool = False
    """An earlier release used it last, and noted no place."""
    left_replicas: bool = False
    """The data is that of a primary, which a failover may have chosen badly."""

    @property
    def is_settled(self) -> bool:
        return not (self.moves or self.lost_writes or self.may_be_a_copy or self.left_replicas)

    def is_original_of(self, home: Home) -> bool:
        return self.path != str(home.path) and self.inode != home.path.stat().st_ino


def last_known(home: Home) -> Whereabouts:
    if stored := read_json(home.whereabouts):
        return Whereabouts(**stored | {"moves": [Move(*move) for move in stored["moves"]]})
    # An earlier release kept no such file, but its database's command line tells.
    for service in map(read_json, home.run.glob("process-*/service")):
        if service and service["role"] == "database":
            earlier = Path(service["argv"][service["argv"].index("--dir") + 1]).parent
            with suppress(OSError):
                return Whereabouts(str(earlier), earlier.stat().st_ino)
            return Whereabouts(str(earlier), home.path.stat().st_ino)
    is_used = has_log(home.data)
    return Whereabouts(str(home.path), home.path.stat().st_ino, may_be_a_copy=is_used)


def is_unused_copy(home: Home) -> bool:
    """Then the processes that it has on record are the original's."""
    return home.path.is_dir() and last_known(home).is_original_of(home)


@contextmanager
def changing(home: Home) -> Iterator[Whereabouts]:
    folder = os.open(home.path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield (known := last_known(home))
        # An earlier release's supervisor, which may still be running, knows no such field.
        said = {k: v for k, v in asdict(known).items() if v or k != "left_replicas"}
        write_privately(home.whereabouts, json.dumps(said))
    finally:
        os.close(folder)


def arrive(home: Home) -> str:
    """Returns what to tell the user, if it is somewhere new."""
    with changing(home) as known:
        earlier, is_copy = Path(known.path), known.is_original_of(home)
        known.path, known.inode = str(home.path), home.path.stat().st_ino
        if earlier == home.path:
            return ""
        if is_copy:
            _part_from_original(home)
        _note_move(home, known, earlier, is_copy)
    said = f"This fleet's folder was {'copied' if is_copy else 'moved'} from {earlier}. "
    said += f"Workspaces inside {project_of(earlier)} have followed it."
    if is_copy:
        said += (
            " The two know nothing of each other, so a run that goes on in both can repeat an "
            "external effect. Look at a run's `status` before you resume it or rule on it."
        )
    return said


def _note_move(home: Home, known: Whereabouts, earlier: Path, is_copy: bool) -> None:
    pairs = [(earlier, home.path), (project_of(earlier), project_of(home.path))]
    known.moves.append(move := Move(new_id(), [(str(a), str(b)) for a, b in pairs], is_copy))
    if tools := read_json(home.tools):
        write_privately(home.tools, json.dumps(list(map(move.followed, tools))))
    if python := read_json(home.python):
        write_privately(home.python, json.dumps(move.followed(python)))


def _find_original(home: Home, workspaces: Iterable[str]) -> None:
    """It has the same token, and is above the workspace of some run."""
    with changing(home) as known:
        above = {folder for path in map(Path, workspaces) for folder in (path, *path.parents)}
        for other in (Home(folder / HOME_NAME) for folder in above):
            with suppress(OSError):
                is_twin = read_secret(other.token) == read_secret(home.token)
                if is_twin and not other.path.samefile(home.path):
                    _note_move(home, known, other.path, is_copy=True)
        known.may_be_a_copy = False


def _part_from_original(home: Home) -> None:
    for records in (home.run, home.path / "work"):
        shutil.rmtree(records, ignore_errors=True)
    home.run.mkdir()
    for file in list(home.data.rglob("*")):
        if file.is_file() and file.stat().st_nlink > 1:  # as after `cp -l`
            sync(unshared := Path(shutil.copyfile(file, home.run / "unshared")))
            unshared.replace(file)
            sync(file.parent)


def settle(home: Home) -> None:
    """With the database up, and nothing else."""
    from agenttrace.graph.database.connection import persist
    from agenttrace.graph.manager import Store
    from agenttrace.graph.store.runs.relocating import follow_move
    from agenttrace.graph.store.upkeep.losses import accept_losses
    from agenttrace.graph.store.upkeep.restoring import settle_restored
    from agenttrace.system.settings import Settings

    store = Store(Settings.from_environment(home.addresses), needs_whole=False)
    try:
        store.await_database()
        store.roster.forget_everyone()
        if last_known(home).may_be_a_copy:
            _find_original(home, set(store.gather(lambda memory: memory.graph.workspaces())))
        persist(lambda: accept_losses(store))
        with changing(home) as known:
            known.left_replicas = False
            if not home.replication.exists():
                shutil.rmtree(home.replication.parent, ignore_errors=True)
        while not last_known(home).is_settled:
            with changing(home) as known:
                for tenant in store.tenants():
                    with store.containing(tenant):
                        if known.moves:
                            follow_move(store.memory(tenant), known.moves[0])
                        else:
                            settle_restored(store.memory(tenant))
                known.lost_writes &= bool(known.moves)
                del known.moves[:1]
    finally:
        store.database.close()
