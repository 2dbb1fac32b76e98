"""Messages that are held back: `x-delay`, and retries with backoff."""

import time

import pytest
from broker import wait_for
from parties import Mqtt, numbered, payloads
from queues import BRIEF_MS, LONG_MS, deaths, delivery_count, not_before, three_shards

pytestmark = three_shards


def test_a_delayed_message_comes_when_it_is_due_and_holds_up_no_other(queues, publisher, protocol):
    queue = queues.declare()
    consumer = queues.consume(queue, protocol)
    publisher.publish(queue, b"distant", headers={"x-delay": str(LONG_MS)})
    publisher.publish(queue, b"now")
    assert payloads(consumer.take(1)) == [b"now"]
    with not_before(BRIEF_MS):
        publisher.publish(queue, b"soon", headers={"x-delay": str(BRIEF_MS)})
        (message,) = consumer.take(1)
    assert (message.payload, message.redelivered) == (b"soon", False)
    queues.wait(queue, ready=0, delayed=1, unacked=2)


def test_messages_come_in_the_order_that_they_are_due(queues):
    queue = queues.declare()
    consumer, mqtt = queues.consume(queue, ack=True), queues.connect(Mqtt)
    mqtt.publish(queue, b"late", headers={"x-delay": "2000"})
    mqtt.publish(queue, *numbered(0, 100), headers={"x-delay": "50"})
    assert payloads(consumer.take(101)) == [*numbered(0, 100), b"late"]


@pytest.mark.parametrize("delay", [0, -5000, "soon", "", None])
def test_a_delay_that_is_no_positive_number_is_none(queues, delay):
    queue = queues.declare()
    queues.send(queue, b"now", headers={"x-delay": delay})
    assert payloads(queues.drain(queue)) == [b"now"]


def test_the_longest_delay_does_not_wrap_around(queues):
    queue = queues.declare()
    queues.send(queue, b"never", headers={"x-delay": 2**63 - 1})
    queues.wait(queue, ready=0, delayed=1)


def test_subscribers_and_streams_get_a_delayed_message_at_once(broker, queues):
    queue = queues.declare()
    broker.create("stream", queue, queue)
    subscriber = queues.connect(Mqtt).subscribe(queue)
    queues.send(queue, b"body", headers={"x-delay": LONG_MS})
    assert payloads(subscriber.take(1)) == [b"body"]
    assert broker.show("stream", queue)["partition_stats"][0]["end_offset"] == 1
    assert queues.drain(queue) == []


def test_the_ttl_counts_from_when_a_message_is_due(queues):
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    with not_before(3 * BRIEF_MS):
        queues.send(queue, b"body", headers={"x-delay": 2 * BRIEF_MS})
        queues.wait(dead, ready=1)


def test_a_dead_letter_is_not_delayed_again(queues):
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, b"body", headers={"x-delay": 1000})
    queues.reject(queue, 1)
    wait_for(lambda: any(queues.state(dead, "ready", "delayed").values()), "the dead letter")
    assert payloads(queues.drain(dead)) == [b"body"]


def test_a_message_takes_its_priority_and_counts_against_the_limit_once_it_is_due(queues):
    queue = queues.declare(max_priority=5, max_length=2)
    queues.send(queue, b"distant", headers={"x-delay": LONG_MS})
    queues.send(queue, b"plain")
    queues.send(queue, b"urgent", priority=5, headers={"x-delay": 50})
    queues.wait(queue, ready=2, delayed=1)
    assert payloads(queues.drain(queue)) == [b"urgent", b"plain"]


def test_retries_back_off_by_doubling_and_end_at_the_delivery_limit(queues):
    queue, dead = queues.declare_with_dead_letters(retry_delay=50, delivery_limit=3)
    consumer = queues.consume(queue)
    queues.send(queue, b"poison")
    (message,) = consumer.take(1)
    for count, wait_ms in enumerate([50, 100, 200], 1):
        with not_before(wait_ms):
            consumer.requeue(message)
            (message,) = consumer.take(1)
        assert (delivery_count(message), message.redelivered) == (count, True)
    consumer.requeue(message)
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "delivery_limit", 1)]


def test_the_backoff_stops_at_the_longest_delay(queues):
    queue = queues.declare(retry_delay=1, retry_max_delay=8)
    consumer = queues.consume(queue)
    queues.send(queue, b"again")
    for _ in range(40):
        consumer.requeue(*consumer.take(1))
    assert delivery_count(consumer.take(1)[0]) == 40


def test_a_message_that_waits_for_its_retry_lets_the_others_pass(queues, protocol):
    queue = queues.declare(retry_delay=LONG_MS)
    queues.send(queue, b"failed", b"next")
    first = queues.consume(queue, protocol, window=1)
    first.take(1)
    before_ms = time.time() * 1000
    first.close()
    queues.wait(queue, ready=1, delayed=1)
    assert payloads(queues.drain(queue)) == [b"next"]
    (waiting,) = queues.api("POST", queue, "peek")["items"]
    assert before_ms - 1000 <= waiting["due_at_ms"] - LONG_MS <= time.time() * 1000 + 1000


def test_a_rejected_message_is_not_retried(queues, protocol):
    queue, dead = queues.declare_with_dead_letters(retry_delay=LONG_MS)
    queues.send(queue, b"body")
    consumer = queues.consume(queue, protocol)
    consumer.reject(*consumer.take(1))
    queues.wait(dead, ready=1)
    queues.wait(queue, delayed=0, unacked=0)
