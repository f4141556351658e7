"""A ruling goes to what was read, and its card tells the truth."""

import re

from playwright.sync_api import expect

from tests.dashboard.browser import (
    NEEDS,
    alert,
    button,
    card,
    confirm,
    enter,
    panel,
    serious_faults,
    start,
)
from tests.fleet import (
    LEDGER,
    finish,
    first_pid,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    outcomes,
    states,
    until,
)
from tests.test_planner import SHELL

BIG = 9007199254740993
REPAIR = {"when": {"exit_code": 9}, "repair": [{"id": "x", "run": "true"}]}


def held(id):
    return {"id": id, "approval": True, "tool": "echo"}


def point_at(page, target):
    """Returns a click at that place, whatever is there by then."""
    expect(target).to_be_enabled()
    expect(page.get_by_text("Loading…")).to_have_count(0)
    target.hover()

    def click():
        page.mouse.down()
        page.mouse.up()

    return click


def test_all_that_needs_an_operator_is_settled_on_one_page(client, visit, tmp_path):
    command = f"true {'long ' * 300}\u202e\u200f\U000e0041; touch approved"
    run = start(
        client,
        tmp_path,
        {"id": "pay", "effect": "external", "run": f"echo sent; {LEDGER}; {hang_once()}"},
        {"id": "once", "tool": "pay_once", "args": {"key": "card", "die": "before"}},
        {
            "id": "ask",
            "title": "Tidy up",
            "approval": True,
            "run": command,
            "verify": "test -e approved",
        },
        {"id": "no", "approval": True, "run": "touch rejected"},
        goal="Close the month",
    )
    client.procedures.add({"id": "p", "when": {"exit_code": 9}, "repair": [SHELL | {"needs": []}]})
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    page = visit(client.ui())
    page.get_by_role("link", name="Needs you 5").click()

    expect(card(page, "ask").get_by_label("run", exact=True)).to_have_text(
        command.encode("unicode_escape").decode()
    )
    expect(card(page, "ask")).to_contain_text(
        re.compile("Tidy up.*Close the month.*test -e approved")
    )
    expect(card(page, "pay")).to_contain_text("its worker died")
    expect(card(page, "pay").get_by_label("Log")).to_have_text("sent")
    assert serious_faults(page) == []
    confirm(card(page, "pay"), "It happened")
    confirm(card(page, "once"), "It did not happen")
    button(card(page, "ask"), "Approve").click()
    button(card(page, "no"), "Reject").click()
    enter(page.get_by_role("dialog").get_by_label("Reason"), "not today")
    button(page, "Confirm").click()
    button(card(page, "p"), "Approve").click()
    until(lambda: run.status().state == "failed")
    expect(card(page, "no")).to_contain_text("rejected by an operator: not today")
    confirm(page.get_by_role("article").filter(has_text="not today"), "Give the run up")
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    button(page, "Clear the settled").click()
    expect(page.get_by_role("article")).to_have_count(0)
    assert states(run) == dict.fromkeys(["pay", "once", "ask"], "verified") | {"no": "failed"}
    assert lines(tmp_path / "ledger") == ["pay", "card"]
    assert [procedure.state for procedure in client.procedures.list()] == ["approved"]


