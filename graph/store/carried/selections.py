"""Spells out a task's patterns for `system/selecting.py`. No I/O."""

from collections.abc import Iterable
from functools import lru_cache

from agenttrace.plan.models import Task
from agenttrace.plan.patterns import ANY_DEPTH, exclusions, meaning_of, spelled_parts
from agenttrace.views.files import FilePattern, NameTest, Selection

SENT = ("inputs", "protect")


def selections_of(tasks: Iterable[Task], *fields: str) -> list[Selection]:
    lists = ((task.cwd or "", tuple(getattr(task, field))) for task in tasks for field in fields)
    return [_selection(cwd, patterns) for cwd, patterns in dict.fromkeys(lists) if patterns]


@lru_cache(100)
def _selection(cwd: str, patterns: tuple[str, ...]) -> Selection:
    wanted = [
        FilePattern(text=text, ways=[list(map(_part, parts)) for parts in spelled_parts(text)])
        for text in patterns
        if not text.startswith("!")
    ]
    return Selection(cwd=cwd, patterns=wanted, excluded=exclusions(list(patterns)))


def _part(text: str) -> str | NameTest | None:
    if text == ANY_DEPTH:
        return None
    meaning, is_test = meaning_of(text)
    return NameTest(regex=meaning) if is_test else meaning
