"""A project that is now somewhere else. No I/O."""

from pathlib import PurePath
from typing import NamedTuple


class Move(NamedTuple):
    id: str
    folders: list[tuple[str, str]]
    """Where each was, and is. The first that holds a path counts."""
    is_copy: bool = False

    def followed(self, path: str) -> str:
        for old, new in self.folders:
            if PurePath(path).is_relative_to(old):
                return str(new / PurePath(path).relative_to(old))
        return path
