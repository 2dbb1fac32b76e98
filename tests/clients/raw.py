"""A plain socket and hand-made packets, for what no client library would send."""

import socket
import struct

from broker import HOST, PATIENCE_S

AMQP_HEADER = b"AMQP\0\0\x09\x01"


class Wire:
    """A TCP connection to the broker."""

    def __init__(self, broker):
        self.socket = socket.create_connection((HOST, broker.port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.send, self.read = self.socket.sendall, self.input.read
        self.mark = f"peer={HOST}:{self.socket.getsockname()[1]} "

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def mqtt_packet(self):
        kind, length = self.read(1)[0], 0
        for shift in range(0, 28, 7):
            byte = self.read(1)[0]
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return kind, self.read(length)

    def amqp_method(self):
        """The next method's class and id, and its arguments."""
        _, _, size = struct.unpack(">BHI", self.read(7))
        body = self.read(size + 1)
        return struct.unpack(">HH", body[:4]), body[4:-1]

    def kafka_response(self):
        return self.read(int.from_bytes(self.read(4)))

    def log_in_mqtt(self, version=5, client_id=b"", clean=True):
        self.send(mqtt_connect(version, client_id, clean))
        kind, body = self.mqtt_packet()
        assert (kind, body[1]) == (0x20, 0)

    def log_in_amqp(self, channel_max=16):
        for request, answer in [
            (AMQP_HEADER, (10, 10)),
            (amqp_method(0, 10, 11, b"\0\0\0\0\x05PLAIN\0\0\0\x04\0u\0p\x05en_US"), (10, 30)),
            (amqp_method(0, 10, 31, struct.pack(">HIH", channel_max, 4096, 0)), None),
            (amqp_method(0, 10, 40, b"\x01/\0\0"), (10, 41)),
            (amqp_method(1, 20, 10, b"\0"), (20, 11)),
        ]:
            self.send(request)
            assert answer is None or self.amqp_method()[0] == answer


def text16(text):
    return len(text).to_bytes(2) + text


def text8(text):
    return len(text).to_bytes(1) + text


def mqtt_packet(kind, body):
    head, length = [kind], len(body)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body


def mqtt_connect(version, client_id=b"", clean=True):
    properties = b"\0" if version == 5 else b""
    head = text16(b"MQTT") + bytes([version, 2 * clean, 0, 0]) + properties
    return mqtt_packet(0x10, head + text16(client_id))


def amqp_frame(kind, channel, body):
    return struct.pack(">BHI", kind, channel, len(body)) + body + b"\xce"


def amqp_method(channel, class_id, method_id, arguments):
    return amqp_frame(1, channel, struct.pack(">HH", class_id, method_id) + arguments)
