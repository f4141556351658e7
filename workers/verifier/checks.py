"""Each kind of check. A check says what it saw, whether it passed or not."""

import json
import os
import re
import time
from typing import Any

from agenttrace.graph.database.connection import persist
from agenttrace.graph.files import digests
from agenttrace.graph.files.searching import Search
from agenttrace.plan.steps import Check
from agenttrace.plan.test_lists import listers_of
from agenttrace.plan.wording import describe
from agenttrace.text.keys import key_of
from agenttrace.text.phrases import printable
from agenttrace.views.runs import CheckView
from agenttrace.workers.job import Job
from agenttrace.workers.junit import finding, reading
from agenttrace.workers.tools.invoking import run_step
from agenttrace.workers.tools.logs import store_log
from agenttrace.workers.tools.time_limit import TimedOut, limited

MAX_SEEN_CHARACTERS = 500
CHUNK_BYTES = 1 << 20

type Observation = tuple[bool, str]


class Unusable(Exception):
    pass


def run_check(job: Job, check: Check) -> CheckView:
    job.clear_log()
    began = time.monotonic()
    try:
        if refusal := job.refusal():
            passed, saw = False, refusal
        elif check.file is not None:
            with limited(job.runner.guard, check.timeout):
                passed, saw = look_at_file(job, check, check.file)
        elif check.result is not None:
            passed, saw = look_at_result(job, check.result, check.timeout)
        elif check.junit:
            passed, saw = _tests(job, check, check.junit)
        else:
            passed, saw = _step(job, check)
    except (OSError, TimedOut, Unusable) as error:
        passed, saw = False, str(error)
    name = describe(check)
    job.checks_log.end_check()
    log = persist(lambda: store_log(job.memory.blobs, job.log))
    return CheckView(
        check=name[:MAX_SEEN_CHARACTERS],
        passed=passed,
        saw=printable(job.mask.text(saw)[:MAX_SEEN_CHARACTERS]),
        ms=round((time.monotonic() - began) * 1000),
        log=log,
    )


def _step(job: Job, check: Check) -> Observation:
    ending = run_step(job, check, check.timeout, job.checks_log.tick)
    if ending.failure:
        return False, ending.failure.message
    if check.tool:
        return ending.value != "false", f"returned {ending.value}"
    return True, "exited with status 0"


def _tests(job: Job, check: Check, pattern: str) -> Observation:
    lists: list[list[str]] = []
    if check.keep_tests:
        listers = listers_of(job.claim.id, job.claim.spec.verify)
        lister = next((name for name, own in listers if own is check), "")
        keys = job.claim.key, key_of(job.claim.run.uid, lister)
        if not (lists := persist(lambda: job.memory.outputs.test_lists(*keys))):
            return False, "the tests that there were at first are not known"
    with finding.earlier_set_aside(job, pattern, check.timeout):
        if not (seen := _step(job, check))[0]:
            return seen
        try:
            tests = finding.tests_in(job, pattern, check.timeout)
        except ValueError as error:
            return False, str(error)
    earlier = list(dict.fromkeys(name for names in lists for name in names))
    return reading.judge(tests, max([check.min_tests, *map(len, lists)]), check.must_pass, earlier)


def look_at_file(job: Job, check: Check, pattern: str) -> Observation:
    if check.contains is None and check.sha256 is None:
        matches = Search(job.cwd, job.reach).matches(pattern)
        if any(os.path.isdir(match.real) for match in matches):
            return True, "the folder exists"
    found = digests.find(job.cwd, [pattern], job.reach)
    if not found:
        return False, "it does not exist"
    for name in found:
        if check.contains and not _contains(job, name, check.contains.encode()):
            return False, f"{name} does not contain {check.contains!r}"
        if check.sha256 and (digest := digests.sha256(job.cwd / name, job.reach)) != check.sha256:
            return False, f"{name} has the SHA-256 {digest}"
    return True, f"found {', '.join(found)}"


def _contains(job: Job, name: str, wanted: bytes) -> bool:
    """In pieces, between which the time limit can act."""
    with job.reach.pinned(job.cwd / name) as path, path.open("rb") as file:
        seen = b""
        while chunk := file.read(CHUNK_BYTES):
            if wanted in (seen := seen[-len(wanted) :] + chunk):
                return True
    return False


def look_at_result(job: Job, schema: dict[str, Any], seconds: float) -> Observation:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    from agenttrace.plan.schemas import validator

    result = json.loads(job.load(job.claim.attempt.result))
    try:
        with limited(job.runner.guard, seconds):
            error = best_match(validator(schema).iter_errors(result))
    except (Unresolvable, RecursionError, re.error) as unusable:
        raise Unusable(f"the schema cannot be used: {unusable}") from None
    if error is None:
        return True, "the result fits the schema"
    return False, f"{error.json_path}: {error.message}"
