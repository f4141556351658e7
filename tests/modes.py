"""Root may read and write anything, which hides what the modes of files do to everybody else."""

import ctypes
import os
from contextlib import contextmanager

CAPABILITIES_VERSION = 0x20080522
DAC_OVERRIDE, DAC_READ_SEARCH = 1 << 1, 1 << 2


@contextmanager
def bound_by_modes():
    """This thread is, also if it is root's."""
    if os.geteuid():
        yield
        return
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(CAPABILITIES_VERSION, 0)
    own = (ctypes.c_uint32 * 6)()  # the effective ones come first
    assert libc.capget(header, own) == 0
    fewer = (ctypes.c_uint32 * 6)(own[0] & ~(DAC_OVERRIDE | DAC_READ_SEARCH), *own[1:])
    assert libc.capset(header, fewer) == 0
    try:
        yield
    finally:
        assert libc.capset(header, own) == 0
