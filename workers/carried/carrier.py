"""The folder of one job of a carried run, from its first file to its removal."""

import errno
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from agenttrace.errors import ClaimLost, NotFound, TooLarge
from agenttrace.graph.machine import layers
from agenttrace.graph.machine.layers import AttemptFiles, Entries
from agenttrace.graph.store.carried.selections import selections_of
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.system.disk import is_disk_full, spare_bytes
from agenttrace.system.selecting import select, selected
from agenttrace.system.tree_folders import Folder, remove
from agenttrace.text.keys import new_id
from agenttrace.text.phrases import printable, some
from agenttrace.views.files import Cargo, Tree, require_within_limits
from agenttrace.workers.carried.cache import Cache
from agenttrace.workers.carried.rescue import leave_note
from agenttrace.workers.carried.transfers import Transfers
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.tools.environment import host_command

if TYPE_CHECKING:
    from agenttrace.workers.job import Job

FULL_DISK_SECONDS = 1.0
MAX_NAMES_SHOWN = 5


class Carrier:
    """Its methods raise OSError for files that cannot be carried."""

    def __init__(self, job: "Job") -> None:
        self.job, self.claim, self.memory = job, job.claim, job.memory
        self.place = job.folder.path / f"carried-{new_id()}"
        self.cache = Cache(job.settings, job.lease.tenant)
        self.transfers = Transfers(job.memory.blobs, self.place, self.cache)
        self.folder: Folder | None = None
        self.trouble = "its folder is not laid out"
        """Why there is no folder, if there is none."""
        self.files: AttemptFiles | None = None
        self._workers_host = job.runner.host_command
        self._own_host: list[str] = []

    @cached_property
    def run(self) -> RunRecord:
        return self.job.persist(lambda: self.memory.graph.run(self.claim.run.id))

    @cached_property
    def cargo(self) -> Cargo:
        return self._ask(lambda: self.memory.cargoes.of(self.run))

    @cached_property
    def recorded(self) -> AttemptFiles | None:
        """Of the attempt that is being judged. The claim may be of a read before that."""
        history = self.job.persist(lambda: self.memory.folders.history(self.claim.key))
        return history.of(self.claim.attempt.number)

    def start(self) -> Tree:
        return self._ask(lambda: self.memory.folders.start(self.run, self.claim))

    # For the executor

    def begin(self) -> None:
        start, tree, earlier = self._ask(
            lambda: self.memory.folders.beginning(self.run, self.claim)
        )
        files = AttemptFiles(start=self._put(start), left="")
        if earlier:
            files.goes_on, files.taken = earlier.goes_on, earlier.taken
        if self.claim.records:
            tree = self._with_children(tree, files)
        files.left = files.start if tree is start else self._put(tree)
        folder = self.enter(tree)
        self._keep(files)
        leave_note(self.job.folder, self.claim.key, self.claim.attempt.number, folder.root)

    def save(self) -> None:
        """Before progress is recorded. What is not run again must not lose what it wrote."""
        assert self.files
        try:
            left, _ = self._store_all()
        except OSError as error:
            self._warn("was not stored with its progress", str(error))
            return
        files = self.files.model_copy(update={"goes_on": True})
        if left != self._tree(files.left):
            files.left = self._put(left)
        if files != self.files:
            self._keep_if_held(files)

    def take_from_children(self) -> None:
        """While its tool runs."""
        assert self.folder
        assert self.files
        files = self.files.model_copy()
        if self._ask(lambda: self.memory.folders.new_children(self.claim, files.taken)):
            now, _ = self._store_all()
            tree = self._with_children(now, files)
            self._fetch(self.folder.root, layers.difference(now, tree), lambda: None)
            files.left = self._put(tree)
            self._keep_if_held(files)

    def end(self, goes_on: bool) -> str:
        """Stores what the attempt has left. Returns which outputs cannot be carried, if any."""
        if not (self.folder and self.files):
            return ""
        try:
            left, troubles = self._store_all()
            outputs = self._outputs() if troubles else set()
        except OSError as error:
            self.job.folder.unstored.unlink(missing_ok=True)
            self._warn("was not stored", str(error))
            raise
        files = self.files.model_copy(update={"left": self._put(left)})
        files.state, files.goes_on = "partial" if troubles else "whole", files.goes_on or goes_on
        self._keep_if_held(files)
        self.job.folder.unstored.unlink(missing_ok=True)
        if others := {path: why for path, why in troubles.items() if path not in outputs}:
            self._warn("was stored without some files", _in_words(others))
        return _in_words({path: why for path, why in troubles.items() if path in outputs})

    # For the verifier and the recovery pool

    @property
    def is_lost(self) -> bool:
        """The attempt may have written something that is not stored.

        One with no record has not, since that is written before its tool starts.
        """
        files = self.recorded
        return bool(files and files.state != "whole" and not self.claim.attempt.unstarted)

    def enter_as_left(self) -> None:
        """If that fails, `trouble` says why to whatever needs the folder."""
        with suppress(OSError):
            if not self.folder:
                self.enter(self._tree(self.recorded.left) if self.recorded else self.start())

    def enter_for_checks(self) -> None:
        """Old work is judged among the files that the task would be given today."""
        files, attempt = self.recorded, self.claim.attempt
        if self.claim.spec.outputs and (not files or files.state == "open"):
            raise OSError(f"what attempt {attempt.number} left was lost, and its outputs with it")
        if not files:
            self.enter(self.start())
        elif self.claim.review or attempt.kept_from:
            start = self.start()
            left = self._ask(lambda: self.memory.folders.rebased(files, start))
            self.files = files.model_copy(
                update={"start": self._put(start), "left": self._put(left)}
            )
            self.enter(left)
        else:
            self.files = files
            self.enter(self._tree(files.left))

    def give(self) -> set[str]:
        """Stores the outputs as they are after its checks, and returns their blobs."""
        folder, files = self.folder, self.files
        assert folder
        assert files
        start, stored = self._tree(files.start), {e.blob for e in self._tree(files.left).values()}
        store = partial(self.transfers.store, folder, self._outputs(), stored, self.job.mask)
        outputs, troubles = self._ask(store)
        if troubles:
            raise OSError(_in_words(troubles))
        named = self._ask(lambda: selected(start, selections_of([self.claim.spec], "outputs")))
        gone = {path: None for path in named if path not in outputs and not folder.kind(path)}
        gave = {path: entry for path, entry in outputs.items() if start.get(path) != entry}
        trees = {"outputs": self._put(outputs), "gave": self._put({**gone, **gave})}
        self._keep(files.model_copy(update=trees))
        return {entry.blob for entry in outputs.values()}

    def enter_stored(self, reference: str) -> set[str]:
        """Returns the blobs of its files."""
        self.enter(tree := self._tree(reference))
        return {entry.blob for entry in tree.values()}

    # For all

    def enter(self, tree: Tree) -> Folder:
        """Lays the tree out, and has the job work there."""
        job, root = self.job, self.place / "files"
        self.folder = None
        remove(root)
        self._lay_out(root, tree)
        self.folder = Folder(root)
        run = self.claim.run.model_copy(update={"workspace": str(self.folder.root)})
        job.claim = job.claim.but(run=run)
        job.cwd = job.claim.folder
        try:
            job.cwd.mkdir(parents=True, exist_ok=True)
        except OSError:  # its step says so
            job.require_room()
        return self.folder

    def choose_host(self, tool: str) -> None:
        """A run's own tools get a process that ends with the job, and so serves nobody else."""
        tools = self.cargo.tools
        if not (tools and tool in tools.specs):
            self.job.runner.use(self._workers_host)
            return
        if self.claim.run.sandbox:
            raise OSError("its tenant must use the sandbox, which does not cover carried tools")
        if not self._own_host:
            self._lay_out(root := self.place / "tools", tools.files)
            self._own_host = host_command([str(root.resolve() / name) for name in tools.sources])
        self.job.runner.use(self._own_host)

    def close(self) -> None:
        self.job.runner.use(self._workers_host)
        self.job.folder.unstored.unlink(missing_ok=True)
        remove(self.place)
        self.folder = None

    def _lay_out(self, root: Path, tree: Tree) -> None:
        def look_for_alarm() -> None:
            self.job.runner.guard.receive(0)
            self.job.runner.guard.raise_if_alarmed()

        size = sum(entry.size for entry in tree.values())
        self._ask(lambda: require_within_limits(len(tree), size))
        try:
            root.mkdir(parents=True)
            if size > spare_bytes(root):
                self.cache.trim(0)
            if size > spare_bytes(root):
                raise OSError(errno.ENOSPC, "no room")
            self._fetch(root, tree, look_for_alarm)
        except OSError as error:
            if not is_disk_full(error):
                raise
            remove(root)
            self.job.require_room()
            time.sleep(FULL_DISK_SECONDS)
            # It is charged, or a folder that fits no disk would be tried for ever.
            reason = f"its worker's disk had no room for its {size >> 20:,} MB of files"
            raise Interrupted(reason, charged=True) from None

    def _fetch(self, root: Path, changes: Entries, meanwhile: Callable[[], None]) -> None:
        self._ask(lambda: self.transfers.fetch(root, changes, meanwhile))

    def _with_children(self, tree: Tree, files: AttemptFiles) -> Tree:
        new = self._ask(lambda: self.memory.folders.new_children(self.claim, files.taken))
        files.taken = [*files.taken, *(child.position for child in new)]
        return layers.combine(tree, new) if new else tree

    def _store_all(self) -> tuple[Tree, dict[str, str]]:
        assert self.folder
        assert self.files
        terms = self.folder, self._tree(self.files.left), self.job.mask, self.claim.spec.outputs
        return self._ask(partial(self.transfers.store_all, *terms))

    def _outputs(self) -> set[str]:
        assert self.folder
        return self._ask(partial(select, self.folder, selections_of([self.claim.spec], "outputs")))

    def _tree(self, reference: str) -> Tree:
        return self._ask(lambda: self.memory.trees.tree(reference))

    def _put(self, tree: Entries) -> str:
        return self._ask(lambda: self.memory.trees.put(tree))

    def _keep(self, files: AttemptFiles) -> None:
        if not self._keep_if_held(files):
            raise Interrupted("its lease was taken over", charged=False)

    def _keep_if_held(self, files: AttemptFiles) -> bool:
        """If not, the record or the report that follows is refused too."""
        self.files = files
        try:
            self.job.persist(
                lambda: self.memory.folders.keep(self.job.lease, self.claim.key, files)
            )
        except ClaimLost:
            return False
        return True

    def _warn(self, what: str, why: str) -> None:
        subject, rest = f"A task's folder {what}. ", f"{self.claim.id}: {printable(why)}"
        self.job.persist(lambda: self.job.warn(subject, self.job.mask.text(rest)))

    def _ask[T](self, action: Callable[[], T]) -> T:
        try:
            return self.job.persist(action)
        except (NotFound, TooLarge, OSError) as error:
            self.trouble = str(error).removesuffix(".")
            raise error if isinstance(error, OSError) else OSError(self.trouble) from None


def _in_words(troubles: Mapping[str, str]) -> str:
    said = [f"{path} {why}" for path, why in sorted(troubles.items())]
    return printable(some(said, MAX_NAMES_SHOWN))
