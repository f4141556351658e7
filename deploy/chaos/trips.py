"""The plan that a chaos run schedules: it branches, has effects, fails, and is undone."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from agenttrace.deploy.chaos import ledger
from agenttrace.deploy.chaos.judge import Finding
from agenttrace.deploy.chaos.workload import (
    AFTER_EFFECT_SECONDS,
    BEFORE_EFFECT_SECONDS,
    LEASE_SECONDS,
    SCHEDULED,
    TURNS,
)
from agenttrace.tools.context import Context
from agenttrace.tools.registry import tool
from agenttrace.tools.steps.running import Done
from agenttrace.views.schedules import ScheduleView

EVERY_SECONDS = 2
UNDO = ".undo"

_NAME = "$AGENTTRACE_RUN/$AGENTTRACE_TASK"
_EFFECT = {
    "effect": "external",
    "run": f'sleep {BEFORE_EFFECT_SECONDS}; echo "effect {_NAME} $AGENTTRACE_ATTEMPT $$" '
    f">> {ledger.NAME}; sleep {AFTER_EFFECT_SECONDS}",
    "reconcile": f'grep -qs "^effect {_NAME} " {ledger.NAME} && echo done || echo absent',
}
_STEPS = [f"agent/{step}" for step in TURNS]
_IN_ORDER = ["book", "left", "right", *_STEPS, "join"]


def _undoable(id: str, **fields: Any) -> dict[str, Any]:
    return {"id": id, **_EFFECT, "undo": _EFFECT, **fields}


PLAN = {
    "name": "trip",
    "on_failure": "undo",
    "defaults": {"lease": LEASE_SECONDS},
    "tasks": [
        {"id": "choose", "tool": "chaos_choose"},
        # It lingers for more than a heartbeat, so that a cancel can leave it in doubt.
        _undoable("book", run=f"{_EFFECT['run']}; sleep {LEASE_SECONDS / 3}"),
        *(
            _undoable(side, needs=["choose", "book"])
            | {"if": {"of": "choose", "result": {"const": side}}}
            for side in ("left", "right")
        ),
        {"id": "pause", "needs": "left", "wait": 0.2},
        {"id": "agent", "needs_any": ["pause", "right"], "tool": "chaos_traveller"},
        _undoable("join", needs="agent"),
        {"id": "fails", "needs": "join", "run": "false", "effect": "none"},
    ],
}


def side_of(run: str) -> str:
    return "left" if run[-1] < "5" else "right"


@tool(effect="none")
def chaos_choose(ctx: Context) -> str:
    return side_of(ctx.run)


def _act(name: str) -> None:
    ctx = Context.current()
    assert ctx
    time.sleep(BEFORE_EFFECT_SECONDS)
    ledger.append(ctx.workspace, ledger.Entry("effect", name, ctx.attempt, os.getpid()))
    time.sleep(AFTER_EFFECT_SECONDS)


def _has_acted(name: str) -> Done | str:
    ctx = Context.current()
    assert ctx
    return Done() if name in (entry.task for entry in ledger.read(ctx.workspace)) else "absent"


@tool(effect="idempotent")
def chaos_unbook(ctx: Context, name: str) -> None:
    ctx.step("unbook", _act, name + UNDO, reconcile=_has_acted)


@tool(effect="idempotent")
def chaos_traveller(ctx: Context) -> None:
    for step in _STEPS:
        ctx.step(step, _act, f"{ctx.run}/{step}", reconcile=_has_acted, undo=chaos_unbook)


def effects_of(run: str, entries: Sequence[ledger.Entry]) -> list[str]:
    return [e.task.removeprefix(f"{run}/") for e in entries if e.task.startswith(f"{run}/")]


def judge_trip(run: str, happened: Sequence[str]) -> Iterator[Finding]:
    """Of a run that says it is undone."""
    for name, times in Counter(happened).items():
        if times > 1:
            yield "repeated_effect", name, f"its effect happened {times} times"
    for place, name in enumerate(happened):
        if name.endswith(UNDO) and name.removesuffix(UNDO) not in happened[:place]:
            yield "undo_without_effect", name, "it undid what had not happened"
        elif not name.endswith(UNDO) and name + UNDO not in happened[place:]:
            yield "missing_undo", name, "it took effect, and was not undone"
        if name in ("left", "right") and name != side_of(run):
            yield "wrong_branch", name, "it ran, and its condition does not hold"
    undone = [name.removesuffix(UNDO) for name in happened if name.endswith(UNDO)]
    for first, then in pairwise(undone):
        if _IN_ORDER.index(first) < _IN_ORDER.index(then):
            yield "early_undo", first, f"it was undone before {then}, which came after it"


def judge_ticks(runs: Sequence[str], schedule: ScheduleView) -> Iterator[Finding]:
    times = sorted(datetime.strptime(f"{run}Z", f"{SCHEDULED}-%Y%m%d-%H%M%S%z") for run in runs)
    gaps = [(later - earlier).total_seconds() / EVERY_SECONDS for earlier, later in pairwise(times)]
    if len(runs) > schedule.runs or not all(gap.is_integer() for gap in gaps):
        yield "doubled_tick", None, f"it counts {schedule.runs} ticks, and has the runs {runs}"
    if len(runs) < schedule.runs or sum(gaps) - len(gaps) > schedule.skipped + schedule.missed:
        yield "lost_tick", None, "a tick has no run, and was neither skipped nor missed"
