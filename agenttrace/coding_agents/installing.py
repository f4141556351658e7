"""Changes a project's files for `init` and `init --undo`: all of them, or none."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agenttrace.coding_agents.additions import Addition, add, take_out
from agenttrace.coding_agents.settings import Need, Whole
from agenttrace.deploy.local.home import Home, read_json, write_privately
from agenttrace.errors import Refused
from agenttrace.system.disk import sync
from agenttrace.system.settings import project_of
from agenttrace.text.keys import key_of, new_id


class Installation:
    """Works on the texts in memory. Nothing is written before `write`."""

    def __init__(self, project: Path, home: Home) -> None:
        self.project, self.home = project, home
        # By the way from the fleet's folder, which a copy of the project shares.
        way = os.path.relpath(project, project_of(home.path))
        self.record = home.path / f"init-{key_of(way)}.json"
        self.additions = [Addition(**stored) for stored in read_json(self.record) or ()]
        self.left: list[str] = []
        """The files in which the user has changed what was to be taken out."""
        self._names: dict[Path, str] = {}
        self._before: dict[Path, str | None] = {}
        self._after: dict[Path, str | None] = {}
        self._folders: list[Path] = []

    @property
    def changed(self) -> list[str]:
        return [self._names[p] for p, text in self._after.items() if text != self._before[p]]

    def add(self, needs: Iterable[Need]) -> None:
        for need in needs:
            if isinstance(need, Whole) and (self.project / need.file).exists():
                continue
            if (text := self._after[path := self._open(need.file)]) is None:
                text = need.text if isinstance(need, Whole) else ""
                missing = [p for p in Path(need.file).parents if not (self.project / p).exists()]
                self._note(Addition(kind="folder", file=str(p)) for p in reversed(missing))
                self._note([Addition(kind="file", file=need.file, piece=text)])
            try:
                self._after[path], made = add(text, need)
            except (ValueError, RecursionError) as error:
                raise _refusal(need.file, error) from None
            self._note(made)

    def undo(self) -> None:
        for addition in reversed(self.additions):
            if addition.kind == "folder":
                self._folders.append(self.project / addition.file)
            elif (text := self._after[path := self._open(addition.file)]) is None:
                continue
            elif addition.kind == "file":
                if text.replace("\r\n", "\n").strip() == addition.piece.strip():
                    self._after[path] = None
                elif addition.piece:
                    self.left.append(addition.file)
            else:
                try:
                    without = take_out(text, addition)
                except (ValueError, RecursionError) as error:
                    raise _refusal(addition.file, error) from None
                self._after[path] = text if without is None else without
                self.left += [addition.file] * (without is None)
        self.additions, self.left = [], list(dict.fromkeys(self.left))

    def write(self) -> None:
        """Each file is first written beside its place, so a full disk or a refusal changes none."""
        changes = {path: text for path, text in self._after.items() if text != self._before[path]}
        drafts = {path: path.with_name(f".{path.name}.{new_id()}") for path in changes}
        new_folders = {above for path in changes for above in path.parents if not above.exists()}
        try:
            for path, text in changes.items():
                if text is not None:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    drafts[path].write_bytes(text.encode(errors="surrogateescape"))
                    sync(drafts[path])  # or a power cut could leave the user's file empty
                    with suppress(FileNotFoundError):
                        shutil.copymode(path, drafts[path])
            if self.additions:
                path = self.record
                write_privately(path, json.dumps([a.model_dump() for a in self.additions]))
            for path, text in changes.items():
                path.unlink() if text is None else drafts[path].replace(path)
        except OSError as error:
            for draft in drafts.values():
                with suppress(OSError):
                    draft.unlink()
            _remove_empty(sorted(new_folders, reverse=True))
            raise Refused(f"Cannot write {path}: {error.strerror}.") from None
        if not self.additions:
            self.record.unlink(missing_ok=True)
        _remove_empty(sorted(self._folders, reverse=True))

    def _note(self, made: Iterable[Addition]) -> None:
        for addition in made:  # one that the user took out may be added a second time
            self.additions = [*(a for a in self.additions if a != addition), addition]

    def _open(self, file: str) -> Path:
        """By its real path, since CLAUDE.md is often a link to AGENTS.md."""
        path = Path(os.path.realpath(self.project / file))
        if path not in self._before:
            try:
                text = path.read_bytes().decode(errors="surrogateescape")
            except FileNotFoundError:
                text = None
            except OSError as error:
                raise _refusal(file, error.strerror) from None
            self._names[path], self._before[path], self._after[path] = file, text, text
        return path


def _refusal(file: str, cause: object) -> Refused:
    return Refused(f"{file} cannot be updated: {cause}. No file was changed.")


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
