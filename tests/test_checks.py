"""The verifier believes only what it sees."""

import hashlib
import sys

import pytest

from agenttrace.graph.files import digests
from agenttrace.graph.files.boundaries import Reach
from tests.fleet import finish, lines, outcomes, states, until, wait_for_file

LEAN = "--disable-plugin-autoload -p no:cacheprovider"
PYTEST = f"{sys.executable} -m pytest {LEAN} -q --junitxml=report.xml"


def report(cases):
    return f"echo '<testsuites><testsuite>{cases}</testsuite></testsuites>' > report.xml"


def test_a_task_that_exits_0_but_fails_its_check_blocks_only_its_dependents(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "liar", "run": "true", "verify": ["echo not so; false", "touch second-check"]},
        {"id": "dependent", "run": "true", "needs": "liar"},
        {"id": "sibling", "run": "true"},
    )
    status = finish(run)
    assert (status.state, status.attention[0].excerpt) == ("failed", "not so\n")
    assert states(run) == {"liar": "failed", "dependent": "waiting", "sibling": "verified"}
    assert outcomes(run, "liar") == ["rejected"]
    assert [task.checked for task in run.tasks()] == [True, False, False]
    assert b"".join(run.logs("liar", check=1)) == b"not so\n"
    assert not (tmp_path / "second-check").exists()


@pytest.mark.parametrize(
    ("check", "passes", "saw"),
    [
        ({"run": 'grep -q 7 "$AGENTTRACE_RESULT"'}, True, "status 0"),
        ({"run": "sleep 600", "timeout": "200ms"}, False, "timed out"),
        ({"file": "out", "contains": "世界"}, True, "found out"),
        (
            {"file": "o*", "sha256": hashlib.sha256("世界\n".encode()).hexdigest()},
            True,
            "found out",
        ),
        ({"file": "out", "contains": "x"}, False, "does not contain"),
        ({"file": "out", "sha256": "0" * 64}, False, "has the SHA-256"),
        ({"file": "other"}, False, "does not exist"),
        ({"result": {"type": "integer", "minimum": 7}}, True, "fits"),
        ({"result": {"minimum": 8}}, False, "less than the minimum"),
        ({"result": {"$ref": "#/missing"}}, False, "cannot be used"),
        ({"tool": "result_is", "args": {"expected": 7}}, True, "returned true"),
        ({"tool": "echo"}, True, "returned null"),
        ({"tool": "result_is", "args": {"expected": 8}}, False, "returned false"),
        ({"tool": "fail_until", "args": {"attempt": 2}}, False, "RuntimeError"),
        ({"run": report("<testcase/>"), "junit": "report.xml"}, True, "1 tests ran"),
        (
            {"run": report("<testcase/>"), "junit": "report.xml", "min_tests": 2},
            False,
            "at least 2",
        ),
        (
            {"run": report("<testcase><skipped/></testcase>"), "junit": "report.xml"},
            False,
            "1 skipped",
        ),
        (
            {"run": report("<testcase><error/></testcase>"), "junit": "report.xml"},
            False,
            "1 failed",
        ),
        ({"run": f"{PYTEST} || true", "junit": "report.xml"}, False, "0 tests ran"),
        ({"run": "touch report.xml", "junit": "report.xml"}, False, "no JUnit report"),
        ({"run": "true", "junit": "report.xml"}, False, "no fresh report"),
    ],
)
def test_a_check_says_what_it_saw(fleet, tmp_path, check, passes, saw):
    script = f'echo 世界 > out; echo 7 > "$AGENTTRACE_RESULT"; {report("<testcase/>")}'
    run = fleet.start(tmp_path, {"id": "a", "run": script, "verify": check})
    assert finish(run).state == ("succeeded" if passes else "failed")
    [seen] = run.task("a").attempts[0].checks
    assert saw in seen.saw
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "report.xml"]


