"""A file that only takes up room, and gives it to the database when others have filled the disk."""

from contextlib import suppress

from agenttrace.deploy.local.home import Home
from agenttrace.system import platform
from agenttrace.system.disk import reserve_bytes, spare_bytes

MAX_BYTES = 8 << 20


def tend_ballast(home: Home) -> None:
    with suppress(OSError):
        reserve, spare = reserve_bytes(home.path), spare_bytes(home.path)
        size = min(MAX_BYTES, reserve // 2)  # less than the reserve, so that no task starts on it
        if spare + reserve < reserve // 4:
            home.ballast.unlink(missing_ok=True)
        elif spare > 2 * size and not (home.ballast.exists() and home.ballast.stat().st_size):
            # A power cut may have left it empty.
            with home.ballast.open("wb") as ballast:
                platform.allocate(ballast, size)
