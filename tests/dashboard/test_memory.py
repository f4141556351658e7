"""Finding, comparing and judging what all runs have left."""

import re

from playwright.sync_api import expect

from tests.dashboard.browser import button, card, enter, node, panel, serious_faults, start
from tests.fleet import finish

MISSING = "ModuleNotFoundError: No module named '{}'"


def failing(module):
    return {
        "id": "t",
        "run": f'test -e fixed || (echo starting; echo "{MISSING.format(module)}"; exit 1)',
    }


def fail(client, folder, id, module="yamlish", **plan):
    (folder / id).mkdir()
    finish(run := start(client, folder / id, failing(module), id=id, **plan))
    return run


def test_a_failure_is_found_by_signature_run_and_prefix_with_one_count(client, visit, tmp_path):
    signature = fail(client, tmp_path, "first").task("t").attempts[0].signature
    fail(client, tmp_path, "second", name="quarterly-report")
    page = visit(client.ui(), "/memory")
    search, found = page.get_by_role("searchbox"), page.get_by_role("article")
    expect(found.get_by_role("heading")).to_have_text(MISSING.format("yamlish"))
    expect(found).to_contain_text("2 times")
    for text in (signature, signature[:6], "first", "quarterly", "yaml"):
        enter(search, "nothing")
        search.press("Enter")
        expect(page.get_by_text("Nothing matches.")).to_be_visible()
        enter(search, text)
        search.press("Enter")
        expect(found).to_contain_text("2 times")
    fail(client, tmp_path, "third")
    search.press("Enter")
    expect(found).to_contain_text("3 times")
    enter(search, "")
    expect(page).to_have_url(re.compile("/memory$"))
    expect(search).to_be_focused()


def test_only_the_failure_that_was_mended_is_resolved(client, visit, tmp_path):
    fix = {"id": "fix", "when": {"exit_code": 1}, "repair": [{"id": "x", "run": "touch fixed"}]}
    assert fail(client, tmp_path, "mended", procedures=[fix]).status().state == "succeeded"
    page = visit(client.ui(), "/memory")
    expect(page.locator(".state.good")).to_have_text("resolved by fix")
    client.prune(older_than=0)
    page.reload()
    expect(page.get_by_text("mended / t (pruned)")).to_be_visible()
    expect(page.get_by_role("link", name="mended")).to_have_count(0)

    fail(client, tmp_path, "mended-not")
    page.reload()
    expect(page.get_by_role("article")).to_contain_text(
        re.compile("unresolved.*Another time, fix mended it")
    )
    expect(page.locator(".state.good")).to_have_count(0)
    page.get_by_role("link", name="fix", exact=True).click()
    expect(card(page, "fix")).to_contain_text("touch fixed")
    page.goto("/runs/mended-not?task=t")
    expect(panel(page).get_by_text("mended / t, attempt 1 (pruned)")).to_be_visible()


def test_similar_failures_stand_side_by_side_and_are_judged(client, visit, tmp_path):
    fail(client, tmp_path, "old", "tomlish")
    run = fail(client, tmp_path, "new")
    page = visit(client.ui(), "/runs/new?task=t")
    like = card(page, "Like old / t")
    expect(like).to_contain_text("only similar")
    sides = [like.get_by_label(name) for name in ("This failure", "The earlier one")]
    expect(sides[0]).to_have_text(f"starting {MISSING.format('yamlish')}")
    expect(sides[1]).to_have_text(f"starting {MISSING.format('tomlish')}")
    assert sides[0].bounding_box()["y"] == sides[1].bounding_box()["y"]
    assert serious_faults(page) == []
    for name, same in {"Same": True, "Not the same": False}.items():
        button(like, name).click()
        expect(like).to_contain_text(f"judged {'' if same else 'not '}the same")
        assert [(one.same, one.judged) for one in run.why("t").similar] == [(same, True)]


def test_an_archived_run_opens_and_its_failure_still_leads_to_it(client, visit, tmp_path):
    run = fail(client, tmp_path, "old")
    client.archive()
    page = visit(client.ui(), "/memory?search=old")
    expect(page.get_by_role("article")).to_contain_text("unresolved")
    page.get_by_role("link", name="old / t").click()
    expect(node(page, "t")).to_have_attribute("data-state", "failed")
    expect(panel(page).get_by_label("Log")).to_contain_text("yamlish")
    expect(page.get_by_text("archived", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="Needs you", exact=True)).to_be_visible()
    assert run.status().archived
    (tmp_path / "old/fixed").touch()
    button(page, "Retry").click()
    expect(node(page, "t")).to_have_attribute("data-state", "verified")
