"""The limits on one message or batch: each works to the last byte, and one more is refused."""

import struct
from contextlib import closing
from functools import reduce

import amqp_client
import cramjam
import kafka_client
import lz4.frame
import mqtt_client
import mqtt_wire
import pika
import pytest
import refusals
import zstandard
from amqp_client import drain, refused, send
from confluent_kafka import KafkaError
from kafka.protocol.producer import ProduceRequest, ProduceResponse
from kafka.record.util import calc_crc32c, encode_varint
from kafka_client import produce
from mqtt_client import V5
from mqtt_wire import PUBACK, Ack
from raw import Wire, amqp_frame, amqp_method, mqtt_packet, text8, text16
from refusals import MIB, logged_once

mqtt, version, dial = mqtt_client.mqtt, mqtt_client.version, mqtt_wire.dial
connect, channel = amqp_client.connect, amqp_client.channel
rdkafka, topic = kafka_client.rdkafka, kafka_client.topic
bystander = refusals.bystander
pytestmark = pytest.mark.parametrize("broker", [2], indirect=True, ids=["2-shards"])

MESSAGE_BYTES = 16 * MIB
HEADERS = 65_536
TOO_LARGE = KafkaError.MSG_SIZE_TOO_LARGE
CODECS = {
    "snappy": (2, lambda plain: bytes(cramjam.snappy.compress_raw(plain))),
    "lz4": (3, lambda plain: lz4.frame.compress(plain, block_linked=False)),
    "zstd": (4, zstandard.compress),
}


@pytest.fixture
def queue(broker, name):
    """The name of a durable queue that is bound to the topics that start with its name."""
    return broker.create("queue", name, f"{name}/#")["name"]


@pytest.fixture
def wire(broker):
    """A Kafka connection that has logged in, so that a large batch may take its time to build."""
    with closing(kafka_client.Wire(broker)) as wire:
        wire.producer_id()
        yield wire


def sizes(bodies):
    return [len(body) for body in bodies]


def varint(number):
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def record(index, value=b"", headers=0):
    fields = b"\0\0" + varint(index) + b"\x01" + varint(len(value)) + value
    fields += varint(headers) + b"\x02h\0" * headers
    return varint(len(fields)) + fields


def compressed(records, codec="zstd"):
    """A batch that no client would put together."""
    number, compress = CODECS[codec]
    checked = struct.pack(">hiqqqhii", number, len(records) - 1, 0, 0, -1, -1, -1, len(records))
    checked += compress(b"".join(records))
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


def inflating_to_64_mib(extra_bytes=0):
    records = [
        record(index, bytes(16 * MIB - 13 + extra_bytes * (index == 0))) for index in range(4)
    ]
    assert sum(sizes(records)) == 64 * MIB + extra_bytes
    return records


def test_the_largest_mqtt_message(broker, mqtt, version, channel, queue):
    client = mqtt(version)
    client.publish(queue, bytes(MESSAGE_BYTES))
    with logged_once(broker, f"over the limit of {MESSAGE_BYTES}"):
        client.paho.publish(queue, bytes(MESSAGE_BYTES + 1))
        client.expect_close(0x95, "limit")
    assert sizes(drain(channel, queue)) == [MESSAGE_BYTES]


def test_an_mqtt_alias_does_not_count_towards_its_message(dial, channel, queue):
    wire = dial()
    wire.publish(queue, bytes(MESSAGE_BYTES), 1, TopicAlias=1)
    assert wire.next() == Ack(PUBACK, 1)
    assert sizes(drain(channel, queue)) == [MESSAGE_BYTES]


@pytest.mark.parametrize("qos", [0, 1])
def test_a_larger_mqtt_message_is_refused_from_its_head(broker, dial, version, qos):
    wire, size = dial(version=version), MESSAGE_BYTES + 1
    with logged_once(broker, f"a message of {size} bytes"):
        wire.send(mqtt_wire.publish("a", bytes(size), qos, version=version)[:-size])
        wire.expect_close(0x95)


