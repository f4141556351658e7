"""The plans of a chaos run: random graphs of every kind of task, each named for its kind."""

from pathlib import Path
from random import Random
from typing import Any

from agenttrace.deploy.chaos.ledger import NAME, appending

LEASE_SECONDS = 3
BEFORE_EFFECT_SECONDS = 0.1
AFTER_EFFECT_SECONDS = 0.3  # room for a fault between an effect and its report
MAX_NEEDS = 2
BURST_TASKS = 24

WITH_EFFECT = ("pay", "charge", "approved", "unprobed", "tap")
ASK_AN_OPERATOR = {"approved": "held", "gate": "held", "unprobed": "uncertain", "bare": "uncertain"}
TURNS = ("first", "second")
"""Each of an agent's turns is a model call and an effect. It awaits a signal named as its task."""
SCHEDULED = "trip"
"""The id of the schedule, with which the ledger's names for its effects begin."""
HOLDER = "locked"
SLOW_TO_REPEAT = ("doze", "counting")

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
    "doze": {"tool": "chaos_blink", "args": {"seconds": 1}},
    HOLDER: {"run": _script(_PAUSE), "uses": ["lock"]},
}
AGENTS: dict[str, dict[str, Any]] = {
    "agent": {"tool": "chaos_agent", "args": {"waits": True}},
    "bare": {"tool": "chaos_agent", "args": {"probed": False}},
    "family": {"tool": "chaos_agent", "args": {"calls": True}},
    "shared": {"tool": "chaos_shared_agent", "args": {"waits": True}},
}
_MIX = [*KINDS, *["pay"] * 7, "charge", "charge", HOLDER, HOLDER]


def _copying(name: str, source: str, needs: list[str], command: str = "cat") -> dict[str, Any]:
    script = f"{appending('start')} && {_PAUSE} && {command} {source} > {name}.out"
    return {"id": name, "needs": needs, "run": script, "inputs": source, "outputs": f"{name}.out"}


# Once the run has succeeded, SOURCE is edited and the run refreshed. `count` then gives the same
# bytes, so the tasks that need it must be checked again and not executed.
SOURCE, FIRST_TEXT, EDITED_TEXT = "source", "first\n", "edited\n"
_REFRESHED = [
    _copying("read", SOURCE, []),
    _copying("copy", "read.out", ["read"]),
    _copying("count", "read.out", ["read"], "wc -l"),
]
REDONE_BY_REFRESH = [task["id"] for task in _REFRESHED]

# `broken` fails until a repair has rewritten SETTING, which makes `scan` stale.
SETTING, MENDED_TEXT = "setting", "mended\n"
REDONE_BY_REPAIR = "scan"
_REPAIRED = [
    _copying(REDONE_BY_REPAIR, SETTING, []),
    {"id": "broken", "needs": ["scan"], "run": _script("{ grep mended scan.out || exit 42; }")},
]
_PROCEDURE = {
    "id": "mend",
    "when": {"exit_code": 42},
    "if": _PAUSE,
    "repair": [{"id": "rewrite", "run": _script(f"echo mended > {SETTING}", _PAUSE)}],
}
EXPECTED_FILES = {"copy.out": EDITED_TEXT, "scan.out": MENDED_TEXT}


# Operators retry SHAKY against each other, and GATE is approved last. Until then nothing may pay.
SHAKY, GATE = "shaky", "gate"
_RACED = [
    {"id": SHAKY, "run": "false", "optional": True},
    {"id": GATE, "run": _script(), "approval": True},
    {"id": "pay-raced", "needs": [SHAKY, GATE], **KINDS["pay"]},
]


def _burst(number: int, needs: list[str]) -> list[dict[str, Any]]:
    """Tasks that are short enough to share messages, but for one that makes its batch hand back."""
    return [
        {"id": f"blink-{number}.{n}", "needs": needs, "verify": {"tool": "chaos_check"}}
        | {"tool": "chaos_blink", "args": {"seconds": 0.8 if n == 1 else 0.02}}
        for n in range(BURST_TASKS)
    ]


def _taps(number: int, needs: list[str]) -> list[dict[str, Any]]:
    """Effects that are short enough to be begun in turn."""
    tap = {"tool": "chaos_tap", "reconcile": {"tool": "chaos_was_charged"}, "needs": needs}
    return [
        {"id": f"tap-{number}.{n}", "verify": {"tool": "chaos_check"}, **tap}
        for n in range(BURST_TASKS)
    ]


def prepare(workspace: Path) -> None:
    workspace.mkdir()
    for name in (SOURCE, SETTING):
        (workspace / name).write_text(FIRST_TEXT)


def kind_of(task: str) -> str:
    return task.partition("-")[0]


def step_name(task: str, step: str) -> str:
    """What stands for a step in the ledger."""
    return f"{task}/{step}"


def random_plan(chance: Random) -> dict[str, Any]:
    tasks: list[dict[str, Any]] = []
    for number, kind in enumerate(chance.sample(_MIX, len(_MIX))):
        earlier = chance.sample(tasks, min(len(tasks), chance.randint(0, MAX_NEEDS)))
        needs = [task["id"] for task in earlier] or chance.choice([[], [], ["count"], ["broken"]])
        tasks.append({"id": f"{kind}-{number}", "needs": needs, **KINDS[kind]})
    short = [*_burst(1, []), *_burst(2, ["count"]), *_taps(1, []), *_taps(2, ["broken"])]
    agents = [{"id": f"{kind}-1", **fields} for kind, fields in AGENTS.items()]
    return {
        "name": "chaos",
        "resources": {"lock": 1},
        "defaults": {
            "effect": "idempotent",
            "lease": LEASE_SECONDS,
            "verify": f"{_PAUSE} && {appending('checked')}",
        },
        "tasks": [*_REFRESHED, *_REPAIRED, *_RACED, *agents, *tasks, *short],
        "procedures": [_PROCEDURE],
    }
