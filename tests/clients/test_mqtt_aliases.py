"""MQTT 5: topic aliases, in both directions."""

import mqtt_client
import pytest
from broker import ONE_AND_EIGHT
from mqtt_client import PERSISTENT, V5, V311

mqtt = mqtt_client.mqtt
pytestmark = ONE_AND_EIGHT


def spelling(message):
    return message.topic, getattr(message.properties, "TopicAlias", None)


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_publishers_alias_stands_for_its_latest_topic(mqtt, name, qos):
    subscriber, publisher = mqtt(V5), mqtt(V5)
    subscriber.subscribe(f"{name}/#", qos=2)
    a, b, c = (f"{name}/{level}" for level in "abc")
    for topic, alias in [(a, 1), (b, 128), ("", 1), ("", 128), (c, 1), ("", 1)]:
        publisher.publish(topic, b"", qos=qos, TopicAlias=alias)
    assert [spelling(m) for m in subscriber.take(6)] == [(it, None) for it in (a, b, a, b, c, c)]


def test_a_publishers_aliases_end_with_its_connection(mqtt, name):
    publisher = mqtt(V5, name, **PERSISTENT)
    publisher.publish(name, b"", TopicAlias=1)
    publisher.disconnect()
    publisher = mqtt(V5, name, **PERSISTENT)
    publisher.publish("", b"", qos=0, TopicAlias=1)
    publisher.expect_close(0x82, "alias")


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_the_first_topics_sent_get_aliases_up_to_the_clients_maximum(mqtt, name, qos):
    subscriber, plain, publisher = mqtt(V5, TopicAliasMaximum=2), mqtt(V5), mqtt(V311)
    topics = [f"{name}/{level}" for level in "abcabc"]
    for client in (subscriber, plain):
        client.subscribe(f"{name}/#", qos=2)
    for topic in topics:
        publisher.publish(topic, b"", qos=qos)
    a, b, c = topics[:3]
    got = [spelling(m) for m in subscriber.take(6)]
    assert got == [(a, 1), (b, 2), (c, None), ("", 1), ("", 2), (c, None)]
    assert [spelling(m) for m in plain.take(6)] == [(it, None) for it in topics]


def test_no_more_than_128_topics_get_an_alias(mqtt, name):
    subscriber, publisher = mqtt(V5, TopicAliasMaximum=65535), mqtt(V5)
    subscriber.subscribe(f"{name}/#")
    for number in range(130):
        publisher.publish(f"{name}/{number}", b"", qos=0)
    assert [spelling(m)[1] for m in subscriber.take(130)] == [*range(1, 129), None, None]


def test_a_message_sent_again_on_a_new_connection_spells_its_topic_out(mqtt, name):
    subscriber = mqtt(V5, name, manual_ack=True, TopicAliasMaximum=1, **PERSISTENT)
    subscriber.subscribe(name)
    mqtt(V5).publish(name, b"first", b"second")
    first, second = subscriber.take(2)
    assert spelling(second) == ("", 1)
    subscriber.ack(first)
    subscriber.drop()
    (again,) = mqtt(V5, name, TopicAliasMaximum=1, **PERSISTENT).take(1)
    assert (again.payload, spelling(again)) == (b"second", (name, 1))


def test_a_message_that_is_skipped_for_its_size_sets_no_alias(mqtt, name):
    subscriber = mqtt(V5, TopicAliasMaximum=5, MaximumPacketSize=200)
    subscriber.subscribe(name)
    mqtt(V5).publish(name, bytes(300), b"small", qos=0)
    assert [(m.payload, m.topic) for m in subscriber.take(1)] == [(b"small", name)]
