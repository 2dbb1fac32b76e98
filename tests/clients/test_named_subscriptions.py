"""A named subscription gives every message to each consumer that is connected, on any protocol."""

from contextlib import ExitStack

import pytest
from broker import wait_for
from parties import Amqp, Mqtt, numbered, payloads

END = b"end"


@pytest.fixture
def connect(broker):
    with ExitStack() as stack:
        yield lambda party, **options: stack.enter_context(party(broker, **options))


@pytest.fixture
def source(broker, name):
    broker.create("subscription", name, f"{name}/a")
    return f"$subscription/{name}"


def test_every_consumer_gets_every_message_and_need_acknowledge_none(
    connect, publisher, source, name
):
    mqtt = [connect(Mqtt, window=1, ack=False).subscribe(source) for _ in range(2)]
    amqp = [connect(Amqp).consume(source, prefetch=1, ack=False) for _ in range(2)]
    publisher.publish(f"{name}/a", *numbered(0, 20), END)
    for consumer in mqtt + amqp:
        assert payloads(consumer.take_through(END)) == numbered(0, 20)


def test_nothing_is_kept_for_a_consumer_that_is_away_or_gives_a_message_back(
    broker, connect, source, name
):
    publisher = connect(Mqtt)
    publisher.publish(f"{name}/a", b"before anybody came")
    with Mqtt(broker, session=name, ack=False) as mqtt, Amqp(broker) as amqp:
        mqtt.subscribe(source)
        amqp.consume(source, ack=False)
        publisher.publish(f"{name}/a", b"unacknowledged")
        got = mqtt.take(1) + amqp.take(1)
        assert payloads(got) == [b"unacknowledged"] * 2
        amqp.requeue(got[1])
    wait_for(lambda: broker.show("subscription", name)["consumers"] == 0, "the consumers to leave")
    publisher.publish(f"{name}/a", b"while they were away")
    consumers = [connect(Mqtt, session=name).subscribe(source), connect(Amqp).consume(source)]
    publisher.publish(f"{name}/a", END)
    assert [consumer.take_through(END) for consumer in consumers] == [[], []]


def test_a_change_of_filters_reaches_connected_consumers_at_once(broker, connect, source, name):
    consumers = [connect(Mqtt).subscribe(source), connect(Amqp).consume(source)]
    publisher = connect(Amqp)
    for change, expected in [
        ({}, [b"a"]),
        ({"bind": [f"{name}/b", f"{name}/+"]}, [b"a", b"b", b"c"]),
        ({"unbind": [f"{name}/a", f"{name}/+"]}, [b"b"]),
    ]:
        broker.api("PATCH", f"namespaces/default/subscriptions/{name}", change)
        for level in "abc":
            publisher.publish(f"{name}/{level}", level.encode())
        publisher.publish(f"{name}/{expected[0].decode()}", END)
        assert [payloads(it.take_through(END)) for it in consumers] == [expected] * 2
