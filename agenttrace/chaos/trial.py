"""A chaos run: keeps a fleet of its own at work under faults, plays its operator, and judges."""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from threading import Lock, Thread
from typing import Any

from agenttrace.chaos.carrying import Carrying
from agenttrace.chaos.scheduled import Scheduled, is_archived_now
from agenttrace.client import Client
from agenttrace.deploy.chaos import failovers, ledger, workload
from agenttrace.deploy.chaos.faults import FAULTS, Saboteur
from agenttrace.deploy.chaos.judge import (
    ChaosReport,
    ChaosViolation,
    Finding,
    Testimony,
    judge,
    repeated_effects,
)
from agenttrace.deploy.chaos.storage import MAX_DISK_BYTES
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.launcher import LocalFleet
from agenttrace.deploy.local.services import MAX_REPLICAS
from agenttrace.errors import Conflict, NotFound, Refused, Unavailable, WaitTimeout
from agenttrace.states import Effect, Outcome, RunState, TaskState
from agenttrace.views.runs import Attention, Event

SIZES = {"executor": 6, "verifier": 2, "recovery": 2, "coordinator": 2}
TOOLS = ("tools", "agents", "trips", "carried")
RUNS_AT_ONCE = 2
LEAST_REPLICAS = 2
RACERS = 2
RACE_SECONDS = 2.0
POLL_SECONDS = 0.15
# A later fault could shake a stuck run loose, so faults hold off until a quiet run moves.
QUIET_SECONDS = 15
STUCK_SECONDS = 75
_STUCK: Finding = "stuck_run", None, f"nothing happened for {STUCK_SECONDS} s"


@dataclass
class _Watched:
    id: str
    plan: dict[str, Any]
    workspace: Path
    is_submitted: bool = False
    is_refreshed: bool = False
    seen: list[Event] = field(default_factory=list)
    orders: list[tuple[str, str]] = field(default_factory=list)
    raced: list[tuple[str, str]] = field(default_factory=list)
    racers: list[Thread] = field(default_factory=list)
    signalled: set[str] = field(default_factory=set)
    is_past_gate: bool = False
    moved_at: float = field(default_factory=time.monotonic)

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self.moved_at


def chaos(
    seed: int,
    faults: int,
    only: Sequence[str] = (),
    progress: Callable[[ChaosReport], None] = lambda _: None,
    disk: Path | None = None,
    replicas: int | None = None,
) -> ChaosReport:
    """Stops at the first run with a violation. `progress` is called as each run ends."""
    known = (*FAULTS, *failovers.FAULTS)
    if unknown := [name for name in only if name not in known]:
        raise Refused(f"There is no fault {unknown[0]!r}. There are: {', '.join(known)}.")
    needs_replicas = any(name in failovers.FAULTS for name in only)
    replicas = LEAST_REPLICAS * needs_replicas if replicas is None else replicas
    if (replicas or needs_replicas) and not LEAST_REPLICAS <= replicas <= MAX_REPLICAS:
        raise Refused(f"Failovers are tried with {LEAST_REPLICAS} to {MAX_REPLICAS} replicas.")
    if disk and replicas:
        raise Refused("A full disk would stop all replicas at once. Leave out --disk or them.")
    if disk and not (os.path.ismount(disk) and shutil.disk_usage(disk).total <= MAX_DISK_BYTES):
        raise Refused(f"{disk} will be filled, so it must be a file system of 1 GB at most.")
    folder = Path(tempfile.mkdtemp(prefix="agenttrace-chaos-")).resolve()
    on_disk = disk and Path(tempfile.mkdtemp(prefix="agenttrace-chaos-", dir=disk)).resolve()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AGENTTRACE_")}
    environment["AGENTTRACE_TOOLS"] = ",".join(f"agenttrace.deploy.chaos.{name}" for name in TOOLS)
    # So many faults would use up any sensible budget, and no task here is poison.
    environment["AGENTTRACE_INTERRUPTIONS"] = str(faults + 1)
    fleet = LocalFleet(Home((on_disk or folder) / ".agenttrace"), environment=environment)
    report = ChaosReport(seed=seed, faults={}, violations=[])
    try:
        fleet.up(SIZES, (), (), replicas=replicas)
        (saboteur := Saboteur(fleet, seed, faults, only)).disk = on_disk
        _Trial(fleet, folder, saboteur, report).run(progress)
    finally:
        fleet.down(0)
        if on_disk:
            shutil.move(on_disk, folder / "disk")
        if report.violations:
            report.folder = str(folder)
        else:
            shutil.rmtree(folder)
    return report


