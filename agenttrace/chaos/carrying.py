"""Keeps one carried run at a time going under faults, sends it an edit, and judges it."""

import time
from contextlib import suppress
from pathlib import Path

from agenttrace.client import Client
from agenttrace.deploy.chaos import carried, ledger
from agenttrace.deploy.chaos.judge import ChaosReport, ChaosViolation, Finding
from agenttrace.errors import Conflict, Unavailable, WaitTimeout
from agenttrace.states import RunState, TaskState
from agenttrace.views.runs import Attention


class Carrying:
    def __init__(
        self, client: Client, folder: Path, report: ChaosReport, aimed_at: list[Path]
    ) -> None:
        """Faults look for their victims in the ledgers of the folders that are `aimed_at`."""
        self.client, self.folder, self.report, self.aimed_at = client, folder, report, aimed_at
        self.is_over = False
        self._begin()

    @property
    def quiet_seconds(self) -> float:
        return 0 if self.is_over else time.monotonic() - self.moved_at

    def attend(self, goes_on: bool) -> None:
        """One look."""
        with suppress(Unavailable):
            if not self.is_over and self._steer():
                self.report.carried_runs += 1
                self.aimed_at.remove(self.workspace)
                self.is_over = not goes_on
                if goes_on:
                    self._begin()

    def note(self, *findings: Finding) -> None:
        self.report.violations += [
            ChaosViolation(kind=kind, run=self.id, task=task, message=message)
            for kind, task, message in findings
        ]

    def _begin(self) -> None:
        self.id = f"carried-{self.report.carried_runs + 1}"
        self.workspace, self.seq, self.moved_at = self.folder / self.id, 0, time.monotonic()
        self.is_refreshed = False
        self.workspace.mkdir()
        (self.workspace / carried.SEED).write_text(f"{self.id} at first\n")
        self.aimed_at.append(self.workspace)

    def _steer(self) -> bool:
        """Returns whether the run has been judged."""
        run, seed = self.client.run(self.id), self.workspace / carried.SEED
        if not self.seq:
            self.client.start(carried.plan(self.workspace), id=self.id, workspace=self.workspace)
        if (status := run.status()).seq > self.seq:
            self.seq, self.moved_at = status.seq, time.monotonic()
        for item in status.attention:
            self._answer(item)
        if status.state is not RunState.SUCCEEDED:
            return False
        if self.is_refreshed:
            gathered = run.artifact(carried.LAST, carried.LAST).decode()
            self.note(*carried.judge(ledger.read(self.workspace), seed.read_text(), gathered))
            return True
        seed.write_text(f"{self.id} edited\n")
        with suppress(WaitTimeout):
            run.refresh(timeout=0, workspace=self.workspace)
        self.is_refreshed = True
        return False

    def _answer(self, item: Attention) -> None:
        """Only an effect whose folder was lost may need an operator."""
        run = self.client.run(self.id)
        if item.state is TaskState.UNCERTAIN and "was not stored" in item.reason:
            with suppress(Conflict):  # an order whose answer was lost has come first
                done = bool(carried.effects_in(ledger.read(self.workspace)))
                run.resolve(item.task, done=done, attempt=item.attempt)
                self.report.lost_folders += 1
        elif item.state in (TaskState.UNCERTAIN, TaskState.HELD):
            self.note(("needed_operator", item.task, item.reason))
        elif item.state is TaskState.FAILED:
            self.note(("failed_run", item.task, item.reason))
