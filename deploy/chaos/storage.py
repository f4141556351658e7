"""Faults of the disk. Each touches only the files of the run's own fleet."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import psutil

from agenttrace.deploy.local import append_log

MAX_DISK_BYTES = 1 << 30  # a larger one is not there just for this
_BEGUN_WRITE = b"*3\r\n$12\r\nGRAPH.EFFECT\r\n$18\r\nagenttrace.default\r\n$300\r\n"


def tear_log(data: Path, chance: Random) -> None:
    """As a power cut leaves a write of which only the length reached the disk."""
    with append_log.files_of(data)[-1].open("ab") as log:
        log.write(_BEGUN_WRITE[: chance.randrange(len(_BEGUN_WRITE))])
        log.write(bytes(chance.randint(1, 8192)))


@contextmanager
def filled(disk: Path) -> Iterator[None]:
    filler = disk / "filler"
    try:
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while file.tell() < MAX_DISK_BYTES:
                file.write(bytes(1 << 16))
        yield
    finally:
        filler.unlink(missing_ok=True)


def refuse_writes(data: Path, database: psutil.Process, chance: Random) -> None:
    """Without a disk to fill: the system cuts one of the database's next writes short."""
    limit = append_log.files_of(data)[-1].stat().st_size + chance.randint(1, 5000)
    database.rlimit(resource.RLIMIT_FSIZE, (limit, limit))
