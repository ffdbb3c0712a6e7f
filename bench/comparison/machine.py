"""What Linux tells about processes, memory and the disk."""

import contextlib
import mmap
import os
import platform
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
PF_KTHREAD = 0x00200000


def field(path: str, name: str) -> str:
    """The value on the line that starts with `name`, in a file of /proc."""
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""


def mebibytes(path: str, name: str) -> float:
    return int(field(path, name).removesuffix(" kB")) / 1024


def cpu_seconds(pid: int) -> float:
    """User and system time, to the nanosecond. The clock id is what clock_getcpuclockid(3) would return."""
    return time.clock_gettime(~pid << 3 | 2)


def kernel_threads() -> dict[int, float]:
    """The CPU seconds of each kernel thread. Inside a PID namespace none can be seen."""
    seconds = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            flags = int((process / "stat").read_text().rpartition(")")[2].split()[6])
            if flags & PF_KTHREAD:
                seconds[int(process.name)] = int((process / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def evict(directory: Path) -> None:
    """Drops the files under `directory` from the page cache."""
    os.sync()
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class CacheFiller:
    """Keeps memory in use as page cache.

    A hypervisor may take back memory that lies free, and the first write to it then costs more CPU than all of a
    broker's own work. Reading a sparse file pays that cost beforehand, and takes no disk space.
    """

    STEP_BYTES = 128 * MIB

    def __init__(self, path: Path) -> None:
        self.path = path
        self.path.touch()

    def fill(self) -> None:
        wanted = int(mebibytes("/proc/meminfo", "MemFree")) * MIB
        start = self.path.stat().st_size
        os.truncate(self.path, start + wanted)
        with self.path.open("rb") as source, open(os.devnull, "wb") as sink:
            for offset in range(start, start + wanted, self.STEP_BYTES):
                os.sendfile(sink.fileno(), source.fileno(), offset, self.STEP_BYTES)


@dataclass(frozen=True)
class DiskLimit:
    direct_megabytes_per_second: float
    sync_ms: float

    def __str__(self) -> str:
        return (
            f"{self.direct_megabytes_per_second:,.0f} MB/s in direct writes of 4 MiB; "
            f"{self.sync_ms:.3f} ms to overwrite 4 KiB and sync it"
        )


def probe_disk(directory: Path, size_bytes: int) -> DiskLimit:
    chunk = mmap.mmap(-1, 4 * MIB)  # A mapping is aligned as direct writes need.
    chunk.write(os.urandom(len(chunk)))
    offsets = range(0, max(size_bytes, len(chunk)), len(chunk))
    with tempfile.NamedTemporaryFile(dir=directory) as file:
        descriptor = os.open(file.name, os.O_WRONLY | os.O_DIRECT)
        try:

            def timed_write(size: int, places: range) -> float:
                start = time.perf_counter()
                for place in places:
                    os.pwrite(descriptor, memoryview(chunk)[:size], place)
                os.fdatasync(descriptor)
                return time.perf_counter() - start

            # The first pass also allocates the blocks.
            bulk = min(timed_write(len(chunk), offsets) for _ in range(2))
            sync = statistics.median(timed_write(4096, range(1)) for _ in range(200))
        finally:
            os.close(descriptor)
    return DiskLimit(len(offsets) * len(chunk) / 1e6 / bulk, sync * 1e3)


def describe() -> str:
    memory = mebibytes("/proc/meminfo", "MemTotal") / 1024
    processor = field("/proc/cpuinfo", "model name") or platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB, Linux {platform.release()}"
