"""Named moments at which a process can be made to die: around each write, publish and effect.

`AGENTTRACE_CRASH_POINTS` names a folder. A process that reaches a point removes the file of that
name, if there is one, and kills itself. So each file causes one crash in the whole fleet.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

FOLDER = os.environ.get("AGENTTRACE_CRASH_POINTS")
_NOTHING = nullcontext()


def crash_point(name: str) -> None:
    if not FOLDER:
        return
    try:
        os.unlink(os.path.join(FOLDER, name))
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def crash_points(name: str) -> AbstractContextManager[None]:
    return _around(name) if FOLDER else _NOTHING


@contextmanager
def _around(name: str) -> Iterator[None]:
    crash_point(f"before-{name}")
    yield
    crash_point(f"after-{name}")
