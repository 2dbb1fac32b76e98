"""Ledgers that write a history, with payloads of mixed sizes and a pace that a trial sets."""

import random
import time
import zlib
from dataclasses import dataclass

from load import Ledger

from .history import Abandoned, Acknowledged, Committing, Id, Place, Repeated, Sent

KIB = 1024
FILLING = random.Random(0).randbytes(2048 * KIB)


@dataclass
class Pace:
    """Shared by all sources, and changed while they run."""

    large_share: float = 0.0
    """Of the messages, those of 64 KiB to 1 MiB."""
    interval_s: float = 0.0
    """The mean time between one source's messages, if its window is not to be the only limit."""


class Source(Ledger):
    def __init__(self, name, history, pace, seed, window=32, kind="plain"):
        """`kind` is `plain`, `retained` or `transactional`."""
        super().__init__(name, window)
        self.history, self.pace, self.kind = history, pace, kind
        self.random = random.Random(f"{seed} {name}")
        self.sent_bytes = 0
        self.due_at = 0.0

    def payload(self, number):
        draw = self.random.random()
        if draw < self.pace.large_share:
            size = self.random.randrange(64 * KIB, 1024 * KIB)
        else:
            size = self.random.randrange(16 * KIB if draw > 0.85 else 200)
        start = self.random.randrange(len(FILLING) - size)
        return f"{self.name} {number} ".encode() + FILLING[start : start + size]

    def has_room(self):
        return super().has_room() and time.monotonic() >= self.due_at

    def refill(self):
        for number, key, payload in super().refill():
            topic = f"{self.name}/{key}" if self.kind == "retained" else None
            id, checksum = Id(self.name, number), zlib.crc32(payload)
            self.history.add(Sent(id, checksum, self.kind == "transactional", topic))
            self.sent_bytes += len(payload)
            # A pause after every few keeps some of them in flight together.
            if number % 4 == 0:
                self.due_at = time.monotonic() + 4 * self.pace.interval_s
            yield number, key, payload

    def acknowledge(self, number, place=None):
        self.history.add(Acknowledged(Id(self.name, number), place and Place(*place)))
        super().acknowledge(number)

    def fail(self, number, error):
        assert self.is_stopping, f"the producer has given up {self.name} {number}: {error}"
        super().fail(number, error)

    def commit(self):
        """The pending messages are a transaction, whose commit is about to be sent."""
        self._note(Committing)

    def repeat(self):
        self._note(Repeated)

    def abandon(self):
        self._note(Abandoned)
        super().abandon()

    def _note(self, event):
        if self.pending:
            self.history.add(event([Id(self.name, number) for number in sorted(self.pending)]))
