"""The rules of branches, undoing, drawings and tools' fingerprints, without a fleet."""

import random
import textwrap

import pytest
import yaml
from jsonschema import validate

from agenttrace import Client, PlanError
from agenttrace.client.plans import plan_schema
from agenttrace.coordinator.planner import prompt
from agenttrace.deploy.chaos import trips
from agenttrace.graph.machine.undoing import last_first, steps_to_undo
from agenttrace.plan.document import Document
from agenttrace.plan.params import value_of
from agenttrace.plan.spec import settle_task, stored_task
from agenttrace.plan.validation import validate_plan
from agenttrace.tools.fingerprints import fingerprint
from agenttrace.tools.steps.journal import Written

FORK = """
tasks:
  - {id: a, run: x}
  - {id: yes, needs: a, if: {result: {const: yes}}, run: x}
  - {id: no, needs: a, if: {result: {enum: [no, 0]}}, run: x}
"""
EVERYTHING = """
on_failure: undo
params: {count: {type: integer, default: 2}}
tasks:
  - {id: assess, run: x}
  - {id: review, needs: assess, if: {of: assess, result: {const: risky}}, ask: "Ship it?"}
  - {id: pass, needs: assess, if: {result: {const: safe}}, wait: 10m}
  - {id: end, needs_any: [review, pass], run: x, undo: y, title: 'Go "<b>" `now` | #1; %%'}
  - {id: healthy, needs: end, wait: {signal: health}, deadline: 1h, if: test -e x}
"""


def faults(text):
    try:
        validate_plan(Document.from_text(text), {})
    except PlanError as error:
        return [(fault.line, fault.message) for fault in error.faults]
    return []


@pytest.mark.parametrize(
    ("task", "fault"),
    [
        ("needs: yes, if: {of: a, result: {}}", "'a' is no prerequisite of this task"),
        ("needs: [a, yes], if: {result: {}}", "needs `of`"),
        ("needs: a, needs_any: [a, no]", "'a' is also under `needs`"),
        ("needs_any: [ye]", "unknown dependency 'ye'; did you mean 'yes'?"),
        ("needs_any: [z]", "dependency cycle: z -> z"),
        ("needs: [yes, no]", "it can never run: no result of 'a' fits the `if` of"),
        ("needs: [a, no], if: {of: a, result: {type: object}}", "it can never run"),
        ("needs: [a, no], if: {of: a, result: {const: false}}", "it can never run"),
        ("if: {run: x, junit: y}", "a condition has no `junit`"),
        ("if: {rseult: {}}", "did you mean 'result'?"),
        ("if: {tool: nope}", "unknown tool 'nope'"),
        ("undo: {effect: none}", "needs exactly one of run, tool"),
        ("undo: {run: x, verify: {file: '${nope}'}}", "unknown parameter 'nope'"),
        ("rollback: x", "did you mean 'undo'?"),
        ("wait: 1s", "needs exactly one of run, tool, agent, wait, ask"),
        ("claim_within: 1s", "only has a meaning beside `agent`"),
    ],
)
def test_a_fault_in_a_branch_is_named_with_its_line(task, fault):
    [(line, message)] = faults(f"{FORK}  - {{id: z, run: x, {task}}}")
    assert (line, fault in message) == (6, True), message


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ("{id: z, needs_any: [yes, no], run: x}", None),
        ("{id: z, needs: [a, no], if: {of: a, result: {const: 0.0}}, run: x}", None),
        ("{id: y, needs_any: [yes, no], run: x}, {id: z, needs: [y, no], run: x}", None),
        ("{id: y, needs_any: yes, run: x}, {id: z, needs: [y, no], run: x}", "can never run"),
        (
            "{id: y, ask: {text: Go, schema: {type: boolean}}}, "
            "{id: z, needs: y, if: {result: {const: yes}}, run: x}",
            "and passes the checks of 'y'",
        ),
        (
            "{id: y, run: x, verify: {result: "
            "{type: object, required: [k], properties: {k: {enum: [1]}}}}}, "
            "{id: z, needs: y, if: {result: {properties: {k: {const: 2}}}}, run: x}",
            "can never run",
        ),
        ("{id: z, run: x, undo: x}, {id: z.undo, run: x}", "it runs as the task 'z.undo'"),
        ("{id: z, wait: 1s, effect: external}", "only waits has no effect"),
        ("{id: z, wait: soon}", "'soon' is no duration"),
        ("{id: z, wait: {signl: x}}", "is required"),
        ("{id: z, wait: 1s, timeout: 2s}", "has no `timeout`; use `deadline`"),
        ("{id: z, ask: {text: Go, schema: {type: word}}}", "is no JSON Schema"),
    ],
)
def test_only_a_branch_that_can_never_run_is_a_fault(tasks, fault):
    lines = tasks.replace("}, {id", "}\n  - {id")
    found = faults(f"{FORK}  - {lines}")
    assert fault in found[0][1] if fault else not found


