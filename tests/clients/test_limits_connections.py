"""The limits on what a connection holds and sends at once, and on how long it takes to log in."""

import json
import select
import struct
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import mqtt_wire
import pytest
import refusals
from broker import PATIENCE_S, running
from certificates import Authority, serve_flags
from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, NewTopic
from raw import AMQP_HEADER, Wire, amqp_method, mqtt_connect, mqtt_packet, text8, text16
from refusals import MIB, logged_once, warnings_since

dial, bystander = mqtt_wire.dial, refusals.bystander
# A second shard would have to be asked about each of very many consumers.
pytestmark = pytest.mark.parametrize("broker", [1], indirect=True, ids=["1-shard"])

CONNECTION_CLOSE, CHANNEL_CLOSE = (10, 50), (20, 40)
POST = b"POST /api/v1/namespaces/default/queues HTTP/1.1\r\nHost: localhost\r\n"
POST += b"Content-Type: application/json\r\n"
UPGRADE = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
UPGRADE += b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"


@pytest.fixture
def wire(broker):
    with Wire(broker) as wire:
        yield wire


def amqp_close(wire):
    """The next method, and the code that it has if it is a close."""
    method, arguments = wire.amqp_method()
    return method, int.from_bytes(arguments[:2])


def consume(queue, channel=1, no_wait=True):
    arguments = b"\0\0" + text8(queue.encode()) + text8(b"") + bytes([8 * no_wait]) + bytes(4)
    return amqp_method(channel, 60, 20, arguments)


def metadata(names, padding=b""):
    request = struct.pack(">hhi", 3, 1, 7) + text16(b"") + len(names).to_bytes(4)
    request += b"".join(text16(name.encode()) for name in names) + padding
    return len(request).to_bytes(4) + request


def http_response(wire):
    response = HTTPResponse(wire.socket)
    response.begin()
    return response.status, response.read()


def test_the_most_channels(broker, wire):
    # pika asks for no more than it is offered. test_amqp_connections.py has it use the last.
    wire.log_in_amqp(channel_max=0)
    wire.send(b"".join(amqp_method(number, 20, 10, b"\0") for number in range(2, 2048)))
    assert {wire.amqp_method()[0] for _ in range(2, 2048)} == {(20, 11)}
    with logged_once(broker, "channel 2048 is over channel_max 2047"):
        wire.send(amqp_method(2048, 20, 10, b"\0"))
        assert amqp_close(wire) == (CONNECTION_CLOSE, 530)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("kind", "most", "reason"),
    [("subscription", 100_000, "100000 consumers"), ("stream", 1024, "1024 consumers of streams")],
)
def test_the_most_amqp_consumers(broker, wire, name, kind, most, reason):
    source = f"${kind}/{broker.create(kind, name)['name']}"
    wire.log_in_amqp()
    wire.send(amqp_method(2, 20, 10, b"\0"))
    wire.amqp_method()
    # In steps, each of which is answered in time on a slow machine.
    for start in range(0, most - 1, 10_000):
        wire.send(consume(source) * (min(most - 1 - start, 10_000) - 1) + consume(source, 1, False))
        assert wire.amqp_method()[0] == (60, 21)
    wire.send(consume(source, 2, no_wait=False))
    assert wire.amqp_method()[0] == (60, 21)
    with logged_once(broker, reason):
        wire.send(consume(source, 2))
        assert amqp_close(wire) == (CHANNEL_CLOSE, 406)
    # That channel's consumer has gone with it, which leaves room for one.
    wire.send(consume(source, no_wait=False))
    assert wire.amqp_method()[0] == (60, 21)


def test_the_most_streams_that_an_mqtt_client_reads(broker, dial, wire, name):
    streams, client = [f"{name}-{number}" for number in range(1025)], dial()
    wire.send(metadata(streams))
    wire.kafka_response()
    with logged_once(broker, "1024 consumers of streams"):
        assert client.subscribe(*(f"$stream/{it}" for it in streams)) == [0] * 1024 + [0x97]
    client.ping()


def test_the_most_filters_in_one_packet(broker, dial):
    # test_mqtt_terms.py has the most that a session holds.
    wire = dial()
    assert set(wire.subscribe(*["a"] * 100_000)) == {0}
    with logged_once(broker, "at most 100000 filters"):
        wire.send(mqtt_wire.subscribe(*["a"] * 100_001))
        wire.expect_close(0x97)


