"""The examples, run as their README says."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.fleet import finish, outcomes, until

EXAMPLES = Path(__file__).parents[1] / "examples"
NOT_SOURCE = (".*", "__pycache__", "*.egg-info", "build", "dist", "node_modules")


def copy_of(name, new_fleet, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return new_fleet(
        shutil.copytree(EXAMPLES / name, tmp_path / name), PATH=path, no_proxy="127.0.0.1"
    )


@contextmanager
def outside(script):
    with subprocess.Popen(
        [sys.executable, script, "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.kill()


def test_two_agents_share_a_refactor_and_one_that_edits_a_test_is_rejected(new_fleet, tmp_path):
    fleet = copy_of("refactor", new_fleet, tmp_path)
    cheat = "[ $AGENTTRACE_TASK$AGENTTRACE_ATTEMPT = cart1 ] && : > tests/test_cart.py"
    agent = f"{cheat} || {{ git checkout -q tests; sh ../scripted_agent.sh; }}"
    subprocess.run(
        ["sh", fleet.folder / "share.sh"],
        env=fleet.env | {"AGENT": agent},
        cwd=fleet.folder,
        check=True,
    )
    [run] = fleet.json("runs")["runs"]
    assert outcomes(fleet.client().run(run["id"]), "cart") == ["rejected", "succeeded"]
    assert all(
        "def total" in (fleet.folder / "project" / name).read_text()
        for name in ("cart.py", "invoice.py")
    )


@pytest.mark.parametrize("version", ["1.10", "bad"])
def test_a_release_is_deployed_on_approval_and_rolled_back_if_sick(new_fleet, tmp_path, version):
    fleet, is_sick = copy_of("release", new_fleet, tmp_path), version == "bad"
    with outside(fleet.folder / "services.py") as (server, url):
        params = ["--param", f"version={version}", "--param", f"server={url}"]
        status = fleet.json("run", "plan.yaml", *params, expect=3)
        run = fleet.client().run(status["id"])
        assert outcomes(run, "ci") == ["deferred"] * 3 + ["succeeded"]
        fleet.cli("approve", run.id, "deploy")
        assert fleet.json("wait", run.id, expect=int(is_sick))["undone"] is is_sick
        server.kill()
        posted = ["packages", "deployments", *["rollbacks"] * is_sick]
        assert server.stdout.read() == "".join(f"received /{to}/{version}\n" for to in posted)


def test_a_nightly_job_packs_once_and_is_skipped_when_there_is_nothing(new_fleet, tmp_path):
    fleet = copy_of("nightly", new_fleet, tmp_path)
    added = fleet.json(
        "schedule", "add", "plan.yaml", "--id", "n", "--cron", "0 3 * * *", "--zone", "Asia/Tokyo"
    )
    assert added["next"].endswith("T18:00:00Z")
    fleet.cli("schedule", "remove", "n")
    fleet.cli("schedule", "add", "plan.yaml", "--id", "nightly", "--every", "1s")
    until(lambda: len(list(fleet.folder.glob("nightly-*.json"))) > 1)
    fleet.cli("schedule", "remove", "nightly")
    first, second = map(fleet.client().run, sorted(run.id for run in fleet.client().runs())[:2])
    assert (finish(first).counts["skipped"], finish(second).counts["skipped"]) == (0, 2)
    assert [path.stem for path in fleet.folder.glob("*.tar")] == [first.id]
    assert list((fleet.folder / "uploads").iterdir()) == []


def test_an_agent_fans_out_over_500_pages_under_a_rate_limit(new_fleet, tmp_path):
    fleet = copy_of("crawl", new_fleet, tmp_path)
    with outside(fleet.folder / "website.py") as (_, url):
        status = fleet.json("run", "plan.yaml", "--tools", "tools.py", "--param", f"website={url}")
    run = fleet.client().run(status["id"])
    summary = run.result("summarise")
    assert (summary["read"], len(summary["dead"])) == (490, 10)
    assert summary["topics"] == {"otters": 245, "herons": 125, "reeds": 120}
    starts = sorted(task.attempts[0].started for task in run.tasks() if task.optional)
    assert all(
        (late - early).total_seconds() >= 1
        for early, late in zip(starts, starts[40:], strict=False)
    )


def test_the_wheel_that_our_own_plan_builds_works_outside_the_checkout(new_fleet, tmp_path):
    """Only the plan's last two tasks: the others are what is running now."""
    root, copy = EXAMPLES.parent, tmp_path / "copy"
    shutil.copytree(root, copy, symlinks=True, ignore=shutil.ignore_patterns(*NOT_SOURCE))
    (copy / ".venv").symlink_to(sys.prefix)
    plan = yaml.safe_load((copy / "examples/self/plan.yaml").read_text())
    build, wheel = plan["tasks"][-2:]
    plan["tasks"] = [build | {"needs": []}, wheel]
    run = new_fleet().up(executors=1, verifiers=1).client().start(plan, workspace=copy)
    assert finish(run).state == "succeeded", run.status().attention
    assert b"Built and checked" in b"".join(run.logs("wheel"))
