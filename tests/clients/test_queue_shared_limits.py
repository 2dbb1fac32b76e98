"""Consumers that share a limit: MQTT's Receive Maximum, or AMQP's global prefetch."""

import pytest
from parties import Mqtt, numbered, payloads


@pytest.fixture
def full(queues, protocol):
    """A client with a shared limit of 1, the message that fills it, and its other queue."""
    first, second = queues.declare("-first"), queues.declare("-second")
    if protocol == "mqtt":
        client = queues.connect(Mqtt, window=1, ack=False)
        client.subscribe(f"$queue/{first}").subscribe(f"$queue/{second}")
    else:
        client = queues.connect().consume(first, 0, ack=False).consume(second, 0, ack=False)
        client.channel.basic_qos(prefetch_count=1, global_qos=True)
    queues.send(first, b"held")
    return client, client.take(1)[0], second


def test_an_idle_consumer_gets_what_a_full_one_has_no_room_for(queues, full):
    client, held, queue = full
    idle = queues.consume(queue, window=4)
    queues.send(queue, *numbered(0, 4))
    got = idle.take(4)
    assert sorted(payloads(got)) == numbered(0, 4)
    assert not any(it.redelivered for it in got)

    client.ack(held)
    queues.send(queue, b"later")
    assert payloads(client.take(1)) == [b"later"]


def test_a_full_consumer_that_is_alone_gets_everything_later_and_in_order(queues, full):
    client, held, queue = full
    queues.send(queue, *numbered(0, 4))
    queues.wait(queue, ready=4, unacked=0)
    for payload in numbered(0, 4):
        client.ack(held)
        (held,) = client.take(1)
        assert (held.payload, held.redelivered) == (payload, False)
