"""What hooks remember between events: whose each claim is, and what a conversation was told.

It lies in the fleet's folder, because conversations and their folders belong to this machine.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agenttrace.deploy.local.home import Home, read_json, try_lock, write_privately
from agenttrace.system.disk import sync
from agenttrace.system.folders import is_same_place
from agenttrace.system.settings import find_home
from agenttrace.text.keys import key_of

if TYPE_CHECKING:
    from agenttrace.views.claims import Assignment

KEPT_SECONDS = 7 * 86400
# In which Claude Code and Codex name the conversation to the commands that they run.
_CONVERSATION_VARIABLES = ("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID")


@dataclass
class Entry:
    claim: str
    conversation: str = ""
    """Empty while it is unknown."""
    folders: list[str] = field(default_factory=list)
    run: str = ""
    lease: float | None = None
    """Only one that the agent chose."""
    url: str = ""
    """Of a remote fleet."""
    reminded: bool = False
    given_up: bool = False
    """A hook has waited for the fleet in vain, and the user knows."""

    def belongs_to(self, conversation: str, folder: str) -> bool:
        if self.conversation and conversation:
            return self.conversation == conversation
        return any(is_same_place(folder, own) for own in self.folders)


@dataclass
class Conversation:
    compacted: bool = False
    prompt_tokens: int = 0
    untold: str = ""
    """What came up at an event that takes no answer."""
    fixes: list[str] = field(default_factory=list)
    """Keys of those that it was told."""
    has_asked: bool = False
    """Its last message was a question. Cursor gives that before the stop, not with it."""
    quiet_until: float = 0
    """The fleet has not answered, so tool calls do not wait for it again until then."""


class Ledger:
    def __init__(self, home: Home | None = None) -> None:
        self.home = home or Home(find_home())
        self._folder = self.home.path / "hooks"
        self._url = os.environ.get("AGENTTRACE_URL", "")

    def entries(self) -> list[Entry]:
        """The latest first."""
        files = sorted(self._folder.glob("claim-*"), key=_changed_at, reverse=True)
        return [entry for entry in map(_entry, files) if entry and entry.url == self._url]

    def claimed(
        self, got: "Assignment", *, elsewhere: bool, lease: float | None, conversation: str = ""
    ) -> None:
        """By a command or an MCP tool. A claim that is for `elsewhere` is not this folder's."""
        if got.claim:
            folders = [str(got.cwd), *([] if elsewhere else [os.getcwd()])]
            self.put(Entry(got.claim, conversation, folders, got.run, lease))

    def calling_conversation(self) -> str:
        """The one that runs this command, if its agent says so and a hook has met it."""
        named = filter(None, map(os.environ.get, _CONVERSATION_VARIABLES))
        return next((id for id in named if self._state(id).exists()), "")

    def put(self, entry: Entry) -> None:
        entry.url = self._url
        self._write(self._file(entry.claim), entry)

    def touch(self, claim: str) -> None:
        with suppress(OSError):
            os.utime(self._file(claim))

    def drop(self, claim: str) -> None:
        """Leaves a later claim of the same task."""
        if (entry := _entry(self._file(claim))) and entry.claim == claim:
            with suppress(OSError):
                self._file(claim).unlink()

    @contextmanager
    def alone_with(self, claim: str) -> Iterator[bool]:
        """Cursor also runs Claude Code's hooks, and two conversations may stop at once."""
        with self._file(claim, "lock").open("ab") as lock:
            yield try_lock(lock) and any(entry.claim == claim for entry in self.entries())

    @contextmanager
    def conversation(self, id: str) -> Iterator[Conversation]:
        try:
            state = Conversation(**read_json(self._state(id)))
        except TypeError:
            state = Conversation()
        try:
            yield state
        finally:
            self._write(self._state(id), state)

    def forget_old(self) -> None:
        for file in self._folder.glob("*"):
            if _changed_at(file) < time.time() - KEPT_SECONDS:
                file.unlink(missing_ok=True)

    def _file(self, claim: str, kind: str = "claim") -> Path:
        """One for each task, so that a claim replaces the one before it."""
        return self._folder / f"{kind}-{key_of(claim.rpartition('.')[0])}"

    def _state(self, conversation: str) -> Path:
        return self._folder / f"conversation-{key_of(conversation)}"

    def _write(self, file: Path, record: Entry | Conversation) -> None:
        # A sandbox may forbid it. Then the hook, which runs outside, finds the claim in the output.
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(exist_ok=True)
                sync(self.home.path)
            write_privately(file, json.dumps(asdict(record)))


def _entry(file: Path) -> Entry | None:
    with suppress(TypeError):
        return Entry(**read_json(file))
    return None


def _changed_at(file: Path) -> float:
    with suppress(OSError):
        return file.stat().st_mtime
    return 0
