"""Kafka: creating topics and appending to them."""

import random
from contextlib import closing

import kafka
import kafka_client
import pytest
from broker import PATIENCE_S
from confluent_kafka import KafkaError
from kafka.partitioner.default import murmur2
from kafka_client import Wire, batch, batches, numbered, produce, take, values
from parties import payloads, read_stream

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic


def test_a_producer_creates_its_topic_and_a_consumer_does_not(broker, rdkafka, name):
    topic = f"{name}.a"
    for client in (rdkafka.consumer(), rdkafka.producer(allow_auto_create_topics=False)):
        error = client.list_topics(topic, PATIENCE_S).topics[topic].error
        assert error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
    producer = rdkafka.producer()
    assert produce(producer, topic, [b"first"])[0].offset() == 0
    cluster = producer.list_topics(timeout=PATIENCE_S)
    assert [f"{node.host}:{node.port}" for node in cluster.brokers.values()] == [broker.address]
    assert list(cluster.topics[topic].partitions) == [0]
    assert broker.show("stream", topic)["filters"] == [f"{name}/a"]


def test_a_topic_with_a_leading_underscore_stays_private(broker, rdkafka, name):
    broker.create("queue", name, f"_{name}")
    produce(rdkafka.producer(), f"_{name}", [b"private"])
    assert broker.show("stream", f"_{name}")["filters"] == []
    assert broker.show("queue", name)["ready"] == 0


@pytest.mark.parametrize(
    "options",
    [{"acks": 0}, {"acks": 1}, {"acks": "all"}, {"enable_idempotence": True}],
    ids=["acks-0", "acks-1", "acks-all", "idempotent"],
)
def test_records_are_stored_once_and_in_order(rdkafka, name, options):
    producer = rdkafka.producer(batch_num_messages=7, **options)
    reports = produce(producer, name, numbered(0, 500))
    assert [report.error() for report in reports] == [None] * 500
    if options.get("acks") != 0:
        assert [report.offset() for report in reports] == list(range(500))
    produce(producer, name, [b"500"])
    got = [(record.offset(), record.value()) for record in take(rdkafka.consumer(name), 501)]
    assert got == list(enumerate(numbered(0, 501)))


def test_kafka_python_works_with_its_defaults(broker, name):
    with closing(kafka.KafkaProducer(bootstrap_servers=broker.address)) as producer:
        sent = [producer.send(name, value, b"key", [("h", value)]) for value in numbered(0, 20)]
        assert [each.get(PATIENCE_S).offset for each in sent] == list(range(20))
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": PATIENCE_S * 1000}
    with closing(kafka.KafkaConsumer(name, bootstrap_servers=broker.address, **options)) as reader:
        for value in numbered(0, 20):
            record = next(reader)
            assert (record.key, record.value, record.headers) == (b"key", value, [("h", value)])


@pytest.mark.parametrize(("number", "codec"), list(enumerate(["gzip", "snappy", "lz4", "zstd"], 1)))
def test_a_compressed_batch_stays_so_and_is_unpacked_for_a_queue(
    broker, rdkafka, wire, topic, number, codec
):
    broker.create("queue", topic, topic)
    sent = [value * 5000 for value in numbered(0, 20)]
    produce(rdkafka.producer(compression_type=codec, enable_idempotence=True), topic, sent)
    (fetched,) = wire.fetch(topic, 0)
    assert {each.compression_type for each in batches(fetched)} == {number}
    assert len(fetched.records) < sum(map(len, sent)) / 5
    assert [record.value() for record in take(rdkafka.consumer(topic, check_crcs=True), 20)] == sent
    assert broker.show("queue", topic)["ready"] == 20


def test_null_and_empty_stay_apart_and_headers_keep_their_order(rdkafka, topic):
    headers = [("b", b"1"), ("a", None), ("b", b""), ("é", b"\0\xff")]
    sent = [
        {"key": b"k", "value": None, "headers": None, "timestamp": 3000},
        {"key": None, "value": b"", "headers": None, "timestamp": 1000},
        {"key": b"", "value": b"v", "headers": headers, "timestamp": 2000},
    ]
    produce(rdkafka.producer(), topic, sent)
    assert sent == [
        {"key": r.key(), "value": r.value(), "headers": r.headers(), "timestamp": r.timestamp()[1]}
        for r in take(rdkafka.consumer(topic), 3)
    ]


