"""MQTT: what the broker does not support, it announces and refuses by name."""

import mqtt_client
from broker import wait_for
from mqtt_client import V5, V311, properties
from paho.mqtt.client import MQTTv31
from paho.mqtt.packettypes import PacketTypes

mqtt, version = mqtt_client.mqtt, mqtt_client.version


def test_connack_announces_what_is_unavailable(mqtt):
    connack = mqtt(V5).connack
    assert connack.MaximumQoS == 1
    assert connack.RetainAvailable == 0
    assert connack.SharedSubscriptionAvailable == 0
    assert connack.SubscriptionIdentifierAvailable == 0
    assert connack.MaximumPacketSize > 16 << 20


def test_connect_is_refused_with_a_reason(mqtt, name):
    assert mqtt(MQTTv31, name).reason == "Unsupported protocol version"
    for options, code, text in [
        ({"AuthenticationMethod": "SCRAM-SHA-1"}, 0x8C, "SCRAM-SHA-1"),
        ({"will": {"topic": name, "qos": 2}}, 0x9B, "QoS 2"),
        ({"will": {"topic": name, "retain": True}}, 0x9A, "retain"),
    ]:
        client = mqtt(V5, **options)
        assert client.reason.value == code
        assert text in client.connack.ReasonString


def test_a_3_1_1_will_is_weakened_instead_of_refused(broker, mqtt, name):
    watcher = mqtt(V311)
    watcher.subscribe(name)
    mqtt(V311, will={"topic": name, "qos": 2, "retain": True}).drop()
    assert [(m.qos, m.retain) for m in watcher.take(1)] == [(1, False)]
    wait_for(lambda: f'the will on "{name}"' in broker.log, "a warning")


def test_a_publish_that_cannot_be_honoured_ends_the_connection(mqtt, version, name):
    watcher = mqtt(version)
    watcher.subscribe(f"{name}/#")
    for message, code, text in [
        ({"topic": name, "qos": 2}, 0x9B, "QoS 2"),
        ({"topic": name, "qos": 1, "retain": True}, 0x9A, "retain"),
        ({"topic": name + "/a" * 256}, 0x90, "levels"),
        ({"topic": name, "payload": bytes((16 << 20) + 1)}, 0x95, "limit"),
    ]:
        client = mqtt(version)
        client.paho.publish(**message)
        client.expect_close(code, text)
    watcher.publish(name, b"marker")
    assert watcher.payloads(1) == [b"marker"]


def test_aliases_and_subscription_identifiers_end_the_connection(mqtt, name):
    client = mqtt(V5)
    client.paho.publish(name, properties=properties(PacketTypes.PUBLISH, {"TopicAlias": 1}))
    client.expect_close(0x94, "alias")
    client = mqtt(V5)
    identifier = properties(PacketTypes.SUBSCRIBE, {"SubscriptionIdentifier": 1})
    client.paho.subscribe(name, properties=identifier)
    client.expect_close(0xA1, "identifiers")


def test_a_refused_filter_spares_the_others_in_its_packet(mqtt, version, name):
    client = mqtt(version)
    for refused, code, text in [
        (f"$share/group/{name}", 0x9E, "$share"),
        (f"$stream/{name}", 0x83, name),
        (f"$queue/{name}/$queue/a", 0x8F, "reserved"),
        ("$queue/amq.mine/a", 0x87, "reserved"),
        ("$queue/+", 0x8F, "%2B"),
        (f"$queue/{name}", 0x83, name),
        (f"$subscription/{name}", 0x83, name),
    ]:
        assert client.subscribe(refused, name) == [code if version == V5 else 0x80, 1]
        assert version == V311 or text in client.suback.ReasonString
    client.publish(name, b"marker")
    assert client.payloads(1) == [b"marker"]


def test_no_local_is_refused_on_a_named_queue(broker, mqtt, name):
    broker.create("queue", name)
    assert mqtt(V5).subscribe(f"$queue/{name}", noLocal=True) == [0x83]
