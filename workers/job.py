"""One claimed task in the hands of a slot: its folder, its files and its failures."""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path

from agenttrace.coordinator.broker import Broker
from agenttrace.errors import NoRoom, Refused, TooSlow, Unavailable
from agenttrace.graph.database.connection import persist
from agenttrace.graph.files import digests
from agenttrace.graph.files.boundaries import Reach, folder_refusal
from agenttrace.graph.files.carried_drift import CarriedDrift
from agenttrace.graph.files.digests import Manifest
from agenttrace.graph.files.drift import Drift
from agenttrace.graph.machine.records import Failure, Lease, Ruling
from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.manager import Memory
from agenttrace.graph.memory.fault import fault_of
from agenttrace.graph.memory.signatures import ESCAPES, signature_of, symptoms
from agenttrace.graph.store.faults.passing import passing_output
from agenttrace.graph.store.fleet.allowances import Limits
from agenttrace.graph.store.leases.outputs import Handed
from agenttrace.graph.store.staleness.marking import Writer
from agenttrace.graph.store.steps.pen import Pen
from agenttrace.plan.models import DEFAULT_POOL
from agenttrace.plan.steps import Step
from agenttrace.plan.tools import Catalog
from agenttrace.plan.trust import Trust
from agenttrace.plan.wording import describe
from agenttrace.states import Category, Effect, TaskState
from agenttrace.system.disk import spare_bytes
from agenttrace.system.settings import Settings
from agenttrace.text.masking import Mask, whole
from agenttrace.text.terms import terms_of
from agenttrace.tools import loaded_code
from agenttrace.workers.carried.carrier import Carrier
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.tools.logs import ChecksLog, excerpt_of, remove, size_of
from agenttrace.workers.tools.runner import Runner
from agenttrace.workers.tools.time_limit import limited

NO_PUBLIC_URL = "its worker has no AGENTTRACE_PUBLIC_URL, which says where services reach the API"
SIGNED_BYTES = 64 << 10
MIN_DISTINCT_ID = 4  # a shorter run id could be any word of the output

log = logging.getLogger(__name__)
_warned: deque[tuple[str, str]] = deque(maxlen=100)  # or each task of a large run would write


