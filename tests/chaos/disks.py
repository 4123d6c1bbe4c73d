"""A node's disks: ext4 on loop devices, whose images are in memory."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaos import linux

HOME = Path("/run/disks")


class Disk:
    def __init__(self, name: str) -> None:
        self.name = name
        self.mount = HOME / name
        self.data = self.mount / "data"
        image = HOME / f"{name}.image"
        self.mount.mkdir(parents=True)
        linux.run("mkfs.ext4", "-q", "-m", 0, "-J", "size=8", image, "2G")
        # `discard` gives the memory of deleted files back.
        linux.run("mount", "-o", "loop,discard,noinit_itable", image, self.mount)

    def wipe(self) -> None:
        shutil.rmtree(self.data)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        linux.run("fsfreeze", "--freeze", self.mount)
        try:
            yield
        finally:
            linux.thaw(self.mount)

    @contextmanager
    def full(self) -> Iterator[None]:
        """Another program takes all the room that there is now."""
        filler = self.mount / "filler"
        with filler.open("wb") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.mount).free)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        try:
            yield
        finally:
            filler.unlink()
