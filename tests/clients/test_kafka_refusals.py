"""Kafka: what is refused, and that clients report it instead of retrying for ever."""

from contextlib import closing

import kafka
import kafka_client
import pytest
from broker import PATIENCE_S, wait_for
from confluent_kafka import OFFSET_STORED, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic
from kafka.errors import UnsupportedVersionError
from kafka.protocol.metadata import ApiVersionsResponse
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka_client import batch, produce, take

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic


def test_joining_a_group_is_an_error_that_the_application_sees(broker, rdkafka, topic):
    consumer = rdkafka.consumer()
    consumer.subscribe([topic])
    assert consumer.poll(PATIENCE_S).error().code() == KafkaError.UNSUPPORTED_VERSION
    with (
        closing(kafka.KafkaConsumer(topic, bootstrap_servers=broker.address, group_id="g")) as own,
        pytest.raises(UnsupportedVersionError),
    ):
        own.poll(PATIENCE_S * 1000)
    wait_for(lambda: "consumer groups are not supported" in broker.log, "a warning")


def test_nothing_is_committed_and_a_commit_fails(rdkafka, wire, topic):
    wire.produce(topic, batch([b"a"]))
    consumer = rdkafka.consumer(topic, offset=OFFSET_STORED, auto_offset_reset="earliest")
    (record,) = take(consumer, 1)
    with pytest.raises(KafkaException, match="UNSUPPORTED_VERSION"):
        consumer.commit(record, asynchronous=False)


def test_a_transactional_producer_fails_for_good(rdkafka, name):
    with pytest.raises(KafkaException, match="transactions are not supported") as error:
        rdkafka.producer(transactional_id=name).init_transactions(PATIENCE_S)
    assert error.value.args[0].fatal()


def test_an_admin_client_learns_that_it_cannot_create_topics(broker, name):
    admin = AdminClient({"bootstrap.servers": broker.address})
    with pytest.raises(KafkaException, match="not supported by broker"):
        admin.create_topics([NewTopic(name, 1)])[name].result(PATIENCE_S)


def test_an_illegal_topic_name_is_not_created(rdkafka):
    producer = rdkafka.producer()
    for illegal in ("a/b", "a b", "..", "x" * 250):
        error = producer.list_topics(illegal, PATIENCE_S).topics[illegal].error
        assert error.code() == KafkaError.TOPIC_EXCEPTION


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_an_oversized_record_fails_alone(rdkafka, topic, codec):
    producer = rdkafka.producer(message_max_bytes=20 << 20, compression_type=codec)
    (report,) = produce(producer, topic, [bytes((16 << 20) + 1)])
    assert report.error().code() == KafkaError.MSG_SIZE_TOO_LARGE
    assert produce(producer, topic, [b"small"])[0].offset() == 0


def test_a_refused_batch_gets_its_code_and_no_offset(wire, topic):
    good = batch([b"good"])
    legacy = LegacyRecordBatchBuilder(magic=1, compression_type=0, batch_size=1000)
    legacy.append(0, 0, None, b"old")
    old = bytes(legacy.build())
    assert wire.produce(topic, old, version=3) == (KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT, -1)
    assert wire.produce(topic, good.replace(b"good", b"evil")) == (KafkaError.INVALID_MSG, -1)
    assert wire.produce(topic, good, acks=2) == (KafkaError.INVALID_REQUIRED_ACKS, -1)
    assert wire.produce(f"{topic}x", good) == (KafkaError.UNKNOWN_TOPIC_OR_PART, -1)
    assert wire.produce(topic, good) == (0, 0)


def test_a_too_new_api_versions_is_answered_in_version_0(wire, topic):
    # Key 18, version 99, correlation id 7, no client id, no tags.
    wire.socket.sendall(bytes.fromhex("0000000b 0012 0063 00000007 ffff 00"))
    response = ApiVersionsResponse.decode(wire.read_frame(), version=0, header=True)
    assert response.error_code == KafkaError.UNSUPPORTED_VERSION
    assert (18, 4) in [(api.api_key, api.max_version) for api in response.api_keys]
    assert wire.produce(topic, batch([b"still connected"])) == (0, 0)
