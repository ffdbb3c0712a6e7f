"""An ext4 file system of a test's own, to fill, stall or cut the power of. It takes root and a loop device."""

import errno
import fcntl
import os
import shutil
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2
BLOCK_BYTES = 4096


class Volume:
    def __init__(self, directory: Path, size_bytes: int) -> None:
        self._image = directory / "ext4.img"
        self.path = directory / "mount"
        self.path.mkdir()
        with self._image.open("wb") as image:
            image.truncate(size_bytes)
        # With no blocks kept for root, it is as full for the tests as it would be for any user.
        subprocess.run(["mkfs.ext4", "-q", "-m0", f"-b{BLOCK_BYTES}", self._image], check=True)
        self._mount()

    def free_bytes(self) -> int:
        stats = os.statvfs(self.path)
        return stats.f_bavail * stats.f_frsize

    def fill(self) -> None:
        """Takes every free block, as another program might."""
        with (self.path / "ballast").open("ab") as ballast:
            step = 1 << 20
            while step >= BLOCK_BYTES:
                try:
                    os.posix_fallocate(ballast.fileno(), os.fstat(ballast.fileno()).st_size, step)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step //= 2

    def cut_power(self) -> None:
        """Fails all I/O from now on, and drops the data and metadata that have not reached the device."""
        root = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(root, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(root)

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Holds every write up meanwhile."""
        subprocess.run(["fsfreeze", "--freeze", self.path], check=True)
        try:
            yield
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", self.path], check=True)

    def remount(self) -> None:
        self._unmount()
        self._mount()

    def close(self) -> None:
        self._unmount()
        self._image.unlink()

    def _mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self._image, self.path], check=True)

    def _unmount(self) -> None:
        subprocess.run(["umount", self.path], check=True)


def can_mount() -> bool:
    return os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK) and shutil.which("mkfs.ext4") is not None
