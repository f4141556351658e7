"""Reads JUnit reports as test runners really write them, and judges them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from agenttrace.text.phrases import some

NAMES_SHOWN = 5


@dataclass
class Test:
    group: str
    name: str
    state: Literal["passed", "failed", "skipped"]
    took_no_time: bool = False
    may_be_todo: bool = False
    """Its report shows how many of some tests are only planned, but not which."""

    @property
    def id(self) -> str:
        """Jest gives both the same text."""
        return self.name if self.group in ("", self.name) else f"{self.group}.{self.name}"


def is_report(file: Path) -> bool:
    try:
        with file.open("rb") as content:
            _, root = next(ElementTree.iterparse(content, ["start"]))
    except (ElementTree.ParseError, ValueError, LookupError):
        return False
    return _tag(root) in ("testsuite", "testsuites")


def read(file: Path, name: str) -> list[Test]:
    """Raises ValueError if it is no report."""
    tests: list[Test] = []
    suites: list[tuple[int, int]] = []  # where each open one starts in `tests`, and in `excused`
    excused = 0
    try:
        with file.open("rb") as content:
            for event, element in ElementTree.iterparse(content, ["start", "end"]):
                match event, _tag(element):
                    case "start", "testsuite":
                        suites.append((len(tests), excused))
                    case "end", "testcase":
                        test, is_excused = _test(element)
                        tests.append(test)
                        excused += is_excused
                        element.clear()
                    case "end", "testsuite":
                        first, excused_before = suites.pop()
                        tests += _square_with(element, tests[first:], excused - excused_before)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{name} is no JUnit report: {error}") from None
    return tests


def names_that_ran(tests: Sequence[Test]) -> list[str]:
    return list({test.id: 0 for test in tests if test.state != "skipped" and not test.may_be_todo})


def judge(
    tests: Sequence[Test], min_tests: int, named: Sequence[str], earlier: Sequence[str]
) -> tuple[bool, str]:
    """`named` are names as people write them, and `earlier` the ids from a report."""
    ran = [test for test in tests if test.state != "skipped"]
    failed = sum(test.state == "failed" for test in ran)
    saw = f"{len(ran)} tests ran, {failed} failed, {len(tests) - len(ran)} skipped"
    if missing := _left_out(tests, named, earlier):
        return False, f"{saw}; these must pass, and did not run: {some(missing, NAMES_SHOWN)}"
    if len(ran) < min_tests:
        return False, f"{saw}; at least {min_tests} must run"
    return not failed, saw


def _test(case: ElementTree.Element) -> tuple[Test, bool]:
    """Also whether it has a failure that does not count, as Node writes for a `todo`."""
    parts = {_tag(child): child for child in case}
    has_failure = "failure" in parts or "error" in parts
    is_todo = "skipped" in parts and parts["skipped"].get("type") == "todo"
    is_skipped = "skipped" in parts or case.get("status") in ("notrun", "disabled")
    test = Test(case.get("classname", ""), case.get("name", ""), "passed", case.get("time") == "0")
    if has_failure or is_skipped:
        test.state = "failed" if has_failure and not is_todo else "skipped"
    return test, has_failure and is_todo


def _square_with(suite: ElementTree.Element, tests: list[Test], excused: int) -> list[Test]:
    """Returns failures that the suite counts and does not list."""
    # jest-junit writes a `todo` like a test that passed in no time, and leaves it out of the count.
    uncounted = len(tests) - int(suite.get("tests") or len(tests))
    suspects = [test for test in tests if test.state == "passed" and test.took_no_time]
    for place, test in enumerate(suspects if 0 < uncounted <= len(suspects) else ()):
        test.state = "skipped" if place < uncounted else test.state
        test.may_be_todo = uncounted < len(suspects)
    declared = sum(int(suite.get(kind) or 0) for kind in ("failures", "errors"))
    if declared > excused and not any(test.state == "failed" for test in tests):
        return [Test("", suite.get("name", ""), "failed")]
    return []


def _left_out(tests: Sequence[Test], named: Sequence[str], earlier: Sequence[str]) -> list[str]:
    ids: set[str] = set()
    ran: set[str] = set()
    skipped: set[str] = set()
    for test in tests if named or earlier else ():
        has_run = test.state != "skipped" or test.may_be_todo
        # pytest reports a module that it cannot import as one test, under the module's name.
        ids.update([test.id, *_starts(test.group, r"\.")] if has_run else ())
        for name in (test.id, test.name):
            (ran if has_run else skipped).update(_starts(name, r"[.\[(]"))
    whole = ran - skipped
    lacking = [name for name in named if name not in whole and _dotted(name) not in whole]
    return lacking + [name for name in earlier if name not in ids]


def _starts(name: str, joint: str) -> list[str]:
    """It, and what it is in: its module, its class, or the test whose parameters it has."""
    return [name[: end.start()] for end in re.finditer(rf"{joint}|\Z", name)]


def _dotted(name: str) -> str:
    """pytest's `tests/test_a.py::test_b[x/y]` is `tests.test_a.test_b[x/y]` in its report."""
    path, bracket, parameters = name.partition("[")
    return re.sub(r"(\.py)?::|/|#", ".", path).removesuffix(".py") + bracket + parameters


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
