"""Lets a run use a model object that the agent was not built with, as in `run(model=...)`."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic_ai.models import Model
from pydantic_ai.models.test import TestModel


class GivenModels:
    """A step can reach only a registered model, and a registration can only be replaced.

    So ids are used again, or a long-lived process would keep the model of every task.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids: dict[int, str] = {}
        self._runs: Counter[str] = Counter()
        self._free: list[str] = []
        self._vacant = TestModel()

    @contextmanager
    def registered(self, model: Model, register: Callable[[str, Model], None]) -> Iterator[None]:
        with self._lock:
            if not (name := self._ids.get(id(model))):
                name = self._free.pop() if self._free else f"agenttrace-given-{len(self._ids)}"
                self._ids[id(model)] = name
                register(name, model)
            self._runs[name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs[name] -= 1
                if not self._runs[name]:
                    register(name, self._vacant)
                    self._free.append(self._ids.pop(id(model)))
