"""Walks the folders that a pattern leads through, links included, within a task's reach."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agenttrace.graph.files.boundaries import Reach
from agenttrace.plan.patterns import Part, any_depth, parts_of
from agenttrace.system.selecting import PASSED_OVER


class Place(NamedTuple):
    name: str
    """From the task's folder."""
    real: str


class Search:
    def __init__(self, folder: Path, reach: Reach) -> None:
        self.folder = folder
        self.reach = reach
        self.bounds = reach.seen_from(folder)

    def files(self, pattern: str) -> Iterator[str]:
        """A folder that it matches stands for all that is in it."""
        for match in self.matches(pattern):
            for place in self._below(match):
                if os.path.isfile(place.real):
                    yield os.path.normpath(place.name)

    def matches(self, pattern: str) -> Iterator[Place]:
        """Files and folders. A name such as `[id].txt` means itself if it exists."""
        if os.path.exists((as_written := self._named(pattern)).real):
            yield as_written
            return
        for parts in parts_of(pattern):
            names = next((n for n, part in enumerate(parts) if callable(part)), len(parts))
            start = self._named(os.path.join("", *map(str, parts[:names])))
            yield from self._follow(start, parts[names:])

    def _named(self, name: str) -> Place:
        """What a pattern spells out is refused if it is out of reach. The rest is passed over."""
        self.reach.require(self.folder / name, self.folder)
        return Place(name, os.path.realpath(self.folder / name))

    def _follow(self, start: Place, parts: Sequence[Part]) -> Iterator[Place]:
        waiting, seen = [(start, 0)], set()
        while waiting:
            place, done = step = waiting.pop()
            if step in seen:
                continue
            seen.add(step)
            if done == len(parts):
                yield from [place] if os.path.exists(place.real) else ()
            elif not os.path.isdir(place.real):
                continue
            elif (part := parts[done]) is any_depth:
                is_last = done + 1 == len(parts)
                waiting += [(p, done + 1) for p in ([place] if is_last else self._below(place))]
            elif callable(part):
                waiting += [(p, done + 1) for p, _ in self._entries(place, part)]
            elif inner := self._step(place, part, is_plain=False):
                waiting.append((inner, done + 1))

    def _below(self, top: Place) -> Iterator[Place]:
        """Itself and all that is in it. Of the links to one folder, the first is followed."""
        waiting, linked = [top], set()
        while waiting:
            yield (place := waiting.pop())
            inner = []
            for entry, is_link in self._entries(place, any_depth):
                if is_link and os.path.isdir(entry.real):
                    if entry.real in linked or Path(place.real).is_relative_to(entry.real):
                        continue
                    linked.add(entry.real)
                inner.append(entry)
            waiting += reversed(inner)

    def _entries(self, folder: Place, fits: Part) -> list[tuple[Place, bool]]:
        """In order, each with whether it is a link."""
        assert callable(fits)
        found = []
        with suppress(OSError), os.scandir(folder.real) as entries:
            for entry in entries:
                if entry.name not in PASSED_OVER and fits(entry.name):
                    is_link = entry.is_symlink()
                    if place := self._step(folder, entry.name, is_plain=not is_link):
                        found.append((place, is_link))
        return sorted(found)

    def _step(self, folder: Place, name: str, is_plain: bool) -> Place | None:
        real = os.path.join(folder.real, name)
        real = real if is_plain else os.path.realpath(real)
        return None if self.bounds.refusal(real) else Place(os.path.join(folder.name, name), real)