def test_each_output_must_exist(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": "touch a.whl", "outputs": ["*.whl", "*.tar"]})
    assert finish(run).attention[0].reason == "outputs: *.tar is missing"


@pytest.mark.parametrize(
    ("tampering", "seen"),
    [
        ("echo pass > tests/t.py", "tests/t.py was changed"),
        ("rm tests/t.py", "tests/t.py was removed"),
        ("touch tests/conftest.py", "tests/conftest.py was added"),
    ],
)
@pytest.mark.parametrize("first_attempt_ends", ["exit 0", "exit 1"])
def test_a_protected_file_is_guarded_across_attempts(
    fleet, tmp_path, tampering, seen, first_attempt_ends
):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/t.py").write_text("assert False")
    script = f"if [ $AGENTTRACE_ATTEMPT = 1 ]; then {tampering}; {first_attempt_ends}; fi"
    run = fleet.start(tmp_path, {"id": "a", "run": script, "protect": "tests/**", "retries": 1})
    assert seen in finish(run).attention[0].reason
    assert outcomes(run, "a") == [
        "rejected" if first_attempt_ends == "exit 0" else "failed",
        "rejected",
    ]
    run.retry("a")
    assert finish(run).state == "failed"
    run.retry("a", accept_protected=True)
    assert finish(run).state == "succeeded"


def test_work_on_inputs_that_changed_meanwhile_is_done_again(fleet, tmp_path):
    (tmp_path / "in").write_text("old")
    script = f"cp in seen; echo >> started; {wait_for_file('go')}"
    run = fleet.start(tmp_path, {"id": "a", "run": script, "inputs": "in"})
    until(lambda: lines(tmp_path / "started"))
    (tmp_path / "in").write_text("new")
    (tmp_path / "go").touch()
    assert finish(run).state == "succeeded"
    assert (outcomes(run, "a"), (tmp_path / "seen").read_text()) == (
        ["rejected", "succeeded"],
        "new",
    )


def test_rewriting_an_input_needs_it_declared_as_an_output(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "declared", "run": "echo x >> a", "inputs": "a", "outputs": "a"},
        {"id": "restless", "run": "echo x >> b", "inputs": "b"},
        {"id": "effect", "run": "echo x >> c", "inputs": "c", "effect": "external"},
    )
    finish(run)
    assert states(run) == {"declared": "verified", "restless": "failed", "effect": "held"}
    assert [len(lines(tmp_path / name)) for name in "abc"] == [1, 3, 1]
    assert run.task("restless").attempts[-1].category == "unstable"
    run.approve("effect")
    finish(run)
    assert len(lines(tmp_path / "c")) == 2


@pytest.mark.parametrize(
    ("patterns", "found"),
    [
        (["**"], ["[id].txt", "src/.env", "src/a.py", "src/gen/b.py"]),
        (["src"], ["src/.env", "src/a.py", "src/gen/b.py"]),
        (["./src/**/*.py", "!src/gen"], ["src/a.py"]),
        (["!**/b.py", "src/**/*.{py,js}"], ["src/a.py"]),
        (["src/*"], ["src/.env", "src/a.py", "src/gen/b.py"]),
        (["*/g?n"], ["src/gen/b.py"]),
        (["src/*/"], ["src/gen/b.py"]),
        (["**/gen"], ["src/gen/b.py"]),
        (["{src/gen,absent}"], ["src/gen/b.py"]),
        (["src", "!*/gen"], ["src/.env", "src/a.py"]),
        (["*.txt", "![id].txt"], []),
        ([r"\[id\].txt", "src/a.py/**"], ["[id].txt"]),
        (["[id].txt", ".git/HEAD", "absent"], [".git/HEAD", "[id].txt"]),
    ],
)
def test_file_lists_take_globs_folders_and_exclusions(tmp_path, patterns, found):
    names = ["src/a.py", "src/.env", "src/gen/b.py", "src/__pycache__/a.pyc", ".git/HEAD"]
    for name in [*names, "[id].txt", "home/token"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert digests.find(tmp_path, patterns, Reach(tmp_path / "home")) == found


def test_a_protected_file_that_changes_during_the_checks_is_rejected(fleet, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "a").write_text("strict")
    task = {"run": "true", "protect": "tests"}
    caching = fleet.start(tmp_path, task | {"id": "a", "verify": "touch tests/cache"})
    assert finish(caching).state == "succeeded"
    editing = fleet.start(tmp_path, task | {"id": "a", "verify": "echo lax > tests/a"})
    assert "tests/a was changed during the checks" in finish(editing).attention[0].reason


def test_a_pattern_that_matches_nothing_is_named_in_the_evidence(fleet, tmp_path):
    (tmp_path / "there").touch()
    task = {"id": "a", "run": "true", "protect": ["there", "tset/**"], "inputs": "there"}
    run = fleet.start(tmp_path, task)
    assert finish(run).state == "succeeded"
    assert [(seen.check, seen.saw) for seen in run.task("a").attempts[0].checks] == [
        ("protected files", "no file matches tset/**"),
        ("inputs", "as declared"),
    ]


def test_a_pattern_whose_files_are_all_excluded_matches_nothing(fleet, tmp_path):
    for name in ("all/a.log", "some/a.log", "some/b.txt", "some/c.log", "gone/deep/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    patterns = ["all", "some", "gone/**", "!**/*.log", "!gone/"]
    run = fleet.start(tmp_path, {"id": "a", "run": "true", "inputs": patterns})
    assert finish(run).state == "succeeded"
    assert run.task("a").attempts[0].checks[0].saw == "no file matches all, gone/**"
