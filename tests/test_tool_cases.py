"""One suite of cases, for `run_tool` and for a real fleet, so that the two cannot drift."""

import re
from contextlib import closing
from dataclasses import dataclass, field

import pytest

from agenttrace.testing import run_tool
from tests import tool_cases as tools
from tests.fleet import Fleet, lines, until


@dataclass
class Case:
    tool: object
    state: str
    ending: object
    """The result, or the end of the reason."""
    steps: str
    ledger: str = ""
    args: dict = field(default_factory=dict)
    given: dict = field(default_factory=dict)
    cost: float = 0


YES = {"answers": {"agree": True}}
ASKED = "quote:done agree:done"
UNKNOWN = "it began the step 'pay', and the outcome is unknown"
DID, FOUND = {"receipt": "did pay"}, {"receipt": "found pay"}
TICKS = {"signals": [("tick", 1), ("tick", {"n": 2})]}


def refund(state, ending, steps, ledger, given, **args):
    return Case(tools.case_refund, state, ending, steps, ledger, args, given, cost=0.25)


def flaky(state, ending, ledger, given=None, **args):
    steps = f"call:{'done' if state == 'verified' else 'failed'}"
    return Case(tools.case_flaky, state, ending, steps, ledger, args, given or {})


CASES = {
    "a yes": refund("verified", DID, f"{ASKED} pay:done", "quote pay", YES),
    "a no": refund("verified", {"refunded": 0}, ASKED, "quote", {"answers": {"agree": False}}),
    "no answer": refund(
        "suspended", "asks 'agree': Refund 40?", "quote:done agree:waiting", "quote", {}
    ),
    "no answer in time": refund(
        "failed",
        "got no answer within 0.05s.",
        "quote:done agree:failed",
        "quote",
        {},
        timeout=0.05,
    ),
    "a crash after the effect": refund(
        "verified", FOUND, f"{ASKED} pay:done", "quote pay", YES | {"crash_at": "pay"}
    ),
    "a crash before the effect": refund(
        "verified", DID, f"{ASKED} pay:done", "quote pay", YES | {"crash_before": "pay"}
    ),
    "a crash in a safe step": refund(
        "verified", DID, f"{ASKED} pay:done", "quote quote pay", YES | {"crash_at": "quote"}
    ),
    "a crash with no probe": refund(
        "uncertain",
        UNKNOWN,
        f"{ASKED} pay:begun",
        "quote pay",
        YES | {"crash_at": "pay"},
        probe="none",
    ),
    "a probe that cannot tell": refund(
        "uncertain",
        UNKNOWN,
        f"{ASKED} pay:begun",
        "quote pay",
        YES | {"crash_at": "pay"},
        probe="unsure",
    ),
    "a crash in an inner step": Case(
        tools.case_nested,
        "verified",
        "found pay",
        "order:done order/pay:done",
        "pay",
        given={"crash_at": "pay"},
    ),
    "async branches": Case(
        tools.case_branches,
        "verified",
        ["found pay", None, "box"],
        "agree:done nap:done pay:done shipped:done",
        "pay",
        given=YES | {"signals": [("shipped", "box")], "crash_at": "pay"},
    ),
    "a question asked twice": Case(
        tools.case_shared_loop,
        "verified",
        ["Ada", "did pay", "Bo"],
        "who:done pay:done who#2:done",
        "pay",
        given={"answers": {"who": "Ada", "who#2": "Bo"}},
    ),
    "threads": Case(
        tools.case_threads,
        "verified",
        [1, 2],
        "left:done right:done",
        given={"answers": {"left": 1, "right": 2}},
    ),
    "signals in order": Case(
        tools.case_signals,
        "verified",
        [1, {"n": 2}, "No signal 'tock' came within 0.05s."],
        "tick:done tick#2:done tock:failed",
        args={"timeout": 0.05},
        given=TICKS,
    ),
    "no signal": Case(
        tools.case_signals,
        "suspended",
        "waits for the signal 'tock'",
        "tick:done tick#2:done tock:waiting",
        given=TICKS,
    ),
    "a step's retries": flaky("verified", 3, "call call call", times=2, retries=2),
    "too few retries": flaky("failed", "ValueError: call is down", "call call", times=2, retries=1),
    "a task's retries": flaky("verified", 2, "call call", {"retries": 1}, times=1),
    "no retry of an effect": flaky(
        "failed",
        "so it is not run again unasked",
        "call",
        {"retries": 1},
        times=1,
        effect="external",
    ),
    "other arguments": Case(
        tools.case_drifts,
        "held",
        "is now called with (2)",
        "pay:done agree:done pay#2:waiting",
        "entered pay entered",
        given=YES,
    ),
    "a crash in an external tool": Case(
        tools.case_external,
        "uncertain",
        "it has no probe to tell whether the effect happened",
        "pay:begun",
        "pay",
        given={"crash_at": "pay"},
    ),
    "a wait in an external tool": Case(
        tools.case_external, "failed", '`@tool(effect="idempotent")`.', "", args={"waits": True}
    ),
    "later, a checkpoint and once": Case(
        tools.case_later, "verified", [{"page": 2}, "did mail", "did mail"], "", "mail"
    ),
    "a crash in once": Case(
        tools.case_later,
        "uncertain",
        "the effect 'mail', and the outcome is unknown",
        "",
        "mail",
        given={"crash_at": "mail"},
    ),
    "children": Case(
        tools.case_parent,
        "verified",
        [25, [4, 9]],
        "one:done each:done",
        args={"numbers": [2, 3]},
        cost=3,
    ),
    "failed children": Case(
        tools.case_parent,
        "verified",
        [
            25,
            "its child main.each.1 (and 1 more of 3) is failed: raised ValueError: unlucky",
        ],
        "one:done each:failed",
        args={"numbers": [2, 13, 13]},
        cost=4,
    ),
    "a retry of the parent": Case(
        tools.case_retried_parent, "verified", 2, "one:done", "child child", given={"retries": 1}
    ),
    "a rejection": Case(
        tools.case_revises,
        "verified",
        "did revision",
        "draft:done revise:done",
        "draft revision",
        given={"rejections": "no"},
    ),
    "a result that is no JSON": Case(tools.case_unstorable, "failed", "<class 'object'>", ""),
}


