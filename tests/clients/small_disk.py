"""A file system that really fills: a tmpfs in a user and mount namespace of the test's own."""

import errno
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from broker import Broker, lacking, scratch_directory

MIB = 1 << 20


class SmallDisk:
    def __init__(self, path):
        self.path = path
        self._clutter = path / "clutter"

    @property
    def free_bytes(self):
        found = os.statvfs(self.path)
        return found.f_bavail * found.f_frsize

    def fill(self):
        """Takes every free block, as another program would."""
        with self._clutter.open("ab", buffering=0) as clutter:
            try:
                while True:
                    clutter.write(bytes(MIB))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def clear(self):
        """Gives back what `fill` has taken."""
        self._clutter.unlink(missing_ok=True)


@contextmanager
def small_disk(mount_point, size_bytes):
    mount_point.mkdir()
    script = f'mount -t tmpfs -o size={size_bytes} tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # The mount lasts until `cat` sees the end of its input.
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if holder.stdout.readline() != "mounted\n":
            lacking(f"this needs unprivileged user namespaces: {holder.stderr.read()}")
        yield SmallDisk(Path(f"/proc/{holder.pid}/root{mount_point}"))


@contextmanager
def running_on_small_disk(size_bytes, shards, *flags):
    """As `broker.running`. The broker's `disk` is a `SmallDisk`, and its log is elsewhere."""
    with scratch_directory() as directory, small_disk(directory / "mount", size_bytes) as disk:
        (disk.path / "data").mkdir()
        (directory / "data").symlink_to(disk.path / "data")
        broker = Broker(directory, shards, *flags)
        broker.disk = disk
        try:
            yield broker
        finally:
            disk.clear()
            broker.stop()
