"""Plans as people type and save them."""

import json

import jsonschema
import pytest
import yaml

from agenttrace import Plan, PlanError, Refused
from agenttrace.cli.plans import STARTER
from agenttrace.plan import validation
from agenttrace.plan.document import MAX_PLAN_BYTES, Document
from agenttrace.plan.params import settle_params
from agenttrace.plan.spec import advice, settle_task
from agenttrace.plan.validation import validate_plan
from agenttrace.tools.registry import REGISTRY
from tests import tools

CATALOG = {name: tool.spec() for name, tool in REGISTRY.items() if tool.home is vars(tools)}


def read(text):
    return validate_plan(Document.from_text(text), CATALOG)


def faults(text):
    with pytest.raises(PlanError) as refusal:
        read(text)
    return [str(fault) for fault in refusal.value.faults]


def one_task(fields):
    body = "".join(f"    {line}\n" for line in fields.splitlines())
    kind = "" if fields.startswith(("run", "tool")) else "    run: x\n"
    return f"tasks:\n  - {{id: build, run: x}}\n  - id: a\n{body}{kind}"


@pytest.mark.parametrize(
    "name", ["1.10", "no", "on", "null", "007", "1e3", "2026-01-02", "12:30", "构建", "हिन्दी"]
)
def test_an_id_is_the_text_that_it_looks_like(name):
    plan = read(f"tasks:\n- id: {name}\n  run: x\n- id: b\n  run: x\n  needs: [{name}]\n")
    assert [plan.tasks[0].id, plan.tasks[1].needs] == [name, [name]]


@pytest.mark.parametrize(
    ("typed", "field", "value"),
    [
        ("run: true", "run", "true"),
        ("run: [sleep, 1.50]", "run", ["sleep", "1.50"]),
        ("run: ! grep -q x y", "run", "! grep -q x y"),
        ("needs: build", "needs", ["build"]),
        ("needs: build, build", "needs", ["build"]),
        ("needs: [build, build]", "needs", ["build"]),
        ("needs:", "needs", []),
        (
            "env: {PORT: 8080, DEBUG: no, V: 1.10, E: }",
            "env",
            {"PORT": "8080", "DEBUG": "no", "V": "1.10", "E": ""},
        ),
        ("inputs:\n- src/**\n- !src/gen/**", "inputs", ["src/**", "!src/gen/**"]),
        ("outputs: a b.txt", "outputs", ["a b.txt"]),
        ("approval: yes", "approval", True),
        ("approval: Off", "approval", False),
        ("retries: '3'", "retries", 3),
        ("timeout: 90", "timeout", 90),
        ("timeout: 500ms", "timeout", 0.5),
        ("timeout: 1h 30m", "timeout", 5400),
        ("timeout: 7d", "timeout", 604800),
        (
            "tool: echo\nargs: {value: [1, 1.5, true, no, ~, '2', 007]}",
            "args",
            {"value": [1, 1.5, True, "no", None, "2", "007"]},
        ),
        (
            "tool: typed_echo\nargs: {text: 1.10, number: 3, flag: yes}",
            "args",
            {"text": "1.10", "number": 3, "flag": True},
        ),
    ],
)
def test_a_value_means_what_it_looks_like(typed, field, value):
    assert getattr(read(one_task(typed)).tasks[1], field) == value


def test_a_check_or_probe_may_be_just_its_command():
    task = read(one_task("verify: pytest -q\nreconcile: ./probe")).tasks[1]
    assert [task.verify[0].run, task.reconcile.run] == ["pytest -q", "./probe"]


def test_anchors_and_merge_keys_work():
    plan = read(
        "common: &common {run: shared, retries: 2}\n"
        "tasks:\n- {<<: *common, id: a}\n- {id: b, retries: 5, <<: [*common]}\n"
    )
    assert [(task.run, task.retries) for task in plan.tasks] == [("shared", 2), ("shared", 5)]


SAMPLE = {"name": "é 😀", "tasks": [{"id": "构建", "run": "echo a\necho '😀'\n", "retries": 2}]}
AS_YAML = (
    "name: é 😀\ntasks:\n  - id: 构建\n    run: |\n      echo a\n      echo '😀'\n    retries: 2\n"
)


