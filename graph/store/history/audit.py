"""Checks a tenant's graph against the invariants, as far as the graph can show them.

It holds two accounts against each other: the stored nodes and edges, and the events. A task that
moves while it is being read is judged by its events alone.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import batched, pairwise, product

from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.table import MOVES, run_state
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.history import audit_archives, audit_memory, audit_plans, audit_steps
from agenttrace.graph.store.history.reading import EVENTS_A_READ
from agenttrace.graph.store.history.replay import Replay, is_excused
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.states import (
    CLAIMED_FROM,
    IN_FLIGHT,
    MET,
    MET_IF_OPTIONAL,
    NEEDS_OPERATOR,
    Category,
    Effect,
    Outcome,
    Permit,
    TaskState,
)
from agenttrace.views.runs import AuditReport, Event, Violation

TASKS_A_READ = 1000
RUNS_A_READ = 200

# The decision that can give each kind of permit.
PERMIT_DECISIONS = {
    Permit.PROBE: {"retry", "repair", "fail"},
    Permit.RETRIES: {"retry"},
    Permit.LATER: {"defer"},
    Permit.UNSTARTED: {"retry", "repair", "fail", "suspended"},
    Permit.AGAIN: {"retry"},
    Permit.RESOLVE: {"resolve"},
    Permit.APPROVAL: {"approve"},
}
# The events that only a Decision can cause, whatever state the task was in.
DECIDED = (
    *("started", "stale", "redo", "restore", "fail", "note", "doubt", "retry"),
    *("skip", "proceed", "keep", "recheck", "probe"),
)
# These move a task that waits for a decision, without being one.
UNDECIDED = ("cancelled", "lease_lost", "blocked", "extended")

type Finding = tuple[int, str]


def audit(memory: Memory, run_id: str | None = None) -> AuditReport:
    report = AuditReport(runs=0, tasks=0, violations=[])
    for name in [run_id] if run_id else _run_ids(memory):
        run = memory.graph.listed_run(name)
        tasks, found = sum(run.counts), []
        if run.archived:
            found = list(audit_archives.violations(memory, run))
        # An archive never changes, so only one that is asked for by name is loaded.
        if not run.archived or (run_id and not found):
            tasks, found = memory.archive.read(name, partial(_inspect, run_id=name))
        report.runs += 1
        report.tasks += tasks
        report.violations += found
    for resource in memory.graph.read("audit_resources"):
        if resource["held"] > resource["capacity"]:
            message = "the resource {name} has {held} holders, and room for {capacity}"
            report.violations.append(Violation(invariant=12, message=message.format(**resource)))
    report.violations += audit_memory.violations(memory, run_id)
    return report


def _inspect(memory: Memory, run_id: str) -> tuple[int, list[Violation]]:
    inspection = _RunAudit(memory, run_id)
    return len(inspection.stored), inspection.violations()


def _run_ids(memory: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = memory.history.runs(None, cursor, RUNS_A_READ)
        yield from (run.id for run in page.runs)
        if (cursor := page.next) is None:
            return


class _RunAudit:
    def __init__(self, memory: Memory, run_id: str) -> None:
        self.memory, self.blobs = memory, memory.blobs
        before = memory.graph.run(run_id)
        [every] = memory.graph.read("task_nodes", run=before.key)
        self.stored: dict[str, Row] = {
            row["task"]["id"]: row
            for nodes in batched(every["nodes"], TASKS_A_READ)
            for row in memory.graph.read("audit_tasks", nodes=Plain(nodes))
        }
        self.run: RunRecord = memory.graph.run(run_id)
        self.events = list(memory.history.events_between(self.run, 0, self.run.seq))
        self.is_marked = not (before.marking or self.run.marking)
        self.moved_meanwhile = {
            event.task for event in self.events if event.seq > before.seq and event.task
        }
        self.by_task: dict[str | None, list[Event]] = defaultdict(list)
        self.needed: dict[tuple[str, int | None], list[str]] = {}
        for event in self.events:
            self.by_task[event.task].append(event)

    def violations(self) -> list[Violation]:
        found: list[tuple[str | None, Finding]] = []
        try:
            found += self._replay()
        except (LookupError, ValueError) as error:
            found.append((None, (8, f"the events cannot be folded: {error!r}")))
        found += [(None, finding) for finding in self._acyclic()]
        for task_id, blob in self.memory.cargoes.lost_blobs(self.run) if self.run.cargo else ():
            found.append((task_id, (10, f"the blob {blob} of its files is missing")))
        for task, row in self.stored.items():
            if task not in self.moved_meanwhile:
                checks = (self._lease, self._attempts, self._evidence, self._decisions)
                found += [(task, finding) for check in checks for finding in check(row)]
        found += self._steps()
        return [
            Violation(invariant=number, message=message, run=self.run.id, task=task)
            for task, (number, message) in found
        ]

    def _steps(self) -> Iterator[tuple[str | None, Finding]]:
        rows = {name: row["task"] for name, row in self.stored.items()}
        children = defaultdict(list)
        for row in rows.values():
            children[row["parent"]].append(row)
        concerned = [
            name
            for name, row in rows.items()
            if row["records"] or row["state"] == TaskState.SUSPENDED or name in children
        ]
        for names in batched(concerned, TASKS_A_READ):
            for task in self.memory.graph.tasks(self.run, names):
                family, row = (
                    [task.id, *(child["id"] for child in children[task.id])],
                    rows[task.id],
                )
                is_as_read = (task.records, task.state) == (row["records"] or 0, row["state"])
                if (
                    is_as_read
                    and task.seq <= self.run.seq
                    and self.moved_meanwhile.isdisjoint(family)
                ):
                    yield from ((task.id, f) for f in self._journal(task, children[task.id]))
        if not self.moved_meanwhile:
            yield from self._totals(rows)

    def _journal(self, task: TaskRecord, children: list[Row]) -> Iterator[Finding]:
        records = list(self.memory.steps.records(task))[: task.records]
        yield from audit_steps.of_journal(task, records, self.by_task[task.id])
        yield from audit_steps.of_order(self.by_task[task.id])
        if self.memory.graph.run(self.run.id).seq == self.run.seq or not task.calls:
            yield from audit_steps.of_waits(task, children)
        for reference in {record.result for record in records if record.result}:
            if not self.blobs.exists(reference):
                yield 10, f"the blob {reference} is missing"

    def _totals(self, rows: dict[str, Row]) -> Iterator[tuple[str | None, Finding]]:
        if self.run.expecting != sum(bool(row["expects"]) for row in rows.values()):
            yield None, (14, "its count of the tasks that a timer or a signal will move is wrong")
        spent: dict[str | None, list[int]] = defaultdict(lambda: [0, 0, 0])
        has_steps = any(event.kind.startswith("step_") for event in self.events)
        for start in range(0, self.run.seq if has_steps else 0, EVENTS_A_READ):
            bounds = {"from": start, "until": min(start + EVENTS_A_READ, self.run.seq)}
            for record in self.memory.graph.read("audit_usage", uid=self.run.uid, **bounds):
                payers, usage = [record["task"]], json.loads(record["fields"]).get("usage", ())
                while payers[-1]:
                    payers.append(rows[payers[-1]]["parent"])
                for payer, (place, amount) in product(payers, enumerate(usage)):
                    spent[payer][place] += amount
        for name, row in (*rows.items(), (None, dict(self.run))):
            counted = [row[kind] or 0 for kind in ("cost", "input_tokens", "output_tokens")]
            if counted != spent.get(name, [0, 0, 0]):
                yield name, (15, f"it counts the usage {counted}, and its steps have {spent[name]}")

    def _replay(self) -> Iterator[tuple[str | None, Finding]]:
        if [event.seq for event in self.events] != list(range(1, self.run.seq + 1)):
            yield None, (8, f"the events are not numbered 1 to {self.run.seq}")
        replay = Replay()
        acted = {name for name, row in self.stored.items() if row["has_legacy"]}
        for event in self.events:
            if audit_plans.shows_effect(event):
                acted.add(str(event.task))
            if event.task and event.to and event.kind != "added":
                findings = (*_move(replay, event), *audit_plans.of_move(replay, event, acted))
                yield from ((event.task, finding) for finding in findings)
                if event.kind == "started":
                    needs = map(replay.tasks.__getitem__, replay.tasks[event.task].needs)
                    verified = [need.id for need in needs if need.state is TaskState.VERIFIED]
                    self.needed[event.task, event.attempt] = verified
            replay.apply(event)
        counts = self.run.count_by_state
        excused = sum(map(is_excused, replay.tasks.values()))
        flags: Row = {"paused": self.run.pause, "cancelled": self.run.cancel}
        flags |= {"undo": self.run.undo, "undo_ends": self.run.undo_ends}
        flags["exhausted"] = bool(self.run.exhausted)
        implied = run_state(counts, excused=excused, expecting=self.run.expecting, **flags)
        if replay.counts != counts or (replay.tasks.keys() ^ self.stored) - self.moved_meanwhile:
            yield None, (8, "the run's tasks or counts differ from what its events give")
        if not self.run.state == replay.state == implied:
            message = f"the run is {self.run.state}; by events {replay.state}, by counts {implied}"
            yield None, (8, message)
        for name in (replay.tasks.keys() & self.stored.keys()) - self.moved_meanwhile:
            task, row = replay.tasks[name], self.stored[name]
            outcomes = [a["outcome"] for a in sorted(row["attempts"], key=lambda a: a["number"])]
            if task.state != row["task"]["state"]:
                yield name, (8, f"it is {row['task']['state']}, but its events give {task.state}")
            if outcomes != [attempt.outcome for attempt in task.attempts]:
                yield name, (8, "its attempts differ from what its events give")
            if sorted(task.needs) != sorted(row["needs"]):
                yield name, (9, "its prerequisites differ from what its events give")

    def _acyclic(self) -> Iterator[Finding]:
        try:
            TopologicalSorter({name: row["needs"] for name, row in self.stored.items()}).prepare()
        except CycleError as error:
            yield 9, f"dependency cycle: {' -> '.join(error.args[1])}"

    def _lease(self, row: Row) -> Iterator[Finding]:
        task = row["task"]
        state = TaskState(task["state"])
        if (
            (task["lease"] is None)
            if state is TaskState.RUNNING
            else (task["lease"] and state not in IN_FLIGHT)
        ):
            yield 2, f"it is {state} {'with' if task['lease'] else 'without'} a lease"
        awaits_pool = state in CLAIMED_FROM.values() or state is TaskState.RUNNING
        lacks_resources = state is TaskState.VERIFYING and len(row["holds"]) < len(row["uses"])
        queue = f"{task['lane']}:{'rechecking' if lacks_resources else state}"
        if awaits_pool and task["alarm"] is None and task["queue"] != queue:
            yield 11, f"it is {state}, but no queue, lease or timer would bring it back"
        asks = state in NEEDS_OPERATOR and not (task["excused"] or _is_met(task))
        if asks and task["queue"] != f"{self.run.uid}:{state}":
            yield 11, f"it is {state}, but status would not show it"
        if (state is TaskState.WAITING) != bool(task["next"]):
            yield 11, f"it is {state}, and its stored next state is {task['next']}"
        if bool(row["holds"]) != bool(task["holds"]):
            yield 12, "it and its resources disagree on whether it holds them"
        if row["holds"] and state not in IN_FLIGHT:
            yield 12, f"it is {state}, and still holds {', '.join(row['holds'])}"
        if state is TaskState.RUNNING and sorted(row["holds"]) != sorted(row["uses"]):
            yield 12, "it runs without holding its resources"
        if self.moved_meanwhile.isdisjoint(row["needs"]):
            unmet = sum(not _is_met(self.stored[need]["task"]) for need in row["needs"])
            unmarked = unmet and state in (TaskState.READY, TaskState.VERIFIED) and self.is_marked
            if unmet != task["unmet"] or (state is TaskState.WAITING and not unmet) or unmarked:
                yield 1, f"it is {state} and counts {task['unmet']} unmet prerequisites of {unmet}"

    def _attempts(self, row: Row) -> Iterator[Finding]:
        task, attempts = row["task"], sorted(row["attempts"], key=lambda a: a["number"])
        if task["latest"] != (attempts[-1]["node"] if attempts else None):
            yield 2, "it names another attempt than its last as its latest"
        if [attempt["number"] for attempt in attempts] != list(range(1, task["attempts"] + 1)):
            yield 2, "its attempts are not numbered from 1 without gaps"
        fences = [attempt["fence"] for attempt in attempts]
        if fences != sorted(set(fences)):
            yield 2, "its attempts' fences do not rise"
        open_attempts = [attempt["number"] for attempt in attempts if attempt["outcome"] is None]
        if open_attempts != ([task["attempts"]] if task["state"] == TaskState.RUNNING else []):
            yield 2, f"it is {task['state']}, and its open attempts are {open_attempts}"
        events = self.by_task[task["id"]]
        for before, attempt in pairwise(attempts if task["effect"] == Effect.EXTERNAL else ()):
            if attempt["permit"] == Permit.UNSTARTED and not before["unstarted"]:
                yield 5, f"attempt {before['number']} counted as unstarted, and nothing shows that"
            decided = {event.kind for event in events if event.attempt == attempt["number"] - 1}
            permitting = PERMIT_DECISIONS.get(attempt["permit"], ())
            if decided.isdisjoint(permitting) and not attempt["presumed"]:
                yield 5, f"attempt {attempt['number']} repeated an external effect with no permit"
        kinds = " ".join("verified" if e.to == TaskState.VERIFIED else e.kind for e in events)
        betweens = re.findall("verified(.*?)started", kinds)
        if not all(re.search("redo|skip|fail", between) for between in betweens):
            yield 4, "it was executed again, and no review had found its evidence changed"
        interrupted = {a["number"] for a in attempts if a["outcome"] == Outcome.INTERRUPTED}
        for failure in row["failures"]:
            if failure["attempt"] in interrupted and failure["category"] != Category.POISON:
                yield 6, f"the interruption of attempt {failure['attempt']} made a Failure"
        if (task["failures"] or 0) > len(attempts) - len(interrupted):
            yield 6, "an interruption spent one of its retries"
        references = [
            task["checkpoint"],
            *(a[kind] for a in attempts for kind in ("result", "log")),
        ]
        for reference in filter(None, references):
            if not self.blobs.exists(reference):
                yield 10, f"the blob {reference} is missing"

    def _evidence(self, row: Row) -> Iterator[Finding]:
        task = row["task"]
        if task["state"] != TaskState.VERIFIED:
            return
        if task["open_effects"]:
            yield 5, f"it is verified, and the outcome of {task['open_effects'][0]!r} is unknown"
        current = [v for v in row["verifications"] if v["node"] == task["proof"]]
        if not any(v["passed"] and v["attempt"] == task["attempts"] for v in current):
            yield 3, "it is verified without a passed Verification of its last attempt"

    def _decisions(self, row: Row) -> Iterator[Finding]:
        events = self.by_task[row["task"]["id"]]
        decided = [
            "start" if event.kind == "started" else event.kind
            for event in events
            if (event.kind in DECIDED and (event.to or event.kind != "retry"))
            or (
                event.was in (*NEEDS_OPERATOR, TaskState.RECOVERING) and event.kind not in UNDECIDED
            )
        ]
        starts = [attempt for attempt in row["attempts"] if attempt["after"] is not None]
        stored = row["decisions"] + ["start"] * len(starts)
        stored += ["start" for event in events if event.kind == "handed_back"]
        if sorted(stored) != sorted(decided):
            yield 7, f"its events call for the Decisions {decided}, and it has {stored}"
        bound = defaultdict(set)
        for number, verification in row["evidence"]:
            bound[number].add(verification)
        for number in (attempt["number"] for attempt in starts):
            for need in self.needed.get((row["task"]["id"], number), ()):
                passed = {v["id"] for v in self.stored[need]["verifications"] if v["passed"]}
                if passed.isdisjoint(bound[number]):
                    yield 7, f"start {number} is bound to no Verification of {need}"


def _is_met(task: Row) -> bool:
    return task["state"] in (MET_IF_OPTIONAL if task["optional"] else MET)


def _move(before: Replay, event: Event) -> Iterator[Finding]:
    assert event.task
    assert event.to
    task, to = before.tasks[event.task], TaskState(event.to)
    if event.was != task.state:
        yield 8, f"event {event.seq} moves it from {event.was}, but it was {task.state}"
    if task.state is TaskState.VERIFIED and event.kind != "stale":
        yield 4, f"event {event.seq} moves it from verified to {to}, and its evidence was not stale"
    elif (event.kind, task.state, to) not in MOVES:
        yield 8, f"event {event.seq} moves it from {task.state} to {to}, which is not legal"
    if event.kind == "handed_back" and task.effect is Effect.EXTERNAL:
        yield 5, f"event {event.seq} takes back an attempt at an external effect"
    if to in (TaskState.RUNNING, TaskState.VERIFIED):
        for need in task.needs:
            if not _is_met(dict(before.tasks[need])):
                yield 1, f"it became {to} at event {event.seq}, before {need} was verified"
    if to is TaskState.VERIFIED and task.checked and task.state is not TaskState.VERIFYING:
        yield 3, f"event {event.seq} made it verified without the verifier"
