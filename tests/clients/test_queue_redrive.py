"""Redrive: dead letters go back to the queues that they died in."""

import pytest
from parties import Mqtt, numbered, payloads
from queues import (
    BRIEF_MS,
    LONG_MS,
    api_error,
    dead_letters_to,
    deaths,
    delivery_count,
    three_shards,
)

pytestmark = three_shards


@pytest.fixture
def casualties(queues):
    """A queue, and its dead-letter queue with the five messages that were rejected."""
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, *numbered(0, 5))
    queues.reject(queue, 5)
    queues.wait(dead, ready=5)
    return queue, dead


def test_dead_letters_return_in_order_under_their_own_topic(queues, publisher, protocol, name):
    queue, dead = queues.declare_with_dead_letters()
    queues.update(queue, bind=[f"{name}/#"])
    publisher.publish(f"{name}/eu", *numbered(0, 5), headers={"mine": "kept"})
    queues.reject(queue, 5)
    queues.wait(dead, ready=5)
    assert queues.cli("queue", "redrive", dead) == [{"moved": 5, "kept": 0}]
    assert queues.state(dead, "ready", "unacked") == {"ready": 0, "unacked": 0}
    got = queues.consume(queue, protocol).take(5)
    assert payloads(got) == numbered(0, 5)
    assert {(it.topic, it.headers["mine"], it.redelivered) for it in got} == {
        (f"{name}/eu", "kept", False)
    }


def test_each_goes_to_its_own_queue_and_to_no_other_that_matches(queues, name):
    dead, bystander = queues.declare("-dead"), queues.declare("-bystander")
    sources = [queues.declare(f"-{index}", **dead_letters_to(dead)) for index in range(3)]
    for source in sources:
        queues.send(source, source.encode())
        queues.reject(source, 1)
        queues.update(bystander, bind=[source])
    queues.wait(dead, ready=3)
    assert queues.api("POST", dead, "redrive") == {"moved": 3, "kept": 0}
    assert [payloads(queues.drain(it)) for it in sources] == [[it.encode()] for it in sources]
    assert queues.drain(bystander) == []


def test_a_count_moves_the_oldest(queues, casualties):
    queue, dead = casualties
    assert queues.cli("queue", "redrive", dead, "--count", "2") == [{"moved": 2, "kept": 0}]
    assert payloads(queues.drain(queue)) == numbered(0, 2)
    assert payloads(queues.drain(dead)) == numbered(2, 5)


def test_another_target_takes_all_messages_dead_or_not(queues, casualties):
    (queue, dead), target = casualties, queues.declare("-target")
    queues.send(dead, b"5")
    assert queues.cli("queue", "redrive", dead, "--to", target) == [{"moved": 6, "kept": 0}]
    assert payloads(queues.drain(target)) == numbered(0, 6)
    assert queues.drain(queue) == queues.drain(dead) == []


def test_what_has_nowhere_to_go_stays_untouched(broker, queues):
    queue, dead = queues.declare_with_dead_letters()
    gone = queues.declare("-gone", max_length=0, **dead_letters_to(dead))
    queues.send(dead, b"never died")
    queues.send(gone, b"orphan")
    queues.wait(dead, ready=2)
    broker.delete("queue", gone)
    queues.send(queue, b"moves")
    queues.reject(queue, 1)
    queues.wait(dead, ready=3)
    assert queues.api("POST", dead, "redrive") == {"moved": 1, "kept": 2}
    assert payloads(queues.drain(queue)) == [b"moves"]
    kept = [(it.payload, it.redelivered) for it in queues.drain(dead)]
    assert kept == [(b"never died", False), (b"orphan", False)]


def test_what_a_full_queue_refuses_stays(queues, casualties):
    queue, dead = casualties
    queues.update(queue, max_length=2, overflow="reject-publish")
    assert queues.api("POST", dead, "redrive") == {"moved": 2, "kept": 3}
    assert payloads(queues.drain(queue)) == numbered(0, 2)
    assert payloads(queues.drain(dead)) == numbered(2, 5)


def test_a_redriven_message_has_a_fresh_delivery_count_and_may_die_again(queues):
    queue, dead = queues.declare_with_dead_letters(delivery_limit=1)
    consumer = queues.consume(queue)
    queues.send(queue, b"poison")
    for _ in range(2):
        for count in range(2):
            (message,) = consumer.take(1)
            assert delivery_count(message) == count
            consumer.requeue(message)
        queues.wait(dead, ready=1)
        assert queues.api("POST", dead, "redrive")["moved"] == 1
    assert deaths(consumer.take(1)[0]) == [(queue, "delivery_limit", 2)]


def test_a_redriven_message_that_expires_again_is_no_cycle(queues):
    queue, dead = queues.declare_with_dead_letters(message_ttl=BRIEF_MS)
    queues.send(queue, b"brief")
    queues.wait(dead, ready=1)
    assert queues.api("POST", dead, "redrive")["moved"] == 1
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "expired", 2)]


def test_a_redrive_ends_although_its_messages_die_again_at_once(queues):
    queue, dead = queues.declare_with_dead_letters(max_length=0)
    queues.connect(Mqtt).publish(queue, *numbered(0, 1500))
    queues.wait(dead, ready=1500)
    assert queues.api("POST", dead, "redrive") == {"moved": 1500, "kept": 0}
    assert payloads(queues.take(dead, 1500)) == numbered(0, 1500)


def test_a_message_that_a_consumer_holds_is_left_with_it(queues, casualties):
    queue, dead = casualties
    held = queues.amqp.get(dead, ack=False)
    assert queues.api("POST", dead, "redrive") == {"moved": 4, "kept": 0}
    queues.amqp.requeue(held)
    assert payloads(queues.take(dead, 1)) == [b"0"]
    assert payloads(queues.drain(queue)) == numbered(1, 5)


def test_a_missing_source_or_target_is_named_and_nothing_moves(queues, casualties):
    _, dead = casualties
    with api_error(404, "missing"):
        queues.api("POST", "missing", "redrive")
    with api_error(404, "missing"):
        queues.api("POST", dead, "redrive", to="missing")
    assert payloads(queues.drain(dead)) == numbered(0, 5)


def test_a_delayed_message_is_moved_too(queues):
    source, target = queues.declare(), queues.declare("-target")
    queues.send(source, b"distant", headers={"x-delay": LONG_MS})
    assert queues.api("POST", source, "redrive", to=target) == {"moved": 1, "kept": 0}
    assert [queues.state(it, "delayed")["delayed"] for it in [source, target]] == [0, 1]
