"""What a run or a task has spent, and how much it may."""

from collections.abc import Mapping
from typing import Any

from agenttrace.errors import Conflict
from agenttrace.graph.machine import runs
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Changes
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.steps.pen import Pen
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.tools.steps.journal import COST_UNITS
from agenttrace.tools.steps.protocol import BudgetNews
from agenttrace.tools.steps.views import usage_of
from agenttrace.views.steps import BudgetView

_STORED = ("cost", "input_tokens", "output_tokens", "budget_cost", "budget_tokens")


class Budgets(Subject):
    def news(self, pen: Pen) -> BudgetNews:
        [row] = self.graph.read("budget_reached", run=pen.claim.run.node, payers=pen.payers)
        said = [
            in_words(None if payer["uid"] else payer["id"], _view(payer))
            for payer in row["reached"]
        ]
        return BudgetNews(said[-1] if said else "", row["version"])

    def show(self, run_id: str, task_id: str | None) -> BudgetView:
        run = self.graph.run(run_id)
        return budget_of(run if task_id is None else self.graph.task(run, task_id))

    def set(
        self,
        run_id: str,
        task_id: str | None,
        given: Mapping[str, Any],
        actor: str,
        seen: Mapping[str, Any] | None = None,
    ) -> None:
        """`given` has a `cost`, `tokens` or both. None lifts that limit."""
        run = self.graph.open_run(run_id)
        keys = [] if task_id is None else [self.graph.task(run, task_id).key]
        scales = {"cost": COST_UNITS, "tokens": 1}
        limits: Changes = {
            f"budget_{name}": None if value is None else round(value * scales[name])
            for name, value in given.items()
        }
        note = ", ".join(
            f"{n} {'unlimited' if v is None else f'{v:.12g}'}" for n, v in given.items()
        )

        def rule(change: Change) -> None:
            task = next(change.found(keys), None)
            # Read after the snapshot, whose count of raises guards the write.
            now = seen and self.show(run_id, task_id).model_dump(include=set(scales))
            if seen and now not in (seen, {**seen, **given}):
                raise Conflict("That budget has been changed meanwhile. Look at it again.")
            runs.set_budget(change, task, limits, note)

        self.graph.apply("budget", run.key, keys, actor, rule)

    def reached_over(
        self, run: RunRecord, task: TaskRecord
    ) -> tuple[str | None, BudgetView] | None:
        """The widest budget that stops a task, and the task that has it."""
        [row] = self.graph.read(
            "budget_reached", run=task.run.node, payers=[task.node, *task.ancestors]
        )
        if (own := budget_of(run)).reached:
            return None, own
        return next(((payer["id"], _view(payer)) for payer in row["reached"]), None)


def budget_of(payer: RunRecord | TaskRecord) -> BudgetView:
    return _view({name: getattr(payer, name) for name in _STORED})


def _view(stored: Mapping[str, Any]) -> BudgetView:
    spent, read, written, cost, tokens = (stored[name] for name in _STORED)
    usage = usage_of((spent, read, written))
    is_reached = (cost is not None and (spent or 0) >= cost) or (
        tokens is not None and usage.tokens >= tokens
    )
    limit = None if cost is None else cost / COST_UNITS
    return BudgetView(cost=limit, tokens=tokens, usage=usage, reached=is_reached)


def in_words(task: str | None, budget: BudgetView) -> str:
    whose = "the run's budget" if task is None else f"the budget of task {task}"
    if budget.cost is not None and budget.usage.cost >= budget.cost:
        return f"{whose} is reached, with a cost of {budget.usage.cost:.12g} of {budget.cost:.12g}"
    return f"{whose} is reached, with {budget.usage.tokens:,} of {budget.tokens or 0:,} tokens"
