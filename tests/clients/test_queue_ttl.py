"""How long a message may wait: the queue's TTL and its own."""

import pytest
from parties import Mqtt, numbered, payloads
from queues import BRIEF_MS, LONG_MS, deaths, not_before, three_shards

pytestmark = three_shards


def test_messages_expire_in_order_with_no_consumer_there(queues, publisher):
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    with not_before(BRIEF_MS):
        publisher.publish(queue, *numbered(0, 5))
        got = queues.take(dead, 5)
    assert payloads(got) == numbered(0, 5)
    assert deaths(got[0]) == [(queue, "expired", 1)]
    assert queues.drain(queue) == []


@pytest.mark.parametrize(
    ("of_queue", "of_message"), [(BRIEF_MS, LONG_MS), (LONG_MS, BRIEF_MS), (None, BRIEF_MS)]
)
def test_the_lesser_ttl_counts(queues, of_queue, of_message):
    queue = queues.declare(**({"message_ttl": of_queue} if of_queue else {}))
    with not_before(BRIEF_MS):
        queues.send(queue, b"brief", expiration=str(of_message))
        queues.wait(queue, ready=0)


def test_an_mqtt_message_expiry_is_a_ttl(queues):
    queue, dead = queues.declare_with_dead_letters()
    with not_before(1000):
        queues.connect(Mqtt).publish(queue, b"brief", MessageExpiryInterval=1)
        queues.wait(dead, ready=1)
    queues.outlast(1000 + BRIEF_MS)
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "expired", 1)]


def test_each_queue_has_its_own_clock_for_one_message(queues):
    brief, lasting = queues.declare(message_ttl=BRIEF_MS), queues.declare("-lasting")
    queues.amqp.channel.queue_bind(lasting, "amq.topic", brief)
    queues.send(brief, b"shared")
    queues.wait(brief, ready=0)
    assert payloads(queues.drain(lasting)) == [b"shared"]


def test_an_expired_message_behind_a_live_one_goes_when_it_reaches_the_head(queues, protocol):
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, b"first")
    queues.send(queue, b"brief", expiration="1")
    queues.send(queue, b"last")
    queues.outlast(BRIEF_MS)
    queues.wait(queue, ready=3)
    assert payloads(queues.consume(queue, protocol).take(2)) == [b"first", b"last"]
    assert payloads(queues.take(dead, 1)) == [b"brief"]


@pytest.mark.parametrize("whose", ["queue", "message"])
def test_a_ttl_of_zero_reaches_only_a_consumer_with_room(queues, protocol, whose):
    arguments, properties = (
        ({"message_ttl": 0}, {}) if whose == "queue" else ({}, {"expiration": "0"})
    )
    queue, dead = queues.declare_with_dead_letters(**arguments)
    queues.send(queue, b"nobody there", **properties)
    queues.wait(dead, ready=1)
    consumer = queues.consume(queue, protocol, window=1)
    queues.send(queue, b"taken", b"no room", **properties)
    assert payloads(consumer.take(1)) == [b"taken"]
    assert payloads(queues.take(dead, 2)) == [b"nobody there", b"no room"]


def test_a_held_message_does_not_expire_until_it_comes_back(queues, protocol):
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    consumer = queues.consume(queue, protocol)
    queues.send(queue, b"acked", b"returned")
    acked, _ = consumer.take(2)
    queues.outlast(2 * BRIEF_MS)
    assert queues.drain(dead) == []
    consumer.ack(acked)
    consumer.close()
    assert payloads(queues.take(dead, 1)) == [b"returned"]


def test_a_requeue_does_not_renew_the_ttl(queues):
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    consumer = queues.consume(queue)
    queues.send(queue, b"once")
    held = consumer.take(1)
    queues.outlast(2 * BRIEF_MS)
    consumer.requeue(*held)
    assert payloads(queues.take(dead, 1)) == [b"once"]


def test_expired_messages_are_counted(broker, queues):
    queue, before = queues.declare(message_ttl=1), broker.counter("expired")
    queues.connect(Mqtt).publish(queue, *numbered(0, 2000))
    queues.wait(queue, ready=0, ready_bytes=0)
    assert broker.counter("expired") - before == 2000


def test_an_endless_expiry_reaches_amqp_as_one_that_can_be_published_again(queues):
    queue = queues.declare()
    queues.connect(Mqtt).publish(queue, b"first", headers={"x-expiry-ms": str(2**64 - 1)})
    _, properties = queues.amqp.get(queue).native
    assert properties.expiration == str(10 * 365 * 24 * 3_600_000)
    queues.amqp.channel.basic_publish("", queue, b"again", properties)
    assert payloads(queues.drain(queue)) == [b"again"]