@pytest.mark.parametrize("param", ["{type: integer, default: x}", "{type: int}", "{default: [1]}"])
def test_a_parameters_default_must_fit_its_type(param):
    assert [line for line, _ in faults(f"params: {{p: {param}}}{FORK}")] == [1]


@pytest.mark.parametrize("kind", [{"run": "x"}, {"agent": "x"}, {"wait": 1}, {"ask": "x"}])
def test_each_kind_of_task_can_be_read_back_with_any_default(kind):
    defaults = dict.fromkeys(["timeout", "deadline", "claim_within", "lease", "retries"], 1)
    defaults |= {"reconcile": "x", "verify": "x", "effect": "external", "stop_on_error": True}
    plan = validate_plan(Document({"defaults": defaults, "tasks": [{"id": "a", **kind}]}), {})
    settled = settle_task(plan.tasks[0], plan, {}, {})
    assert stored_task(settled.model_dump_json(exclude_unset=True)) == settled
    assert (settled.claim_within, settled.deadline) == (1 if "agent" in kind else None, 1)


def test_a_typed_value_is_kept_exactly_or_refused():
    assert value_of("number", "9007199254740993") == 9007199254740993
    for kind, text in (("array", "[1e999]"), ("array", '["\\ud800"]'), ("number", "nan")):
        with pytest.raises(ValueError, match="must be"):
            value_of(kind, text)


def test_both_json_schemas_know_the_fields_and_a_plan_survives_being_written():
    validate(yaml.safe_load(EVERYTHING), plan_schema())
    plan = validate_plan(Document.from_text(EVERYTHING), {})
    assert validate_plan(Document.from_text(plan.as_yaml()), {}) == plan
    condition = {"of": "a", "result": {"const": True}}
    tasks = [
        {"id": "a", "needs": [], "ask": "Go?"},
        {
            "id": "b",
            "needs": ["a"],
            "if": condition,
            "run": "x",
            "verify": [],
            "undo": {"run": "y"},
        },
        {"id": "c", "needs": [], "needs_any": ["a", "b"], "wait": {"signal": "go"}},
    ]
    validate(drafted := {"on_failure": "undo", "tasks": tasks}, prompt.plan_schema({}))
    assert validate_plan(Document(drafted), {}).on_failure == "undo"


def test_a_plan_is_drawn_without_a_fleet_and_its_text_stays_text(tmp_path):
    (tmp_path / "plan.yaml").write_text(EVERYTHING.replace("run: x}", "tool: assess}"))
    assert Client("http://127.0.0.1:1").graph(tmp_path / "plan.yaml") == textwrap.dedent("""\
        flowchart TD
            t0["assess"]
            t1{{"review<br>ask#58; Ship it?"}}
            t2(["pass<br>wait 10m"])
            t3["Go #34;#60;b#62;#34; #96;now#96; #124; #35;1#59; #37;#37;<br>can be undone"]
            t4(["healthy<br>wait for health"])
            t0 -->|"if risky"| t1
            t0 -->|"if safe"| t2
            t1 -.-> t3
            t2 -.-> t3
            t3 -->|"if test -e x"| t4
    """)


