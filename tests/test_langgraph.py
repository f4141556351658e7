"""LangChain agents and LangGraph graphs in tasks that are killed, suspended and rejected."""

import json
from contextlib import closing

import pytest

from agenttrace import Refused
from tests.fleet import finish, lines, outcomes, reason
from tests.langgraph_fleet import NO_TRACING, langgraph_fleet
from tests.mock_openai import mock_openai

DENIED = "The operator denied this call, so it was not made."
PAID_ONCE = ["model 0", "pay A", "model 1"]


def pay(*orders):
    return [("pay", {"order": order}) for order in orders]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with closing(langgraph_fleet(tmp_path_factory.mktemp("langgraph"))) as fleet:
        yield fleet


@pytest.fixture
def ledger(tmp_path):
    return lambda: lines(tmp_path / "ledger")


def talk(start, turns, probed=False, **options):
    return start("converse", {"turns": turns, "options": options, "probed": probed})


def asked(run):
    return [question for item in finish(run).attention for question in item.questions]


def reply(run, words, value=True):
    found = [question for question in asked(run) if words in question.text]
    assert len(found) == 1, run.task("main").reason
    run.answer("main", found[0].key, value)


def result(run):
    assert finish(run).state == "succeeded", run.task("main").reason
    return run.result()


def replayed(run):
    reply(run, "Go on")
    return result(run)


@pytest.mark.parametrize("saver", [None, "journal"])
def test_an_agent_killed_after_paying_is_probed_and_pays_once(start, tmp_path, ledger, saver):
    (tmp_path / "die").touch()
    run = talk(start, [pay("A"), "done"], probed=True, saver=saver)
    assert result(run) == ["hello", '{"found": "A"}', "done"]
    assert (ledger(), len(outcomes(run, "main"))) == (PAID_ONCE, 2)


def test_without_a_probe_an_operator_gives_the_result(start, tmp_path, ledger):
    (tmp_path / "die").touch()
    run = talk(start, [pay("A"), "done"], call_id="call_1")
    assert "'pay:call_1'" in reason(run)
    run.resolve("main", done=True, key="pay:call_1", result="receipt 7")
    assert (result(run), ledger()) == (["hello", "receipt 7", "done"], PAID_ONCE)


def test_a_tools_exception_is_probed(start):
    run = talk(start, [pay("lost"), "done"], probed=True)
    assert result(run) == ["hello", '{"found": "lost"}', "done"]


@pytest.mark.parametrize("saver", [None, "memory", "journal"])
def test_a_rejected_agent_goes_on_in_its_conversation(start, ledger, saver):
    # The same call under the same id, as some models give it, is still another call.
    turns = [pay("A"), "wrong", pay("A"), "still wrong", "mended"]
    args = {"turns": turns, "options": {"saver": saver, "call_id": "0"}}
    run = start("converse", args, verify={"tool": "is_mended"}, retries=2, backoff="10ms")
    said = ["hello", "paid A", "wrong", "mend it", "paid A", "still wrong", "mend it", "mended"]
    assert result(run) == said
    assert ledger() == [*PAID_ONCE, "model 2", "pay A", "model 3", "model 4"]


@pytest.mark.parametrize("saver", [None, "journal"])
@pytest.mark.parametrize("tool", ["converse", "converse_awaiting"])
def test_parallel_approvals_are_answered_out_of_order(start, ledger, tool, saver):
    options = {"approve": ["pay"], "saver": saver}
    run = start(tool, {"turns": [pay("A", "B", "C"), "done"], "options": options})
    assert len(asked(run)) == 3
    for order, agrees in (("C", True), ("A", False), ("B", True)):
        reply(run, f'Call pay with {{"order": "{order}"}}?', agrees)
    assert result(run) == ["hello", DENIED, "paid B", "paid C", "done"]
    assert ledger() == ["model 0", "pay C", "pay B", "model 1"]


def test_conversations_side_by_side_keep_their_own_answers(start, ledger):
    assert replayed(start("side_by_side", {})) == [["a", "to a"], ["b", "to b"]]
    assert len(ledger()) == 2


