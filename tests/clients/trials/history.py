"""What the clients have sent and heard, in the order in which it happened."""

import json
import zlib
from collections import deque
from typing import NamedTuple


class Id(NamedTuple):
    source: str
    number: int

    @classmethod
    def of(cls, payload):
        """The message that `payload` claims to be."""
        source, _, rest = payload[:32].partition(b" ")
        number = rest.partition(b" ")[0]
        return cls(source.decode(errors="replace"), int(number) if number.isdigit() else -1)

    def __str__(self):
        return f"{self.source} {self.number}"


class Place(NamedTuple):
    stream: str
    partition: int
    offset: int


class Sent(NamedTuple):
    """It is about to be published. `retained_as` stands for its topic, if it has the flag."""

    id: Id
    checksum: int
    is_in_transaction: bool = False
    retained_as: str | None = None


class Repeated(NamedTuple):
    """These are about to be published again, in a way that allows one more copy of each."""

    ids: list[Id]


class Committing(NamedTuple):
    """These are a transaction, whose commit is about to be sent."""

    ids: list[Id]


class Acknowledged(NamedTuple):
    id: Id
    place: Place | None = None


class Abandoned(NamedTuple):
    """Their publisher will hear no more of these."""

    ids: list[Id]


class Connected(NamedTuple):
    """A reader starts a new connection, so it may get again what it has not `Settled`."""

    reader: str


class Got(NamedTuple):
    reader: str
    id: Id
    checksum: int
    place: Place | None = None

    @classmethod
    def of(cls, reader, payload, place=None):
        return cls(reader, Id.of(payload), zlib.crc32(payload), place)


class Settling(NamedTuple):
    """The reader is about to acknowledge or reject these."""

    reader: str
    ids: list[Id]


class Rejected(NamedTuple):
    """It is about to be rejected, and so to become a dead letter."""

    id: Id


class Settled(NamedTuple):
    """The broker has agreed that these deliveries are final: by a commit, or at QoS 2."""

    reader: str
    ids: list[Id]


class Emptied(NamedTuple):
    """The broker has taken the acks of all that the reader has got."""

    reader: str


class OffsetsSent(NamedTuple):
    """The group is about to commit these."""

    places: list[Place]


class OffsetsAcknowledged(NamedTuple):
    places: list[Place]


class Inspecting(NamedTuple):
    """The retained messages and the group's offsets are about to be read."""


class Inspected(NamedTuple):
    retained: list[Got]
    offsets: list[Place]


class History:
    """Any thread adds events. One takes them, which also writes them to `file` as JSON lines."""

    def __init__(self, file):
        self.file, self.events = file, deque()
        self.add = self.events.append

    def take(self):
        events = [self.events.popleft() for _ in range(len(self.events))]
        with self.file.open("a") as lines:
            lines.writelines(f"{json.dumps([type(it).__name__, *it])}\n" for it in events)
        return events
