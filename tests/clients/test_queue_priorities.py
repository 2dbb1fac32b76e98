"""Messages go out by priority, and within one by arrival."""

from parties import Mqtt, numbered, payloads
from queues import BRIEF_MS, three_shards, with_field

pytestmark = three_shards


def send(queues, queue, *priorities):
    """Sends the messages `a`, `b` and so on."""
    for letter, priority in zip(b"abcdefgh", priorities, strict=False):
        queues.send(queue, bytes([letter]), priority=priority)


def letters(messages):
    return b"".join(payloads(messages)).decode()


def test_higher_priorities_go_first_and_equals_keep_their_order(queues, publisher, protocol):
    queue = queues.declare(max_priority=5)
    for letter, priority in zip("abcdef", [1, 5, 0, 3, 5, 1], strict=True):
        publisher.publish(queue, letter.encode(), **with_field(publisher, "priority", priority))
    assert letters(queues.consume(queue, protocol).take(6)) == "bedafc"


def test_no_priority_is_zero_and_one_above_the_maximum_is_the_maximum(queues):
    queue = queues.declare(max_priority=2)
    send(queues, queue, None, 0, None, 2, 255, 2, 1)
    got = queues.drain(queue)
    assert letters(got) == "defgabc"
    assert got[1].native[1].priority == 255


def test_all_256_priorities_are_told_apart(queues):
    queue = queues.declare(max_priority=255)
    send(queues, queue, 0, 254, 255, 127, 128)
    assert letters(queues.drain(queue)) == "cbeda"


def test_a_queue_without_a_maximum_ignores_priorities(queues):
    queue = queues.declare()
    send(queues, queue, 1, 9, 5)
    assert letters(queues.drain(queue)) == "abc"


def test_an_urgent_message_passes_a_long_backlog(queues):
    queue = queues.declare(max_priority=9)
    queues.connect(Mqtt).publish(queue, *numbered(0, 3000))
    consumer = queues.consume(queue, window=1)
    held = consumer.take(1)
    queues.send(queue, b"urgent", priority=9)
    consumer.ack(*held)
    assert payloads(consumer.take(1)) == [b"urgent"]


def test_a_message_that_comes_back_returns_to_its_place_in_its_priority(queues):
    queue = queues.declare(max_priority=5)
    send(queues, queue, 2, 2, 1)
    held = queues.amqp.get(queue, ack=False)
    queues.send(queue, b"!", priority=3)
    queues.amqp.requeue(held)
    assert letters(queues.take(queue, 4)) == "!abc"


def test_drop_head_drops_the_message_that_would_go_next(queues):
    queue = queues.declare(max_priority=5, max_length=2)
    send(queues, queue, 1, 5, 3)
    assert letters(queues.drain(queue)) == "ca"


def test_messages_of_every_priority_expire(queues):
    queue, dead = queues.declare_with_dead_letters(max_priority=5, message_ttl=BRIEF_MS)
    send(queues, queue, 1, 5, 3)
    assert sorted(letters(queues.take(dead, 3))) == ["a", "b", "c"]
