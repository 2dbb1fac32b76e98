"""AMQP methods that ask for no answer, so that thousands of them go in one write."""

import struct
from collections.abc import Iterable
from itertools import islice

from streaming.amqp import (
    BASIC_CONSUME,
    BASIC_QOS,
    BODY_FRAME,
    CHANNEL,
    FRAME_BYTES,
    METHOD_FRAME,
    QUEUE_BIND,
    QUEUE_DECLARE,
    RESERVED,
    Channel,
    framed,
    long,
    method,
    short,
)

HEADER_FRAME = 2
CONNECTION_CLOSE, EXCHANGE_DECLARE, EXCHANGE_BIND = (10, 50), (40, 10), (40, 30)
BASIC_PUBLISH, BASIC_DELIVER, BASIC_ACK, BASIC_CANCEL = (60, 40), (60, 60), (60, 80), (60, 30)
TX_SELECT, TX_ROLLBACK = (90, 10), (90, 30)
HAS_HEADERS = 1 << 13
STEP_FRAMES = 500
"""So few are answered in time, even if each takes a sync."""


def text(name: str, value: str) -> bytes:
    """Returns a table's entry."""
    return short(name) + b"S" + long(value.encode())


def number(name: str, value: int) -> bytes:
    """Returns a table's entry."""
    return short(name) + struct.pack(">ci", b"I", value)


def declare_queue(name: str, arguments: bytes = b"", *, durable: bool = False) -> bytes:
    """Returns a `queue.declare`. A queue that is not durable is exclusive."""
    flags = bytes([0x12 if durable else 0x14])
    return method(QUEUE_DECLARE, RESERVED + short(name) + flags + long(arguments))


def declare_exchange(name: str, kind: str) -> bytes:
    """Returns an `exchange.declare` of one that is not durable."""
    return method(EXCHANGE_DECLARE, RESERVED + short(name) + short(kind) + b"\x10" + long(b""))


def bind(
    name: str, exchange: str, key: str, arguments: bytes = b"", ids: tuple[int, int] = QUEUE_BIND
) -> bytes:
    """Returns a `queue.bind`, or with its `ids` an `exchange.bind`."""
    names = short(name) + short(exchange) + short(key)
    return method(ids, RESERVED + names + b"\x01" + long(arguments))


def consume(queue: str, tag: str, *, acks: bool = True, channel: int = CHANNEL) -> bytes:
    """Returns a `basic.consume`."""
    flags = bytes([0x08 if acks else 0x0A])
    return method(BASIC_CONSUME, RESERVED + short(queue) + short(tag) + flags + long(b""), channel)


def cancel(tag: str) -> bytes:
    """Returns a `basic.cancel`."""
    return method(BASIC_CANCEL, short(tag) + b"\x01")


def publish(exchange: str, key: str, headers: bytes = b"", body: bytes = b"") -> bytes:
    """Returns a message's frames."""
    header = struct.pack(">HHQH", 60, 0, len(body), HAS_HEADERS) + long(headers)
    step = FRAME_BYTES - len(framed(BODY_FRAME, CHANNEL, b""))
    parts = (framed(BODY_FRAME, CHANNEL, body[at : at + step]) for at in range(0, len(body), step))
    envelope = method(BASIC_PUBLISH, RESERVED + short(exchange) + short(key) + b"\0")
    return envelope + framed(HEADER_FRAME, CHANNEL, header) + b"".join(parts)


def ack(tag: int) -> bytes:
    """Returns a `basic.ack` of one delivery."""
    return method(BASIC_ACK, struct.pack(">Q?", tag, False))


def prefetch(count: int, *, is_shared: bool = False) -> bytes:
    """Returns a `basic.qos`, which is answered."""
    return method(BASIC_QOS, struct.pack(">IH?", 0, count, is_shared))


def await_methods(connection: Channel, ids: tuple[int, int], count: int = 1) -> None:
    """Reads frames until so many of them were this method."""
    while count > 0:
        kind, payload = connection.frame()
        count -= kind == METHOD_FRAME and struct.unpack_from(">HH", payload) == ids


def answer_to(ids: tuple[int, int]) -> tuple[int, int]:
    """Returns the method that answers one."""
    return ids[0], ids[1] + 1


def perform(connection: Channel, frames: Iterable[bytes]) -> None:
    """Sends them, and waits until the broker has been through them. It lifts the prefetch."""
    rest = iter(frames)
    while step := b"".join(islice(rest, STEP_FRAMES)):
        connection.send(step + prefetch(0))
        await_methods(connection, answer_to(BASIC_QOS))


def close(connection: Channel) -> None:
    """Waits for `connection.close-ok`, which follows the end of all that the connection had."""
    connection.tell(0, CONNECTION_CLOSE, struct.pack(">H", 200) + short("") + bytes(4))
    await_methods(connection, answer_to(CONNECTION_CLOSE))
