"""An MQTT client that sends and reads one packet at a time, so a test can stop between any two."""

import socket
from collections import namedtuple
from contextlib import ExitStack

import pytest
from mqtt_client import properties
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from raw import Wire, mqtt_packet, text16

CONNACK, PUBACK, PUBREC, PUBREL, PUBCOMP = 0x20, 0x40, 0x50, 0x62, 0x70
SUBACK, DISCONNECT = 0x90, 0xE0
PINGREQ, PINGRESP = b"\xc0\0", b"\xd0\0"

Delivery = namedtuple("Delivery", "topic payload qos packet_id dup retain properties")
Ack = namedtuple("Ack", "kind packet_id code", defaults=[0])


def _properties(version, packet_type, values):
    return bytes(properties(packet_type, values).pack()) if version == 5 else b""


def _split_properties(packet_type, data):
    return (parsed := Properties(packet_type).unpack(data))[0], data[parsed[1] :]


def connect(client_id="", version=5, *, clean=True, will_topic=None, **values):
    flags = 2 * clean | 4 * bool(will_topic)
    body = text16(b"MQIsdp" if version == 3 else b"MQTT") + bytes([version, flags, 0, 0])
    body += _properties(version, PacketTypes.CONNECT, values) + text16(client_id.encode())
    if will_topic:
        body += _properties(version, PacketTypes.WILLMESSAGE, {})
        body += text16(will_topic.encode()) + text16(b"will")
    return mqtt_packet(0x10, body)


def publish(topic, payload=b"", qos=0, packet_id=1, *, dup=0, retain=0, version=5, **values):
    body = text16(topic.encode()) + (packet_id.to_bytes(2) if qos else b"")
    if values:
        body += _properties(version, PacketTypes.PUBLISH, values)
    elif version == 5:
        body += b"\0"
    return mqtt_packet(0x30 | dup << 3 | qos << 1 | retain, body + payload)


def subscribe(*filters, options=0, version=5):
    entries = b"".join(text16(each.encode()) + bytes([options]) for each in filters)
    return mqtt_packet(0x82, b"\0\1" + b"\0" * (version == 5) + entries)


def ack(kind, packet_id, code=0):
    return mqtt_packet(kind, packet_id.to_bytes(2) + (bytes([code]) if code else b""))


class MqttWire(Wire):
    """A connection that has logged in. It answers nothing by itself."""

    def __init__(self, broker, client_id="", version=5, **options):
        super().__init__(broker)
        self.version = version
        self.send(connect(client_id, version, **options))
        kind, body = self.mqtt_packet()
        assert (kind, body[1]) == (CONNACK, 0)
        self.resumed = bool(body[0])

    def publish(self, *arguments, **options):
        self.send(publish(*arguments, version=self.version, **options))

    def subscribe(self, *filters, options=0):
        """Returns SUBACK's codes. `options` is the byte that starts with the QoS."""
        self.send(subscribe(*filters, options=options, version=self.version))
        kind, body = self.mqtt_packet()
        assert kind == SUBACK
        return list(body[-len(filters) :])

    def ack(self, *fields):
        self.send(ack(*fields))

    def next(self):
        """The next packet, which must be a PUBLISH or one of its four acknowledgements."""
        kind, body = self.mqtt_packet()
        if kind in (PUBACK, PUBREC, PUBREL, PUBCOMP):
            return Ack(kind, int.from_bytes(body[:2]), *body[2:3])
        assert kind >> 4 == 3, (hex(kind), body)
        qos, topic_end = kind >> 1 & 3, 2 + int.from_bytes(body[:2])
        id_end = topic_end + 2 * bool(qos)
        topic, packet_id = body[2:topic_end].decode(), int.from_bytes(body[topic_end:id_end])
        extra, payload = None, body[id_end:]
        if self.version == 5:
            extra, payload = _split_properties(PacketTypes.PUBLISH, payload)
        return Delivery(topic, payload, qos, packet_id, bool(kind & 8), bool(kind & 1), extra)

    def ping(self):
        """Waits for PINGRESP, ahead of which nothing may come."""
        self.send(PINGREQ)
        assert self.mqtt_packet() == (PINGRESP[0], b"")

    def drop(self):
        """Ends the connection without a DISCONNECT, and waits for the broker to close its side."""
        self.socket.shutdown(socket.SHUT_WR)
        self.read()

    def expect_close(self, code):
        """Waits for the end, which only MQTT 5 announces, with `code` and a reason string."""
        if self.version == 5:
            kind, body = self.mqtt_packet()
            assert (kind, body[0]) == (DISCONNECT, code), body
            assert _split_properties(PacketTypes.DISCONNECT, body[1:])[0].ReasonString
        assert self.read() == b""


@pytest.fixture
def dial(broker):
    """Makes such connections to the shared broker, and closes them after the test."""
    with ExitStack() as cleanup:
        yield lambda *args, **options: cleanup.enter_context(MqttWire(broker, *args, **options))
