"""Takes an archived run's nodes out of a graph, and puts them into one, in small writes.

The archive fixes the steps, and the Run counts them. Each write requires its own number, so it
happens once, however many processes send it, and any process can go on where another was killed.
"""

import time
from collections.abc import Callable
from functools import cached_property, partial
from itertools import batched
from typing import Any

from agenttrace.errors import Unreadable
from agenttrace.graph.database import queries
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.store.archive.contents import Contents, Part
from agenttrace.graph.store.tenant import RunRecord, TenantGraph

NODES_A_STEP = 500
BLANKS_A_STEP = 5000

type Step = Callable[[], object]


class Passage:
    """Of a run whose `passage` is `leaving` or `returning`."""

    def __init__(
        self, graph: TenantGraph, run: RunRecord, contents: Contents, is_copy: bool = False
    ) -> None:
        self.graph, self.run, self.contents, self.is_copy = graph, run, contents, is_copy
        self.head = head = contents.head
        self.staying = [*head.kept, *head.cited]
        self.made = sorted(head.leaving + self.staying) if is_copy else head.leaving
        self.step = 0

    def finish(self, rest: float = 0) -> None:
        """After each write it leaves the database to others, for `rest` times as long."""
        steps = self._leaving() if self.run.passage == "leaving" else self._returning()
        while (step := self._next_step()) is not None:
            self.step, began = step, time.monotonic()
            steps[step]()
            self.graph.keep_writes_quick()
            time.sleep((time.monotonic() - began) * rest)

    def _next_step(self) -> int | None:
        rows = self.graph.read("next_step", **self._guard)
        return rows[0]["step"] if rows else None

    def _leaving(self) -> list[Step]:
        """What stays is tied to the Run first, or `prune` would take it for a leftover."""
        return [
            *self._in_chunks("keep_memory", self.head.kept),
            *self._in_chunks("cite_nodes", self.head.cited),
            *self._in_chunks("delete_archived", self.head.leaving),
            partial(self._write, "end_leaving"),
        ]

    def _returning(self) -> list[Step]:
        blanks = map(len, batched(self.made, BLANKS_A_STEP))
        parts = [one for one in enumerate(self.head.parts) if self.is_copy or not one[1].stays]
        return [
            *(partial(self._write, "make_blanks", count=count) for count in blanks),
            *(partial(self._put, *one) for one in parts),
            *self._in_chunks("untie_nodes", [] if self.is_copy else self.staying),
            partial(self._write, "end_returning"),
        ]

    def _in_chunks(self, query: str, nodes: list[int]) -> list[Step]:
        chunks = batched(nodes, NODES_A_STEP)
        return [partial(self._write, query, nodes=Plain(chunk)) for chunk in chunks]

    def _put(self, number: int, part: Part) -> None:
        if not (new := self._new_numbers):
            if self._next_step() is None:
                return  # another process has finished it
            raise Unreadable(f"Run {self.run.id} has lost nodes on its way from the archive.")
        found = self.contents.rows(number)
        if part.holds == "edges":
            rows = [[new[start], new[end], values] for start, end, values in found]
        else:
            renumbered = _renumbered if part.name == "Task" else lambda values, _: values
            rows = [[new[node], renumbered(values, new)] for node, values in found]
        name = f"put_{part.holds}"
        text = queries.load(name).replace("placeholder", part.name)  # labels take no parameter
        self.graph.send(name, text, self._guard | {"step": self.step, "rows": rows})

    @cached_property
    def _new_numbers(self) -> dict[int, int]:
        """In the old order, which decides between things of the same millisecond."""
        [row] = self.graph.read("blanks", **self._guard)
        blanks = sorted(node for receipt in row["receipts"] for node in receipt)
        if len(blanks) != len(self.made):
            return {}
        same = {node: node for node in self.staying} | {self.head.run: row["node"]}
        return same | dict(zip(self.made, blanks, strict=True))

    @property
    def _guard(self) -> Row:
        return {"run": self.run.key, "crossings": self.run.crossings, "passage": self.run.passage}

    def _write(self, query: str, **params: Any) -> None:
        self.graph.write(query, step=self.step, **self._guard, **params)


def _renumbered(task: Row, new: dict[int, int]) -> Row:
    """These are the only properties that hold the numbers of nodes."""
    values = task | {name: new[task[name]] for name in ("latest", "proof") if name in task}
    if "ancestors" in task:
        values["ancestors"] = [new[node] for node in task["ancestors"]]
    return values
