"""Finds and hashes a task's declared files."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from wcmatch import glob

from agenttrace.graph.phrases import some
from agenttrace.workers.reach import Reach

GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
PASSED_OVER = {"__pycache__", ".git", ".agenttrace"}
MAX_NAMES_SHOWN = 10
SETTLED_SECONDS = 3
REMEMBERED_DIGESTS = 20_000

type Manifest = dict[str, str]
"""The SHA-256 of each file, by its path from the task's folder."""


def matches(folder: Path, pattern: str, reach: Reach) -> Iterator[str]:
    """The files that one pattern names. The name of a folder stands for all that is in it."""
    reach.require(folder / pattern, folder)
    if os.path.isfile(folder / pattern):
        yield os.path.normpath(pattern)
        return
    if os.path.isdir(folder / pattern):
        pattern = f"{glob.escape(pattern.rstrip('/'))}/**"
    passed_over = PASSED_OVER.difference(pattern.split("/"))
    inside_home = None if folder.resolve().is_relative_to(reach.home) else f"{reach.home}{os.sep}"
    root, jail = folder.resolve(), reach.jail and reach.jail.resolve()
    for found in map(os.path.normpath, glob.iglob(pattern, flags=GLOB_FLAGS, root_dir=folder)):
        path = os.path.normpath(root / found)
        hidden = inside_home and path.startswith(inside_home)
        if hidden or (jail and not Path(path).resolve().is_relative_to(jail)):
            continue
        if passed_over.isdisjoint(found.split(os.sep)) and os.path.isfile(path):
            yield found


def find(folder: Path, patterns: list[str], reach: Reach) -> list[str]:
    wanted, excluded = _split(patterns)
    found = {name for pattern in wanted for name in matches(folder, pattern, reach)}
    return sorted(found.difference(glob.globfilter(found, excluded, flags=GLOB_FLAGS)))


def unmatched(folder: Path, patterns: list[str], reach: Reach) -> list[str]:
    """The patterns that name no file. The search for each ends at its first."""
    wanted, excluded = _split(patterns)
    is_excluded = glob.compile(excluded, flags=GLOB_FLAGS).match
    return [p for p in wanted if all(map(is_excluded, matches(folder, p, reach)))]


def _split(patterns: list[str]) -> tuple[list[str], list[str]]:
    """Those that name files, and those that take some away again."""
    excluded = [os.path.normpath(pattern[1:]) for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    return wanted, [*excluded, *(f"{pattern}/**" for pattern in excluded)]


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
    return some(changes, MAX_NAMES_SHOWN)
