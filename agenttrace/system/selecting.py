"""Finds what patterns select for carrying, in a folder or in a stored tree.

It agrees with `graph/files/searching.py`, but a link is selected as a link, with what it leads to,
and so is an empty folder.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from agenttrace.views.files import (
    Entry,
    FilePattern,
    NameTest,
    Selection,
    parent_of,
    require_within_limits,
)

PASSED_OVER = {"__pycache__", ".git", ".agenttrace"}
MAX_LINKS = 40  # in one path, as the kernel has it

_Excluded = Sequence[re.Pattern[str]]


class Source(Protocol):
    """It is asked only for paths whose folders are no links."""

    def kind(self, path: str) -> str | None:
        """`file`, `folder`, `link`, or `other` for what cannot be carried. None if absent."""

    def names(self, folder: str) -> list[str]: ...
    def target(self, link: str) -> str: ...


class TreeSource:
    def __init__(self, tree: Mapping[str, Entry]) -> None:
        self.tree = tree
        self._names: dict[str, list[str]] = defaultdict(list)
        for path in tree:
            self._names[parent_of(path)].append(path.rpartition("/")[2])

    def kind(self, path: str) -> str | None:
        return self.tree[path].kind if path in self.tree else None if path else "folder"

    def names(self, folder: str) -> list[str]:
        return self._names[folder]

    def target(self, link: str) -> str:
        return self.tree[link].target


class _Place(NamedTuple):
    name: str
    """From the task's `cwd`, as a pattern spells it."""
    real: str
    kind: str | None
    links: tuple[str, ...] = ()
    """Those on the way to it."""


def select(source: Source, selections: Iterable[Selection]) -> set[str]:
    """The paths, with those of their folders."""
    found: set[str] = set()
    for selection in selections:
        excluded = [re.compile(regex) for regex in selection.excluded]
        top = _step(source, _Place("", "", "folder"), selection.cwd)._replace(name="")
        for pattern in selection.patterns:
            for match in _matches(source, top, pattern, excluded):
                for place in _below(source, match, excluded):
                    if not _is_among(place, excluded):
                        found.update(place.links, [place.real] if place.kind else [])
                        require_within_limits(len(found) - 1, 0)
    for path in list(found):
        while (path := parent_of(path)) and path not in found:
            found.add(path)
    return found - {""}


def selected(tree: Mapping[str, Entry], selections: Iterable[Selection]) -> dict[str, Entry]:
    return {path: tree[path] for path in select(TreeSource(tree), selections)}


def _is_among(place: _Place, excluded: _Excluded) -> bool:
    return any(regex.match(posixpath.normpath(place.name)) for regex in excluded)


def _matches(
    source: Source, top: _Place, pattern: FilePattern, excluded: _Excluded
) -> Iterator[_Place]:
    if (as_written := _step(source, top, pattern.text)).kind in ("file", "folder"):
        yield as_written
        return
    for parts in pattern.ways:
        yield from _follow(source, top, parts, excluded)


def _follow(
    source: Source, top: _Place, parts: Sequence[str | NameTest | None], excluded: _Excluded
) -> Iterator[_Place]:
    waiting, seen = [(top, 0)], set()
    while waiting:
        place, done = step = waiting.pop()
        if step in seen:
            continue
        seen.add(step)
        if done == len(parts):
            yield place
        elif place.kind != "folder":
            # What a pattern spells its way through must not go missing without a word.
            is_named = all(isinstance(part, str) for part in parts[:done])
            yield from [place] if place.kind == "other" and is_named else ()
        elif (part := parts[done]) is None:
            below = [place] if done + 1 == len(parts) else _below(source, place, excluded)
            waiting += [(inner, done + 1) for inner in below]
        elif isinstance(part, str):
            waiting.append((_step(source, place, part), done + 1))
        else:
            names = (name for name in _names(source, place) if re.match(part.regex, name))
            waiting += [(_step(source, place, name), done + 1) for name in names]


def _below(source: Source, top: _Place, excluded: _Excluded) -> Iterator[_Place]:
    """Itself and all that is in it. Of the links to one folder, the first is followed."""
    waiting, linked = [top], set()
    while waiting:
        yield (place := waiting.pop())
        for inner in (_step(source, place, name) for name in _names(source, place)):
            if _is_among(inner, excluded):
                continue  # it may be a large folder, such as node_modules
            if inner.kind == "folder" and inner.links != place.links:
                is_above = not inner.real or f"{place.real}/".startswith(f"{inner.real}/")
                if is_above or inner.real in linked:
                    yield inner
                    continue
                linked.add(inner.real)
            waiting.append(inner)


def _names(source: Source, place: _Place) -> list[str]:
    return sorted(set(source.names(place.real)) - PASSED_OVER) if place.kind == "folder" else []


def _step(source: Source, start: _Place, path: str) -> _Place:
    """Where a relative path leads. If that is nowhere, the links that it ends in are kept."""
    _, real, kind, links = start
    name, waiting = posixpath.join(start.name, path), path.split("/")[::-1]
    own = len(waiting)
    while waiting and kind == "folder":
        own = min(own, len(waiting) - 1)
        if (part := waiting.pop()) == "..":
            real, kind = parent_of(real), kind if real else None
        elif part not in ("", "."):
            real = posixpath.join(real, part)
            if (kind := source.kind(real)) == "link":
                links += (real,)
                waiting += source.target(real).split("/")[::-1]
                real, kind = parent_of(real), "folder" if len(links) < MAX_LINKS else None
    if waiting and kind != "other":
        kind = None
    is_dangling = not own and len(links) > len(start.links)
    return _Place(name, real, kind, links if kind or is_dangling else ())
