"""MQTT: which retained messages a new subscription gets."""

import mqtt_client
import mqtt_wire
import pytest
from broker import ONE_AND_EIGHT, wait_for
from mqtt_client import PERSISTENT, V5, V31, V311
from raw import Wire

mqtt, version = mqtt_client.mqtt, mqtt_client.version
pytestmark = ONE_AND_EIGHT


def payloads(messages):
    return [message.payload for message in messages]


def test_a_filter_gets_every_retained_message_that_it_matches(mqtt, version, name):
    publisher = mqtt(version)
    for topic in ["a", "a/", "a//c", "a/b", "a/b/c", "ab", "x/b", "é 水/b"]:
        publisher.publish(f"{name}/{topic}", topic, retain=True)
    for pattern, expected in {
        "a/b": ["a/b"],
        "a/+": ["a/", "a/b"],
        "a/#": ["a", "a/", "a//c", "a/b", "a/b/c"],
        "a/+/c": ["a//c", "a/b/c"],
        "+/b": ["a/b", "x/b", "é 水/b"],
        "+": ["a", "ab"],
        "b/#": [],
    }.items():
        got = [(m.topic, m.payload, m.retain) for m in mqtt(version).retained(f"{name}/{pattern}")]
        assert got == [(f"{name}/{it}", it.encode(), True) for it in expected], pattern


def test_a_leading_wildcard_skips_retained_dollar_topics(mqtt, name):
    client = mqtt(V5)
    for first in ("$app", "app"):
        client.publish(f"{first}/{name}", first, retain=True)
    assert payloads(client.retained(f"+/{name}")) == [b"app"]
    assert payloads(client.retained(f"$app/{name}/#")) == [b"$app"]


@pytest.mark.parametrize("version", [V31, V311, V5], ids=["3.1", "3.1.1", "5"])
def test_only_the_flag_replaces_and_an_empty_payload_removes(mqtt, version, name):
    client, live = mqtt(version, name), mqtt(V5)
    live.subscribe(name)
    client.publish(name, b"old", b"new", retain=True)
    client.publish(name, b"passing", b"")
    assert payloads(mqtt(version, f"{name}-1").retained(name)) == [b"new"]
    client.publish(name, b"", retain=True)
    assert mqtt(version, f"{name}-2").retained(name) == []
    sent = [b"old", b"new", b"passing", b"", b""]
    assert [(m.payload, m.retain) for m in live.take(5)] == [(it, False) for it in sent]


def test_a_retained_message_comes_at_the_lower_of_the_two_qos(mqtt, version, name):
    publisher = mqtt(version)
    publisher.subscribe(f"{name}/+")
    for qos in (0, 1, 2):
        publisher.publish(f"{name}/{qos}", b"kept", qos=qos, retain=True)
    publisher.take(3)
    for granted in (0, 1, 2):
        subscriber = mqtt(version)
        subscriber.subscribe(f"{name}/+", qos=granted)
        got = {m.topic: m.qos for m in subscriber.take(3)}
        assert got == {f"{name}/{qos}": min(qos, granted) for qos in (0, 1, 2)}


def test_a_retained_message_keeps_its_properties(mqtt, name):
    values = {
        "UserProperty": [("b", "1"), ("b", "水")],
        "ContentType": "text/plain",
        "ResponseTopic": "reply/to",
        "CorrelationData": b"\0\xff",
        "PayloadFormatIndicator": 1,
    }
    mqtt(V5).publish(name, b"text", retain=True, **values)
    (got,) = mqtt(V5).retained(name)
    assert {key: getattr(got.properties, key) for key in values} == values


@pytest.mark.parametrize(("handling", "counts"), [(0, [1, 1, 1]), (1, [1, 0, 1]), (2, [0, 0, 0])])
def test_retain_handling_picks_the_subscribes_that_get_them(mqtt, name, handling, counts):
    client = mqtt(V5)
    client.publish(name, b"kept", retain=True)
    new, repeated = (client.retained(name, retainHandling=handling) for _ in range(2))
    client.unsubscribe(name)
    renewed = client.retained(name, retainHandling=handling)
    assert [len(it) for it in (new, repeated, renewed)] == counts


