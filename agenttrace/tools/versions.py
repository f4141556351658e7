"""Tells when the code of tools has changed, without running it."""

import ast
import importlib.util
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agenttrace.tools.sources import import_root

REMEMBERED_FILES = 2000
_OURS = Path(__file__).parents[1]  # never the project's own code, even where it lies inside


def versions(sources: Iterable[str]) -> list[str]:
    """Changes when a source does, or a module of the same project that it imports."""
    found: dict[Path, int] = {}
    for source in sources:
        with suppress(OSError, ImportError, ValueError):
            spec = None if os.sep in source else importlib.util.find_spec(source.partition(".")[0])
            found |= _reached_from(Path(spec.origin or source if spec else source).absolute())
    return [f"{file} {changed}" for file, changed in sorted(found.items())]


def files_of(source: Path) -> list[Path]:
    """A tools file, with the modules of its project that it imports."""
    return sorted(_reached_from(source))


def is_ours(file: Path) -> bool:
    return _OURS in file.parents


def _reached_from(path: Path) -> dict[Path, int]:
    root = import_root(path)
    waiting = list(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]
    waiting += _files_of(root, path.relative_to(root).parts[:-1])
    found: dict[Path, int] = {}
    while waiting:
        if (file := waiting.pop()) not in found and file.is_file() and not is_ours(file):
            found[file] = file.stat().st_mtime_ns
            waiting += _imported_by(file, root, found[file])
    return found


@lru_cache(REMEMBERED_FILES)
def _imported_by(file: Path, root: Path, _version: int) -> list[Path]:
    """The files that its import statements could mean. Most do not exist."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:
        return []  # the worker that loads it names the fault
    files: set[Path] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                files.update(_files_of(root, alias.name.split(".")))
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            start = file.parents[node.level - 1] if node.level else root
            module = node.module.split(".") if node.module else []
            for alias in node.names:
                files.update(_files_of(start, [*module, alias.name]))
    return list(files)


def _files_of(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        yield folder / f"{name}.py"
        yield (folder := folder / name) / "__init__.py"
