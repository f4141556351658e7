"""The adapter for the OpenAI Agents SDK, on the real package."""

import asyncio
import json

import pytest

from agenttrace import Refused
from tests import openai_agents_tools as tools
from tests.fleet import Fleet, finish, lines, outcomes, reason
from tests.mock_openai import mock_openai
from tests.openai_agents_responses import mock_responses

REFUND = ["model", "lookup A", "model", "pay A", "model"]
DENIED = "Tool execution was not approved."
ERROR = "An error occurred while running the tool."
MOCKS = {"chat": mock_openai, "responses": mock_responses}
TURNS = [[("pay", {"order": "A"})], "It is paid"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openai_agents")
    fleet = Fleet(folder, AGENTTRACE_TOOLS=tools.__file__, OPENAI_AGENTS_DISABLE_TRACING="1")
    yield fleet.up(executors=1, verifiers=1)
    fleet.close()


@pytest.fixture
def play(start):
    def play(scene, tool=tools.play, again=False, fields=None, **options):
        args = {"scene": scene, "options": options} | ({"again": True} if again else {})
        return start(tool, args, **({"retries": 0} | (fields or {})))

    return play


@pytest.fixture
def ledger(tmp_path):
    return lambda: lines(tmp_path / "ledger")


def result(run):
    status = finish(run)
    assert status.state == "succeeded", status.attention
    return run.result()


def questions(run):
    [item] = finish(run).attention
    assert item.questions, item.reason
    return item.questions


def answer(run, words, value):
    question = next(question for question in questions(run) if words in question.text)
    run.answer("main", question.key, value)
    return run


def replayed(run):
    return result(answer(run, "Again?", True))


def test_killed_just_after_it_pays_it_is_probed_and_asks_no_model_twice(play, ledger):
    run = play("refund", tools.play_alone, orders=["die"])
    assert result(run) == "17 dollars; found die"
    assert ledger() == ["model", "lookup A", "model", "pay die", "probe die", "model"]
    assert outcomes(run, "main") == ["interrupted", "succeeded"]


def test_without_a_probe_an_operator_gives_the_result(play, ledger):
    run = play("refund_sync", tools.play_sync, orders=["die"], probe=False)
    [item] = finish(run).attention
    assert item.state == "uncertain"
    run.resolve("main", key=item.open_effects[0], done=True, result={"receipt": 7})
    assert result(run) == "17 dollars; {'receipt': 7}"
    assert ledger() == ["model", "lookup A", "model", "pay die", "model"]


def test_a_sync_tool_waits_for_an_approval(play, ledger):
    run = play("refund_sync", tools.play_sync, orders=["A"], approve=["pay"])
    assert result(answer(run, 'Call pay with {"order": "A"}?', True)) == "17 dollars; paid A"
    assert ledger() == REFUND


def test_one_agent_serves_many_tasks_and_its_usage_is_recorded(play, ledger):
    runs = [play("shared", again=True) for _ in range(3)]
    assert [replayed(run) for run in runs] == ["17 dollars; paid A"] * 3
    assert sorted(ledger()) == sorted(REFUND * 3)
    usage = runs[0].status().usage
    assert (usage.input_tokens, usage.output_tokens) == (300, 30)
    assert usage.cost == pytest.approx(0.00105)
    effects = {step.name.partition(":")[0]: step.effect for step in runs[0].steps()}
    assert [effects[name] for name in ("model", "lookup", "pay")] == ["none", "none", "external"]


def test_a_budget_stops_it_and_loses_nothing(play, ledger):
    run = play("refund", orders=["A"], stream=True, fields={"budget": {"tokens": 200}})
    assert "budget is reached" in reason(run)
    assert ledger() == REFUND[:3]
    run.budget(lift=True)
    assert (result(run), ledger()) == ("17 dollars; paid A", REFUND)


def test_a_stream_is_emitted_once_and_replayed_to_the_tool(play, ledger):
    run = play("refund", again=True, orders=["A"], stream=True, approve=["pay"])
    answer(run, "Call pay", True)
    assert replayed(run) == "".join(run.stream(timeout=60)) == "17 dollars; paid A"
    assert ledger() == REFUND


def test_parallel_approvals_are_answered_out_of_order(play, ledger):
    run = play("refund", orders=["A", "B", "C"], approve=["pay"])
    assert len(questions(run)) == 3
    for order, value in (("C", True), ("A", False), ("B", True)):
        answer(run, f'"{order}"', value)
    assert result(run) == f"17 dollars; {DENIED}; paid B; paid C"
    assert ledger() == ["model", "lookup A", "model", "pay C", "pay B", "model"]


def test_needs_approval_becomes_a_question(play, ledger):
    run = play("own_approvals")
    assert len(questions(run)) == 3
    for words, value in (("500", False), ('"7"', True), ("close", True)):
        answer(run, words, value)
    assert result(run) == f"given; {DENIED}; given; closed"
    assert ledger() == ["model", "give 5", "give 7", "close", "model"]


def test_an_error_is_probed_and_the_model_is_told_what_was_found(play, ledger):
    run = play("refund", again=True, orders=["drop", "bad"])
    assert replayed(run) == f"17 dollars; found drop; {ERROR}"
    assert sorted(ledger()[3:-1]) == ["declined", "pay drop", "probe bad", "probe drop"]
    assert {step.state for step in run.steps()} == {"done"}  # so that no retry runs one again


def test_what_the_model_is_told_of_an_error_is_recorded(play, ledger):
    late, broken, unreadable = replayed(play("failing", again=True))
    assert ("timed out" in late, broken, unreadable) == (True, "sorry, no", ERROR)
    assert sorted(ledger()) == ["broken", "model", "model", "slow"]


def test_structured_results_keep_their_types_in_a_replay(play, ledger):
    price, failed, odd, final = replayed(play("structured", again=True))
    assert (price, failed, final) == ("Receipt(cents=17)", repr(ERROR), "Receipt(cents=17)")
    assert "Script" in odd
    assert sorted(ledger()) == ["model", "model", "price 17", "price x"]


def test_a_cycle_of_handoffs_is_covered(play, ledger):
    assert replayed(answer(play("handoffs", again=True), "Call pay", True)) == "triage"
    assert ledger() == ["model", "model", "pay A", "model", "model"]


def test_an_agent_that_is_a_tool_has_steps_and_questions_of_its_own(play, ledger):
    run = play("delegation", again=True)
    assert [question.key.split(":")[0] for question in questions(run)] == ["delegate"] * 2
    answer(answer(run, "Call pay", True), "Call pay", False)
    assert replayed(run) == "one done; two done"
    assert sorted(ledger()) == ["model"] * 8 + ["pay A"]


def test_parallel_runs_keep_their_own_answers_in_any_order(play, ledger):
    assert replayed(play("parallel", again=True)) == {"a": "a", "b": "b", "c": "c"}
    assert sorted(ledger()) == ["model"] * 6 + ["pay A"] * 3


def test_a_step_that_is_tried_again_replays_the_runs_inside_it(play, ledger):
    assert result(play("in_a_step")) == ["17 dollars; paid A"] * 2
    assert ledger() == REFUND * 2


def test_a_changed_prompt_does_not_rewrite_the_past(play, ledger):
    assert replayed(play("new_code", again=True, change="prompt")) == "17 dollars; paid A"
    assert ledger() == REFUND


def test_a_renamed_agent_is_held_before_it_repeats_an_effect(play, ledger):
    run = answer(play("new_code", again=True, change="name"), "Again?", True)
    assert "may repeat the recorded step" in reason(run)
    assert ledger() == [*REFUND, "model"]


def test_a_rejected_agent_goes_on_in_the_same_conversation(play, ledger):
    run = play("mended", fields={"verify": tools.is_polite, "retries": 1, "backoff": 0})
    assert "say please" in result(run)
    assert ledger() == ["model", "pay A", "model", "model"]


def test_an_mcp_tool_is_a_step_with_its_servers_approval(play, ledger):
    assert replayed(answer(play("mcp", again=True), "Call ship", True)) == "shipped"
    assert ledger() == ["model", "ship A", "model"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("name", "no tool called pya. Its tools are: lookup, pay."),
        ("shell", "LocalShellTool cannot be made steps"),
        ("model", "Give the model to the agent."),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_tool_runs(play, ledger, case, words):
    assert words in reason(play("refused", case=case))
    assert set(ledger()) <= {"model"}


@pytest.mark.parametrize(
    ("api", "stream", "faults"),
    [
        ("chat", False, [429]),
        ("chat", True, [None, "cut"]),
        ("responses", False, ["cut"]),
        ("responses", True, [429, None, "cut"]),
        ("responses", True, ["end"]),
    ],
)
def test_over_http_throttles_and_cuts_are_tried_again(play, ledger, api, stream, faults):
    with MOCKS[api](TURNS, faults) as mock:
        run = play("over_http", again=True, url=mock.url, api=api, stream=stream)
        output, history = replayed(run)
    assert (output, ledger()) == ("It is paid", ["pay A"])
    assert len(mock.requests) == 2 + sum(map(bool, faults))
    assert run.status().usage.input_tokens == 200
    if stream:
        assert "".join(run.stream(timeout=60)) == "It\n" * ("cut" in faults) + "It is paid"
    if api == "responses":
        assert history[:-2] == mock.requests[-1]["input"]
    assert "Be brief" not in json.dumps([step.result for step in run.steps()])


def test_a_provider_that_only_the_run_is_given_is_refused(play, ledger):
    with mock_responses(TURNS) as mock:
        run = play("over_http", url=mock.url, api="responses", hidden=True)
        assert "durable(agent, model_provider=...)" in reason(run)
    assert ledger() == []


def test_a_wrong_key_is_not_tried_again(play):
    with mock_responses(TURNS, [401]) as mock:
        assert "401" in reason(play("over_http", url=mock.url, api="responses"))
    assert len(mock.requests) == 1


@pytest.mark.parametrize("api", MOCKS)
@pytest.mark.parametrize("model", [None, "gpt-5"])
def test_a_model_given_by_name_gets_the_same_requests_as_before(play, api, model):
    requests = []
    for plain in (True, False):
        with MOCKS[api](TURNS) as mock:
            result(play("over_http", url=mock.url, api=api, model=model, plain=plain))
        requests.append(mock.requests)
    assert requests[0] == requests[1]


def test_outside_a_task_nothing_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cast = tools.cast()
    assert asyncio.run(cast.outside()) == ("17 dollars; paid A", 1)
    with pytest.raises(Refused, match="durable already"):
        cast.durable(cast.SHARED)
    with pytest.raises(Refused, match="takes an Agent"):
        cast.durable("clerk")
