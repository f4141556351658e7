"""The memory manager that all roles share: one tenant's graph and blobs, split by subject."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agenttrace.errors import PartAway, Refused, Unavailable
from agenttrace.graph.blobs.backends import folder_identity, open_shelf
from agenttrace.graph.blobs.content import Blobs
from agenttrace.graph.blobs.trees import Trees
from agenttrace.graph.database.connection import Database, persist
from agenttrace.graph.database.faults import in_words, is_outage, trouble_warning
from agenttrace.graph.database.formats import UPGRADE_FOLDER
from agenttrace.graph.database.witness import Witness
from agenttrace.graph.memory.explaining import Explaining
from agenttrace.graph.memory.recalling import Recalling
from agenttrace.graph.store.archive.archiving import Archive
from agenttrace.graph.store.archive.copies import Copies
from agenttrace.graph.store.carried.cargoes import Cargoes
from agenttrace.graph.store.carried.folders import Folders
from agenttrace.graph.store.faults.recognising import Faults
from agenttrace.graph.store.fleet.allowances import Allowances
from agenttrace.graph.store.fleet.roster import Roster
from agenttrace.graph.store.fleet.tokens import Tokens
from agenttrace.graph.store.history.feed import Feed
from agenttrace.graph.store.history.needs import NeedsList
from agenttrace.graph.store.history.reading import History
from agenttrace.graph.store.history.stuck_tasks import Asking
from agenttrace.graph.store.leases.agents import Agents
from agenttrace.graph.store.leases.holding import Leases
from agenttrace.graph.store.leases.journal import Journal
from agenttrace.graph.store.leases.outputs import Outputs
from agenttrace.graph.store.repairs.inserting import Repairs
from agenttrace.graph.store.repairs.procedures import Procedures
from agenttrace.graph.store.runs.control import Control
from agenttrace.graph.store.runs.extensions import Extensions
from agenttrace.graph.store.runs.submitting import Plans
from agenttrace.graph.store.schedule.due import Schedule
from agenttrace.graph.store.schedule.pools import pool_views
from agenttrace.graph.store.staleness.marking import Staleness
from agenttrace.graph.store.steps.addresses import Addresses
from agenttrace.graph.store.steps.budgets import Budgets
from agenttrace.graph.store.steps.children import Children
from agenttrace.graph.store.steps.journals import Journals
from agenttrace.graph.store.steps.recordings import Recordings
from agenttrace.graph.store.steps.waiting import Waiting
from agenttrace.graph.store.succession.legacies import Legacies
from agenttrace.graph.store.tenant import TenantGraph
from agenttrace.graph.store.ticks.schedules import Schedules
from agenttrace.graph.store.undo.undoing import Undoing
from agenttrace.graph.store.upkeep.backup import back_up
from agenttrace.graph.store.upkeep.pruning import Pruning
from agenttrace.graph.store.upkeep.upgrading import upgrade_after_backup
from agenttrace.system.settings import Settings
from agenttrace.views.fleet import PoolView
from agenttrace.views.runs import BackupView

TROUBLE_SECONDS = 10.0  # how long one is remembered after it was last met

log = logging.getLogger(__name__)


class Memory:
    def __init__(
        self, graph: TenantGraph, blobs: Blobs, allowances: Allowances, interruption_budget: int
    ) -> None:
        self.interruption_budget = interruption_budget
        self.graph = graph
        self.limits = partial(allowances.limits, graph.tenant)
        self.blobs = blobs
        self._allowances = allowances
        self.trees = Trees(blobs)
        self.cargoes = Cargoes(self)
        self.folders = Folders(self)
        self.plans = Plans(self)
        self.leases = Leases(self)
        self.schedule = Schedule(self)
        self.staleness = Staleness(self)
        self.control = Control(self)
        self.asking = Asking(self)
        self.needs = NeedsList(self)
        self.history = History(self)
        self.outputs = Outputs(self)
        self.agents = Agents(self)
        self.procedures = Procedures(self)
        self.faults = Faults(self)
        self.repairs = Repairs(self)
        self.extensions = Extensions(self)
        self.feed = Feed(self)
        self.pruning = Pruning(self)
        self.journal = Journal(self)
        self.steps = Journals(self)
        self.recordings = Recordings(self)
        self.waiting = Waiting(self)
        self.children = Children(self)
        self.budgets = Budgets(self)
        self.undoing = Undoing(self)
        self.legacies = Legacies(self)
        self.schedules = Schedules(self)
        self.addresses = Addresses(self)
        self.explaining = Explaining(self)
        self.recalling = Recalling(self)
        self.archive = Archive(self)
        self.copies = Copies(self)

    def with_graph(self, graph: TenantGraph) -> "Memory":
        return Memory(graph, self.blobs, self._allowances, self.interruption_budget)


class Store:
    """Every tenant's memory, and the roster of the fleet."""

    def __init__(self, settings: Settings, needs_whole: bool = True) -> None:
        """Unless it `needs_whole`, it also opens graphs that a failover has set back."""
        self.settings = settings
        self.shelf = open_shelf(settings)
        self.witness = Witness(self.shelf)
        self.database = Database(settings.graph_url, self.witness if needs_whole else None)
        self._back_up = partial(back_up, self.database, self.shelf)
        self.database.upgrade = partial(
            upgrade_after_backup, self.database, settings.home / UPGRADE_FOLDER, self._back_up
        )
        self.roster = Roster(self.database)
        self.tokens = Tokens(self.roster.graph)
        self.allowances = Allowances(self.roster.graph)
        self._memories: dict[str, Memory] = {}
        self._troubles: dict[str, tuple[str, float]] = {}

    def back_up(self, file: Path) -> BackupView:
        done = self._back_up(file)
        done.warnings = self.lost_archives()
        return done

    def lost_archives(self) -> list[str]:
        """For the end of a backup or a restore, which has succeeded whatever comes of this."""
        try:
            if self.database.graphs_of_format_1():  # a read would upgrade those
                return []
            return self.gather(lambda memory: memory.archive.losses())
        except Unavailable as error:
            return [f"The archived runs were not checked. {error}"]

    def await_database(self, give_up: Callable[[], bool] = lambda: False) -> None:
        """At start-up: wait for the database, upgrade it, and refuse one that is unfit."""
        for warning in persist(lambda: [] if give_up() else self.database.check_settings()):
            log.warning(warning)
        persist(lambda: give_up() or self.roster.graph.read("format"))

    def memory(self, tenant: str) -> Memory:
        if tenant not in self._memories:
            blobs = Blobs(self.shelf, tenant)
            graph = TenantGraph(self.database, tenant)
            self._memories[tenant] = Memory(
                graph, blobs, self.allowances, self.settings.interruption_budget
            )
        return self._memories[tenant]

    def shares(self) -> dict[str, str]:
        """What must be the same on every host of a fleet, each as this one sees it."""
        folder = self.settings.workspaces
        try:
            return {
                "workspaces": f"{folder} {folder_identity(folder)}",
                "blobs": self.shelf.identity(),
            }
        except OSError as error:
            raise Refused(f"The workspaces or the blobs cannot be written: {error}.") from None

    def needed_shares(self) -> dict[str, str]:
        """A fleet that carries files needs no common workspaces, until a run works in one."""
        shares = self.shares()
        seen = {member.shares.get("workspaces") for member in self.roster.alive() if member.shares}
        if seen <= {shares["workspaces"]}:
            return shares
        carries = self.settings.blobs.startswith("s3://") or self._any("a_carried_run")
        if carries and not self._any("a_sharing_run"):
            del shares["workspaces"]
        return shares

    def _any(self, query: str) -> bool:
        return bool(self.gather(lambda memory: memory.graph.read(query)))

    def tenants(self, needs_all: bool = False) -> list[str]:
        return self.database.tenants(needs_all)

    @contextmanager
    def containing(self, tenant: str) -> Iterator[None]:
        """What goes wrong in one tenant's graph stops nothing for the others."""
        try:
            yield
        except Exception as error:
            if is_outage(error):
                raise
            if tenant not in self.recent_troubles():
                is_away = isinstance(error, PartAway)
                said = str(error) if is_away else "Its graph cannot be read."
                log.error(said, exc_info=not is_away, extra={"tenant": tenant})
            self._troubles[tenant] = in_words(error), time.monotonic()

    def gather[T](self, read: Callable[[Memory], Iterable[T]]) -> list[T]:
        """From every tenant that can be read."""
        found: list[T] = []
        for tenant in self.tenants():
            with self.containing(tenant):
                found += read(self.memory(tenant))
        return found

    def recent_troubles(self) -> dict[str, str]:
        since = time.monotonic() - TROUBLE_SECONDS
        return {name: fault for name, (fault, at) in self._troubles.copy().items() if at > since}

    def faults(self, tenant: str | None = None) -> list[str]:
        """For people: what cannot be read, in one tenant's graph or in any."""

        def of_runs(memory: Memory) -> list[str]:
            name = memory.graph.tenant
            found = memory.graph.faults() if tenant in (None, name) else []
            return [f"Tenant {name}. {fault}" for fault in found]

        found, troubles = self.gather(of_runs), self.recent_troubles()
        for member in self.roster.alive():
            troubles |= member.troubles
        return found + [
            f"Tenant {name}. {trouble_warning(fault)}"
            for name, fault in troubles.items()
            if tenant in (None, name)
        ]

    def pools(self) -> list[PoolView]:
        """Over all tenants."""
        backlogs = self.gather(lambda memory: memory.schedule.backlogs())
        holds = self.gather(lambda memory: memory.schedule.holds())
        return pool_views(self.roster.alive(), backlogs, holds)

    def is_busy(self) -> bool:
        """Whether any lease or timer is running, or any task is due that a live worker can take."""
        members = self.roster.alive()
        return any(self.gather(lambda memory: [memory.schedule.is_busy(members)]))
