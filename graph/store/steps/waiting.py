"""Opens a holder's waits and looks for their ends, and takes answers and signals."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agenttrace.errors import ClaimLost, Conflict, TooLarge
from agenttrace.graph.machine import waits
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease, Request
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.waits import Wait
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import RunState, TaskState, UndoPhase
from agenttrace.text.keys import key_of
from agenttrace.text.phrases import some
from agenttrace.text.sealing import readable
from agenttrace.tools.steps.protocol import Wanted
from agenttrace.views.runs import Moved

MAX_UNREAD_SIGNALS = 10_000
MAX_MESSAGE_BYTES = 1 << 20  # of a signal or an answer


class Waiting(Subject):
    def as_holder[T](
        self,
        name: str,
        lease: Lease,
        key: str,
        rule: Callable[[Change, TaskRecord], T],
        others: Sequence[str] = (),
    ) -> tuple[T, TaskRecord]:
        """Also the task as the rule left it."""

        def fenced(change: Change) -> tuple[T, TaskRecord]:
            if not (task := change.held(lease, key, TaskState.RUNNING)):
                raise ClaimLost("The task is no longer held.")
            return rule(change, task), next(change.found([key]))

        lease.known.pop(key, None)
        while not (done := self.graph.apply(name, lease.run, [key, *others], lease.actor, fenced)):
            if key not in self.memory.leases.renew(lease)[0]:  # else another wait took its signal
                raise ClaimLost("The task is no longer held.")
        return done

    def open(self, lease: Lease, key: str, wanted: Wanted) -> TaskRecord:
        if wanted.schema:
            wanted = wanted._replace(schema=self.memory.steps.store(wanted.schema.encode()))

        def rule(change: Change, task: TaskRecord) -> None:
            self._look(change, task, waits.open_wait(change, task, wanted))

        return self.as_holder("open_wait", lease, key, rule)[1]

    def poll(self, lease: Lease, key: str, names: Sequence[str]) -> TaskRecord:
        """Ends those that are over. A write takes one signal, so it goes on until none is left."""

        def rule(change: Change, task: TaskRecord) -> bool:
            for name, wait in waits.waits_of(task).items():
                if name in names and "if_unread" not in change.parts:
                    self._look(change, task, wait)
            return "if_unread" in change.parts

        while (done := self.as_holder("end_wait", lease, key, rule))[0]:
            pass
        return done[1]

    def _look(self, change: Change, task: TaskRecord, wait: Wait) -> None:
        if wait.ending:
            return
        if wait.kind == "call":
            self.memory.children.end_if_over(change, task, wait)
            return
        box = waits.mailbox(change.run, wait.text)
        asked = {"boxes": [box, box + task.key], "due": wait.due}
        for signal in self.graph.read("next_signal", **asked) if wait.kind == "wait_for" else ():
            change.parts["if_unread"] = {"read": signal["node"], "read_from": signal["box"]}
            change.parts["read_signal"] = {"was_counted": int(signal["box"] == box)}
            waits.end_wait(change, task, wait, signal["value"])
            return
        waits.end_if_due(change, task, wait)

    def answer(
        self,
        run: RunRecord,
        task_id: str,
        key: str,
        data: Any,
        value: bytes,
        by: Request,
        question: str | None = None,
    ) -> Moved:
        """`value` is the `data` as it is to be stored. `question` is the id that was read."""
        _require_short(value, "An answer")
        while True:
            task = self.graph.task(run, task_id)
            steps = self.memory.steps.folded(task)
            if any(step.request == by.id for step in steps):
                break
            wait, first = waits.question(task, key, task.read_at), key.removesuffix("#1")
            if question and not (wait and waits.question_id(task, wait) == question):
                raise Conflict(f"Task {task.id} no longer asks that. Look at it again.")
            when = {step.name: step.number for step in steps if step.kind == "ask"}
            # If both were open together, this is a repeat for the first, and not for the other.
            if not wait or (wait.name != first and when.get(first, 0) > when[wait.name]):
                self._require_answered(task, key, value, is_first=bool(wait) or first != key)
                break
            if wait.schema:
                from agenttrace.plan.schemas import require_fitting_answer

                require_fitting_answer(data, json.loads(self.blobs.get(wait.schema)), wait.name)
            rule = partial(_answer, key=task.key, seen=wait, request=by.id)
            rule = partial(rule, result=self.memory.steps.store(value))
            if self.graph.apply("answer", run.key, [task.key], by.actor, rule):
                break
        return Moved(tasks={task_id: self.graph.task(run, task_id).state})

    def _require_answered(self, task: TaskRecord, key: str, value: bytes, is_first: bool) -> None:
        """The same answer twice counts once."""
        steps = self.memory.steps.folded(task)
        asked = [s for s in steps if s.kind == "ask" and key in (s.key, s.name, f"{s.name}#1")]
        if not asked:
            others = some([repr(wait.name) for wait in waits.questions(task)])
            advice = f"It asks {others}." if others else "Answer once `status` shows the question."
            raise Conflict(f"Task {task.id} has not asked {key!r}. {advice}")
        last = asked[0 if is_first else -1]
        if last.state == "failed":
            raise Conflict(f"The question {key!r} of task {task.id} has timed out.")
        if last.state != "done":
            raise Conflict(f"Task {task.id} is {task.state}, and no longer asks {key!r}.")
        if (given := self.blobs.get_json(last.result)) != value:
            shown = readable(given).decode(errors="replace")[:200]
            raise Conflict(f"The question {key!r} of task {task.id} was already answered: {shown}")

    def signal(self, run_id: str, name: str, value: bytes, by: Request) -> None:
        _require_short(value, "A signal")
        run = self.graph.run(run_id)
        key, box = key_of("signal", run.uid, name, by.id), waits.mailbox(run, name)
        given = {"signal": key, "name": name, "box": box, "listeners": waits.listeners(run, box)}

        def rule(change: Change) -> bool:
            if change.run.cancel or change.run.state == RunState.SUCCEEDED:
                ended = "was cancelled" if change.run.cancel else "has succeeded"
                raise Conflict(f"Run {run_id} {ended}, so nothing waits for a signal.")
            if change.run.successor or change.run.undo is UndoPhase.DONE:
                self.graph.open_run(run_id)  # which says so
            change.parts["if_new_signal"] = {"most_unread": MAX_UNREAD_SIGNALS}
            change.parts["signal"] = given | {"value": self.memory.steps.store(value)}
            return True

        def is_known() -> bool:
            return bool(self.graph.read("has_signal", signal=key))

        if not (
            is_known() or self.graph.apply("signal", run.key, [], by.actor, rule) or is_known()
        ):
            raise TooLarge(
                f"Run {run_id} has {MAX_UNREAD_SIGNALS:,} signals that no wait has read."
            )


def _answer(change: Change, key: str, seen: Wait, result: str, request: str) -> bool:
    return any(waits.answer(change, task, seen, result, request) for task in change.found([key]))


def _require_short(value: bytes, what: str) -> None:
    if len(value) > MAX_MESSAGE_BYTES:
        raise TooLarge(f"{what} may have {MAX_MESSAGE_BYTES >> 20} MB of JSON.")
