"""MQTT 5: each delivery names the subscriptions that it is for."""

import mqtt_client
import pytest
from broker import ONE_AND_EIGHT
from mqtt_client import PERSISTENT, V5

mqtt = mqtt_client.mqtt
pytestmark = ONE_AND_EIGHT

LARGEST = 268_435_455


def identifiers(message):
    return sorted(getattr(message.properties, "SubscriptionIdentifier", []))


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_overlapping_filters_deliver_once_with_all_their_identifiers(mqtt, name, qos):
    subscriber, other, publisher = mqtt(V5), mqtt(V5), mqtt(V5)
    subscriber.subscribe(f"{name}/#", qos=0, identifier=1)
    subscriber.subscribe(f"{name}/+", qos=2, identifier=LARGEST)
    subscriber.subscribe(f"{name}/a", qos=1)
    subscriber.subscribe(f"{name}/b", qos=1, identifier=200)
    other.subscribe(f"{name}/#", qos=2)
    for level in "ab":
        publisher.publish(f"{name}/{level}", b"", qos=qos)
    got = [(identifiers(m), m.qos) for m in subscriber.take(2)]
    assert got == [([1, LARGEST], qos), ([1, 200, LARGEST], qos)]
    assert [identifiers(m) for m in other.take(2)] == [[], []]


def test_subscribing_again_replaces_or_removes_the_identifier(mqtt, name):
    client = mqtt(V5)
    for identifier, expected in [(1, [1]), (2, [2]), (None, [])]:
        client.subscribe(name, identifier=identifier)
        client.publish(name, b"")
        assert identifiers(client.take(1)[0]) == expected


def test_a_retained_message_has_the_identifier_of_the_subscribe_that_fetched_it(mqtt, name):
    client = mqtt(V5)
    client.publish(name, b"kept", retain=True)
    assert [identifiers(m) for m in client.retained(f"{name}/#", identifier=5)] == [[5]]


def test_a_backlog_keeps_its_identifiers(mqtt, name):
    client = mqtt(V5, name, **PERSISTENT)
    client.subscribe(name, identifier=3)
    client.subscribe(f"{name}/#", identifier=4)
    client.disconnect()
    mqtt(V5).publish(name, b"waited")
    assert identifiers(mqtt(V5, name, **PERSISTENT).take(1)[0]) == [3, 4]


@pytest.mark.parametrize("prefix", ["$share", "$queue"])
def test_each_competing_consumer_gets_its_own_identifier(mqtt, name, prefix):
    members = {number: mqtt(V5, manual_ack=True, ReceiveMaximum=1) for number in (1, 2)}
    for identifier, member in members.items():
        member.subscribe(f"{prefix}/{name}/{name}", identifier=identifier)
    mqtt(V5).publish(name, b"one", b"another")
    assert [identifiers(member.take(1)[0]) for member in members.values()] == [[1], [2]]


@pytest.mark.parametrize("kind", ["subscription", "stream"])
def test_a_named_destination_delivers_with_the_identifier(broker, mqtt, name, kind):
    broker.create(kind, name, name)
    client = mqtt(V5)
    client.subscribe(f"${kind}/{name}", identifier=6)
    client.publish(name, b"")
    assert identifiers(client.take(1)[0]) == [6]