def test_the_largest_amqp_message(broker, connect, channel, queue):
    # The flags of its properties take two bytes.
    send(channel, queue, bytes(MESSAGE_BYTES - 2))
    with logged_once(broker, f"limit of {MESSAGE_BYTES} bytes"), refused(406, "size"):
        send(channel, queue, bytes(MESSAGE_BYTES - 1))
    assert sizes(drain(connect().channel(), queue)) == [MESSAGE_BYTES - 2]


def test_a_larger_amqp_message_is_refused_from_its_header(broker):
    with Wire(broker) as wire, logged_once(broker, f"message size {MESSAGE_BYTES + 1}"):
        wire.log_in_amqp()
        wire.send(amqp_method(1, 60, 40, b"\0\0" + text8(b"") + text8(b"a") + b"\0"))
        wire.send(amqp_frame(2, 1, struct.pack(">HHQH", 60, 0, MESSAGE_BYTES - 1, 0)))
        method, arguments = wire.amqp_method()
        assert (method, int.from_bytes(arguments[:2])) == ((20, 40), 406)


def test_the_largest_kafka_batch(broker, rdkafka, channel, queue, topic):
    # The batch's header, and the record's own fields.
    size = MESSAGE_BYTES - 61 - 13
    broker.api("PATCH", f"namespaces/default/streams/{topic}", {"publish_onward": True})
    producer = rdkafka.producer(message_max_bytes=20 * MIB)
    assert produce(producer, topic, [bytes(size)])[0].offset() == 0
    with logged_once(broker, f"larger than {MESSAGE_BYTES} bytes"):
        assert produce(producer, topic, [bytes(size + 1)])[0].error().code() == TOO_LARGE
    assert sizes(drain(channel, queue)) == [size]


def test_the_most_user_properties(broker, dial, connect, queue):
    def publish(count):
        pairs = (b"\x26" + text16(b"h") + text16(b"")) * count
        # A packet is its first byte and a length like that of properties.
        return mqtt_packet(0x32, text16(queue.encode()) + b"\0\1" + mqtt_packet(0, pairs)[1:])

    wire = dial()
    wire.send(publish(HEADERS))
    assert wire.next() == Ack(PUBACK, 1)
    with logged_once(broker, f"{HEADERS + 1} user properties"):
        wire.send(publish(HEADERS + 1))
        wire.expect_close(0x95)
    assert connect().channel().basic_get(queue)[1].headers == {"h": [""] * HEADERS}


def test_the_most_kafka_headers(broker, rdkafka, topic):
    producer = rdkafka.producer()
    most, more = ({"value": b"", "headers": [("h", b"")] * it} for it in (HEADERS, HEADERS + 1))
    assert produce(producer, topic, [most])[0].offset() == 0
    with logged_once(broker, f"more than {HEADERS} headers"):
        assert produce(producer, topic, [more])[0].error().code() == TOO_LARGE


def test_the_most_records_in_a_batch(broker, wire, topic):
    records = [record(index) for index in range(1_000_001)]
    with logged_once(broker, "more than 1000000 records"):
        assert wire.produce(topic, compressed(records)) == (TOO_LARGE, -1)
    assert wire.produce(topic, compressed(records[:-1])) == (0, 0)


@pytest.mark.parametrize("codec", CODECS)
def test_the_most_that_a_batch_inflates_to(broker, wire, topic, codec):
    # test_kafka_refusals.py has gzip.
    with logged_once(broker, f"more than {64 * MIB} bytes"):
        assert wire.produce(topic, compressed(inflating_to_64_mib(1), codec)) == (TOO_LARGE, -1)
    assert wire.produce(topic, compressed(inflating_to_64_mib(), codec)) == (0, 0)


