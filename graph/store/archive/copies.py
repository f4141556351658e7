"""Short-lived graphs that each hold one archived run, so that the usual readers can read it.

Any process uses a copy that is whole, and drops those that nobody reads. None gets an expiry,
since a server that opens a backup would drop it there in the middle of loading it.

FalkorDB can crash if a graph is dropped while one of its indexes is being made. So a copy that is
not whole is dropped only after minutes of silence.
"""

import threading
from typing import TYPE_CHECKING, NamedTuple

from agenttrace.errors import NotFound, Unavailable
from agenttrace.graph.database import queries
from agenttrace.graph.database.connection import Database
from agenttrace.graph.database.formats import stored_name
from agenttrace.graph.store.archive.contents import Contents
from agenttrace.graph.store.archive.passages import Passage
from agenttrace.graph.store.faults.recognising import Faults, Shown
from agenttrace.graph.store.tenant import RunRecord, Subject, TenantGraph
from agenttrace.text.keys import key_of, new_id

if TYPE_CHECKING:
    from agenttrace.graph.manager import Memory

PREFIX = "archived:"  # a restore leaves out what does not start with our name
IDLE_MS = 300_000
MAX_COPIES = 8  # beyond these, a copy goes as soon as it is not being read
BEING_READ_MS = 3000
# So that the many requests of one page do not each load a copy.
_LOADING = [threading.Lock() for _ in range(64)]


class State(NamedTuple):
    idle_ms: int
    is_whole: bool


class Copy(TenantGraph):
    """Its name says its tenant, what it holds, and when it was made, between colons."""

    def __init__(self, database: Database, name: str) -> None:
        super().__init__(database, name.split(":")[1])
        self.name = self._stored_name = name

    def _open(self) -> None:
        """It has no format of its own, and needs no signpost."""

    def require_present(self, run_id: str, is_archived: bool) -> None:
        """Here it is."""

    def state(self) -> State | None:
        """None if it is gone."""
        try:
            [row] = self.read("copy_state", made=int(self.name.split(":")[3]))
        except Unavailable:
            if self.name in self.database.graph_names():
                raise
            return None
        return State(**row)

    def is_whole(self) -> bool:
        return bool((state := self.state()) and state.is_whole)


class _FaultsOfCopy(Faults):
    """Finds a task's failure in the copy, and what is like it in the tenant's memory."""

    def __init__(self, memory: "Memory", copy: Copy) -> None:
        super().__init__(memory)
        self.copy = copy

    def of_task(self, task_key: str) -> Shown | None:
        rows = self.copy.read("original_failure", task=task_key)
        return self.of_node(rows[0]["node"]) if rows else None


class Copies(Subject):
    def open(self, run: RunRecord) -> Copy:
        assert run.archive
        # Of all that the Run node says, a reader can see only these change while it is archived.
        holds = key_of(run.archive, run.workspace, *run.warnings)
        name = f"{PREFIX}{self.graph.tenant}:{holds}:"
        if copy := self._whole(name):
            return copy
        with _LOADING[hash(name) % len(_LOADING)]:
            return self._whole(name) or self._load(run, run.archive, name)

    def memory_of(self, copy: Copy) -> "Memory":
        memory = self.memory.with_graph(copy)
        memory.repairs, memory.faults = self.memory.repairs, _FaultsOfCopy(self.memory, copy)
        return memory

    def drop_whole(self) -> None:
        for copy in _copies(self.graph.database, f"{PREFIX}{self.graph.tenant}:"):
            if copy.is_whole():
                copy.database.drop(copy.name)

    def _whole(self, prefix: str) -> Copy | None:
        for copy in _copies(self.graph.database, prefix):
            idle_ms, is_whole = copy.state() or (0, False)
            if is_whole and (idle_ms < BEING_READ_MS / 2 or copy.write("touch_copy")):
                return copy
        return None

    def _load(self, run: RunRecord, archive: str, prefix: str) -> Copy:
        """Under a name of its own, so that no reader meets one that is half loaded."""
        contents = Contents(self.blobs, archive)
        drop_unused(self.graph.database)
        if not (rows := self.graph.read("run_to_copy", run=run.key)):
            raise NotFound("The run was deleted.")
        beside = f"{{{stored_name(self.graph.name)}}}"  # so that it is on its tenant's shard
        copy = Copy(self.graph.database, f"{prefix}{rows[0]['now']}:{new_id()}:{beside}")
        copy.write("begin_copy", stored=rows[0]["run"])
        for statement in queries.load("copy_indexes").split(";"):
            copy.send("copy_indexes", statement, {})
        Passage(copy, copy.run(run.id), contents, is_copy=True).finish()
        return copy


def drop_unused(database: Database, idle_ms: int = IDLE_MS) -> None:
    """Also what a killed process has left half loaded."""
    found = [(state, copy.name) for copy in _copies(database, PREFIX) if (state := copy.state())]
    for place, (state, name) in enumerate(sorted(found)):
        is_surplus = place >= MAX_COPIES and state.is_whole and state.idle_ms >= BEING_READ_MS
        if is_surplus or state.idle_ms >= idle_ms:
            database.drop(name)


def _copies(database: Database, prefix: str) -> list[Copy]:
    names = sorted(name for name in database.graph_names() if name.startswith(prefix))
    return [Copy(database, name) for name in names]
