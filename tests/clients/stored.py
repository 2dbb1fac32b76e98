"""Reads and damages a data directory's files, going by `docs/storage.md` alone."""

import hashlib
import json
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from broker import BINARY, HOST, PATIENCE_S
from kafka.record.util import calc_crc32c

BLOCK = 4096
HEADER = struct.Struct(">4sIQIIQIII")
FRAME = struct.Struct(">II")
ENQUEUE, SETTLED, BATCH, CHUNK, PRODUCER, CLIENT, FORWARD = range(1, 8)
GROUP = 12
DAMAGED, OTHER_FORMAT = 8, 9
"""The exit statuses of `check` and `repair`."""


class Record(NamedTuple):
    file: Path
    offset: int
    body: bytes

    def flip(self, at=-1):
        """Flips a bit in a byte of its body."""
        flip(self.file, self.offset + FRAME.size + at % len(self.body))


def records(directory):
    """Those of every journal in or below `directory`. No file may have been recycled."""
    for file in sorted(directory.rglob("*.seg")):
        data, at = file.read_bytes(), 0
        while data[at : at + 4] == b"TRFJ":
            *_, length, _ = HEADER.unpack_from(data, at)
            at, end = at + HEADER.size, at + HEADER.size + length
            while at < end:
                size, _ = FRAME.unpack_from(data, at)
                yield Record(file, at, data[at + FRAME.size : at + FRAME.size + size])
                at += FRAME.size + size
            at += -at % BLOCK


def find(directory, text, kind=None):
    """The last record that has `text`."""
    found = [it for it in records(directory) if text in it.body and kind in (None, it.body[0])]
    return max(found, key=lambda it: (it.file.name, it.offset))


def flip(file, offset):
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1]))


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def set_version(segment, version):
    """Makes a segment's first header an intact one of another version."""
    fields = b"TRFJ" + version.to_bytes(4) + segment.read_bytes()[8 : HEADER.size - 4]
    overwrite(segment, 0, fields + calc_crc32c(fields).to_bytes(4))


def fingerprint(directory):
    """Every name, with its contents and when it was last changed."""

    def describe(path):
        contents = path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        return contents, path.stat().st_mtime_ns, path.stat().st_ctime_ns

    return {path: describe(path) for path in [directory, *directory.rglob("*")]}


def offline(command, data_dir, *flags, **options):
    """Runs `check`, `repair`, or a `serve` that is to be refused."""
    listen = ["--listen", f"{HOST}:0", "--shards", "2"] if command == "serve" else []
    line = [BINARY, command, "--data-dir", data_dir, *listen, *flags]
    result = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert "panic" not in result.stderr, result.stderr
    return result


def report(command, data_dir, *flags, status=0):
    result = offline(command, data_dir, "--json", *flags)
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def consequences(found, what):
    return [it for it in found["consequences"] if it["what"] == what]
