"""Clients that stop halfway through sending, or stop reading. No library would do either."""

import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from brokers import LOOPBACK, Broker
from devices import wire
from streaming import amqp, kafka
from streaming.common import MIB

SOCKET_BYTES = 32 * 1024
"""Keeps thousands of full sockets within the kernel's own limit."""
ETHERNET_SEGMENT_BYTES = 1460
ROUND_S = 0.05
ANONYMOUS_CONNECT = b"\x10\x0c\0\4MQTT\4\2\0\0\0\0"
ANSWERS_BYTES = 9
"""CONNACK and SUBACK."""

Joiner = Callable[[Broker, int], socket.socket]


def _small(connection: socket.socket) -> socket.socket:
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        connection.setsockopt(socket.SOL_SOCKET, option, SOCKET_BYTES)
    return connection


class _Channel(amqp.Channel):
    def start_publish(self, body_bytes: int) -> socket.socket:
        self.open()
        self.tell(amqp.CHANNEL, (60, 40), amqp.RESERVED + b"\x09amq.topic\x01a" + amqp.NO_FLAGS)
        self.send(amqp.framed(2, amqp.CHANNEL, struct.pack(">HHQH", 60, 0, body_bytes, 0)))
        return _small(self._socket)


class _Fetcher(kafka.Consumer):
    def logged_in(self) -> socket.socket:
        self.call((3, 1), struct.pack(">i", 0))
        return _small(self._socket)


def half_frames(protocol: str, frame_bytes: int) -> tuple[Joiner, bytes]:
    """Returns how to connect, and the first half of what would be one message."""
    half = frame_bytes // 2
    if protocol == "mqtt":

        def join(broker: Broker, number: int) -> socket.socket:
            return _small(wire.Client(broker, f"dribbler-{number}").await_login().socket)

        return join, wire.publish("a", bytes(frame_bytes))[:half]
    if protocol == "kafka":
        start = struct.pack(">ihhih", frame_bytes, 0, 3, 0, 0)
        return lambda broker, _: _Fetcher(broker).logged_in(), start + bytes(half)
    piece = amqp.framed(amqp.BODY_FRAME, amqp.CHANNEL, bytes(64 * 1024))
    frames = (piece * (half // len(piece) + 1))[:half]
    return lambda broker, _: _Channel(broker).start_publish(frame_bytes), frames


def dribble(connections: Sequence[socket.socket], data: bytes, duration_s: float) -> None:
    """Sends each connection as much of `data` as it takes, and after that a byte now and then."""
    rests = {connection: memoryview(data) for connection in connections}
    for connection in connections:
        connection.setblocking(False)
    deadline = time.monotonic() + duration_s
    while time.monotonic() < deadline:
        for connection, rest in list(rests.items()):
            try:
                with suppress(BlockingIOError):
                    rests[connection] = rest[connection.send(rest or b"\0") :]
            except ConnectionError:
                del rests[connection]
        time.sleep(ROUND_S)


def subscriber(topic_filter: str, qos: int = 0) -> Joiner:
    """Returns how to make an MQTT client that subscribes, and then reads nothing."""

    def join(broker: Broker, _: int) -> socket.socket:
        connection = _small(socket.socket())
        # With loopback's large segments, the broker's side of a socket would take megabytes.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, ETHERNET_SEGMENT_BYTES)
        connection.connect((LOOPBACK, broker.port))
        connection.sendall(ANONYMOUS_CONNECT + wire.subscribe([topic_filter], qos))
        connection.recv(ANSWERS_BYTES, socket.MSG_WAITALL)
        return connection

    return join


def fetcher(broker: Broker, _: int) -> socket.socket:
    """Makes a Kafka client that asks for the start of the stream four times, and reads nothing."""
    connection = _Fetcher(broker).logged_in()
    body = struct.pack(">iiiib", kafka.CONSUMER, 0, 1, kafka.FETCH_BYTES, 0) + kafka.TOPIC
    body += struct.pack(">iiqi", 1, 0, 0, MIB)
    connection.sendall(kafka.request(kafka.FETCH, body) * 4)
    return connection
