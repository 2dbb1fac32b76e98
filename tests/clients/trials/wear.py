"""What has happened to the broker's files under load, which shows that a trial has reached it."""

import os
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress


class Wear:
    def __init__(self, data_dir):
        self.data_dir, self.counts = data_dir, Counter()
        self.chunk_files = set()

    def _segments(self, held):
        """Each file's inode. While it is `held` open, no new file can get the same."""
        inodes = {}
        for path in self.data_dir.glob("lanes/*/*.seg"):
            with suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_PATH)
                held.callback(os.close, descriptor)
                inodes[path] = os.fstat(descriptor).st_ino
        return inodes

    @contextmanager
    def watch(self):
        """Compares the files before and after the block, which must not start the broker."""
        with ExitStack() as held:
            before = self._segments(held)
            yield
            for path, inode in self._segments(held).items():
                if path not in before:
                    self.counts["recycled" if inode in before.values() else "new"] += 1
        self.chunk_files.update(self.data_dir.glob("streams/*/*"))

    def __str__(self):
        return (
            f"{self.counts['new']} new and {self.counts['recycled']} recycled segments under load, "
            f"{len(self.chunk_files)} files of chunks"
        )
