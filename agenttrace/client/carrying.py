"""Sends a carried run its files, and fetches its outputs."""

import io
import os
import stat
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from agenttrace.client.toolkits import PackedTools, pack_tools
from agenttrace.client.transport import LONG_ANSWER_SECONDS, Transport, path_of
from agenttrace.errors import Conflict, Refused, TooLarge
from agenttrace.system.selecting import select
from agenttrace.system.settings import find_home
from agenttrace.system.tree_folders import Folder, copy_hashing, lay_out, made_writable
from agenttrace.text.phrases import command_line, printable, some
from agenttrace.views.files import (
    CARRIED,
    Cargo,
    Entry,
    Listing,
    MissingBlobs,
    WantedFiles,
    checked_tree,
)

BYTES_A_REQUEST = 32 << 20
FILES_A_REQUEST = 1000
MAX_NAMES_SHOWN = 10


class Sender:
    """For one workspace. It remembers digests, so looking again at a large one is cheap."""

    def __init__(self, transport: Transport, workspace: Path) -> None:
        self.transport = transport
        self.workspace = workspace
        self.folder = Folder(workspace, hidden=find_home())

    def send(
        self, wanted: WantedFiles, tools: PackedTools | None, sources: Sequence[str], upload: bool
    ) -> dict[str, Any]:
        """Returns the `files` and `tools` of a request. Only what the store lacks is uploaded."""
        if wanted.selections and not self.workspace.is_dir():
            raise Refused(f"The workspace {self.workspace}, with the run's inputs, is no folder.")
        try:
            files, troubles = self.folder.read(select(self.folder, wanted.selections))
            if troubles:
                said = [f"{path} {why}" for path, why in sorted(troubles.items())]
                raise OSError(printable(some(said, MAX_NAMES_SHOWN)))
            toolkit = tools.sent_from(self.workspace, sources) if tools else None
            sent = Cargo(files=files, tools=toolkit).model_dump(mode="json", exclude_defaults=True)
            if upload:
                self._upload(sent, files, tools.contents if tools else {})
        except (OSError, TooLarge) as error:
            raise (TooLarge if isinstance(error, TooLarge) else Refused)(
                f"The inputs in {self.workspace} cannot be carried: {str(error).rstrip('.')}. "
                "A pattern `!NAME` leaves one out."
            ) from None
        return {"files": {}} | sent

    def _upload(
        self, sent: dict[str, Any], files: dict[str, Entry], held: dict[str, bytes]
    ) -> None:
        reply = self._post("/files/missing", body=sent)
        paths = {entry.blob: path for path, entry in files.items()}
        sizes = {e.blob: e.size for e in files.values()} | {b: len(c) for b, c in held.items()}
        for few in _batches(MissingBlobs.model_validate_json(reply).missing, sizes):
            with tempfile.TemporaryFile() as file:
                with tarfile.open(fileobj=file, mode="w") as archive:
                    for blob in few:
                        (member := tarfile.TarInfo(blob)).size = sizes[blob]
                        is_held = blob in held
                        with (
                            io.BytesIO(held[blob])
                            if is_held
                            else self.folder.open(paths[blob]) as f
                        ):
                            archive.addfile(member, f)
                stored = Listing.model_validate_json(self._post("/files", archive=file)).files
            for blob in (blob for blob in few if stored[blob].blob != blob):
                raise Conflict(f"{paths[blob]} changed while it was being sent. Try again.")

    def _post(self, path: str, **content: Any) -> bytes:
        return self.transport.request("POST", path, timeout=LONG_ANSWER_SECONDS, **content).content


