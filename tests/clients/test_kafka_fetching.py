"""Kafka: long polls, size limits and finding offsets."""

import os
import time
from contextlib import closing

import kafka_client
from broker import PATIENCE_S
from confluent_kafka import OFFSET_END, KafkaError, TopicPartition
from kafka.record.util import calc_crc32c
from kafka_client import Wire, batch, numbered, produce, take, values

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic

# Longer than any test waits, so only data can end such a fetch in time.
FOR_EVER_MS = 10 * PATIENCE_S * 1000


def offset_at(consumer, topic, timestamp_ms):
    (found,) = consumer.offsets_for_times([TopicPartition(topic, 0, timestamp_ms)], PATIENCE_S)
    return found.offset


def test_a_waiting_fetch_wakes_for_any_of_its_partitions(broker, wire, name):
    broker.create("stream", name, f"{name}/routed", partitions=4)
    with closing(Wire(broker)) as producer:
        receive = wire.start_fetch(name, 0, range(4), max_wait_ms=FOR_EVER_MS)
        producer.produce(name, batch([b"wake"]), partition=2)
    assert [values(part) for part in receive()] == [[], [], [b"wake"], []]


def test_a_waiting_fetch_wakes_for_a_routed_message(broker, wire, name):
    broker.create("stream", name, f"{name}/routed")
    receive = wire.start_fetch(name, 0, max_wait_ms=FOR_EVER_MS)
    broker.cli("publish", f"{name}/routed", "wake", check=True)
    assert values(receive()[0]) == [b"wake"]


def test_a_fetch_waits_for_its_minimum_across_partitions(broker, wire, name):
    broker.create("stream", name, partitions=3)
    receive = wire.start_fetch(name, 0, range(3), min_bytes=2500, max_wait_ms=FOR_EVER_MS)
    with closing(Wire(broker)) as producer:
        for partition in range(3):
            producer.produce(name, batch([bytes(1000)]), partition)
    assert [values(part) for part in receive()] == [[bytes(1000)]] * 3


def test_a_fetch_that_times_out_returns_what_there_is(wire, topic):
    wire.produce(topic, batch([b"little"]))
    started = time.monotonic()
    (empty,) = wire.fetch(topic, 1, max_wait_ms=100)
    assert time.monotonic() - started >= 0.09
    assert (empty.error_code, empty.high_watermark, empty.records) == (0, 1, b"")
    assert values(wire.fetch(topic, 0, min_bytes=5000, max_wait_ms=50)[0]) == [b"little"]


def test_deleting_a_stream_ends_a_waiting_fetch(broker, wire, topic):
    receive = wire.start_fetch(topic, 0, max_wait_ms=FOR_EVER_MS)
    broker.delete("stream", topic)
    assert receive()[0].error_code == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_size_limits_hold_but_the_first_batch_always_comes(broker, wire, name):
    broker.create("stream", name, partitions=2)
    for partition in (0, 0, 0, 1, 1, 1):
        wire.produce(name, batch([bytes(1000)]), partition)
    for limits, counts in [
        ({"partition_bytes": 2500}, [2, 2]),
        ({"partition_bytes": 1}, [1, 0]),
        ({"max_bytes": 4500}, [3, 1]),
        ({"max_bytes": 1}, [1, 0]),
    ]:
        assert [len(values(part)) for part in wire.fetch(name, 0, (0, 1), **limits)] == counts


def test_every_version_with_record_batches_is_served(wire, topic):
    for version in range(3, 9):
        assert wire.produce(topic, batch([b"%d" % version]), version=version) == (0, version - 3)
    for version in range(4, 12):
        assert values(wire.fetch(topic, 0, version=version)[0]) == numbered(3, 9)


def test_a_consumer_starts_anywhere_even_inside_a_batch(rdkafka, wire, topic):
    consumer = rdkafka.consumer()
    assert consumer.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE_S) == (0, 0)
    wire.produce(topic, batch(numbered(0, 10)))
    assert consumer.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE_S) == (0, 10)
    assert [r.value() for r in take(rdkafka.consumer(topic, offset=7), 3)] == numbered(7, 10)
    tail = rdkafka.consumer(topic, offset=OFFSET_END, enable_partition_eof=True)
    assert tail.poll(PATIENCE_S).error().code() == KafkaError._PARTITION_EOF
    wire.produce(topic, batch([b"new"]))
    assert take(tail, 1)[0].value() == b"new"


def test_an_offset_out_of_range_is_an_error_at_once(rdkafka, wire, topic):
    wire.produce(topic, batch([b"only"]))
    for offset in (2, -5):
        (result,) = wire.fetch(topic, offset, max_wait_ms=FOR_EVER_MS)
        assert result.error_code == KafkaError.OFFSET_OUT_OF_RANGE
    options = {"auto_offset_reset": "earliest", "fetch_error_backoff_ms": 10}
    assert take(rdkafka.consumer(topic, offset=99, **options), 1)[0].value() == b"only"


def test_a_time_finds_the_first_record_at_or_after_it(rdkafka, wire, topic):
    wire.produce(topic, batch(numbered(0, 3), timestamps_ms=[1000, 3000, 2000]))
    wire.produce(topic, batch(numbered(3, 4), timestamps_ms=[500]))
    # As some producers send it: with no maximum timestamp in the header.
    unset = bytearray(batch(numbered(4, 6), timestamps_ms=[4000, 5000]))
    unset[35:43] = b"\xff" * 8
    unset[17:21] = calc_crc32c(bytes(unset[21:])).to_bytes(4)
    assert wire.produce(topic, bytes(unset)) == (0, 4)
    consumer = rdkafka.consumer()
    expected = {0: 0, 1000: 0, 1001: 1, 3000: 1, 3001: 4, 5000: 5, 5001: OFFSET_END}
    assert {ms: offset_at(consumer, topic, ms) for ms in expected} == expected


def test_a_long_partition_reads_back_from_any_offset_and_time(rdkafka, wire, topic):
    sent = [os.urandom(3 << 20 if n == 700 else 5000) for n in range(1500)]
    producer = rdkafka.producer(batch_num_messages=9, message_max_bytes=4 << 20, acks="all")
    produce(producer, topic, [{"value": v, "timestamp": 1000 + n} for n, v in enumerate(sent)])
    consumer = rdkafka.consumer(topic, check_crcs=True)
    assert [record.value() for record in take(consumer, len(sent))] == sent
    for offset in (0, 1, 333, 699, 700, 701, 1234, 1499):
        assert offset_at(consumer, topic, 1000 + offset) == offset
        assert sent[offset] in values(wire.fetch(topic, offset, partition_bytes=1)[0])


def test_a_fetch_from_disk_after_a_seek_still_brings_its_minimum(own_broker, name):
    own_broker.create("stream", name)
    with closing(Wire(own_broker)) as wire:
        for _ in range(12):
            wire.produce(name, batch([bytes(600_000)]))
    own_broker.stop()
    own_broker.start(2)
    with closing(Wire(own_broker)) as wire:
        limits = {"partition_bytes": 8 << 20, "max_wait_ms": FOR_EVER_MS}
        assert len(values(wire.fetch(name, 1, min_bytes=3_000_000, **limits)[0])) >= 5
