"""Gathers the tool files that a carried run brings along."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agenttrace.errors import Refused
from agenttrace.plan.tools import ToolSpec
from agenttrace.system.interpreters import (
    VARIABLE,
    checked_python,
    python_for_tools,
    visiting_command,
)
from agenttrace.system.tree_folders import Folder
from agenttrace.tools.sources import import_root, resolve_sources
from agenttrace.tools.versions import files_of
from agenttrace.views.files import Entry, Toolkit

LOAD_SECONDS = 300


class PackedTools(NamedTuple):
    toolkit: Toolkit
    contents: dict[str, bytes]
    """By their blobs."""

    def sent_from(self, workspace: Path, sources: Iterable[str]) -> Toolkit:
        files, top = tool_files(sources), workspace.resolve()
        are_inside = all(file.is_relative_to(top) for file in files)
        origins = [str(file.relative_to(top)) for file in files] if are_inside else []
        return self.toolkit.model_copy(update={"origins": origins})


def tool_files(sources: Iterable[str]) -> list[Path]:
    """A module that is no file here is left to the workers."""
    return sorted(Path(source) for source in resolve_sources(sources) if os.sep in source)


def pack_tools(sources: Iterable[str]) -> PackedTools | None:
    """They are loaded from a copy, so that what would not load on a worker is refused here."""
    if not (files := tool_files(sources)):
        return None
    roots = list(dict.fromkeys(map(import_root, files)))
    with tempfile.TemporaryDirectory(prefix="agenttrace-tools-") as scratch:
        top, names = Path(scratch).resolve() / "tools", []
        for source in files:
            root = import_root(source)
            place = Path(str(roots.index(root)))
            names.append(str(place / source.relative_to(root)))
            for file in (f for f in {source, *files_of(source)} if f.is_relative_to(root)):
                (copy := top / place / file.relative_to(root)).parent.mkdir(
                    exist_ok=True, parents=True
                )
                copy.write_bytes(file.read_bytes())
        folder = Folder(top)
        found = folder.read(folder.everything())[0]
        # Their modes are left out, since those of the copies depend on the umask.
        tree = {p: Entry(blob=e.blob, size=e.size) for p, e in found.items() if e.blob}
        contents = {entry.blob: (top / path).read_bytes() for path, entry in tree.items()}
        specs = _describe(top, names, ", ".join(map(str, files)))
    return PackedTools(Toolkit(files=tree, sources=names, specs=specs), contents)


def _describe(top: Path, sources: list[str], shown: str) -> dict[str, ToolSpec]:
    """In a process of its own, which sees the files as they are now."""
    answer = top.with_name("answer")
    command = visiting_command(checked_python(python_for_tools()), "agenttrace.tools.describing")
    command += [str(answer), *(str(top / name) for name in sources)]
    said: object = "loading them ended the process"
    try:
        nothing = subprocess.DEVNULL
        subprocess.call(
            command, stdin=nothing, stdout=nothing, stderr=nothing, cwd=top, timeout=LOAD_SECONDS
        )
    except subprocess.TimeoutExpired:
        said = f"that took over {LOAD_SECONDS} s"
    if answer.exists():
        said = json.loads(answer.read_bytes())
    if not isinstance(said, dict):
        raise Refused(
            f"The tools in {shown} cannot be loaded: {said}. Only Python files are carried with "
            "them: each source, and the modules of its project that it imports. They are "
            f"loaded here by this Python, or by the one in {VARIABLE}."
        )
    return {name: ToolSpec.model_validate(spec | {"file": ""}) for name, spec in said.items()}
