"""The dashboard's views of runs, tasks and the fleet."""

import json
import re
import shutil
import sys

import psutil
import pytest
from playwright.sync_api import expect

from agenttrace.cli.demo import PROJECT
from tests.dashboard.browser import (
    PHONE,
    alert,
    button,
    confirm,
    drawn,
    enter,
    expect_download,
    node,
    panel,
    run_state,
    serious_faults,
    start,
)
from tests.fleet import (
    STEP_TOOLS,
    finish,
    first_pid,
    frozen,
    guard_and_slot,
    hang_once,
    kill,
    lines,
    outcomes,
    states,
    until,
    wait_for_file,
)
from tests.test_planner import SHELL, model, planned

HTML = "<img src=x onerror=alert(1)><b>bold</b>"


def test_the_demo_fails_is_repaired_and_succeeds_without_a_reload(client, visit, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    plan = (project / "plan.yaml").read_text()
    plan = plan.replace("run: grep -c", f"run: {wait_for_file('go')}; grep -c")
    plan = plan.replace("run: sed -i", f"run: {wait_for_file('mend')}; sed -i")
    (project / "plan.yaml").write_text(plan)
    page = visit(client.ui())
    expect(page.get_by_text("There are no runs yet")).to_be_visible()
    page.evaluate("window.isFirstLoad = true")
    params = {"python": sys.executable, "pause": "600"}
    run = client.start(project / "plan.yaml", id="demo", params=params)
    page.get_by_role("link", name="demo", exact=True).click()
    expect(node(page, "inspect")).to_have_attribute("data-state", "running")
    node(page, "test").click()
    expect(node(page, "inspect")).to_have_attribute("data-light", "blocker")

    (project / "go").touch()
    expect(panel(page).get_by_role("article", name="Attempt 1")).to_contain_text("FAIL: test_ign")
    repair = page.locator("[data-repair]")
    expect(repair).to_have_attribute("data-state", "running")
    expect(repair).to_contain_text("repair")
    (project / "mend").touch()
    kill(guard_and_slot(first_pid(project / "build.pid"))[1])
    expect(run_state(page)).to_have_text("succeeded")
    until(lambda: drawn(page) == states(run))

    panel(page).get_by_role("button", name=re.compile("^repair ")).click()
    evidence = panel(page).get_by_role("group", name="Evidence")
    expect(evidence).to_contain_text("Failure demo / test, attempt 1 exited with status 1")
    expect(evidence).to_contain_text("Procedure fold-case")
    expect(panel(page).locator("[data-light=evidence]")).to_have_accessible_name("Attempt 1")
    panel(page).get_by_role("button", name="attempt 2 started").click()
    for lit in (repair, node(page, "inspect")):
        expect(lit).to_have_attribute("data-light", "evidence")
    button(page, "Show impact").click()
    expect(page.locator("[data-light=affected] .name")).to_have_text(["build", "check-artifact"])

    node(page, "build").click()
    expect_download(page, "dist/wordcount.pyz", (project / "dist/wordcount.pyz").read_bytes())
    page.get_by_role("link", name="timeline").click()
    expect(button(page, "build, attempt 1: interrupted")).to_be_visible()
    expect(page.get_by_text(re.compile("build was cut off on .* took over"))).to_be_visible()
    assert serious_faults(page) == []
    assert page.evaluate("window.isFirstLoad")

    page.get_by_role("link", name="graph").click()
    page.get_by_role("slider").focus()
    for seq in range(1, run.status().seq + 1):
        page.keyboard.press("ArrowRight" if seq > 1 else "Home")
        expect(page.get_by_text(f"Event {seq} of")).to_be_visible()
        then = {task.id: task.state for task in run.tasks(at=seq)}
        until(lambda then=then: drawn(page) == then)
    page.goto("/runs/demo?at=5")
    expect(run_state(page)).to_have_text("running")
    expect(node(page, "inspect")).to_have_attribute("data-state", "ready")


def test_a_run_is_steered_from_its_page(client, visit, tmp_path):
    run = start(
        client,
        tmp_path,
        {"id": "a", "run": "test -e fixed"},
        {"id": "b", "needs": "a", "run": "true"},
        {"id": "slow", "run": "seq 50000; echo the end; sleep 600"},
    )
    page = visit(client.ui())
    page.goto("/runs/r?task=slow")
    expect(panel(page).get_by_label("Log")).to_contain_text("50000 the end")
    expect(panel(page)).to_contain_text("Without its first")
    expect(node(page, "a")).to_have_attribute("data-state", "failed")
    (tmp_path / "fixed").touch()
    button(page, "Retry failed").click()
    expect(node(page, "b")).to_have_attribute("data-state", "verified")
    button(page, "Pause").click()
    button(page, "Resume").dispatch_event("click", {"detail": 2})  # as of a double click
    expect(run_state(page)).to_have_text("paused")
    node(page, "a").press("Enter")
    confirm(panel(page), "Invalidate")
    expect(node(page, "b")).to_contain_text("stale")
    button(page, "Resume").click()
    expect(node(page, "b")).to_have_text("b verified· attempt 2")
    assert outcomes(run, "a") == ["failed", "succeeded", "succeeded"]
    panel(page).press("Escape")
    expect(node(page, "a")).to_be_focused()
    confirm(page, "Cancel")
    expect(run_state(page)).to_have_text("cancelled")


def test_it_opens_signed_in_starts_work_and_outlives_the_api(new_fleet, visit):
    with model(planned(SHELL | {"needs": []})) as (url, _):
        fleet = new_fleet(AGENTTRACE_MODEL="tiny", OPENAI_BASE_URL=url, no_proxy="127.0.0.1")
        printed = fleet.cli("ui", env={"BROWSER": "sh -c 'echo $0 > opened' %s"}).stdout
        [opened] = lines(fleet.folder / "opened")
        assert "token" not in opened, "other users can read a command line"
        page = visit(printed.split()[-1].partition("#")[0])
        page.goto(opened)
        page.get_by_role("link", name="Start a run").click()
        assert "token" not in page.url
        enter(page.get_by_label("Goal"), "make a file")
        button(page, "Draft a plan").click()
        expect(page.get_by_label("Plan")).to_contain_text("touch made")
    assert not fleet.processes("executor")
    button(page, "Start").click()
    expect(run_state(page)).to_have_text("blocked")

    page.goto("/new")
    first = {"id": "a", "run": wait_for_file("$AGENTTRACE_PARAM_FILE")}
    plan = {"params": {"file": None}, "tasks": [first, {"id": "b", "needs": "a", "run": "true"}]}
    page.get_by_label("Plan").fill(json.dumps(plan))
    enter(page.get_by_label("file required"), "go")
    enter(page.get_by_label("Workspace"), str(fleet.folder))
    enter(page.get_by_label("Run id"), "第1.5版")
    button(page, "Start").click()
    expect(node(page, "a")).to_have_attribute("data-state", "running")

    memory, api = fleet.store.memory("default"), fleet.process("api")
    with frozen(fleet.process("supervisor")):
        kill(api)
        (fleet.folder / "go").touch()
        until(lambda: memory.graph.run("第1.5版").state == "succeeded")
        assert drawn(page) == {"a": "running", "b": "waiting"}
    expect(node(page, "b")).to_have_attribute("data-state", "verified")
    seq = memory.graph.run("第1.5版").seq
    expect(page.get_by_text(f"Event {seq} of {seq} ")).to_be_visible()

    page.route("**/api/**", lambda route: route.abort())
    expect(alert(page, "does not answer")).to_be_visible()
    page.unroute("**/api/**")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect(run_state(page)).to_have_text("succeeded")
    fleet.client().tokens.revoke(next(fleet.client().tokens.list()).id)
    expect(alert(page, "revoked")).to_be_visible()


@pytest.mark.parametrize("look", [{}, {"theme": "dark", "viewport": PHONE}])
def test_a_viewer_reads_every_view_as_text_and_gets_no_control(client, visit, tmp_path, look):
    run = start(
        client,
        tmp_path,
        {"id": "bad", "title": HTML, "run": f"echo '{HTML}'; false"},
        {"id": "constructor", "tool": "remember", "args": {"fact": HTML}},
        {"id": "held", "approval": True, "run": HTML},
        {"id": "agent", "agent": HTML},
        goal=HTML,
    )
    repair = [{"id": "x", "run": HTML}]
    client.procedures.add({"id": "p", "title": HTML, "when": {"exit_code": 9}, "repair": repair})
    client.schedules.add({"name": HTML, "tasks": repair}, id="s", every="1h", workspace=tmp_path)
    run.claim(HTML)
    until(lambda: list(states(run).values()) == ["failed", "verified", "held", "running"])
    page = visit(client.ui().partition("#")[0], **look)
    enter(page.get_by_label("Token"), client.tokens.create("viewer").token + " ")
    assert serious_faults(page) == []
    button(page, "Sign in").click()
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    faults = []
    for address in (
        "/?search=BOLD&state=running",
        *(f"/runs/r?task=bad&view={view}" for view in ("graph", "timeline", "tasks", "events")),
        "/needs-you",
        *(f"/memory?view={view}" for view in ("failures", "procedures", "facts")),
        "/memory?search=bold",
        "/schedules",
        "/fleet",
    ):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(HTML)
        faults += serious_faults(page)
        expect(page.locator("main img, main b")).to_have_count(0)
        controls = re.compile(
            "Approve|Reject|Revoke|Retry|Pause|Cancel|Invalidate|Start a run|Remove|Give"
        )
        expect(page.locator("button, a").filter(has_text=controls)).to_have_count(0)
    assert faults == []
    for address, said in {"/?search=nothing": "No run matches", "/runs/x": "no run 'x'"}.items():
        page.goto(address)
        expect(page.locator("main")).to_contain_text(said)
    inject = "document.head.append(Object.assign(document.createElement('script'), {text: 'x=1'}))"
    with page.context.new_page() as other:
        other.goto("/")
        assert other.evaluate(f"{inject}; window.x") is None, "the policy stops inline scripts"


def test_large_runs_open_as_stages_and_as_a_summary(client, visit, tmp_path):
    for size in (1200, 3100):
        fan = [{"id": f"t{n}", "needs": "gate", "run": "true"} for n in range(size)]
        gate = {"id": "gate", "approval": True, "run": "true"}
        start(client, tmp_path, gate, *fan, id=f"r{size}")
    page = visit(client.ui())
    page.goto("/runs/r1200")
    expect(page.get_by_text("0 of 1,200 verified")).to_be_visible()
    node(page, "t777").click()
    expect(panel(page)).to_contain_text("Held up bygate")

    page.goto("/runs/r3100")
    page.get_by_role("link", name="3,100 waiting").click()
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("row")).to_have_count(201)
    enter(page.get_by_label("A task's id"), "t3000")
    button(page, "Open").click()
    expect(panel(page)).to_contain_text("Held up bygate")


