"""Writes a live fleet to one ZIP file: a snapshot of each of its shards, and then the blobs.

A blob is stored before the graph names it, so those that exist after the snapshot cover it.
"""

import os
import shutil
import zipfile
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import redis

from agenttrace.errors import NotFound, Refused, Unavailable
from agenttrace.graph.blobs.backends import Shelf
from agenttrace.graph.blobs.content import CHUNK_BYTES, STORED, Blobs
from agenttrace.graph.database.connection import BACKUP_CLIENT, Database
from agenttrace.graph.database.formats import FORMAT_VERSION
from agenttrace.graph.database.replicas import Primary
from agenttrace.graph.database.servers import Server
from agenttrace.system.disk import sync
from agenttrace.system.janitor import removing
from agenttrace.text.keys import new_id
from agenttrace.views.runs import BackupView

MANIFEST = "manifest.json"
SNAPSHOT = "graph.rdb"
MORE_SNAPSHOTS = "shards/"  # a cluster's, after the first
SILENCE_SECONDS = 60  # while it saves, the server sends a newline every second


class Manifest(BackupView):
    format: int


def back_up(database: Database, shelf: Shelf, file: Path) -> BackupView:
    if os.path.lexists(file):
        raise Refused(f"{file} exists already. Choose another name.")
    new = file.with_name(f".{file.name[:200]}.{new_id()}")
    try:
        with removing(new):
            new.touch(0o600, exist_ok=False)
            with zipfile.ZipFile(new, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = _write(database, shelf, archive)
            sync(new)
            new.replace(file)
            sync(file.parent)
    except OSError as error:
        raise Refused(f"{file} cannot be written: {error.strerror}.") from None
    return BackupView(**dict(manifest))


def _write(database: Database, shelf: Shelf, archive: zipfile.ZipFile) -> Manifest:
    version = 1 if database.graphs_of_format_1() else FORMAT_VERSION
    manifest = Manifest(format=version, created=datetime.now(UTC), tenants=[], blobs=0)
    with ExitStack() as stack:
        with database.reaching():
            primaries, parts = database.layout.primaries(), database.layout.parts()
            # While a client of this name is there, `prune` deletes no blob.
            present = [Server(one.url, client_name=BACKUP_CLIENT) for one in primaries]
            for server in present:
                stack.callback(server.close)
            visits = list(map(_visit, present))
        for number, primary in enumerate(primaries):
            name = f"{MORE_SNAPSHOTS}{number}.rdb" if number else SNAPSHOT
            with archive.open(name, "w", force_zip64=True) as target, database.reaching():
                _copy_snapshot(primary, target)
        manifest.tenants = database.tenants(needs_all=True)
        for tenant in manifest.tenants:
            manifest.blobs += _copy_blobs(Blobs(shelf, tenant), archive)
        with database.reaching():
            if parts != database.layout.parts() or visits != list(map(_visit, present)):
                raise Unavailable(
                    "The database was restarted, failed over or moved a graph during the backup. "
                    "Try again."
                )
    archive.writestr(MANIFEST, manifest.model_dump_json(exclude={"warnings"}))
    return manifest


def _visit(server: Server) -> tuple[int, str]:
    """The same for as long as our connection lasts."""
    return server.client.client_id(), server.client.info("server")["run_id"]


def _copy_snapshot(primary: Server, target: IO[bytes]) -> None:
    """As a replica would. The server forks, so the copy is of one moment and stalls nobody."""
    pool = redis.ConnectionPool.from_url(primary.url, socket_timeout=SILENCE_SECONDS, protocol=2)
    with pool:
        connection: Any = pool.get_connection()
        if isinstance(primary, Primary) and (replicas := primary.replica_places()):
            # Under a known replica's name, or the sentinels would remember us as one for ever.
            host, port = min(replicas)
            connection.send_command("REPLCONF", "ip-address", host, "listening-port", port)
            connection.read_response()
        connection.send_command("SYNC")
        # The client cannot read this reply, which may be gigabytes and has no line end.
        source = connection._sock.makefile("rb")
        with source:
            while (line := source.readline()) == b"\n":
                pass
            if not line.startswith(b"$"):
                said = line.decode(errors="replace").strip("-\r\n") or "it closed the connection"
                raise Refused(f"The database gives no snapshot: {said}. A backup needs SYNC.")
            left = int(line[1:])
            while left:
                if not (chunk := source.read(min(left, CHUNK_BYTES))):
                    raise ConnectionError("it broke off the snapshot")
                _write_or_refuse(target, chunk)
                left -= len(chunk)


def _write_or_refuse(target: IO[bytes], chunk: bytes) -> None:
    try:
        target.write(chunk)
    except OSError as error:  # not to be taken for the database's trouble
        raise Refused(f"The backup cannot be written: {error.strerror}.") from None


def _copy_blobs(blobs: Blobs, archive: zipfile.ZipFile) -> int:
    def copy(source: IO[bytes], name: str) -> None:
        with source, archive.open(name, "w", force_zip64=True) as target:
            shutil.copyfileobj(source, target, CHUNK_BYTES)

    count = 0
    for reference in blobs.references():
        # A prune that began before the snapshot deletes none that it names.
        with suppress(NotFound):
            copy(blobs.open(reference), f"blobs/{blobs.tenant}/{reference.removeprefix(STORED)}")
            count += 1
    for task, attempt in blobs.live_logs():
        copy(blobs.open_live(task, attempt), f"live/{blobs.tenant}/{task}.{attempt}")
    return count
