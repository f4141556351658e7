"""Finds the JUnit reports that one run of a command writes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agenttrace.graph.files import digests
from agenttrace.text.phrases import printable
from agenttrace.workers.job import Job
from agenttrace.workers.junit import reading
from agenttrace.workers.tools.time_limit import limited

HIDDEN = ".earlier"


@contextmanager
def earlier_set_aside(job: Job, pattern: str, seconds: float) -> Iterator[None]:
    """So that whatever is there afterwards is fresh. One that is not written anew comes back."""
    with limited(job.runner.guard, seconds):
        earlier = _reports(job, pattern)
    with ExitStack() as stack:
        folders = {
            folder: stack.enter_context(job.reach.pinned(folder))
            for folder in {(job.cwd / name).parent for name in earlier}
        }
        for report in (job.cwd / name for name in earlier):
            pinned = folders[report.parent] / report.name
            hidden = pinned.rename(pinned.with_name(f".{report.name}{HIDDEN}"))
            stack.callback(_put_back, hidden, pinned)
        yield


def tests_in(job: Job, pattern: str, seconds: float) -> list[reading.Test]:
    """Raises ValueError if there is no report, or one cannot be read."""
    tests = []
    with limited(job.runner.guard, seconds):
        if not (names := _reports(job, pattern)):
            raise ValueError(f"wrote no fresh report at {pattern}")
        for name in names:
            with job.reach.pinned(job.cwd / name) as report:
                tests += reading.read(report, printable(name))
    return tests


def _reports(job: Job, pattern: str) -> list[str]:
    """A folder of reports holds other files too."""
    found = digests.find(job.cwd, [pattern], job.reach)
    if found == [os.path.normpath(pattern)]:
        return found
    return [name for name in found if not name.endswith(HIDDEN) and _is_report(job, name)]


def _is_report(job: Job, name: str) -> bool:
    with job.reach.pinned(job.cwd / name) as file:
        # A runner that is cut off can leave an empty one, and that must not pass.
        return reading.is_report(file) or (name.endswith(".xml") and not file.stat().st_size)


def _put_back(hidden: Path, report: Path) -> None:
    with suppress(FileNotFoundError):
        hidden.unlink() if report.exists() else hidden.rename(report)
