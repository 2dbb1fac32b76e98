"""A namespace's quotas hold over all shards and protocols, and cost its neighbours nothing."""

import time
from contextlib import closing
from urllib.error import HTTPError

import confluent_kafka
import mqtt_client
import pika
import pytest
from broker import HOST, wait_for
from kafka_client import produce
from mqtt_client import V5, numbered
from pika.exceptions import AMQPConnectionError, NackError
from secured import EVERYTHING, running_secured

mqtt = mqtt_client.mqtt

QUOTA_EXCEEDED = 0x97
KIB = 1024


@pytest.fixture(scope="module")
def broker():
    with running_secured(4) as broker:
        yield broker


def tenant(broker, name, **quotas):
    namespace = broker.namespace(name, **quotas)
    user = namespace.user("app", **EVERYTHING)
    return namespace, {"user": user.login, "password": user.password}


def amqp(broker, namespace, login):
    credentials = pika.PlainCredentials("app", login["password"])
    parameters = pika.ConnectionParameters(HOST, broker.port, namespace.name, credentials)
    return pika.BlockingConnection(parameters)


def producer(broker, login):
    sasl = {"sasl.username": login["user"], "sasl.password": login["password"]}
    terms = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", **sasl}
    return confluent_kafka.Producer({"bootstrap.servers": broker.address, **terms})


def counters(namespace):
    return namespace.api("GET", "status")["counters"]


def test_a_login_beyond_the_connections_is_refused_until_one_ends(broker, mqtt, name):
    namespace, login = tenant(broker, name, connections=3)
    clients = [mqtt(V5, f"device-{number}", **login) for number in range(3)]
    assert [client.reason.value for client in clients] == [0, 0, 0]
    assert mqtt(V5, "one-more", **login).reason.value == QUOTA_EXCEEDED
    with pytest.raises(AMQPConnectionError, match="quota of 3 connections"):
        amqp(broker, namespace, login)
    assert mqtt(V5, **tenant(broker, f"{name}-neighbour")[1]).reason.value == 0

    clients[0].disconnect()
    wait_for(lambda: mqtt(V5, "one-more", **login).reason.value == 0, "the freed place")
    assert counters(namespace)["connections"] == 3


def test_a_new_quota_counts_the_connections_that_are_there(broker, mqtt, name):
    namespace, login = tenant(broker, name)
    first = mqtt(V5, **login)
    namespace.api("PATCH", "", {"quotas": {"connections": 1}})
    assert mqtt(V5, **login).reason.value == QUOTA_EXCEEDED
    assert first.publish("still/here", b"") == 0x10


def test_a_full_namespace_rejects_what_it_would_store_until_that_is_consumed(broker, mqtt, name):
    namespace, login = tenant(broker, name, storage_bytes=256 * KIB)
    namespace.create("queue", "work", "jobs/#")
    namespace.create("stream", "history")
    publisher, watcher = mqtt(V5, **login), mqtt(V5, **login)
    codes = [publisher.publish("jobs/a", bytes(8 * KIB)) for _ in range(64)]
    accepted = codes.count(0)
    assert codes == [0] * accepted + [QUOTA_EXCEEDED] * (64 - accepted)
    assert 30 <= accepted <= 34
    assert namespace.show("queue", "work")["ready"] == accepted

    watcher.subscribe("jobs/#", qos=0)
    assert publisher.publish("jobs/a", b"live") == QUOTA_EXCEEDED
    assert watcher.payloads(1) == [b"live"]
    assert publisher.publish("elsewhere", b"kept", retain=True) == QUOTA_EXCEEDED
    kafka = producer(broker, login)
    errors = wait_for(lambda: produce(kafka, "history", [b"x"])[0].error(), "Kafka's refusal")
    assert errors.code() == confluent_kafka.KafkaError.POLICY_VIOLATION
    assert "over_quota" in {drop["reason"] for drop in namespace.api("GET", "drops")["items"]}

    with closing(amqp(broker, namespace, login)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()

        def is_nacked():
            try:
                channel.basic_publish("", "work", b"x")
            except NackError:
                return True

        wait_for(is_nacked, "AMQP's refusal")
        channel.queue_purge("work")
    wait_for(lambda: publisher.publish("jobs/a", b"again") == 0, "room")


def test_publishers_share_the_rate_and_lose_nothing(broker, mqtt, name):
    namespace, login = tenant(broker, name, publish_rate=200)
    namespace.create("queue", "work", "jobs/#")
    publishers = [mqtt(V5, f"device-{number}", **login) for number in range(4)]
    started_s = time.monotonic()
    for publisher in publishers:
        publisher.publish("jobs/a", *numbered(0, 150), qos=0)
    wait_for(lambda: namespace.show("queue", "work")["ready"] == 600, "all messages")
    # A second's worth may come at once, and the rest takes two. A slow host only adds to that.
    assert time.monotonic() - started_s > 1.8


def test_lifting_the_rate_frees_those_who_wait(broker, mqtt, name):
    namespace, login = tenant(broker, name, publish_rate=1)
    namespace.create("queue", "work", "jobs/#")
    mqtt(V5, **login).publish("jobs/a", *numbered(0, 1000), qos=0)

    def is_paused():
        [connection] = namespace.api("GET", "connections")["items"]
        return connection["paused_for"] == "its namespace's quota"

    wait_for(is_paused, "the pause")
    namespace.api("PATCH", "", {"quotas": {"publish_rate": None}})
    wait_for(lambda: namespace.show("queue", "work")["ready"] == 1000, "all messages")


def test_the_replay_log_and_the_api_are_held_to_the_quotas(broker, mqtt, name):
    namespace, login = tenant(broker, name, storage_bytes=64 * KIB)
    namespace.api("PUT", "replay-log", {"max_bytes": 1 << 40})
    publisher = mqtt(V5, **login)
    wait_for(lambda: publisher.publish("a", bytes(8 * KIB)) == QUOTA_EXCEEDED, "the refusal")
    assert counters(namespace)["stored_bytes"] < 128 * KIB

    namespace.api("PATCH", "", {"quotas": {"storage_bytes": None, "publish_rate": 1}})
    with pytest.raises(HTTPError, match="429"):
        for _ in range(100):
            namespace.api("POST", "publish", {"topic": "a", "payload": ""})
