"""How the files of a carried run add up to one task's folder. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple

from pydantic import Field

from agenttrace.model import Model
from agenttrace.views.files import FOLDER, Changes, Entry, Tree, parent_of, with_folders

type Entries = Mapping[str, Entry | None]

_NONE: Entries = {}


class AttemptFiles(Model):
    """What an attempt of a carried run records. The texts are references to trees."""

    start: str
    """What it is given. An attempt that goes on from another finds that one's changes too."""
    left: str
    """Its folder as it was last stored."""
    state: Literal["open", "whole", "partial"] = "open"
    """`open` until its end is stored. With `partial`, something could not be carried."""
    goes_on: bool = False
    """It has progress that rests on its files, so the next attempt needs them."""
    taken: list[int] = Field(default_factory=list)
    """The positions of the children whose outputs it has."""
    outputs: str | None = None
    gave: str | None = None
    """How its outputs differ from what it was given. The verifier adds these two."""


class Giver(NamedTuple):
    """A task, as those see it that may get its files."""

    id: str
    needs: Sequence[str] = ()
    changes: Entries = _NONE
    depth: int = 0
    position: int = 0
    found: Entries = _NONE
    """For a repair: the folder that it started in."""


class Clash(OSError):
    """Two tasks leave different things at one path, and neither comes after the other."""


def difference(before: Entries, after: Entries) -> Changes:
    paths = before.keys() | after.keys()
    return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}


def overlay(tree: Tree, *layers: Entries) -> Tree:
    tree = dict(tree)
    for changes in layers:
        _apply(tree, _with_consequences(tree, changes))
    return with_folders(tree)


def combine(base: Tree, givers: Iterable[Giver]) -> Tree:
    """The base, with the changes of each task on top of its prerequisites'.

    A repair's change holds only where a file is as that repair found it. So it hides no later
    edit, and two repairs of one fault do not clash.
    """
    tree, writers = dict(base), dict[str, str]()
    bits: dict[str, int] = {}
    upstream: dict[str, int] = {}
    for giver in in_order(givers):
        bits[giver.id] = upstream[giver.id] = 1 << len(bits)
        for need in giver.needs:
            upstream[giver.id] |= upstream.get(need, 0)
        changes = giver.changes
        if giver.depth:
            changes = {p: e for p, e in changes.items() if tree.get(p) == giver.found.get(p)}
        changes = _with_consequences(tree, changes)
        for path, entry in () if giver.depth else sorted(changes.items()):
            is_beside = path in writers and not upstream[giver.id] & bits[writers[path]]
            if is_beside and not _agree(tree.get(path), entry):
                raise Clash(
                    f"{writers[path]} and {giver.id} both change {path}, in different ways, and "
                    "neither needs the other. Let one need the other, or give them other outputs"
                )
            writers[path] = giver.id
        _apply(tree, changes)
    return with_folders(tree)


def in_order(givers: Iterable[Giver]) -> list[Giver]:
    """A repair comes after all else that the task which it mends had needed by then."""
    by_id = {giver.id: giver for giver in sorted(givers, key=lambda g: (g.depth, g.position))}
    needs = {name: [n for n in giver.needs if n in by_id] for name, giver in by_id.items()}
    for name, giver in by_id.items():
        own = [by_id[need] for need in needs[name]]
        for step in (need for need in own if need.depth > giver.depth):
            earlier = (n for n in own if n.depth <= giver.depth or n.position < step.position)
            needs[step.id] += [need.id for need in earlier]
    return [by_id[name] for name in TopologicalSorter(needs).static_order()]


def changed_since(then: Entries, now: Entries, own: Entries) -> tuple[dict[str, str], ...]:
    """What differs, as two manifests. A folder is no news, nor is what the task itself made so."""
    paths = [p for p, entry in difference(then, now).items() if p not in own or own[p] != entry]
    return tuple(
        {path: repr(entry) for path in paths if (entry := tree.get(path)) and not _is_folder(entry)}
        for tree in (then, now)
    )


def _with_consequences(tree: Tree, changes: Entries) -> Changes:
    """What a path is put into must be a folder, and a file or a link has nothing below it."""
    whole = dict(changes)
    for path in (path for path, entry in changes.items() if entry):
        while path := parent_of(path):
            if not _is_folder(whole[path] if path in whole else tree.get(path)):
                whole[path] = FOLDER
    if leaves := {
        p for p, e in whole.items() if e and not _is_folder(e) and _is_folder(tree.get(p))
    }:
        below = tuple(f"{path}/" for path in leaves)
        whole |= {path: None for path in tree if path.startswith(below)}
    return whole


def _apply(tree: Tree, changes: Entries) -> None:
    """A folder that was removed stays if another task has put something there."""
    removed = {path: tree.pop(path, None) for path, entry in changes.items() if entry is None}
    tree |= {path: entry for path, entry in changes.items() if entry}
    if any(map(_is_folder, removed.values())):
        tree |= with_folders(tree)


def _agree(one: Entry | None, other: Entry | None) -> bool:
    return one == other or all(entry is None or _is_folder(entry) for entry in (one, other))


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"
