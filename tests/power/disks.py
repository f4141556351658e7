"""Disks that lose what was not synced. Each is mounted by the test, and holds nothing else."""

import ctypes
import fcntl
import os
import shutil
import stat
import struct
import subprocess
from contextlib import contextmanager
from itertools import batched

from tests.programs import lacking, program, small_disk

MEGABYTES = 512
SHUT_DOWN, WITHOUT_FLUSHING_THE_JOURNAL = 0x8004587D, 2  # EXT4_IOC_SHUTDOWN, and its flag


class Ext4:
    """The real file system. Any sync commits its journal, with the names of all other files."""

    def __init__(self, folder):
        self.root, self.control, self.image = folder / "disk", folder / "control", folder / "image"

    @classmethod
    @contextmanager
    def made_in(cls, folder, _library):
        disk = cls(folder)
        disk.root.mkdir()
        disk.control.mkdir()
        make = [program("mkfs.ext4"), "-q", "-b", "4096", disk.image, f"{MEGABYTES}M"]
        subprocess.run(make, check=True, capture_output=True)
        if disk._mount().returncode:
            lacking("root and a loop device, to mount an image")
        try:
            yield disk
        finally:
            subprocess.run(["umount", "--lazy", disk.root], check=False)
            disk.image.unlink()

    def lose_power(self):
        assert self.root.is_mount()  # or this would stop the disk that the tests are on
        root = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.ioctl(root, SHUT_DOWN, struct.pack("I", WITHOUT_FLUSHING_THE_JOURNAL))
        finally:
            os.close(root)
        subprocess.run(["umount", self.root], check=True)
        # Any sandbox that has started meanwhile has the mount too, and keeps the stopped one alive.
        copy = self.image.with_name("copy")
        subprocess.run(["cp", "--sparse=always", self.image, copy], check=True)
        copy.replace(self.image)
        self._mount().check_returncode()

    def _mount(self):
        # Without its favours to programs that forget to sync.
        options = "loop,noauto_da_alloc,commit=600"
        mount = ["mount", "-t", "ext4", "-o", options, self.image, self.root]
        return subprocess.run(mount, capture_output=True, check=False)


class Strict:
    """Keeps the least that POSIX allows: each file and each folder as it was last synced itself."""

    def __init__(self, folder, library):
        self.root, self.control = folder / "disk", folder / "control"
        self.synced = self.control / "synced"
        self.library = ctypes.CDLL(library)

    @classmethod
    @contextmanager
    def made_in(cls, folder, library):
        # A tmpfs never uses an inode's number again.
        with small_disk(folder / "memory", MEGABYTES) as memory:
            disk = cls(memory, library)
            disk.root.mkdir()
            disk.synced.mkdir(parents=True)
            yield disk

    def lose_power(self):
        inode = self.root.stat().st_ino
        shutil.rmtree(self.root)
        self._bring_back(self.root, inode, stat.S_IFDIR | 0o755)

    def _bring_back(self, path, inode, mode):
        copy = self.synced / str(inode)
        content = copy.read_bytes() if copy.exists() else b""
        if stat.S_ISDIR(mode):
            path.mkdir()
            entries = batched(os.fsdecode(content).split("\0")[:-1], 4)
            for its_inode, its_mode, name, target in entries:
                if target:
                    (path / name).symlink_to(target)
                else:
                    self._bring_back(path / name, its_inode, int(its_mode))
        else:
            path.write_bytes(content)
        path.chmod(stat.S_IMODE(mode))
        self.library.keep_as_synced(bytes(path), bytes(self.synced))
