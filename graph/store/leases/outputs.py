"""Reads what attempts left: results, artifacts and logs."""

import json
import os
from typing import BinaryIO, NamedTuple

from agenttrace.errors import Conflict, NotFound
from agenttrace.graph.blobs.content import CHECKS_UNDER_WAY, INLINE
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.history.rows import task_view
from agenttrace.graph.store.tenant import Subject
from agenttrace.states import TaskState
from agenttrace.text.phrases import printable
from agenttrace.views.runs import OutputFile, OutputPage


class LogPiece(NamedTuple):
    content: bytes
    offset: int
    attempt: int
    is_last: bool
    """The attempt has ended, and nothing follows this piece."""


class Handed(NamedTuple):
    """What a task gets from its prerequisites."""

    results: dict[str, str | None]
    """References."""
    failures: dict[str, str]
    """Why each optional one failed."""


class Outputs(Subject):
    def result(self, run_id: str, task_id: str) -> bytes:
        """A verified task's result, as JSON."""
        row = self.graph.task_row(run_id, task_id)
        if (state := row["task"]["state"]) != TaskState.VERIFIED:
            raise Conflict(f"Task {task_id} is {state}, so it has no verified result.")
        return self.blobs.get_json(max(row["attempts"], key=lambda a: a["number"]).get("result"))

    def artifact(self, run_id: str, task_id: str, path: str, attempt: int | None) -> BinaryIO:
        """The copy of an output as it was verified, by default for the last time."""
        files = self.graph.task_row(run_id, task_id)["artifacts"]
        found = [f for f in files if f["path"] == path and attempt in (None, f["attempt"])]
        if not found:
            raise NotFound(f"Task {task_id} has no verified artifact {path!r}.")
        if not (blob := max(found, key=lambda file: file["attempt"])["blob"]):
            raise NotFound(f"{path} was not kept. Only its digest is known.")
        return self.blobs.open(blob)

    def files(
        self, run_id: str, task_id: str, attempt: int | None, after: int, limit: int
    ) -> OutputPage:
        """All that an attempt was verified with, also beyond those that are artifacts."""
        row = self.graph.task_row(run_id, task_id)
        seen = [v for v in row["verifications"] if attempt in (None, v["attempt"]) and v["outputs"]]
        first = min(seen, key=lambda v: (-v["attempt"], v["at"]), default=None)
        digests = sorted(self.blobs.get_manifest(first["outputs"]).items()) if first else []
        files = [OutputFile(path=printable(n), digest=d) for n, d in digests[after : after + limit]]
        end = after + len(files)
        return OutputPage(files=files, total=len(digests), next=end if end < len(digests) else None)

    def handed_to(self, task: TaskRecord) -> Handed:
        if task.undoes:
            rows = self.graph.read("results", task=task.run.task_key(task.undoes))
            if not task.undoes_step:
                rows += [{"task": task.undoes, "state": "verified", "result": task.acted_with}]
        else:
            rows = self.graph.read("results", task=task.key)
        results = {row["task"]: row["result"] for row in rows if row["state"] == TaskState.VERIFIED}
        return Handed(results, {r["task"]: r["reason"] for r in rows if r["state"] == "failed"})

    def test_lists(self, task_key: str, lister_key: str) -> list[list[str]]:
        rows = self.graph.read("test_lists", task=task_key, lister=lister_key)
        return [json.loads(self.blobs.get_json(row["result"])) for row in rows]

    def log(
        self,
        run_id: str,
        task_id: str,
        number: int | None,
        check: int | None,
        offset: int,
        limit: int,
    ) -> LogPiece:
        """An `offset` below zero counts from the end."""
        row = self.graph.task_row(run_id, task_id)
        attempts = {attempt["number"]: attempt for attempt in row["attempts"]}
        if number is None and not attempts:
            return LogPiece(b"", 0, 0, is_last=True)
        if (number := number or len(attempts)) not in attempts:
            raise NotFound(f"Task {task_id} has no attempt {number}; it has had {len(attempts)}.")
        stored = attempts[number].get("log")
        if check:
            checks = task_view(row).attempts[number - 1].checks
            if check > len(checks):
                raise NotFound(f"Attempt {number} of task {task_id} has no check {check}.")
            stored = checks[check - 1].log or INLINE
        live, has_ended = (row["task"]["key"], number), "outcome" in attempts[number]
        if check == CHECKS_UNDER_WAY:
            has_ended = row["task"]["state"] != TaskState.VERIFYING
            stored, live = INLINE if has_ended else None, (live[0], CHECKS_UNDER_WAY)
        with self.blobs.open(stored) if stored else self.blobs.open_live(*live) as log:
            offset = log.seek(offset if offset >= 0 else max(0, log.seek(0, os.SEEK_END) + offset))
            content = log.read(limit)
        is_last = has_ended and len(content) < limit
        return LogPiece(content, offset, number, is_last)
