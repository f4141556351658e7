"""What a file pattern means, wherever a plan has one. No I/O."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import bracex
from wcmatch import fnmatch, glob

ANY_DEPTH = "**"
MAX_ALTERNATIVES = 1000
_PATH_FLAGS = glob.GLOBSTAR | glob.DOTGLOB
_NAME_FLAGS = fnmatch.DOTMATCH | fnmatch.CASE

Part: TypeAlias = str | Callable[[str], bool]
"""A name, or a test of names. `any_depth` stands for any number of folders."""


def any_depth(_: str) -> bool:
    return True


@lru_cache(1000)
def parts_of(pattern: str) -> list[list[Part]]:
    """For each way to fill in its braces. An absolute one starts with `/`."""
    return [
        [
            *([os.sep] if re.match(r"\\?/", spelled) else []),
            *map(_part, re.split(r"(?:\\?/)+", spelled)),
        ]
        for spelled in _alternatives(pattern)
    ]


def split(patterns: list[str]) -> tuple[list[str], Callable[[str], bool]]:
    """Those that name files, and a test for the names that the others take away again."""
    excluded = _excluded(patterns)
    is_excluded = glob.compile(excluded, flags=_PATH_FLAGS, limit=0).match if excluded else _none
    return [pattern for pattern in patterns if not pattern.startswith("!")], is_excluded


def exclusions(patterns: list[str]) -> list[str]:
    """The test of `split`, as regular expressions."""
    return list(glob.translate(_excluded(patterns), flags=_PATH_FLAGS, limit=0)[0])


def spelled_parts(pattern: str) -> list[list[str]]:
    """As `parts_of`, but as they are written."""
    return [re.split(r"(?:\\?/)+", spelled) for spelled in _alternatives(pattern)]


def meaning_of(text: str) -> tuple[str, bool]:
    """Of a part other than ANY_DEPTH: a name, or a regular expression and True."""
    if isinstance(part := _part(text), str):
        return part, False
    return fnmatch.translate(text, flags=_NAME_FLAGS)[0][0], True


def _excluded(patterns: list[str]) -> list[str]:
    return [
        f"{os.path.normpath(spelled)}{below}"
        for pattern in patterns
        if pattern.startswith("!")
        for spelled in (glob.escape(pattern[1:]), *_alternatives(pattern[1:]))
        for below in ("", "/**")
    ]


def leads_out(pattern: str) -> bool:
    """Whether its very text asks for something outside its folder."""
    try:
        return any(parts[0] == os.sep or ".." in parts for parts in parts_of(pattern))
    except OSError:
        return True


def _none(_: str) -> bool:
    return False


def _alternatives(pattern: str) -> list[str]:
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise OSError(f"{pattern[:200]} has over {MAX_ALTERNATIVES} alternatives") from None


def _part(text: str) -> Part:
    if text == ANY_DEPTH:
        return any_depth
    if re.search(r"[*?[]", re.sub(r"\\.", "", text)):
        return fnmatch.compile(text, flags=_NAME_FLAGS).match
    return re.sub(r"\\(.)", r"\1", text) or "."
