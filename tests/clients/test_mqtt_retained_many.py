"""MQTT: more retained messages than any buffer holds, to subscribers that take their time."""

import mqtt_wire
import pytest
from broker import ONE_AND_EIGHT
from mqtt_client import PERSISTENT
from mqtt_wire import PUBACK, MqttWire

dial = mqtt_wire.dial
pytestmark = ONE_AND_EIGHT

TOPICS = [f"many/{number % 5}/{number}" for number in range(20_000)]
FIFTH = TOPICS[::5]
"""Those under `many/0`, which are enough to fill a window at QoS 1 several times."""
OLD, NEW = b"old".ljust(1000), b"new"
BURST = 500
# MQTT 3.1.1 has no properties, which are slow to parse in such numbers.
V311 = 4


def retain(broker, topics, payload):
    with MqttWire(broker, version=V311) as wire:
        for start in range(0, len(topics), BURST):
            burst = topics[start : start + BURST]
            for packet_id, topic in enumerate(burst, 1):
                wire.publish(topic, payload, 1, packet_id, retain=True)
            assert {wire.next().kind for _ in burst} == {PUBACK}


def receive(wire):
    message = wire.next()
    if message.qos:
        wire.ack(PUBACK, message.packet_id)
    return message


@pytest.fixture(scope="module", autouse=True)
def filled(broker):
    retain(broker, TOPICS, OLD)


def test_a_slow_reader_at_qos_0_gets_each_once_and_holds_nobody_up(broker, dial, name):
    slow, bystander = dial(version=V311), dial()
    bystander.subscribe(name)
    slow.subscribe("many/#")
    got = []
    while len(got) < len(TOPICS):
        # The broker gets many turns in which to overrun the reader.
        for _ in range(10 if got else 300):
            bystander.publish(name, b"served")
            assert bystander.next().payload == b"served"
        got += [slow.next() for _ in range(BURST)]
    slow.ping()
    assert sorted(it.topic for it in got) == sorted(TOPICS)
    assert all(it.retain for it in got)
    assert broker.counter("dropped_slow_subscriber") == 0


def test_a_persistent_session_that_reconnects_gets_the_rest(dial, name):
    wire = dial(name, V311, **PERSISTENT)
    wire.subscribe("many/0/+", options=1)
    missing = set(FIFTH) - {receive(wire).topic for _ in range(1500)}
    wire.drop()
    wire = dial(name, V311, **PERSISTENT)
    while missing:
        missing.discard(receive(wire).topic)
    dial().publish("many/0/live", b"end", 1)
    assert receive(wire).payload == b"end"
    wire.drop()
    assert not dial(name).resumed


@pytest.mark.parametrize("qos", [0, 1])
def test_an_older_value_never_follows_a_newer_one(broker, dial, name, qos):
    topic_filter, topics = ("many/0/#", FIFTH) if qos else ("many/#", TOPICS)
    changed = topics[::17]
    retain(broker, changed, OLD)
    wire = dial(version=V311)
    wire.subscribe(topic_filter, name, options=qos)
    retain(broker, changed, NEW)

    unseen, stale, fresh = set(topics), set(changed), set()

    def check(message):
        assert message.payload != OLD or message.topic not in fresh, message.topic
        unseen.discard(message.topic)
        if message.payload == NEW:
            stale.discard(message.topic)
            fresh.add(message.topic)

    while unseen or stale:
        check(receive(wire))
    dial().publish(name, b"end", qos)
    while (message := receive(wire)).topic != name:
        check(message)
