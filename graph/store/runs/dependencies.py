"""A run's tasks and prerequisites in memory. The database cannot walk them towards dependents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter

from agenttrace.plan.models import Task


class Dependencies:
    def __init__(self, tasks: Iterable[Sequence[str]], edges: Iterable[Sequence[str]]) -> None:
        self.states = {pair[0]: pair[1] for pair in tasks}
        self.needs: dict[str, list[str]] = {task: [] for task in self.states}
        for task, need in edges:
            self.needs[task].append(need)

    @classmethod
    def of(cls, planned: Sequence[Task]) -> "Dependencies":
        edges = ((task.id, need) for task in planned for need in task.prerequisites)
        return cls(((task.id, "") for task in planned), edges)

    def downstream(self, roots: Iterable[str]) -> set[str]:
        """All that depends on any of them, at any depth."""
        dependents = defaultdict(list)
        for task, needs in self.needs.items():
            for need in needs:
                dependents[need].append(task)
        found: set[str] = set()
        level = set(roots)
        while level := {task for need in level for task in dependents[need]} - found:
            found |= level
        return found

    def in_order(self, tasks: set[str]) -> list[str]:
        """Prerequisites first."""
        among = {task: tasks.intersection(self.needs[task]) for task in self.needs if task in tasks}
        return list(TopologicalSorter(among).static_order())
