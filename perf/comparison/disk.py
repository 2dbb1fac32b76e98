"""What the disk does with direct writes, with no broker in between."""

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from brokers import Launcher

from comparison.wording import MIB

FILE_BYTES = 128 * MIB
SEQUENTIAL_WRITE_BYTES = 8 * MIB


class Disk:
    """A file that is written over in a circle, as a journal's recycled segments are."""

    def __init__(self, launcher: Launcher) -> None:
        self._cpus = launcher.cpus
        self._file = os.open(launcher.directory / "bare", os.O_CREAT | os.O_WRONLY | os.O_DIRECT)
        launcher.stack.callback(os.close, self._file)
        # An anonymous mapping is aligned as direct I/O needs.
        self._buffer = memoryview(mmap.mmap(-1, SEQUENTIAL_WRITE_BYTES))
        self._buffer[:] = os.urandom(SEQUENTIAL_WRITE_BYTES)
        self._position = 0
        for _ in range(FILE_BYTES // SEQUENTIAL_WRITE_BYTES):
            self._write(SEQUENTIAL_WRITE_BYTES)
        os.fsync(self._file)

    def commits_per_s(self, size: int, duration_s: float) -> float:
        """Writes and syncs `size` bytes, over and over."""
        with self._pinned():
            count, start = 0, time.perf_counter()
            while (elapsed_s := time.perf_counter() - start) < duration_s:
                self._write(size)
                os.fdatasync(self._file)
                count += 1
        return count / elapsed_s

    def sequential_bytes_per_s(self, duration_s: float) -> float:
        """Makes large writes, and syncs once at the end."""
        with self._pinned():
            total, start = 0, time.perf_counter()
            while time.perf_counter() - start < duration_s:
                total += self._write(SEQUENTIAL_WRITE_BYTES)
            os.fdatasync(self._file)
            return total / (time.perf_counter() - start)

    def _write(self, size: int) -> int:
        if self._position + size > FILE_BYTES:
            self._position = 0
        count = os.pwrite(self._file, self._buffer[:size], self._position)
        if count != size:
            raise OSError(f"the disk took {count:,} of {size:,} bytes")
        self._position += size
        return size

    @contextmanager
    def _pinned(self) -> Iterator[None]:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self._cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, allowed)
