"""Moves the contents of files between a task's folder and the blob store."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from agenttrace.errors import NoRoom
from agenttrace.graph.blobs.content import Blobs
from agenttrace.graph.machine.layers import Entries
from agenttrace.graph.store.carried.cargoes import TRANSFERS
from agenttrace.system.disk import is_disk_full
from agenttrace.system.tree_folders import CHUNK_BYTES, Folder, copy_hashing, lay_out
from agenttrace.text.keys import new_id
from agenttrace.text.masking import Mask
from agenttrace.views.files import Entry, Tree
from agenttrace.workers.carried.cache import Cache

COMPILED = "__pycache__"  # of no use elsewhere, since a file's time is not carried


class Transfers:
    def __init__(self, blobs: Blobs, scratch: Path, cache: Cache | None) -> None:
        self.blobs, self.scratch, self.cache = blobs, scratch, cache

    def fetch(self, root: Path, changes: Entries, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is called after each file, and may raise."""
        with self._pool() as pool:

            def each(write: Callable[[str], None], paths: list[str]) -> Iterator[None]:
                for _ in pool.map(write, paths):
                    meanwhile()
                    yield

            lay_out(root, changes, self._fill, each)

    def store(
        self, folder: Folder, paths: Iterable[str], stored: Collection[str], mask: Mask
    ) -> tuple[Tree, dict[str, str]]:
        """As `Folder.read`, once each content is in the store. Some are known to be `stored`."""
        tree, troubles = folder.read(paths)
        new = [path for path, entry in tree.items() if entry.blob and entry.blob not in stored]
        sent: set[str] = set()

        def send(path: str) -> None:
            # By way of a copy, since the file may change, and only what was searched is stored.
            with self._spare_name() as copy:
                try:
                    with folder.open(path) as source, copy.open("wb") as target:
                        blob, size = copy_hashing(source, target, tree[path].size)
                except FileNotFoundError:
                    del tree[path]
                    return
                tree[path] = replace(tree[path], blob=blob, size=size)
                if mask.is_in(copy):
                    del tree[path]
                    troubles[path] = "holds the value of a secret"
                elif blob not in sent:
                    sent.add(blob)
                    if not self.blobs.put_again(blob):
                        self.blobs.put_file(copy)
                    if self.cache:
                        self.cache.adopt(copy, tree[path])

        try:
            with self._pool() as pool:
                list(pool.map(send, new))
        except OSError as error:
            if is_disk_full(error):
                raise NoRoom("A worker's disk has no room to store a task's files.") from None
            raise
        return tree, troubles

    def store_all(
        self, folder: Folder, before: Tree, mask: Mask, outputs: Iterable[str] = ()
    ) -> tuple[Tree, dict[str, str]]:
        """`before` is the folder as it was last stored."""
        is_wanted = any(COMPILED in name for names in (before, outputs) for name in names)
        paths = folder.everything(but=[] if is_wanted else [COMPILED])
        return self.store(folder, paths, {entry.blob for entry in before.values()}, mask)

    def _fill(self, path: str, entry: Entry, target: BinaryIO) -> None:
        if self.cache and self.cache.copy_to(target, entry):
            return
        with self._spare_name() as copy:
            with self.blobs.open(entry.blob) as source, copy.open("w+b") as file:
                if copy_hashing(source, file, entry.size) != (entry.blob, entry.size):
                    raise OSError(f"the stored content of {path} has another size or digest")
                file.seek(0)
                target.writelines(iter(lambda: file.read(CHUNK_BYTES), b""))
            if self.cache:
                self.cache.adopt(copy, entry)

    @contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        pool = ThreadPoolExecutor(TRANSFERS)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
            if self.cache:
                self.cache.trim()

    @contextmanager
    def _spare_name(self) -> Iterator[Path]:
        try:
            yield (path := self.scratch / new_id())
        finally:
            path.unlink(missing_ok=True)
