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

from agenttrace.deploy.local.services import falkordb
from agenttrace.errors import Refused, Unavailable
from agenttrace.graph.blobs.content import CHUNK_BYTES, STORED
from agenttrace.graph.database.formats import require_readable
from agenttrace.graph.manager import Store
from agenttrace.graph.store.upkeep.arriving import Arrival
from agenttrace.graph.store.upkeep.backup import MANIFEST, MORE_SNAPSHOTS, SNAPSHOT, Manifest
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
            arrival = Arrival(store, str(manifest.created))
            arrival.require_empty()
            with _staged(store, archive, SNAPSHOT) as stage:
                for name in archive.namelist():
                    if name.startswith(MORE_SNAPSHOTS):
                        with _staged(store, archive, name) as shard:
                            Arrival(stage, "").take_from(shard)
                settled = [settle_restored(stage.memory(name)) for name in stage.tenants()]
                stage.roster.forget_everyone()
                _put_blobs(store, archive)
                arrival.require_empty()
                arrival.take_from(stage)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError) as error:
        raise Refused(f"{file} is no backup, or is damaged: {error}.") from None
    except OSError as error:
        raise Refused(f"{file} cannot be restored: {error.strerror}.") from None
    return Restored(
        **dict(manifest) | {"warnings": store.lost_archives()},
        paused=sum(runs for runs, _ in settled),
        uncertain=sum(tasks for _, tasks in settled),
    )


def _read_manifest(archive: zipfile.ZipFile, file: Path) -> Manifest:
    written = archive.read(MANIFEST)
    require_readable(str(file), _Versioned.model_validate_json(written).format)
    return Manifest.model_validate_json(written)


@contextmanager
def _staged(store: Store, archive: zipfile.ZipFile, snapshot: str) -> Iterator[Store]:
    # In /tmp, because a socket's path must be short.
    data, private = (Path(at, f"agenttrace-{new_id()}") for at in (tempfile.gettempdir(), "/tmp"))
    with removing(data, private) as group:
        for folder in (data, private):
            folder.mkdir(mode=0o700)
        Path(archive.extract(snapshot, data)).rename(data / SNAPSHOT)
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