def test_the_most_that_a_request_inflates_to(broker, wire, name):
    broker.create("stream", name, partitions=3)
    batches = [compressed(inflating_to_64_mib())] * 2 + [compressed([record(0)])]
    topic_class = ProduceRequest.TopicProduceData
    parts = [topic_class.PartitionProduceData(index=i, records=it) for i, it in enumerate(batches)]
    topics = [topic_class(name=name, partition_data=parts)]
    request = ProduceRequest(version=8, transactional_id=None, acks=-1, topic_data=topics)
    with logged_once(broker, f"more than {128 * MIB} bytes"):
        results = wire.send(request, ProduceResponse)().responses[0].partition_responses
    assert [it.error_code for it in results] == [0, 0, TOO_LARGE]


def longest_and_deepest(first, separator):
    """Those two topics, each with one that is a step beyond it and the reason against that."""
    longest, deepest = f"{first}{separator}".ljust(65_535, "a"), first + f"{separator}a" * 255
    return [
        (longest, longest + "a", "longer than 65535 bytes"),
        (deepest, deepest + f"{separator}a", "more than 256 levels"),
    ]


def test_the_longest_and_deepest_mqtt_topic_and_filter(broker, mqtt, version, name):
    client, [(longest, *_), (deepest, deeper, reason)] = (
        mqtt(version),
        longest_and_deepest(name, "/"),
    )
    wildcards = name + "/+" * 255
    assert client.subscribe(longest, wildcards) == [1, 1]
    for it in (longest, deepest):
        client.publish(it, b"")
        assert client.take(1)[0].topic == it
    # Nothing longer can be sent.
    with logged_once(broker, reason):
        assert client.subscribe(wildcards + "/+") == [0x8F if version == V5 else 0x80]
    with logged_once(broker, reason):
        client.paho.publish(deeper)
        client.expect_close(0x90, reason)


def test_the_longest_and_deepest_amqp_key(broker, connect, queue):
    # Only a header can hold one.
    def publish(key):
        channel = connect().channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", "none", b"", pika.BasicProperties(headers={"CC": [key]}))

    for most, more, reason in longest_and_deepest(queue, "."):
        publish(most)
        with logged_once(broker, reason), refused(406, reason):
            publish(more)
    assert broker.show("queue", queue)["ready"] == 2


def test_the_deepest_amqp_binding(broker, channel, queue):
    # The exchange takes two levels.
    channel.exchange_declare(queue, "topic")
    channel.queue_bind(queue, queue, "." * 253)
    channel.basic_publish(queue, "." * 253, b"deep")
    assert drain(channel, queue) == [b"deep"]
    with logged_once(broker, "more than 256 levels"), refused(406):
        channel.queue_bind(queue, queue, "." * 254)


def test_the_longest_and_deepest_topic_that_a_record_names(broker, rdkafka, queue):
    broker.create("stream", f"{queue}-in", allow_publish_to=True)
    producer = rdkafka.producer()

    def error_of(target):
        fields = {"value": b"", "headers": {"x-publish-to": target}}
        return produce(producer, f"{queue}-in", [fields])[0].error()

    for most, more, _ in longest_and_deepest(queue, "/"):
        assert error_of(most) is None
        with logged_once(broker, "x-publish-to"):
            assert error_of(more).code() == KafkaError.INVALID_RECORD
    assert broker.show("queue", queue)["ready"] == 2


@pytest.mark.parametrize("wrap", [lambda it: {"a": it}, lambda it: [it]], ids=["tables", "arrays"])
def test_the_deepest_amqp_table(broker, channel, mqtt, queue, wrap):
    def headers(depth):
        return {"a": reduce(lambda inner, _: wrap(inner), range(depth - 1), "core")}

    send(channel, queue, b"", b"", headers=headers(32))
    assert channel.basic_get(queue, auto_ack=True)[1].headers == headers(32)
    with logged_once(broker, "32"), refused(501, "32"):
        send(channel, queue, b"", headers=headers(33))
    reader = mqtt(V5)
    reader.subscribe(f"$queue/{queue}")
    assert "core" in dict(reader.take(1)[0].properties.UserProperty)["a"]
