"""The Pydantic AI adapter, on the real package and a real fleet."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.fleet import Fleet, finish, lines, outcomes, reason, until
from tests.mock_openai import mock_openai

REFUNDED = ["model 0", "lookup unknown", "model 1", "pay fatal", "model 2"]
DENIED = "The tool call was denied."


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    tools = str(Path(__file__).with_name("pydantic_ai_tools.py"))
    fleet = Fleet(tmp_path_factory.mktemp("pydantic_ai"), AGENTTRACE_TOOLS=tools)
    yield fleet.up(executors=1, verifiers=1)
    fleet.close()


@pytest.fixture
def start(fleet, tmp_path):
    """By name, since the framework takes seconds to import."""

    def start(tool, args=None, **fields):
        return fleet.start(tmp_path, {"id": "main", "tool": tool, "args": args or {}, **fields})

    return start


@pytest.fixture
def ledger(tmp_path):
    return lambda: lines(tmp_path / "ledger")


def questions(run):
    assert finish(run).state == "blocked", reason(run)
    return [step for step in run.steps() if (step.kind, step.state) == ("ask", "waiting")]


def answer(run, about, value=True):
    [question] = [step for step in questions(run) if about in step.arguments]
    run.answer("main", question.name, value)


def result(run):
    assert finish(run).state == "succeeded", reason(run)
    return run.result()


def replayed(run):
    answer(run, "Go on?")
    found = result(run)
    assert len(outcomes(run, "main")) > 1
    return found


def test_killed_after_paying_it_is_probed_pays_once_and_asks_no_model_twice(start, ledger):
    run = start("refund_order", {"order": "fatal", "probe": True})
    assert result(run)[-1] == {"order": "fatal"}
    assert ledger() == REFUNDED
    assert [(step.name.split(":")[0], step.effect) for step in run.steps()] == [
        ("agent", "none"),
        ("model", "none"),
        ("lookup", "none"),
        ("model", "none"),
        ("pay", "external"),
        ("model", "none"),
    ]
    usage = run.status().usage
    assert (usage.input_tokens, usage.output_tokens) == (300, 30)
    assert usage.cost > 0


def test_without_a_probe_an_operator_gives_the_tools_plain_result(start, ledger):
    run = start("refund_order", {"order": "fatal"})
    [item] = finish(run).attention
    assert item.state == "uncertain"
    run.resolve("main", key=item.open_effects[0], done=True, result={"order": "by hand"})
    assert result(run)[-1] == {"order": "by hand"}
    assert ledger() == REFUNDED


def test_a_tools_exception_fails_the_task_and_names_the_step(start, ledger):
    run = start("refund_order", {"order": "broken"}, retries=0)
    why = reason(run)
    [step] = [step for step in run.steps() if step.state == "failed"]
    assert f"The step {step.name!r} failed: ConnectionError: the line dropped" in why
    assert run.task("main").state == "failed"
    assert ledger().count("pay broken") == 1


def test_a_tools_exception_reaches_its_probe(start):
    assert result(start("refund_order", {"order": "broken", "probe": True}))[-1] == {
        "order": "broken"
    }


def test_parallel_calls_are_approved_out_of_order_while_the_prompt_changes(start, ledger):
    run = start("three_approvals")
    assert len(questions(run)) == 3
    answer(run, '"C')
    until(lambda: "pay C" in ledger())
    answer(run, '"A', False)
    answer(run, '"B')
    assert result(run) == ["denied", "success", "success"]
    assert ledger() == ["model 0", "pay C", "pay B", "model 1"]


def test_a_sync_tool_can_run_an_agent_that_asks(start, ledger):
    run = start("approvals_sync")
    answer(run, "pay")
    assert result(run) == [{"order": "A"}]
    assert ledger() == ["model 0", "pay A", "model 1"]


def test_the_frameworks_own_approvals_become_questions(start, ledger):
    run = start("own_approvals")
    answer(run, "ship")
    answer(run, "pay", False)
    assert sorted(result(run)) == [DENIED, "shipped"]
    assert ledger() == ["model 0", "ship A", "model 1"]


def test_a_resume_token_is_the_name_of_a_signal(start, ledger):
    run = start("resumed_by_token")
    until(lambda: run.task("main").state in ("suspended", "failed"))
    token, call = ledger()[-1].split()
    run.signal(token, {"approvals": {call: True}})
    assert result(run) == [{"order": "A"}]
    assert ledger() == ["model 0", f"{token} {call}", "pay A", "model 1"]


def test_structured_output_and_its_retry_are_replayed(start, ledger):
    assert replayed(start("structured_output")) == "A"
    assert ledger() == ["model 0", "model 1"]


def test_a_delegate_has_steps_questions_and_usage_of_its_own(start, ledger):
    run = start("with_delegate")
    answer(run, "pay")
    assert result(run) == [[{"order": "A"}]]
    assert ledger() == ["model 0", "clerk 0", "pay A", "clerk 1", "model 1"]
    assert run.status().usage.input_tokens == 400


def test_runs_under_gather_keep_their_own_answers(start, ledger):
    assert replayed(start("branches")) == {"a": ["a"], "b": ["b"], "c": ["c"]}
    assert len(ledger()) == 12


def test_toolsets_need_no_id_and_may_come_late(start, ledger):
    run = start("any_toolset")
    answer(run, "bank_pay")
    assert replayed(run) == [{"order": name} for name in ("bank_pay", "late", "given")]
    assert ledger()[1::2] == ["pay bank_pay", "pay late", "pay given"]
    assert len(ledger()) == 7


def test_an_mcp_tool_is_called_once(start, ledger):
    assert replayed(start("with_mcp")) == ["paid A"]
    assert ledger() == ["model 0", "pay A", "model 1"]


def test_a_name_that_is_no_tool_is_refused_before_the_model_is_asked(start, ledger):
    assert "names pya, but the tools of the agent" in reason(start("misspelt", retries=0))
    assert ledger() == []


def test_a_fallback_takes_the_same_way_on_a_replay(start, ledger):
    assert replayed(start("falling_back")) == []
    assert ledger() == ["down", "spare 0"]


def test_each_run_may_be_given_a_model_object(start, ledger):
    replayed(start("given_models"))
    assert sorted(ledger()) == ["a 0", "b 0", "c 0", "d 0"]


def test_a_stream_of_events_can_wait_for_an_approval(start, ledger):
    run = start("streamed_approval")
    answer(run, "pay")
    assert result(run).count("function_tool_result") == 1
    assert ledger() == ["pay a"]


def test_a_budget_stops_the_agent_and_loses_nothing(fleet, tmp_path, ledger):
    task = {"id": "main", "tool": "refund_order", "args": {"order": "A"}}
    run = fleet.start(tmp_path, task, budget={"tokens": 200})
    assert finish(run).state == "blocked"
    assert ledger() == REFUNDED[:3]
    run.budget(tokens=1000)
    assert result(run)[-1] == {"order": "A"}
    assert ledger() == [*REFUNDED[:3], "pay A", "model 2"]


def test_a_rejected_agent_goes_on_in_its_conversation(start, ledger):
    run = start("mending", verify={"result": {"const": "polite"}}, retries=1)
    assert result(run) == "polite"
    assert ledger() == ["model 1", "model 3"]


def test_a_throttle_is_waited_out_and_a_cut_stream_is_asked_for_again(start, ledger):
    turns = [[("pay", {"order": "A"})], "It is paid"]
    with mock_openai(turns, [429, None, "cut"]) as server:
        run = start("asking_over_http", {"url": server.url, "stream": True})
        assert replayed(run) == "It is paid"
    assert (len(server.requests), ledger()) == (4, ["pay A"])
    assert "".join(run.stream("main")).endswith("It is paid")
    assert run.status().usage.input_tokens == 200


def test_a_cut_answer_is_retried_and_a_wrong_key_is_not(start):
    with mock_openai(["Hello"], ["cut", 401]) as server:
        why = reason(start("asking_over_http", {"url": server.url}, retries=0))
    assert "status_code: 401" in why
    assert "The step 'model:support:" in why
    assert len(server.requests) == 2


def test_outside_a_task_nothing_changes():
    from tests import pydantic_ai_tools as tools

    output = asyncio.run(tools.approving.run("go")).output
    assert json.loads(output) == [{"order": order} for order in "ABC"]
