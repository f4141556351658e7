"""Takes in the files and the tools that a carried run is sent."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from agenttrace.errors import Conflict, NotFound, Refused
from agenttrace.graph.blobs.trees import TREE
from agenttrace.graph.machine.layers import AttemptFiles, difference
from agenttrace.graph.machine.snapshot import RunContext
from agenttrace.graph.store.fleet.roster import Roster
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.tools import Catalog, ToolSpec
from agenttrace.text.phrases import command_line, some
from agenttrace.views.files import Cargo, checked_tree

TRANSFERS = 8  # at once, since a bucket takes its time over each
MAX_NAMES_SHOWN = 10


def checked(cargo: Cargo) -> Cargo:
    """As it is to be stored."""
    if tools := cargo.tools:
        files = checked_tree(tools.files)
        for source in tools.sources:
            if source not in files or files[source].kind != "file":
                raise Refused(f"The tools' source {source[:200]!r} is not among their files.")
        # A tool's `file` is opened to see whether it was edited, and this one is not here.
        specs = {
            n: spec.model_copy(update={"file": "", "name": n}) for n, spec in tools.specs.items()
        }
        tools = tools.model_copy(update={"files": files, "specs": specs})
    return Cargo(files=checked_tree(cargo.files), tools=tools)


def specs_in(cargo: Cargo | None) -> dict[str, ToolSpec]:
    return cargo.tools.specs if cargo and cargo.tools else {}


class Cargoes(Subject):
    def missing(self, blobs: Iterable[str]) -> list[str]:
        """The others count as just put where the store can do that, so pruning spares them."""

        def is_there(blob: str) -> bool:
            return self.blobs.put_again(blob) or self.blobs.exists(blob)

        wanted = sorted(set(filter(None, blobs)))
        with ThreadPoolExecutor(TRANSFERS) as pool:
            found = pool.map(is_there, wanted)
            return [blob for blob, is_found in zip(wanted, found, strict=True) if not is_found]

    def store(self, cargo: Cargo) -> str:
        """For one that is checked, and whose contents have been uploaded."""
        if missing := set(self.missing(entry.blob for entry in cargo.entries)):
            files = cargo.files | (cargo.tools.files if cargo.tools else {})
            names = sorted(path for path, entry in files.items() if entry.blob in missing)
            raise Conflict(
                f"The blob store lacks the content of {some(names, MAX_NAMES_SHOWN)}. "
                "Send it with POST /files, or submit again."
            )
        return self.memory.trees.put_cargo(cargo)

    def of(self, run: RunRecord) -> Cargo:
        return self.memory.trees.cargo(run.cargo) if run.cargo else Cargo()

    def tool_names(self, reference: str | None) -> list[str] | None:
        return sorted(specs_in(self.memory.trees.cargo(reference))) if reference else None

    def catalog(self, run: RunContext) -> Catalog:
        """The tools that its tasks can name. Its own hide the workers' of the same name."""
        workers = Roster(self.graph.database).catalog()
        return workers | specs_in(self.of(self.graph.run(run.id))) if run.is_carried else workers

    def require_fit(self, run: RunRecord, cargo: Cargo) -> None:
        """Its tasks go to any worker for the tools that it has had, so it must keep those."""
        if gone := sorted(set(run.carried_tools or ()) - specs_in(cargo).keys()):
            raise Conflict(
                f"Run {run.id} has the tools {some(gone, MAX_NAMES_SHOWN)}, and those that were "
                "sent do not. Name all their files with --tools."
            )

    def replace(self, run: RunRecord, cargo: Cargo) -> None:
        if (reference := self.store(cargo)) != run.cargo:
            tools = self.tool_names(reference)
            self.graph.write("set_cargo", run=run.key, cargo=reference, tools=tools)

    def require_same(self, run: RunRecord, reference: str | None) -> None:
        """For a submission with the id of a run that exists."""
        if reference and run.cargo and run.cargo != reference:
            then, now = self.of(run), self.memory.trees.cargo(reference)
            names = sorted(difference(then.files, now.files))
            names += ["its tool files"] * (then.tools != now.tools)
            raise Conflict(
                f"The run {run.id!r} exists with other files: {some(names, MAX_NAMES_SHOWN)}. To "
                f"send it these and redo what they change: {command_line('refresh', [run.id])}"
            )

    def lost_blobs(self, run: RunRecord) -> list[tuple[str | None, str]]:
        """For the audit: each that the run names and the store lacks, with a task that needs it."""
        rows = self.graph.read("run_files", run=run.key)
        trees: dict[str | None, str | None] = {run.cargo: None}
        for row in rows:
            files = AttemptFiles.model_validate_json(row["files"])
            trees |= dict.fromkeys(
                [files.start, files.left, files.outputs, files.gave], row["task"]
            )
        needed: dict[str, str | None] = {}
        for tree, task in trees.items():
            needed |= dict.fromkeys(self._blobs_in(tree, tree == run.cargo) if tree else (), task)
        with ThreadPoolExecutor(TRANSFERS) as pool:
            found = zip(needed, pool.map(self.blobs.exists, needed), strict=True)
            return [(needed[blob], blob) for blob, exists in found if not exists]

    def _blobs_in(self, reference: str, is_cargo: bool) -> list[str]:
        """Or its own, if that is missing."""
        trees, own = self.memory.trees, reference.removeprefix(TREE)
        try:
            entries = trees.cargo(reference).entries if is_cargo else trees.tree(reference).values()
        except NotFound:
            return [own]
        return [own, *(entry.blob for entry in entries if entry.blob)]
