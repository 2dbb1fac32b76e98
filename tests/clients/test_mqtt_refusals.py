"""MQTT: each refusal has its code, and touches no other client.

test_bad_input.py has more malformed packets, and test_mqtt_terms.py the quotas.
"""

import mqtt_client
import mqtt_wire
import pytest
from broker import ONE_AND_EIGHT
from mqtt_client import V5, V311, will
from mqtt_wire import (
    CONNACK,
    PUBACK,
    PUBCOMP,
    PUBREC,
    PUBREL,
    Ack,
    ack,
    connect,
    publish,
    subscribe,
)
from parties import Amqp
from raw import Wire, mqtt_packet, text16

mqtt, version, dial = mqtt_client.mqtt, mqtt_client.version, mqtt_wire.dial
pytestmark = ONE_AND_EIGHT


@pytest.fixture(autouse=True)
def bystander(mqtt, name):
    """A client that stays connected, and gets nothing that was refused."""
    client = mqtt(V5)
    client.subscribe("bad/#", "$SYS/broker/bad", "$SYS/brokers/bad", f"bystander/{name}")
    yield
    client.publish(f"bystander/{name}", b"unharmed")
    assert client.payloads(1) == [b"unharmed"]


def with_properties(encoded):
    """A PUBLISH with properties that paho would not encode."""
    return mqtt_packet(0x30, text16(b"bad") + bytes([len(encoded)]) + encoded)


BAD_CONNECTS = {
    "a version after 5": (connect(version=6), 0x84),
    "a version before 3.1": (connect(version=2), 1),
    "no id for a persistent 3.1.1 session": (connect(version=4, clean=False), 2),
    "no id in 3.1": (connect(version=3), 2),
    "a control character in the will's topic": (connect(will_topic="bad/\x1b"), 0x81),
}


@pytest.mark.parametrize("case", BAD_CONNECTS)
def test_a_bad_connect_gets_a_connack_with_its_code(broker, case):
    packet, code = BAD_CONNECTS[case]
    with Wire(broker) as wire:
        wire.send(packet)
        kind, body = wire.mqtt_packet()
        assert (kind, body[:2]) == (CONNACK, bytes([0, code]))
        assert wire.read() == b""


def test_a_refused_connect_has_a_reason_and_takes_no_session_over(mqtt, name):
    holder = mqtt(V5, name)
    for options, code, text in [
        ({"AuthenticationMethod": "SCRAM-SHA-1"}, 0x8C, "SCRAM-SHA-1"),
        ({"will": will("bad", ContentType="\x07")}, 0x81, "control"),
    ]:
        client = mqtt(V5, name, **options)
        assert client.reason.value == code
        assert text in client.connack.ReasonString
    assert mqtt(V5, name, MaximumPacketSize=10).reason.value == 0x95
    assert holder.subscribe(name) == [1]


BAD_TOPICS = {
    "bad/+": 0x90,
    "bad" + "/a" * 256: 0x90,
    "$subscription/a": 0x90,
    "$stream/a": 0x90,
    "$share/group/a": 0x90,
    "$queue/a/b": 0x90,
    "bad/\0": 0x81,
    "bad/\x7f": 0x81,
    "bad/\x85": 0x81,
    "bad/\uffff": 0x81,
}


@pytest.mark.parametrize("topic", BAD_TOPICS, ids=lambda topic: ascii(topic[:16]))
def test_a_topic_that_cannot_be_published_to_ends_the_connection(dial, version, topic):
    wire = dial(version=version)
    wire.publish(topic, b"", 1)
    wire.expect_close(BAD_TOPICS[topic])


