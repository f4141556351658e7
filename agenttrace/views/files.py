"""The files of a plan with `files: carried`, as they cross the API and lie in the blob store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import Field

from agenttrace.errors import Refused, TooLarge
from agenttrace.model import Model
from agenttrace.plan.tools import ToolSpec

CARRIED = "carried:"  # before the sender's folder, as the workspace of such a run
MAX_ENTRIES = 100_000
MAX_BYTES = 4 << 30
MAX_PATH_BYTES = 2048  # which leaves room for the folder's own name
MAX_NAME_BYTES = 255

_BLOB = re.compile("sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Entry:
    kind: Literal["file", "folder", "link"] = "file"
    blob: str = ""
    """A file's content, as `sha256:DIGEST`."""
    size: int = 0
    mode: int = 0o644
    target: str = ""
    """Where a link leads."""


FOLDER = Entry("folder", mode=0o755)

Tree: TypeAlias = dict[str, Entry]
"""By their paths from the folder."""
Changes: TypeAlias = dict[str, Entry | None]
"""None stands for a deletion."""


class Toolkit(Model):
    """The Python tools that a run brings along."""

    files: Tree
    sources: list[str] = Field(min_length=1)
    """Those of the files that are to be loaded."""
    specs: dict[str, ToolSpec]
    origins: list[str] = Field(default_factory=list)
    """Where the sender has the sources, from the workspace. Empty if any is elsewhere."""


class Cargo(Model):
    """What a run is sent."""

    files: Tree = Field(default_factory=dict)
    tools: Toolkit | None = None

    @property
    def entries(self) -> list[Entry]:
        return [*self.files.values(), *(self.tools.files.values() if self.tools else ())]


class NameTest(Model):
    regex: str


class FilePattern(Model):
    text: str
    ways: list[list[str | NameTest | None]]
    """For each way to fill in its braces: names, and tests of names. Null is any depth."""


class Selection(Model):
    """A list of patterns, spelled out so that a client needs no library for them."""

    cwd: str = ""
    patterns: list[FilePattern]
    excluded: list[str] = Field(default_factory=list)
    """Regular expressions, for paths from `cwd`."""


class WantedFiles(Model):
    """Which files a plan or a run takes from its sender."""

    selections: list[Selection]
    trusted: bool = True
    """Whoever chose the patterns may run commands."""
    tool_origins: list[str] | None = None
    """As the toolkit's. Null if the run has none."""


class MissingBlobs(Model):
    missing: list[str]


class Listing(Model):
    files: Tree


class FolderView(Model):
    """The folder of a task's latest attempt."""

    files: int
    """How many it started with."""
    given_by: list[str]
    """The tasks whose files it gets, besides the run's."""
    changed: list[str]
    """The first few paths that it added, changed or removed."""
    lost: bool
    """It ended, and what it left was not stored."""


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def with_folders(tree: Mapping[str, Entry]) -> Tree:
    """With an entry for each folder that holds something."""
    whole = dict(tree)
    for path in tree:
        while (path := parent_of(path)) and path not in whole:
            whole[path] = FOLDER
    return whole


def path_fault(path: str) -> str:
    names = path.split("/")
    if "\0" in path or not {"", ".", ".."}.isdisjoint(names):
        return "is no plain path inside the folder"
    try:
        is_long = len(path.encode()) > MAX_PATH_BYTES
    except UnicodeError:
        return "has a name that is not UTF-8"
    is_long = is_long or any(len(name.encode()) > MAX_NAME_BYTES for name in names)
    return "has too long a name" if is_long else ""


def stays_inside(path: str, target: str) -> bool:
    """Whatever else is in the folder, given that all its links pass this test.

    So a link may climb only at its start, where it passes real folders. After a name, which may be
    another link, `..` could lead anywhere.
    """
    names = [name for name in target.split("/") if name not in ("", ".")]
    climbs = next((n for n, name in enumerate(names) if name != ".."), len(names))
    is_plain = not (names[climbs:] and path_fault("/".join(names[climbs:])))
    is_relative = 0 < len(target) <= MAX_PATH_BYTES and not target.startswith("/")
    return is_relative and is_plain and climbs <= path.count("/")


def require_within_limits(count: int, size: int) -> None:
    if count > MAX_ENTRIES:
        raise TooLarge(f"A carried folder may have {MAX_ENTRIES:,} files, and this one has more.")
    if size > MAX_BYTES:
        raise TooLarge(f"A carried folder may have {MAX_BYTES >> 30} GB, and this one has more.")


def checked_tree(tree: Mapping[str, Entry]) -> Tree:
    """For one that somebody else has made. Laid out, nothing of it can be outside its folder."""
    require_within_limits(len(tree), sum(entry.size for entry in tree.values()))
    for path, entry in tree.items():
        if fault := path_fault(path) or _entry_fault(path, entry):
            raise Refused(f"{path[:200]!r} cannot be carried: it {fault}.")
    require_within_limits(len(whole := with_folders(tree)), 0)
    for path in whole:
        if (kind := whole.get(above := parent_of(path), FOLDER).kind) != "folder":
            raise Refused(f"{path[:200]!r} cannot be carried: {above[:200]!r} is a {kind}.")
    return {path: _plain(entry) for path, entry in whole.items()}


def _entry_fault(path: str, entry: Entry) -> str:
    if entry.kind == "link":
        return "" if stays_inside(path, entry.target) else "is a link that may leave the folder"
    if entry.kind == "file" and not (_BLOB.fullmatch(entry.blob) and entry.size >= 0):
        return "lacks its `blob`, as sha256:DIGEST, or its `size`"
    return "" if 0 <= entry.mode <= 0o777 else "has a mode beyond 0o777"


def _plain(entry: Entry) -> Entry:
    """Without the fields of other kinds, so that equal things are equal entries."""
    if entry.kind == "link":
        return Entry("link", target=entry.target)
    if entry.kind == "folder":
        return Entry("folder", mode=entry.mode)
    return Entry("file", entry.blob, entry.size, entry.mode)
