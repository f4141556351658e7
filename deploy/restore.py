"""Restores a backup. A private database opens it first, so no worker sees it before it is safe."""

import re
import subprocess
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import redis

from agenttrace.deploy.local.services import falkordb
from agenttrace.errors import Conflict, Refused, Unavailable
from agenttrace.graph.blobs.content import CHUNK_BYTES, STORED
from agenttrace.graph.database.formats import require_readable
from agenttrace.graph.manager import Store
from agenttrace.graph.store.upkeep.backup import MANIFEST, SNAPSHOT, Manifest
from agenttrace.graph.store.upkeep.restoring import settle_restored
from agenttrace.graph.store.upkeep.upgrading import upgrade
from agenttrace.model import Model
from agenttrace.system.janitor import removing
from agenttrace.text.keys import new_id
from agenttrace.views.runs import Restored

BLOB = re.compile(r"blobs/([\w-]+)/([0-9a-f]{64})")
LIVE_LOG = re.compile(r"live/([\w-]+)/(\w+)\.(\d+)")


class _Versioned(Model):
    """All that a manifest of a later format is sure to have."""

    format: int


def restore(store: Store, file: Path) -> Restored:
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = _read_manifest(archive, file)
            _require_empty(store)
            with _staged(store, archive) as stage:
                settled = [settle_restored(stage.memory(name)) for name in stage.tenants()]
                stage.roster.forget_everyone()
                _put_blobs(store, archive)
                _require_empty(store)
                _move_graphs(stage, store)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError) as error:
        raise Refused(f"{file} is no backup, or is damaged: {error}.") from None
    except OSError as error:
        raise Refused(f"{file} cannot be restored: {error.strerror}.") from None
    return Restored(
        **dict(manifest),
        paused=sum(runs for runs, _ in settled),
        uncertain=sum(tasks for _, tasks in settled),
    )


def _read_manifest(archive: zipfile.ZipFile, file: Path) -> Manifest:
    written = archive.read(MANIFEST)
    require_readable(str(file), _Versioned.model_validate_json(written).format)
    return Manifest.model_validate_json(written)


def _require_empty(store: Store) -> None:
    memories = map(store.memory, store.tenants())
    if any(
        m.history.runs(None, None, 1).runs or m.procedures.page("", 1).procedures for m in memories
    ):
        raise Conflict("This fleet has runs or procedures. Restore into an empty one.")
    if store.roster.alive():
        raise Conflict("Workers or coordinators are running. Stop them, and restore again.")


@contextmanager
def _staged(store: Store, archive: zipfile.ZipFile) -> Iterator[Store]:
    # In /tmp, because a socket's path must be short.
    data, private = (Path(at, f"agenttrace-{new_id()}") for at in (tempfile.gettempdir(), "/tmp"))
    with removing(data, private) as group:
        for folder in (data, private):
            folder.mkdir(mode=0o700)
        archive.extract(SNAPSHOT, data)
        socket, log = f"{private}/database", Path(private, "log")
        argv = falkordb(socket, data, "--dbfilename", SNAPSHOT, "--logfile", str(log))
        stage = Store(replace(store.settings, graph_url=f"unix://{socket}"))
        stage.database.upgrade = partial(upgrade, stage.database)  # the file is its backup
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, process_group=group) as server:
            try:
                while not _answers(stage):
                    if server.poll() is not None:
                        said = log.read_text(errors="replace").strip().rpartition("\n")[2]
                        raise Refused(f"The backup's snapshot cannot be opened: {said}")
                    time.sleep(0.05)
                yield stage
            finally:
                stage.database.close()
                server.kill()


def _answers(stage: Store) -> bool:
    with suppress(Unavailable):
        stage.tenants()
        return True
    return False


def _put_blobs(store: Store, archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        with archive.open(name) as source:
            if found := BLOB.fullmatch(name):
                blobs = store.memory(found[1]).blobs
                if blobs.put_stream(cast(BinaryIO, source)) != STORED + found[2]:
                    raise ValueError(f"the blob {found[2]} has other content")
            elif found := LIVE_LOG.fullmatch(name):
                blobs, offset = store.memory(found[1]).blobs, 0
                while chunk := source.read(CHUNK_BYTES):
                    blobs.append_live(found[2], int(found[3]), chunk, offset)
                    offset += len(chunk)


def _move_graphs(stage: Store, store: Store) -> None:
    """In one transaction, so that a restore that is cut off leaves the fleet empty."""
    with (
        store.database.reaching(),
        redis.Redis.from_url(stage.database.url, socket_timeout=None) as source,
        redis.Redis.from_url(store.database.url, socket_timeout=None) as target,
        target.pipeline() as transaction,
    ):
        for name in stage.database.graph_names():
            if name.startswith("agenttrace"):
                transaction.delete(name).restore(name, 0, source.dump(name))
        try:
            transaction.execute()
        except redis.ResponseError as error:
            cause = str(error).rpartition("caused error: ")[2]
            raise Refused(f"The database refuses the backup: {cause}.") from None
