"""Kafka: what a producer sees of the queues that its records are published to."""

import kafka_client
import pytest
from broker import wait_for
from confluent_kafka import KafkaError
from kafka_client import batch, produce
from parties import drain_queue, payloads, read_stream

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic

REFUSING = {"max_length": 1, "overflow": "reject-publish"}


@pytest.mark.parametrize("idempotent", [False, True], ids=["plain", "idempotent"])
def test_a_full_queue_fails_a_produce_that_is_not_retried(broker, rdkafka, topic, idempotent):
    broker.create("queue", topic, topic, **REFUSING)
    producer = rdkafka.producer(enable_idempotence=idempotent)
    errors = [produce(producer, topic, [it])[0].error() for it in (b"kept", b"refused")]
    assert errors[0] is None and errors[1].code() == KafkaError.POLICY_VIOLATION
    assert payloads(drain_queue(broker, topic)) == [b"kept"]
    assert produce(producer, topic, [b"later"])[0].error() is None
    assert payloads(read_stream(broker, topic)) == [b"kept", b"refused", b"later"]


@pytest.mark.parametrize("version", [7, 8])
def test_the_refusal_has_a_message_where_its_version_has_a_place(broker, wire, topic, version):
    broker.create("queue", topic, topic, **REFUSING)
    assert wire.produce(topic, batch([b"a", b"b"]), version=version) == (44, -1)
    assert ("queue" in (wire.produced.error_message or "")) == (version == 8)


def test_a_header_gives_a_record_an_expiry_in_queues(broker, rdkafka, topic):
    broker.create("queue", topic, topic)
    produce(rdkafka.producer(), topic, [{"value": b"brief", "headers": {"x-expiry-ms": "1"}}])
    wait_for(lambda: broker.show("queue", topic)["ready"] == 0, "the message to expire")
    assert payloads(read_stream(broker, topic)) == [b"brief"]
