"""The database's append-only log, as a power cut or a bad disk leaves it.

Each of its files is a row of commands, and each command a list of strings in Redis's protocol.
"""

import json
import mmap
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agenttrace.deploy.local.home import LOG_FOLDER, read_json, write_privately
from agenttrace.system.disk import sync

SET_ASIDE = "set-aside"
NOTED_END = "noted-end.json"
_HOLE = bytes(128)  # more zeros in a row than any of our writes has
_LIST = re.compile(rb"\*([1-9]\d{0,8})\r\n")
_STRING = re.compile(rb"\$(\d{1,12})\r\n")


class Damage(NamedTuple):
    files: list[Path]
    """The damaged one, and those that follow it."""
    offset: int
    is_torn_end: bool
    """No whole command follows, as after a write that was never acknowledged."""

    def refusal(self) -> str:
        return (
            f"The database's log {self.files[0]} is damaged at byte {self.offset:,}, and has "
            "acknowledged writes after that. `agenttrace salvage` starts from what came before, "
            "and asks about each effect that may have followed. Or move the fleet's folder away, "
            "and `agenttrace restore` a backup."
        )


def note_end(data: Path) -> None:
    """After the database has stopped in good order, when all of the log is acknowledged."""
    for file in files_of(data)[-1:]:
        write_privately(data / NOTED_END, json.dumps([file.name, file.stat().st_size]))


def sync_log(data: Path) -> None:
    """Before the database starts, since it builds on whatever a killed one had not yet synced."""
    if files := files_of(data):
        for path in (*files, data / LOG_FOLDER):
            sync(path)


def has_lost_writes(data: Path, damage: Damage | None) -> bool:
    """Whether less of the log is whole than when its end was noted."""
    name, size = read_json(data / NOTED_END) or ("", 0)
    return any(
        (damage.offset if damage and damage.files[0] == file else file.stat().st_size) < size
        for file in files_of(data)
        if file.name == name
    )


def ends_in_zeros(data: Path) -> bool:
    """Redis could take those for the end of its last command."""
    for file in files_of(data)[-1:]:
        with _mapped(file) as content:
            return content[-1:] == b"\0"
    return False


def find_damage(data: Path) -> Damage | None:
    files = files_of(data)
    for place, file in enumerate(files):
        with _mapped(file) as content:
            offset = 0
            while end := _end_of_command(content, offset):
                offset = end
            if offset < len(content):
                later = _LIST.finditer(content, offset + 1)
                goes_on = any(_end_of_command(content, start.start()) for start in later)
                del later  # or the file cannot be unmapped
                goes_on |= any(other.stat().st_size for other in files[place + 1 :])
                return Damage(files[place:], offset, is_torn_end=not goes_on)
    return None


def set_aside(data: Path, damage: Damage) -> Path:
    """Cuts the log at the damage, and returns the file that has the rest."""
    kept = data / f"{SET_ASIDE}-{time.time_ns()}"
    cuts = [(file, 0 if place else damage.offset) for place, file in enumerate(damage.files)]
    with kept.open("wb") as rest:
        for file, offset in cuts:
            with file.open("rb") as log:
                log.seek(offset)
                shutil.copyfileobj(log, rest)
    sync(kept)
    sync(data)
    for file, offset in reversed(cuts):
        os.truncate(file, offset)
        sync(file)
    return kept


def files_of(data: Path) -> list[Path]:
    """Those that were appended to since the last snapshot, in order."""
    folder = data / LOG_FOLDER
    with suppress(FileNotFoundError):
        manifest = (folder / "appendonly.aof.manifest").read_text(errors="replace")
        names = re.findall(r"^file (\S+) seq \d+ type i\b", manifest, re.MULTILINE)
        return [folder / name for name in names if (folder / name).is_file()]
    return []


@contextmanager
def _mapped(file: Path) -> Iterator[bytes | mmap.mmap]:
    with file.open("rb") as log:
        if not os.fstat(log.fileno()).st_size:
            yield b""
            return
        with mmap.mmap(log.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


def _end_of_command(content: bytes | mmap.mmap, start: int) -> int | None:
    if not (head := _LIST.match(content, start)):
        return None
    end = head.end()
    for _ in range(int(head[1])):
        if not (string := _STRING.match(content, end)):
            return None
        end = string.end() + int(string[1]) + 2
        if content[end - 2 : end] != b"\r\n":
            return None
    is_effect = content[head.end() : head.end() + 20].startswith(b"$12\r\nGRAPH.EFFECT")
    return None if is_effect and content.find(_HOLE, start, end) >= 0 else end
