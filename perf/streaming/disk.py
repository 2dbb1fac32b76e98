"""What the disk itself takes for a read like the broker's, with no broker in between."""

import mmap
import os
import random
import time
from pathlib import Path

from streaming.common import MIB, check

BLOCK_BYTES = 4096


class BareReader:
    """Makes direct reads of a chunk's size, from anywhere in a data directory's streams."""

    def __init__(self, data_dir: Path, seed: int) -> None:
        self._files = sorted(data_dir.glob("streams/*/*.log"))
        check(bool(self._files), "the stream is too small to have files of its own")
        self._random = random.Random(seed)
        # An anonymous mapping is aligned as direct I/O needs.
        self._buffer = mmap.mmap(-1, MIB)

    def read_ms(self) -> float:
        """Times one."""
        file = os.open(self._random.choice(self._files), os.O_RDONLY | os.O_DIRECT)
        try:
            blocks = max(0, os.fstat(file).st_size - MIB) // BLOCK_BYTES
            position = self._random.randint(0, blocks) * BLOCK_BYTES
            start = time.perf_counter()
            os.preadv(file, [self._buffer], position)
            return (time.perf_counter() - start) * 1000
        finally:
            os.close(file)