class _Trial:
    def __init__(
        self, fleet: LocalFleet, folder: Path, saboteur: Saboteur, report: ChaosReport
    ) -> None:
        self.client = Client(*fleet.locate())
        self.folder = folder
        saboteur.race_operators = self._race_operators
        self.saboteur = saboteur
        self.report = report
        self.chance = Random(report.seed)
        self.watched: list[_Watched] = []
        self._gates = Lock()

    def run(self, progress: Callable[[ChaosReport], None]) -> None:
        began = time.monotonic()
        scheduled = Scheduled(self.client, self.folder / "scheduled", self.report)
        self.saboteur.workspaces.append(scheduled.workspace)
        carrying = Carrying(self.client, self.folder, self.report, self.saboteur.workspaces)
        self.saboteur.start()
        try:
            while (
                self.watched or not (scheduled.is_over and carrying.is_over)
            ) and not self.report.violations:
                while len(self.watched) < RUNS_AT_ONCE and self.saboteur.is_alive():
                    self._add_run()
                for run in list(self.watched):
                    if self._attend(run):
                        self.watched.remove(run)
                        self.saboteur.workspaces.remove(run.workspace)
                        self._count_faults(began)
                        progress(self.report)
                self._attend_beside(scheduled)
                self._attend_beside(carrying)
                quiet = max([scheduled.quiet_seconds, *(run.quiet_seconds for run in self.watched)])
                self.saboteur.holding_off = max(quiet, carrying.quiet_seconds) > QUIET_SECONDS
                time.sleep(POLL_SECONDS)
        finally:
            self.saboteur.stopping = True
            self.saboteur.join()
        self._await_repeats()
        if self.saboteur.error and not self.report.violations:
            raise self.saboteur.error
        self._count_faults(began)
        self._audit()

    def _attend_beside(self, work: Scheduled | Carrying) -> None:
        try:
            work.attend(goes_on=self.saboteur.is_alive())
        except NotFound as error:
            work.note(("lost_write", None, str(error)))
        if work.quiet_seconds > STUCK_SECONDS:
            work.note(_STUCK)

    def _await_repeats(self) -> None:
        """A lost write shows before the effect that it causes to be repeated."""
        deadline = time.monotonic() + QUIET_SECONDS
        while time.monotonic() < deadline and self.saboteur.failovers:
            kinds = {violation.kind for violation in self.report.violations}
            if "lost_write" not in kinds or "repeated_effect" in kinds:
                return
            for run in self.watched:
                self._note(run, *repeated_effects(ledger.read(run.workspace)))
            time.sleep(POLL_SECONDS)

    def _count_faults(self, began: float) -> None:
        self.report.faults = dict(sorted(self.saboteur.done.copy().items()))
        self.report.failovers = self.saboteur.failovers.count if self.saboteur.failovers else 0
        self.report.seconds = round(time.monotonic() - began)

    def _race_operators(self) -> bool:
        """Beside the next faults. False if no run has its gate still ahead."""
        with self._gates:
            runs = [run for run in self.watched if run.is_submitted and not run.is_past_gate]
            for run in runs:
                for _ in range(RACERS):
                    run.racers.append(Thread(target=self._race, args=[run], daemon=True))
                    run.racers[-1].start()
        return bool(runs)

    def _race(self, run: _Watched) -> None:
        handle, end = self.client.run(run.id), time.monotonic() + RACE_SECONDS
        while time.monotonic() < end:
            with suppress(Conflict, NotFound, Unavailable):
                handle.retry(workload.SHAKY)
                run.raced.append(("retry", workload.SHAKY))
            with suppress(Conflict, NotFound, Unavailable):
                for item in handle.status().attention:
                    asks = workload.ASK_AN_OPERATOR.get(workload.kind_of(item.task)) == item.state
                    if asks and item.task != workload.GATE:
                        run.raced.append(self._answer(run, item))

    def _may_pass_gate(self, run: _Watched, state: RunState) -> bool:
        with self._gates:
            run.is_past_gate |= state is RunState.BLOCKED
            return run.is_past_gate and not any(map(Thread.is_alive, run.racers))

    def _add_run(self) -> None:
        name = f"run-{self.report.runs + len(self.watched) + 1}"
        run = _Watched(name, workload.random_plan(self.chance), self.folder / name)
        workload.prepare(run.workspace)
        self.watched.append(run)
        self.saboteur.workspaces.append(run.workspace)

    def _attend(self, run: _Watched) -> bool:
        """One look at a run. Returns whether it has been judged."""
        if repeats := list(repeated_effects(ledger.read(run.workspace))):
            self._note(run, *repeats)
            return True
        try:
            with suppress(Unavailable):
                if not run.is_submitted:
                    self.client.start(run.plan, id=run.id, workspace=run.workspace)
                    run.is_submitted = True
                if (findings := self._steer(run)) is not None:
                    self._judge(run, findings)
                    return True
        except NotFound as error:
            self._note(run, ("lost_write", None, str(error)))
            return True
        if is_stuck := run.quiet_seconds > STUCK_SECONDS:
            self._note(run, _STUCK)
        return is_stuck

    def _steer(self, run: _Watched) -> list[Finding] | None:
        """Answer what the run asks. Once it has ended, what is wrong with its ending."""
        handle = self.client.run(run.id)
        status = handle.status()
        if status.seq > len(run.seen):
            run.seen += list(handle.history(len(run.seen)))
            run.moved_at = time.monotonic()
        self._signal(run)
        for item in status.attention:
            for question in item.questions:
                with suppress(Conflict):
                    handle.answer(item.task, question.key, item.task)
            if workload.ASK_AN_OPERATOR.get(workload.kind_of(item.task)) == item.state:
                with suppress(Conflict):  # a rival's order came first, or one whose answer was lost
                    if item.task != workload.GATE or self._may_pass_gate(run, status.state):
                        run.orders.append(self._answer(run, item))
            elif item.state in (TaskState.HELD, TaskState.UNCERTAIN):
                return [("needed_operator", item.task, item.reason)]
            elif item.state is TaskState.FAILED:
                return [("failed_run", item.task, item.reason)]
        if status.state is not RunState.SUCCEEDED:
            return None
        # So the refresh has to bring it back, and the judge reads it from the archive.
        if not is_archived_now(self.client, run.id):
            return None
        if run.is_refreshed:
            return []
        if (source := run.workspace / workload.SOURCE).read_text() != workload.EDITED_TEXT:
            source.write_text(workload.EDITED_TEXT)
        with suppress(WaitTimeout):
            handle.refresh(timeout=0)
        run.is_refreshed = True
        return None

    def _signal(self, run: _Watched) -> None:
        """Beside an agent's question, so that it comes before, during or after the suspension."""
        asking = {event.task or "" for event in run.seen if event.note == "agree"}
        for task in asking - run.signalled:
            self.client.run(run.id).signal(task, task, id="only")
            run.signalled.add(task)

    def _answer(self, run: _Watched, item: Attention) -> tuple[str, str]:
        handle = self.client.run(run.id)
        if item.state is TaskState.HELD:
            handle.approve(item.task, attempt=item.attempt)
            return "approve", item.task
        key = next(iter(item.open_effects), None)
        effect = "effect", workload.step_name(item.task, key) if key else item.task
        done = any(entry[:2] == effect for entry in ledger.read(run.workspace))
        handle.resolve(item.task, done=done, key=key, attempt=item.attempt)
        return "resolve", item.task

    def _judge(self, run: _Watched, findings: list[Finding]) -> None:
        handle = self.client.run(run.id)
        entries = ledger.read(run.workspace)
        tasks = {task.id: task for task in handle.tasks()}
        verified = [task.id for task in tasks.values() if task.state is TaskState.VERIFIED]
        results = {task: handle.result(task) for task in verified}
        if not findings:  # else the run is still moving, and the two accounts differ in age
            events = list(handle.history())
            files = {name: (run.workspace / name).read_text() for name in workload.EXPECTED_FILES}
            findings += judge(
                Testimony(entries, tasks, results, events, run.seen, run.orders + run.raced, files)
            )
            findings += [("audit", v.task, v.message) for v in self.client.audit(run.id).violations]
        is_archived = handle.status().archived
        self._note(run, *findings)

        interrupted = {
            (run.workspace, task.id, attempt.number)
            for task in tasks.values()
            for attempt in task.attempts
            if attempt.outcome is Outcome.INTERRUPTED
        }
        report = self.report
        report.runs += 1
        report.archived += is_archived
        report.tasks += len(tasks)
        report.effects += sum(entry.what == "effect" for entry in entries)
        report.repairs += sum(task.repair for task in tasks.values())
        report.refreshes += run.is_refreshed
        report.interruptions += len(interrupted)
        attempts = [attempt for task in tasks.values() for attempt in task.attempts]
        writes = Counter((attempt.agent, attempt.started) for attempt in attempts)
        shared = [a for a in attempts if writes[a.agent, a.started] > 1]
        report.batched += len(shared)
        report.interrupted_in_batches += sum(a.outcome is Outcome.INTERRUPTED for a in shared)
        effects = [a for t in tasks.values() if t.effect is Effect.EXTERNAL for a in t.attempts]
        ends = {(a.agent, a.ended) for a in effects if a.ended != a.started}
        in_turn = [a for a in effects if (a.agent, a.started) in ends]
        report.begun_in_turn += len(in_turn)
        report.interrupted_in_turn += sum(a.outcome is Outcome.INTERRUPTED for a in in_turn)
        report.kills_between_effect_and_report += len(
            interrupted & self.saboteur.killed_after_effect
        )
        agents = [task for task in tasks if workload.kind_of(task) in workload.AGENTS]
        steps = [step for task in agents for step in handle.steps(task)]
        report.steps += sum(step.state == "done" for step in steps)
        report.probed_steps += sum(step.kind == "step" and bool(step.observed) for step in steps)
        report.probed_steps += sum(event.kind == "step_absent" for event in run.seen)
        report.suspensions += sum(a.outcome is Outcome.SUSPENDED for a in attempts)
        report.children += sum(task.parent is not None for task in tasks.values())
        acknowledged = sum(entry.what in ("start", "saved", "recorded") for entry in entries)
        report.acknowledged_writes += acknowledged + len(run.orders) + len(run.raced) + 1
        report.raced_orders += len(run.raced)

    def _note(self, run: _Watched, *findings: Finding) -> None:
        self.report.violations += [
            ChaosViolation(kind=kind, run=run.id, task=task, message=message)
            for kind, task, message in findings
        ]

    def _audit(self) -> None:
        deadline = time.monotonic() + STUCK_SECONDS
        while True:
            try:
                found = self.client.audit().violations
                break
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
        self.report.violations += [
            ChaosViolation(
                kind="audit",
                run=v.run,
                task=v.task,
                message=f"invariant {v.invariant}: {v.message}",
            )
            for v in found
        ]
