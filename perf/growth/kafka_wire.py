"""The Kafka requests that the cases make, each in the oldest version that will do."""

import gzip
import struct
from collections.abc import Sequence
from functools import cache

from devices.wire import text, varint
from streaming.common import check
from streaming.kafka import Consumer, request

PRODUCE, METADATA, OFFSET_COMMIT, JOIN_GROUP, SYNC_GROUP = (0, 3), (3, 1), (8, 2), (11, 1), (14, 0)
TIMEOUT_MS = 60_000
GZIP = 1


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC32C = [_crc_of_byte(byte) for byte in range(256)]


def _crc32c(data: bytes) -> int:
    crc = 0xFFFF_FFFF
    for byte in data:
        crc = _CRC32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFF_FFFF


def _sized(data: bytes) -> bytes:
    return varint(2 * len(data)) + data


def array(items: Sequence[bytes]) -> bytes:
    """Returns items behind their count."""
    return struct.pack(">i", len(items)) + b"".join(items)


@cache
def batch(records: int = 1, value_bytes: int = 0, headers: int = 0, codec: int = 0) -> bytes:
    """Returns a batch of records that are all alike."""
    rest = _sized(b"") + _sized(bytes(value_bytes)) + varint(2 * headers)
    rest += b"".join(_sized(b"h%d" % it) + _sized(b"value") for it in range(headers))
    plain = b"".join(_sized(b"\0\0" + varint(2 * delta) + rest) for delta in range(records))
    checked = struct.pack(">hiqqqhii", codec, records - 1, 0, 0, -1, -1, -1, records)
    checked += gzip.compress(plain, 1) if codec == GZIP else plain
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _crc32c(checked)) + checked


def produce(topic: str, records: bytes, partitions: int = 1) -> bytes:
    """Returns a request that appends the batch to each of the first partitions."""
    parts = [struct.pack(">ii", index, len(records)) + records for index in range(partitions)]
    terms = struct.pack(">hhi", -1, -1, TIMEOUT_MS)
    return request(PRODUCE, terms + array([text(topic) + array(parts)]))


def await_produced(connection: Consumer, topic: str) -> None:
    """Waits for a response, in which no partition may have failed."""
    parts = connection.response()[4 + len(text(topic)) + 4 : -4]
    check(not any(it[1] for it in struct.iter_unpack(">ihqq", parts)), "a batch was refused")
