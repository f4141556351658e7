"""What was typed stays, and errors lead to their place."""

import re

from playwright.sync_api import expect

from tests.dashboard.browser import alert, button, enter, run_state, serious_faults
from tests.fleet import until
from tests.test_planner import SHELL, model, planned

PLAN = """params:
  version: {description: What to release}
  copies: {type: integer, default: 2}
tasks:
  - {id: a, tool: echo}"""


def test_after_a_refused_token_the_form_keeps_what_is_typed(client, visit):
    page = visit(client.ui().partition("#")[0])
    enter(page.get_by_label("Token"), "wrong")
    button(page, "Sign in").click()
    expect(alert(page, "unknown or was revoked")).to_be_visible()
    enter(page.get_by_label("Token"), "half")
    assert page.evaluate("localStorage['agenttrace.token']") is None, "or it would be asked again"
    page.evaluate("document.dispatchEvent(new Event('visibilitychange', {bubbles: true}))")
    page.get_by_role("heading").click()
    expect(page.get_by_label("Token")).to_have_value("half")


def test_a_plan_gets_fields_for_its_parameters_and_outlasts_the_page(client, visit):
    page = visit(client.ui(), "/new")
    page.get_by_label("Plan").fill(PLAN)
    enter(page.get_by_label("copies"), "many")
    expect(page.get_by_label("What to release")).to_have_attribute("required", "")
    enter(page.get_by_label("version"), "1.10")
    enter(page.get_by_label("Run id"), "no spaces")
    page.get_by_role("link", name="Fleet").click()
    page.goto("/new")
    expect(page.get_by_label("version")).to_have_value("1.10")
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_have_text(re.compile("^Run id: "))
    enter(page.get_by_label("Run id"), "release")
    button(page, "Start").click()
    expect(alert(page, "'copies' must be a whole number")).to_be_visible()
    assert serious_faults(page) == []
    enter(page.get_by_label("copies"), "")
    button(page, "Start").click()
    expect(run_state(page)).to_have_text("succeeded")
    assert client.run("release").status().params == {"version": "1.10", "copies": "2"}


def test_a_fault_leads_to_its_line(client, visit):
    tasks = [f"  - {{id: t{n}, run: x}}" for n in range(200)]
    tasks[100] = "  - {id: wrong, run: x, needs: c}"
    page = visit(client.ui(), "/new")
    page.get_by_label("Plan").fill("\n".join(["tasks:", *tasks]))
    expect(alert(page, "unknown dependency 'c'")).to_be_visible()
    button(page, "Line 102").click()
    expect(page.get_by_label("Plan").get_by_text("id: wrong")).to_be_in_viewport()
    page.keyboard.type("  - {id: right, run: x}")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_run_starts_from_a_goal_and_the_draft_keeps_the_typed_plan(new_fleet, visit):
    with model(planned(SHELL | {"needs": []})) as (url, asked):
        fleet = new_fleet(AGENTTRACE_MODEL="tiny", OPENAI_BASE_URL=url, no_proxy="127.0.0.1")
        page = visit(fleet.json("ui")["url"], "/new")
        page.get_by_label("Plan").fill("tasks: [{id: mine, run: x}]")
        enter(page.get_by_label("Goal"), "make a file")
        button(page, "Draft a plan").click()
        expect(page.get_by_label("Plan")).to_contain_text("touch made")
    assert "make a file" in str(asked[0]["messages"])
    for text in ("id: mine", "touch made"):
        button(page, "Swap with the plan before").click()
        expect(page.get_by_label("Plan")).to_contain_text(text)
    enter(page.get_by_label("Workspace"), str(fleet.folder))
    button(page, "Start").click()
    page.get_by_role("link", name="Needs you 1").click()
    button(page, "Approve").click()
    until((fleet.folder / "made").exists)
