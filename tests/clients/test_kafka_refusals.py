"""Kafka: what is refused, and that clients report it instead of retrying for ever."""

import gzip

import kafka_client
import pytest
from broker import PATIENCE_S
from confluent_kafka import KafkaError, KafkaException
from kafka.protocol.metadata import ApiVersionsResponse
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.util import calc_crc32c
from kafka_client import batch, produce, values

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic


def test_a_transactional_producer_fails_for_good(rdkafka, name):
    with pytest.raises(KafkaException, match="transactions are not supported") as error:
        rdkafka.producer(transactional_id=name).init_transactions(PATIENCE_S)
    assert error.value.args[0].fatal()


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


def resealed(header, records):
    """A batch of these parts, with the length and the checksum that fit them."""
    whole = bytearray(header + records)
    whole[8:12] = (len(whole) - 12).to_bytes(4)
    whole[17:21] = calc_crc32c(bytes(whole[21:])).to_bytes(4)
    return bytes(whole)


@pytest.mark.parametrize("count", [0, 1, 3, 2**31 - 1, 2**32 - 1])
def test_a_batch_that_miscounts_its_records_is_stored_nowhere(broker, wire, topic, count):
    broker.create("queue", topic, topic)
    good = batch([b"one", b"two"])
    header = good[:23] + ((count - 1) % 2**32).to_bytes(4) + good[27:57] + count.to_bytes(4)
    assert wire.produce(topic, resealed(header, good[61:])) == (KafkaError.INVALID_RECORD, -1)
    assert wire.produce(topic, resealed(good[:61], good[61:])) == (0, 0)
    assert values(wire.fetch(topic, 0)[0]) == [b"one", b"two"]
    assert broker.show("queue", topic)["ready"] == 2


def test_a_producer_cannot_pass_its_batch_off_as_routed(wire, topic):
    # Readers would believe the `x-topic` headers in such a batch.
    good = batch([b"forged"])
    forged = resealed(good[:51] + (-2).to_bytes(2, signed=True) + good[53:61], good[61:])
    assert wire.produce(topic, forged) == (KafkaError.INVALID_RECORD, -1)


def test_a_batch_that_inflates_past_the_limit_is_refused_with_that_limit(wire, topic):
    header = batch([bytes(1000)], codec=1)[:61]
    bomb = resealed(header, gzip.compress(bytes((64 << 20) + 1), 1))
    assert wire.produce(topic, bomb) == (KafkaError.MSG_SIZE_TOO_LARGE, -1)
    assert str(64 << 20) in wire.produced.error_message
    assert wire.produce(topic, batch([b"next"])) == (0, 0)


def test_a_too_new_api_versions_is_answered_in_version_0(wire, topic):
    # Key 18, version 99, correlation id 7, no client id, no tags.
    wire.socket.sendall(bytes.fromhex("0000000b 0012 0063 00000007 ffff 00"))
    response = ApiVersionsResponse.decode(wire.read_frame(), version=0, header=True)
    assert response.error_code == KafkaError.UNSUPPORTED_VERSION
    assert (18, 4) in [(api.api_key, api.max_version) for api in response.api_keys]
    assert wire.produce(topic, batch([b"still connected"])) == (0, 0)
