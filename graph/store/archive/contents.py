"""The blob that holds an archived run: a ZIP file of JSON, with its nodes and edges in parts.

Nodes go by the numbers that they had in the graph. The same nodes give the same bytes, so two
processes that archive one run at once agree on its digest.
"""

import hashlib
import io
import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from agenttrace.errors import Conflict, Unreadable
from agenttrace.graph.blobs.content import REFERENCE, STORED, Blobs
from agenttrace.graph.blobs.trees import TREE_REFERENCE
from agenttrace.graph.database.encoding import query_text
from agenttrace.graph.database.formats import FORMAT_VERSION, require_readable
from agenttrace.model import Model

# A part is one write, for which every other write waits.
ROWS_A_PART = 1000
BYTES_A_PART = 300_000


class Part(Model, frozen=True):
    """Like nodes, each as [number, properties], or like edges, each as [from, to, properties]."""

    holds: Literal["nodes", "edges"]
    name: str = Field(pattern=r"^\w+(:\w+)*$")
    """Their labels, or their type."""
    stays: bool
    """The tenant's graph keeps these, so only a copy of the run needs them."""


class Head(Model):
    format: int = FORMAT_VERSION
    run: int
    leaving: list[int]
    """In rising order."""
    kept: list[int]
    """Its own failures, facts and notes."""
    cited: list[int]
    """The other nodes that stay, and that it has edges to or from."""
    parts: list[Part] = Field(default_factory=list)


class Packer:
    def __init__(self, target: zipfile.ZipFile) -> None:
        self._zip = target
        self._parts: list[Part] = []
        self._rows: dict[Part, list[str]] = defaultdict(list)
        self._bytes: Counter[Part] = Counter()
        self._blobs: set[str] = set()
        self._trees: set[str] = set()

    def add(self, part: Part, row: list[Any]) -> None:
        self._rows[part].append(text := json.dumps(row, sort_keys=True))
        self._bytes[part] += len(text)
        if len(self._rows[part]) == ROWS_A_PART or self._bytes[part] >= BYTES_A_PART:
            self._flush(part)

    def finish(self, head: Head, task_keys: Iterable[str]) -> None:
        for part in list(self._rows):
            self._flush(part)
        head.parts = self._parts
        self._write("head", head.model_dump_json())
        self._write("blobs", json.dumps(sorted(self._blobs)))
        self._write("trees", json.dumps(sorted(self._trees)))
        self._write("tasks", json.dumps(sorted(task_keys)))

    def _flush(self, part: Part) -> None:
        self._write(str(len(self._parts)), text := f"[{','.join(self._rows.pop(part))}]")
        self._blobs.update(REFERENCE.findall(text))
        self._trees.update(TREE_REFERENCE.findall(text))
        self._parts.append(part)
        del self._bytes[part]

    def _write(self, name: str, text: str) -> None:
        self._zip.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)  # without a date


class Contents:
    def __init__(self, blobs: Blobs, reference: str) -> None:
        content = blobs.get(reference)
        if STORED + hashlib.sha256(content).hexdigest() != reference:
            raise Unreadable(
                f"The blob {reference}, which holds an archived run, is damaged. "
                "Put it back from a backup."
            )
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        head = self._read("head")
        require_readable(f"The archived run in {reference}", head["format"])
        self.head = Head.model_validate(head)

    def rows(self, part: int) -> list[list[Any]]:
        return list(self._read(str(part)))

    def require_loadable(self) -> None:
        """Before the nodes are deleted, since afterwards it would be too late to find out."""
        try:
            for part in range(len(self.head.parts)):
                query_text("$rows", {"rows": self.rows(part)})
        except TypeError as error:
            raise Conflict(f"it holds a value that could not be brought back: {error}") from None

    def blobs(self) -> list[str]:
        """Those that its nodes name."""
        return list(self._read("blobs"))

    def trees(self) -> list[str]:
        """Those of them that name further blobs."""
        return list(self._read("trees"))

    def task_keys(self) -> list[str]:
        return list(self._read("tasks"))

    def _read(self, name: str) -> Any:
        return json.loads(self._zip.read(name), parse_float=_whole)


def _whole(text: str) -> float:
    """The database's sums are floats, and a query's parameter cannot be one."""
    return int(number) if (number := float(text)).is_integer() else number
