"""Prepares the undo of a run, in steps that anybody can repeat. Workers then carry it out."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import batched, count
from typing import NamedTuple

from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine import effects, undoing
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import StepToUndo
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.succession import legacy_of
from agenttrace.graph.machine.table import UNSETTLED
from agenttrace.graph.store.runs.control import CHUNK_TASKS
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.plan.models import Task
from agenttrace.plan.steps import Undo
from agenttrace.plan.undoing import undo_id, undo_task
from agenttrace.states import Effect, Outcome, TaskState, UndoPhase
from agenttrace.text.phrases import some

MAX_LEFT_SHOWN = 100


class Reversal(NamedTuple):
    """One effect to undo."""

    of: TaskRecord
    undo: Undo
    result: str | None
    step: str | None = None


class Undoing(Subject):
    def request(self, run_id: str, actor: str) -> None:
        self.memory.staleness.finish_open(silent_ms=0)
        self.graph.apply("undo_run", self.graph.run(run_id).key, [], actor, undoing.request)

    def due(self) -> list[tuple[str, str]]:
        """The keys and ids of the runs that have changed since they were last tended."""
        rows, seen = self.graph.read("undoing_runs"), self._tended.copy()
        return [(row["key"], row["id"]) for row in rows if seen.get(row["key"]) != row["seq"]]

    @cached_property
    def _tended(self) -> dict[str, int]:
        return {}

    def tend(self, run_id: str, actor: str) -> None:
        """Takes the undo as far as it can go for now."""
        self._tended.pop((run := self.graph.listed_run(run_id)).key, None)
        if run.undo is UndoPhase.STOPPING:
            self._stop(run, actor)
            if (now := self.graph.listed_run(run_id)).seq != run.seq:
                return  # what it has moved is looked at again
            if any(now.count_by_state[state] for state in (*UNSETTLED, TaskState.WAITING)):
                self._tended[run.key] = run.seq
                return
        elif run.undo is UndoPhase.ADDING:
            cancelled = {"wanted": [TaskState.CANCELLED], "limit": run.loaded}
            for rows in batched(self.graph.read("unleased", run=run.key, **cancelled), CHUNK_TASKS):
                self.graph.apply("revive", run.key, [r["key"] for r in rows], actor, undoing.revive)
        if run.undo in (UndoPhase.STOPPING, UndoPhase.ADDING):
            self._add(run, actor)

    def left(self, run: RunRecord) -> list[str]:
        if run.undo_from is None or run.undo is UndoPhase.DONE:
            return []
        return [
            row["id"] for row in self.graph.read("left_to_undo", run=run.key, limit=MAX_LEFT_SHOWN)
        ]

    def steps_of(self, task: TaskRecord) -> tuple[list[StepToUndo], list[str]]:
        """As `steps_to_undo`, of all its generations and of the runs before."""
        legacy = legacy_of(task)
        done, failed = [*(legacy.steps_to_undo if legacy else ())], list[str]()
        for generation in range(
            1 + (task.generation == 1 and not task.has_effects), task.generation + 1
        ):
            found = undoing.steps_to_undo(self.memory.steps.whole(task, generation))
            done, failed = done + found[0], failed + found[1]
        return done, failed

    def _stop(self, run: RunRecord, actor: str) -> None:
        for tasks in self._tasks(run, "to_stop"):
            with_open_steps = {
                task.key
                for task in tasks
                for step in (self.memory.steps.folded(task) if task.open_steps else ())
                if step.undo and step.name in task.open_steps
            }
            rule = partial(_stop_if_unmoved, seen=tasks, with_open_steps=with_open_steps)
            self.graph.apply("stop", run.key, [task.key for task in tasks], actor, rule)

    def _tasks(self, run: RunRecord, query: str, **params: int) -> Iterator[list[TaskRecord]]:
        keys = [row["key"] for row in self.graph.read(query, run=run.key, **params)]
        for few in batched(keys, CHUNK_TASKS):
            yield list(self.graph.snapshot(run.key, few).tasks.values())

    def _add(self, run: RunRecord, actor: str) -> None:
        """One after another, so that an undo which fails stops at one place."""
        first = run.loaded if run.undo_from is None else run.undo_from
        needs = self.graph.dependencies(run).needs
        own = dict(list(needs.items())[:first])
        reversals = undoing.last_first(own, self._reversals(run, first))
        tasks = _chain(reversals, set(own), run.was_restored)
        new = [pair for pair in zip(tasks, reversals, strict=True) if pair[0].id not in needs]
        for few in batched(new, CHUNK_TASKS) if new else [()]:
            chunk = self.memory.extensions.chunk(run, None)
            for position, (task, (of, undo, result, step)) in enumerate(few, run.loaded):
                values: Row = {
                    "undoes": of.id,
                    "acted_with": result,
                    "confined": of.confined,
                    "undoes_step": step,
                }
                is_last = task is tasks[-1] or None
                chunk.add(task, position, bool(undo.retries), ends_undo=is_last, **values)
            is_all = not few or few[-1] is new[-1]
            rule = partial(undoing.add, loaded=run.loaded, new=chunk.new_tasks, is_last=is_all)
            if not self.graph.apply("add_undo", run.key, [], actor, rule):
                return
            run = run.model_copy(update={"loaded": run.loaded + len(few)})

    def _reversals(self, run: RunRecord, before: int) -> dict[str, list[tuple[int, Reversal]]]:
        found: dict[str, list[tuple[int, Reversal]]] = {}
        unknown: list[str] = []
        for task in (t for tasks in self._tasks(run, "to_undo", before=before) for t in tasks):
            steps, failed = self.steps_of(task)
            found[task.id] = [
                (
                    s.at,
                    Reversal(
                        task, Undo(tool=s.tool, args=s.args, effect=s.effect), s.result, s.name
                    ),
                )
                for s in steps
            ]
            unknown += [f"the step {name!r} of {task.id}" for name in failed]
            if task.has_acted and task.spec.undo:
                at = task.attempt.ended or 0
                found[task.id].append((at, Reversal(task, task.spec.undo, task.acted_with)))
            elif effects.may_have_acted(task) or _failed_unprobed(task):
                unknown.append(task.id)
        if unknown:
            advice = "Each failed or was cut short, and no probe has said whether it took effect."
            self.graph.warn(run.key, "Not undone: ", f"{some(unknown, 10)}. {advice}")
        return found


def _failed_unprobed(task: TaskRecord) -> bool:
    has_failed = task.attempt.outcome is Outcome.FAILED and not task.attempt.unstarted
    return task.undoable and has_failed and not task.acted


def _stop_if_unmoved(change: Change, seen: Sequence[TaskRecord], with_open_steps: set[str]) -> None:
    """The journals were read for the tasks as they were seen."""
    seqs = {task.key: task.seq for task in seen}
    if all(seqs.get(key, task.seq) == task.seq for key, task in change.snapshot.tasks.items()):
        undoing.stop(change, with_open_steps)


def _chain(reversals: Sequence[Reversal], taken: set[str], was_restored: bool) -> list[Task]:
    tasks: list[Task] = []
    for of, undo, _, step in reversals:
        task = undo_task(of.spec, undo)
        stem = re.sub(r"[^\w.:-]", "-", f"{of.id}.{step}") if step else of.id
        names = (undo_id(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
        task.id = next(name for name in names if name not in taken)
        task.needs = [earlier.id for earlier in tasks[-1:]]
        if was_restored and task.effect is Effect.EXTERNAL:  # it may have run since the backup
            task.approval = True
        taken.add(task.id)
        tasks.append(task)
    return tasks
