"""Finds and hashes a task's declared files."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agenttrace.graph.files.boundaries import Reach
from agenttrace.graph.files.searching import Search
from agenttrace.plan.patterns import split
from agenttrace.text.phrases import printable, some

MAX_NAMES_SHOWN = 10
SETTLED_SECONDS = 3
REMEMBERED_DIGESTS = 20_000

type Manifest = dict[str, str]
"""The SHA-256 of each file, by its path from the task's folder."""


def find(folder: Path, patterns: list[str], reach: Reach) -> list[str]:
    (wanted, is_excluded), search = split(patterns), Search(folder, reach)
    found = {name for pattern in wanted for name in search.files(pattern)}
    return sorted(name for name in found if not is_excluded(name))


def unmatched(folder: Path, patterns: list[str], reach: Reach) -> list[str]:
    """The patterns that name no file. The search for each ends at its first."""
    (wanted, is_excluded), search = split(patterns), Search(folder, reach)
    return [pattern for pattern in wanted if all(map(is_excluded, search.files(pattern)))]


def sha256(path: Path, reach: Reach) -> str:
    """Remembered while the file is unchanged, so that watching a large tree is cheap."""
    with reach.pinned(path) as pinned:
        status = pinned.stat()
        # A file that was changed a moment ago could change again within one tick of the clock.
        is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return (_hash if is_settled else _hash.__wrapped__)(pinned, (status.st_dev, *version))


@lru_cache(REMEMBERED_DIGESTS)
def _hash(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(folder: Path, patterns: list[str], reach: Reach) -> Manifest:
    manifest = {}
    for name in find(folder, patterns, reach) if patterns else ():
        with suppress(FileNotFoundError):
            manifest[name] = sha256(folder / name, reach)
    return manifest


def differences(before: Manifest, after: Manifest, but: Iterable[str] = ()) -> str:
    """What changed, for people. Empty if nothing did."""
    changes = [
        f"{name} was {'added' if name not in before else 'changed' if name in after else 'removed'}"
        for name in sorted((before.keys() | after.keys()).difference(but))
        if before.get(name) != after.get(name)
    ]
    return printable(some(changes, MAX_NAMES_SHOWN))
