"""A chore's disk traffic with no broker behind it, which shows what the host alone makes of it."""

import mmap
import os
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Self

from brokers import Broker

from comparison.wording import MIB

FILE_MIB = 128


@dataclass(frozen=True)
class Traffic:
    """What has been read and written in some time."""

    read_mib: float = 0
    written_mib: float = 0
    time_s: float = 0

    @classmethod
    def of(cls, broker: Broker) -> Self:
        """Takes a reading, from which an earlier one can be subtracted."""
        return cls(broker.read_bytes() / MIB, broker.written_bytes() / MIB, time.monotonic())

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.read_mib + other.read_mib,
            self.written_mib + other.written_mib,
            self.time_s + other.time_s,
        )

    def __sub__(self, other: Self) -> Self:
        return self + type(self)(-other.read_mib, -other.written_mib, -other.time_s)

    def __str__(self) -> str:
        read, written = (max(0, it) / self.time_s for it in (self.read_mib, self.written_mib))
        return f"{read:,.0f} MiB/s read and {written:,.0f} MiB/s written"


class Imitator:
    """Direct reads and synced appends of 1 MiB, as a partition's files get them."""

    def __init__(self, directory: Path) -> None:
        self._source, self._sink = directory / "source", directory / "sink"
        # An anonymous mapping is aligned as direct I/O needs.
        self._buffer = mmap.mmap(-1, MIB)
        self._buffer.write(os.urandom(MIB))
        self.done = Traffic()
        for _ in range(FILE_MIB):
            self._append(self._source)

    def work(self, model: Traffic, stop: Event) -> None:
        """Keeps to the rates of `model`, as far as it can, until it is told to stop."""
        read_mib, written_mib, start = 0, 0, time.monotonic()
        source = os.open(self._source, os.O_RDONLY | os.O_DIRECT)
        try:
            while not stop.is_set():
                share = (time.monotonic() - start) / model.time_s
                reads = read_mib + 1 <= model.read_mib * share
                writes = written_mib + 1 <= model.written_mib * share
                if reads:
                    os.preadv(source, [self._buffer], read_mib % FILE_MIB * MIB)
                if writes and self._append(self._sink) == FILE_MIB * MIB:
                    self._sink.unlink()
                if not reads and not writes:
                    stop.wait(0.001)
                read_mib, written_mib = read_mib + reads, written_mib + writes
        finally:
            os.close(source)
        self.done += Traffic(read_mib, written_mib, time.monotonic() - start)

    def _append(self, path: Path) -> int:
        """Returns the file's new length."""
        file = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND | os.O_DIRECT | os.O_DSYNC)
        try:
            os.write(file, self._buffer)
            return os.fstat(file).st_size
        finally:
            os.close(file)