def test_a_deep_graph_with_one_wide_stage_opens_at_a_size_that_can_be_read(client, visit, tmp_path):
    gate = {"id": "c0", "approval": True, "run": "true"}
    chain = [{"id": f"c{n + 1}", "needs": f"c{n}", "run": "true"} for n in range(40)]
    fan = [{"id": f"f{n}", "needs": "c40", "run": "true"} for n in range(200)]
    start(client, tmp_path, gate, *chain, *fan)
    page = visit(client.ui(), "/runs/r")
    expect(node(page, "c0")).to_be_in_viewport(ratio=0.99)
    until(lambda: node(page, "c0").bounding_box()["width"] > 110)


def test_the_graph_tells_branches_waits_children_undos_and_harmless_failures(
    client, visit, tmp_path
):
    run = start(
        client,
        tmp_path,
        {"id": "assess", "tool": "echo", "args": {"value": "safe"}},
        {"id": "review", "needs": "assess", "if": {"result": {"const": "risky"}}, "run": "true"},
        {"id": "book", "run": "true", "undo": "true"},
        {"id": "healthy", "wait": {"signal": "health"}},
        {"id": "parent", "tool": "parent", "args": {"numbers": [1]}},
        {"id": "extra", "optional": True, "run": "false"},
        {"id": "fatal", "run": "false"},
    )
    page = visit(client.ui(), "/runs/r")
    until(lambda: states(run)["review"] == "skipped" and states(run)["parent"] == "verified")
    expect(node(page, "review")).to_contain_text(run.task("review").reason)
    expect(node(page, "healthy")).to_contain_text(re.compile("suspended.*signal 'health'"))
    expect(page.locator(".beside").filter(has_text="calls")).to_have_count(2)
    expect(node(page, "fatal")).to_have_class("task bad")
    expect(node(page, "extra")).to_have_class("task quiet")
    for chip in ("1 failed", "1 failed, not fatal"):
        expect(page.get_by_role("link", name=chip, exact=True)).to_be_visible()
    run.undo()
    expect(node(page, "book.undo")).to_have_attribute("data-state", "verified")
    expect(page.locator(".beside").filter(has_text="undo")).to_have_count(1)
    expect(page.get_by_text("undone", exact=True)).to_be_visible()
    until(lambda: drawn(page) == states(run))


