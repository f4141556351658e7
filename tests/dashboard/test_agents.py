"""An agent's loop as a conversation, and what it asks of an operator."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import (
    NEEDS,
    PHONE,
    alert,
    button,
    card,
    enter,
    panel,
    run_state,
    serious_faults,
    start,
)
from tests.fleet import Fleet, finish, lines, states, until
from tests.langgraph_fleet import NO_TRACING

BIG = 9007199254740993


def steps(page):
    return page.get_by_role("group", name="Steps")


def step(within, name):
    return within.get_by_role("group", name=name, exact=True)


def test_a_loop_reads_as_a_conversation_while_it_runs(client, visit, tmp_path):
    how = {"verify": {"tool": "names_receipt"}, "retries": 1, "budget": {"cost": 1}}
    run = client.start("support", args={"gate": "go"}, id="r", workspace=tmp_path, **how)
    page = visit(client.ui(), "/runs/r", viewport={"width": 1440, "height": 1700})
    expect(page.get_by_label("Live output")).to_have_text("Let me look at the order.")
    assert run.steps() == []
    (tmp_path / "go").touch()
    first = step(page, "Model model")
    expect(first).to_contain_text(re.compile(r"scripted · .* m?s · cost 0.002 · 400 in, 20 out"))
    expect(first).to_contain_text("Let me look at the order.Calls look_up")
    expect(step(page, "Tool look_up")).to_contain_text(re.compile('"A-17".*total: 40'))
    button(page, "Yes").click()
    expect(run_state(page)).to_have_text("succeeded")
    story = [
        "Refund 40 for A-17[?]Yesanswered by ",
        "Tool ?pay.*receipt R-1042its probe found the effect done",
        "Crashed in attempt 2.*Attempt 3 went on",
        "You have been refunded",
        "Sent back by a check in attempt 3.*must name the receipt",
        "Your receipt is R-1042",
    ]
    expect(steps(page)).to_contain_text(re.compile(".*".join(story), re.S))
    expect(page.get_by_text("Cost 0.008 of 1")).to_be_visible()
    assert serious_faults(page) == []
    assert lines(tmp_path / "payments") == ["A-17 40"]


def test_an_uncertain_step_takes_its_result_from_the_operator(client, visit, tmp_path):
    run = client.start("support", args={"probe": False}, id="r", workspace=tmp_path)
    page = visit(client.ui(), "/needs-you", theme="dark", viewport=PHONE)
    expect(card(page, "main")).to_contain_text(re.compile("all 40 are due.*Refund 40 for A-17[?]"))
    button(page, "Yes").click()
    expect(step(card(page, "main"), "Tool pay")).to_contain_text('"A-17", 40')
    assert serious_faults(page) == []
    button(page, "It happened").click()
    returned = page.get_by_role("dialog").get_by_label("What it returned")
    enter(returned, "receipt 7")
    button(page, "Confirm").click()
    assert "double quotes" in returned.evaluate("field => field.validationMessage")
    enter(returned, '"receipt 7"')
    button(page, "Confirm").click()
    until(lambda: run.status().state == "succeeded")
    assert run.result()["receipt"] == "receipt 7"


def test_a_question_is_a_form_made_from_its_schema(client, visit, tmp_path):
    run = start(
        client, tmp_path, *({"id": id, "tool": "ask_for_refund"} for id in ("form", "typed"))
    )
    page = visit(client.ui(), "/needs-you")
    form, typed = card(page, "form"), card(page, "typed")
    expect(form).to_contain_text("In cents")
    expect(form.get_by_label("Urgent")).to_have_value("")
    for text, fault in {str(BIG): "would round", "1,5": "whole number"}.items():
        enter(form.get_by_label("Amount"), text)
        assert fault in form.get_by_label("Amount").evaluate("field => field.validationMessage")
    enter(form.get_by_label("Amount"), "40")
    form.get_by_label("Way").select_option(label="voucher")
    form.get_by_label("Urgent").select_option(label="No")
    button(form, "Add").click()
    enter(form.get_by_label("Copies-1"), "books")
    assert serious_faults(page) == []
    button(form, "Answer").click()

    button(typed, "Type JSON instead").click()
    enter(typed.get_by_label("Your answer"), f'{{"amount": {BIG}, "way": "cash", "urgent": true}}')
    button(typed, "Answer").click()
    expect(alert(page, "'cash' is not one of")).to_be_visible()
    enter(typed.get_by_label("Your answer"), f'{{"amount": {BIG}, "way": "card", "urgent": true}}')
    button(typed, "Answer").click()
    until(lambda: run.status().state == "succeeded")
    expected = {"amount": 40, "way": "voucher", "urgent": False, "note": None, "copies": ["books"]}
    assert (run.result("form"), run.result("typed")["amount"]) == (expected, BIG)


def test_an_answer_never_goes_to_the_next_question_under_its_key(client, visit, tmp_path):
    run = client.start("ask_again", args={}, id="r", workspace=tmp_path)
    page = visit(client.ui(), "/needs-you")
    expect(card(page, "main")).to_contain_text("Pay 1?")
    page.route(NEEDS, lambda route: route.abort())
    run.answer("main", "agree", False)
    until(lambda: "1000" in finish(run).attention[0].reason)
    button(page, "Yes").click()
    expect(alert(page, "no longer asks that")).to_be_visible()
    assert [one.state for one in run.steps()] == ["done", "waiting"]


def test_a_form_sends_nothing_that_was_not_entered(client, visit, tmp_path):
    bonus = {"type": "object", "properties": {"amount": {"type": "integer", "default": 500}}}
    optional = {"anyOf": [bonus, {"type": "null"}], "default": None}
    schemas = {
        "erased": bonus,
        "optional": {"type": "object", "properties": {"bonus": optional}},
        "number": {"type": "number"},
        "choice": {"enum": ["a", "b"]},
    }
    tasks = ({"id": id, "tool": "ask_with", "args": {"schema": s}} for id, s in schemas.items())
    run = start(client, tmp_path, *tasks)
    page = visit(client.ui(), "/needs-you")
    expect(card(page, "optional").get_by_label("What the answer must fit")).to_be_visible()
    enter(amount := card(page, "erased").get_by_label("amount"), "")
    assert amount.evaluate("field => field.validity.valueMissing")
    enter(card(page, "number").get_by_label("Your answer"), "12.50")
    button(card(page, "number"), "Answer").click()
    card(page, "choice").get_by_label("Your answer").select_option(label="b")
    button(card(page, "choice"), "Answer").click()
    until(lambda: list(states(run).values()) == ["suspended"] * 2 + ["verified"] * 2)
    assert (run.result("number"), run.result("choice")) == (12.5, "b")


def test_a_ruling_does_not_outlive_what_it_was_about(client, visit, tmp_path):
    (tmp_path / "quote").write_text("1")
    run = start(
        client,
        tmp_path,
        {"id": "quote", "run": 'cp quote "$AGENTTRACE_RESULT"'},
        {"id": "ask", "needs": "quote", "tool": "ask_about_quote"},
        {"id": "pay", "needs": "quote", "approval": True, "run": "true"},
    )
    page = visit(client.ui(), "/needs-you")
    card(page, "pay").get_by_text("The results that it is given").click()
    expect(card(page, "pay").get_by_label("quote")).to_have_text("1")
    expect(card(page, "ask")).to_contain_text("Pay 1?")
    page.route(NEEDS, lambda route: route.abort())
    (tmp_path / "quote").write_text("1000")
    run.invalidate("quote")
    until(lambda: any("Pay 1000?" in item.reason for item in finish(run).attention))
    for task, name in {"ask": "Yes", "pay": "Approve"}.items():
        button(card(page, task), name).click()
        expect(alert(page, re.compile(f"{task} .*(no longer|meanwhile)"))).to_be_visible()
    assert states(run) == {"quote": "verified", "ask": "suspended", "pay": "held"}


def test_the_conversation_follows_on_a_slow_link(client, visit, tmp_path):
    run = client.start("chat_until", args={"gate": "go"}, id="r", workspace=tmp_path)
    page = visit(client.ui(), "/runs/r")
    expect(page.locator(".step").first).to_be_attached()
    page.evaluate("""() => {
        const send = Response.prototype.text
        Response.prototype.text = async function () {
            await new Promise(resolve => setTimeout(resolve, 600))
            return send.call(this)
        }
    }""")
    later = len(run.steps()) + 20
    until(
        lambda: any(
            int(name.partition("#")[2] or 0) > later
            for name in page.locator(".step code").all_inner_texts()
        )
    )
    (tmp_path / "go").touch()


def test_a_budget_that_ran_out_is_one_card_and_can_be_raised(client, visit, tmp_path):
    spenders = [{"id": id, "tool": "spender", "args": {"turns": 5}} for id in "ab"]
    run = start(client, tmp_path, *spenders, budget={"cost": 0.2})
    assert finish(run).state == "blocked"
    page = visit(client.ui())
    page.get_by_role("link", name="Needs you 1").click()
    expect(page.get_by_role("article")).to_contain_text(
        re.compile("out of budget.*Cost 0.\\d of 0.2")
    )
    button(page, "Raise the budget").click()
    enter(page.get_by_role("dialog").get_by_label("Cost"), "1.5")
    page.route(NEEDS, lambda route: route.abort())
    run.budget(cost=0.1)
    button(page, "Confirm").click()
    expect(alert(page, "meanwhile")).to_be_visible()
    page.unroute(NEEDS)
    expect(card(page, re.compile("[ab]"))).to_contain_text("of 0.1")
    button(card(page, re.compile("[ab]")), "Raise the budget").click()
    enter(page.get_by_role("dialog").get_by_label("Cost"), "1.5")
    button(page, "Confirm").click()
    until(lambda: run.status().state == "succeeded")
    assert run.budget().cost == 1.5


def test_of_many_steps_only_those_in_sight_are_read(client, visit, tmp_path):
    finish(client.start("count_up", args={"steps": 2000}, id="r", workspace=tmp_path))
    page = visit(client.ui(), "/fleet")
    asked = []
    page.on("request", lambda sent: "/steps" in sent.url and asked.append(sent.url))
    page.goto("/runs/r")
    step(page, "Tool long").get_by_text("Its result, of 293 KB").click()
    expect(step(page, "Tool long").get_by_role("button")).to_contain_text("298,007 characters left")
    enter(page.get_by_label("Go to step"), "1000")
    page.get_by_label("Go to step").press("Enter")
    expect(step(page, "Tool count#1000")).to_be_in_viewport()
    button(page, "First").click()
    expect(step(page, "Tool count")).to_be_in_viewport()
    assert page.locator(".step").count() < 50
    assert len({re.search(r"after=\d+|key=", url)[0] for url in asked}) < 15


@pytest.fixture(scope="module")
def frameworks(tmp_path_factory):
    files = (f"{name}_tools.py" for name in ("pydantic_ai", "openai_agents", "langgraph"))
    tools = ",".join(str(Path(__file__).parents[1] / file) for file in files)
    quiet = NO_TRACING | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    fleet = Fleet(tmp_path_factory.mktemp("frameworks"), AGENTTRACE_TOOLS=tools, **quiet)
    with closing(fleet.up(executors=1, verifiers=1)):
        yield fleet.client()


@pytest.mark.parametrize(
    ("tool", "args", "last_words"),
    [
        ("refund_order", {"order": "A"}, '["No such order.",{"order":"A"}]'),
        ("play_alone", {"scene": "refund", "options": {"orders": ["A"]}}, "17 dollars"),
        (
            "converse",
            {"turns": [[("pay", {"order": "A"})], "It is paid"], "options": {}},
            "It is paid",
        ),
    ],
    ids=["pydantic-ai", "openai-agents", "langgraph"],
)
def test_each_frameworks_answers_read_as_words_and_calls(
    frameworks, visit, tmp_path, tool, args, last_words
):
    finish(run := frameworks.start(tool, args=args, workspace=tmp_path))
    page = visit(frameworks.ui(), f"/runs/{run.id}", viewport={"width": 1440, "height": 1700})
    said = panel(page).locator(".step.model > p")
    expect(said.last).to_contain_text(last_words)
    expect(said.filter(has_text="Calls pay")).to_have_count(1)
    expect(panel(page).locator(".step.tool").last).to_contain_text(re.compile('pay.*"order": "A"'))