def test_a_thread_id_that_changes_holds_the_task_before_it_pays_again(start, ledger):
    reply(run := start("new_thread_each_time", {}), "Go on")
    assert "may repeat the recorded step 'pay:" in reason(run)
    assert ledger().count("pay A") == 1


def test_structured_output_is_replayed_with_its_type(start, ledger):
    assert (replayed(start("structured", {})), ledger()) == (["Refund", 17], ["model 0", "model 1"])


@pytest.mark.parametrize("saver", [None, "journal"])
def test_an_agent_delegates_and_hands_off(start, ledger, saver):
    reply(run := start("delegating", {"saver": saver}), "Call pay")
    assert replayed(run) == ["hello", "over to you", "closed"]
    assert ledger() == ["model 0", *PAID_ONCE, "model 1", "hand off", "model 0"]


@pytest.mark.parametrize("saver", ["memory", "journal"])
def test_the_frameworks_own_approvals_become_questions(start, ledger, saver):
    run = start("reviewed", {"saver": saver})
    for order, agrees in (("B", True), ("A", False), ("C", True)):
        reply(run, f'"{order}"', agrees)
    hello, denial, *rest = result(run)
    assert (hello, DENIED in denial, rest) == ("hello", True, ["paid B", "paid C", "done"])
    assert ledger() == ["model 0", "pay B", "model 1", "pay C", "model 2"]


@pytest.mark.parametrize("saver", ["memory", "journal"])
def test_each_call_of_a_delegate_needs_its_own_approval(start, ledger, saver):
    run = start("reviewed_delegate", {"saver": saver})
    reply(run, "Call pay", True)
    reply(run, "Call pay", False)
    _, paid, denial, _ = result(run)
    assert (paid, DENIED in denial, ledger().count("pay A")) == ("paid A", True, 1)
    assert len(ledger()) == 8


def test_a_retry_goes_on_past_the_effects_of_finished_nodes(start, tmp_path, ledger):
    (tmp_path / "refuse 1").touch()
    run = talk(start, [pay("A"), pay("B"), "done"], saver="journal")
    assert "no such model" in reason(run)
    (tmp_path / "refuse 1").unlink()
    run.retry("main")
    assert result(run) == ["hello", "paid A", "paid B", "done"]
    assert ledger() == [*PAID_ONCE, "model 1", "pay B", "model 2"]


@pytest.mark.parametrize("saver", ["memory", "journal"])
def test_an_external_tool_may_interrupt(start, ledger, saver):
    run = start("interrupting_tool", {"saver": saver})
    reply(run, "First?", "x")
    reply(run, "Second?", "y")
    assert replayed(run) == ["hello", "paid xy", "done"]
    assert ledger() == ["model 0", "pay xy", "model 1"]


@pytest.mark.parametrize("saver", [None, "journal"])
def test_usage_is_recorded_and_a_budget_stops_the_agent(start, ledger, saver):
    args = {"turns": [pay("A"), "done"], "options": {"saver": saver}}
    run = start("converse", args, budget={"tokens": 100})
    assert ("budget is reached" in reason(run), ledger()) == (True, ["model 0"])
    run.budget(tokens=1000)
    assert (result(run)[-1], ledger()) == ("done", PAID_ONCE)
    usage = run.status().usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost > 0) == (200, 20, True)


def test_a_misspelt_approval_is_refused_before_any_tool_runs(start, ledger):
    run = talk(start, [pay("A"), "done"], approve=["pya"])
    assert "Durability names pya, but the tools are pay" in reason(run)
    assert "pay A" not in ledger()


def test_a_stream_over_http_outlasts_a_throttle_and_a_cut(start, ledger):
    with mock_openai([pay("A"), "It is paid"], [429, None, "cut"]) as server:
        run = start("over_http", {"url": server.url})
        assert replayed(run) == "It is paid"
    assert (len(server.requests), ledger()) == (4, ["pay A"])
    assert "".join(run.stream(timeout=30)).endswith("It is paid")
    assert run.status().usage.input_tokens == 200


def test_an_mcp_tool_is_called_once(start, ledger):
    assert (replayed(start("over_mcp", {})), ledger()) == (["hello", "paid A", "done"], PAID_ONCE)


