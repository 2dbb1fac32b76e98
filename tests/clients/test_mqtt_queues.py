"""MQTT: how its packets spell queue policies, topic endpoints, replay and exchanges."""

import mqtt_client
import pytest
from broker import wait_for
from mqtt_client import PERSISTENT, V5, V311, numbered
from parties import Amqp, drain_queue, payloads

mqtt, version = mqtt_client.mqtt, mqtt_client.version


def wait_for_queue(broker, name, **state):
    wait_for(lambda: state.items() <= broker.show("queue", name).items(), f"the queue's {state}")


def user_properties(message):
    return dict(getattr(message.properties, "UserProperty", []))


def test_a_full_queue_fails_one_publish_with_a_reason(broker, mqtt, name):
    broker.create("queue", name, name, max_length=1, overflow="reject-publish")
    client = mqtt(V5)
    assert [client.publish(name, it) for it in (b"kept", b"refused")] == [0, 0x97]
    assert "full" in client.puback.ReasonString
    assert payloads(drain_queue(broker, name)) == [b"kept"]
    assert client.publish(name, b"later") == 0


def test_a_full_queue_disconnects_a_311_publisher_without_a_puback(broker, mqtt, name):
    broker.create("queue", name, name, max_length=1, overflow="reject-publish")
    client = mqtt(V311)
    client.publish(name, b"kept", qos=1)
    refused = client.paho.publish(name, b"refused", 1)
    client.expect_close(0x97)
    assert not refused.is_published()
    wait_for(lambda: "is full" in broker.log, "the reason in the log")


def test_a_filter_behind_a_queues_name_creates_and_binds_it(broker, mqtt, version, name):
    spellings = [f"$queue/{name}/{name}/a/#", f"$queue/{name}/{name}/b"]
    worker, publisher = mqtt(version), mqtt(version)
    assert worker.subscribe(*spellings) == [1, 1]
    filters = [f"{name}/a/#", f"{name}/b"]
    wait_for_queue(broker, name, filters=filters, durable=True, consumers=1)
    publisher.publish(f"{name}/a/1", b"taken")
    assert worker.payloads(1) == [b"taken"]

    assert worker.unsubscribe(*spellings) == ([0, 0] if version == V5 else [])
    publisher.publish(f"{name}/b", b"left")
    wait_for_queue(broker, name, filters=filters, ready=1, unacked=0, consumers=0)


def test_a_resumed_session_changes_its_topic_endpoints_filter(broker, mqtt, version, name):
    broker.create("queue", name, topic_endpoint=True)
    worker, publisher = mqtt(version, name, **PERSISTENT), mqtt(version)
    worker.subscribe(f"$queue/{name}/{name}/old")
    worker.disconnect()
    publisher.publish(f"{name}/old", b"waited")

    worker = mqtt(version, name, **PERSISTENT)
    assert worker.payloads(1) == [b"waited"]
    assert worker.subscribe(f"$queue/{name}/{name}/new") == [1]
    publisher.publish(f"{name}/old", b"unwanted")
    publisher.publish(f"{name}/new", b"wanted")
    assert worker.payloads(1) == [b"wanted"]
    wait_for_queue(broker, name, filters=[f"{name}/new"], consumers=1)


def test_a_subscription_replays_into_the_queue_that_it_creates(broker, mqtt, name):
    broker.create("stream", name, f"{name}/#")
    publisher, worker = mqtt(V5), mqtt(V5)
    publisher.publish(f"{name}/a", *numbered(0, 20))
    publisher.publish(f"{name}/other", b"unmatched")
    terms = {"replay-from": "beginning", "replay-stream": name}
    assert worker.subscribe(f"$queue/{name}/{name}/a", user=terms) == [1]
    publisher.publish(f"{name}/a", b"live")
    assert worker.payloads(21) == [*numbered(0, 20), b"live"]


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"replay-from": "beginning"}, "replay log"),
        ({"replay-from": "beginning", "replay-stream": "absent"}, '"absent"'),
        ({"replay-from": "2026-13-01"}, "not a time"),
        ({"priority": "high"}, "priority"),
    ],
)
def test_terms_that_cannot_be_met_fail_the_subscription(broker, mqtt, name, terms, words):
    broker.create("queue", name, name)
    worker = mqtt(V5)
    assert worker.subscribe(f"$queue/{name}", user=terms) == [0x83]
    assert words in worker.suback.ReasonString
    assert broker.show("queue", name)["consumers"] == 0
    assert worker.subscribe(f"$queue/{name}") == [1]


