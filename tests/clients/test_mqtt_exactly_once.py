"""MQTT: QoS 2 delivers once, wherever a lost connection or a crash cuts the exchange."""

import random
import time

import mqtt_client
import mqtt_wire
import pytest
from broker import ONE_AND_EIGHT, PATIENCE_S
from mqtt_client import PERSISTENT, V5, V311, numbered
from mqtt_wire import PUBCOMP, PUBREC, PUBREL, Ack, Delivery

mqtt, version, dial = mqtt_client.mqtt, mqtt_client.version, mqtt_wire.dial
pytestmark = ONE_AND_EIGHT

ID = 7
UNKNOWN_ID = 0x92


@pytest.fixture(params=["reconnect", "kill"])
def cut(request):
    return request.param


def interrupt(broker, cut, wires):
    if cut == "kill":
        broker.restart(broker.shards)
    else:
        for wire in wires:
            wire.drop()


def complete(wire, topic, payload, **options):
    wire.publish(topic, payload, 2, ID, **options)
    assert wire.next() == Ack(PUBREC, ID)
    wire.ack(PUBREL, ID)
    assert wire.next() == Ack(PUBCOMP, ID)


def test_a_publisher_cut_off_at_any_step_publishes_once(broker, mqtt, dial, version, name, cut):
    broker.create("queue", name, f"{name}/#")
    subscriber = mqtt(V5, name, **PERSISTENT)
    subscriber.subscribe(f"{name}/#", qos=2)
    subscriber.disconnect()

    steps = ["got PUBCOMP", "got PUBREC", "missed PUBREC", "sent PUBREL", "sent PUBLISH"]
    wires = {step: dial(f"{name} {step}", version, **PERSISTENT) for step in steps}
    complete(wires["got PUBCOMP"], f"{name}/got PUBCOMP", b"once")
    for step in ["got PUBREC", "missed PUBREC", "sent PUBREL"]:
        wires[step].publish(f"{name}/{step}", b"once", 2, ID)
        assert wires[step].next() == Ack(PUBREC, ID)
    wires["sent PUBREL"].ack(PUBREL, ID)
    wires["sent PUBLISH"].publish(f"{name}/sent PUBLISH", b"once", 2, ID)
    interrupt(broker, cut, wires.values())

    for step in steps:
        wire = dial(f"{name} {step}", version, **PERSISTENT)
        assert wire.resumed, step
        if step in ("sent PUBLISH", "missed PUBREC"):
            complete(wire, f"{name}/{step}", b"once", dup=True)
        elif step != "got PUBCOMP":
            wire.ack(PUBREL, ID)
            codes = [0, UNKNOWN_ID] if step == "sent PUBREL" else [0]
            assert wire.next() in [Ack(PUBCOMP, ID, code) for code in codes], step
        complete(wire, f"{name}/{step}", b"same id")
    assert broker.show("queue", name)["ready"] == 2 * len(steps)
    mqtt(V5).publish(name, b"end", qos=2)
    got = mqtt(V5, name, **PERSISTENT).take_until(b"end")
    for step in steps:
        assert [m.payload for m in got if m.topic == f"{name}/{step}"] == [b"once", b"same id"]


def test_a_subscriber_cut_off_at_any_step_receives_once(broker, mqtt, dial, version, name, cut):
    # What may come again. A crash can lose the last packet that the subscriber sent.
    lost = cut == "kill"
    repeats = {
        "got PUBLISH": [["PUBLISH"]],
        "got PUBREL": [["PUBREL"]],
        "sent PUBCOMP": [[]] + [["PUBREL"]] * lost,
        "sent PUBREC": [["PUBREL"]] + [["PUBLISH"]] * lost,
    }
    wires = {step: dial(f"{name} {step}", version, **PERSISTENT) for step in repeats}
    for wire in wires.values():
        assert wire.subscribe(name, options=2) == [2]
    mqtt(V5).publish(name, b"once", qos=2)
    ids = {step: wire.next().packet_id for step, wire in wires.items()}
    for step in ["got PUBREL", "sent PUBCOMP"]:
        wires[step].ack(PUBREC, ids[step])
        assert wires[step].next() == Ack(PUBREL, ids[step])
    wires["sent PUBCOMP"].ack(PUBCOMP, ids["sent PUBCOMP"])
    wires["sent PUBREC"].ack(PUBREC, ids["sent PUBREC"])
    interrupt(broker, cut, wires.values())

    mqtt(V5).publish(name, b"end", qos=2)
    for step, allowed in repeats.items():
        wire, again = dial(f"{name} {step}", version, **PERSISTENT), []
        while not isinstance(packet := wire.next(), Delivery) or packet.payload != b"end":
            assert packet.packet_id == ids[step], step
            if isinstance(packet, Delivery):
                assert (packet.payload, packet.qos, packet.dup) == (b"once", 2, True), step
            else:
                assert packet == Ack(PUBREL, ids[step]), step
            again.append("PUBLISH" if isinstance(packet, Delivery) else "PUBREL")
        assert again in allowed, step


