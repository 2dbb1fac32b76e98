"""Messages on their way into a stream, and records on their way out of it."""

import time
from contextlib import closing

import kafka_client
import pytest
from confluent_kafka import TIMESTAMP_CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME, KafkaError
from confluent_kafka.admin import NewPartitions
from kafka.partitioner.default import murmur2
from kafka_client import Wire, batch, numbered, produce, take
from parties import Amqp, Mqtt, drain_queue, payloads, read_stream
from queues import three_shards
from streams import admin, create_topic, extent

rdkafka, wire = kafka_client.rdkafka, kafka_client.wire


def now_ms():
    return time.time_ns() // 1_000_000


def partition_for(key, count):
    return (murmur2(key) & 0x7FFFFFFF) % count


def by_key(messages):
    """Each key's partitions and payloads, in order."""
    found = {}
    for it in messages:
        found.setdefault(it.native.key(), []).append((it.native.partition(), it.payload))
    return found


def test_a_key_level_keeps_one_devices_topics_in_one_partition_and_in_order(broker, name):
    broker.create("stream", name, f"{name}/#", partitions=5, key_level=2)
    devices, sent = [b"device-%d" % number for number in range(12)], numbered(0, 6)
    with Mqtt(broker) as publisher:
        for payload in sent:
            for device in devices:
                publisher.publish(f"{name}/{device.decode()}/sensor-{payload.decode()}", payload)
        publisher.publish(name, b"too short")
        publisher.publish(f"{name}/device-0", b"its own", headers={"x-key": "own"})
    expected = dict.fromkeys(devices, sent) | {name.encode(): [b"too short"], b"own": [b"its own"]}
    assert by_key(read_stream(broker, name)) == {
        key: [(partition_for(key, 5), it) for it in values] for key, values in expected.items()
    }


def test_added_partitions_and_changed_filters_hold_at_once_and_over_a_kill(own_broker, name):
    own_broker.create("stream", name, "old/#", partitions=2)
    topics = [f"{root}/{number}" for root in ["old", "new"] for number in range(20)]

    def publish(payload):
        with Mqtt(own_broker) as publisher:
            for topic in topics:
                publisher.publish(topic, payload)

    publish(b"first")
    client = admin(own_broker)
    client.create_partitions([NewPartitions(name, 7)])[name].result()
    own_broker.api("PATCH", f"namespaces/default/streams/{name}", {"bind": ["new/#"]})
    publish(b"second")
    own_broker.api("PATCH", f"namespaces/default/streams/{name}", {"unbind": ["old/#"]})
    own_broker.restart(3)
    publish(b"third")
    rounds = {"old": [(2, b"first"), (7, b"second")], "new": [(7, b"second"), (7, b"third")]}
    got = by_key(read_stream(own_broker, name))
    for topic in topics:
        expected = [(partition_for(topic.encode(), count), it) for count, it in rounds[topic[:3]]]
        assert sorted(got[topic.encode()]) == sorted(expected)


@three_shards
@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_log_append_time_replaces_the_producers_and_the_publishers(broker, rdkafka, name, codec):
    create_topic(broker, name, message_timestamp_type="LogAppendTime")
    start_ms = now_ms()
    records = [{"value": b"x" * 500, "timestamp": 1000 + number} for number in range(3)]
    reports = produce(rdkafka.producer(compression_type=codec), name, records)
    with Amqp(broker) as publisher:
        publisher.publish(name, b"routed", timestamp=5)
    end_ms = now_ms()
    stamps = [it.timestamp() for it in take(rdkafka.consumer(name, check_crcs=True), 4)]
    assert stamps[:3] == [it.timestamp() for it in reports]
    # The broker reads its clock once for many things, so it may be a little behind.
    assert all(k == TIMESTAMP_LOG_APPEND_TIME and start_ms - 1000 <= t <= end_ms for k, t in stamps)


@three_shards
def test_create_time_is_the_publishers_or_else_the_brokers(broker, rdkafka, name):
    create_topic(broker, name)
    start_ms = now_ms()
    with Amqp(broker) as publisher:
        publisher.publish(name, b"dated", timestamp=5)
        publisher.publish(name, b"undated")
    dated, undated = (it.timestamp() for it in take(rdkafka.consumer(name), 2))
    assert dated == (TIMESTAMP_CREATE_TIME, 5000)
    assert undated[0] == TIMESTAMP_CREATE_TIME and start_ms - 1000 <= undated[1] <= now_ms()


