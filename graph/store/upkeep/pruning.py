"""Deletes old runs, and then the blobs that nothing names, in steps that stall nobody."""

import io
import os
import time
from itertools import batched

from agenttrace.errors import Conflict
from agenttrace.graph.blobs.content import REFERENCE
from agenttrace.graph.blobs.trees import TREE_REFERENCE, named_in_trees
from agenttrace.graph.store.tenant import Subject
from agenttrace.views.runs import Pruned

NODES_A_STEP = 200
NODES_A_READ = 10_000
CLOCK_SLACK_SECONDS = 60


class Pruning(Subject):
    def prune(self, seconds: float, dry_run: bool = False) -> Pruned:
        """If it is cut off, running it again finishes it."""
        before = self.graph.read("extent")[0]["now"] - round(seconds * 1000)
        if dry_run:
            return Pruned(runs=self.graph.read("old_runs", before=before)[0]["runs"], blobs=0)
        self.memory.archive.finish_passages()
        runs = 0
        while True:
            began = time.monotonic()
            if not (self.discard_some() or self._delete("discard_leftovers", before=before)):
                [row] = self.graph.write("retire_runs", before=before, limit=NODES_A_STEP)
                if not row["runs"]:
                    self.memory.copies.drop_whole()
                    return Pruned(runs=runs, blobs=self._sweep_blobs())
                runs += row["runs"]
            time.sleep((time.monotonic() - began) / 4)  # leaves the writer to the workers

    def discard_some(self) -> bool:
        """One step of deleting the abandoned runs. False once none is left."""
        steps = ("discard_tasks", "discard_events", "discard_memos", "discard_runs")
        return any(map(self._delete, steps))

    def _delete(self, query: str, **params: int) -> bool:
        return any(row["deleted"] for row in self.graph.write(query, limit=NODES_A_STEP, **params))

    def _sweep_blobs(self) -> int:
        if self.graph.database.is_being_backed_up(self.graph.name):
            raise Conflict("The runs are pruned. A backup needs their blobs, so prune again later.")
        # A blob is stored before the graph names it, so spare all that a lease may yet name.
        spared_from = self._store_time()
        [extent] = self.graph.read("extent")
        if extent["leased_ms"] is not None:
            spared_from -= extent["leased_ms"] / 1000 + CLOCK_SLACK_SECONDS
        unnamed, trees = set(self.blobs.references()), set[str]()
        for start in range(0, extent["last_node"] + 1, NODES_A_READ):
            bounds = {"from": start, "until": start + NODES_A_READ}
            for row in self.graph.read("blob_references", **bounds):
                unnamed.difference_update(REFERENCE.findall(row["text"]))
                trees.update(TREE_REFERENCE.findall(row["text"]))
        orphans = set[tuple[str, int]]()
        for logs in batched(self.blobs.live_logs(), NODES_A_STEP):
            living = {row["key"] for row in self.graph.read("living", keys=[k for k, _ in logs])}
            orphans.update(log for log in logs if log[0] not in living)
        # Last, so that it covers a run that was archived while the graph was searched.
        for contents in self.memory.archive.all_contents():
            unnamed.difference_update(contents.blobs())
            trees.update(contents.trees())
            archived = set(contents.task_keys() if orphans else ())
            orphans = {log for log in orphans if log[0] not in archived}
        unnamed -= named_in_trees(self.blobs, trees)
        deleted = 0
        for reference in unnamed:
            if (self.blobs.stored_at(reference) or spared_from) < spared_from:
                self.blobs.delete(reference)
                deleted += 1
        self.blobs.delete_unfinished(before=spared_from - CLOCK_SLACK_SECONDS)
        for key, attempt in orphans:
            self.blobs.drop_live(key, attempt)
        return deleted

    def _store_time(self) -> float:
        stamp = self.blobs.put_stream(io.BytesIO(os.urandom(16)))
        now = self.blobs.stored_at(stamp)
        self.blobs.delete(stamp)
        return now or 0
