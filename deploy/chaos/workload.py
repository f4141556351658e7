"""The plans of a chaos run: random graphs of every kind of task, each named for its kind."""

from random import Random
from typing import Any

from agenttrace.deploy.chaos.ledger import NAME, appending

LEASE_SECONDS = 3
BEFORE_EFFECT_SECONDS = 0.1
AFTER_EFFECT_SECONDS = 0.3  # room for a fault between an effect and its report
MAX_NEEDS = 2

WITH_EFFECT = ("pay", "charge", "approved", "unprobed")
ASK_AN_OPERATOR = {"approved": "held", "unprobed": "uncertain"}
HOLDER = "locked"

_RETURN_ATTEMPT = 'echo $AGENTTRACE_ATTEMPT > "$AGENTTRACE_RESULT"'
_HAS_EFFECT = f'grep -qs "^effect $AGENTTRACE_TASK " {NAME}'
_FAIL_ONCE = '{ [ -e "$AGENTTRACE_TASK.failed" ] || { : > "$AGENTTRACE_TASK.failed"; exit 1; }; }'
_PAUSE = f"sleep {BEFORE_EFFECT_SECONDS}"
_LINGER = f"sleep {AFTER_EFFECT_SECONDS}"


def _script(*steps: str) -> str:
    return " && ".join([appending("start"), *steps, _RETURN_ATTEMPT, appending("end")])


_PAY = {"effect": "external", "run": _script(_PAUSE, appending("effect"), _LINGER)}
_PROBE = f"{_PAUSE}; {_HAS_EFFECT} && echo done || echo absent"
KINDS: dict[str, dict[str, Any]] = {
    "pay": _PAY | {"reconcile": _PROBE},
    "charge": {"tool": "chaos_charge", "reconcile": {"tool": "chaos_was_charged"}},
    "approved": _PAY | {"reconcile": _PROBE, "approval": True},
    "unprobed": _PAY,
    "plain": {"run": _script(_LINGER)},
    "flaky": {"run": _script(_FAIL_ONCE), "retries": 1, "backoff": "100ms"},
    "counting": {"tool": "chaos_count"},
    HOLDER: {"run": _script(_PAUSE), "uses": ["lock"]},
}
_MIX = [*KINDS, *["pay"] * 6, "charge", "charge", "plain", HOLDER, HOLDER, HOLDER]


def kind_of(task: str) -> str:
    return task.partition("-")[0]


def random_plan(chance: Random) -> dict[str, Any]:
    tasks: list[dict[str, Any]] = []
    for number, kind in enumerate(chance.sample(_MIX, len(_MIX))):
        earlier = chance.sample(tasks, min(len(tasks), chance.randint(0, MAX_NEEDS)))
        needs = [task["id"] for task in earlier]
        tasks.append({"id": f"{kind}-{number}", "needs": needs, **KINDS[kind]})
    return {
        "name": "chaos",
        "resources": {"lock": 1},
        "defaults": {
            "effect": "idempotent",
            "lease": LEASE_SECONDS,
            "verify": f"{_PAUSE} && {appending('checked')}",
        },
        "tasks": tasks,
    }