def test_a_resumed_session_gets_them_again_only_by_subscribing(mqtt, version, name):
    mqtt(version).publish(f"{name}/a", b"kept", retain=True)
    client = mqtt(version, name, **PERSISTENT)
    assert payloads(client.retained(f"{name}/#")) == [b"kept"]
    client.disconnect()
    client = mqtt(version, name, **PERSISTENT)
    client.publish(name, b"marker")
    assert client.payloads(1) == [b"marker"]
    assert payloads(client.retained(f"{name}/#")) == [b"kept"]


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_live_delivery_has_the_flag_only_under_retain_as_published(mqtt, name, qos):
    faithful, plain, publisher = mqtt(V5), mqtt(V5), mqtt(V311)
    faithful.subscribe(name, qos=2, retainAsPublished=True)
    plain.subscribe(name, qos=2)
    publisher.publish(name, b"kept", qos=qos, retain=True)
    publisher.publish(name, b"passing", qos=qos)
    assert [m.retain for m in faithful.take(2)] == [True, False]
    assert [m.retain for m in plain.take(2)] == [False, False]


def test_a_retained_message_expires_or_has_its_interval_reduced(mqtt, name):
    client = mqtt(V5)
    client.publish(f"{name}/lasting", b"lasting", retain=True, MessageExpiryInterval=600)
    client.publish(f"{name}/renewed", b"brief", retain=True, MessageExpiryInterval=1)
    client.publish(f"{name}/renewed", b"for ever", retain=True)
    client.publish(f"{name}/brief", b"brief", retain=True, MessageExpiryInterval=1)
    wait_for(lambda: not client.retained(f"{name}/brief"), "the message to expire")
    lasting, renewed = client.retained(f"{name}/#")
    assert 500 < lasting.properties.MessageExpiryInterval < 600
    assert renewed.payload == b"for ever"
    assert not hasattr(renewed.properties, "MessageExpiryInterval")


def test_shared_subscriptions_and_named_destinations_get_none(broker, mqtt, name):
    client = mqtt(V5)
    client.publish(name, b"kept", retain=True)
    broker.create("subscription", name, name)
    broker.create("stream", name, name)
    sources = [f"$share/g/{name}", f"$queue/{name}/{name}"]
    sources += [f"$subscription/{name}", f"$stream/{name}/first"]
    subscribers = [mqtt(V5) for _ in sources]
    for subscriber, source in zip(subscribers, sources, strict=True):
        subscriber.subscribe(source)
    client.publish(name, b"live")
    assert [it.payloads(1) for it in subscribers] == [[b"live"]] * len(sources)


def test_a_retained_message_over_the_maximum_packet_size_is_skipped(mqtt, name):
    publisher = mqtt(V5)
    for level, payload in [("a", b"small"), ("b", bytes(500)), ("c", b"small")]:
        publisher.publish(f"{name}/{level}", payload, retain=True)
    assert payloads(mqtt(V5, MaximumPacketSize=300).retained(f"{name}/#")) == [b"small"] * 2


def test_a_mosquitto_bridge_gets_the_flag_and_none_of_its_own_messages(broker, mqtt, name):
    with Wire(broker) as bridge:
        # A bridge announces itself with the top bit of the protocol level.
        bridge.log_in_mqtt(0x84, name.encode())
        bridge.send(mqtt_wire.subscribe(name, version=4))
        assert bridge.mqtt_packet() == (mqtt_wire.SUBACK, b"\0\1\0")
        bridge.send(mqtt_wire.publish(name, b"own", 1, version=4))
        assert bridge.mqtt_packet() == (mqtt_wire.PUBACK, b"\0\1")
        mqtt(V5).publish(name, b"other", retain=True)
        expected = mqtt_wire.publish(name, b"other", retain=True, version=4)
        assert bridge.read(len(expected)) == expected
