"""One list of all that needs an operator in a tenant, and its true length."""

from agenttrace.graph.store.history.rows import run_summary
from agenttrace.graph.store.tenant import RunRecord, Subject
from agenttrace.states import TaskState
from agenttrace.views.explanations import Need, Needs
from agenttrace.views.runs import Attention, RunSummary


class NeedsList(Subject):
    def first(self, limit: int) -> Needs:
        """The runs that wait for an answer come before those that have only failed."""
        [row] = self.graph.read("needy_runs", limit=limit)
        proposed, procedures = self.memory.procedures.proposed(limit)
        tasks: list[Need] = []
        for run in self.graph.runs_in(row["runs"]):
            if (room := limit - len(tasks)) > 0:
                summary = RunSummary(**run_summary(run))
                tasks += [Need(run=summary, attention=item) for item in self._of(run, room)]
        return Needs(total=row["total"] + proposed, tasks=tasks, procedures=procedures)

    def _of(self, run: RunRecord, limit: int) -> list[Attention]:
        """One for each task, and one for the run's budget however many tasks that stops."""
        found: dict[str | None, Attention] = {}
        past_ruling = run.count_by_state[TaskState.FAILED] if run.undo else 0
        for item in self.memory.asking.for_operator(run, limit=limit + past_ruling):
            if item.rulings or item.questions or item.budget:
                found.setdefault(None if item.budget and not item.budget_of else item.task, item)
        return list(found.values())[:limit]
