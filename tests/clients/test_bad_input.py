"""Clients that break the rules, on raw sockets, harm only themselves."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from broker import wait_for
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, payloads
from raw import AMQP_HEADER, Wire, amqp_frame, amqp_method, mqtt_connect, mqtt_packet, text8, text16

HEALTH_CHECK = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
HOSTILE = b"evil\x1b[2J\nforged"


def kafka_request(key, version, body=b""):
    request = struct.pack(">hhi", key, version, 7) + text16(HOSTILE) + body
    return len(request).to_bytes(4) + request


def logged(broker, wire):
    """The log's lines about a connection, once a later connection's line is written."""
    with Wire(broker) as marker:
        before = broker.log.count(marker.mark)
        marker.send(b"?")
        wait_for(lambda: broker.log.count(marker.mark) > before, "the marker's log line")
    return [line for line in broker.log[wire.log_start :].split("\n") if wire.mark in line]


@pytest.fixture
def wire(broker, name):
    """A raw connection, beside a bystander that must still work afterwards."""
    with Mqtt(broker) as bystander, Wire(broker) as wire:
        # An earlier connection may have had the same port.
        wire.log_start = len(broker.log)
        bystander.subscribe(name)
        yield wire
        bystander.publish(name, b"unharmed")
        assert payloads(bystander.take(1)) == [b"unharmed"]


def assert_closed_and_logged_once(broker, wire):
    assert wire.read() == b""
    (line,) = logged(broker, wire)
    assert "connection closed: " in line
    assert line.isprintable() and "\nforged" not in broker.log
    return line


MQTT_CASES = {
    "five-byte length": (b"\x30\xff\xff\xff\xff\x01", 0x81),
    "topic past the end": (b"\x30\x03\xff\xffa", 0x81),
    "topic not UTF-8": (mqtt_packet(0x30, text16(b"\xff") + b"\0"), 0x81),
    "QoS 3": (mqtt_packet(0x36, text16(b"a") + b"\0\1\0"), 0x81),
    "second CONNECT": (mqtt_connect(5), 0x82),
    "wildcard in a topic": (mqtt_packet(0x30, text16(b"a/#") + b"\0"), 0x90),
    "control character in a topic": (mqtt_packet(0x30, text16(HOSTILE) + b"\0"), 0x81),
    "oversized": (b"\x30\xff\xff\xff\x7f", 0x95),
}


@pytest.mark.parametrize("case", MQTT_CASES)
def test_a_bad_mqtt_5_packet_gets_a_disconnect_with_its_reason(broker, wire, case):
    packet, reason = MQTT_CASES[case]
    wire.log_in_mqtt()
    wire.send(packet)
    kind, body = wire.mqtt_packet()
    assert (kind, body[0]) == (0xE0, reason)
    assert_closed_and_logged_once(broker, wire)


def test_a_bad_mqtt_3_packet_just_closes(broker, wire):
    wire.log_in_mqtt(version=4)
    wire.send(MQTT_CASES["oversized"][0])
    assert_closed_and_logged_once(broker, wire)


AMQP_CASES = {
    "wrong frame end": (amqp_method(2, 20, 10, b"\0")[:-1] + b"\0", 501),
    "unknown frame type": (amqp_frame(9, 0, b""), 501),
    "oversized": (struct.pack(">BHI", 1, 1, 0xFFFF_FFFF), 501),
    "table past the end": (amqp_method(1, 50, 10, b"\0\0\x01q\0\xff\xff\xff\xff"), 501),
    "channel not open": (amqp_method(9, 60, 10, bytes(7)), 504),
    "body without a publish": (amqp_frame(3, 1, b"body"), 505),
}


@pytest.mark.parametrize("case", AMQP_CASES)
def test_a_bad_amqp_frame_gets_a_connection_close_with_its_code(broker, wire, case):
    frame, code = AMQP_CASES[case]
    wire.log_in_amqp()
    wire.send(frame)
    method, arguments = wire.amqp_method()
    assert (method, int.from_bytes(arguments[:2])) == ((10, 50), code)
    wire.send(amqp_method(0, 10, 51, b""))
    assert_closed_and_logged_once(broker, wire)


KAFKA_CASES = {
    "short header": b"\0\0\0\x02\0\x03",
    "unknown API": kafka_request(9999, 0),
    "array past the end": kafka_request(3, 1, b"\x7f\xff\xff\xff"),
    "oversized": b"\x7f\xff\xff\xff",
    "negative size": b"\xff\xff\xff\xff",
}


@pytest.mark.parametrize("case", KAFKA_CASES)
def test_a_bad_kafka_request_closes_as_kafka_does(broker, wire, case):
    wire.send(kafka_request(18, 0))
    assert wire.kafka_response()[:6] == b"\0\0\0\x07\0\0"
    wire.send(KAFKA_CASES[case])
    assert_closed_and_logged_once(broker, wire)


@pytest.mark.parametrize(
    ("greeting", "answer", "explanation"),
    [
        (b"SSH-2.0-client\r\n", b"", "not MQTT, AMQP 0-9-1, Kafka or HTTP"),
        (b"\x16\x03\x01\0\0", b"", "TLS"),
        (b"AMQP\0\x01\0\0", AMQP_HEADER, "AMQP"),
        (b"AMQP\x01\x01\0\x0a", AMQP_HEADER, "AMQP"),
    ],
    ids=["SSH", "TLS", "AMQP 1.0", "AMQP 0-10"],
)
def test_another_protocol_is_turned_away(broker, wire, greeting, answer, explanation):
    wire.send(greeting)
    assert wire.read(len(answer)) == answer
    assert explanation in assert_closed_and_logged_once(broker, wire)


@pytest.mark.parametrize(
    ("greeting", "offset", "answer"),
    [
        (mqtt_connect(4), 0, b"\x20\x02\0\0"),
        (AMQP_HEADER, 7, b"\0\x0a\0\x0a"),
        (kafka_request(18, 0), 4, b"\0\0\0\x07\0\0"),
        (HEALTH_CHECK, 0, b"HTTP/1.1 200"),
    ],
    ids=["MQTT", "AMQP", "Kafka", "HTTP"],
)
def test_the_first_bytes_may_come_one_at_a_time(broker, wire, greeting, offset, answer):
    for byte in greeting:
        wire.send(bytes([byte]))
        # Every shard takes a turn for this, so the bytes are not read together.
        broker.api("GET", "status")
    assert wire.read(offset + len(answer))[offset:] == answer


def test_connections_that_come_and_go_together_do_not_disturb_each_other(broker):
    def visit(number):
        with Wire(broker) as wire:
            if number % 3 == 0:
                wire.send(HEALTH_CHECK)
                assert wire.read(12) == b"HTTP/1.1 200"
            else:
                # With a client id, the connection moves to the shard that owns it.
                wire.log_in_mqtt(client_id=b"visitor%d" % number)
                wire.send(MQTT_CASES["oversized"][0])
                assert wire.mqtt_packet()[0] == 0xE0
                assert wire.read() == b""

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(visit, range(300)))


def test_control_characters_in_a_name_stay_escaped_in_the_log(broker, wire):
    wire.log_in_amqp()
    wire.send(amqp_method(1, 50, 10, b"\0\0" + text8(HOSTILE) + b"\x01\0\0\0\0"))
    method, arguments = wire.amqp_method()
    assert (method, int.from_bytes(arguments[:2])) == ((20, 40), 404)
    (line,) = wait_for(lambda: logged(broker, wire), "the warning")
    assert line.isprintable() and "evil" in line and r"\nforged" in line


def test_a_subscriber_that_stops_reading_loses_only_its_own_messages(broker, wire, name):
    def dropped():
        return sum(it["dropped_slow_subscriber"] for it in broker.api("GET", "status")["shards"])

    topic, before, sent = f"{name}/flood", dropped(), 0
    wire.log_in_mqtt(version=4)
    wire.send(mqtt_packet(0x82, b"\0\1" + text16(topic.encode()) + b"\0"))
    assert wire.mqtt_packet()[0] == 0x90
    with Mqtt(broker) as reader, Mqtt(broker) as publisher:
        reader.subscribe(topic, qos=0)
        while dropped() < before + 10:
            assert sent < 1000, "250 MiB wait for one subscriber"
            batch = [(sent + index).to_bytes(4) * 65536 for index in range(4)]
            publisher.publish(topic, *batch)
            assert payloads(reader.take(len(batch))) == batch
            sent += len(batch)
    wire.send(b"\xc0\0")
    kept = []
    while (packet := wire.mqtt_packet())[0] != 0xD0:
        kept.append(int.from_bytes(packet[1][-4:]))
    assert kept == sorted(set(kept))
    assert len(kept) + dropped() - before == sent


@pytest.mark.parametrize("protocol", ["mqtt", "amqp"])
def test_a_publisher_that_sends_and_closes_at_once_loses_nothing(broker, name, protocol):
    broker.create("queue", name, name)
    sent = []
    for connection in range(8):
        batch = [b"%d %04d" % (connection, number) for number in range(500)]
        sent += batch
        with Wire(broker) as wire:
            if protocol == "mqtt":
                packets = [mqtt_packet(0x30, text16(name.encode()) + it) for it in batch]
                wire.send(mqtt_connect(4) + b"".join(packets))
            else:
                wire.log_in_amqp()
                key = b"\0\0" + text8(b"amq.topic") + text8(name.encode()) + b"\0"
                head = amqp_method(1, 60, 40, key)
                head += amqp_frame(2, 1, struct.pack(">HHQH", 60, 0, len(batch[0]), 0))
                wire.send(b"".join(head + amqp_frame(3, 1, it) for it in batch))
    wait_for(lambda: broker.show("queue", name)["ready"] == len(sent), "every message")
    assert sorted(payloads(drain_queue(broker, name)), key=lambda it: it[0]) == sent


def test_a_kafka_producer_without_acks_that_closes_at_once_loses_nothing(broker, name):
    broker.create("queue", name, name)
    sent = [b"%d" % number for number in range(500)]
    with KafkaProducer(broker, acks=0) as producer:
        producer.publish(name, *sent)
    with Amqp(broker) as consumer:
        assert payloads(consumer.consume(name).take(len(sent))) == sent