def test_a_run_shows_the_one_that_it_came_from_and_what_it_kept(client, visit, tmp_path):
    tasks = [{"id": "a", "effect": "none", "run": "true"}]
    finish(start(client, tmp_path, *tasks, id="first"))
    finish(client.start({"tasks": tasks}, id="second", from_run="first"))
    page = visit(client.ui(), "/runs/second?task=a")
    expect(panel(page)).to_contain_text("Kept from first/a#1")
    page.get_by_role("link", name="first", exact=True).click()
    expect(page.get_by_text("taken over by second")).to_be_visible()


def test_a_log_comes_first_in_the_panel_and_has_no_escape_codes(client, visit, tmp_path):
    codes = r"\033[2K\033[?25lone\033]0;title\007 \033(B\033]8;;x\033\\two\0337 \033[1;31mthreeX\b"
    (tmp_path / "say.sh").write_text(f"printf '{codes}'")
    many = [{"id": f"t{n}", "tool": "echo"} for n in range(15)]
    finish(
        start(
            client,
            tmp_path,
            *many,
            {"id": "a", "needs": [t["id"] for t in many], "run": "sh say.sh"},
        )
    )
    log = panel(visit(client.ui(), "/runs/r?task=a")).get_by_label("Log")
    expect(log).to_have_text("one two three")
    expect(log).to_be_in_viewport(ratio=0.99)


