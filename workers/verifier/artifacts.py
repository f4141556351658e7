"""Keeps copies of a task's verified outputs."""

import hashlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from agenttrace.graph.blobs.content import INLINE, STORED, Blobs
from agenttrace.graph.files.digests import Manifest
from agenttrace.graph.machine.records import Artifact
from agenttrace.text.phrases import printable
from agenttrace.workers.job import Job
from agenttrace.workers.tools.logs import store_file

MAX_ARTIFACTS = 1000  # each is a node. Of further outputs, the manifest has the digests
MAX_COPIED_BYTES = 256 << 20


def keep_artifacts(job: Job, outputs: Manifest, stored: Collection[str]) -> list[Artifact]:
    """The blobs that carrying has `stored` need no copy, so they are kept at any size."""
    blobs, folder, mask = job.memory.blobs, job.cwd, job.mask
    artifacts = []
    room = min(MAX_COPIED_BYTES, blobs.room() // 2)
    for name, digest in islice(sorted(outputs.items()), MAX_ARTIFACTS):
        with job.reach.pinned(folder / name) as file:
            size, blob = file.stat().st_size, None
            is_stored = STORED + digest in stored
            # Whoever may not run commands must not read files by naming them as outputs either.
            if job.claim.is_trusted and (is_stored or size <= room) and not mask.is_in(file):
                room -= 0 if is_stored else size
                blob = STORED + digest if is_stored else _copy(blobs, file, digest)
        artifacts.append(Artifact(path=printable(name), digest=digest, size=size, blob=blob))
    return artifacts


def _copy(blobs: Blobs, path: Path, digest: str) -> str | None:
    """None if the file has changed since it was hashed."""
    if blobs.put_again(reference := STORED + digest):
        return reference
    copy = store_file(blobs, path) or INLINE
    if copy.startswith(INLINE):
        return copy if hashlib.sha256(blobs.get(copy)).hexdigest() == digest else None
    return copy if copy == reference else None