@pytest.mark.parametrize(
    "content",
    [
        AS_YAML.encode("utf-8-sig"),
        AS_YAML.encode("utf-16"),
        AS_YAML.replace("\n", "\r\n").encode(),
        AS_YAML.rstrip().encode(),
        f"# a comment\n\n---\n{AS_YAML}\n\n---\n".encode(),
        json.dumps(SAMPLE).encode(),
        json.dumps(SAMPLE, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(SAMPLE, ensure_ascii=False).replace("2}", "2,}").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "plan").write_bytes(content)
    assert validate_plan(Document.from_file(tmp_path / "plan"), {}).as_written() == SAMPLE


def test_every_fault_is_reported_at_once_with_its_line():
    assert faults(
        "tasks:\n"
        "  - id: build\n"
        "    run: x\n"
        "    run: y\n"
        "    retrys: 2\n"
        "  - id: build\n"
        "    tool: ecko\n"
        "  - {id: test, run: x, needs: [biuld]}\n"
        "  - {id: a, run: x, needs: b}\n"
        "  - {id: b, run: x, needs: a, timeout: soon}\n"
        "  - {id: c, tool: typed_echo, args: {text: x, number: many}}\n"
    ) == [
        "line 4: repeated key 'run' (first on line 3)",
        "line 5: task 'build', retrys: unknown field 'retrys'; did you mean 'retries'?",
        "line 6: task 'build', id: repeated id 'build' (first on line 2)",
        "line 7: task 'build', tool: unknown tool 'ecko'; did you mean 'echo'?",
        "line 8: task 'test', needs: unknown dependency 'biuld'; did you mean 'build'?",
        "line 9: task 'a', needs: dependency cycle: a -> b -> a",
        "line 10: task 'b', timeout: 'soon' is no duration; write 90, 90s, 500ms, 5m, 1h30m or 7d",
        "line 11: task 'c', args.number: wrong arguments for typed_echo: "
        "'many' is not of type 'integer'",
    ]


def test_faults_in_json_have_lines_too():
    text = json.dumps({"name": "😀", "tasks": [{"id": "a", "run": "x", "needs": ["z"]}]}, indent=1)
    assert faults(text) == ["line 8: task 'a', needs: unknown dependency 'z'"]
    assert "repeated key 'id'" in faults('{"tasks": [{"id": "a", "id": "b", "run": "x"}]}')[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a plan is a mapping"),
        ("tasks: []", "tasks: is empty"),
        ("tasks:\n- {id: a}", "needs exactly one of run, tool, agent"),
        ("tasks:\n- {run: x}", "task 1, id: is required"),
        ("tasks:\n- {id: a b, run: x}", "holds ' '"),
        ("tasks:\n\t- {id: a, run: x}", "not tabs"),
        ("tasks: [{id: a, run: x}]\n---\ntasks: []", "a second document"),
        ("defaults: {run: x}\ntasks: [{id: a, run: x}]", "unknown field 'run'"),
        (one_task("needs: a"), "cycle: a -> a"),
        (one_task("depends_on: build"), "did you mean 'needs'"),
        (one_task("run: echo a: b"), "may need quotes"),
        (one_task("run: [ -f x ]"), "read as a list of arguments"),
        (one_task('run: "a\\0b"'), "holds the character"),
        (one_task("inputs: [*.py]"), "line 4"),
        (one_task("cwd: a/../../b"), "not a folder inside the workspace"),
        (one_task("uses: gpu"), "unknown resource 'gpu'"),
        (one_task("outputs: dist/${version}"), "unknown parameter 'version'"),
        (one_task("retries: -1"), "greater than or equal to 0"),
        (one_task("effect: safe"), "'none', 'idempotent' or 'external', not 'safe'"),
        (one_task("verify: [{file: a, junit: b}]"), "`junit` only has a meaning beside `run`"),
        (one_task("verify: [{result: {type: intger}}]"), "is no JSON Schema"),
        (one_task("tool: typed_echo"), "'text' is a required property"),
    ],
)
def test_a_fault_names_its_cause(text, cause):
    [fault] = faults(text)
    assert cause in fault


def test_text_that_is_not_utf8_is_refused_with_its_line(tmp_path):
    (tmp_path / "plan").write_bytes("tasks:\n- {id: a, run: café}".encode("cp1252"))
    with pytest.raises(PlanError, match="line 2: this is not UTF-8"):
        Document.from_file(tmp_path / "plan")


def test_limits_refuse(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
    )
    assert "aliases expand to more than" in faults(bomb)[0]
    wide = f"x-a: &a {'x' * 1_000_000}\ntasks: [{{id: a, run: [{'*a, ' * 100}]}}]"
    assert "expands to more than 64 MB" in faults(wide)[0]
    assert "nested deeper" in faults("[" * 100_000)[0]
    assert "nested deeper" in faults('{"a":' * 100 + "1" + "}" * 100)[0]
    assert (
        "the limit is 200,000"
        in faults(json.dumps({"tasks": [{}] * (validation.MAX_TASKS + 1)}))[0]
    )
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_PLAN_BYTES + 1)
    with pytest.raises(Refused, match="larger than 64 MB"):
        Document.from_file(tmp_path / "huge")


def test_defaults_merge_add_and_yield():
    plan = read(
        "params: {v: '[1]'}\n"
        "defaults: {effect: idempotent, retries: 3, env: {A: 1, B: 1}, protect: t/**}\n"
        "tasks:\n"
        "- {id: a, run: 'echo ${v}', retries: 0, env: {B: 2}, protect: u, outputs: 'd/${v}*'}\n"
        "- {id: b, tool: echo}\n"
    )
    a, b = (settle_task(task, plan, settle_params(plan.params, {}), CATALOG) for task in plan.tasks)
    assert (a.effect, a.retries, a.env, a.protect) == (
        "idempotent",
        0,
        {"A": "1", "B": "2"},
        ["t/**", "u"],
    )
    assert (a.run, a.outputs) == ("echo ${v}", [r"d/\[1\]*"])
    assert (b.effect, b.retries) == ("none", 3)


