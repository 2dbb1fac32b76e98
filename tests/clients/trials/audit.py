"""Judges a history by what the broker guarantees."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto

from .history import (
    Abandoned,
    Acknowledged,
    Committing,
    Connected,
    Emptied,
    Got,
    Inspected,
    Inspecting,
    OffsetsAcknowledged,
    OffsetsSent,
    Rejected,
    Repeated,
    Sent,
    Settled,
    Settling,
)


class Anomaly(StrEnum):
    LOST = auto()
    """A destination lacks what was acknowledged, or what one of its other readers has seen."""
    TORN = auto()
    """Some of a transaction has arrived somewhere, and not all of it everywhere."""
    PHANTOM = auto()
    """It was never sent, never committed, or is not for that destination."""
    CORRUPT = auto()
    DUPLICATE = auto()
    """There are more copies than its publisher has sent, or it is back after its final ack."""
    DISORDER = auto()
    """A publisher's message has first come behind a later one."""
    MOVED = auto()
    """An offset has held two different messages."""
    STALE_RETAINED = auto()
    """A topic's retained message is older than one that was acknowledged, or is gone."""
    WRONG_OFFSET = auto()
    """A group's offset is behind one that was acknowledged, or was never committed."""


@dataclass
class Reader:
    """A consumer of `destination`, which is to get the messages of `sources`."""

    destination: str
    sources: frozenset[str]
    is_of_dead_letters: bool = False


@dataclass
class _Seen:
    """What one reader has had."""

    ids: set = field(default_factory=set)
    highest: dict = field(default_factory=dict)
    """By source and partition."""
    held: Counter = field(default_factory=Counter)
    """The deliveries on its present connection that are not settled."""
    unanswered: set = field(default_factory=set)
    """What it has had, and has never begun to settle."""
    settled: Counter = field(default_factory=Counter)
    recent: list = field(default_factory=list)
    gone: set = field(default_factory=set)
    """What it had had when it was last `Emptied`; `recent` has come since."""