def test_the_largest_connect(broker, wire):
    def connect(size):
        room = size - 19
        pairs = b"".join(b"\x26\0\0" + text16(b"a" * 59_995) for _ in range(room // 60_000))
        pairs += b"\x26\0\0" + text16(b"a" * (room % 60_000 - 5))
        # A packet is its first byte and a length like that of properties.
        body = text16(b"MQTT") + b"\5\2\0\0" + mqtt_packet(0, pairs)[1:] + text16(b"")
        assert len(packet := mqtt_packet(0x10, body)) == size
        return packet

    wire.send(connect(512 * 1024))
    assert wire.mqtt_packet()[1][1] == 0
    with Wire(broker) as other, logged_once(broker, f"over the limit of {512 * 1024}"):
        other.send(connect(512 * 1024 + 1)[:4])
        assert other.read() == b""


def test_the_largest_kafka_request(broker, wire):
    wire.send(metadata([]))
    wire.kafka_response()
    wire.send(metadata([], bytes(32 * MIB + 4 - len(metadata([])))))
    assert wire.kafka_response()[:4] == (7).to_bytes(4)
    with logged_once(broker, f"the limit is {32 * MIB}"):
        wire.send((32 * MIB + 1).to_bytes(4))
        assert wire.read() == b""


def test_the_most_topics_in_a_kafka_request(broker, wire, name):
    wire.send(metadata([name] * 50_000))
    assert name.encode() in wire.kafka_response()
    with logged_once(broker, "more than 50000 topics and partitions"):
        wire.send(metadata([name] * 50_001))
        assert wire.read() == b""


def test_the_most_partitions(broker, name):
    with AdminClient({"bootstrap.servers": broker.address}) as admin:
        most, more = admin.create_topics([NewTopic(name, 10_000), NewTopic("a", 10_001)]).values()
        most.result(PATIENCE_S)
        (error,) = more.exception(PATIENCE_S).args
    assert error.code() == KafkaError.INVALID_PARTITIONS and "1 to 10000" in error.str()
    assert broker.show("stream", name)["partitions"] == 10_000
    broker.delete("stream", name)


def test_the_largest_http_body(wire, name):
    wire.send(
        POST + b"Content-Length: %d\r\n\r\n" % MIB + json.dumps({"name": name}).encode().ljust(MIB)
    )
    assert http_response(wire)[0] == 201
    wire.send(POST + b"Content-Length: %d\r\n\r\n" % (MIB + 1))
    status, body = http_response(wire)
    assert (status, str(MIB) in json.loads(body)["error"]["message"]) == (413, True)


def test_an_http_body_of_no_stated_length_is_cut_off(wire):
    wire.send(POST + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % (2 * MIB) + b" " * (MIB + 1))
    assert http_response(wire)[0] == 413


def test_the_largest_http_head(broker):
    def status_of(rest):
        with Wire(broker) as wire:
            wire.send(start + rest)
            return http_response(wire)[0]

    start = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    assert [status_of(b"a: b\r\n" * count + b"\r\n") for count in (99, 100)] == [200, 431]
    padding = b"a: ".ljust(64 * 1024 - len(start) - 4, b"b")
    assert [status_of(padding + end) for end in (b"\r\n\r\n", b"more!")] == [200, 431]


def test_a_handshake_that_stalls_anywhere_ends_after_ten_seconds(scratch):
    authority = Authority(scratch)
    # What is sent, what the last answer holds, and whether the log has a warning.
    stalls = {
        "silence": (b"", b"", True),
        "MQTT": (mqtt_connect(5)[:-1], b"", True),
        "AMQP": (AMQP_HEADER, b"\0\x0a\0\x32" + (320).to_bytes(2), True),
        "Kafka": (metadata([])[:-1], b"", False),
        "TLS": (b"\x16\x03\x01\x02\0\x01", b"", True),
        "a WebSocket's request": (UPGRADE[:-2], b"", True),
        "MQTT in a WebSocket": (UPGRADE, b"HTTP/1.1 101", True),
        "an HTTP head": (POST, b"", False),
        "an HTTP body": (POST + b"Content-Length: 2\r\n\r\n{", b"HTTP/1.1 408", False),
    }
    with running(2, *serve_flags(authority)) as broker, ExitStack() as stack:
        started, start = time.monotonic(), len(broker.log)
        punctual, dribbler = (stack.enter_context(Wire(broker)) for _ in range(2))
        punctual.log_in_mqtt()
        wires = {case: stack.enter_context(Wire(broker)) for case in stalls}
        for case, wire in wires.items():
            wire.send(stalls[case][0])

        # To keep sending buys no time.
        dribbler.send(b"\x10\xff\x7f")
        while not select.select([dribbler.socket], [], [], 0.1)[0]:
            assert time.monotonic() < started + PATIENCE_S, "the dribbler is still connected"
            dribbler.send(b"\0")
        assert dribbler.read() == b""
        assert time.monotonic() - started > 9.9

        for case, wire in wires.items():
            assert stalls[case][1] in wire.read(), case
        lines = warnings_since(broker, start)
        for case, wire in wires.items():
            own = [it for it in lines if wire.mark in it]
            assert len(own) == stalls[case][2], case
            assert all("did not finish its handshake in time" in it for it in own)
        punctual.send(mqtt_wire.PINGREQ)
        assert punctual.mqtt_packet() == (0xD0, b"")
