"""JUnit reports as test runners write them, and tests that must not go missing."""

import sys

import pytest

from tests.fleet import finish, outcomes, states

LEAN = "--disable-plugin-autoload -p no:cacheprovider"
PYTEST = f"{sys.executable} -B -m pytest {LEAN} -q --junitxml=report.xml"
# The shapes that jest-junit 17 and Node 20 write.
JEST = """<testsuites tests="2"><testsuite tests="2" failures="0" skipped="1">
<testcase classname="cart adds" name="cart adds" time="0.005"/>
<testcase classname="cart later" name="cart later" time="0"/>
<testcase classname="cart off" name="cart off" time="0"><skipped/></testcase>
</testsuite><testsuite tests="0"><testcase classname=" only" name=" only" time="0"/></testsuite>
</testsuites>"""
JEST_QUICK = """<testsuite tests="1">
<testcase name="quick" time="0"/><testcase name="later" time="0"/>
</testsuite>"""
TODO = '<testcase name="later" classname="test"><skipped type="todo"/><failure/></testcase>'
NODE = f"""<testsuites>{TODO}<testsuite tests="2" failures="1" skipped="1">
<testcase name="adds" classname="test"/>{TODO}</testsuite></testsuites>"""
UNLISTED = '<testsuite tests="1" errors="1"><testcase name="adds"/></testsuite>'
PLAIN = """<testsuite tests="2"><testcase classname="tests.test_a.TestCart" name="test_adds[a/b]"/>
<testcase classname="tests.test_a" name="test_off"><skipped/></testcase></testsuite>"""


def suite(name, inner=""):
    return (
        f'<testsuite><testcase classname="shop.{name}" name="works">{inner}</testcase></testsuite>'
    )


@pytest.mark.parametrize(
    ("report", "more", "passes", "saw"),
    [
        (JEST, {}, True, "1 tests ran, 0 failed, 3 skipped"),
        (JEST, {"must_pass": "cart later"}, False, "did not run: cart later"),
        (JEST_QUICK, {"must_pass": "quick"}, True, "1 tests ran"),
        (NODE, {"must_pass": "adds"}, True, "1 tests ran, 0 failed, 2 skipped"),
        (UNLISTED, {}, False, "1 failed"),
        (PLAIN, {"must_pass": "tests/test_a.py::TestCart::test_adds[a/b]"}, True, "1 tests ran"),
        (PLAIN, {"must_pass": ["tests.test_a.TestCart", "test_adds"]}, True, "1 tests ran"),
        (PLAIN, {"must_pass": "tests/test_a.py"}, False, "did not run: tests/test_a.py"),
        (JEST, {"must_pass": "cart"}, False, "did not run: cart"),
        (PLAIN, {"must_pass": ["test_off", "test_add"]}, False, "did not run: test_off, test_add"),
    ],
    ids=range(10),
)
def test_a_report_is_read_as_its_runner_means_it(fleet, tmp_path, report, more, passes, saw):
    (tmp_path / "written").write_text(report)
    check = {"run": "cp written report.xml", "junit": "report.xml", **more}
    run = fleet.start(tmp_path, {"id": "a", "run": "true", "verify": check})
    assert finish(run).state == ("succeeded" if passes else "failed")
    assert saw in run.task("a").attempts[0].checks[0].saw


@pytest.mark.parametrize("pattern", ["*/reports", "**/TEST-*.xml", "**/*.xml"])
def test_reports_may_be_one_for_each_class_and_only_fresh_ones_count(fleet, tmp_path, pattern):
    (reports := tmp_path / "target/reports").mkdir(parents=True)
    (reports / "TEST-Gone.xml").write_text(suite("Gone", "<failure/>"))
    (reports / "Cart.txt").write_text("Tests run: 1")
    (tmp_path / "pom.xml").write_text("<project/>")

    def seen(*suites):
        writes = [f"echo '{text}' > {reports}/TEST-{n}.xml" for n, text in enumerate(suites)]
        check = {"run": " && ".join(["test -e pom.xml", *writes]), "junit": pattern}
        finish(run := fleet.start(tmp_path, {"id": "a", "run": "true", "verify": check}))
        return [(one.passed, one.saw) for one in run.task("a").attempts[0].checks]

    assert seen(suite("Cart"), suite("Tax")) == [(True, "2 tests ran, 0 failed, 0 skipped")]
    assert seen(suite("Cart"), suite("Tax", "<error/>"))[0][0] is False
    assert seen() == [(False, f"wrote no fresh report at {pattern}")]
    assert len(list(reports.iterdir())) == 4


def test_an_agent_cannot_pass_by_having_a_test_left_out(fleet, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").write_text(
        "import code_of_ours as ours\ndef test_easy(): pass\ndef test_hard(): assert ours.WORKS"
    )
    (tmp_path / "code_of_ours.py").write_text("WORKS = False")
    check = {"run": PYTEST, "junit": "report.xml", "keep_tests": True}
    task = {"id": "fix", "agent": "x", "protect": "tests/**", "verify": check, "backoff": 0}
    run = fleet.start(tmp_path, task, defaults={"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}})

    claim = fleet.client().claim(run.claim("one", wait=60))
    assert run.result("fix.tests") == ["tests.test_a.test_easy", "tests.test_a.test_hard"]
    (tmp_path / "conftest.py").write_text("def pytest_collection_modifyitems(items): items.pop()")
    assert "did not run: tests.test_a.test_hard" in claim.submit().reason
    run.invalidate("fix.tests")  # as when a prerequisite is redone
    claim = fleet.client().claim(run.claim("one", wait=60))
    assert run.result("fix.tests") == ["tests.test_a.test_easy"]
    assert "did not run: tests.test_a.test_hard" in claim.submit().reason

    claim = fleet.client().claim(run.claim("one", wait=60))
    (tmp_path / "conftest.py").unlink()
    (tmp_path / "code_of_ours.py").write_text("WORKS = True")
    assert claim.submit().verified
    assert outcomes(run, "fix") == ["rejected", "rejected", "succeeded"]


def test_work_does_not_begin_if_its_tests_cannot_be_listed(fleet, tmp_path):
    check = {"run": "false", "junit": "report.xml", "keep_tests": True}
    run = fleet.start(tmp_path, {"id": "first", "run": "true"})
    run.extend([{"id": "a", "run": "true", "verify": check}])
    assert "cannot be listed: wrote no fresh report" in finish(run).attention[0].reason
    assert states(run) == {"first": "verified", "a.tests": "failed", "a": "waiting"}
