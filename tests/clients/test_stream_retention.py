"""Streams give up records for their age, for a partition's size, and on request."""

import random
import time
from contextlib import closing

import kafka_client
import pytest
from broker import PATIENCE_S, wait_for
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from kafka_client import Wire, batch, numbered, produce, take, values
from parties import Mqtt
from queues import three_shards
from streams import admin, alter_topic, create_topic, extent, read_all

rdkafka, wire = kafka_client.rdkafka, kafka_client.wire
HOUR_MS = 3_600_000
MIB = 1 << 20


def ago_ms(hours):
    return time.time_ns() // 1_000_000 - hours * HOUR_MS


def delete_records(broker, topic, before):
    client = admin(broker)
    (result,) = client.delete_records([TopicPartition(topic, 0, before)]).values()
    return result.result().low_watermark


def files_bytes(broker):
    total = 0
    for file in broker.data_dir.glob("streams/*/*"):
        try:
            total += file.stat().st_size
        except FileNotFoundError:
            continue
    return total


@three_shards
def test_records_go_by_their_own_timestamps_and_a_reader_left_behind_resets(
    broker, rdkafka, wire, name
):
    create_topic(broker, name)
    for hours, value in [(5, b"oldest"), (3, b"old"), (1, b"recent")]:
        assert wire.produce(name, batch([value], timestamps_ms=[ago_ms(hours)]))[0] == 0
    before = broker.counter("retention_removed")
    alter_topic(broker, name, retention_ms=2 * HOUR_MS)
    wait_for(lambda: extent(broker, name) == (2, 3), "the old records to go")
    assert broker.counter("retention_removed") - before == 2
    assert wire.fetch(name, 1)[0].error_code == KafkaError.OFFSET_OUT_OF_RANGE
    (record,) = take(rdkafka.consumer(name, offset=0, auto_offset_reset="earliest"), 1)
    assert (record.offset(), record.value()) == (2, b"recent")


@three_shards
def test_a_timestamp_in_the_future_does_not_keep_a_record(broker, wire, name):
    create_topic(broker, name, retention_ms=200)
    assert wire.produce(name, batch([b"early"], timestamps_ms=[ago_ms(-1000)]))[0] == 0
    wait_for(lambda: extent(broker, name) == (1, 1), "the record to go")


def test_a_stream_that_has_expired_whole_keeps_its_offsets_over_a_kill(own_broker, name):
    own_broker.create("stream", name, name, retention_ms=200)
    with Mqtt(own_broker) as publisher:
        publisher.publish(name, *numbered(0, 10))
    wait_for(lambda: extent(own_broker, name) == (10, 10), "the records to go")
    alter_topic(own_broker, name, retention_ms=-1)
    own_broker.restart(3)
    with closing(Wire(own_broker)) as wire:
        assert wire.produce(name, batch([b"next"])) == (0, 10)


def test_a_size_limit_keeps_the_newest_records_and_returns_the_space(own_broker, name):
    def value(number):
        return random.Random(number).randbytes(32 * 1024)

    create_topic(own_broker, name, retention_bytes=4 * MIB)
    with closing(Wire(own_broker)) as wire:
        for number in range(0, 640, 4):
            assert wire.produce(name, batch([value(number + it) for it in range(4)]))[0] == 0
    wait_for(lambda: extent(own_broker, name)[0] >= 640 - 128, "the oldest records to go")
    wait_for(lambda: files_bytes(own_broker) < 5 * MIB, "the space to come back")
    own_broker.restart(3)
    got = read_all(own_broker, name)
    assert 112 <= len(got) <= 128, "most of the limit is used"
    assert [(it.offset, it.value) for it in got] == [(n, value(n)) for n in range(640)][-len(got) :]


def test_deleted_records_stay_deleted_over_a_kill_also_within_a_batch(own_broker, name):
    create_topic(own_broker, name)
    with closing(Wire(own_broker)) as wire:
        for first in range(0, 30, 10):
            assert wire.produce(name, batch(numbered(first, first + 10)))[0] == 0
    assert delete_records(own_broker, name, 13) == 13
    assert delete_records(own_broker, name, 5) == 13
    own_broker.restart(1)
    assert [it.value for it in read_all(own_broker, name)] == numbered(13, 30)
    with pytest.raises(KafkaException) as refused:
        delete_records(own_broker, name, 31)
    assert refused.value.args[0].code() == KafkaError.OFFSET_OUT_OF_RANGE
    assert delete_records(own_broker, name, -1) == 30


@three_shards
def test_a_look_up_by_time_passes_over_deleted_records(broker, rdkafka, wire, name):
    create_topic(broker, name)
    assert wire.produce(name, batch(numbered(0, 4), timestamps_ms=[10, 20, 30, 40]))[0] == 0
    delete_records(broker, name, 2)
    (found,) = rdkafka.consumer().offsets_for_times([TopicPartition(name, 0, 5)], PATIENCE_S)
    assert found.offset == 2


@three_shards
def test_records_cannot_be_deleted_from_a_stream_that_only_compacts(broker, rdkafka, wire, name):
    create_topic(broker, name, cleanup_policy="compact")
    produce(rdkafka.producer(), name, [{"key": b"k", "value": b"kept"}])
    with pytest.raises(KafkaException) as refused:
        delete_records(broker, name, 1)
    assert refused.value.args[0].code() == KafkaError.POLICY_VIOLATION
    assert values(wire.fetch(name, 0)[0]) == [b"kept"]