def test_paho_loses_and_repeats_nothing_through_repeated_kills(broker, mqtt, version, name):
    publisher = mqtt(version, f"{name}-publisher", **PERSISTENT)
    subscriber = mqtt(version, f"{name}-subscriber", **PERSISTENT)
    subscriber.subscribe(name, qos=2)

    def exchange_until(condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"stuck after {len(subscriber.inbox)} messages"
            publisher.poll()
            subscriber.poll(0.001)

    kills, each, chance = 5, 60, random.Random(version)
    for start in range(0, kills * each, each):
        for payload in numbered(start, start + each):
            publisher.paho.publish(name, payload, 2)
        count = start + chance.randrange(1, each // 2)
        exchange_until(lambda count=count: len(subscriber.inbox) >= count)
        broker.restart(broker.shards)
        for client in (publisher, subscriber):
            client.reconnect()
            assert client.resumed
    publisher.paho.publish(name, b"end", 2)
    exchange_until(lambda: subscriber.inbox[-1].payload == b"end")
    assert [m.payload for m in subscriber.inbox] == [*numbered(0, kills * each), b"end"]


def test_a_publish_repeated_before_its_release_is_passed_on_once(mqtt, dial, version, name):
    subscriber, wire = mqtt(V311), dial(version=version)
    subscriber.subscribe(name, qos=2)
    wire.send(mqtt_wire.publish(name, b"once", 2, ID, version=version))
    wire.send(mqtt_wire.publish(name, b"once", 2, ID, version=version, dup=True))
    assert [wire.next(), wire.next()] == [Ack(PUBREC, ID)] * 2
    assert subscriber.payloads(1) == [b"once"]
    wire.ack(PUBREL, ID)
    assert wire.next() == Ack(PUBCOMP, ID)
    complete(wire, name, b"same id")
    assert subscriber.payloads(1) == [b"same id"]


def test_a_clean_start_forgets_an_unfinished_publish(mqtt, dial, name):
    subscriber, wire = mqtt(V5), dial(name, **PERSISTENT)
    subscriber.subscribe(name, qos=2)
    wire.publish(name, b"unfinished", 2, ID)
    assert wire.next() == Ack(PUBREC, ID)
    complete(dial(name), name, b"same id")
    assert subscriber.payloads(2) == [b"unfinished", b"same id"]


def test_a_pubrec_with_an_error_code_ends_the_exchange(mqtt, dial, name):
    wire = dial(ReceiveMaximum=1)
    wire.subscribe(name, options=2)
    mqtt(V5).publish(name, b"refused", b"next", qos=2)
    wire.ack(PUBREC, wire.next().packet_id, 0x80)
    assert wire.next()[:3] == (name, b"next", 2)


def test_a_delivery_holds_its_place_in_the_window_until_pubcomp(mqtt, dial, name):
    wire = dial(ReceiveMaximum=1)
    wire.subscribe(name, options=2)
    mqtt(V5).publish(name, b"first", b"second", qos=2)
    first = wire.next()
    wire.ack(PUBREC, first.packet_id)
    assert wire.next() == Ack(PUBREL, first.packet_id)
    wire.ping()
    wire.ack(PUBCOMP, first.packet_id)
    assert wire.next().payload == b"second"


def test_pubrec_tells_when_nothing_matched_or_a_queue_is_full(broker, dial, name):
    broker.create("queue", name, name, max_length=1, overflow="reject-publish")
    wire = dial()
    wire.publish(f"${name}", b"unheard", 2, 1)
    assert wire.next() == Ack(PUBREC, 1, 0x10)
    complete(wire, name, b"kept")
    for _ in range(2):
        wire.publish(name, b"refused", 2, ID)
        assert wire.next() == Ack(PUBREC, ID, 0x97)


def test_what_may_deliver_twice_is_granted_qos_1_at_most(broker, mqtt, version, name):
    broker.create("queue", name)
    broker.create("stream", name)
    sources = [f"$queue/{name}", f"$stream/{name}", f"$share/group/{name}", name]
    assert mqtt(version).subscribe(*sources, qos=2) == [1, 1, 1, 2]
