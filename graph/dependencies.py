"""A run's tasks and prerequisites in memory. The database cannot walk them towards dependents."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter


class Dependencies:
    def __init__(self, tasks: Iterable[list[str]]) -> None:
        """Each task is its id, its state and its prerequisites."""
        self.states: dict[str, str] = {}
        self.needs: dict[str, list[str]] = {}
        for task, state, *needs in tasks:
            self.states[task], self.needs[task] = state, needs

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
