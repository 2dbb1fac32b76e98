"""Enough of an AMQP 0-9-1 client to declare a stream and to get one message from it."""

import struct

from streaming.common import STAMP, STREAM, RefusedError
from streaming.wire import Wire

METHOD_FRAME, BODY_FRAME, FRAME_END = 1, 3, b"\xce"
FRAME_HEADER = struct.Struct(">BHI")
FRAME_BYTES = 131_072
CHANNEL = 1
PREFETCH = 100

CONNECTION_START_OK, CONNECTION_TUNE_OK, CONNECTION_OPEN = (10, 11), (10, 31), (10, 40)
CHANNEL_OPEN, QUEUE_DECLARE, QUEUE_BIND = (20, 10), (50, 10), (50, 20)
BASIC_QOS, BASIC_CONSUME = (60, 10), (60, 20)
CLOSES = {(10, 50), (20, 40)}
RESERVED, NO_FLAGS, DURABLE = bytes(2), b"\0", b"\x02"


def short(text: str) -> bytes:
    """Returns a short string."""
    return bytes([len(text)]) + text.encode()


def long(data: bytes) -> bytes:
    """Returns a long string, or a table of these entries."""
    return struct.pack(">I", len(data)) + data


def framed(kind: int, channel: int, payload: bytes) -> bytes:
    """Returns a frame."""
    return FRAME_HEADER.pack(kind, channel, len(payload)) + payload + FRAME_END


def method(ids: tuple[int, int], arguments: bytes, channel: int = CHANNEL) -> bytes:
    """Returns a method's frame."""
    return framed(METHOD_FRAME, channel, struct.pack(">HH", *ids) + arguments)


class Channel(Wire):
    """A connection with one channel."""

    def open(self, channel_max: int = CHANNEL) -> None:
        """Logs in, and sets the prefetch that a stream's consumer needs."""
        self.send(b"AMQP\0\0\x09\x01")
        self.frame()
        login = long(b"") + short("PLAIN") + long(b"\0guest\0guest") + short("en_US")
        self.call(0, CONNECTION_START_OK, login)
        self.tell(0, CONNECTION_TUNE_OK, struct.pack(">HIH", channel_max, FRAME_BYTES, 0))
        self.call(0, CONNECTION_OPEN, short("/") + RESERVED)
        self.call(CHANNEL, CHANNEL_OPEN, short(""))
        self.call(CHANNEL, BASIC_QOS, struct.pack(">IH", 0, PREFETCH) + NO_FLAGS)

    def declare_stream(self) -> None:
        """Makes the stream, and binds it to the key that the generator publishes with."""
        name, kind = RESERVED + short(STREAM), short("x-queue-type") + b"S" + long(b"stream")
        self.call(CHANNEL, QUEUE_DECLARE, name + DURABLE + long(kind))
        binding = short("amq.topic") + short(STREAM)
        self.call(CHANNEL, QUEUE_BIND, name + binding + NO_FLAGS + long(b""))

    def first_from_time(self, unix_time_s: int) -> tuple[int, int]:
        """Returns the stamp of the first message from that time on. The channel is then spent."""
        return self._first(b"T" + struct.pack(">Q", unix_time_s))

    def first_from_offset(self, offset: int) -> tuple[int, int]:
        """Returns the stamp of the first message from that offset on. The channel is then spent."""
        return self._first(b"l" + struct.pack(">q", offset))

    def _first(self, start: bytes) -> tuple[int, int]:
        consume = RESERVED + short(STREAM) + short("perf") + NO_FLAGS
        self.tell(CHANNEL, BASIC_CONSUME, consume + long(short("x-stream-offset") + start))
        while True:
            kind, payload = self.frame()
            if kind == BODY_FRAME:
                return STAMP.unpack_from(payload)

    def call(self, channel: int, ids: tuple[int, int], arguments: bytes) -> None:
        """Sends a method, and waits for one frame."""
        self.tell(channel, ids, arguments)
        self.frame()

    def tell(self, channel: int, ids: tuple[int, int], arguments: bytes) -> None:
        """Sends a method."""
        self.send(method(ids, arguments, channel))

    def frame(self) -> tuple[int, memoryview]:
        """Returns the next frame's type and what follows its header, unless that is a close."""
        kind, _, size = FRAME_HEADER.unpack(self.receive(FRAME_HEADER.size))
        payload = self.receive(size + len(FRAME_END))
        if kind == METHOD_FRAME and struct.unpack_from(">HH", payload) in CLOSES:
            code, text = struct.unpack_from(f">4xH{payload[6] + 1}p", payload)
            raise RefusedError(f"the broker refused: {code} {text.decode(errors='replace')!r}")
        return kind, payload