class Job:
    def __init__(
        self,
        settings: Settings,
        memory: Memory,
        lease: Lease,
        claim: Claim,
        runner: Runner,
        broker: Broker,
    ) -> None:
        self.broker = broker
        self.settings = settings
        self.memory = memory
        self.lease = lease
        self.claim = claim
        self.runner = runner
        self.folder = runner.guard.folder
        self.cwd = claim.folder
        self.mask = Mask(claim.run.secrets, runner.env, claim.spec.secrets)
        self.is_executing = claim.state is TaskState.RUNNING
        self.log = self.folder.log
        self.has_files = False
        self.is_called_off = False
        """The graph has refused one of its records."""
        self.carrier = Carrier(self) if claim.run.is_carried else None

    @cached_property
    def pen(self) -> Pen:
        return Pen(self.memory.graph, self.lease, self.claim)

    @cached_property
    def checks_log(self) -> ChecksLog:
        return ChecksLog(self.memory.blobs, self.claim.key, self.mask, self.log)

    @property
    def trust(self) -> Trust:
        """For the tasks that it adds: the rights of whoever submitted it."""
        refusal = self.memory.limits().refusal
        return Trust(shell=self.claim.is_trusted, operator=False, refusal=refusal)

    @property
    def reach(self) -> Reach:
        """Raises PermissionError if it may open no file at all."""
        if refusal := self.refusal():
            raise PermissionError(refusal)
        if self.carrier and not self.carrier.folder:
            raise PermissionError(self.carrier.trouble)
        return Reach(self.settings.home, self.claim.workspace if self.carrier else self.claim.jail)

    @cached_property
    def _limits(self) -> Limits:
        """A list that has just changed holds at once for every task that names something."""
        spec = self.claim.spec
        is_plain = not (spec.secrets or spec.pool != DEFAULT_POOL or self.claim.folder_is_in_doubt)
        return persist(lambda: self.memory.limits(may_be_late=is_plain))

    def refusal(self) -> str:
        """Why its tenant may not have this task, if it may not any more."""
        if refusal := self._limits.refusal(self.claim.spec):
            return f"it {refusal}"
        if self.claim.folder_is_in_doubt and not self.carrier:
            return folder_refusal(self.claim.workspace, self.settings, self._limits)
        return ""

    def note_secrets(self) -> None:
        """For whoever stores what is left if the work breaks off. A run can gain more."""
        names = [name for name in self.claim.run.secrets if name in self.runner.env]
        if names != self.lease.secrets:
            self.lease.secrets = names
            self.runner.guard.amend(self.lease)

    def note_start(self) -> None:
        """Leaves word for the guard, which reports it if the slot dies."""
        is_effect = self.is_executing and self.claim.effect is Effect.EXTERNAL
        name, value = ("at_work", self.claim.key) if is_effect else ("unstarted", False)
        if getattr(self.lease, name) != value:
            self.runner.guard.amend(self.lease.model_copy(update={name: value}))
            setattr(self.lease, name, value)

    def note_code(self) -> None:
        """The modules that the tool host has loaded by now."""
        if (
            self.claim.state is not TaskState.RECOVERING
            and (code := self.runner.code) is not self.runner.recorded_code
        ):
            manifest = loaded_code.manifest_of(code)
            self.lease.code = self.persist(lambda: self.memory.blobs.put_shared(manifest))
            self.runner.recorded_code = code

    def persist[T](self, action: Callable[[], T]) -> T:
        """Waits out an outage. Any other wait is shown, and ends with the lease."""

        def meanwhile(error: Unavailable) -> None:
            if isinstance(error, NoRoom | TooSlow):
                what = "room" if isinstance(error, NoRoom) else "a query that took too long"
                with suppress(Unavailable):
                    self.warn(f"A task had to wait for {what}. ", str(error))
                self.runner.guard.receive(0)
                self.runner.guard.raise_if_alarmed()

        return persist(action, meanwhile)

    def require_room(self) -> None:
        """What goes wrong while the worker's own disk is full says nothing about the task."""
        if spare_bytes(self.settings.home) < 0:
            raise Interrupted("its worker's disk was full", charged=False)

    def warn(self, subject: str, rest: str) -> None:
        if (key := (self.claim.run.uid, subject)) not in _warned:
            self.memory.graph.warn(self.lease.run, subject, rest)
            _warned.append(key)

    def in_workspace(self, variables: Mapping[str, str]) -> "Job":
        """The same job, for a step that belongs to the run rather than to this task."""
        self.has_files = True
        other = copy(self)
        other.cwd = Path(self.claim.run.workspace)
        spec = self.claim.spec.model_copy(update={"env": dict(variables)})
        other.claim = self.claim.in_its_runs_workspace().but(spec=spec)
        return other

    def judging(self, result: str | None) -> "Job":
        """The same job, for its condition, which no approval covers."""
        self.has_files = True
        other, claim = copy(self), self.claim.in_its_runs_workspace()
        spec = claim.spec.model_copy(update={"approval": False})
        other.claim = claim.but(attempt=claim.attempt.but(result=result), spec=spec)
        other.cwd = other.claim.folder
        return other

    def signal_url(self, name: str) -> str:
        if not self.settings.public_url:
            raise Refused(f"A signal has no address, since {NO_PUBLIC_URL}.")
        path = self.persist(lambda: self.memory.addresses.path(self.claim.run.key, name))
        return self.settings.public_url + path

    def failure(self, category: Category, message: str, step: Step | None = None) -> Failure:
        """With what `step` printed, if it was run."""
        # Colours can split a secret, which is whole again without them.
        output = self.mask.text(ESCAPES.sub("", excerpt_of(self.log, SIGNED_BYTES))) if step else ""
        run = self.claim.run
        names = [name for name in (os.path.realpath(run.workspace), run.workspace) if name != "/"]
        names += [run.id] if len(run.id) >= MIN_DISTINCT_ID else []
        # The message of a check names its command, which may differ for the same fault.
        said = message.partition("` failed: ")[2] or message
        signature = signature_of(category, said, output, describe(step) if step else "", names)
        of_checks = category is Category.CHECK
        passing = output and passing_output(self.memory, self.claim, of_checks, SIGNED_BYTES)
        return Failure(
            category=category,
            message=message,
            excerpt=excerpt_of(self.log) if step else "",
            signature=signature,
            terms=terms_of(" ".join([self.claim.id, message, *symptoms(output), output[-2000:]])),
            **fault_of(signature, category, message, output, names, passing).stored(),
        )

    def drift(self) -> Drift:
        kind = CarriedDrift if self.carrier else Drift
        return kind(self.memory, self.claim.run.id, self.settings)

    def look_for_drift(self, outputs: str | None = None) -> None:
        """At the end of a repair, whose last task has left these `outputs`."""
        if self.carrier:
            return  # it changes nothing for the tasks that have run
        claim, drift = self.claim, persist(self.drift)
        if outputs:
            drift.add_writer(
                Writer.model_construct(
                    id=claim.id,
                    spec=claim.spec,
                    cwd=claim.attempt.cwd,
                    outputs=outputs,
                    is_repair=True,
                )
            )
        persist(lambda: drift.mark_after_repair(claim.id, self.lease.actor))

    def remember_inputs(self, ruling: Ruling) -> Ruling:
        """An unstable task is stale again only once its inputs differ from what they are now."""
        if ruling.failure and ruling.failure.category is Category.UNSTABLE:
            with suppress(OSError):
                ruling.changes["failed_on"] = self.store_manifest(
                    self.digests(self.claim.spec.inputs)
                )
        return ruling

    def protected_are_intact(self) -> bool:
        if self.claim.baseline is None:
            return True
        try:
            now = self.digests(self.claim.spec.protect)
        except OSError:
            return False
        return not digests.differences(self.load_manifest(self.claim.baseline), now)

    def digests(self, patterns: list[str]) -> Manifest:
        reach = self.reach
        with limited(self.runner.guard):
            return digests.digests(self.cwd, patterns, reach)

    def unmatched(self, patterns: list[str]) -> list[str]:
        reach = self.reach
        with limited(self.runner.guard):
            return digests.unmatched(self.cwd, patterns, reach)

    def store_manifest(self, manifest: Manifest) -> str:
        return self.persist(lambda: self.memory.blobs.put_manifest(manifest))

    def load_manifest(self, reference: str) -> Manifest:
        return persist(lambda: self.memory.blobs.get_manifest(reference))

    def load(self, reference: str | None) -> bytes:
        return persist(lambda: self.memory.blobs.get_json(reference))

    def result_of(self, prerequisite: str) -> bytes:
        return whole(self.load(self.handed.results[prerequisite]), f"The result of {prerequisite}")

    def clear_log(self) -> None:
        if size_of(self.log):
            remove(self.log)

    def catalog(self) -> Catalog:
        return self.memory.cargoes.catalog(self.carrier.run if self.carrier else self.claim.run)

    def clean_up(self) -> None:
        if self.carrier:
            self.carrier.close()
        if self.has_files:
            for kind in ("input", "result", "checkpoint"):
                remove(self.folder.file(self.claim.key, kind))

    @cached_property
    def handed(self) -> Handed:
        if not (self.claim.prerequisites or self.claim.undoes):
            return Handed({}, {})
        return self.persist(lambda: self.memory.outputs.handed_to(self.claim))


def log_endings(endings: Iterable[tuple[Job, str]]) -> None:
    """One line for the tasks of a batch that ended alike."""
    alike = defaultdict(list)
    for job, what in endings:
        alike[what, job.claim.attempt.number, job.lease.tenant, job.claim.run.id].append(
            job.claim.id
        )
    for (what, attempt, tenant, run), tasks in alike.items():
        about = {"tenant": tenant, "run": run, "task": ",".join(tasks), "attempt": attempt}
        log.info("%s", what, extra=about)
