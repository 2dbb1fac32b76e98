"""Enough of a Kafka consumer to seek and to fetch, with nothing between a request and its clock.

A client library would add its own back-off, prefetching and threads to what is measured.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streaming.common import MIB, RECORD_BYTES, STAMP, STREAM, RefusedError, check
from streaming.wire import Wire

FETCH, LIST_OFFSETS = (1, 4), (2, 1)
"""Each API's key, and the oldest version that Kafka 4 serves."""
LATEST = -1
CONSUMER = -1

# The defaults of Kafka's own consumer.
MAX_WAIT_MS = 500
FETCH_BYTES = 50 * MIB
PARTITION_FETCH_BYTES = MIB

TOPIC = struct.pack(">ih", 1, len(STREAM)) + STREAM.encode()
"""A list of one topic, up to its partitions. Requests and responses spell it alike."""
BATCH_HEADER = struct.Struct(">qi15xq22xi")
"""Base offset, length, base timestamp and record count."""
BEFORE_LENGTH_BYTES = 12


class Record(NamedTuple):
    """What the checks need of a record."""

    offset: int
    timestamp_ms: int
    sequence: int


class Batch(NamedTuple):
    """An uncompressed batch of the generator's records, which have no key and no headers."""

    base_offset: int
    base_timestamp_ms: int
    record_count: int
    data: memoryview

    def records(self) -> Iterator[Record]:
        """Decodes each in turn."""
        at = 0
        for _ in range(self.record_count):
            size, start = _varint(self.data, at)
            time_delta_ms, at = _varint(self.data, start + 1)
            offset_delta, _ = _varint(self.data, at)
            at = start + size
            timestamp_ms = self.base_timestamp_ms + time_delta_ms
            yield Record(self.base_offset + offset_delta, timestamp_ms, self._sequence_before(at))

    def last_sequence(self) -> int:
        """Returns the last record's number in its run, without decoding the others."""
        return self._sequence_before(len(self.data))

    def _sequence_before(self, end: int) -> int:
        # One byte, the count of headers, follows the payload.
        return int(STAMP.unpack_from(self.data, end - 1 - RECORD_BYTES)[0])


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    value |= data[at] << shift
    return (value >> 1) ^ -(value & 1), at + 1


def request(api: tuple[int, int], body: bytes) -> bytes:
    """Returns a request's frame."""
    frame = struct.pack(">hhih", *api, 0, len(b"perf")) + b"perf" + body
    return struct.pack(">i", len(frame)) + frame


class Consumer(Wire):
    """Reads the stream, one request at a time."""

    def offsets_at(self, timestamp_ms: int, partitions: Sequence[int]) -> list[int]:
        """Returns where each partition's first record of that time or later is."""
        body = struct.pack(">i", CONSUMER) + TOPIC + struct.pack(">i", len(partitions))
        body += b"".join(struct.pack(">iq", index, timestamp_ms) for index in partitions)
        answers = self.call(LIST_OFFSETS, body)[len(TOPIC) + 4 :]
        offsets = {}
        for index, code, _, offset in struct.iter_unpack(">ihqq", answers):
            if code != 0:
                raise RefusedError(f"a look-up in partition {index} got error {code}")
            offsets[index] = offset
        return [offsets[index] for index in partitions]

    def end_offsets(self, partitions: int) -> list[int]:
        """Returns the offset after each partition's last record."""
        return self.offsets_at(LATEST, range(partitions))

    def fetch(self, partition: int, offset: int) -> Iterator[Batch]:
        """Gives the whole batches of one response, which last until the next request."""
        body = struct.pack(">iiiib", CONSUMER, MAX_WAIT_MS, 1, FETCH_BYTES, 0) + TOPIC
        body += struct.pack(">iiqi", 1, partition, offset, PARTITION_FETCH_BYTES)
        answer = self.call(FETCH, body)[4 + len(TOPIC) + 4 :]
        fields = struct.Struct(">4xh16xii")
        code, aborted_transactions, _ = fields.unpack_from(answer)
        if code != 0:
            raise RefusedError(f"a fetch at {offset} in partition {partition} got error {code}")
        check(aborted_transactions <= 0, "a fetch named aborted transactions")
        at = fields.size
        while at + BATCH_HEADER.size <= len(answer):
            base_offset, length, timestamp_ms, count = BATCH_HEADER.unpack_from(answer, at)
            end = at + BEFORE_LENGTH_BYTES + length
            if end > len(answer):
                return
            yield Batch(base_offset, timestamp_ms, count, answer[at + BATCH_HEADER.size : end])
            at = end

    def record_at(self, partition: int, offset: int) -> Record:
        """Fetches from `offset`, and returns the first record that a consumer would hand on."""
        for batch in self.fetch(partition, offset):
            for record in batch.records():
                if record.offset >= offset:
                    return record
        raise RefusedError(f"a fetch at {offset} in partition {partition} brought no record")

    def call(self, api: tuple[int, int], body: bytes) -> memoryview:
        """Sends a request, and returns its response."""
        self.send(request(api, body))
        return self.response()

    def response(self) -> memoryview:
        """Returns the body of the next response, which lasts until the one after it."""
        size = int.from_bytes(self.receive(4))
        return self.receive(size)[4:]