@pytest.mark.parametrize(("records_model", "calls"), [(True, 3), (False, 5)])
def test_a_hand_built_graph_pays_once(start, ledger, records_model, calls):
    run = start("hand_built", {"records_model": records_model})
    assert replayed(run) == ["hello", "paid A", "paid A"]
    assert (ledger().count("pay A"), len(ledger())) == (1, calls)


def test_each_invoke_resumes_where_it_was_and_takes_its_input_once(start, tmp_path, ledger):
    (tmp_path / "die").touch()
    reply(run := start("two_runs", {}), "Go on")
    nodes = ["a", "die", "b"]
    first = ["one", *nodes]
    assert replayed(run) == [first, [*first, "edit"], [*first, "edit", "two", *nodes]]
    assert ledger() == nodes * 2


def test_finished_nodes_of_a_subgraph_and_beside_it_do_not_run_again(start, ledger):
    assert (
        sorted(replayed(start("nested_graphs", {})))
        == sorted(ledger())
        == ["a", "b", "beside", "wait"]
    )


@pytest.mark.parametrize("by_id", [True, False])
def test_a_replayed_answer_does_not_go_to_the_next_interrupt(start, ledger, by_id):
    run = start("questions", {"by_id": by_id})
    for number, question in enumerate(("first?", "second?", "third?"), 1):
        reply(run, question, number)
    assert (result(run), ledger()) == (["a", 1, "b", 2, 3, "c"], ["a", "b", "c"])


def test_a_replay_does_not_pass_a_breakpoint(start, ledger):
    run = start("breakpoints", {})
    reply(run, "Run b?", True)
    reply(run, "Run c?", False)
    assert result(run) == ledger() == ["a", "b"]


def test_a_delta_channel_is_rebuilt_for_each_run(start, ledger):
    first = ["one", "a", "b"]
    assert replayed(start("deltas", {})) == [first, [*first, "two", "a", "b"]]
    assert ledger() == ["a", "b"] * 2


def test_the_tasks_of_an_entrypoint_run_once(start, ledger):
    reply(run := start("functional", {}), "first?", 1)
    reply(run, "last?", 2)
    assert (replayed(run), ledger()) == (["a", 1, "b", 2], ["a", "b"])


def test_an_update_and_a_fork_are_applied_once(start):
    edited = ["a", "edit", "yes"]
    assert replayed(start("edited_and_forked", {})) == [[*edited, "b"], [*edited, "fork", "b"]]


def test_a_journal_grows_in_proportion_to_the_conversation(start):
    def size(turns):
        run = start("long_talk", {"turns": turns})
        assert result(run) == 2 * turns + 2
        return sum(step.result_bytes for step in run.steps())

    assert 8 * 2000 < size(24) < 3 * size(8)


def test_a_checkpoint_keeps_a_secret_out_and_gives_it_back(start, ledger):
    run = start("keep_secret", {}, secrets=["STEP_SECRET"])
    assert (replayed(run), ledger()) == (True, ["a"])
    journal = json.dumps([step.result for step in run.steps()], ensure_ascii=False)
    assert ("支付" in journal, "0123456789abcdef" in journal) == (True, False)


def test_saving_only_at_the_exit_is_refused(start):
    assert 'Use "sync"' in reason(start("saved_at_exit", {}))


def test_outside_a_task_nothing_changes(tmp_path, monkeypatch, ledger):
    monkeypatch.chdir(tmp_path)
    for name, value in NO_TRACING.items():
        monkeypatch.setenv(name, value)
    from tests import langgraph_tools as tools

    agent = tools.make_agent([pay("A"), "done", "again"], saver="journal", approve=["pay"])
    agent.invoke(tools.say("hello"), tools.THREAD)
    said = tools.texts(agent.invoke(tools.say("more"), tools.THREAD))
    assert said == ["hello", "paid A", "done", "more", "again"]
    assert ledger() == [*PAID_ONCE, "model 2"]
    with pytest.raises(Refused, match="names pya"):
        tools.Durability(approve=["pya"]).tool_node([tools.pay])
