"""How a delivery ends: ack, reject, requeue and timeout, and the count of deliveries."""

import pytest
from parties import numbered, payloads
from queues import (
    BRIEF_MS,
    LONG_MS,
    channel_error,
    deaths,
    delivery_count,
    not_before,
    three_shards,
)

pytestmark = three_shards


def test_an_ack_and_a_reject_both_remove_the_message(queues, publisher, protocol):
    queue = queues.declare()
    publisher.publish(queue, *numbered(0, 3))
    consumer = queues.consume(queue, protocol)
    acked, rejected, _ = consumer.take(3)
    consumer.ack(acked)
    consumer.reject(rejected)
    queues.wait(queue, unacked=1)
    consumer.close()
    assert payloads(queues.take(queue, 1)) == [b"2"]


@pytest.mark.parametrize("way", ["reject", "nack", "nack multiple", "recover", "close"])
def test_messages_that_come_back_are_in_their_old_order_ahead_of_the_rest(queues, way):
    queue, client = queues.declare(), queues.connect()
    queues.send(queue, *numbered(0, 5))
    held = [client.get(queue, ack=False) for _ in range(3)]
    match way:
        case "reject":
            client.requeue(held[2], held[0], held[1])
        case "nack":
            for tag in [2, 3, 1]:
                client.channel.basic_nack(tag)
        case "nack multiple":
            client.channel.basic_nack(3, multiple=True)
        case "recover":
            client.channel.basic_recover(requeue=True)
        case "close":
            client.close()
    got = queues.take(queue, 5)
    assert payloads(got) == numbered(0, 5)
    assert [it.redelivered for it in got] == [True, True, True, False, False]


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_each_delivery_tells_how_many_came_before(queues, protocol, queue_type):
    queue = queues.declare(queue_type=queue_type)
    queues.send(queue, b"again", headers={"mine": "kept"})
    for count in range(4):
        consumer = queues.consume(queue, protocol)
        (message,) = consumer.take(1)
        assert (delivery_count(message), message.redelivered) == (count, count > 0)
        assert message.headers["mine"] == "kept"
        consumer.close()


@pytest.mark.parametrize("limit", [0, 2])
def test_a_delivery_limit_allows_that_many_redeliveries(queues, limit):
    queue, dead = queues.declare_with_dead_letters(queue_type="quorum", delivery_limit=limit)
    queues.send(queue, b"poison", b"next")
    consumer = queues.consume(queue, window=1)
    for _ in range(limit + 1):
        (message,) = consumer.take(1)
        assert message.payload == b"poison"
        consumer.requeue(message)
    assert payloads(consumer.take(1)) == [b"next"]
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "delivery_limit", 1)]


def test_a_message_that_takes_its_consumers_down_reaches_the_limit_too(queues, protocol):
    queue = queues.declare(queue_type="quorum", delivery_limit=1)
    queues.send(queue, b"poison", b"next")
    for expected in [b"poison", b"poison", b"next"]:
        consumer = queues.consume(queue, protocol, window=1)
        assert payloads(consumer.take(1)) == [expected]
        consumer.close()
        queues.wait(queue, consumers=0, unacked=0)


def test_without_a_limit_a_message_comes_back_for_ever(queues):
    queue = queues.declare(queue_type="quorum")
    queues.send(queue, b"again")
    consumer = queues.consume(queue)
    for _ in range(300):
        consumer.requeue(*consumer.take(1))
    assert delivery_count(consumer.take(1)[0]) == 300


def test_an_overdue_ack_closes_the_channel_and_returns_all_that_it_held(queues):
    queue = queues.declare(consumer_timeout=BRIEF_MS)
    queues.send(queue, *numbered(0, 3))
    with not_before(BRIEF_MS), channel_error(406, "timed out"):
        consumer = queues.consume(queue, window=2)
        consumer.take(3)
    queues.wait(queue, consumers=0, ready=3, unacked=0)
    assert [delivery_count(it) for it in queues.drain(queue)] == [1, 1, 0]
    assert consumer.connection.channel().is_open


def test_an_overdue_get_is_refused_with_the_reason(queues):
    queue, client = queues.declare(consumer_timeout=BRIEF_MS), queues.connect()
    queues.send(queue, b"slow")
    with channel_error(406, "timed out"):
        client.get(queue, ack=False)
        queues.wait(queue, ready=1, unacked=0)
        client.channel.basic_qos()


def test_an_overdue_puback_ends_the_connection_and_a_standby_takes_over(queues):
    queue = queues.declare(consumer_timeout=BRIEF_MS, single_active_consumer=True)
    stuck = queues.consume(queue, "mqtt")
    standby = queues.consume(queue, consumer_timeout=LONG_MS)
    with not_before(BRIEF_MS):
        queues.send(queue, b"slow")
        (message,) = standby.take(1)
    assert (message.payload, delivery_count(message)) == (b"slow", 1)
    stuck.poll_until(lambda: "end" in stuck.answers, "a DISCONNECT")
    assert stuck.answers["end"].is_failure


def test_a_consumers_own_timeout_replaces_the_queues(queues):
    strict, lax = queues.declare("-strict", consumer_timeout=BRIEF_MS), queues.declare("-lax")
    patient = queues.consume(strict, consumer_timeout=LONG_MS)
    queues.consume(lax, consumer_timeout=2 * BRIEF_MS)
    for queue in [strict, lax]:
        queues.send(queue, b"slow")
    queues.wait(lax, consumers=0, ready=1)
    patient.ack(*patient.take(1))
    queues.wait(strict, consumers=1, ready=0, unacked=0)


def test_a_consumer_that_acks_in_time_or_holds_nothing_is_left_alone(queues, protocol):
    queue = queues.declare(consumer_timeout=1000)
    consumer = queues.consume(queue, protocol)
    queues.send(queue, b"first")
    consumer.ack(*consumer.take(1))
    queues.outlast(1000 + BRIEF_MS)
    queues.send(queue, b"second")
    assert payloads(consumer.take(1)) == [b"second"]
