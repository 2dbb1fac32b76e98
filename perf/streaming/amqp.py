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


def _short(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def _long(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


class Channel(Wire):
    """A connection with one channel."""

    def open(self) -> None:
        """Logs in, and sets the prefetch that a stream's consumer needs."""
        self.send(b"AMQP\0\0\x09\x01")
        self._frame()
        login = _long(b"") + _short("PLAIN") + _long(b"\0guest\0guest") + _short("en_US")
        self._call(0, CONNECTION_START_OK, login)
        self._tell(0, CONNECTION_TUNE_OK, struct.pack(">HIH", CHANNEL, FRAME_BYTES, 0))
        self._call(0, CONNECTION_OPEN, _short("/") + RESERVED)
        self._call(CHANNEL, CHANNEL_OPEN, _short(""))
        self._call(CHANNEL, BASIC_QOS, struct.pack(">IH", 0, PREFETCH) + NO_FLAGS)

    def declare_stream(self) -> None:
        """Makes the stream, and binds it to the key that the generator publishes with."""
        name, kind = RESERVED + _short(STREAM), _short("x-queue-type") + b"S" + _long(b"stream")
        self._call(CHANNEL, QUEUE_DECLARE, name + DURABLE + _long(kind))
        binding = _short("amq.topic") + _short(STREAM)
        self._call(CHANNEL, QUEUE_BIND, name + binding + NO_FLAGS + _long(b""))

    def first_from_time(self, unix_time_s: int) -> tuple[int, int]:
        """Returns the stamp of the first message from that time on. The channel is then spent."""
        return self._first(b"T" + struct.pack(">Q", unix_time_s))

    def first_from_offset(self, offset: int) -> tuple[int, int]:
        """Returns the stamp of the first message from that offset on. The channel is then spent."""
        return self._first(b"l" + struct.pack(">q", offset))

    def _first(self, start: bytes) -> tuple[int, int]:
        consume = RESERVED + _short(STREAM) + _short("perf") + NO_FLAGS
        self._tell(CHANNEL, BASIC_CONSUME, consume + _long(_short("x-stream-offset") + start))
        while True:
            kind, payload = self._frame()
            if kind == BODY_FRAME:
                return STAMP.unpack_from(payload)

    def _call(self, channel: int, method: tuple[int, int], arguments: bytes) -> None:
        self._tell(channel, method, arguments)
        self._frame()

    def _tell(self, channel: int, method: tuple[int, int], arguments: bytes) -> None:
        payload = struct.pack(">HH", *method) + arguments
        self.send(FRAME_HEADER.pack(METHOD_FRAME, channel, len(payload)) + payload + FRAME_END)

    def _frame(self) -> tuple[int, memoryview]:
        kind, _, size = FRAME_HEADER.unpack(self.receive(FRAME_HEADER.size))
        payload = self.receive(size + len(FRAME_END))
        if kind == METHOD_FRAME and struct.unpack_from(">HH", payload) in CLOSES:
            code, text = struct.unpack_from(f">4xH{payload[6] + 1}p", payload)
            raise RefusedError(f"the broker refused: {code} {text.decode(errors='replace')!r}")
        return kind, payload
