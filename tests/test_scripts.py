"""Commands of several lines, and those that are too large to start."""

import pytest

from agenttrace import Client, PlanError
from tests.fleet import finish, states

TWO_LINES = "false\ntrue\n"
LARGE = "x" * 200_000


def advice(**task):
    return Client().validate({"tasks": [{"id": "a", "effect": "none", "run": "true", **task}]})


@pytest.mark.parametrize(
    "task",
    [
        {"run": TWO_LINES},
        {"run": "make # it's first\nmake check\nset -e"},
        {"run": "cat <<END\ntext\nEND\ntrue"},
        {"verify": TWO_LINES},
        {"reconcile": "curl service > seen\ngrep -q paid seen && echo done || echo absent"},
    ],
)
def test_a_script_that_would_go_on_after_an_error_is_warned_of(task):
    assert ["stop_on_error" in line for line in advice(**task)] == [True]


@pytest.mark.parametrize(
    "script",
    [
        "true\n",
        "# why\n\nmake \\\n  all\n# done\n",
        "make &&\n  make check |\n  tee log",
        "#!/bin/sh\nset -eu\nmake\nmake check",
        "python -c '\nimport a\na.go()\n'",
        "python - <<'END'\nimport a\na.go()\nEND\n",
    ],
)
def test_one_command_on_several_lines_is_not(script):
    assert advice(run=script) == []


def test_a_script_stops_at_its_first_error_only_if_the_plan_says_so(fleet, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text('tasks: [{id: old, run: "false\\ntrue"}]')
    assert "stop_on_error" in fleet.cli("run", plan).stdout
    assert "stop_on_error" in fleet.cli("run", plan, "--detach").stderr
    run = fleet.start(
        tmp_path,
        {"id": "command", "run": TWO_LINES},
        {"id": "check", "run": "true", "verify": TWO_LINES},
        {"id": "lax", "run": TWO_LINES, "stop_on_error": False},
        {"id": "lax-check", "run": "true", "verify": {"run": TWO_LINES, "stop_on_error": False}},
        {"id": "probe", "run": "kill -9 $$", "reconcile": "false\necho absent"},
        defaults={"stop_on_error": True},
    )
    assert finish(run).warnings == []
    assert list(states(run).values()) == ["failed", "failed", "verified", "verified", "uncertain"]


@pytest.mark.parametrize(
    ("task", "params", "said"),
    [
        ({"run": "true"}, {"text": LARGE}, "the parameter 'text' has 200,0"),
        ({"tool": "echo", "verify": "true"}, {"text": "é" * 70_000}, "the parameter 'text'"),
        ({"run": "true", "env": {"A": LARGE}}, {}, "the variable 'A'"),
        ({"run": ["echo", LARGE]}, {}, "its command has 200,000"),
        ({"run": ["echo", *[LARGE[:100_000]] * 21]}, {}, "over 2,000,000"),
    ],
    ids=range(5),
)
def test_a_command_that_could_not_start_is_refused_with_its_plan(
    fleet, tmp_path, task, params, said
):
    with pytest.raises(PlanError, match=said):
        fleet.start(tmp_path, {"id": "a", **task}, params=params)
    with pytest.raises(PlanError, match=said):
        fleet.client().validate({"tasks": [{"id": "a", **task}], "params": params})


def test_a_tool_gets_a_parameter_of_any_size_and_a_command_one_at_the_limit(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "tool": "start_a_program"}, params={"text": LARGE})
    assert (finish(run).state, run.result("a")) == ("succeeded", len(LARGE))
    with pytest.raises(PlanError, match="the parameter 'text'"):
        run.extend([{"id": "b", "run": "true"}])
    most = LARGE[: 131_071 - len("AGENTTRACE_PARAM_A=")]
    assert (
        finish(fleet.start(tmp_path, {"id": "a", "run": "true"}, params={"a": most})).state
        == "succeeded"
    )
