"""What can be told of a task's commands before they run. No I/O."""

import re
from collections.abc import Iterable, Mapping

from agenttrace.errors import Fault, PlanError
from agenttrace.plan.models import Task
from agenttrace.plan.params import param_variable
from agenttrace.plan.steps import Step
from agenttrace.plan.trust import steps_of

# Linux's limits on one argument or variable, and with the usual stack on all of them together.
MAX_STRING_BYTES = (128 << 10) - 1
MAX_TOTAL_BYTES = 2_000_000

_NOT_COMMANDS = re.compile(
    r"""(?<!<)<<-?[ \t]*['"\\]?(\w{1,60})['"]?[^\n]*\n(?:.*?\n\t*\1(?=\n|\Z)|.*)"""
    r"""|\\.|'[^']*'|"(?:\\.|[^"\\])*+"|(?<!\S)#[^\n]*""",
    re.DOTALL,
)
_STOPS_BY_ITSELF = re.compile(r"\s*set\s+(-[a-z]*e|-o\s+errexit)")


def stops_on_error(task: Task, step: Step) -> bool | None:
    """None if the plan does not say."""
    return task.stop_on_error if step.stop_on_error is None else step.stop_on_error


def hides_errors(task: Task) -> bool:
    """Whether a line of one of its scripts can fail unnoticed, and the plan does not say so."""
    return any(
        isinstance(step.run, str) and stops_on_error(task, step) is None and _goes_on(step.run)
        for step in steps_of(task)
    )


def _goes_on(script: str) -> bool:
    if "\n" not in script.strip():
        return False
    bare = _NOT_COMMANDS.sub(lambda found: "" if found[0].startswith("#") else "_", script)
    lines = [line.strip() for line in bare.split("\n") if line.strip()]
    ends = [line for line in lines[:-1] if not line.endswith(("&&", "|"))]
    return bool(ends) and not _STOPS_BY_ITSELF.match(bare)


def fits(text: str) -> bool:
    return len(text) * 4 <= MAX_STRING_BYTES or _size(text) <= MAX_STRING_BYTES


def require_startable(tasks: Iterable[Task], params: Mapping[str, str]) -> None:
    """Refuses commands that the system could not start."""
    shared = {f"the parameter {n!r}": f"{param_variable(n)}={v}" for n, v in params.items()}
    faults, shared_bytes = [], sum(map(_size, shared.values()))
    for task in tasks:
        if not (commands := [step.run for step in steps_of(task) if step.run]):
            continue
        faults += [Fault(_too_long(what, text)) for what, text in shared.items() if not fits(text)]
        shared = {}
        own = [(f"the variable {name!r}", f"{name}={value}") for name, value in task.env.items()]
        for command in commands:
            words = [command] if isinstance(command, str) else command
            texts = own + [("its command", word) for word in words]
            where = f"task {task.id!r}"
            faults += [
                Fault(_too_long(what, text), where) for what, text in texts if not fits(text)
            ]
            if (
                not faults
                and shared_bytes + sum(_size(text) for _, text in texts) > MAX_TOTAL_BYTES
            ):
                message = f"its command, parameters and `env` have over {MAX_TOTAL_BYTES:,} bytes"
                faults.append(Fault(message, where))
    if faults:
        raise PlanError(dict.fromkeys(faults))


def _too_long(what: str, text: str) -> str:
    return (
        f"{what} has {_size(text):,} bytes, and a command can be given {MAX_STRING_BYTES:,} at "
        "most; put it in a file, and pass the path"
    )


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
