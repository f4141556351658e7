"""Real Chromium on a fleet's dashboard. Each page is held to what holds for all of them."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.fleet import PATIENCE_SECONDS
from tests.programs import ROOT, lacking, program

AXE = ROOT / "dashboard/node_modules/axe-core/axe.min.js"
PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1440, "height": 900}


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    if not AXE.exists():
        lacking("axe-core")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as found:
        yield found


@contextmanager
def tab(browser, address, **options):
    """Fails on a script error, a breach of the content policy, or a request to another host."""
    origin = urlsplit(address)._replace(path="", fragment="").geturl()
    troubles = []
    with browser.new_context(**{"base_url": origin, "viewport": DESKTOP, **options}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("console", lambda said: "Security Policy" in said.text and troubles.append(said))
        page.on(
            "request",
            lambda sent: origin in sent.url or sent.url[:5] == "file:" or troubles.append(sent.url),
        )
        page.goto(address)
        yield page
    assert troubles == []


def serious_faults(page):
    """What axe finds, and a page that is wider than the screen."""
    expect(page.get_by_text("Loading…")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    faults = [
        (page.url, fault["id"], fault["nodes"][0]["html"], fault["nodes"][0]["failureSummary"])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]
    is_too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return faults + [(page.url, "too wide")] * is_too_wide


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def node(page, task):
    return page.locator(f'[data-task="{task}"]')


def drawn(page):
    pairs = "all => all.map(one => [one.dataset.task, one.dataset.state])"
    return dict(page.locator("[data-task]").evaluate_all(pairs))


def run_state(page):
    return page.get_by_role("status", name="The run's state")


def panel(page):
    return page.get_by_role("region", name="Task")
