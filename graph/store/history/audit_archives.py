"""Holds an archived run to the invariant on archives, without loading it."""

from collections.abc import Iterator

from agenttrace.errors import NotFound, Unreadable
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.archive.contents import Contents
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.views.runs import Violation


def violations(memory: Memory, run: RunRecord) -> Iterator[Violation]:
    for message in _faults(memory, run):
        yield Violation(invariant=21, message=message, run=run.id)


def _faults(memory: Memory, run: RunRecord) -> Iterator[str]:
    try:
        contents = Contents(memory.blobs, str(run.archive))
    except (NotFound, Unreadable):
        yield f"its archive, the blob {run.archive}, is missing or damaged"
        return
    if (tasks := len(contents.task_keys())) != sum(run.counts):
        yield f"its archive holds {tasks} of its {sum(run.counts)} tasks"
    head = contents.head
    for row in memory.graph.read("audit_archive", run=run.key, crossings=run.crossings):
        if row["left"]:
            yield "some of its tasks are still in the graph"
        if (row["kept"], row["cited"]) != (head.kept, head.cited):
            yield "the failures, facts or procedures that it rests on are not all tied to it"