class Refresher:
    """Sends a run the files and the tools that it takes, as they are at each call."""

    def __init__(
        self, transport: Transport, run: str, sent_from: str, named: Path | None, tools: list[str]
    ) -> None:
        self.transport, self.run, self.tools = transport, run, tools
        workspace = named or near_folder(sent_from, wanted_by(transport, run))
        if not workspace:
            raise Refused(
                f"Run {run} is carried. Say which folder to send its inputs from: "
                + command_line("refresh", [run], "--workspace", "DIR")
            )
        self.sender = Sender(transport, workspace)
        self._packed: tuple[list[str], PackedTools | None] | None = None

    def send(self, upload: bool) -> dict[str, Any]:
        from agenttrace.tools.versions import versions

        wanted, top = wanted_by(self.transport, self.run), self.sender.workspace.resolve()
        sources: list[str] = []
        if wanted.tool_origins is not None:
            own = [(top / name).resolve() for name in wanted.tool_origins]
            are_here = all(file.is_relative_to(top) and file.is_file() for file in own)
            sources = self.tools or [str(file) for file in own if are_here]
        if not (self._packed and self._packed[0] == versions(sources)):
            self._packed = versions(sources), pack_tools(sources)
        return self.sender.send(wanted, self._packed[1], sources, upload)


def wanted_by(transport: Transport, run: str) -> WantedFiles:
    reply = transport.request("GET", path_of("runs", run, "wanted"), timeout=LONG_ANSWER_SECONDS)
    return WantedFiles.model_validate_json(reply.content)


def near_folder(sent_from: str, wanted: WantedFiles) -> Path | None:
    """The folder that a run was sent from, if it may be read unasked.

    Its submitter chose that name and the patterns, and may be somebody else on another machine.
    """
    folder = Path(sent_from.removeprefix(CARRIED))
    is_near = folder.is_absolute() and folder.resolve().is_relative_to(Path.cwd().resolve())
    return folder if is_near and wanted.trusted and folder.is_dir() else None


def download(transport: Transport, run: str, task: str, to: Path) -> list[str]:
    """Nothing there is replaced until all has arrived. Returns the paths of the files and links."""
    place = "runs", run, "tasks", task
    listing = Listing.model_validate_json(
        transport.request("GET", path_of(*place, "files")).content
    )
    tree = dict(sorted(checked_tree(listing.files).items()))

    def fill(path: str, entry: Entry, file: BinaryIO) -> None:
        while file.tell() < entry.size:
            query = {"path": path, "offset": file.tell()}
            if not file.write(transport.request("GET", path_of(*place, "file"), query).content):
                break
        file.flush()
        with open(file.name, "rb") as written:
            if copy_hashing(written, None, entry.size + 1) != (entry.blob, entry.size):
                raise Conflict(f"{path} changed while it was being fetched. Try again.")

    try:
        to.mkdir(parents=True, exist_ok=True)
        for path, entry in tree.items():
            is_folder = (to / path).is_dir() and not (to / path).is_symlink()
            if os.path.lexists(to / path) and is_folder != (entry.kind == "folder"):
                raise Refused(f"{to / path} is in the way of a {entry.kind}. Move it away.")
        folders = {path: entry for path, entry in tree.items() if entry.kind == "folder"}
        # An earlier download has made these read-only. Any other is so by its owner's wish.
        read_only = [path for path, entry in folders.items() if not entry.mode & stat.S_IWUSR]
        with (
            tempfile.TemporaryDirectory(dir=to, prefix=".agenttrace-") as scratch,
            made_writable(to, read_only),
        ):
            open_folders = {path: replace(entry, mode=0o700) for path, entry in folders.items()}
            lay_out(Path(scratch), tree | open_folders, fill)
            new = [path for path in folders if not (to / path).exists()]
            for path in new:
                (to / path).mkdir()
            for path in tree.keys() - folders.keys():
                os.replace(Path(scratch, path), to / path)
            for path in reversed(new):
                (to / path).chmod(folders[path].mode)
    except OSError as error:
        raise Refused(f"The outputs cannot be written to {to}: {error}.") from None
    return [path for path in tree if path not in folders]


def _batches(blobs: list[str], sizes: dict[str, int]) -> Iterator[list[str]]:
    few, size = list[str](), 0
    for blob in blobs:
        if few and (size + sizes[blob] > BYTES_A_REQUEST or len(few) == FILES_A_REQUEST):
            yield few
            few, size = [], 0
        few.append(blob)
        size += sizes[blob]
    yield from [few] if few else ()