def test_the_slider_stands_still_in_the_past_and_live_follows_again(client, visit, tmp_path):
    many = [{"id": f"t{n}", "tool": "echo"} for n in range(40)]
    later = [{"id": f"l{n}", "needs": "gate", "tool": "echo"} for n in range(20)]
    run = start(client, tmp_path, *many, {"id": "gate", "approval": True, "tool": "echo"}, *later)
    before = finish(run).seq
    page = visit(client.ui(), "/runs/r?view=events&at=120")
    expect(page.get_by_role("slider")).to_have_attribute("max", str(before))
    button(page, "Earlier").click()
    run.approve("gate")
    last = finish(run).seq
    expect(page.get_by_text(f"Event 120 of {last} ")).to_be_visible()
    expect(page.get_by_role("slider")).to_have_attribute("max", str(before))
    button(page, "Live").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile(f"^{last}.*run succeeded"))


def test_schedules_show_their_next_and_last_runs(client, visit, tmp_path):
    plan = {"tasks": [{"id": "a", "tool": "echo"}]}
    client.schedules.add(plan, id="nightly", cron="0 3 1 1 *", zone="UTC", workspace=tmp_path)
    client.schedules.add(plan, id="often", every="1s", workspace=tmp_path)
    page = visit(client.ui(), "/schedules")
    nightly, often = (page.get_by_role("article", name=name) for name in ("nightly", "often"))
    expect(nightly.locator("time")).to_have_attribute("datetime", re.compile("-01-01T03:00:00"))
    expect(nightly).to_contain_text("none yet")
    expect(often.get_by_role("link", name=re.compile("^often"))).to_be_visible()
    button(often, "Pause").click()
    expect(often).to_contain_text(re.compile("paused.*next runnone.*succeeded"))
    assert serious_faults(page) == []
    confirm(nightly, "Remove")
    expect(nightly).to_have_attribute("data-settled", "removed")
    assert [(s.id, s.paused) for s in client.schedules.list()] == [("often", True)]


def test_the_fleet_shows_all_that_is_held_busy_slots_and_a_frozen_worker(
    new_fleet, visit, tmp_path
):
    pool = "a-pool-with-a-name-that-is-far-too-long-for-a-phone"
    fleet = new_fleet(AGENTTRACE_TOOLS=STEP_TOOLS).up(executors=1, verifiers=1)
    worker = psutil.Process(
        fleet.spawn("worker", "executor", "--pool", pool, env=fleet.home.addresses).pid
    )
    claimed = [{"id": f"a{n}", "agent": "do it"} for n in range(10)]
    run = start(
        fleet.client(), tmp_path, {"id": "slow", "pool": pool, "run": hang_once()}, *claimed
    )
    for _ in claimed:
        run.claim("ann")
    first_pid(tmp_path / "pid")
    page = visit(fleet.client().ui(), "/fleet", viewport=PHONE)
    button(page, "Show more (2 left)").click()
    expect(page.get_by_role("row").filter(has_text="ann").get_by_role("link")).to_have_count(10)
    holder = page.get_by_role("row").filter(has_text="r / slow")
    expect(holder).to_contain_text(re.compile(pool + r".*1 of \d"))
    assert serious_faults(page) == []
    with frozen(worker):
        until(lambda: pool not in [member.pool for member in fleet.client().fleet().members])
        expect(holder.get_by_text("silent", exact=True)).to_be_visible()
    run.cancel()