def test_a_key_has_one_partition_whether_it_is_produced_or_routed(broker, rdkafka, name):
    broker.create("stream", f"{name}-routed", name, partitions=7)
    broker.create("stream", name, partitions=7)
    keys = [b"k" * (number % 9) + b"%d" % number for number in range(60)]
    records = [{"key": key, "value": b"%d" % n} for n, key in enumerate(keys * 2)]
    produce(rdkafka.producer(partitioner="murmur2"), name, records)
    expected = [[] for _ in range(7)]
    for record in records:
        expected[(murmur2(record["key"]) & 0x7FFFFFFF) % 7].append(record["value"])
    for topic in (name, f"{name}-routed"):
        got = [[] for _ in range(7)]
        for record in take(rdkafka.consumer(topic, range(7)), len(records)):
            got[record.partition()].append(record.value())
        assert got == expected, topic


def test_a_retried_batch_gets_its_first_offset_and_a_gap_is_refused(wire, topic):
    producer = wire.producer_id()
    assert producer != wire.producer_id()
    sent = [batch(numbered(n, n + 2), (producer, 0, 40 + n)) for n in range(0, 12, 2)]
    waiting = [wire.start_produce(topic, each) for each in sent + sent[1:]]
    offsets = list(range(0, 12, 2))
    assert [receive() for receive in waiting] == [(0, n) for n in offsets + offsets[1:]]
    gap = batch([b"gap"], (producer, 0, 53))
    assert wire.produce(topic, gap) == (KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert wire.produce(topic, batch([b"12"], (producer, 1, 0))) == (0, 12)
    stale = batch([b"stale"], (producer, 0, 52))
    assert wire.produce(topic, stale) == (KafkaError.INVALID_PRODUCER_EPOCH, -1)
    assert values(wire.fetch(topic, 0)[0]) == numbered(0, 13)


def test_sequence_numbers_wrap_to_zero(wire, topic):
    producer = wire.producer_id()
    assert wire.produce(topic, batch([b"a", b"b"], (producer, 0, 2**31 - 2))) == (0, 0)
    assert wire.produce(topic, batch([b"c"], (producer, 0, 0))) == (0, 2)


def test_responses_keep_request_order_and_acks_0_gets_none(broker, wire, name):
    broker.create("stream", name, partitions=8)
    wire.start_produce(name, batch([b"silent"]), acks=0)
    waiting = [wire.start_produce(name, batch([b""]), partition) for partition in range(9)]
    fetch = wire.start_fetch(name, 0)
    unknown = (KafkaError.UNKNOWN_TOPIC_OR_PART, -1)
    assert [receive() for receive in waiting] == [(0, 1), *[(0, 0)] * 7, unknown]
    assert fetch()[0].error_code == 0


@pytest.mark.parametrize("size", [10, 300_000])
def test_a_copy_keeps_its_producers_time_when_the_stream_takes_the_brokers(
    broker, wire, name, size
):
    broker.create("stream", name, timestamps="log-append")
    broker.create("stream", f"{name}-copy", name)
    assert wire.produce(name, batch([bytes(size)], timestamps_ms=[1000])) == (0, 0)
    [stored], [copy] = read_stream(broker, name), read_stream(broker, f"{name}-copy")
    assert copy.native.timestamp()[1] == 1000 < stored.native.timestamp()[1]


def test_large_batches_are_written_once_in_order_and_known_after_a_kill(own_broker):
    def large(number):
        return b"large %d " % number + random.Random(number).randbytes(300_000)

    own_broker.create("stream", "log")
    records = [b"small", large(1), large(2), b"between", large(4)]
    with closing(Wire(own_broker)) as wire:
        producer = wire.producer_id()
        sent = [batch([value], (producer, 0, number)) for number, value in enumerate(records)]
        answers = [wire.start_produce("log", it) for it in sent]
        assert [answer() for answer in answers] == [(0, offset) for offset in range(5)]
    own_broker.kill()
    lanes = b"".join(it.read_bytes() for it in own_broker.data_dir.glob("lanes/*/*.seg"))
    assert b"small" in lanes and b"large" not in lanes
    own_broker.start(2)
    with closing(Wire(own_broker)) as wire:
        assert [wire.produce("log", it) for it in sent] == [(0, offset) for offset in range(5)]
    assert payloads(read_stream(own_broker, "log")) == records
