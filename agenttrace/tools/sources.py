"""Where tools are loaded from: files, and modules by name."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agenttrace.errors import Refused

_loading = False


class _ScriptBegins(BaseException):
    pass


def stop_here_if_loading() -> None:
    """A script may define tools and then start a run. Loading its tools must not start another."""
    if _loading:
        raise _ScriptBegins


def split_sources(text: str) -> list[str]:
    return [source.strip() for source in re.split(f"[,{os.pathsep}]", text) if source.strip()]


def resolve_sources(names: Iterable[str]) -> list[str]:
    """Name each source so that it means the same in any folder."""
    return list(dict.fromkeys(map(_resolve, names)))


def _resolve(name: str) -> str:
    if name.endswith(".py") or os.sep in name:
        candidates = [Path(name).expanduser(), Path(name).expanduser() / "__init__.py"]
    else:
        module = Path(*name.split("."))
        candidates = [Path(f"{module}.py"), module / "__init__.py"]
    for candidate in candidates:
        if candidate.is_file():
            return str(candidate.resolve())
    if name.endswith(".py") or os.sep in name:
        raise Refused(f"The tools file {name} does not exist.")
    return name


def load_sources(sources: Iterable[str]) -> None:
    global _loading
    _loading = True
    try:
        for source in sources:
            with suppress(_ScriptBegins):
                _load_file(Path(source)) if os.sep in source else importlib.import_module(source)
    finally:
        _loading = False


def import_root(path: Path) -> Path:
    """The folder that holds the file's outermost package, or else the file."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").is_file())


def _load_file(path: Path) -> None:
    root = import_root(path)
    sys.path.insert(0, str(root))
    if root != path.parent:
        names = path.relative_to(root).with_suffix("").parts
        importlib.import_module(".".join(names).removesuffix(".__init__"))
        return
    name = path.stem
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return
    while name in sys.modules:
        name += "_"  # another module has the name, perhaps another folder's tools.py
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
