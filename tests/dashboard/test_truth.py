"""A page does not look up to date when it is not, and cuts nothing without a word."""

import re

import pytest
from playwright.sync_api import expect

from agenttrace import Conflict
from agenttrace.text.keys import key_of
from tests.dashboard.browser import (
    alert,
    button,
    enter,
    expect_download,
    node,
    panel,
    run_state,
    start,
)
from tests.fleet import finish, first_pid, frozen, hang_once, kill, states, until, wait_for_file

NIGHT_MS = 9 * 3600 * 1000


def address_from(fleet):
    return fleet.json("ui")["url"]


def test_a_run_whose_fleet_was_killed_says_so_and_can_be_resumed(new_fleet, visit, tmp_path):
    fleet = new_fleet(AGENTTRACE_LEASE_SECONDS="10").up(executors=1, verifiers=1)
    start(fleet.client(), tmp_path, {"id": "a", "run": hang_once()})
    first_pid(tmp_path / "pid")
    kill(*fleet.everything())
    page = visit(address_from(fleet))
    expect(page.get_by_role("row").last).to_contain_text("stalledno workers are running")
    said = fleet.cli("status", "r").stdout
    assert "no workers are running, so nothing moves. To go on:\n  agenttrace resume r" in said
    page.get_by_role("link", name="r", exact=True).click()
    expect(page.get_by_text("Nothing moves, since no workers are running")).to_be_visible()
    button(page, "Resume").click()
    expect(run_state(page)).to_have_text("succeeded")


def test_retry_failed_starts_the_fleet_though_it_passes_some_over(new_fleet, visit, tmp_path):
    fleet = new_fleet().up(executors=1, verifiers=1)
    tasks = [{"id": id, "effect": id, "run": "test -e fixed"} for id in ("none", "external")]
    finish(start(fleet.client(), tmp_path, *tasks))
    fleet.cli("down")
    (tmp_path / "fixed").touch()
    page = visit(address_from(fleet), "/runs/r")
    button(page, "Retry failed").click()
    expect(alert(page, "Retried 1 task, and left 1: external.")).to_be_visible()
    expect(node(page, "none")).to_have_attribute("data-state", "verified")

    with frozen(fleet.process("api")):
        expect(alert(page, "does not answer")).to_be_visible()
    expect(alert(page, "does not answer")).to_have_count(0)


def test_a_used_id_is_refused_for_another_workspace(client, visit, tmp_path):
    task = {"id": "a", "run": "touch made"}
    finish(start(client, tmp_path, task))
    (other := tmp_path / "other").mkdir()
    (tmp_path / "link").symlink_to(tmp_path)
    assert start(client, tmp_path / "link", task).status().state == "succeeded"
    with pytest.raises(Conflict, match=f"works in {tmp_path}, not in {other}"):
        start(client, other, task)
    page = visit(client.ui(), "/new")
    page.get_by_label("Plan").fill(
        "{defaults: {effect: idempotent}, tasks: [{id: a, run: touch made}]}"
    )
    enter(page.get_by_label("Workspace"), str(other))
    enter(page.get_by_label("Run id"), "r")
    button(page, "Start").click()
    expect(alert(page, "The run r exists already, so nothing was started")).to_be_visible()


def show_all(within, last):
    """Presses each "Show more" until `last` is there."""

    def is_there():
        within.get_by_role("button", name="Show more").evaluate_all(
            "all => all.forEach(b => b.click())"
        )
        return last.count()

    until(is_there)


def test_many_outputs_and_attempts_and_a_long_result_are_paged(client, visit, tmp_path):
    files = "mkdir out; cd out; for n in $(seq 1001 2005); do echo $n > $n; done"
    result = 'echo "[$(seq -s , 10000)]" > "$AGENTTRACE_RESULT"'
    run = start(
        client,
        tmp_path,
        {"id": "files", "run": f"{files}; {result}; seq 300000", "outputs": "out"},
        {"id": "tries", "tool": "wait_for", "args": {"name": "go", "seconds": 0.001}},
    )
    until(lambda: len(run.task("tries").attempts) > 102, seconds=300, pause=0.5)
    (tmp_path / "go").touch()
    finish(run)
    page = visit(client.ui(), "/runs/r?task=files")
    expect(button(page, "Show more (995 left)")).to_be_visible()
    show_all(panel(page), page.get_by_text("out/2005"))
    expect(panel(page).get_by_text("not kept")).to_have_count(5)
    expect(panel(page).get_by_label("Result")).to_contain_text("- 9999 - 10000")
    for name, content in {
        "out/1150": b"1150\n",
        "Download all of it": b"".join(run.logs("files")),
    }.items():
        expect_download(page, name, content)

    page.goto("/runs/r?task=tries")
    expect(panel(page).get_by_role("article")).to_have_count(3)
    show_all(panel(page), page.get_by_text("attempt 1 started"))
    expect(page.get_by_role("article", name="Attempt 1", exact=True)).to_be_attached()


def test_a_checks_log_is_followed_while_it_runs(client, visit, tmp_path):
    checks = [
        f"seq 500; {wait_for_file('more')}; echo halfway",
        f"{wait_for_file('go')}; echo bad; false",
    ]
    run = start(client, tmp_path, {"id": "a", "run": "true", "verify": checks})
    log = panel(visit(client.ui(), "/runs/r?task=a")).get_by_label("The check's log")
    expect(log).to_contain_text("499 500")
    (tmp_path / "more").touch()
    expect(log).to_contain_text("500 halfway")
    until(lambda: log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight < 5"))
    assert b"".join(run.logs("a", check=0)).endswith(b"500\nhalfway\n")
    (tmp_path / "go").touch()
    expect(log).to_have_text("bad")


def test_a_wait_overnight_has_its_dates_and_is_no_work(fleet, tenant, client, visit, tmp_path):
    gate = {"id": "b", "needs": "a", "approval": True, "run": "true"}
    run = start(client, tmp_path, {"id": "a", "run": "sleep 0.3"}, gate)
    finish(run)
    night = """MATCH (r:Run {key: $key})-[:HAS_TASK]->()-[:HAS_ATTEMPT]->(a), (e:Event {run: r.uid})
        SET e.at = e.at - $ms WITH DISTINCT r, a
        SET r.created = r.created - $ms, r.updated = r.updated - $ms, r.counted = r.counted - $ms,
            a.started = a.started - $ms, a.ended = a.ended - $ms"""
    fleet.store.memory(tenant).graph.send("night", night, {"key": key_of("r"), "ms": NIGHT_MS})
    run.approve("b")
    status = finish(run)
    assert (
        0.3 <= status.worked_seconds <= (status.updated - status.created).total_seconds() - 9 * 3600
    )
    page = visit(client.ui())
    expect(page.get_by_role("row").last).to_contain_text(re.compile(r"worked .* m?swaited 9 h"))
    page.goto("/runs/r?view=timeline&task=a")
    expect(page.locator(".gap")).to_contain_text("waited 9 h")
    assert button(page, "a, attempt 1: succeeded").bounding_box()["width"] > 4
    expect(panel(page).get_by_role("article")).to_be_visible()
    times = page.locator("time").all_inner_texts()
    assert len(times) > 4
    assert [
        t for t in times if not re.fullmatch(r"[A-Z][a-z]{2} \d+,( \d{4},)? \d\d:\d\d:\d\d", t)
    ] == []
    assert states(run) == {"a": "verified", "b": "verified"}
