"""What a Python tool knows of its task."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agenttrace.text.keys import new_id
from agenttrace.tools.once import run_once
from agenttrace.tools.protocol import Call, Request

MAX_NOTE_CHARACTERS = 10_000


class Later(Exception):
    """Raise it to say "not yet, and I did nothing". The task runs again, and spends no retry."""

    def __init__(self, seconds: float | str | timedelta | None = None) -> None:
        from agenttrace.plan.fields import parse_duration

        self.seconds = None if seconds is None else parse_duration(seconds)


class LeaseLost(BaseException):
    """Somebody else has the task now. Not an Exception, so that `except Exception` lets it by."""


to_json = json.JSONEncoder(default=to_jsonable_python, allow_nan=False).encode


class Context:
    """Passed to a tool that has a parameter of this type."""

    def __init__(self, call: Call, ask: Callable[[Request], Any]) -> None:
        self._ask = ask
        self.run = call.run
        self.task = call.task
        self.attempt = call.attempt
        self._workspace = call.workspace
        self.params: Mapping[str, str] = call.params
        self.idempotency_key = call.idempotency_key
        """The same for every attempt. Give it to a service that drops repeated requests."""
        self.fence = call.fence
        """Higher for every later holder. Give it to a service that refuses late writers."""

    @cached_property
    def results(self) -> Mapping[str, Any]:
        """The results of the task's prerequisites, each loaded when it is asked for."""
        return _Results(self._ask)

    @cached_property
    def workspace(self) -> Path:
        return Path(self._workspace)

    @cached_property
    def failures(self) -> Mapping[str, str]:
        """Why each `optional` prerequisite failed. Those are not among the `results`."""
        return dict(self._ask(Request("failures")))

    @cached_property
    def result(self) -> Any:
        """In a check: the result that is being checked."""
        return self._ask(Request("result"))

    @cached_property
    def checkpoint(self) -> Any:
        """What this or an earlier attempt last saved, or None."""
        return self._ask(Request("checkpoint"))

    def save(self, state: Any) -> None:
        """Store progress for the next attempt. It is on disk when this returns."""
        saved = to_json(state)
        self._ask(Request("save", saved))
        self.checkpoint = json.loads(saved)

    def once(self, key: str, fn: Callable[[], Any]) -> Any:
        """Call `fn` unless the run has done so under this key, and return its JSON result.

        Raises OutcomeUnknown if an earlier call never returned. If `fn` gives an awaitable, so
        does this.
        """
        call = new_id()

        def begin(awaited: bool) -> Any:
            answer = self._ask(Request("once_begin", json.dumps([key, call, awaited])))
            return SimpleNamespace(**answer)

        def end(result: Any) -> Any:
            written = to_json(result)
            self._ask(Request("once_end", json.dumps([key, written])))
            return json.loads(written)

        return run_once(fn, begin, end)

    def extend(self, tasks: Iterable[Any]) -> list[str]:
        """Add tasks to the run. This task's dependents wait for them too, and get their results."""
        written = [
            task.model_dump(mode="json", exclude_unset=True)
            if isinstance(task, BaseModel)
            else task
            for task in tasks
        ]
        return list(self._ask(Request("extend", to_json(written)))) if written else []

    def note(self, text: str) -> None:
        """Record what was decided and why, for `why` and `recall`."""
        self._remember("note", text, None)

    def fact(self, text: str, until: float | str | timedelta | None = None) -> None:
        """Record what was learned, for `recall`. `until` is a duration, such as `7d`."""
        from agenttrace.plan.fields import parse_duration

        self._remember("fact", text, None if until is None else round(parse_duration(until) * 1000))

    def _remember(self, kind: str, text: str, for_ms: int | None) -> None:
        if not (isinstance(text, str) and text.strip() and len(text) <= MAX_NOTE_CHARACTERS):
            raise ValueError(f"A {kind} is a text of 1 to {MAX_NOTE_CHARACTERS:,} characters.")
        self._ask(Request("remember", json.dumps([kind, text, for_ms])))


class _Results(Mapping[str, Any]):
    def __init__(self, ask: Callable[[Request], Any]) -> None:
        self._ask = ask

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(self._ask(Request("prerequisites")))

    def __getitem__(self, task: str) -> Any:
        if task not in self._names:
            raise KeyError(f"{task!r} is not among this task's needs")
        return self._ask(Request("result_of", task))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
