"""Each kind of check. A check says what it saw, whether it passed or not."""

import json
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from agenttrace.graph.attention import describe
from agenttrace.graph.database import persist
from agenttrace.graph.plan.models import Check
from agenttrace.graph.views import CheckView
from agenttrace.workers import files
from agenttrace.workers.job import Job
from agenttrace.workers.steps import run_step
from agenttrace.workers.trail import size_of, store_file

MAX_SEEN_CHARACTERS = 500

type Observation = tuple[bool, str]


def run_check(job: Job, check: Check) -> CheckView:
    job.clear_log()
    began = time.monotonic()
    try:
        if check.file is not None:
            passed, saw = _file(job, check, check.file)
        elif check.result is not None:
            passed, saw = _result(job, check.result)
        else:
            passed, saw = _step(job, check)
    except OSError as error:
        passed, saw = False, str(error)
    name = describe(check)
    log = persist(lambda: store_file(job.memory.blobs, job.log))
    return CheckView(
        check=name[:MAX_SEEN_CHARACTERS],
        passed=passed,
        saw=job.mask.text(saw)[:MAX_SEEN_CHARACTERS],
        ms=round((time.monotonic() - began) * 1000),
        log=log,
    )


def _step(job: Job, check: Check) -> Observation:
    report = job.cwd / check.junit if check.junit else None
    with _set_aside(job, report):
        ending = run_step(job, check, check.timeout)
        if ending.failure:
            return False, ending.failure.message
        if report and not report.is_file():
            return False, f"wrote no fresh report at {report.name}"
        if report:
            with job.reach.pinned(report) as pinned:
                return _junit(pinned, report.name, check.min_tests)
    if check.tool:
        return ending.value != "false", f"returned {ending.value}"
    return True, "exited with status 0"


@contextmanager
def _set_aside(job: Job, report: Path | None) -> Iterator[None]:
    """Hide an earlier report, so that whatever is there afterwards is fresh."""
    if report is None or not report.is_file():
        yield
        return
    with job.reach.pinned(report.parent) as folder:
        report = folder / report.name
        hidden = report.rename(folder / f".{report.name}.earlier")
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                hidden.unlink() if report.exists() else hidden.rename(report)


def _junit(report: Path, name: str, min_tests: int) -> Observation:
    ran = skipped = failed = declared_failed = 0
    try:
        for _, element in ElementTree.iterparse(report):
            tag = element.tag.rpartition("}")[2]
            if tag == "testcase":
                parts = {child.tag.rpartition("}")[2] for child in element}
                was_skipped = "skipped" in parts or element.get("status") in ("notrun", "disabled")
                failed += bool(parts & {"failure", "error"})
                skipped += was_skipped
                ran += not was_skipped
                element.clear()
            elif tag == "testsuite":
                counts = (int(element.get(kind) or 0) for kind in ("failures", "errors"))
                declared_failed = max(declared_failed, sum(counts))
    except (ElementTree.ParseError, ValueError) as error:
        return False, f"{name} is no JUnit report: {error}"
    failed = max(failed, declared_failed)
    saw = f"{ran} tests ran, {failed} failed, {skipped} skipped"
    if ran < min_tests:
        return False, f"{saw}; at least {min_tests} must run"
    return not failed, saw


def _file(job: Job, check: Check, pattern: str) -> Observation:
    job.reach.require(job.cwd / pattern, job.cwd)
    if check.contains is None and check.sha256 is None and os.path.isdir(job.cwd / pattern):
        return True, "the folder exists"
    found = files.find(job.cwd, [pattern], job.reach)
    if not found:
        return False, "it does not exist"
    for name in found:
        if check.contains and not _contains(job, name, check.contains.encode()):
            return False, f"{name} does not contain {check.contains!r}"
        if check.sha256 and (digest := files.sha256(job.cwd / name, job.reach)) != check.sha256:
            return False, f"{name} has the SHA-256 {digest}"
    return True, f"found {', '.join(found)}"


def _contains(job: Job, name: str, wanted: bytes) -> bool:
    with job.reach.pinned(job.cwd / name) as path:
        if not size_of(path):
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as found:
            return found.find(wanted) >= 0


def _result(job: Job, schema: dict[str, Any]) -> Observation:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    from agenttrace.graph.plan.schemas import validator

    result = json.loads(job.load(job.claim.attempt.result))
    try:
        error = best_match(validator(schema).iter_errors(result))
    except (Unresolvable, RecursionError) as unusable:
        return False, f"the schema cannot be used: {unusable}"
    if error is None:
        return True, "the result fits the schema"
    return False, f"{error.json_path}: {error.message}"
