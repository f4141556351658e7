"""The methods by which an operator settles a run's tasks."""

from typing import TYPE_CHECKING, Any

from agenttrace.client.handle import Handle
from agenttrace.states import TaskState
from agenttrace.text.keys import new_id
from agenttrace.views.runs import (
    Moved,
)

if TYPE_CHECKING:
    from agenttrace.client.plans import PlanSource


class Rulings(Handle):
    def approve(self, task: str, *, attempt: int | None = None) -> Moved:
        return self._rule(task, "approve", attempt)

    def reject(self, task: str, reason: str = "", *, attempt: int | None = None) -> Moved:
        return self._rule(task, "reject", attempt, reason=reason)

    def resolve(
        self,
        task: str,
        *,
        done: bool,
        key: str | None = None,
        attempt: int | None = None,
        result: Any = None,
    ) -> Moved:
        """Say whether the effect of an `uncertain` task happened, or its step or `once` `key`.

        `result` is what that would have returned.
        """
        given = {}
        if result is not None:
            from agenttrace.client.claim import as_json_data

            given["result"] = as_json_data("result", result)
        return self._rule(task, "resolve", attempt, done=done, key=key, **given)

    def retry(
        self,
        task: str | None = None,
        *,
        again: bool = False,
        accept_protected: bool = False,
        attempt: int | None = None,
        from_step: str | None = None,
    ) -> Moved:
        """Retry one task, or every failed one. An external effect is repeated only with `again`.

        `from_step` has its journal forget the safe steps from that one on.
        """
        options: dict[str, Any] = {"again": again, "accept_protected": accept_protected}
        if from_step is not None:
            task, options["from_step"] = self._named(task), from_step
        if task is not None:
            return self._rule(task, "retry", attempt, **options)
        return self._move("retry", seq=self.status().seq, **options)

    def repair(self, task: str, plan: "PlanSource") -> Moved:
        """Run the plan's tasks, and then the failed task again."""
        from agenttrace.client.plans import sending

        with sending(plan, self._workers) as written:
            return self._move("tasks", task, "repair", plan=written)

    def invalidate(self, task: str, reason: str = "", *, attempt: int | None = None) -> Moved:
        """Have the task executed again, and all that is downstream verified again."""
        pinned = {} if attempt is None else {"attempt": attempt}
        return self._move("tasks", task, "invalidate", reason=reason, **pinned)

    def answer(self, task: str, key: str, value: Any) -> Moved:
        """Answer a question that `status` shows."""
        from agenttrace.client.claim import as_json_data

        return self._move("tasks", task, "answer", key=key, value=as_json_data("answer", value))

    def _rule(self, task: str, verb: str, attempt: int | None, **order: Any) -> Moved:
        # The number pins the order to one attempt, however late or often it arrives.
        seen = len(self.task(task).attempts) if attempt is None else attempt
        return self._move("tasks", task, verb, attempt=seen, **order)

    def _move(self, *parts: str, **order: Any) -> Moved:
        moved = Moved.model_validate_json(self._post(*parts, body={**order, "request": new_id()}))
        if set(moved.tasks.values()) - {TaskState.FAILED, TaskState.HELD}:
            self._wake()
        return moved