def test_parameters_must_be_known_given_and_inside_the_workspace():
    plan = read("params: {version: null}\ntasks: [{id: a, run: x, cwd: '${version}'}]")
    with pytest.raises(PlanError, match=r"(?s)unknown parameter 'verison'.*'version' is required"):
        settle_params(plan.params, {"verison": "1"})
    with pytest.raises(PlanError, match="inside the workspace"):
        settle_task(plan.tasks[0], plan, {"version": "../x"}, {})


def test_advice_names_the_tasks_that_are_external_only_by_default():
    plan = read("tasks: [{id: said, run: x, effect: external}, {id: silent, run: x}]")
    [line] = advice(plan, {})
    assert "only by default: silent." in line


@pytest.mark.parametrize(
    ("fields", "is_named"),
    [
        ('run: "echo ${v}"', True),
        ('run: [echo, "${v}"]', True),
        ('agent: "release ${v}"', True),
        ('run: x, env: {V: "${v}"}', True),
        ('run: x, verify: {file: f, contains: "${v}"}', True),
        ('run: x, reconcile: "grep ${v} f"', True),
        ('run: "echo ${HOME} ${AGENTTRACE_PARAM_V}", outputs: "${v}.txt"', False),
    ],
)
def test_advice_names_the_tasks_that_expect_a_parameter_to_be_pasted(fields, is_named):
    plan = read(f"params: {{v: 1}}\ntasks: [{{id: a, effect: external, {fields}}}]")
    assert ["have one elsewhere: a." in line for line in advice(plan, {})] == [True] * is_named


def test_the_schema_accepts_a_real_plan_and_refuses_an_unknown_field():
    schema = Plan.model_json_schema()
    jsonschema.validate(yaml.safe_load(STARTER), schema)
    jsonschema.validate({"tasks": [{"id": 1, "run": True, "needs": "b", "verify": "x"}]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"tasks": [{"id": "a", "command": "x"}]}, schema)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("```yaml\ntasks: []\n```\n", "remove the ``` lines"),
        ("name:\xa0x\ntasks: []\n", "no-break space"),
        ('// a plan\n{"tasks": [], "name": "x"}\n', "a comment starts with '#'"),
    ],
)
def test_what_a_paste_brings_along_is_named(text, hint):
    assert hint in faults(text)[0]


def test_no_fault_hides_another():
    found = faults(
        'params: {"a b": 1, "c d": 2}\n'
        "tasks:\n"
        "  - {id: a, retries: x}\n"
        "  - {id: b, run: x, agent: y, timeout: z}\n"
        "  - {id: c, run: x, verify: {run: x, contains: y, min_tests: 1}}\n"
        "  - {id: d, run: x, inputs: [*py], needs: absent}\n"
    )
    for wanted in ("'a b'", "'c d'", "integer", "no duration", "`contains`", "`min_tests`", "*py"):
        assert sum(wanted in fault for fault in found) == 1, wanted
    assert sum("exactly one of" in fault for fault in found) == 2
    assert len(found) == 10


def test_a_list_of_faults_that_is_cut_says_so():
    with pytest.raises(PlanError, match="and 100 more, which --json lists"):
        read("tasks:\n" + "".join(f"- {{id: t{n}, run: x, bad: 1}}\n" for n in range(300)))
    loops = "".join(f"- {{id: t{n}, run: x, needs: t{n}}}\n" for n in range(12))
    assert "there may be more cycles" in "".join(faults(f"tasks:\n{loops}"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Sure. Here it is\n```yaml\ntasks:\n  - {id: a, run: x}\n```\n", "Markdown fence"),
        ("~~~yaml\ntasks:\n  - {id: a, run: x}\n~~~\n", "Markdown fence"),
        ("  ```\n  tasks: []\n  ```\n", "Markdown fence"),
        ("It is this\n```\n[1]\n```\n", "Markdown fence"),
        ("tasks:\n  - id: a\n    verify: [x]\n \t run: x\n", "not tabs"),
        ("tasks:\n  - id: a\n  \t  run: x\n", "not tabs"),
    ],
)
def test_a_fence_or_a_tab_is_named_wherever_the_parser_stumbles(text, cause):
    assert cause in faults(text)[0]


@pytest.mark.parametrize(
    "text",
    [
        "name: x\ntasks:\n" + "  - id: a\n    run: x\n" * 200_001,
        "tasks:  # all\r\n\r\n" + "- {id: a, run: x}\r\n" * 200_001 + "name: x",
        "tasks: [\n" + "  {id: a, run: x},\n" * 200_001 + "]",
        json.dumps({"tasks": [{"id": "a", "run": "x"}] * 200_001}),
    ],
    ids=["block", "lines", "brackets", "json"],
)
def test_too_many_tasks_are_refused_without_being_parsed_as_yaml(text, monkeypatch):
    monkeypatch.delattr(yaml, "parse")
    assert "it has 200,001 tasks" in faults(text)[0]