@pytest.fixture(scope="module")
def case_fleet(tmp_path_factory):
    with closing(Fleet(tmp_path_factory.mktemp("cases"), AGENTTRACE_TOOLS=tools.__file__)) as fleet:
        yield fleet.up()


def in_process(case, folder):
    outcome = run_tool(case.tool, case.args, workspace=folder, check=False, **case.given)
    ending = outcome.result if outcome.state == "verified" else outcome.reason
    return outcome.state, ending, outcome.steps, outcome.usage


def on_fleet(client, case, folder):
    given = case.given
    for moment in ("at", "before"):
        if step := given.get(f"crash_{moment}"):
            (folder / f"die-{moment}-{step}").touch()
    fields = {"retries": given.get("retries", 0), "backoff": 0.01}
    if "rejections" in given:
        fields |= {"retries": 1, "verify": {"result": {"const": case.ending}}}
    run = client.start(case.tool, args=case.args, workspace=folder, **fields)
    for name, value in given.get("signals", ()):
        run.signal(name, value)
    answers = dict(given.get("answers", {}))

    def has_settled():
        for item in run.status().attention:
            for question in item.questions:
                if question.key in answers:
                    run.answer("main", question.key, answers.pop(question.key))
        task = run.task("main")
        if task.state == "suspended":
            return case.state == "suspended" and task.reason == case.ending and task
        return task.state in ("verified", "failed", "uncertain", "held") and task

    task = until(has_settled)
    ending = run.result() if task.state == "verified" else task.reason
    return task.state, ending, run.steps(), run.status().usage


def comparable(steps):
    """Times and attempts differ, and so does the order of parallel branches."""
    shown = {
        step.name: step.model_dump(exclude={"at", "ms", "attempt", "first_attempt"})
        for step in steps
    }
    for step in shown.values():
        step["observed"] = re.sub("answered by .*", "", step["observed"] or "")
    return shown


@pytest.mark.parametrize("name", CASES)
def test_run_tool_and_a_fleet_agree(case_fleet, tmp_path, name):
    case, here, there = CASES[name], tmp_path / "here", tmp_path / "there"
    here.mkdir(), there.mkdir()
    seen = {here: in_process(case, here), there: on_fleet(case_fleet.client(), case, there)}
    for folder, (state, ending, steps, usage) in seen.items():
        assert state == case.state, (folder.name, ending)
        assert ending == case.ending if state == "verified" else ending.endswith(case.ending)
        assert sorted(f"{s.name}:{s.state}" for s in steps) == sorted(case.steps.split())
        assert (lines(folder / "ledger"), usage.cost) == (case.ledger.split(), case.cost)
    assert comparable(seen[here][2]) == comparable(seen[there][2])
    assert seen[here][3] == seen[there][3]
