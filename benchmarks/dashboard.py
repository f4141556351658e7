"""How long the dashboard takes to open large runs, from navigation until one can be read.

Run it as `python benchmarks/dashboard.py [PLAN]`, where PLAN is a graph to finish and open. It
starts a fleet of its own, and needs Chromium.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright

from agenttrace import Client, Context, Run, tool

ROUNDS = 5
DESKTOP = {"width": 1440, "height": 900}
UNTIL_SEEN = """async sign => {
    while (!document.querySelector(sign)?.checkVisibility({visibilityProperty: true}))
        await new Promise(requestAnimationFrame)
}"""


@tool(effect="idempotent")
def converse(ctx: Context, steps: int) -> None:
    for number in range(steps // 2):
        ctx.step("model", lambda: "A reply of some length. " * 20, effect="none")
        ctx.step("look_up", str, number)


def runs_to_open(client: Client, folder: str) -> dict[str, tuple[Run, str]]:
    """With what is on the page once each has opened."""
    gate = {"id": "gate", "approval": True, "run": "true"}
    fan = [{"id": f"t{n}", "needs": "gate", "run": "true"} for n in range(99_999)]
    agent = client.start(converse, args={"steps": 10_000}, workspace=folder)
    runs = {
        "10,000 steps": (agent, ".step"),
        "100,000 tasks": (client.start({"tasks": [gate, *fan]}, workspace=folder), "td a"),
    }
    for plan in sys.argv[1:]:
        runs[plan] = client.start(plan, workspace=folder), "[data-task]"
    for run, _ in runs.values():
        run.wait()
    return runs


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["AGENTTRACE_HOME"] = f"{folder}/fleet"
        client = Client()
        try:
            runs = runs_to_open(client, folder)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport=DESKTOP)
            for name, (run, sign) in runs.items():
                times = []
                for _ in range(ROUNDS):
                    page.goto("about:blank")
                    address = client.ui().replace("/#", f"/runs/{run.id}#")
                    began = time.monotonic()
                    page.goto(address, wait_until="commit")
                    page.evaluate(UNTIL_SEEN, sign)
                    times.append(time.monotonic() - began)
                print(f"{name}: median {statistics.median(times):.2f} s")
        finally:
            client.down(0)


if __name__ == "__main__":
    main()
