"""Says why a task will not move by itself, and what to type. No I/O."""

import json
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from agenttrace.errors import Conflict
from agenttrace.graph.machine.outlook import after_resolving
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.waits import question_id, questions
from agenttrace.graph.store.schedule.lanes import Member, Route
from agenttrace.plan.models import DEFAULT_POOL, Task
from agenttrace.plan.trust import outside_paths, steps_of
from agenttrace.plan.wording import describe
from agenttrace.states import Category, Role, TaskState
from agenttrace.text.phrases import command_line
from agenttrace.views.runs import Attention
from agenttrace.views.steps import BudgetView, Question

MAX_REASON_CHARACTERS = 1000
MAX_QUESTION_CHARACTERS = 600
MAX_QUESTIONS = 50
RULINGS = ("approve", "reject", "retry", "resolve")


def _all_it_does(task: Task) -> str:
    parts = {
        "running": [f"`{describe(step)}`" for step in steps_of(task)[1:] if step.run or step.tool],
        "setting": list(task.env),
        "reading": outside_paths(task),
    }
    beside = (f", {verb} {', '.join(names)}" for verb, names in parts.items() if names)
    said = describe(task) + "".join(beside)
    if len(said) <= MAX_QUESTION_CHARACTERS:
        return said
    return f"(only a part; read all of it in `agenttrace ui`) {said[:MAX_QUESTION_CHARACTERS]}"


def asks_operator(run_id: str, task: TaskRecord, interruption_budget: int) -> Attention:
    reason = task.reason
    if task.state is TaskState.HELD and task.asks == "step":
        reason = f"{reason}. Approve to run it, or mend the code and retry"
        offers = [["approve"], ["retry"], ["reject"]]
    elif task.state is TaskState.HELD:
        question = f"waits for approval to {task.asks}: {_all_it_does(task.spec)}"
        reason = f"{reason[:300]}; {question}" if task.asks == "repeat" else question
        offers = [["approve"], ["reject"]]
    elif task.state is TaskState.UNCERTAIN:
        key = [f"--key={shlex.quote(name)}" for name in task.doubts[:1]]
        offers = [["resolve", *key, "--done"], ["resolve", *key, "--absent"]]
    else:
        offers = [["logs"]] if task.attempts else []
        if not task.is_stopped:
            offers.append(["retry", "--again"] if _needs_again(task) else ["retry"])
        offers.append(["why"])
    if task.undoes and task.state is not TaskState.UNCERTAIN:
        offers.append(["resolve", "--done"])
    commands = [command_line(verb, [run_id, task.id], *flags) for verb, *flags in offers]
    item = _attention(task, reason, commands, task.attempt.excerpt)
    item.rulings = [ruling for ruling in RULINGS if any(verb == ruling for verb, *_ in offers)]
    if task.state is TaskState.UNCERTAIN:
        with suppress(Conflict):  # then it cannot be resolved, and the attempt says why
            item.if_done = after_resolving(task, True, interruption_budget)
            item.if_absent = after_resolving(task, False, interruption_budget)
    elif task.state is TaskState.FAILED:
        item.changed_protected = task.meddled or task.attempt.category is Category.PROTECTED
    return item


def asks_questions(run_id: str, task: TaskRecord, load: Callable[[str], bytes]) -> Attention:
    asked = questions(task)[:MAX_QUESTIONS]
    commands = [
        command_line("answer", [run_id, task.id, shlex.quote(wait.name), "JSON"]) for wait in asked
    ]
    item = _attention(task, "; ".join(f"asks {w.name!r}: {w.text}" for w in asked), commands)
    item.questions = [
        Question(
            id=question_id(task, wait),
            key=wait.name,
            text=wait.text,
            answer_schema=json.loads(load(wait.schema)) if wait.schema else None,
            until=datetime.fromtimestamp(wait.due / 1000, UTC) if wait.due else None,
        )
        for wait in asked
    ]
    return item


def lacks_budget(
    run_id: str, task: TaskRecord, owner: str | None, budget: BudgetView, said: str
) -> Attention:
    whose = [] if owner is None else [f"--task={owner}"]
    is_cost = budget.cost is not None and budget.usage.cost >= budget.cost
    command = command_line("budget", [run_id], *whose, "--cost" if is_cost else "--tokens", "N")
    item = _attention(task, said, [command])
    item.budget, item.budget_of = budget, owner
    return item


def _needs_again(task: TaskRecord) -> bool:
    return task.needs_permit or task.failed_in_effect


def lacks_worker(
    run_id: str, task: TaskRecord, role: Role, route: Route, members: Sequence[Member]
) -> Attention:
    in_pool = [member for member in members if (member.role, member.pool) == (role, route.pool)]
    for member in in_pool:
        if member.serves(role, route):
            return _attention(task, member.trouble, ["agenttrace doctor"])
    if in_pool:
        missing = min(
            ([t for t in route.tools[role] if t not in m.tools] for m in in_pool), key=len
        )
        reason = f"no {role} worker in the pool {route.pool} has the tool {', '.join(missing)}"
        return _attention(task, reason, [command_line("resume", [run_id], "--tools", "FILE")])
    if route.pool != DEFAULT_POOL:
        command = f"agenttrace up --pool={route.pool}"
    else:
        command = "agenttrace up" if members else command_line("resume", [run_id])
    return _attention(task, f"no {role} worker is running in the pool {route.pool}", [command])


def _attention(task: TaskRecord, reason: str, commands: list[str], excerpt: str = "") -> Attention:
    return Attention(
        task=task.id,
        title=task.spec.title or None,
        state=task.state,
        attempt=task.attempts,
        seq=task.seq,
        reason=reason[:MAX_REASON_CHARACTERS],
        excerpt=excerpt,
        next=commands,
        open_effects=list(task.doubts),
        needs_permit=_needs_again(task),
    )
