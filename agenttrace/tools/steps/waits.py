"""Steps that end from outside: a time, an answer, a signal, or child tasks."""

import json
from collections.abc import Sequence
from typing import Any

from agenttrace.errors import Refused, StepFailed, Suspended, WaitTimeout
from agenttrace.states import Effect
from agenttrace.text.keys import new_id
from agenttrace.tools.protocol import Request
from agenttrace.tools.steps import results
from agenttrace.tools.steps.entry import Entry
from agenttrace.tools.steps.gates import mind_effects, mind_limits, waiter_for
from agenttrace.tools.steps.journal import Kind, Written
from agenttrace.tools.steps.matching import Place
from agenttrace.tools.steps.protocol import Children, Halt, WaitNews, Wanted
from agenttrace.tools.steps.results import Unfit
from agenttrace.tools.steps.ways import Way

MAX_QUESTION_CHARACTERS = 10_000
TURNS_BEFORE_A_WAIT = 3


async def sleep(entry: Entry, way: Way, key: str, seconds: float) -> None:
    await _wait(entry, way, key, (), Wanted("", "sleep", seconds=seconds))


async def ask(
    entry: Entry, way: Way, key: str, text: str, schema: Any, seconds: float | None
) -> Any:
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_QUESTION_CHARACTERS):
        raise Refused(f"A question is a text of 1 to {MAX_QUESTION_CHARACTERS:,} characters.")
    declared = Any if schema is None or isinstance(schema, dict) else schema
    if declared is not Any:
        if not (adapter := results.adapter_for(declared)):
            raise Refused(f"The schema of the question {key!r} is no type that pydantic can read.")
        schema = adapter.json_schema()
    if entry.mask.data(schema)[1]:
        raise Refused(f"The schema of the question {key!r} holds the value of a secret.")
    written = None if schema is None else json.dumps(schema)
    wanted = Wanted("", "ask", seconds=seconds, text=entry.said(text), schema=written)
    while True:
        try:
            return results.decode(await _wait(entry, way, key, [text], wanted), "", declared)
        except Unfit as unfit:  # a type can demand more than its schema says
            refusal = entry.said(str(unfit).replace("its result", "The last answer", 1))
            wanted = wanted._replace(text=f"{entry.said(text)} ({refusal})")


async def wait_for(entry: Entry, way: Way, name: str, seconds: float | None) -> Any:
    if entry.mask.data(name)[1]:
        raise Refused("The name of a signal must not hold the value of a secret.")
    wanted = Wanted("", "wait_for", seconds=seconds, text=name)
    return json.loads(await _wait(entry, way, name, (), wanted))


async def call(
    entry: Entry, way: Way, key: str, tasks: list[dict[str, Any]], is_map: bool, effect: Effect
) -> str:
    """The children's results, as JSON."""
    with entry.parking:
        told = [tasks[0]["tool"] if tasks else None, *(task.get("args", {}) for task in tasks)]
        place, fields = await _place(entry, way, "call", key, told)
        fields["effect"], record = effect, place.record
        if record and record.state == "done":
            return await entry.result_of(way, record)
        is_retried = bool(record and record.state == "failed")
        if record and is_retried and not entry.was_retried(record):
            raise StepFailed(place.name, record.error, record.needs_again)
        if is_new := not (record and record.children):
            is_behind = effect is Effect.EXTERNAL and entry.may_be_behind
            doubt = f"the children of {place.name!r} may have run since the backup"
            await mind_effects(entry, way, place, fields, doubt if is_behind else "")
            await mind_limits(entry, way, place.name)
        elif is_retried:
            with entry.lock:
                entry.matching.note_difference()
            fields["differs"] = True
        again = bool(record and record.attempt <= entry.terms.again)
        retried = bool(record and entry.was_retried(record))
        children = Children(tasks, is_map, record.children if record else (), retried, again)
        first = Written(place.name, "waiting", fields) if is_new or is_retried else None
        news = await await_end(entry, way, Wanted(place.name, "call", first, children=children))
        _keep(entry, place, fields, news)
        if news.state == "failed":
            raise StepFailed(place.name, news.error, news.acted)
        return news.result


async def _wait(entry: Entry, way: Way, key: str, told: Sequence[Any], wanted: Wanted) -> str:
    with entry.parking:
        kind: Any = wanted.kind
        place, fields = await _place(entry, way, kind, key, told)
        wanted, record = wanted._replace(name=place.name), place.record
        if record and record.state == "done":
            return await entry.result_of(way, record)
        if record and record.state == "failed" and not entry.was_retried(record):
            raise WaitTimeout(record.error)
        if record and record.state == "waiting":
            wanted = wanted._replace(seconds=record.seconds, since=record.at)
        else:
            await mind_effects(entry, way, place, fields)
            if record:
                with entry.lock:
                    entry.matching.note_difference()
                fields["differs"] = True
            first = Written(place.name, "waiting", fields | {"seconds": wanted.seconds})
            wanted = wanted._replace(first=first)
        _keep(entry, place, fields, news := await await_end(entry, way, wanted))
        if news.state == "failed":
            raise WaitTimeout(news.error)
        return news.result


async def _place(
    entry: Entry, way: Way, kind: Kind, key: str, told: Sequence[Any]
) -> tuple[Place, dict[str, Any]]:
    found = await entry.place(way, kind, key, told)
    if not entry.terms.may_wait:
        raise Refused(
            f"`ctx.{kind}` has the tool entered again, and its effect is external. Put its effects "
            'into `ctx.step`, and declare it with `@tool(effect="idempotent")`.'
        )
    if not entry.may_wait:
        raise Refused(
            f"`ctx.{kind}` has the step around it run again, and its effect is external. Wait "
            'before that step, or give it `effect="idempotent"` and its effects steps of their own.'
        )
    return found


async def await_end(entry: Entry, way: Way, wanted: Wanted) -> WaitNews:
    parking, name = entry.parking, wanted.name
    # On a replay, the loser of a race is to be cancelled before it can take a signal.
    for _ in range(TURNS_BEFORE_A_WAIT):
        await way.sleep(0)
    entry.require_going()
    waiter = waiter_for(entry, Halt("wait", ""))
    waiter.name, waiter.is_over = name, lambda: name in parking.news
    with entry.lock:
        seen, parking.seen = parking.seen, []
    parking.hear(
        waiter, await way.ask(Request("open_wait", wanted._replace(seen=seen, id=new_id())))
    )
    if not await parking.park(way, waiter):
        raise Suspended
    with entry.lock:
        parking.seen.append(name)
    return parking.news.pop(name)


def _keep(entry: Entry, place: Place, fields: dict[str, Any], news: WaitNews) -> None:
    """For the next try of a step around it."""
    if entry.scope:
        ending = {"error": news.error, "children": news.children}
        entry.keep(Written(place.name, news.state, fields | ending, news.result))
