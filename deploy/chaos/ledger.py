"""The outside world of a chaos run: a file that tasks append to, and that the fleet never reads."""

from pathlib import Path
from typing import NamedTuple

NAME = "ledger"


class Entry(NamedTuple):
    what: str
    task: str
    attempt: int
    number: int
    """The writer's pid, or for `saved` and `resumed` a checkpoint."""


def append(workspace: Path, entry: Entry) -> None:
    with (workspace / NAME).open("a") as ledger:
        ledger.write(" ".join(map(str, entry)) + "\n")


def appending(what: str) -> str:
    """The same as a shell command."""
    return f'echo "{what} $AGENTTRACE_TASK $AGENTTRACE_ATTEMPT $$" >> {NAME}'


def read(workspace: Path) -> list[Entry]:
    path = workspace / NAME
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [
        Entry(what, task, int(attempt), int(number))
        for what, task, attempt, number in map(str.split, whole_lines)
    ]
