"""Routes that take in the files of carried runs, and give out their outputs."""

import io
import posixpath
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched
from typing import IO, BinaryIO, cast

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from agenttrace.api.access import Agent, Caller, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import Seq
from agenttrace.api.runs import Submission, read_plan
from agenttrace.api.sent import Sent, cargo_for, cargo_in
from agenttrace.errors import NoRoom, NotFound, Refused
from agenttrace.graph.blobs.backends import reaching
from agenttrace.graph.blobs.content import CHUNK_BYTES, STORED, UNFINISHED, Blobs
from agenttrace.graph.store.carried.cargoes import TRANSFERS
from agenttrace.graph.store.carried.selections import SENT, selections_of
from agenttrace.graph.store.runs.submitting import settle
from agenttrace.plan.models import Procedure
from agenttrace.plan.spec import fill_paths, settle_task, stored_task
from agenttrace.views.files import (
    MAX_BYTES,
    MAX_ENTRIES,
    Entry,
    Listing,
    MissingBlobs,
    Tree,
    WantedFiles,
    checked_tree,
    require_within_limits,
)

router = APIRouter(tags=["files"], route_class=BringingBack)

MAX_ARCHIVE_BYTES = MAX_BYTES + 4096 * MAX_ENTRIES  # with the headers
BYTES_A_PIECE = 16 << 20
SMALL_FILES_AT_ONCE = 32
_UNHASHED = STORED + "0" * 64
_ARCHIVE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post("/files/wanted")
def list_wanted(caller: Agent, submission: Submission) -> WantedFiles:
    """Which files a carried plan takes. It refuses what `POST /runs` would, and stores nothing."""
    plan, catalog = read_plan(caller, submission)
    cargo_for(caller, plan, submission)
    source = caller.memory.graph.run(submission.from_run) if submission.from_run else None
    settled = settle(plan, submission.params, catalog, caller.trust, source)
    steps = (task for procedure in plan.procedures for task in procedure.repair)
    repairs = [settle_task(task, plan, settled.params, catalog) for task in steps]
    return WantedFiles(selections=selections_of([*settled.tasks, *repairs], *SENT))


@router.get("/runs/{run}/wanted")
def get_wanted(caller: Viewer, run: str) -> WantedFiles:
    """Which files a refresh of a carried run takes."""
    memory = caller.memory
    record = memory.graph.listed_run(run)
    rows = caller.read(run, lambda whole: list(whole.plans.definitions(whole.graph.run(run))))
    tasks = [stored_task(row["spec"]) for row in rows if not row["parent"]]
    for row in memory.graph.read("planned_repairs", keys=record.procedures):
        for task in Procedure.model_validate_json(row["definition"]).repair:
            fill_paths(task, record.params)
            tasks.append(task)
    tools = memory.cargoes.of(record).tools
    return WantedFiles(
        selections=selections_of(tasks, *SENT),
        trusted=record.trusted,
        tool_origins=tools.origins if tools else None,
    )


@router.post("/files/missing")
def list_missing(caller: Agent, sent: Sent) -> MissingBlobs:
    """The contents that the tenant's store lacks. What is over a limit is refused here."""
    sizes = {entry.blob: entry.size for entry in cargo_in(caller, sent).entries}
    missing = caller.memory.cargoes.missing(sizes)
    _require_room(caller, sum(sizes[blob] for blob in missing))
    return MissingBlobs(missing=missing)


@router.post(
    "/files",
    max_body_size=MAX_ARCHIVE_BYTES,
    openapi_extra={"requestBody": {"content": _ARCHIVE}},
)
async def upload_files(caller: Agent, request: Request) -> Listing:
    """Stores the contents of a tar archive that is not compressed. Submit the answer as `files`."""
    blobs = caller.memory.blobs
    with reaching(blobs.shelf):
        scratch = blobs.shelf.scratch(blobs.tenant)
        with tempfile.TemporaryFile(dir=scratch, prefix=UNFINISHED) as archive:
            async for piece in request.stream():
                _require_room(caller, archive.tell() + len(piece))  # it is stored once more
                await run_in_threadpool(archive.write, piece)
            archive.seek(0)
            return Listing(files=await run_in_threadpool(_unpack, archive, blobs))


@router.get("/runs/{run}/tasks/{task}/files")
def list_files(caller: Viewer, run: str, task: str) -> Listing:
    """All the verified outputs of a carried task, with their modes, links and folders."""
    return Listing(files=caller.read(run, lambda memory: memory.folders.outputs(run, task)))


@router.get("/runs/{run}/tasks/{task}/file", response_class=Response)
def get_file(caller: Viewer, run: str, task: str, path: str, offset: Seq = 0) -> Response:
    """A piece of one of those files, of 16 MB at most."""
    entry = caller.read(run, lambda memory: memory.folders.outputs(run, task)).get(path)
    if not (entry and entry.blob):
        raise NotFound(f"Task {task} has no verified output {path!r}.")
    with caller.memory.blobs.open(entry.blob) as file:
        file.seek(min(offset, entry.size))
        return Response(file.read(BYTES_A_PIECE), media_type="application/octet-stream")


def _require_room(caller: Caller, size: int) -> None:
    if size and size > caller.memory.blobs.room():
        raise NoRoom("The blob store has no room for these files. Make room, or prune.")


def _unpack(file: IO[bytes], blobs: Blobs) -> Tree:
    """Nothing is stored unless all of it can be carried."""
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            members: dict[str, tarfile.TarInfo] = {}
            for count, member in enumerate(archive):
                require_within_limits(count, 0)
                members[posixpath.normpath(member.name)] = member
            members.pop(".", None)
            tree = checked_tree({path: _entry_of(one, members) for path, one in members.items()})
            files = [path for path, entry in tree.items() if entry.blob]
            with ThreadPoolExecutor(TRANSFERS) as pool:
                for few in batched(files, SMALL_FILES_AT_ONCE):
                    # An archive can be read at one place at a time.
                    small, stored = {}, {}
                    for path in few:
                        source = cast(BinaryIO, archive.extractfile(members[path]))
                        if tree[path].size <= CHUNK_BYTES:
                            small[path] = io.BytesIO(source.read())
                        else:
                            stored[path] = blobs.put_stream(source)
                    stored |= zip(small, pool.map(blobs.put_stream, small.values()), strict=True)
                    tree |= {path: replace(tree[path], blob=stored[path]) for path in few}
    except (tarfile.TarError, KeyError, ValueError) as error:
        raise Refused(f"The body must be a tar archive that is not compressed: {error}.") from None
    return tree


def _entry_of(member: tarfile.TarInfo, members: dict[str, tarfile.TarInfo]) -> Entry:
    if member.issym():
        return Entry("link", target=member.linkname)
    if member.isdir():
        return Entry("folder", mode=member.mode & 0o777)
    content = members.get(posixpath.normpath(member.linkname)) if member.islnk() else member
    if not (content and content.isreg()) or content.issparse():
        raise Refused(f"{member.name[:200]!r} cannot be carried: it is no file, folder or link.")
    return Entry("file", _UNHASHED, content.size, member.mode & 0o777)
