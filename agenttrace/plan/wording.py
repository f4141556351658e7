"""Puts a step or a fault in the words of whoever wrote the plan."""

import difflib
import shlex
from collections.abc import Collection

from pydantic_core import ErrorDetails

from agenttrace.model import Model
from agenttrace.plan.document import Location
from agenttrace.plan.models import Plan, Procedure, Resource, Symptom, Task, TaskOptions
from agenttrace.plan.params import Param
from agenttrace.plan.steps import Check, Condition, Probe, Step, Undo
from agenttrace.plan.waits import QuestionWait, SignalWait
from agenttrace.text.phrases import duration

MAX_NAME_COMPARISONS = 300_000  # keeps "did you mean" quick when a huge plan has many faults

# What other tools call the same thing.
SYNONYMS = {
    "depends_on": "needs",
    "dependencies": "needs",
    "deps": "needs",
    "after": "needs",
    "command": "run",
    "cmd": "run",
    "script": "run",
    "steps": "tasks",
    "jobs": "tasks",
    "name": "title",
    "checks": "verify",
    "when": "if",
    "sleep": "wait",
    "rollback": "undo",
    "compensate": "undo",
}


def describe(step: Step) -> str:
    if isinstance(step, Check) and (step.file or step.result is not None):
        return f"file {step.file}" if step.file else "result"
    if isinstance(step, Task) and step.agent:
        return f"agent: {step.agent}"
    if isinstance(step, Task) and step.ask:
        return f"ask: {step.ask.text}"
    if isinstance(step, Task) and (wait := step.wait) is not None:
        return (
            f"wait for {wait.signal}" if isinstance(wait, SignalWait) else f"wait {duration(wait)}"
        )
    if isinstance(step.run, list):
        return shlex.join(step.run)
    return step.run.strip() if step.run else f"tool {step.tool}"


class Wording:
    def __init__(self, top: type[Model]) -> None:
        self.top = top
        self.comparisons = 0

    def explain(self, error: ErrorDetails) -> str:
        match error["type"]:
            case "extra_forbidden":
                name, known = str(error["loc"][-1]), _fields_at(error["loc"][:-1], self.top)
                if len(error["loc"]) == 1 and name in Plan.model_fields:
                    return f"only the plan that starts a run can have `{name}`; take it out"
                if SYNONYMS.get(name) in known:
                    return f"unknown field {name!r}; did you mean {SYNONYMS[name]!r}?"
                return f"unknown field {name!r}{self.nearest(name, known)}"
            case "missing":
                return "is required"
            case "too_long":
                return f"has more than {error['ctx']['max_length']:,} entries"
            case "too_short":
                return "is empty"
            case "model_type" | "dict_type":
                return "must be a mapping of `name: value` lines"
            case "string_type":
                return "must be text; quote it if it holds ': ' or starts with '[' or '{'"
            case "value_error":
                return str(error["ctx"]["error"])
        message = error["msg"].replace("Input should", "must").replace("String should", "must")
        shown = f", not {str(error['input'])[:60]!r}" if isinstance(error["input"], str) else ""
        return message.partition(", unable")[0] + shown

    def nearest(self, name: str, known: Collection[str]) -> str:
        self.comparisons += len(known)
        if self.comparisons > MAX_NAME_COMPARISONS:
            return ""
        folded = {other.casefold(): other for other in known}
        near = difflib.get_close_matches(name.casefold()[:200], folded, n=1)
        return f"; did you mean {folded[near[0]]!r}?" if near else ""


def _fields_at(location: Location, top: type[Model]) -> Collection[str]:
    models: dict[str, type[Model]] = {
        "verify": Check,
        "reconcile": Probe,
        "resources": Resource,
        "defaults": TaskOptions,
        "tasks": Task,
        "procedures": Procedure,
        "when": Symptom,
        "if": Check if location[:1] == ("procedures",) else Condition,
        "undo": Undo,
        "ask": QuestionWait,
        "wait": SignalWait,
        "params": Param,
        "repair": Task,
    }
    inside = [models[step] for step in location if isinstance(step, str) and step in models]
    fields = (inside[-1] if inside else top).model_fields
    return [field.alias or name for name, field in fields.items()]