VIOLATIONS = {
    "alias 0": (with_properties(b"\x23\0\0"), 0x94),
    "alias 129": (publish("bad", TopicAlias=129), 0x94),
    "control character in the content type": (publish("bad", ContentType="\x1b"), 0x81),
    "control character in the response topic": (publish("bad", ResponseTopic="\n"), 0x81),
    "noncharacter in a user property": (publish("bad", UserProperty=("a", "\ufdd0")), 0x81),
    "packet type 0": (b"\0\0", 0x81),
    "unknown property": (with_properties(b"\x7f\0"), 0x81),
    "property of another packet": (with_properties(b"\x21\0\1"), 0x81),
    "wrong flags on PUBREL": (b"\x60\x02\0\1", 0x81),
    "wrong flags on SUBSCRIBE": (b"\x80" + subscribe("a")[1:], 0x81),
    "reserved subscription option": (subscribe("a", options=0x40), 0x81),
    "CONNACK from a client": (b"\x20\x03\0\0\0", 0x82),
    "PINGRESP from a client": (mqtt_wire.PINGRESP, 0x82),
    "AUTH without a method": (b"\xf0\0", 0x82),
    "a SUBACK's code in PUBACK": (ack(PUBACK, 1, 0x01), 0x82),
    "a PUBACK's code in PUBREL": (ack(PUBREL, 1, 0x10), 0x82),
    "a PUBACK's code in DISCONNECT": (b"\xe0\x01\x10", 0x82),
    "an expiry in DISCONNECT after none in CONNECT": (b"\xe0\x07\0\x05\x11\0\0\0\x09", 0x82),
    "alias that was never set": (publish("", TopicAlias=1), 0x82),
    "neither topic nor alias": (publish(""), 0x82),
    "property given twice": (with_properties(b"\x01\0\x01\0"), 0x82),
    "subscription identifier in PUBLISH": (with_properties(b"\x0b\x01"), 0x82),
    "subscription identifier 0": (
        mqtt_packet(0x82, b"\0\1\x02\x0b\0" + text16(b"a") + b"\0"),
        0x82,
    ),
    "SUBSCRIBE without a filter": (subscribe(), 0x82),
    "retain handling 3": (subscribe("a", options=0x30), 0x82),
    "No Local on a shared subscription": (subscribe("$share/group/a", options=0x04), 0x82),
}


@pytest.mark.parametrize("case", VIOLATIONS)
def test_a_violation_gets_a_disconnect_with_its_code_and_a_reason(dial, case):
    packet, code = VIOLATIONS[case]
    wire = dial()
    wire.send(packet)
    wire.expect_close(code)


def test_a_message_over_the_size_limit_ends_the_connection(mqtt, version):
    client = mqtt(version)
    client.paho.publish("bad", bytes((16 << 20) + 1))
    client.expect_close(0x95, "limit")


@pytest.mark.parametrize("topic", ["$SYS/broker/bad", "$SYS/brokers/bad"])
def test_a_topic_of_the_brokers_own_is_refused_and_the_client_stays(mqtt, dial, version, topic):
    wire, code = dial(version=version), 0x87 if version == V5 else 0
    wire.publish(topic, b"forged", 0, retain=True)
    for qos, answer in [(1, PUBACK), (2, PUBREC)]:
        wire.publish(topic, b"forged", qos, qos, retain=True)
        assert wire.next() == Ack(answer, qos, code)
    assert mqtt(V5).retained(topic) == []


def test_an_identifier_that_is_not_in_use_is_answered_and_the_client_stays(dial, version):
    wire, code = dial(version=version), 0x92 if version == V5 else 0
    for sent, answer in [(PUBREL, PUBCOMP), (PUBREC, PUBREL)]:
        wire.ack(sent, 9)
        assert wire.next() == Ack(answer, 9, code)
    wire.ping()


def test_a_refused_filter_spares_the_others_in_its_packet(broker, mqtt, version, name):
    client = mqtt(version)
    with Amqp(broker) as owner:
        owner.channel.queue_declare(f"{name}-own", exclusive=True)
        for refused, code, text in [
            (f"$stream/{name}", 0x83, name),
            (f"$queue/{name}", 0x83, name),
            (f"$subscription/{name}", 0x83, name),
            (f"$queue/{name}-own", 0x87, "exclusive"),
            ("$queue/amq.mine/a", 0x87, "reserved"),
            (f"$queue/{name}/$queue/a", 0x8F, "reserved"),
            ("$queue/+", 0x8F, "%2B"),
        ]:
            assert client.subscribe(refused, name) == [code if version == V5 else 0x80, 1]
            assert version == V311 or text in client.suback.ReasonString
    client.publish(name, b"marker")
    assert client.payloads(1) == [b"marker"]


def test_a_malformed_filter_is_refused_in_suback(broker, dial, version, name):
    broker.create("stream", name)
    wire, code = dial(version=version), 0x8F if version == V5 else 0x80
    filters = ["a/#/b", "a+", "a#", "a/\x1b", "a/\uffff", "a" + "/a" * 256, f"$stream/{name}/soon"]
    filters += ["$share/group", "$share/group/", "$share//a", "$share/+/a", "$share/group/#/a"]
    filters += ["$share/\x01/a"]
    for refused in filters:
        assert wire.subscribe(refused, name) == [code, 0], refused


def test_terms_that_a_named_destination_cannot_meet_are_refused(broker, mqtt, name):
    for kind in ("queue", "subscription", "stream"):
        broker.create(kind, name)
        assert mqtt(V5).subscribe(f"${kind}/{name}", noLocal=True) == [0x83]
    assert mqtt(V5).subscribe(f"$stream/{name}", user={"stream-partition": "1"}) == [0x83]
    assert mqtt(V5).subscribe(name, user={"replay-from": "beginning"}) == [0x83]
