"""Archives runs, reads them, and brings them back.

One guarded write seals a run, once its archive is stored. From then on no write reaches its
tasks, and readers go to a copy. Its Run node stays, and so keeps its id taken.
"""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO, cast
from zipfile import ZipFile

from agenttrace.errors import Conflict, NotFound, Unavailable
from agenttrace.graph.blobs.backends import reaching
from agenttrace.graph.blobs.content import STORED
from agenttrace.graph.database.connection import Row
from agenttrace.graph.store.archive.contents import Contents
from agenttrace.graph.store.archive.packing import pack
from agenttrace.graph.store.archive.passages import Passage
from agenttrace.graph.store.archive.rules import LooseEnds, status_names_tasks, why_it_stays
from agenttrace.graph.store.schedule.lanes import Member
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.graph.store.upkeep.restoring import settle_run
from agenttrace.text.keys import key_of
from agenttrace.views.runs import Archived, RunStatus

if TYPE_CHECKING:
    from agenttrace.graph.manager import Memory

MAX_TRIES = 5
MAX_REASONS = 100
MAX_REST_SECONDS = 1.0  # a longer read has only waited for a write
LEAVING_REST = 0.25  # leaves the writer to the workers


class Archive(Subject):
    def add_old(
        self,
        seconds: float,
        dry_run: bool = False,
        is_wanted: Callable[[RunRecord], bool] = lambda _: True,
        rest: float = 0,
    ) -> Archived:
        """The runs that have been left alone that long.

        After a read that finds none, it sleeps `rest` times as long as that took.
        """
        done = Archived(runs=0, tasks=0)
        for run in filter(is_wanted, self._old_runs(round(seconds * 1000), rest)):
            self._count(done, run, self._add(run, dry_run))
        return done

    def add(self, run_ids: Sequence[str], dry_run: bool = False) -> Archived:
        """None of them, if one is unknown or must stay. One that is archived is passed over."""
        runs = [self.graph.listed_run(run_id) for run_id in dict.fromkeys(run_ids)]
        for run in runs:
            if not run.archived and (reason := self._why_it_stays(run)):
                raise Conflict(f"Run {run.id} cannot be archived: {reason}.")
        done = Archived(runs=0, tasks=0)
        for run in runs:
            if run.passage and not dry_run:
                self._finish_passage(run.id)
                run = self.graph.listed_run(run.id)
            if not run.archived:
                self._count(done, run, self._add(run, dry_run))
        return done

    def bring_back(self, run_id: str) -> None:
        """Into the tenant's graph, where it can change again. Else it does nothing."""
        while (run := self.graph.find_run(run_id)) and run.archived:
            if run.passage:
                self._finish_passage(run_id, rest=0)
            else:
                Contents(self.blobs, str(run.archive))  # if that is lost, the run stays as it is
                self.graph.write("begin_returning", run=run.key, crossings=run.crossings)

    def finish_passages(self, silent_ms: int = 0) -> None:
        """Those on which nobody has worked for that long."""
        for row in self.graph.read("passages", silent_ms=silent_ms):
            self._finish_passage(row["id"])

    def read[T](self, run_id: str, reader: Callable[["Memory"], T]) -> T:
        """Gives `reader` the memory that has the run whole: the tenant's, or a copy's.

        If the run has left that meanwhile, the reader may have seen half of it, and is asked again.
        """
        for _ in range(MAX_TRIES):
            crossings, is_archived = place = self._place(run_id)
            copy = None
            try:
                if is_archived and (run := self.graph.listed_run(run_id)).crossings == crossings:
                    copy = self.memory.copies.open(run)
                answer = reader(self.memory.copies.memory_of(copy) if copy else self.memory)
            except Exception:
                if copy.is_whole() if copy else self._place(run_id) == place:
                    raise
            else:
                if copy.is_whole() if copy else self._place(run_id) == place:
                    return answer
        raise Unavailable(f"Run {run_id} keeps moving to the archive and back. Ask again.")

    def status(self, run_id: str, members: Callable[[], Sequence[Member]]) -> RunStatus:
        """Mostly without a copy, so that sending an archived run again costs next to nothing."""
        history, run = self.memory.history, self.graph.listed_run(run_id)
        if not status_names_tasks(run):
            return history.status_of(run, members)
        return self.read(run_id, lambda memory: memory.history.status(run_id, members))

    def all_contents(self) -> Iterator[Contents]:
        """Also of the runs that are back, since they may have come during a search for blobs."""
        for row in self._archives():
            try:
                yield Contents(self.blobs, row["archive"])
            except NotFound:
                raise NotFound(_lost(self.graph.tenant, row)) from None

    def losses(self) -> list[str]:
        """Of the archived runs whose blobs are gone, in words."""
        archived = (row for row in self._archives() if row["archived"])
        gone = (row for row in archived if self.blobs.stored_at(row["archive"]) is None)
        return [_lost(self.graph.tenant, row) for row in islice(gone, MAX_REASONS)]

    def _archives(self) -> Iterator[Row]:
        for bounds in self.graph.run_ranges():
            yield from self.graph.read("archives", **bounds)

    def _place(self, run_id: str) -> tuple[int | None, bool]:
        rows = self.graph.read("place", run=key_of(run_id))
        return (rows[0]["crossings"], bool(rows[0]["archived"])) if rows else (None, False)

    def _old_runs(self, age_ms: int, rest: float) -> Iterator[RunRecord]:
        for bounds in self.graph.run_ranges():
            began = time.monotonic()
            if not (rows := self.graph.read("runs_to_archive", age_ms=age_ms, **bounds)):
                time.sleep(min((time.monotonic() - began) * rest, MAX_REST_SECONDS))
            yield from self.graph.runs_in(row["run"] for row in rows)

    def _why_it_stays(self, run: RunRecord) -> str:
        [row] = self.graph.read("loose_ends", run=run.key)
        successor = self.graph.find_run(run.successor) if run.successor else None
        return why_it_stays(run, LooseEnds(**row, successor=successor))

    def _add(self, run: RunRecord, dry_run: bool) -> str:
        """Returns why it stays, if it does."""
        if (reason := self._why_it_stays(run)) or dry_run:
            return reason
        markings = sum(row["markings"] for row in self.graph.read("run_parts", run=run.key))
        as_read = {"run": run.key, "uid": run.uid, "seq": run.seq, "crossings": run.crossings or 0}
        as_read["markings"] = markings
        try:
            archive = self._store(run, as_read)
        except (Conflict, ValueError) as error:
            if self.graph.read("still_as_read", **as_read):  # else what was read need not fit
                return str(error)
        else:
            if archive:
                self.graph.write("seal_run", archive=archive, **as_read)
        self._finish_passage(run.id)
        return "" if self._place(run.id)[1] else "it changed while it was being archived"

    def _store(self, run: RunRecord, as_read: dict[str, object]) -> str | None:
        """The Run names the blob before it exists, so that no `prune` can take it in between."""
        shelf, tenant = self.blobs.shelf, self.graph.tenant
        with reaching(shelf), tempfile.TemporaryFile(dir=shelf.scratch(tenant)) as file:
            with ZipFile(file, "w") as target:
                pack(self.graph, run, target)
            file.seek(0)
            archive = STORED + hashlib.file_digest(file, "sha256").hexdigest()
            if not self.graph.write("name_archive", archive=archive, **as_read):
                return None
            file.seek(0)
            self.blobs.put_stream(cast(BinaryIO, file))
        Contents(self.blobs, archive).require_loadable()
        return archive

    def _finish_passage(self, run_id: str, rest: float = LEAVING_REST) -> None:
        run = self.graph.find_run(run_id)
        if run and run.passage in ("leaving", "returning"):
            Passage(self.graph, run, Contents(self.blobs, str(run.archive))).finish(rest)
            run = self.graph.find_run(run_id)
        if run and run.passage == "settling":
            settle_run(self.memory, run)
            self.graph.write("end_settling", run=run.key, crossings=run.crossings)

    def _count(self, done: Archived, run: RunRecord, reason: str) -> None:
        if not reason:
            done.runs += 1
            done.tasks += sum(run.counts)
        elif len(done.stayed) < MAX_REASONS:
            done.stayed[run.id] = reason


def _lost(tenant: str, row: Row) -> str:
    return (
        f"The archive of run {row['id']} (tenant {tenant}) is missing from the blob store. "
        f"Put {row['archive']} back from a backup, or prune the run."
    )
