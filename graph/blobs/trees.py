"""Blobs that name other blobs: the trees of carried runs.

Their references start with `tree:`, by which pruning knows that it must look inside. A small
one is inline, where the names of its blobs show as any others in the graph do.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from agenttrace.errors import NotFound
from agenttrace.graph.blobs.content import MAX_INLINE_BYTES, REFERENCE, STORED, Blobs
from agenttrace.views.files import Cargo, Changes, Entry, Tree

TREE = "tree:"
TREE_REFERENCE = re.compile(TREE + REFERENCE.pattern)
REMEMBERED_TREES = 32

_CHANGES = TypeAdapter[Changes](Changes, config={"defer_build": True})


class Trees:
    """What it returns is shared between callers, and must not be changed."""

    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs
        self.changes = lru_cache(REMEMBERED_TREES)(self._changes)
        self.cargo = lru_cache(4)(self._cargo)

    def tree(self, reference: str) -> Tree:
        return {path: entry for path, entry in self.changes(reference).items() if entry}

    def put(self, tree: Mapping[str, Entry | None]) -> str:
        return self._put(_CHANGES.dump_python(dict(tree), mode="json", exclude_defaults=True))

    def put_cargo(self, cargo: Cargo) -> str:
        return self._put(cargo.model_dump(mode="json", exclude_defaults=True))

    def _put(self, data: Any) -> str:
        """The same files give the same reference."""
        content = json.dumps(data, sort_keys=True).encode()
        if len(content) <= MAX_INLINE_BYTES:
            return TREE + self.blobs.put(content)
        if not self.blobs.put_again(reference := STORED + hashlib.sha256(content).hexdigest()):
            self.blobs.put_stream(io.BytesIO(content))
        return TREE + reference

    def _changes(self, reference: str) -> Changes:
        return _CHANGES.validate_json(self.blobs.get(reference.removeprefix(TREE)))

    def _cargo(self, reference: str) -> Cargo:
        return Cargo.model_validate_json(self.blobs.get(reference.removeprefix(TREE)))


def named_in_trees(blobs: Blobs, trees: Iterable[str]) -> set[str]:
    """A user's text may look like a tree's reference, so nothing is asked of what it names."""
    found: set[str] = set()
    for tree in trees:
        with suppress(NotFound):
            found.update(REFERENCE.findall(blobs.get(tree.removeprefix(TREE)).decode("latin-1")))
    return found
