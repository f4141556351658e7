"""A real browser on a fleet's dashboard. Each page is held to what holds for all of them."""

import re
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.fleet import PATIENCE_SECONDS, until
from tests.programs import ROOT, lacking, program

AXE = ROOT / "dashboard/node_modules/axe-core/axe.min.js"
PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
NEEDS = "**/api/v1/needs?*"
PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1440, "height": 900}


@contextmanager
def launched(name):
    """Playwright drives an ordinary Firefox through WebDriver BiDi."""
    how = {"channel": "moz-firefox"} if name == "firefox" else {}
    path = program(*PROGRAMS[name])
    if not AXE.exists():
        lacking("axe-core")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with (
        TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        playwright[name].launch(executable_path=path, downloads_path=folder, **how) as found,
    ):
        found.downloads = Path(folder)
        yield found


@contextmanager
def tab(browser, address, theme="light", **options):
    """Fails on a script error, a breach of the content policy, or a request to another host."""
    origin = urlsplit(address)._replace(path="", query="", fragment="").geturl()
    troubles = []
    with browser.new_context(**{"base_url": origin, "viewport": DESKTOP, **options}) as context:
        context.add_init_script(
            f"try {{ localStorage['agenttrace.theme'] = '{theme}' }} catch {{}}"
        )
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("console", lambda said: is_breach(said.text) and troubles.append(said))
        page.on(
            "request",
            lambda sent: (
                origin in sent.url
                or sent.url[:5] in ("file:", "data:")
                or troubles.append(sent.url)
            ),
        )
        page.goto(address)
        yield page
    assert not troubles, troubles


def is_breach(said):
    """Chromium itself tries a style attribute when highlighted text is typed over."""
    return re.search("Security.Policy", said) and "style attributes" not in said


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


def card(page, name):
    """The latest, since one that is settled keeps its place."""
    return page.get_by_role("article", name=name, exact=True).last


def alert(page, text):
    return page.get_by_role("alert").filter(has_text=text)


def confirm(within, name):
    button(within, name).click()
    button(within, "Confirm").click()


def start(client, workspace, *tasks, id="r", **plan):
    plan = {"defaults": {"effect": "idempotent"}, "tasks": tasks, **plan}
    return client.start(plan, id=id, workspace=workspace)


def enter(field, text):
    """In Firefox, Playwright's `fill` sets the value in a way that React does not notice."""
    field.select_text()
    field.evaluate(
        "(_, text) => document.execCommand(text ? 'insertText' : 'delete', false, text)", text
    )


def expect_download(page, name, content):
    """From the folder, since Playwright tells of none that a script starts in Firefox."""
    folder = page.context.browser.downloads
    earlier = set(folder.iterdir())
    button(page, name).click()

    def has_arrived():
        with suppress(FileNotFoundError):  # it is renamed once it is whole
            return content in map(Path.read_bytes, set(folder.iterdir()) - earlier)

    until(has_arrived)
