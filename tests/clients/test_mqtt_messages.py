"""MQTT: which messages a subscriber gets, and in what shape."""

import os

import mqtt_client
import pytest
from mqtt_client import V5, V311, numbered

mqtt, version = mqtt_client.mqtt, mqtt_client.version


def test_wildcards_match_whole_levels(mqtt, version, name):
    topics = ["a", "a/", "a/b", "a/b/c", "a//c", "ab", "a.b", "x/b", "é 水/b"]
    matches = {
        "a/b": ["a/b"],
        "a/+": ["a/", "a/b"],
        "a/#": ["a", "a/", "a/b", "a/b/c", "a//c"],
        "a/+/c": ["a/b/c", "a//c"],
        "+/b": ["a/b", "x/b", "é 水/b"],
        "+": ["a", "ab", "a.b"],
        "a.b": ["a.b"],
        "a/*": [],
        "A/b": [],
    }
    subscribers = {pattern: mqtt(version) for pattern in matches}
    for pattern, subscriber in subscribers.items():
        subscriber.subscribe(f"{name}/{pattern}", f"end/{name}")
    publisher = mqtt(version)
    for topic in topics:
        publisher.publish(f"{name}/{topic}", b"", qos=0)
    publisher.publish(f"end/{name}", b"", qos=0)
    for pattern, expected in matches.items():
        got = [message.topic for message in subscribers[pattern].take(len(expected) + 1)]
        assert got == [*(f"{name}/{topic}" for topic in expected), f"end/{name}"], pattern


def test_a_leading_wildcard_skips_dollar_topics(mqtt, version, name):
    wild, exact, publisher = mqtt(version), mqtt(version), mqtt(version)
    wild.subscribe("#", f"+/{name}")
    exact.subscribe("$app/#")
    publisher.publish(f"$app/{name}", b"hidden")
    publisher.publish(f"app/{name}", b"marker")
    assert wild.payloads(1) == [b"marker"]
    assert exact.payloads(1) == [b"hidden"]


def test_overlapping_filters_deliver_once_at_the_highest_qos(mqtt, version, name):
    subscriber = mqtt(version)
    subscriber.subscribe(f"{name}/#", f"{name}/a", qos=0)
    subscriber.subscribe(f"{name}/+", qos=1)
    mqtt(version).publish(f"{name}/a", b"first", b"marker")
    got = [(message.payload, message.qos) for message in subscriber.take(2)]
    assert got == [(b"first", 1), (b"marker", 1)]


def test_delivery_is_at_the_lower_of_the_two_qos(mqtt, version, name):
    subscriber, publisher = mqtt(version), mqtt(version)
    for asked, granted in [(0, 0), (1, 1), (2, 2), (0, 0)]:
        assert subscriber.subscribe(name, qos=asked) == [granted]
        for published in (0, 1, 2):
            publisher.publish(name, b"", qos=published)
            assert subscriber.take(1)[0].qos == min(granted, published)


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_every_subscriber_gets_a_publishers_order(mqtt, name, qos):
    subscribers = [mqtt(version) for version in (V311, V5, V5)]
    for subscriber in subscribers:
        subscriber.subscribe(name, qos=2)
    mqtt(V5).publish(name, *numbered(0, 500), qos=qos)
    for subscriber in subscribers:
        assert subscriber.payloads(500) == numbered(0, 500)


def test_unsubscribing_ends_only_that_filter(mqtt, version, name):
    client = mqtt(version)
    client.subscribe(f"{name}/a", f"{name}/b")
    codes = client.unsubscribe(f"{name}/a", f"{name}/c")
    assert codes == ([0x00, 0x11] if version == V5 else [])
    client.publish(f"{name}/a", b"gone")
    client.publish(f"{name}/b", b"marker")
    assert client.payloads(1) == [b"marker"]


@pytest.mark.parametrize("qos", [0, 1])
def test_empty_and_large_payloads_arrive_intact(mqtt, name, qos):
    subscriber = mqtt(V311)
    subscriber.subscribe(name)
    payloads = [b"", os.urandom(3 << 20), b"\0"]
    publisher = mqtt(V5)
    publisher.publish(name, *payloads, qos=qos)
    assert subscriber.payloads(3) == payloads


def test_a_subscriber_that_does_not_read_loses_qos_0_and_slows_nobody(broker, mqtt, name):
    def dropped():
        return sum(s["dropped_slow_subscriber"] for s in broker.api("GET", "status")["shards"])

    stalled, reading, publisher = mqtt(V5), mqtt(V5), mqtt(V5)
    for subscriber in (stalled, reading):
        subscriber.subscribe(name)
    before, payload, sent = dropped(), bytes(1 << 20), 0
    while dropped() == before:
        assert sent < 100, "the broker buffers without a bound"
        publisher.publish(name, payload, qos=0)
        assert reading.payloads(1) == [payload]
        sent += 1
    publisher.publish(name, b"marker")
    kept = sent - (dropped() - before)
    assert stalled.payloads(kept + 1) == [payload] * kept + [b"marker"]


def test_properties_arrive_as_published_and_3_1_1_gets_the_payload(mqtt, name):
    new, old = mqtt(V5), mqtt(V311)
    for subscriber in (new, old):
        subscriber.subscribe(name)
    values = {
        "UserProperty": [("b", "1"), ("a", ""), ("b", "水")],
        "ContentType": "text/plain",
        "ResponseTopic": "reply/to.me",
        "CorrelationData": b"\0\xff",
        "PayloadFormatIndicator": 1,
    }
    for qos in (0, 1):
        mqtt(V5).publish(name, b"text", qos=qos, **values)
        got = new.take(1)[0].properties
        assert {key: getattr(got, key) for key in values} == values
        assert old.payloads(1) == [b"text"]


def test_puback_tells_when_nothing_matched(mqtt, name):
    publisher = mqtt(V5)
    assert publisher.publish(f"${name}", b"") == 0x10
    mqtt(V5).subscribe(f"${name}")
    assert publisher.publish(f"${name}", b"") == 0x00


def test_receive_maximum_bounds_what_is_unacknowledged(mqtt, name):
    subscriber, publisher = mqtt(V5, manual_ack=True, ReceiveMaximum=2), mqtt(V5)
    subscriber.subscribe(name)
    publisher.publish(name, *numbered(0, 4))
    first, second = subscriber.take(2)
    publisher.publish(name, b"marker", qos=0)
    assert subscriber.payloads(1) == [b"marker"]
    subscriber.ack(second)
    assert subscriber.payloads(1) == [b"2"]
    subscriber.ack(first)
    assert subscriber.payloads(1) == [b"3"]


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_message_over_the_maximum_packet_size_is_skipped(broker, mqtt, name, qos):
    subscriber = mqtt(V5, MaximumPacketSize=200, ReceiveMaximum=1)
    subscriber.subscribe(name, qos=2)
    before = broker.counter("dropped_too_large")
    mqtt(V5).publish(name, bytes(200), bytes(300), b"marker", qos=qos)
    assert subscriber.payloads(1) == [b"marker"]
    assert broker.counter("dropped_too_large") == before + 2


@pytest.mark.parametrize("qos", [0, 1])
def test_no_local_leaves_out_a_clients_own_messages(mqtt, name, qos):
    client, other = mqtt(V5), mqtt(V5)
    client.subscribe(name, noLocal=True)
    other.subscribe(name)
    client.publish(name, b"own", qos=qos)
    assert other.payloads(1) == [b"own"]
    other.publish(name, b"marker", qos=qos)
    assert client.payloads(1) == [b"marker"]
