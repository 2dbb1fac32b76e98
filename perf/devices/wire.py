"""As much of MQTT 3.1.1 as a device needs, on a blocking socket."""

import socket
import struct
from collections.abc import Sequence

from brokers import LOOPBACK, Broker, RunError
from streaming.common import ANSWER_TIMEOUT_S, check

CONNACK, PUBLISH, PUBACK, SUBACK, UNSUBACK, PINGRESP = 0x20, 0x30, 0x40, 0x90, 0xB0, 0xD0
PINGREQ, DISCONNECT = b"\xc0\0", b"\xe0\0"
KEEP_ALIVE_S = 900
"""Longer than any part takes, so that no client has to ping."""
PACKET_ID = b"\0\1"


def text(value: str) -> bytes:
    """Returns a string behind its length."""
    return len(value).to_bytes(2) + value.encode("ascii")


def varint(length: int) -> bytes:
    """Returns a length as the fixed header has it."""
    head = []
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length])


def packet(kind: int, body: bytes) -> bytes:
    """Returns `body` behind its fixed header."""
    return bytes([kind]) + varint(len(body)) + body


def subscribe(filters: Sequence[str], qos: int = 0) -> bytes:
    """Returns a SUBSCRIBE."""
    return packet(0x82, PACKET_ID + b"".join(text(it) + bytes([qos]) for it in filters))


def unsubscribe(topic_filter: str) -> bytes:
    """Returns an UNSUBSCRIBE."""
    return packet(0xA2, b"\0\2" + text(topic_filter))


def publish(topic: str, payload: bytes, packet_id: int = 0) -> bytes:
    """Returns a PUBLISH, which is at QoS 1 if it has an identifier."""
    if packet_id:
        return packet(PUBLISH | 2, text(topic) + packet_id.to_bytes(2) + payload)
    return packet(PUBLISH, text(topic) + payload)


class Client:
    """A connection that has sent its CONNECT. Many can do so before any waits for its answer."""

    def __init__(
        self, broker: Broker, client_id: str, is_persistent: bool = False, version: int = 4
    ) -> None:
        self.socket = socket.create_connection((LOOPBACK, broker.port), ANSWER_TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Closing with a reset leaves no TIME_WAIT, which would use up the ports over a few rows.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._input = b""
        terms = struct.pack(">BBH", version, 0 if is_persistent else 2, KEEP_ALIVE_S)
        terms += varint(0) if version == 5 else b""
        self.send(packet(0x10, text("MQTT") + terms + text(client_id)))

    def close(self) -> None:
        """Drops the connection."""
        self.socket.close()

    def send(self, packets: bytes) -> None:
        """Writes without waiting for an answer."""
        self.socket.sendall(packets)

    def _read(self, count: int) -> bytes:
        while len(self._input) < count:
            if not (more := self.socket.recv(4096)):
                raise RunError("the broker closed a connection")
            self._input += more
        taken, self._input = self._input[:count], self._input[count:]
        return taken

    def expect(self, kind: int) -> bytes:
        """Returns the body of the next packet, which must start with the byte `kind`."""
        first, length = self._read(1)[0], 0
        for shift in range(0, 28, 7):
            byte = self._read(1)[0]
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        check(first == kind, f"packet {first:#x} came in place of {kind:#x}")
        return self._read(length)

    def await_login(self) -> "Client":
        """Waits for a CONNACK that accepts it."""
        check(self.expect(CONNACK)[1] == 0, "a connection was refused")
        return self

    def await_grant(self, qos: int = 0) -> None:
        """Waits for a SUBACK that grants every filter."""
        check(set(self.expect(SUBACK)[2:]) == {qos}, f"a filter was not granted QoS {qos}")

    def await_message(self, topic: str, qos: int = 0) -> None:
        """Waits for a delivery, which must be this one, and acknowledges it."""
        body = self.expect(PUBLISH | qos << 1)
        check(body.startswith(text(topic)), f"another message came in place of {topic}")
        if qos:
            self.send(bytes([PUBACK, 2]) + body.removeprefix(text(topic))[:2])

    def ping(self) -> None:
        """Waits until the broker has read all that was sent."""
        self.send(PINGREQ)
        self.expect(PINGRESP)

    def leave(self) -> None:
        """Says DISCONNECT, and waits for the broker to close."""
        self.send(DISCONNECT)
        check(self.socket.recv(1) == b"", "a packet followed DISCONNECT")
        self.close()
