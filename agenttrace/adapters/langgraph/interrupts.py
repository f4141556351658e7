"""Turns a graph's interrupts into the task's questions."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from agenttrace.adapters.langgraph.calling import Caller, finished
from agenttrace.errors import Refused
from agenttrace.tools.steps.waits import MAX_QUESTION_CHARACTERS

DENIED = "The operator denied this call, so it was not made."


def answer(result: Any) -> Command[Any] | None:
    """Asks what `invoke` was interrupted with, and returns the input that resumes it, or None."""
    return finished(_answer(result, False))


async def aanswer(result: Any) -> Command[Any] | None:
    """As `answer`, with all the questions open at once."""
    return await _answer(result, True)


def approval(tool: str, arguments: Any) -> str:
    return _shown(f"Call {tool} with {_as_text(arguments)}?")


async def _answer(result: Any, awaits: bool) -> Command[Any] | None:
    found = result.get("__interrupt__") if isinstance(result, dict) else None
    if not (interrupts := found or getattr(result, "interrupts", None)):
        return None
    if not (caller := Caller.current(awaits)):
        raise Refused("Only a task can ask. Outside one, resume with `Command(resume=...)`.")
    answers = await _each(caller, partial(_ask, caller), interrupts)
    return Command(resume={one.id: given for one, given in zip(interrupts, answers, strict=True)})


async def _ask(caller: Caller, interrupt: Interrupt) -> Any:
    value = interrupt.value
    if not _is_review(value):
        text = value if isinstance(value, str) and value.strip() else _as_text(value)
        return await caller.ask("interrupt", _shown(text), interrupt.response_schema)

    async def decide(action: dict[str, Any]) -> dict[str, str]:
        name = action["name"]
        agrees = await caller.ask(f"approve:{name}", approval(name, action["args"]), bool)
        return {"type": "approve"} if agrees else {"type": "reject", "message": DENIED}

    return {"decisions": await _each(caller, decide, value["action_requests"])}


def _is_review(value: Any) -> bool:
    """One of HumanInTheLoopMiddleware, to which a yes and a no are both allowed."""
    return (
        isinstance(value, dict)
        and {"action_requests", "review_configs"} <= value.keys()
        and all({"approve", "reject"} <= {*c["allowed_decisions"]} for c in value["review_configs"])
    )


async def _each(
    caller: Caller, ask: Callable[[Any], Coroutine[Any, Any, Any]], items: Sequence[Any]
) -> list[Any]:
    if caller.awaits:
        return await asyncio.gather(*map(ask, items))
    return [await ask(item) for item in items]


def _as_text(value: Any) -> str:
    return json.dumps(to_jsonable_python(value, fallback=repr), ensure_ascii=False, sort_keys=True)


def _shown(text: str) -> str:
    cut = " ... (cut short)"
    is_whole = len(text) <= MAX_QUESTION_CHARACTERS
    return text if is_whole else text[: MAX_QUESTION_CHARACTERS - len(cut)] + cut
