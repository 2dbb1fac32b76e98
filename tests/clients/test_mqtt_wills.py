"""MQTT: when a will is published, and in what shape."""

import time

import mqtt_client
import mqtt_wire
from mqtt_client import PERSISTENT, V5, V31, V311, will
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode
from raw import Wire, mqtt_packet

mqtt, version = mqtt_client.mqtt, mqtt_client.version
dial = mqtt_wire.dial


def test_a_dropped_connection_publishes_its_will_and_a_disconnect_does_not(mqtt, version, name):
    watcher = mqtt(version)
    watcher.subscribe(name)
    mqtt(version, will=will(name, b"polite")).disconnect()
    mqtt(version, will=will(name, b"dropped")).drop()
    assert [(m.payload, m.qos) for m in watcher.take(1)] == [(b"dropped", 1)]


def test_a_disconnect_may_ask_for_the_will_which_keeps_its_properties(mqtt, name):
    watcher = mqtt(V5)
    watcher.subscribe(name)
    client = mqtt(V5, will=will(name, UserProperty=[("why", "asked")], ContentType="text/plain"))
    client.disconnect(ReasonCode(PacketTypes.DISCONNECT, identifier=0x04))
    got = watcher.take(1)[0].properties
    assert (got.UserProperty, got.ContentType) == ([("why", "asked")], "text/plain")


def test_a_delayed_will_waits_and_a_reconnect_cancels_it(mqtt, name):
    watcher = mqtt(V5)
    watcher.subscribe(name)
    mqtt(V5, name, will=will(name, b"cancelled", WillDelayInterval=1), **PERSISTENT).drop()
    mqtt(V5, name, **PERSISTENT)
    started = time.monotonic()
    mqtt(V5, will=will(name, b"delayed", WillDelayInterval=1), **PERSISTENT).drop()
    assert watcher.payloads(1) == [b"delayed"]
    assert time.monotonic() - started >= 0.9


def test_the_end_of_a_session_cuts_its_will_delay_short(mqtt, name):
    watcher = mqtt(V5)
    watcher.subscribe(name)
    mqtt(V5, will=will(name, b"no expiry", WillDelayInterval=3600)).drop()
    assert watcher.payloads(1) == [b"no expiry"]
    mqtt(V5, name, will=will(name, b"cleaned", WillDelayInterval=3600), **PERSISTENT).drop()
    mqtt(V5, name)
    assert watcher.payloads(1) == [b"cleaned"]


def test_a_will_keeps_its_qos_and_may_be_retained(mqtt, name):
    watcher = mqtt(V5)
    watcher.subscribe(f"{name}/#", qos=2)
    for qos, version in enumerate([V31, V311, V5]):
        for retain in (True, False):
            topic = f"{name}/{qos}/{retain}"
            mqtt(version, name, will=will(topic, qos=qos, retain=retain)).drop()
            assert [(m.topic, m.qos, m.retain) for m in watcher.take(1)] == [(topic, qos, False)]
    kept = [(m.topic, m.retain) for m in mqtt(V5).retained(f"{name}/#")]
    assert kept == [(f"{name}/{qos}/True", True) for qos in (0, 1, 2)]


def test_an_empty_retained_will_removes_the_retained_message(mqtt, version, name):
    watcher, device = mqtt(version), mqtt(version, will=will(name, b"", retain=True))
    device.publish(name, b"online", retain=True)
    assert [m.payload for m in watcher.retained(name)] == [b"online"]
    device.drop()
    assert watcher.payloads(1) == [b""]
    assert mqtt(version).retained(name) == []


def test_a_client_that_breaks_the_protocol_has_its_will_published(mqtt, version, name):
    watcher, offender = mqtt(version), mqtt(version, will=will(name))
    watcher.subscribe(name)
    offender.paho.publish(f"$share/{name}/a")
    offender.expect_close(0x90)
    assert watcher.payloads(1) == [b"will"]


def test_a_will_comes_between_its_connections_last_publish_and_the_next_ones(
    broker, mqtt, dial, name
):
    watcher = mqtt(V5)
    watcher.subscribe(name, qos=0)
    for session in [{}, {"SessionExpiryInterval": 60}]:
        old = dial(name, will_topic=name, **session)
        old.send(mqtt_wire.publish(name, b"last", 2) + mqtt_packet(mqtt_wire.DISCONNECT, b"\x04"))
        assert watcher.payloads(2) == [b"last", b"will"]

        dial(name, will_topic=name, **session)
        with Wire(broker) as new:
            new.send(mqtt_wire.connect(name) + mqtt_wire.publish(name, b"back"))
            assert watcher.payloads(2) == [b"will", b"back"]
