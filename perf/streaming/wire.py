"""A blocking connection to a broker on loopback, for requests that are timed."""

import socket
from typing import Self

from brokers import LOOPBACK, Broker

from streaming.common import ANSWER_TIMEOUT_S


class Wire:
    """Closes at the end of a `with` block."""

    def __init__(self, broker: Broker) -> None:
        self._socket = socket.create_connection((LOOPBACK, broker.port), ANSWER_TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = memoryview(bytearray())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, data: bytes) -> None:
        """Sends all of it."""
        self._socket.sendall(data)

    def receive(self, size: int) -> memoryview:
        """Returns the next `size` bytes, which last until the next call."""
        if size > len(self._buffer):
            self._buffer = memoryview(bytearray(size))
        filled = 0
        while filled < size:
            count = self._socket.recv_into(self._buffer[filled:size])
            if count == 0:
                raise ConnectionResetError("the broker closed the connection")
            filled += count
        return self._buffer[:size]
