"""Notices a new primary that lacks acknowledged writes, as after the loss of too many machines.

A counter beside each graph is raised now and then, and its confirmed value is noted in the blob
store, which no failover takes back. A primary with a lower counter is behind.
"""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenttrace.errors import PartAway, Unavailable
from agenttrace.graph.blobs.backends import Shelf, reaching
from agenttrace.graph.database.formats import STORED_PREFIX

FOLDER = ".confirmed"  # no tenant's name has a dot

log = logging.getLogger(__name__)


def counter_of(graph: str) -> str:
    """The braces keep it on the graph's shard."""
    return f"confirmed:{{{graph}}}"


class Witness:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def note(self, graph: str, count: int) -> None:
        try:
            with (
                reaching(self.shelf),
                tempfile.NamedTemporaryFile(
                    dir=self.shelf.scratch(FOLDER), delete_on_close=False
                ) as new,
            ):
                new.write(b"%d" % count)
                new.flush()
                self.shelf.take(Path(new.name), _name(graph))
        except Unavailable as error:  # the write itself is safe
            log.warning("%s A failover that loses writes may go unnoticed.", error)

    def noted(self, graph: str) -> int:
        with (
            reaching(self.shelf),
            suppress(FileNotFoundError, ValueError),
            self.shelf.open(_name(graph)) as file,
        ):
            return int(file.read())
        return 0

    def graphs(self) -> list[str]:
        with reaching(self.shelf):
            names = [name.removeprefix(f"{FOLDER}/") for name in self.shelf.names(FOLDER)]
        return [STORED_PREFIX + name for name in names if name.startswith("agenttrace")]

    def is_behind(self, graph: str, count: Callable[[], int]) -> bool:
        noted = self.noted(graph)  # first, since both may be rising
        return count() < noted

    def require_whole(self, graph: str, count: Callable[[], int]) -> None:
        if self.is_behind(graph, count):
            raise PartAway(
                "The database lacks writes that were acknowledged: a server that was behind, or "
                "empty, has become the primary. To go on could repeat an effect. `agenttrace "
                "salvage` asks about each one that is in doubt, or `agenttrace restore` a backup.",
                is_lasting=True,
            )

    def forget(self, graph: str) -> None:
        with reaching(self.shelf):
            self.shelf.delete(_name(graph))


def _name(graph: str) -> str:
    return f"{FOLDER}/{graph.removeprefix(STORED_PREFIX)}"
