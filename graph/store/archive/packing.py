"""Reads a run's nodes and edges, a few at a time, into the file that is to be its archive.

It copies whatever labels, properties and edges it finds, so that none can be forgotten.
"""

from collections.abc import Iterator
from itertools import batched
from zipfile import ZipFile

from agenttrace.errors import Conflict
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.store.archive.contents import Head, Packer, Part
from agenttrace.graph.store.archive.rules import may_stay
from agenttrace.graph.store.tenant import RunRecord, TenantGraph

TASKS_A_READ = 250
EVENTS_A_READ = 1000
NODES_A_READ = 1000


def pack(graph: TenantGraph, run: RunRecord, target: ZipFile) -> None:
    """What it wrote is whole only if the run turns out not to have changed meanwhile."""
    [own] = graph.read("run_parts", run=run.key)
    groups = [own["parts"], *_groups(graph, run)]
    leaving = {node for group in groups for node in group}
    packer, task_keys = Packer(target), []
    unread, kept, touched = set(leaving), set[int](), set[int]()
    for group in groups:
        nodes = Plain(sorted(unread.intersection(group)))
        unread.difference_update(nodes)
        for row in graph.read("leaving_nodes", nodes=nodes):
            node = row["node"]
            packer.add(_nodes(row, stays=False), [node, row["properties"]])
            task_keys += [row["properties"]["key"]] if "Task" in row["labels"] else []
            edges = [(kind, node, to, values) for kind, to, values in row["outgoing"]]
            edges += [
                (k, at, node, values) for k, at, values in row["incoming"] if at not in leaving
            ]
            for kind, start, end, values in edges:
                packer.add(Part(holds="edges", name=kind, stays=False), [start, end, values])
                touched.update(one for one in (start, end) if one not in leaving)
                if kind == "CAUSED" or (kind == "ABOUT" and start not in leaving):
                    kept.add(end if kind == "CAUSED" else start)
    touched.discard(own["node"])
    for some in batched(sorted(touched), NODES_A_READ):
        for row in graph.read("staying_nodes", nodes=Plain(some)):
            if not may_stay(row["labels"]):
                raise Conflict(f"it has an edge to a {':'.join(row['labels'])} outside itself")
            values = dict(row["properties"]) | {"original": row["node"]}
            packer.add(_nodes(row, stays=True), [row["node"], values])
            if row["node"] in kept and "Failure" not in row["labels"]:
                memo = Part(holds="edges", name="HAS_MEMO", stays=True)
                packer.add(memo, [own["node"], row["node"], {}])
    staying = {"kept": sorted(kept), "cited": sorted(touched - kept)}
    packer.finish(Head(run=own["node"], leaving=sorted(leaving), **staying), task_keys)


def _groups(graph: TenantGraph, run: RunRecord) -> Iterator[list[int]]:
    """The nodes that are the run's alone, in groups that one read can take."""
    [every] = graph.read("task_nodes", run=run.key)
    for tasks in batched(sorted(every["nodes"]), TASKS_A_READ):
        rows = graph.read("task_parts", nodes=Plain(tasks))
        yield [node for row in rows for node in row["parts"]]
    for start in range(0, run.seq, EVENTS_A_READ):
        bounds = {"from": start, "until": start + EVENTS_A_READ}
        yield graph.read("event_nodes", uid=run.uid, **bounds)[0]["nodes"]


def _nodes(row: Row, stays: bool) -> Part:
    return Part(holds="nodes", name=":".join(sorted(row["labels"])), stays=stays)
