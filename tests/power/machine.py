"""A machine whose power can be cut: some processes, and a disk."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from agenttrace.system.platform import adopt_orphans
from agenttrace.workers.guard import tree
from tests import warm
from tests.fleet import AGENTTRACE, PATIENCE_SECONDS, Fleet, kill, until
from tests.programs import ROOT, program


class Host(NamedTuple):
    library: Path
    ancestor: psutil.Process
    """Of every process of the machine and of no other, also of those that leave their parents."""


@contextmanager
def hosting(folder):
    """Meanwhile, commands are forks of a Python that has `syncs.c` preloaded."""
    library, source = folder / "syncs.so", Path(__file__).with_name("syncs.c")
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    with (
        mock.patch.dict(os.environ, LD_PRELOAD=str(library), PYTHONPATH=str(ROOT)),
        warm.start(folder, preexec_fn=adopt_orphans) as server,
    ):
        yield Host(library, psutil.Process(server.pid))


class Machine:
    def __init__(self, host, disk, **variables):
        self.host, self.disk = host, disk
        variables |= {"POWER_DISK": str(disk.root), "POWER_CONTROL": str(disk.control)}
        self.fleet = Fleet(disk.root, **variables)

    def ignore_syncs_of(self, text):
        (self.disk.control / "ignored").write_text(text)

    def call(self, job, *arguments):
        """Runs a function of `work.py` on the machine."""
        argv = [*AGENTTRACE[:-1], "tests.power.work", job.__name__, *map(str, arguments)]
        options = {"env": self.fleet.env, "cwd": self.disk.root, "timeout": PATIENCE_SECONDS}
        done = warm.capture(argv, text=True, **options)
        assert done.returncode == 0, done.stderr

    def cut_during(self, job, *arguments, **moment):
        has_blown = self.kill_during(job, *arguments, **moment)
        self.disk.lose_power()
        return has_blown

    def kill_during(self, job, *arguments, sync, of=""):
        """At that sync of a path with `of` in it. False if the job ended first, and it was then."""
        blown = self.disk.control / "blown"
        (self.disk.control / "fuse").write_text(f"{sync} {of}")
        with ThreadPoolExecutor() as pool:
            working = pool.submit(self.call, job, *arguments)
            try:
                until(lambda: blown.exists() or working.done(), pause=0.01)
                if not (has_blown := blown.exists()):
                    working.result()
            finally:
                self.switch_off()
        return has_blown

    def cut(self):
        self.switch_off()
        self.disk.lose_power()

    def switch_off(self):
        """All stand still before the first one dies, so none reacts."""
        stopped = set()
        while found := set(tree.descendants(self.host.ancestor)) - stopped:
            for process in found:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            stopped |= found
        kill(*stopped)
        tree.end_all(lambda: tree.descendants(self.host.ancestor))  # forks that were under way
        self.fleet.store.database.close()
        for name in ("fuse", "count"):
            (self.disk.control / name).unlink(missing_ok=True)
        home = self.fleet.home
        for folder in (self.disk.control / "blown", home.sockets, home.kept_environment.parent):
            shutil.rmtree(folder, ignore_errors=True)