class Audit:
    """Takes a history a piece at a time. `readers` tells by name what each is to get."""

    def __init__(self, readers):
        self.readers = readers
        self.findings = []
        self.counts = Counter()
        self._seen = {name: _Seen() for name in readers}
        self._owed = {name: {} for name in readers}
        self._sent, self._acknowledged, self._rejected = {}, set(), set()
        self._repeats, self._transactions = Counter(), {}
        self._last_abandoned = {}
        self._records, self._copies = {}, Counter()
        self._retained, self._offsets, self._offsets_sent = {}, {}, set()
        self._floors = {}, {}

    def read(self, events):
        for event in events:
            self.counts[type(event).__name__] += 1
            self._take(event)

    def missing(self):
        """What has yet to arrive. It is lost if it does not, once the publishers rest."""
        return [
            (anomaly, f"{name} lacks {id}")
            for name, owed in self._owed.items()
            for id, anomaly in owed.items()
        ]

    def _take(self, event):
        match event:
            case Got():
                self._got(event)
            case Sent(id):
                self._sent[id] = event
            case Acknowledged(id, place):
                self._acknowledged.add(id)
                self._owe(id, Anomaly.LOST)
                if place:
                    self._place(id, place)
                if topic := self._sent[id].retained_as:
                    self._retained[topic] = max(id.number, self._retained.get(topic, 0))
            case Rejected(id):
                self._rejected.add(id)
                if id in self._acknowledged:
                    self._owe(id, Anomaly.LOST)
            case Settled(reader, ids):
                self._seen[reader].unanswered.difference_update(ids)
                self._seen[reader].held.subtract(ids)
                self._seen[reader].settled.update(ids)
            case Repeated(ids):
                self._repeats.update(ids)
            case Committing(ids):
                self._transactions.update(dict.fromkeys(ids, ids))
            case Abandoned(ids):
                self._last_abandoned.update(dict.fromkeys(ids, max(ids).number))
            case Settling(reader, ids):
                self._seen[reader].unanswered.difference_update(ids)
            case Connected(reader):
                for id in self._seen[reader].unanswered & self._acknowledged:
                    self._owed[reader].setdefault(id, Anomaly.LOST)
                self._seen[reader].held.clear()
            case Emptied(reader):
                seen = self._seen[reader]
                seen.gone.update(seen.recent)
                seen.recent, seen.held, seen.unanswered = [], Counter(), set()
            case OffsetsSent(places):
                self._offsets_sent.update(places)
            case OffsetsAcknowledged(places):
                self._offsets.update({it[:2]: it.offset for it in places})
            case Inspecting():
                self._floors = dict(self._retained), dict(self._offsets)
            case Inspected(retained, offsets):
                self._inspect_retained(retained)
                self._inspect_offsets(offsets)
            case _:
                raise TypeError(event)

    def _find(self, anomaly, detail):
        self.findings.append((anomaly, detail))

    def _is_for(self, reader, id):
        return id.source in reader.sources and (
            not reader.is_of_dead_letters or id in self._rejected
        )

    def _owe(self, id, anomaly, destination=None):
        for name, reader in self.readers.items():
            is_concerned = destination in (None, reader.destination) and self._is_for(reader, id)
            if is_concerned and id not in self._seen[name].ids:
                self._owed[name].setdefault(id, anomaly)

    def _is_genuine(self, got):
        sent = self._sent.get(got.id)
        if not sent or (sent.is_in_transaction and got.id not in self._transactions):
            self._find(Anomaly.PHANTOM, f"{got.reader} got {got.id}, which was never published")
        elif got.checksum != sent.checksum:
            self._find(Anomaly.CORRUPT, f"{got.reader} got {got.id} with another payload")
        else:
            return True
        return False

    def _got(self, got):
        name, id, _, place = got
        reader, seen = self.readers[name], self._seen[name]
        if not self._is_genuine(got):
            return
        if not self._is_for(reader, id):
            return self._find(Anomaly.PHANTOM, f"{name} got {id}, which is not for it")
        if place:
            self._place(id, place)
        else:
            seen.held[id] += 1
            if id in seen.gone or seen.held[id] + seen.settled[id] > 1 + self._repeats[id]:
                self._find(Anomaly.DUPLICATE, f"{name} got {id} again")
        self._owed[name].pop(id, None)
        if id in seen.ids:
            return
        if not place:
            seen.unanswered.add(id)
        seen.ids.add(id)
        seen.recent.append(id)
        self._check_order(got, seen)
        if place:
            self._owe(id, Anomaly.LOST, reader.destination)
        for sibling in self._transactions.get(id, ()):
            self._owe(sibling, Anomaly.TORN)

    def _check_order(self, got, seen):
        line = (got.id.source, got.place and got.place.partition)
        highest = seen.highest.get(line, 0)
        if got.id.number > highest:
            seen.highest[line] = got.id.number
        # What was never answered may be overtaken, but only from the publisher's next connection.
        elif highest <= self._last_abandoned.get(got.id, highest):
            self._find(Anomaly.DISORDER, f"{got.reader} got {got.id} behind number {highest}")

    def _place(self, id, place):
        if place not in self._records:
            self._records[place] = id
            self._copies[place.stream, id] += 1
            if self._copies[place.stream, id] > 1 + self._repeats[id]:
                self._find(Anomaly.DUPLICATE, f"{id} is also at {place}")
        elif self._records[place] != id:
            self._find(Anomaly.MOVED, f"{place} held {self._records[place]}, and now holds {id}")

    def _inspect_retained(self, retained):
        found = {self._sent[it.id].retained_as: it.id for it in retained if self._is_genuine(it)}
        for topic, number in self._floors[0].items():
            if topic not in found or found[topic].number < number:
                detail = f"{topic} has {found.get(topic)}, though {number} was acknowledged"
                self._find(Anomaly.STALE_RETAINED, detail)

    def _inspect_offsets(self, offsets):
        for place in set(offsets) - self._offsets_sent:
            self._find(Anomaly.WRONG_OFFSET, f"the group is at {place}, which it never committed")
        found = {it[:2]: it.offset for it in offsets}
        for partition, offset in self._floors[1].items():
            if found.get(partition, -1) < offset:
                detail = f"{partition} is at {found.get(partition)}, though {offset} was committed"
                self._find(Anomaly.WRONG_OFFSET, detail)