@pytest.mark.parametrize("seed", range(20))
def test_dependents_are_undone_first_whatever_the_times_say(seed):
    chance = random.Random(seed)
    needs = {f"t{n}": [f"t{m}" for m in range(n) if chance.random() < 0.2] for n in range(15)}
    done = {task: [(chance.randrange(5), task)] for task in needs if chance.random() < 0.7}
    order = last_first(needs, done)

    def upstream(task):
        return {found for need in needs[task] for found in (need, *upstream(need))}

    assert sorted(order) == sorted(done)
    assert all(upstream(task).isdisjoint(order[:place]) for place, task in enumerate(order))


def test_a_step_is_undone_once_for_each_time_that_it_began_and_was_done():
    first = {"effect": "external", "undo": {"tool": "t", "args": {}, "effect": "none"}}
    records = [
        *(
            ("a", "begun", first),
            ("a", "done", {}, "1"),
            ("a", "doubted", {}),
            ("a", "done", {}, "2"),
        ),
        *(("a", "forgotten", {"again": True}), ("a", "begun", first), ("a", "done", {}, "3")),
        *(("b", "begun", first), ("b", "failed", {"absent": True})),
        *(("c", "begun", first), ("c", "failed", {})),
    ]
    done, unknown = steps_to_undo(Written(*record) for record in records)
    assert ([step.result for step in done], unknown) == (["2", "3"], ["c"])


@pytest.mark.parametrize(
    ("happened", "kinds"),
    [
        ("book left left.undo book.undo", []),
        ("book book book.undo", ["repeated_effect"]),
        ("book.undo", ["undo_without_effect"]),
        ("book", ["missing_undo"]),
        ("right right.undo", ["wrong_branch"]),
        ("book left book.undo left.undo", ["early_undo"]),
    ],
)
def test_the_judge_of_a_chaos_run_sees_each_wrong_undo(happened, kinds):
    assert [kind for kind, *_ in trips.judge_trip("trip-0", happened.split())] == kinds


SOURCE = """
import json, os
from helpers import used, unused
import whole

LIMITS = {}
LIMITS["a"] = 1
OTHER = 2
agent = make()

@agent.tool
def lookup():
    return "found"

def inner():
    from lazy import late
    return late

HANDLERS = {}

def handles(fn):
    HANDLERS[fn.__name__] = fn

@handles
def handler():
    return "handled"

def set_up():
    LIMITS.update(b="limit")

set_up()
os.environ["A"] = "variable"
os.environ["B"] = SUFFIX + "suffixed"
SUFFIX = ""

def mine():
    "Its prompt."
    return json.dumps([inner(), used(), whole.x, LIMITS, agent, HANDLERS])

def theirs():
    return unused(OTHER)

load_settings("a")

if __name__ == "__main__":
    mine("main")
"""
FILES = {
    "tools.py": SOURCE,
    "helpers.py": "def used(): return deep()\ndef deep(): return 3\ndef unused(): return 4",
    "whole.py": "x = 5",
    "lazy.py": "late = 6",
}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *((old, f"{old}0", True) for old in ("= 1", "return 3", "x = 5", "late = 6")),
        *(
            (f'"{old}', '"x', True)
            for old in ("found", "Its prompt", "handled", "limit", "variable", "suffixed")
        ),
        ('settings("a")', 'settings("b")', True),
        ("import json, os", "import simplejson as json, os", True),
        *((old, f"{old}0", False) for old in ("OTHER = 2", "return 4")),
        ("import json, os", "import re, json, os", False),
        ("def mine():", "\n\n# A comment\ndef mine( ):", False),
        ('"main"', '"other"', False),
        ("def theirs", "def new(): pass\ndef theirs", False),
    ],
)
def test_a_tools_fingerprint_has_what_it_can_reach_and_nothing_else(tmp_path, old, new, counts):
    def digest(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return fingerprint(tmp_path / "tools.py", "mine").digest

    edited = {name: text.replace(old, new) for name, text in FILES.items()}
    assert edited != FILES
    assert (digest(FILES) != digest(edited)) is counts
