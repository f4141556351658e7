"""Makes a process by forking one that has imported what it needs, so that it starts at once."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Collection
from typing import NoReturn

from setproctitle import setproctitle, setthreadtitle

from agenttrace.errors import AgentTraceError


def fork(work: Callable[[], int], keep: Collection[int]) -> int:
    """The child leads a session, has only our output and the descriptors in `keep`, and exits
    with what `work` returns."""
    # Until the child has dropped them, our handlers would act in it as if it were us.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if pid := os.fork():
            return pid
        _become(work, keep, mask)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def name_process(title: str) -> None:
    """For `ps` and `pkill`, to which a fork looks like its parent. Call it before changing
    `os.environ`, by way of which the command line is found."""
    os.putenv("SPT_NOENV", "1")  # or the title overwrites the environment that others can read
    setproctitle(title)
    setthreadtitle(title.split()[0])  # or `top` and /proc show it cut off in mid-word


def _become(work: Callable[[], int], keep: Collection[int], mask: Collection[int]) -> NoReturn:
    code = 1
    try:
        os.setsid()
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _let_go_of_descriptors(keep)
        code = work()
    except AgentTraceError as error:
        print(error, file=sys.stderr)
        code = error.exit_code
    except SystemExit as leaving:
        code = int(bool(leaving.code))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _let_go_of_descriptors(keep: Collection[int]) -> None:
    """Overwritten and not closed, since the parent's objects still know them by number."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2 and descriptor not in keep:
            os.dup2(0, descriptor, inheritable=False)
