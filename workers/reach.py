"""Which files a worker may read on a task's behalf."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Reach(NamedTuple):
    home: Path
    """It holds the fleet's token, and other tenants' workspaces."""
    jail: Path | None = None
    """For a sandboxed task, its workspace. A link must not get it what the sandbox hides."""

    def require(self, path: Path, start: Path) -> None:
        real = path.resolve()
        if real.is_relative_to(self.home) and not start.resolve().is_relative_to(self.home):
            raise PermissionError(f"{path} is inside the fleet's own folder")
        if self.jail and not real.is_relative_to(self.jail.resolve()):
            raise PermissionError(f"{path} leads out of the sandbox's workspace")

    @contextmanager
    def pinned(self, path: Path) -> Iterator[Path]:
        """A name for what is at `path` now, which a task that runs meanwhile cannot redirect."""
        if self.jail is None:
            yield path
            return
        descriptor = os.open(path, os.O_PATH)
        try:
            self.require(pin := Path(f"/proc/self/fd/{descriptor}"), self.jail)
        except PermissionError:
            raise PermissionError(f"{path} leads out of the sandbox's workspace") from None
        else:
            yield pin
        finally:
            os.close(descriptor)