def test_a_priority_outlives_its_connection_with_the_session(broker, mqtt, name):
    broker.create("queue", name, name)
    preferred, spare = mqtt(V5, name, **PERSISTENT), mqtt(V5)
    spare.subscribe(f"$queue/{name}")
    preferred.subscribe(f"$queue/{name}", user={"priority": "5"})
    preferred.disconnect()
    wait_for_queue(broker, name, consumers=1)
    preferred = mqtt(V5, name, manual_ack=True, ReceiveMaximum=3, **PERSISTENT)
    wait_for_queue(broker, name, consumers=2)
    mqtt(V5).publish(name, *numbered(0, 5))
    assert (preferred.payloads(3), spare.payloads(2)) == (numbered(0, 3), numbered(3, 5))


def test_an_ack_timeout_disconnects_and_the_redelivery_is_counted(broker, mqtt, version, name):
    broker.create("queue", name, name, ack_timeout_ms=100)
    mqtt(V5).publish(name, b"job", UserProperty=[("a", "b")])
    stuck = mqtt(version, manual_ack=True)
    stuck.subscribe(f"$queue/{name}")
    stuck.expect_close(0x98, "100 ms")
    broker.api("PATCH", f"namespaces/default/queues/{name}", {"ack_timeout_ms": None})
    worker = mqtt(V5)
    worker.subscribe(f"$queue/{name}")
    (again,) = worker.take(1)
    assert again.dup and user_properties(again) == {"a": "b", "x-delivery-count": "1"}


def test_a_user_property_gives_an_expiry_in_milliseconds(broker, mqtt, name):
    broker.create("queue", name, name)
    client = mqtt(V5)
    client.publish(name, b"brief", UserProperty=[("x-expiry-ms", "1")])
    wait_for_queue(broker, name, ready=0)


def test_an_exchange_is_fed_and_tapped_through_its_topics(broker, mqtt, version, name):
    broker.api("POST", "namespaces/default/exchanges", {"name": name, "type": "direct"})
    broker.create("queue", name)
    broker.api("POST", f"namespaces/default/queues/{name}/bind", {"exchange": name, "key": "a.b"})
    tap = mqtt(version)
    assert tap.subscribe(f"$exchange/{name}/#") == [1]
    mqtt(version).publish(f"$exchange/{name}/a/b", b"fed")
    with Amqp(broker) as amqp:
        amqp.channel.basic_publish(name, "c.d", b"tapped")
        method = amqp.consume(name).take(1)[0].native[0]
    assert (method.exchange, method.routing_key) == (name, "a.b")
    assert [(it.topic, it.payload) for it in tap.take(2)] == [
        (f"$exchange/{name}/a/b", b"fed"),
        (f"$exchange/{name}/c/d", b"tapped"),
    ]


def test_an_internal_exchange_takes_nothing_from_a_publisher(broker, mqtt, name):
    exchange = {"name": name, "type": "fanout", "internal": True}
    broker.api("POST", "namespaces/default/exchanges", exchange)
    broker.create("queue", name)
    broker.api("POST", f"namespaces/default/queues/{name}/bind", {"exchange": name})
    assert mqtt(V5).publish(f"$exchange/{name}", b"x") == 0x10
    assert broker.show("queue", name)["ready"] == 0