def test_an_open_question_is_dropped_when_a_later_attempt_takes_its_place(client, visit, tmp_path):
    run = start(client, tmp_path, {"id": "a", "effect": "external", "run": "kill -9 $$"})
    page = visit(client.ui())
    page.goto("/needs-you")
    button(page, "It did not happen").click()
    page.route(NEEDS, lambda route: route.abort())
    run.resolve("a", done=False)
    until(lambda: len(outcomes(run, "a")) == 2 and states(run)["a"] == "uncertain")
    page.unroute(NEEDS)
    expect(page.get_by_text("Attempt 2 began")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(alert(page, "a was settled meanwhile, so nothing was done")).to_be_visible()


def test_a_click_goes_to_the_card_that_was_read_while_others_come_and_go(client, visit, tmp_path):
    run = start(client, tmp_path, held("a"), held("b"), held("c"))
    page = visit(client.ui(), "/needs-you")
    click = point_at(page, button(card(page, "b"), "Approve"))
    run.approve("a")
    other = start(client, tmp_path, held("new"), id="other")
    expect(card(page, "a")).to_have_attribute("data-settled", "settled")
    expect(card(page, "new")).to_be_attached()
    click()
    until(lambda: states(run)["b"] == "verified")
    assert (states(run)["c"], states(other)) == ("held", {"new": "held"})


def test_revoke_stays_where_it_was_while_procedures_come_and_change(client, visit):
    for id in ("m", "n"):
        client.procedures.add(REPAIR | {"id": id})
    page = visit(client.ui(), "/memory?view=procedures")
    click = point_at(page, button(card(page, "m"), "Revoke"))
    client.procedures.add(REPAIR | {"id": "a"})
    client.procedures.approve("m")
    expect(card(page, "a")).to_be_attached()
    expect(button(card(page, "m"), "Approve")).to_be_disabled()
    click()
    until(
        lambda: [p.state for p in client.procedures.list()] == ["proposed", "revoked", "proposed"]
    )


def test_a_button_that_slides_under_the_pointer_takes_no_click(client, visit, tmp_path):
    run = start(client, tmp_path, held("a"), held("b"))
    page = visit(client.ui(), "/needs-you")
    click = point_at(page, button(card(page, "a"), "Approve"))
    card(page, "a").evaluate("card => card.style.display = 'none'")
    click()
    expect(alert(page, "has moved under the pointer")).to_be_visible()
    assert states(run) == {"a": "held", "b": "held"}
    click()
    until(lambda: states(run) == {"a": "held", "b": "verified"})


def test_what_another_operator_has_just_settled_is_refused(client, visit, tmp_path):
    run = start(client, tmp_path, held("a"), held("b"))
    client.procedures.add(REPAIR | {"id": "p"})
    page = visit(client.ui(), "/needs-you")
    expect(button(card(page, "b"), "Approve")).to_be_enabled()
    page.route(NEEDS, lambda route: route.abort())
    run.reject("a")
    client.procedures.revoke("p")
    button(card(page, "p"), "Approve").click()
    expect(alert(page, "p has been revoked meanwhile")).to_be_visible()
    button(card(page, "a"), "Approve").click()
    page.unroute(NEEDS)
    run.approve("b")
    expect(card(page, "b")).to_have_attribute("data-settled", "settled")
    expect(alert(page, re.compile("a has changed meanwhile|a was settled"))).to_be_visible()
    button(card(page, "b"), "Reject").click()
    expect(alert(page, "b was settled meanwhile")).to_be_visible()
    assert client.procedures.show("p").state == "revoked"


def test_large_numbers_keep_every_digit(client, visit, tmp_path):
    run = start(
        client,
        tmp_path,
        held("a") | {"args": {"value": {"account": BIG, "__proto__": "seen"}}},
        {"id": "pay", "effect": "external", "run": "kill -9 $$"},
    )
    page = visit(client.ui(), "/needs-you")
    expect(card(page, "a").get_by_label("args")).to_contain_text(
        re.compile(f"(?=.*account: {BIG})(?=.*__proto__: seen)", re.S)
    )
    button(card(page, "a"), "Approve").click()
    button(card(page, "pay"), "It happened").click()
    enter(page.get_by_role("dialog").get_by_label("What it returned"), f"[{BIG}, 1.0]")
    button(page, "Confirm").click()
    until(lambda: run.status().state == "succeeded")
    assert repr(run.result("pay")) == f"[{BIG}, 1.0]"
    page.goto("/runs/r?task=a")
    expect(panel(page).get_by_label("Result")).to_contain_text(f"account: {BIG}")


def test_a_plans_procedure_is_approved_again_with_its_scope_or_by_choice(client, visit, tmp_path):
    finish(start(client, tmp_path, {"id": "a", "tool": "echo"}, procedures=[REPAIR | {"id": "p"}]))
    client.procedures.revoke("p")
    page = visit(client.ui(), "/memory?view=procedures")
    button(page, "Approve for its plans").click()
    expect(card(page, "p")).to_contain_text(re.compile("approved.*For the plans that hold it"))
    assert client.procedures.show("p").scope == "plan"
    confirm(page, "Approve for all runs")
    expect(card(page, "p")).to_contain_text("For all runs")


def test_the_card_of_an_effect_says_what_each_answer_will_do(client, visit, tmp_path):
    run = start(
        client,
        tmp_path,
        {"id": "raised", "tool": "raise_in_once"},
        {"id": "died", "tool": "pay_once", "args": {"key": "other", "die": "before"}},
    )
    page = visit(client.ui(), "/needs-you")
    told = {"raised": "fails with the error that it had. Only a retry runs", "died": "is run again"}
    for task, words in told.items():
        button(card(page, task), "It did not happen").click()
        expect(page.get_by_role("dialog")).to_contain_text(words)
        button(page, "Confirm").click()
    until(lambda: states(run) == {"raised": "failed", "died": "verified"})
    assert outcomes(run, "raised") == ["failed"]


def test_a_changed_protected_file_can_be_accepted(client, visit, tmp_path):
    (tmp_path / "test").write_text("strict")
    run = start(client, tmp_path, {"id": "a", "run": "echo lax > test", "protect": "test"})
    page = visit(client.ui(), "/needs-you")
    expect(card(page, "a")).to_contain_text("protected files")
    confirm(page, "Accept the changed files and retry")
    until(
        lambda: outcomes(run, "a") == ["rejected", "succeeded"] and states(run)["a"] == "verified"
    )


def test_failures_are_listed_and_all_is_counted(client, visit, tmp_path):
    optional = {"id": "extra", "optional": True, "run": "false"}
    finish(
        start(client, tmp_path, {"id": "bad", "run": "echo no disk; false"}, optional, id="failed")
    )
    run = start(client, tmp_path, *(held(f"t{n}") for n in range(30)))
    page = visit(client.ui())
    page.get_by_role("link", name="Needs you 31").click()
    expect(page.get_by_role("article")).to_have_count(20)
    run.approve("t0")
    expect(card(page, "t0")).to_have_attribute("data-settled", "settled")
    button(page, "Show more (10 left)").click()
    expect(card(page, "bad")).to_contain_text("no disk")
    expect(page.get_by_text("30 need you.")).to_be_visible()
    expect(page.locator("[data-settled]")).to_have_count(1)


def test_a_failed_undo_takes_the_rulings_that_it_can(client, visit, tmp_path):
    run = start(
        client,
        tmp_path,
        {"id": "a", "run": "true", "undo": "false"},
        {"id": "b", "needs": "a", "run": "false"},
        on_failure="undo",
    )
    until(lambda: states(run).get("a.undo") == "failed")
    page = visit(client.ui())
    page.get_by_role("link", name="Needs you 1").click()
    expect(page.get_by_role("article")).to_have_accessible_name("a.undo")
    confirm(page, "I undid it by hand")
    until(lambda: run.status().undone)
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
