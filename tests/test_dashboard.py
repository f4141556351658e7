"""The dashboard, in Chromium, on a real fleet."""

import json
import re
import shutil
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from agenttrace.cli.demo import PROJECT
from agenttrace.text.keys import new_id
from tests.browser import (
    PHONE,
    button,
    chromium,
    drawn,
    node,
    panel,
    run_state,
    serious_faults,
    tab,
)
from tests.fleet import (
    LEDGER,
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
from tests.test_tenants import holder

HTML = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture
def visit(browser):
    with ExitStack() as tabs:
        yield lambda address, **options: tabs.enter_context(tab(browser, address, **options))


@pytest.fixture
def client(fleet):
    """An operator of an empty tenant."""
    client, _ = holder(fleet, "operator", new_id())
    yield client
    for run in client.runs():
        client.run(run.id).cancel()
        finish(client.run(run.id))
    assert client.audit().violations == []


def start(client, workspace, *tasks, id="r", **plan):
    plan = {"defaults": {"effect": "idempotent"}, "tasks": tasks, **plan}
    return client.start(plan, id=id, workspace=workspace)


def confirm(within, name):
    button(within, name).click()
    button(within, "Confirm").click()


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
    expect(evidence).to_contain_text("Failure test, attempt 1 exited with status 1")
    expect(evidence).to_contain_text("Procedure fold-case")
    expect(panel(page).locator("[data-light=evidence]")).to_have_accessible_name("Attempt 1")
    panel(page).get_by_role("button", name="attempt 2 started").click()
    for lit in (repair, node(page, "inspect")):
        expect(lit).to_have_attribute("data-light", "evidence")
    button(page, "Show impact").click()
    expect(page.locator("[data-light=affected] .name")).to_have_text(["build", "check-artifact"])

    node(page, "build").click()
    with page.expect_download() as download:
        button(page, "dist/wordcount.pyz").click()
    assert download.value.path().read_bytes() == (project / "dist/wordcount.pyz").read_bytes()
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


def test_all_that_needs_an_operator_is_settled_on_one_page(client, visit, tmp_path):
    command = f"true {'long ' * 300}\u202e; touch approved"
    run = start(
        client,
        tmp_path,
        {"id": "pay", "effect": "external", "run": f"echo sent; {LEDGER}; {hang_once()}"},
        {"id": "once", "tool": "pay_once", "args": {"key": "card", "die": "before"}},
        {"id": "ask", "approval": True, "run": command, "verify": "test -e approved"},
        {"id": "no", "approval": True, "run": "touch rejected"},
    )
    client.procedures.add({"id": "p", "when": {"exit_code": 9}, "repair": [SHELL | {"needs": []}]})
    kill(guard_and_slot(first_pid(tmp_path / "pid"))[1])
    page = visit(client.ui())
    page.get_by_role("link", name="Needs you 5").click()

    def card(name):
        return page.get_by_role("article").filter(has=page.locator(f"h3:has(:text-is('{name}'))"))

    expect(card("ask").get_by_label("run")).to_have_text(command.replace("\u202e", r"\u202e"))
    expect(card("ask")).to_contain_text("test -e approved")
    expect(card("pay")).to_contain_text("its worker died")
    expect(card("pay").get_by_label("Log")).to_have_text("sent")
    assert serious_faults(page) == []
    confirm(card("pay"), "It happened")
    confirm(card("once"), "It did not happen")
    button(card("ask"), "Approve").click(click_count=2, delay=300)
    button(card("no"), "Reject").click()
    button(page.get_by_role("article").filter(has_text="exit_code"), "Approve").click()
    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    finish(run)
    assert states(run) == dict.fromkeys(["pay", "once", "ask"], "verified") | {"no": "failed"}
    assert lines(tmp_path / "ledger") == ["pay", "card"]
    assert [procedure.state for procedure in client.procedures.list()] == ["approved"]


def test_an_open_question_is_dropped_when_a_later_attempt_takes_its_place(client, visit, tmp_path):
    run = start(client, tmp_path, {"id": "a", "effect": "external", "run": "kill -9 $$"})
    page = visit(client.ui())
    page.goto("/needs-you")
    button(page, "It did not happen").click()
    page.route("**/attention", lambda route: route.abort())
    run.resolve("a", done=False)
    until(lambda: len(outcomes(run, "a")) == 2 and states(run)["a"] == "uncertain")
    page.unroute("**/attention")
    expect(page.get_by_text("Attempt 2 began")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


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
    button(page, "Pause").click(click_count=2, delay=300)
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
        page.get_by_label("Goal").fill("make a file")
        button(page, "Draft a plan").click()
        expect(page.get_by_label("Plan")).to_have_value(re.compile("touch made"))
    assert not fleet.processes("executor")
    button(page, "Start").click()
    expect(run_state(page)).to_have_text("blocked")

    page.goto("/new")
    page.get_by_label("Plan").fill("tasks:\n  - {id: a, run: x}\n  - {id: b, run: x, needs: c}")
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Line 3.*unknown dependency 'c'"))
    assert serious_faults(page) == []
    first = {"id": "a", "run": wait_for_file("$AGENTTRACE_PARAM_FILE")}
    plan = {"params": {"file": None}, "tasks": [first, {"id": "b", "needs": "a", "run": "true"}]}
    page.get_by_label("Plan").fill(json.dumps(plan))
    page.get_by_label("Parameters").fill("file = go\n")
    page.get_by_label("Workspace").fill(str(fleet.folder))
    page.get_by_label("Run id").fill("第1.5版")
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
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.unroute("**/api/**")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect(run_state(page)).to_have_text("succeeded")
    fleet.client().tokens.revoke(next(fleet.client().tokens.list()).id)
    expect(page.get_by_role("alert")).to_contain_text("revoked")


@pytest.mark.parametrize("look", [{}, {"color_scheme": "dark", "viewport": PHONE}])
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
    run.claim(HTML)
    until(lambda: list(states(run).values()) == ["failed", "verified", "held", "running"])
    page = visit(client.ui().partition("#")[0], **look)
    page.get_by_label("Token").fill(client.tokens.create("viewer").token + " ")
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
        "/fleet",
    ):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(HTML)
        faults += serious_faults(page)
        expect(page.locator("main img, main b")).to_have_count(0)
        controls = re.compile("Approve|Reject|Revoke|Retry|Pause|Cancel|Invalidate|Start a run")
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
    button(page, "Show more").click()
    expect(page.get_by_role("row")).to_have_count(201)
    page.get_by_label("A task's id").fill("t3000")
    button(page, "Open").click()
    expect(panel(page)).to_contain_text("Held up bygate")