@pytest.mark.parametrize("idempotent", [False, True], ids=["plain", "idempotent"])
def test_a_header_steers_a_record_only_in_a_stream_that_allows_it(
    broker, rdkafka, name, idempotent
):
    create_topic(broker, f"{name}.on", trifurca_allow_publish_to="true")
    create_topic(broker, f"{name}.off")
    broker.create("queue", name, f"{name}/#")
    steered = {"x-publish-to": f"{name}/device.1/command", "kept": "yes"}
    records = [
        {"value": b"steered", "headers": steered},
        {"value": b"not steered", "headers": {"x-topic": f"{name}/never"}},
    ]
    for stream in ["on", "off"]:
        produce(rdkafka.producer(enable_idempotence=idempotent), f"{name}.{stream}", records)
    got = drain_queue(broker, name)
    levels = ["device.1/command", "on", "off", "off"]
    assert [it.topic for it in got] == [f"{name}/{it}" for it in levels]
    assert got[0].headers["kept"] == "yes"
    assert not any("x-publish-to" in it.headers for it in got)
    assert read_stream(broker, f"{name}.on")[0].headers == steered


@three_shards
def test_a_record_that_names_no_legal_topic_is_refused(broker, rdkafka, name):
    create_topic(broker, name, trifurca_allow_publish_to="true")
    (report,) = produce(rdkafka.producer(), name, [{"headers": {"x-publish-to": "a/+/b"}}])
    assert report.error().code() == KafkaError.INVALID_RECORD
    assert extent(broker, name) == (0, 0)


@three_shards
def test_a_compacted_topic_is_neither_bound_nor_published_onward(broker, rdkafka, name):
    create_topic(broker, name, cleanup_policy="compact")
    broker.create("queue", name, name)
    produce(rdkafka.producer(), name, [{"key": b"k", "value": b"produced"}])
    with Mqtt(broker) as publisher:
        publisher.publish(name, b"published")
    assert payloads(read_stream(broker, name)) == [b"produced"]
    assert payloads(drain_queue(broker, name)) == [b"published"]


def test_a_retry_after_a_kill_is_in_no_destination_twice(own_broker, name):
    create_topic(own_broker, name)
    queues = [f"{name}-{number}" for number in range(3)]
    for queue in queues:
        own_broker.create("queue", queue, name)
    own_broker.create("stream", "copies", name, partitions=1)
    with closing(Wire(own_broker)) as wire:
        producer = wire.producer_id()
    offset = 0
    for shards in [3, 1, 8, 2]:
        firsts = range(offset, offset + 50, 10)
        sent = [batch(numbered(first, first + 10), (producer, 0, first)) for first in firsts]
        with closing(Wire(own_broker)) as wire:
            # The kill finds the later ones anywhere between the socket and the queues' disks.
            waiting = [wire.start_produce(name, each) for each in sent]
            assert waiting[0]() == (0, offset)
            own_broker.restart(shards)
        with closing(Wire(own_broker)) as wire:
            assert [wire.produce(name, each) for each in sent] == [(0, it) for it in firsts]
        offset += 50
    for stream in [name, "copies"]:
        assert payloads(read_stream(own_broker, stream)) == numbered(0, offset)
    for queue in queues:
        assert payloads(drain_queue(own_broker, queue)) == numbered(0, offset)


def test_an_idempotent_client_rides_out_kills_and_each_record_arrives_once(own_broker, name):
    create_topic(own_broker, name)
    own_broker.create("queue", name, name)
    options = {
        "enable_idempotence": True,
        "batch_num_messages": 10,
        "reconnect_backoff_max_ms": 100,
    }
    producer = kafka_client.Librdkafka(own_broker, None).producer(**options)
    errors, sent = [], numbered(0, 6000)
    for part, shards in enumerate([3, 1, 2]):
        for value in sent[part * 2000 : (part + 1) * 2000]:
            producer.produce(name, value, on_delivery=lambda error, _: errors.append(error))
        while len(errors) < part * 2000 + 200:
            producer.poll(0.001)
        own_broker.restart(shards)
    assert producer.flush(60) == 0 and errors == [None] * len(sent)
    assert payloads(read_stream(own_broker, name)) == sent
    assert payloads(drain_queue(own_broker, name)) == sent


def test_the_retry_of_a_batch_that_a_queue_refused_fails_too(own_broker, name):
    create_topic(own_broker, name)
    own_broker.create("queue", name, name, max_length=1, overflow="reject-publish")
    refused = (KafkaError.POLICY_VIOLATION, -1)
    with closing(Wire(own_broker)) as wire:
        sent = batch([b"kept", b"refused"], (wire.producer_id(), 0, 0))
        assert wire.produce(name, sent) == refused
    own_broker.restart(3)
    assert payloads(drain_queue(own_broker, name)) == [b"kept"]
    with closing(Wire(own_broker)) as wire:
        assert wire.produce(name, sent) == refused
    assert extent(own_broker, name) == (0, 2)
